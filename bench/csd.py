"""The cross-spectra of all pairs of channels, from the series to a NumPy array, against SciPy."""

import functools

import numpy as np

from bench.harness import Case, relative_to_largest

SEGMENT = 512


def recording(channels: int, samples: int) -> tuple[np.ndarray]:
    rng = np.random.default_rng(0)
    return (rng.normal(size=(channels, channels)) @ rng.normal(size=(channels, samples)),)


def with_jaxra(series: np.ndarray) -> np.ndarray:
    import jaxra

    return np.asarray(jaxra.welch(series.T, segment_length=SEGMENT).sxx)


def scipy_at_once(series: np.ndarray) -> np.ndarray:
    from scipy.signal import csd

    return np.moveaxis(csd(series[None, :], series[:, None], nperseg=SEGMENT)[1], -1, 0)


def scipy_by_rows(series: np.ndarray) -> np.ndarray:
    """Only one triangle, a row at a time, which saves memory but repeats the transforms."""
    from scipy.signal import csd

    matrix = np.empty((SEGMENT // 2 + 1, len(series), len(series)), complex)
    for i, channel in enumerate(series):
        row = csd(series[i:], channel[None, :], nperseg=SEGMENT)[1].T
        matrix[:, i, i:], matrix[:, i:, i] = row, row.conj()
    return matrix


def between_the_ends(data: tuple, ours: np.ndarray, theirs: np.ndarray) -> float:
    """SciPy halves the two end bins."""
    return relative_to_largest(data, ours[1:-1], theirs[1:-1])


def case(channels: int = 64, samples: int = 65_536) -> Case:
    return Case(
        f"Cross-spectra, {channels} channels × {samples:,} samples",
        functools.partial(recording, channels, samples),
        with_jaxra,
        {"SciPy, all pairs at once": scipy_at_once, "SciPy, row by row": scipy_by_rows},
        flops=samples * channels * (4 * channels + 5 * np.log2(SEGMENT)),
        difference=between_the_ends,
        tolerance=1e-10,
    )
