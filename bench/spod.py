"""PCA at each frequency, from series to three patterns, against PySPOD.

Both use PySPOD's estimator: a symmetric Hamming window, half overlap, and the long-time mean
removed. PySPOD computes its modes but is spared saving them, which it does by default.
"""

import contextlib
import io
import tempfile
import warnings
from importlib.metadata import version

import numpy as np
from pyspod.spod.standard import Standard

import jaxra
from bench.timing import best_of

COMPONENTS = 3
# Samples, variables and the length of a segment.
CASES = {"channels": (65_536, 64, 512), "field": (4096, 4096, 256)}
TOLERANCE = 1e-10


def recording(samples: int, variables: int) -> np.ndarray:
    """Eight red signals, mixed, in white noise."""
    rng = np.random.default_rng(0)
    shaping = 1 / (0.02 + np.fft.rfftfreq(samples)[:, None])
    signals = np.fft.irfft(np.fft.rfft(rng.normal(size=(samples, 8)), axis=0) * shaping, axis=0)
    return signals @ rng.normal(size=(8, variables)) + rng.normal(size=(samples, variables))


def with_jaxra(series: np.ndarray, length: int) -> np.ndarray:
    spectrum = jaxra.welch(series - series.mean(0), window=np.hamming(length), detrend=False)
    fit = jaxra.pca(spectrum, COMPONENTS)
    fit.x_patterns.block_until_ready()
    return np.asarray(fit.eigenvalues)


def with_pyspod(series: np.ndarray, length: int) -> np.ndarray:
    options = {"n_dft": length, "time_step": 1, "n_space_dims": 1, "n_variables": 1}
    options |= {"overlap": 50, "n_modes_save": COMPONENTS, "savefreq_disk": False}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        fitted = Standard(options | {"savedir": folder}).fit([series.copy()])
    return fitted.eigs[:, :COMPONENTS].real


def as_density(eigenvalues: np.ndarray, length: int) -> np.ndarray:
    """PySPOD scales to a sinusoid's power and halves the end bins. jaxra gives a density."""
    window, ends = np.hamming(length), np.ones((len(eigenvalues), 1))
    ends[[0, -1]] = 2
    return ends * eigenvalues * window.sum() ** 2 / (window**2).sum()


def main() -> None:
    print(f"JAX {version('jax')}, PySPOD {version('pyspod')}")
    for name, (samples, variables, length) in CASES.items():
        series = recording(samples, variables)
        first, _ = best_of(1, with_jaxra, series, length)
        best, ours = best_of(3, with_jaxra, series, length)
        seconds, theirs = best_of(2, with_pyspod, series, length)
        difference = abs(as_density(theirs, length) / ours - 1).max()
        if not difference < TOLERANCE:
            raise SystemExit(f"PySPOD's eigenvalues differ from jaxra's by {difference:.1e}")
        print(f"\n{name}: {samples} samples of {variables} variables, in segments of {length}")
        print(f"jaxra  {best:6.2f} s, after {first - best:.1f} s of compiling")
        print(
            f"PySPOD {seconds:6.2f} s: jaxra is {seconds / best:.1f}× as fast, "
            f"and the eigenvalues agree to {difference:.0e}"
        )


if __name__ == "__main__":
    main()
