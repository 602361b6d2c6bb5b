"""Maximum likelihood for the coupled model's couplings and radiation, against statsmodels.

Both start from the same wrong values, and give standard errors.
"""

import functools
from typing import Any

import numpy as np

from bench.harness import Case, Timed

NAMES = ("ocean_to_atmosphere", "atmosphere_to_ocean", "radiation")
START, NOISE = np.array([0.03, 0.003, 0.06]), 0.1


def _model(sectors: int, values: Any) -> Any:
    import jaxra

    physics = dict(zip(NAMES, values, strict=True))
    return jaxra.coupled_model(sectors, **physics, x_noise_std=NOISE, y_noise_std=NOISE)


@functools.cache
def _builder(sectors: int) -> Any:
    return functools.partial(_model, sectors)


def record(sectors: int, steps: int) -> tuple:
    """Also the matrices, which are linear in the parameters, so that the peer needs no jaxra."""
    import jax

    truth = _model(sectors, [0.02, 0.002, 0.04])
    corners = np.stack([_model(sectors, each).transition for each in np.eye(4, 3)])
    series = truth.simulate(jax.random.key(0), steps)
    return *map(np.asarray, (*series, truth.noise_input)), corners


def with_jaxra(x: np.ndarray, y: np.ndarray, *_: np.ndarray) -> Timed:
    import jaxra

    build = _builder(x.shape[1])
    return Timed.of(lambda x, y: np.asarray(jaxra.calibrate(build, START, x, y).parameters), x, y)


def with_statsmodels(
    x: np.ndarray, y: np.ndarray, inputs: np.ndarray, corners: np.ndarray
) -> Timed:
    from statsmodels.tsa.statespace.mlemodel import MLEModel

    class Coupled(MLEModel):
        def update(self, params: np.ndarray, **options: Any) -> None:
            values = super().update(params, **options) * START  # Unscaled, its search fails.
            self["transition"] = corners[3] + np.tensordot(values, corners[:3] - corners[3], 1)

    def fit(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        states, sources = inputs.shape
        peer = Coupled(np.hstack([y, x]), states, k_posdef=sources, initialization="stationary")
        peer["design"], peer["obs_cov"] = np.eye(states), NOISE**2 * np.eye(states)
        peer["selection"], peer["state_cov"] = inputs, np.eye(sources)
        return peer.fit(np.ones(3), disp=False).params * START

    return Timed.of(fit, x, y)


def case(sectors: int = 15, steps: int = 1000) -> Case:
    return Case(
        f"Maximum likelihood, {sectors} sectors × {steps} steps",
        functools.partial(record, sectors, steps),
        with_jaxra,
        {"statsmodels": with_statsmodels},
        tolerance=1e-3,  # The peer stops that far from the maximum.
    )
