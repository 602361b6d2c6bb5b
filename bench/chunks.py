"""Data that is never in memory whole, against summing its products in NumPy."""

import functools
from collections.abc import Iterator

import numpy as np

from bench.csd import SEGMENT, between_the_ends, recording
from bench.harness import Case, relative_to_largest

CHUNK = 2**16


def source(rows: int, variables: int) -> tuple[np.ndarray, int]:
    return recording(variables, CHUNK)[0].T.copy(), rows


def chunks(block: np.ndarray, rows: int) -> Iterator[np.ndarray]:
    """One block over and over, with a drift, so that making the data takes little of the time."""
    return (block[: rows - start] + start / rows for start in range(0, rows, CHUNK))


def moments_with_jaxra(block: np.ndarray, rows: int) -> np.ndarray:
    import jaxra

    return np.asarray(jaxra.Moments.from_chunks(chunks(block, rows)).sxx)


def moments_with_numpy(block: np.ndarray, rows: int) -> np.ndarray:
    """It squares the condition number, and an offset would take the digits."""
    sums, products = np.zeros(block.shape[1]), np.zeros(2 * block.shape[1:])
    for chunk in chunks(block, rows):
        sums, products = sums + chunk.sum(0), products + chunk.T @ chunk
    return (products - np.outer(sums, sums) / rows) / (rows - 1)


def moments_case(rows: int = 10**7, variables: int = 100) -> Case:
    return Case(
        f"Moments from chunks, {rows:,} rows × {variables}",
        functools.partial(source, rows, variables),
        moments_with_jaxra,
        {"NumPy, summing XᵀX": moments_with_numpy},
        flops=rows * variables**2,
        difference=relative_to_largest,
    )


def spectrum_with_jaxra(block: np.ndarray, rows: int) -> np.ndarray:
    import jaxra

    return np.asarray(jaxra.welch(chunks(block, rows), segment_length=SEGMENT).sxx)


def spectrum_with_scipy(block: np.ndarray, rows: int) -> np.ndarray:
    from scipy.signal import csd

    total, segments, tail = np.zeros(()), 0, block[:0]
    for chunk in chunks(block, rows):
        series = np.concatenate([tail, chunk]).T
        count = series.shape[1] // (SEGMENT // 2) - 1
        total = total + count * csd(series[None, :], series[:, None], nperseg=SEGMENT)[1]
        segments, tail = segments + count, chunk[-SEGMENT // 2 :]
    return np.moveaxis(total / segments, -1, 0)


def spectrum_case(rows: int = 2**23, channels: int = 16) -> Case:
    return Case(
        f"`welch` from chunks, {rows:,} samples × {channels}",
        functools.partial(source, rows, channels),
        spectrum_with_jaxra,
        {"SciPy, chunk by chunk": spectrum_with_scipy},
        flops=rows * channels * (4 * channels + 5 * np.log2(SEGMENT)),
        difference=between_the_ends,
    )
