"""Weights for the cells of a field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxra._extras import xr
from jaxra._labels.names import plain, quoted
from jaxra._labels.reading.conventions import coordinate, on_grid

ONE_BLOCK = (
    "For one block alone, or for two grids, pass weights={'x': …, 'y': …}. For the samples, pass "
    "sample_weight."
)


def by_block(weights: Any, fields: list[str], blocks: list[str]) -> dict[str, Any]:
    """What was passed for each block. One value is for all the fields, or else all the tables."""
    if isinstance(weights, tuple) and len(weights) == 2:
        weights = dict(zip("xy", weights, strict=True))
    if not isinstance(weights, dict):
        weights = dict.fromkeys(fields or blocks, weights)
    chosen = {name: each for name, each in weights.items() if each is not None}
    for name, each in chosen.items():
        if name not in blocks:
            raise ValueError(f"weights has the key {quoted(name)}, which is no block. {ONE_BLOCK}")
        if isinstance(each, str) and (each != "coslat" or name not in fields):
            raise ValueError(
                f"weights={each!r} does not suit {name}. Pass an array, or for a field 'coslat'."
            )
    return chosen


def cell_weights(name: str, cells: list[xr.DataArray], weights: Any) -> list[np.ndarray] | None:
    """One in each cell of each variable. Indices and other series have no latitude to go by."""
    if not isinstance(weights, str):
        return [_spread(name, each, weights) for each in cells]
    latitudes = [coordinate(each, "latitude") for each in cells]
    if all(latitude is None for latitude in latitudes) and max(each.ndim for each in cells) < 2:
        return None
    return [
        _spread(name, each, _root_cosine(name, each, latitude))
        for each, latitude in zip(cells, latitudes, strict=True)
    ]


def _root_cosine(name: str, cells: xr.DataArray, latitude: xr.DataArray | None) -> Any:
    if latitude is None:
        if cells.ndim < 2:
            return 1.0
        raise ValueError(
            f"weights='coslat', but {name} has no latitude among {list(cells.coords)}. "
            "Rename it to 'lat', or pass the weights as an array."
        )
    degrees = latitude.astype(float)
    if plain(latitude.attrs.get("units")).startswith("rad"):
        degrees = degrees * (180 / np.pi)
    if (abs(degrees) > 90.001).any():
        raise ValueError(f"{name}'s {quoted(latitude.name)} is outside ±90°, so it is no latitude.")
    return abs(np.cos(degrees * (np.pi / 180))) ** 0.5


def _spread(name: str, cells: xr.DataArray, weights: Any) -> np.ndarray:
    if isinstance(weights, Mapping):  # A Dataset, with weights for each variable.
        if cells.name not in weights:
            raise ValueError(f"weights has none for {name}'s {quoted(cells.name)}. {ONE_BLOCK}")
        weights = weights[cells.name]
    if not isinstance(weights, xr.DataArray):
        weights = xr.DataArray(weights, dims=_dimensions(name, cells, np.shape(weights)))
        weights = weights.squeeze()
    if other := [dim for dim in weights.dims if dim not in cells.dims]:
        raise ValueError(
            f"weights has the dimension {quoted(other[0])}, but {name}'s cells do not. {ONE_BLOCK}"
        )
    try:
        placed = on_grid("weights", weights, cells)
    except ValueError as error:
        raise ValueError(f"{error} That is {name}'s grid. {ONE_BLOCK}") from None
    values = placed.variable.set_dims(dict(cells.sizes)).transpose(*cells.dims).values
    if (values < 0).any():
        raise ValueError(f"weights has {values.min()} for {name}. Weights cannot be negative.")
    return values.astype(float)


def _dimensions(name: str, cells: xr.DataArray, shape: tuple[int, ...]) -> list:
    """Those of a plain array: all the cells', or the only one of its length."""
    if len(shape) == cells.ndim and all(
        n in (1, m) for n, m in zip(shape, cells.shape, strict=True)
    ):
        return list(cells.dims)
    found = [dim for dim in cells.dims if shape == (cells.sizes[dim],)]
    if len(found) != len(shape):
        raise ValueError(
            f"weights has shape {shape}, which does not tell how it lies on {name}'s "
            f"{dict(cells.sizes)}. Pass a DataArray. {ONE_BLOCK}"
        )
    return found
