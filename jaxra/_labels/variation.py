"""Variation partitioning among tables, which may be arrays or have labels and factors."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from jaxra._extras import pd
from jaxra._inference.regression import partition_arrays
from jaxra._labels.analyze import analyze
from jaxra._labels.reading.rows import match
from jaxra._labels.reading.table import Table


def partition_variation(
    tables: Sequence[Any] | Mapping[Hashable, Any],
    y: Any,
    *,
    standardize: bool | Literal["x", "y"] = False,
    **options: Any,
) -> Any:
    """Split y's variance among two to four tables of predictors (Peres-Neto and others, 2006).

    Arrays give a `Partition`. If all are pandas, their rows are matched by label, factors become
    contrasts, and the result is `Fractions`, which has tests too.

    Parameters
    ----------
    tables
        A list, or for pandas a dict that names them.
    options
        For pandas, those of `analyze`, such as `transform`, `distance`, `groups` or `method`.
        An array of sample weights is in the first table's order.
    """
    if not isinstance(tables, list | tuple | Mapping) or not 2 <= len(tables) <= 4:
        found = len(tables) if isinstance(tables, list | tuple | Mapping) else type(tables).__name__
        raise ValueError(f"tables must be a list of two to four tables, but got {found}.")
    named: Any = (
        tables if isinstance(tables, Mapping) else {f"X{k}": t for k, t in enumerate(tables, 1)}
    )
    if not all(each is None or hasattr(each, "iloc") for each in (*named.values(), y)):
        if options or isinstance(tables, Mapping):
            raise ValueError("Names and options need y and all the tables in pandas. Pass a list.")
        return partition_arrays(tables, y, standardize)
    weights: Any = options.get("sample_weight")
    if np.ndim(weights) == 1 and not hasattr(weights, "iloc"):
        options["sample_weight"] = pd.Series(np.asarray(weights), next(iter(named.values())).index)
    x, sets = _side_by_side(named, options)
    result = analyze(x, y, options.pop("method", "rda"), standardize=standardize, **options)
    fitted = set(result._study.data.x.layout.terms)  # Some columns may be groups or conditions.
    return result.partition({name: [k for k in own if k in fitted] for name, own in sets.items()})


def _side_by_side(
    tables: Mapping[Hashable, Any], options: dict[str, Any]
) -> tuple[pd.DataFrame, dict[Hashable, list]]:
    """As one table, and each one's columns in it. A name that repeats gets its table's too."""
    dates = options.get("times") is not False
    read = {str(name): Table.checked(str(name), table, dates) for name, table in tables.items()}
    rows = match({k: each.labels for k, each in read.items()}, options.get("rows") == "common")
    frames = [each.take(rows[name]).frame for name, each in read.items()]
    uses = collections.Counter(column for frame in frames for column in frame.columns)
    sets = {
        name: [f"{name}: {column}" if uses[column] > 1 else column for column in frame.columns]
        for name, frame in zip(tables, frames, strict=True)
    }
    joined = pd.concat([frame.set_axis(frames[0].index) for frame in frames], axis=1)
    names = pd.Index([column for own in sets.values() for column in own], tupleize_cols=False)
    return joined.set_axis(names, axis=1), sets
