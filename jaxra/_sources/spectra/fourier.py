"""From series to their tapered Fourier coefficients, which are the spectrum's square root."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._core.block import Block, svd_of
from jaxra._core.estimation import Estimation, Segments, correlations, degrees_of_freedom, kernel
from jaxra._core.moments import Moments
from jaxra._core.tables import squarable
from jaxra._engine import memory, ops, program, xp
from jaxra._engine.trees import all_finite, map_batch, nan_unless
from jaxra._linalg.basics import epsilon, norm, unit_columns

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


@program(6, 7)
def estimate(
    tables: dict[str, Array],
    rounding: dict[str, Array],
    fs: Array,
    tapers: Array,
    segments: Segments,
    bands: Bands,
    detrend: str | bool,
    dtype: np.dtype,
) -> tuple[Moments, dict[str, Array]]:
    """The spectra of a batch of recordings, and whether each table's numbers are in range."""
    tapers = unit_columns(tapers.astype(dtype).T).T
    batches = [table.shape[:-2] for table in tables.values()]
    series = math.prod(np.broadcast_shapes(*batches)) * sum(t.shape[-1] for t in tables.values())
    size = series * len(segments.starts) * len(tapers) * bands.bins.size * 2 * tapers.itemsize
    memory.require(
        size, "The spectrum", "Use less overlap or fewer tapers, or pass a generator of chunks."
    )

    def block(table: Array, rounding: Array) -> tuple[Block, Array]:
        scale = xp.sqrt(2 / fs).astype(dtype)
        at_once = max(1, ops.BLOCK_ENTRIES // (len(segments.starts) * tapers.size))
        runs = (slice(k, k + at_once) for k in range(0, table.shape[1], at_once))
        parts = (
            _coefficients(table[:, k], rounding[k], scale, tapers, segments, bands, detrend)
            for k in runs
        )
        factor, [noise] = ops.joined(parts, table.shape[1], axis=1)
        found = ops.vmap(lambda each: Block.from_measured(each, lambda _: noise))(factor)
        level = table.mean(0, dtype=xp.promote_types(table.dtype, dtype))
        preprocessing = found.preprocessing._replace(
            level=xp.broadcast_to(level, found.noise.shape)
        )
        in_range = squarable(table, dtype) & found.is_finite
        return nan_unless(in_range, found._replace(preprocessing=preprocessing)), in_range

    def spectrum(*each: Array) -> tuple[Moments, dict[str, Array]]:
        found = {k: block(table, rounding[k]) for k, table in zip(tables, each, strict=True)}
        moments = spectrum_of(
            {k: each for k, (each, _) in found.items()}, fs, tapers, segments, bands
        )
        valid = (fs > 0) & xp.isfinite(fs) & tapers.any()
        return nan_unless(valid, moments), {name: ok for name, (_, ok) in found.items()}

    return map_batch(spectrum, [*tables.values()], batches)


@program()
def spectrum_of(
    blocks: dict[str, Block], fs: Array, tapers: Array, segments: Segments, bands: Bands
) -> Moments:
    """From the coefficients of x, and of any y and conditions."""
    dtype = blocks["x"].noise.dtype
    spacing = (fs / segments.length).astype(dtype)
    frequencies = (bands.bins[:, 0] + bands.bins[:, -1]).astype(dtype) / 2 * spacing
    estimation = _estimation(unit_columns(tapers.astype(dtype).T).T, segments, bands, spacing)
    moments = Moments(blocks["x"], blocks.get("y"), frequencies, estimation)
    return _partial(moments, estimation, blocks["given"]) if "given" in blocks else moments


def _partial(spectrum: Moments, estimation: Estimation, conditions: Block) -> Moments:
    """Each frequency has slopes of its own, so the conditions may act with any delay."""
    svd = svd_of(conditions)
    rest = functools.partial(ops.vmap(Block.given), conditions=conditions, svd=svd)
    x, y = rest(spectrum.x), spectrum.y and rest(spectrum.y)
    estimation = estimation.less(svd.rank)._replace(conditions=conditions)
    partial = dataclasses.replace(spectrum, x=x, y=y, estimation=estimation)
    return nan_unless(all_finite(conditions), partial)


def _coefficients(
    table: Array,
    rounding: Array,
    scale: Array,
    tapers: Array,
    segments: Segments,
    bands: Bands,
    detrend: str | bool,
) -> tuple[Array, Array]:
    """(bands, variables, columns), whose product is the density if scale² is 2 / fs, and errors."""
    # Detrend before narrowing the type: an offset would take the digits.
    series = xp.asarray(table.T, xp.promote_types(table.dtype, tapers.dtype))
    cut = functools.partial(ops.dynamic_slice, slice_size=segments.length, axis=1)
    # The barriers keep XLA from fusing a slow copy into everything that reads it.
    pieces = ops.vmap(cut, (None, 0), 1)(ops.optimization_barrier(series), segments.starts)
    detrended = xp.asarray(_detrended(ops.optimization_barrier(pieces), detrend), tapers.dtype)
    (variables, n_segments, _), width = detrended.shape, bands.bins.shape[1]
    scaled = tapers * (scale * (n_segments * len(tapers)) ** -0.5)
    transform = xp.fft.rfft(detrended[:, :, None, :] * scaled[None, None, :, :])
    chosen = ops.optimization_barrier(transform.reshape(-1, transform.shape[-1]).T)
    is_whole = bands.bins.shape == (len(chosen), 1) and ops.surely(xp.diff(bands.bins[:, 0]) == 1)
    chosen = chosen[:, None] if is_whole else chosen[bands.bins]
    if width > 1:
        sizes = bands.sizes[:, None].astype(tapers.dtype)
        chosen = chosen * ((xp.arange(width)[None, :] < sizes) / xp.sqrt(sizes))[:, :, None]

    def size(a: Array) -> Array:
        return norm(ops.stop_gradient(a).reshape(variables, -1), 1) / a[0].size ** 0.5

    # Rounding, in the data and in the transform, is white: strong frequencies share it with weak.
    noise = rounding * size(series) + 2 * epsilon(tapers) * size(detrended)
    return chosen.mT.reshape(len(chosen), variables, -1), scale * noise.astype(tapers.dtype)[None]


def _detrended(pieces: Array, detrend: str | bool) -> Array:
    length = pieces.shape[-1]
    time = xp.linspace(-1, 1, length, dtype=pieces.dtype)[None, None, :]
    for _ in range(2 if detrend else 0):  # The second pass removes the first one's error.
        pieces = pieces - pieces.mean(-1, keepdims=True)
        if detrend == "linear":
            pieces = pieces - time * ((pieces * time).sum(-1, keepdims=True) / (time**2).sum())
    return pieces


def _estimation(tapers: Array, segments: Segments, bands: Bands, spacing: Array) -> Estimation:
    width = bands.bins.shape[1]
    entries = correlations(tapers, segments, width)
    kernels = ops.vmap(functools.partial(kernel, entries, segments))
    return Estimation(
        segments,
        # A taper at the next bin is nearly a combination of the tapers at this one.
        estimates=(len(segments.starts) * (len(tapers) + bands.sizes - 1)).astype(tapers.dtype),
        dof=degrees_of_freedom(entries, segments, bands.sizes),
        edges=bands.edges.astype(tapers.dtype) * spacing,
        kernel=None if len(entries) == width == 1 else kernels(bands.bins[:, 0]),
    )
