"""Fitting a vector autoregression, and a state-space model's likelihood, against statsmodels."""

import functools
from typing import Any

import numpy as np

from bench.harness import Case, relative_to_largest

LONGEST = 14  # The order up to which jaxra looks in the first case.


def series(steps: int, variables: int) -> tuple:
    rng = np.random.default_rng(0)
    lags, z = rng.normal(size=(2, variables, variables)), rng.normal(size=(steps, variables))
    for t in range(2, steps):
        z[t] += (lags[0] @ z[t - 1] + lags[1] @ z[t - 2]) * 0.4 / variables**0.5
    return z[:, variables // 2 :], z[:, : variables // 2]


def with_jaxra(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    import jaxra

    fitted: Any = jaxra.StateSpace.fit(x, y).autoregression
    return np.asarray(fitted.coefficients)


def with_statsmodels(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from statsmodels.tsa.vector_ar.var_model import VAR

    return VAR(np.hstack([y, x])).fit(LONGEST, ic="hqic").coefs


def case(steps: int = 600, variables: int = 10) -> Case:
    return Case(
        f"An autoregression and its order, {steps} steps × {variables} variables",
        functools.partial(series, steps, variables),
        with_jaxra,
        {"statsmodels": with_statsmodels},
        difference=relative_to_largest,
    )


def coupled_record(steps: int, missing: float) -> tuple:
    import jax

    import jaxra

    model = jaxra.coupled_model(x_noise_std=0.1, y_noise_std=0.1)
    z = np.hstack(model.simulate(jax.random.key(0), steps)[::-1])
    z[np.random.default_rng(0).random(z.shape) < missing] = np.nan
    return z, np.asarray(model.transition), np.asarray(model.noise_input)


def likelihood_with_jaxra(z: np.ndarray, transition: np.ndarray, inputs: np.ndarray) -> float:
    import jaxra

    (y, x), (observe_y, observe_x) = np.split(z, 2, axis=1), np.split(np.eye(len(inputs)), 2)
    model = jaxra.StateSpace(transition, inputs, observe_x, observe_y, 0.1, 0.1)
    return float(model.log_likelihood(x, y))


def likelihood_with_statsmodels(z: np.ndarray, transition: np.ndarray, inputs: np.ndarray) -> float:
    from statsmodels.tsa.statespace.mlemodel import MLEModel

    states, sources = inputs.shape
    # By default it stops updating its covariances early, and is then wrong in the eighth digit.
    peer = MLEModel(z, states, k_posdef=sources, initialization="stationary", tolerance=0)
    peer["transition"], peer["selection"], peer["state_cov"] = transition, inputs, np.eye(sources)
    peer["design"], peer["obs_cov"] = np.eye(states), 0.01 * np.eye(states)
    return peer.ssm.loglike()


def likelihood_case(steps: int = 5000, missing: float = 0) -> Case:
    return Case(
        f"The coupled model's likelihood, {steps} steps with {missing:.0%} missing",
        functools.partial(coupled_record, steps, missing),
        likelihood_with_jaxra,
        {"statsmodels": likelihood_with_statsmodels},
    )
