"""Models with known answers, and independent ways to their likelihoods."""

import numpy as np
import scipy.linalg
from statsmodels.tsa.statespace.mlemodel import MLEModel

import jaxra


def stable(rng, size, radius):
    a = rng.normal(size=(size, size))
    return a * radius / abs(np.linalg.eigvals(a)).max()


def noisy_model(seed=0, inputs=2, **changes):
    rng = np.random.default_rng(seed)
    arguments = {
        "transition": stable(rng, 4, 0.9),
        "noise_input": rng.normal(size=(4, inputs)),
        "observe_x": rng.normal(size=(3, 4)),
        "observe_y": rng.normal(size=(2, 4)),
        "x_noise_std": np.array([0.5, 0.2, 1]),
        "y_noise_std": 0.3,
    }
    return jaxra.StateSpace(**arguments | changes)


def autoregression(seed=0, order=2, n_x=3, n_y=2, radius=0.8):
    """The state is [y, x] and its past."""
    rng, width = np.random.default_rng(seed), n_x + n_y
    same, lags = np.eye(order * width), rng.normal(size=(order, width, width))
    scale = radius / abs(np.linalg.eigvals(np.vstack([np.hstack(lags), same[:-width]]))).max()
    lags = lags * scale ** np.arange(1, order + 1)[:, None, None]
    noise = same[:, :width] @ (np.eye(width) + 0.3 * rng.normal(size=(width, width)))
    transition = np.vstack([np.hstack(lags), same[:-width]])
    return jaxra.StateSpace(transition, noise, same[n_y:width], same[:n_y])


def series(model, n, seed=0):
    return tuple(np.array(each) for each in model.simulate(jaxra._core.checks.seeded(seed), n))


def matrices(model):
    """The transition, the noise input, and how [y, x] is observed, with what noise."""
    blocks = [(model.observe_y, model.y_noise_std), (model.observe_x, model.x_noise_std)]
    std = np.concatenate([np.zeros(len(h)) if s is None else s for h, s in blocks])
    observe = np.vstack([model.observe_y, model.observe_x])
    return np.asarray(model.transition), np.asarray(model.noise_input), observe, std


def in_statsmodels(model, x, y):
    a, m, h, std = matrices(model)
    peer = MLEModel(np.column_stack([y, x]), len(a), k_posdef=len(a), tolerance=0)
    peer["transition"], peer["selection"], peer["state_cov"] = a, np.eye(len(a)), m @ m.T
    peer["design"], peer["obs_cov"] = h, np.diag(std**2)
    peer.ssm.initialize_known(np.zeros(len(a)), scipy.linalg.solve_discrete_lyapunov(a, m @ m.T))
    return peer.ssm
