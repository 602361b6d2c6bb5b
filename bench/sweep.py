"""512 frequencies × 64 values of α × 3 components of the coupled model, against NumPy.

Every contender starts from the model's matrices and returns eigenvalues and both explained
shares, in float64. They take turns, and each one's best time counts.
"""

import argparse
import platform

import jax
import numpy as np

import jaxra
from bench.timing import best_of

FREQUENCIES = np.linspace(0, 0.5, 512)
ALPHAS = np.geomspace(1e-4, 1, 64)
COMPONENTS = 3
TOLERANCE = 1e-6

Results = tuple[np.ndarray, ...]  # eigenvalues, explained_x, explained_y


def with_jaxra(model: jaxra.StateSpace) -> Results:
    result = jaxra.sweep(model.spectrum(FREQUENCIES), COMPONENTS, alphas=ALPHAS, progress=False)
    return tuple(map(np.asarray, (result.eigenvalues, result.explained_x, result.explained_y)))


def textbook_numpy(model: jaxra.StateSpace) -> Results:
    """Form the spectral matrices, decompose Sxx once, and solve an eigenproblem for each α."""
    x, y = factors(model)
    variances, axes = np.linalg.eigh(x @ adjoint(x))
    return along_axes(variances.clip(0), y @ adjoint(x) @ axes, power(y))


def numpy_on_the_factor(model: jaxra.StateSpace) -> Results:
    """The same from an SVD of x's factor, which makes each eigenproblem 5 × 5."""
    x, y = factors(model)
    _, s, wh = np.linalg.svd(x, full_matrices=False)
    return along_axes(s**2, y @ adjoint(wh) * s[:, None, :], power(y))


def along_axes(variances: np.ndarray, syx: np.ndarray, total_y: np.ndarray) -> Results:
    """CR-PLS at all frequencies at once, in coordinates where Sxx is diagonal."""
    gram = adjoint(syx) @ syx
    results = []
    for alpha in ALPHAS:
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


def factors(model: jaxra.StateSpace) -> tuple[np.ndarray, np.ndarray]:
    transition = np.asarray(model.transition)
    delay = np.exp(-2j * np.pi * FREQUENCIES)[:, None, None]
    system = np.eye(len(transition)) - delay * transition
    atmosphere, ocean = np.split(np.linalg.solve(system, np.asarray(model.noise_input)), 2, axis=1)
    return 2**0.5 * ocean, 2**0.5 * atmosphere


def adjoint(a: np.ndarray) -> np.ndarray:
    return a.conj().mT


def power(factor: np.ndarray) -> np.ndarray:
    return (abs(factor) ** 2).sum((1, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sectors", type=int, default=15)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    model = jaxra.coupled_model(options.sectors)
    peers = {"textbook NumPy": textbook_numpy, "NumPy on the factor": numpy_on_the_factor}

    first_call, ours = best_of(1, with_jaxra, model)
    differences = {}
    for name, run in peers.items():
        pairs = zip(run(model), ours, strict=True)
        differences[name] = np.max([abs(theirs / mine - 1) for theirs, mine in pairs])
        if not differences[name] < TOLERANCE:
            raise SystemExit(f"{name} differs from jaxra by {differences[name]:.1e}")

    # Several runs to a turn: BLAS threads that the last contender left spinning slow the first.
    rounds = [
        [best_of(3, run, model)[0] for run in (with_jaxra, *peers.values())]
        for _ in range(options.turns)
    ]
    best, *others = np.min(rounds, axis=0)
    print(
        f"Python {platform.python_version()}, JAX {jax.__version__}, NumPy {np.__version__}, "
        f"{jax.devices()[0].device_kind}, {options.sectors} sectors"
    )
    print(f"{'jaxra':20} {best:6.3f} s, after {first_call - best:.1f} s of compiling")
    for name, seconds in zip(peers, others, strict=True):
        print(
            f"{name:20} {seconds:6.3f} s: jaxra is {seconds / best:.1f}× as fast, "
            f"and they agree to {differences[name]:.0e}"
        )


if __name__ == "__main__":
    main()
