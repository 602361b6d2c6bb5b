"""Which Fourier frequencies each element of a spectrum averages."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxra._core import checks

SLACK = 1e-9  # In bins: an edge that is meant to fall on one must not miss it by rounding.


class Bands(NamedTuple):
    """Runs of neighbouring bins. Bin j is at j / length cycles per sample."""

    bins: Any  # (bands, the widest's size); a narrower one repeats its last bin
    sizes: Any  # (bands,)
    edges: Any  # (bands, 2), in bins

    @classmethod
    def checked(cls, bands: Any, length: int, fs: Any) -> "Bands":
        bands = [*bands.values()] if isinstance(bands, Mapping) else bands
        if bands is not None and np.ndim(checks.numbers("bands", bands, real=True)):
            return cls._between(bands, length, fs)
        top = length // 2
        if bands is None:
            first, sizes = np.arange(top + 1), np.ones(top + 1, int)
        else:
            size = checks.count("bands", bands)
            if size > top:
                raise ValueError(
                    f"bands={size} exceeds {top}, the number of frequencies above zero. "
                    "Average fewer, or use longer segments."
                )
            # The highest bands share out the bins that are left over.
            sizes = (top + np.arange(top // size)) // (top // size)
            first = 1 + np.cumsum(sizes) - sizes
        edges = np.column_stack([first, first + sizes]) - 0.5
        return cls._runs(first, sizes, edges.clip(0, length / 2))

    @classmethod
    def _between(cls, bands: Any, length: int, fs: Any) -> "Bands":
        limits = np.atleast_2d(checks.constant("bands", checks.non_negative("bands", bands)))
        if limits.shape[1:] != (2,):
            raise ValueError(
                f"bands has shape {np.shape(bands)}. Pass (low, high) pairs of frequencies, "
                "or how many neighbouring frequencies to average."
            )
        rate = checks.scalar("fs", fs)
        edges = limits * (length / rate)
        first, stop = np.ceil(edges - SLACK).astype(int).T
        stop = np.where(edges[:, 1] >= length / 2 - SLACK, length // 2 + 1, stop)
        for (low, high), top, size in zip(limits, edges[:, 1], stop - first, strict=True):
            if top > length / 2 + SLACK:
                raise ValueError(
                    f"bands has ({low:g}, {high:g}), which passes the Nyquist frequency, "
                    f"{rate / 2:g}. Lower it, or check fs={rate:g}."
                )
            if size < 1 or low >= high:
                raise ValueError(
                    f"bands has ({low:g}, {high:g}), which holds no frequency: they are "
                    f"{rate / length:g} apart. Widen it, or use longer segments."
                )
        return cls._runs(first, stop - first, edges)

    @classmethod
    def _runs(cls, first: np.ndarray, sizes: np.ndarray, edges: np.ndarray) -> "Bands":
        offsets = np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
        return cls(first[:, None] + offsets, sizes, edges)
