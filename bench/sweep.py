"""CR-PLS of the coupled model over frequency and α, against NumPy, and its gradient.

Every contender starts from the model's matrices and returns eigenvalues and both explained shares.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.harness import Case

COMPONENTS, INPUTS = 3, 5
PARAMETERS = {
    "advection": (0.3, 0.1),
    "diffusion": (0.01, 0.001),
    "ocean_to_atmosphere": 0.02,
    "atmosphere_to_ocean": 0.002,
    "radiation": 0.04,
    "noise_std": (0.6, 0.1),
}

Results = tuple[np.ndarray, ...]  # eigenvalues, explained_x, explained_y


def problem(sectors: int, frequencies: int, alphas: int) -> tuple[np.ndarray, ...]:
    import jaxra

    model = jaxra.coupled_model(sectors)
    grids = np.linspace(0, 0.5, frequencies), np.geomspace(1e-4, 1, alphas)
    return np.asarray(model.transition), np.asarray(model.noise_input), *grids


def with_jaxra(*problem: np.ndarray) -> Results:
    import jaxra

    transition, noise_input, frequencies, alphas = problem
    atmosphere, ocean = np.split(np.eye(len(transition)), 2)
    spectrum = jaxra.StateSpace(transition, noise_input, ocean, atmosphere).spectrum(frequencies)
    result = jaxra.sweep(spectrum, COMPONENTS, alphas=alphas, progress=False)
    return tuple(map(np.asarray, (result.eigenvalues, result.explained_x, result.explained_y)))


@functools.cache
def compiled(sectors: int, gradient: bool) -> Callable[..., Any]:
    import jax

    import jaxra

    def explained(parameters: dict, frequencies: np.ndarray, alphas: np.ndarray) -> jax.Array:
        spectrum = jaxra.coupled_model(sectors, **parameters).spectrum(frequencies)
        return jaxra.sweep(spectrum, COMPONENTS, alphas=alphas).explained_y.sum()

    return jax.jit(jax.value_and_grad(explained) if gradient else explained)


def with_gradient(*problem: np.ndarray) -> float:
    value, gradient = compiled(len(problem[0]) // 2, True)(PARAMETERS, *problem[2:])
    gradient["radiation"].block_until_ready()
    return float(value)


def under_jit(*problem: np.ndarray) -> float:
    return float(compiled(len(problem[0]) // 2, False)(PARAMETERS, *problem[2:]))


def without_gradient(*problem: np.ndarray) -> float:
    return float(with_jaxra(*problem)[2].sum())


def textbook_numpy(*problem: np.ndarray) -> Results:
    """Form the spectral matrices, decompose Sxx once, and solve an eigenproblem for each α."""
    x, y = factors(*problem[:3])
    variances, axes = np.linalg.eigh(x @ adjoint(x))
    return along_axes(variances.clip(0), y @ adjoint(x) @ axes, power(y), problem[3])


def numpy_on_the_factor(*problem: np.ndarray) -> Results:
    """The same from an SVD of x's factor, which makes each eigenproblem 5 × 5."""
    x, y = factors(*problem[:3])
    _, s, wh = np.linalg.svd(x, full_matrices=False)
    return along_axes(s**2, y @ adjoint(wh) * s[:, None, :], power(y), problem[3])


def along_axes(
    variances: np.ndarray, syx: np.ndarray, total_y: np.ndarray, alphas: np.ndarray
) -> Results:
    """CR-PLS at all frequencies at once, in coordinates where Sxx is diagonal."""
    gram = adjoint(syx) @ syx
    results = []
    for alpha in alphas:
        whiten = (alpha + (1 - alpha) * variances)[:, :, None] ** -0.5
        values, vectors = np.linalg.eigh(whiten * gram * whiten.mT)
        weights = whiten * vectors[:, :, : -COMPONENTS - 1 : -1]
        covariances = variances[:, :, None] * weights
        mixing = adjoint(np.linalg.inv(np.linalg.cholesky(adjoint(weights) @ covariances)))
        explained_x, explained_y = (
            (abs(block @ mixing) ** 2).sum(1).cumsum(1) / total[:, None]
            for block, total in [(covariances, variances.sum(1)), (syx @ weights, total_y)]
        )
        results.append((values[:, : -COMPONENTS - 1 : -1], explained_x, explained_y))
    return tuple(np.stack(field, axis=1) for field in zip(*results, strict=True))


def factors(*problem: np.ndarray) -> list[np.ndarray]:
    transition, noise_input, frequencies = problem
    delay = np.exp(-2j * np.pi * frequencies)[:, None, None]
    system = np.eye(len(transition)) - delay * transition
    atmosphere, ocean = np.split(np.linalg.solve(system, noise_input), 2, axis=1)
    return [2**0.5 * ocean, 2**0.5 * atmosphere]


def adjoint(a: np.ndarray) -> np.ndarray:
    return a.conj().mT


def power(factor: np.ndarray) -> np.ndarray:
    return (abs(factor) ** 2).sum((1, 2))


def case(sectors: int = 15, frequencies: int = 512, alphas: int = 64) -> Case:
    states = 2 * sectors
    solves = frequencies * 8 * states**2 * INPUTS
    return Case(
        f"Sweep, {frequencies} frequencies × {alphas} α, {sectors} sectors",
        functools.partial(problem, sectors, frequencies, alphas),
        with_jaxra,
        {"NumPy on the factor": numpy_on_the_factor, "textbook NumPy": textbook_numpy},
        flops=solves + frequencies * alphas * 8 * 3 * INPUTS**2 * COMPONENTS,
        tolerance=1e-6,
    )


def on_the_cpu(*problem: np.ndarray) -> Results:
    os.environ["JAX_PLATFORMS"] = "cpu"  # This process has not imported JAX yet.
    return with_jaxra(*problem)


def million_case() -> Case:
    peers = {"jaxra on the CPU": on_the_cpu}
    return case(frequencies=4096, alphas=256)._replace(peers=peers, tolerance=1e-8)


def gradient_case(sectors: int = 15, frequencies: int = 512, alphas: int = 64) -> Case:
    forward = case(sectors, frequencies, alphas)
    return Case(
        f"Its gradient in all 9 parameters, {sectors} sectors",
        forward.data,
        with_gradient,
        {"the sweep above": without_gradient, "just the value, under `jit`": under_jit},
        flops=3 * (forward.flops or 0),
    )
