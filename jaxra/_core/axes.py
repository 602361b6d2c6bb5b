"""The names and labels of batch axes, where parameters came as DataArrays."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class BatchAxes:
    """Those of the leading batch axes."""

    names: tuple[Hashable, ...]
    labels: tuple[tuple, ...]


def is_labelled(value: Any) -> bool:
    return hasattr(value, "dims") and hasattr(value, "get_index")


def crossed(
    values: dict[str, Any], own_axes: dict[str, int]
) -> tuple[dict[str, Any], BatchAxes | None]:
    """With the batch axes of DataArrays lined up by name. `own_axes` counts each one's others."""
    batches = {
        name: value.dims[: max(0, value.ndim - own_axes.get(name, 0))]
        for name, value in values.items()
        if is_labelled(value)
    }
    labels: dict[Hashable, tuple] = {}
    for name, dim in ((name, dim) for name, dims in batches.items() for dim in dims):
        found = _labels(values[name], dim, len(batches[name]) == values[name].ndim == 1)
        known = labels.setdefault(dim, found)
        if len(known) != len(found) or not _agree(values, batches, name, dim):
            raise ValueError(
                f"{name} has other labels along {dim!r} than an earlier parameter. To cross them, "
                "give them different dimensions."
            )
    if not labels:
        return values, None
    arrays = dict(values)
    for name, value in values.items():
        if name in batches:
            rest = value.dims[len(batches[name]) :]
            spread = value.expand_dims([dim for dim in labels if dim not in value.dims])
            arrays[name] = spread.transpose(*labels, *rest).values
        elif np.ndim(value) > own_axes.get(name, 0):
            raise ValueError(
                f"{name} is a batch with no names, beside DataArrays along {[*labels]}. Make it a "
                "DataArray too."
            )
    return arrays, BatchAxes(tuple(labels), tuple(labels.values()))


def _labels(value: Any, dim: Hashable, is_vector: bool) -> tuple:
    """With no coordinate, a vector of parameters is labelled by its own values."""
    return tuple(
        (value.values if is_vector and dim not in value.coords else value.get_index(dim)).tolist()
    )


def _agree(values: dict[str, Any], batches: dict[str, tuple], name: str, dim: Hashable) -> bool:
    indexed = [values[k] for k, dims in batches.items() if dim in dims and dim in values[k].coords]
    return dim not in values[name].coords or values[name].get_index(dim).equals(
        indexed[0].get_index(dim)
    )
