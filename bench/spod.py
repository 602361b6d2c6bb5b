"""PCA at each frequency, from series to three patterns, against PySPOD.

Both use PySPOD's estimator: a symmetric Hamming window, half overlap, and the long-time mean
removed. PySPOD computes its modes but is spared saving them, which it does by default.
"""

import contextlib
import functools
import io
import tempfile
import warnings

import numpy as np

from bench.harness import Case

COMPONENTS = 3


def recording(samples: int, variables: int, length: int) -> tuple[np.ndarray, int]:
    """Eight red signals, mixed, in white noise."""
    rng = np.random.default_rng(0)
    shaping = 1 / (0.02 + np.fft.rfftfreq(samples)[:, None])
    signals = np.fft.irfft(np.fft.rfft(rng.normal(size=(samples, 8)), axis=0) * shaping, axis=0)
    return signals @ rng.normal(size=(8, variables)) + rng.normal(size=(samples, variables)), length


def with_jaxra(series: np.ndarray, length: int) -> np.ndarray:
    import jaxra

    spectrum = jaxra.welch(series - series.mean(0), window=np.hamming(length), detrend=False)
    fit = jaxra.pca(spectrum, COMPONENTS)
    fit.x_patterns.block_until_ready()
    return np.asarray(fit.eigenvalues)


def with_pyspod(series: np.ndarray, length: int) -> np.ndarray:
    from pyspod.spod.standard import Standard

    options = {"n_dft": length, "time_step": 1, "n_space_dims": 1, "n_variables": 1}
    options |= {"overlap": 50, "n_modes_save": COMPONENTS, "savefreq_disk": False}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        fitted = Standard(options | {"savedir": folder}).fit([series.copy()])
    return as_density(fitted.eigs[:, :COMPONENTS].real, length)


def as_density(eigenvalues: np.ndarray, length: int) -> np.ndarray:
    """PySPOD scales to a sinusoid's power and halves the end bins. jaxra gives a density."""
    window, ends = np.hamming(length), np.ones((len(eigenvalues), 1))
    ends[[0, -1]] = 2
    return ends * eigenvalues * window.sum() ** 2 / (window**2).sum()


def case(samples: int = 65_536, variables: int = 64, length: int = 512) -> Case:
    side = min(variables, 2 * samples // length)
    return Case(
        f"PCA by frequency, {samples:,} samples × {variables:,}",
        functools.partial(recording, samples, variables, length),
        with_jaxra,
        {"PySPOD": with_pyspod},
        flops=samples * variables * (4 * side + 5 * np.log2(length)),
        tolerance=1e-10,
    )
