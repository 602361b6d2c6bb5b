"""How often each test of residuals rejects at the 5 % level, when it should not and should."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from scipy.stats import chi2

import jaxra
from experiments import fields
from jaxra import AR1, Exponential, bases

VECTORS = 20_000
ESTIMATED_VECTORS = 1000
TIMES = np.arange(36)
GRID = np.column_stack(np.divmod(TIMES, 6))
LAGS, APART = abs(TIMES[:, None] - TIMES), np.linalg.norm(GRID[:, None] - GRID, axis=2)

TESTS: dict[str, Callable[..., jaxra.ResidualTest]] = {
    "Durbin–Watson": jaxra.durbin_watson,
    "Ljung–Box": lambda fit, **options: jaxra.ljung_box(fit, 5, **options),
    "Moran": lambda fit, **options: jaxra.moran(fit, GRID, **options),
}


def cases() -> Iterator[tuple[str, jaxra.GLSFit, int]]:
    """Each with its number of simulations. Estimates repeat in every one, so they get fewer."""
    rng = np.random.default_rng(0)
    harmonics, plane = bases.fourier(TIMES, 5, period=36), bases.polynomial(GRID, 1)
    white, in_time, in_space = np.eye(36), 0.5**LAGS, np.exp(-APART / 1.5)

    def fit(
        basis: Any, omega: np.ndarray, model: Any = None, estimated: bool = False
    ) -> jaxra.GLSFit:
        noise = rng.normal(size=(36, ESTIMATED_VECTORS if estimated else VECTORS))
        return jaxra.gls(basis, np.linalg.cholesky(omega) @ noise, model)

    yield "White noise, five harmonics", fit(harmonics, white), 9999
    yield "AR(1), known", fit(harmonics, in_time, AR1(0.5)), 9999
    yield "AR(1), estimated", fit(harmonics[:, :3], in_time, AR1(), estimated=True), 39
    yield "Exponential, estimated", fit(plane, in_space, Exponential(GRID), estimated=True), 39
    data = harmonics[:, 1:4] @ rng.normal(size=(3, VECTORS)) + rng.normal(size=(36, VECTORS))
    components = bases.principal_components(data, 3)
    yield "White noise, the data's own PCs", jaxra.gls(components, data), 9999
    yield "Power: AR(1) taken for white", fit(harmonics[:, :1], in_time), 9999
    yield "Power: exponential taken for white", fit(harmonics[:, :1], in_space), 9999


def run() -> None:
    print("The share of vectors of 36 points that is rejected. The standard error at 0.05 is about")
    print("0.003, or 0.007 where the correlation is estimated.")
    print(f"{'':35}", *(f"{name:>14}" for name in (*TESTS, "Ljung–Box, χ²")))
    with warnings.catch_warnings(action="ignore", category=jaxra.ConvergenceWarning):
        for seed, (name, fit, count) in enumerate(cases()):
            key = jax.random.key(seed)
            results = [test(fit, key=key, n_simulations=count) for test in TESTS.values()]
            p_values = [*(each.p_value for each in results), chi2.sf(results[1].statistic, 5)]
            print(f"{name:35}", *(f"{np.mean(p <= 0.05):14.3f}" for p in p_values), flush=True)

    sst = fields.sea_surface_temperature()
    latitude, longitude = np.meshgrid(sst.latitude, sst.longitude, indexing="ij")
    points = bases.on_sphere(latitude[sst.present], longitude[sst.present])
    data = (sst.table() - sst.table().mean(0)).T
    test = jaxra.moran(jaxra.gls(bases.principal_components(data, 10), data), points, key=key)
    print(
        f"\nPacific SST after 10 principal components: the median Moran's I is "
        f"{np.median(test.statistic):.2f}, and {(test.p_value <= 0.05).sum()} of "
        f"{data.shape[1]} winters reject white residuals"
    )


if __name__ == "__main__":
    run()
