"""Transforms of a field along its times, after which plain PCA gives Hilbert or extended EOFs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._extras import xr
from jaxra._labels.reading.field import Field
from jaxra._labels.reading.rows import in_order
from jaxra._labels.reading.seasons import Calendar, checked_parts
from jaxra._labels.reading.steps import Step, require_unbroken

DECAY = 0.2  # of the record's length, over which the padding falls by e


def anomalies(
    field: Any, remove: str | Sequence[str] = "season", *, dim: Hashable | None = None
) -> Any:
    """A DataArray or Dataset less its mean, and its "season", "trend" or both, as in `analyze`.

    For a prediction pass `remove=` to `analyze` instead, so that each fold learns its own.
    """
    source = _read("anomalies", field, dim)
    columns = Calendar.of(
        source.labels, checked_parts(remove), np.ones(len(source.labels))
    ).columns(source.labels)

    def less(table: np.ndarray) -> np.ndarray:
        table = table - table.mean(0)
        return table - columns @ (columns.T @ table)

    return _like(field, [_applied(less, array) for array in source.arrays])


def hilbert(field: Any, *, padding: bool = True, dim: Hashable | None = None) -> Any:
    """The analytic signal of a DataArray or Dataset, whose PCA gives Hilbert EOFs.

    Its real part is the field less its mean. It depends on later times, so it is no predictor.

    Parameters
    ----------
    padding
        Extend each end by a decay towards the straight trend, so that the two do not meet.
    """
    source = _read("hilbert", field, dim)
    require_unbroken(source.labels, Step.of(source.labels, "hilbert"), "hilbert")
    if any(array.dtype.kind == "c" for array in source.arrays):
        raise ValueError("hilbert takes a real field, but this one is complex.")

    def analytic(table: np.ndarray) -> np.ndarray:
        table, count = table - table.mean(0), len(table)
        whole = _padded(table) if padding else table
        turned = np.fft.irfft(-1j * np.fft.rfft(whole, axis=0), len(whole), axis=0)
        turned = turned[count : 2 * count] if padding else turned
        return table + 1j * (turned - turned.mean(0))

    return _like(field, [_applied(analytic, array) for array in source.arrays])


def embed(field: Any, length: int, step: int = 1, *, dim: Hashable | None = None) -> Any:
    """Copies of a DataArray or Dataset along a new dimension, "delay". Their PCA is extended EOFs.

    Each time has its own value and `length` − 1 earlier ones, `step` apart, so it can be a
    predictor. The first times, which lack some, are left out.
    """
    source = _read("embed", field, dim)
    require_unbroken(source.labels, Step.of(source.labels, "embed"), "embed")
    delays = np.arange(checks.count("length", length)) * checks.count("step", step)
    if delays[-1] + 2 >= len(source.labels):
        raise ValueError(
            f"The delays span {delays[-1] + 1} of {len(source.labels)} times. Use fewer."
        )

    def copies(array: xr.DataArray) -> xr.DataArray:
        each = [array.shift({source.dim: k})[delays[-1] :] for k in delays.tolist()]
        return xr.concat(each, xr.DataArray(delays, dims="delay", name="delay")).transpose(
            source.dim, ...
        )

    return _like(field, [*map(copies, source.arrays)])


def _read(user: str, field: Any, dim: Hashable | None) -> Field:
    if not hasattr(field, "coords"):
        raise ValueError(
            f"{user} takes a DataArray or a Dataset, but got {type(field).__name__}. For a table, "
            "pass xarray.DataArray(table)."
        )
    source = Field.checked("field", field, dim, dates=True).loaded()
    rows, where = source.gaps()
    if rows.any() and user != "embed":
        raise ValueError(f"field has missing values {where}. Fill them, or mask those cells.")
    return source.take(in_order(source.labels))


def _applied(function: Callable[[np.ndarray], np.ndarray], array: xr.DataArray) -> xr.DataArray:
    """To each cell on its own, so that land stays NaN."""
    table = array.values.reshape(len(array), -1).astype(np.result_type(array.dtype, float))
    found = array.copy(data=function(table).reshape(array.shape))
    found.encoding = {}  # A file's packing would clip the new values.
    found.attrs = {key: array.attrs[key] for key in ("units",) if key in array.attrs}
    return found


def _padded(table: np.ndarray) -> np.ndarray:
    count = len(table)
    places = np.arange(-count, 2 * count)[:, None] - (count - 1) / 2
    inside = places[count : 2 * count]
    line = places * (inside.T @ table / (inside**2).sum())
    rest, decay = (
        table - line[count : 2 * count],
        np.exp(-np.arange(count) / (DECAY * count))[:, None],
    )
    return line + np.concatenate([rest[0] * decay[::-1], rest, rest[-1] * decay])


def _like(field: Any, arrays: list[xr.DataArray]) -> Any:
    return xr.Dataset({a.name: a for a in arrays}) if isinstance(field, xr.Dataset) else arrays[0]
