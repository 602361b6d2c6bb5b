"""Putting labels back on arrays."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxra._extras import pd, xr


class Axis(NamedTuple):
    """The labels along one axis of a result: an index, or the cells of a field's variables."""

    labels: Any  # a pandas Index, or None for cells
    dim: Hashable  # Its name in xarray, if the labels have none.
    units: str | None = None
    masks: Sequence[xr.DataArray] = ()
    is_dataset: bool = False
    unstacks: bool = False  # Whether each level of the labels becomes a dimension.
    bands: list | None = None  # The names of frequencies that stand for bands.


def labelled(
    values: Any, axes: Sequence[Axis], name: str, *, as_field: bool, units: bool | str = False
) -> Any:
    """In xarray if asked or if an axis is a grid, and else in pandas. It shares no memory.

    With `units`, the values are in those of the grid's variables. Text is written after those.
    """
    values = np.array(values)
    if not axes:
        return values.item()
    if as_field or any(axis.masks for axis in axes):
        return _in_xarray(values, axes, name, units)
    *outer, last = (axis.labels for axis in axes)
    if not outer:
        return pd.Series(values, last, name=name)
    rows = outer[0]
    if len(outer) > 1:
        names = [axis.labels.name or axis.dim for axis in axes[:-1]]
        rows = pd.MultiIndex.from_product([each.to_flat_index() for each in outer], names=names)
    return pd.DataFrame(values.reshape(len(rows), len(last)), rows, last)


def _in_xarray(values: np.ndarray, axes: Sequence[Axis], name: str, units: bool | str) -> Any:
    """A Dataset has a variable for each of its own, and two have one for each pair."""
    named = [axis.is_dataset for axis in axes]
    arrays = {}
    for pieces in itertools.product(*map(_pieces, axes)):
        masks, spans = zip(*pieces, strict=True)
        array = _placed(values[spans], masks).rename(name)
        for axis in axes:
            if axis.bands:
                array = array.assign_coords(band=(axis.dim, axis.bands)).set_xindex("band")
            if axis.unstacks:
                levels = axis.labels.names
                dims = [k for dim in array.dims for k in (levels if dim == axis.dim else [dim])]
                array = array.unstack([axis.dim]).transpose(*dims)
        if units:
            array.attrs = {key: value for mask in masks for key, value in mask.attrs.items()}
        if isinstance(units, str):
            array.attrs["units"] = f"{array.attrs.get('units', 'data units')} {units}"
        names = [mask.name for mask in itertools.compress(masks, named)]
        arrays[names[0] if len(names) == 1 else "_on_".join(map(str, names))] = array
    return xr.Dataset(arrays) if any(named) else arrays.popitem()[1]


def _pieces(axis: Axis) -> Iterator[tuple[xr.DataArray, slice]]:
    """The places that the axis's entries go to, and which entries those are."""
    labels = axis.labels
    if axis.masks:
        ends = np.cumsum([0, *(int(mask.values.sum()) for mask in axis.masks)])
        yield from zip(axis.masks, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)
        return
    dim = axis.dim if labels.name is None else labels.name
    mask = xr.DataArray(np.ones(len(labels), bool), coordinates(dim, labels), [dim])
    if axis.units:
        mask[dim].attrs["units"] = axis.units
    yield mask, slice(None)


def coordinates(dim: Hashable, labels: pd.Index) -> Any:
    if isinstance(labels, pd.MultiIndex):
        return xr.Coordinates.from_pandas_multiindex(labels, dim)
    return xr.Coordinates({dim: labels})


def _placed(values: np.ndarray, masks: Sequence[xr.DataArray]) -> xr.DataArray:
    """With NaN in the cells that were left out."""
    if not all(mask.values.all() for mask in masks):
        full = np.full([mask.size for mask in masks], np.nan, values.dtype)
        full[np.ix_(*(mask.values.ravel() for mask in masks))] = values
        values = full
    dims: list[Hashable] = []
    coords = xr.Coordinates()
    for mask in masks:
        # Coefficients have y's axis and then x's, which may have the same names.
        own = {*mask.dims, *mask.coords}
        if own & {*dims, *coords}:
            mask = mask.rename({each: f"x_{each}" for each in own})
        dims, coords = dims + list(mask.dims), coords.assign(mask.coords)
    return xr.DataArray(values.reshape([n for mask in masks for n in mask.shape]), coords, dims)
