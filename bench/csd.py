"""The full cross-spectral matrix of 64 channels × 65,536 samples, against scipy.signal.csd.

Segments have 512 samples. Each contender runs in a process of its own, so that the peak memory is
its own, and goes from the series to a NumPy array of all pairs at all frequencies, in float64.
"""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version

import numpy as np

from bench.timing import best_of

CHANNELS, SAMPLES, SEGMENT = 64, 65_536, 512
TOLERANCE = 1e-10


def with_jaxra(series: np.ndarray) -> np.ndarray:
    import jaxra  # Here, so that it does not count in SciPy's memory.

    return np.asarray(jaxra.welch(series.T, segment_length=SEGMENT).sxx)


def scipy_at_once(series: np.ndarray) -> np.ndarray:
    from scipy.signal import csd

    return np.moveaxis(csd(series[None, :], series[:, None], nperseg=SEGMENT)[1], -1, 0)


def scipy_by_rows(series: np.ndarray) -> np.ndarray:
    """Only one triangle, a row at a time, which saves memory but repeats the transforms."""
    from scipy.signal import csd

    matrix = np.empty((SEGMENT // 2 + 1, CHANNELS, CHANNELS), complex)
    for i, channel in enumerate(series):
        row = csd(series[i:], channel[None, :], nperseg=SEGMENT)[1].T
        matrix[:, i, i:], matrix[:, i:, i] = row, row.conj()
    return matrix


def measure(run: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float, float, np.ndarray]:
    """Seconds for the first call and the best of the next three, peak gigabytes, and the result."""
    rng = np.random.default_rng(0)
    series = rng.normal(size=(CHANNELS, CHANNELS)) @ rng.normal(size=(CHANNELS, SAMPLES))
    first, _ = best_of(1, run, series)
    best, matrix = best_of(3, run, series)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return first, best, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, matrix


def alone(run: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float, float, np.ndarray]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, run).result()


def main() -> None:
    print(f"JAX {version('jax')}, SciPy {version('scipy')}")
    first, best, peak, ours = alone(with_jaxra)
    print(f"{'jaxra':16}{best:6.2f} s, {peak:.2f} GB; {first:.1f} s with importing and compiling")
    for name, run in [("SciPy at once", scipy_at_once), ("SciPy by rows", scipy_by_rows)]:
        _, seconds, peak, theirs = alone(run)
        # SciPy halves the two end bins.
        difference = abs(theirs - ours)[1:-1].max() / abs(ours).max()
        if not difference < TOLERANCE:
            raise SystemExit(f"{name} differs from jaxra by {difference:.1e}")
        print(
            f"{name:16}{seconds:6.2f} s, {peak:.2f} GB: jaxra is {seconds / best:.1f}× as fast, "
            f"and they agree to {difference:.0e}"
        )


if __name__ == "__main__":
    main()
