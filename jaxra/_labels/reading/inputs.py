"""From what was passed to `analyze` to blocks of numbers whose rows correspond.

Tall fields that dask holds are accumulated some rows at a time, and never loaded whole.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._core.scatter import Piece, Scatter, checked_pieces, merge, split_by_table
from jaxra._core.weighting import checked_weights, frequencies
from jaxra._engine import host_entry
from jaxra._engine.trees import pairwise
from jaxra._extras import pd
from jaxra._labels.names import are_names, some
from jaxra._labels.reading import conventions, distances, habits
from jaxra._labels.reading import weights as weighting
from jaxra._labels.reading.abundances import PROFILES, THEN, TRANSFORMS, transformed
from jaxra._labels.reading.columns import as_numbers
from jaxra._labels.reading.data import (
    Data,
    LabelledBlock,
    Source,
    complete_samples,
    group_source,
    numbered,
    source_of,
)
from jaxra._labels.reading.design import Design
from jaxra._labels.reading.distances import Dissimilarities
from jaxra._labels.reading.field import Field, broadcast
from jaxra._labels.reading.rows import in_order, match
from jaxra._labels.reading.steps import Step
from jaxra._labels.reading.times import are_times

LEAST_BYTES = 2**28  # Less is loaded, so that the samples remain for tests and scores.
READ_BYTES = 2**26  # at a time


def read(
    x: Any,
    y: Any,
    given: Any,
    groups: Any,
    *,
    formula: str | None,
    transform: str | None,
    weights: Any,
    sample_weight: Any,
    distance: Any,
    lag: int,
    dim: Hashable | None,
    times: bool | None,
    rows: str,
    missing: str,
    streamed_folds: int | None,
) -> Data:
    """`streamed_folds` is None if the analysis needs the samples themselves."""
    habits.require_known("transform", transform, (None, *TRANSFORMS))
    checks.option("times", times, (None, True, False))
    checks.option("rows", rows, ("same", "common"))
    checks.option("missing", missing, ("raise", "drop", "drop_cells"))
    if not isinstance(lag, int | np.integer) or isinstance(lag, bool):
        raise ValueError(f"lag={lag!r} must be a whole number of steps.")
    if abs(int(lag)) >= 2**53:
        raise ValueError(f"lag={lag} is longer than any series. Choose a shorter lag.")
    if lag and y is None:
        raise ValueError("lag makes x lead y, but y is None. Pass y, which may be x again.")

    distances.require_no_distances(y)
    if hasattr(y, "coords") and getattr(y, "ndim", 0) == 1 and y.dtype.kind in "OSU":
        y = y.to_series()  # of classes
    roles = {"groups": groups, "sample_weight": sample_weight}
    sources, matrix = _sources(x, y, given, roles, formula, dim, times is not False), None
    if isinstance(distance, str):
        if y is None:
            raise ValueError(f"distance={distance!r} is between y's rows, but y is None. Pass y.")
        distances.require_name(distance)
    elif distance is not None:
        if lag or (transform and y is None):
            raise ValueError("lag and transform do not apply to a table of distances.")
        matrix, sources["distance"] = distances.square_table(distance, times is not False)
    clocks = {name: each.clock for name, each in sources.items() if each.clock}
    labels = conventions.agreed({name: each.labels for name, each in sources.items()}, clocks)
    sources = {name: each.relabelled(labels[name]) for name, each in sources.items()}
    positions = match(labels, rows == "common", int(lag))
    sources = {name: source.take(positions[name]) for name, source in sources.items()}
    if not (streamed_folds and _is_tall(sources, len(positions["x"]))):
        sources, streamed_folds = {name: each.loaded() for name, each in sources.items()}, None
    sources = _weighted(sources, weights)
    if missing == "drop_cells":
        sources |= {k: v.without_patchy_cells() for k, v in sources.items() if isinstance(v, Field)}
    complete = complete_samples(sources, missing != "raise")
    counts = None
    if sample_weight is not None:
        counts = _sample_weights(sources.pop("sample_weight").take(complete))
        complete, counts = complete[counts > 0], counts[counts > 0]
    if len(complete) < len(positions["x"]):
        sources = {name: source.take(complete) for name, source in sources.items()}

    members, places = sources.pop("groups", None), sources.pop("distance", None)
    transforms = {"x" if y is None else "y": transform}
    kept = np.array([0, len(complete) - 1]) if streamed_folds else None
    blocks = {name: _block(source, transforms.get(name), kept) for name, source in sources.items()}
    first: Any = sources["x"]
    is_marked = any(map(are_times, labels.values())) or any(c.is_time for c in clocks.values())
    step = Step.of(labels["x"][in_order(labels["x"])], "lag") if lag else None
    data = Data(
        blocks["x"],
        blocks.get("y"),
        blocks.get("given"),
        given_in_x=are_names(given),
        factors={} if streamed_folds else first.factor_codes(blocks["x"].layout),
        groups=None if members is None else numbered(members)[0],
        order=np.argsort(positions["x"][complete if kept is None else kept]),
        are_times=bool((is_marked if times is None else times) or lag),
        lag=int(lag),
        step=step and step.towards(blocks["x"].labels, blocks["y"].labels, int(lag)),
        left_out=max(len(labels["x"]), len(labels.get("y", ()))) - len(complete),
        fold_scatters=_fold_scatters(sources, blocks, streamed_folds) if streamed_folds else None,
        sample_weight=counts,
    )
    return data if distance is None else _with_distances(data, distance, matrix, places)


def as_profiles(data: Data) -> Data:
    """For correspondence analysis: each row's shares, weighted by its total.

    The χ² distance divides each species by the root of its mean share.
    """
    name, block = "x" if data.y is None else "y", data.responses
    profiles = transformed(block.values, PROFILES, name, block.layout, block.labels)
    totals = block.values.sum(1, dtype=float) * data.counts
    totals = totals / totals.mean()
    # Inertia divides by the sum of the weights, where a variance divides by one less.
    means = totals @ profiles / (len(totals) - 1)
    block = dataclasses.replace(
        block,
        values=profiles,
        weights=np.where(means > 0, means, 1) ** -0.5,
        transform=THEN.join(filter(None, [block.transform, PROFILES])),
    )
    changed: Any = {name: block}
    return dataclasses.replace(data, **changed, sample_weight=totals)


def _with_distances(data: Data, distance: Any, matrix: np.ndarray | None, places: Any) -> Data:
    if matrix is None:
        found = Dissimilarities.among(data.y, distance, data.counts)
        return dataclasses.replace(data, distances=found)
    rows, y = places.frame["row"].to_numpy(), data.y
    found = Dissimilarities(distances.PRECOMPUTED, matrix[np.ix_(rows, rows)], bool(y), data.counts)
    if y is None:
        y, labels = data.x.of_numbers(found.values), data.x.labels.to_flat_index()
        y = dataclasses.replace(y, layout=Design({}, None, labels, labels, False))
    return dataclasses.replace(data, y=y, distances=found)


@host_entry
def _sample_weights(source: Any) -> Any:
    weights = as_numbers("sample_weight", source.frame)[:, 0]
    if len(negative := source.labels[weights.real < 0]):
        raise ValueError(f"sample_weight is negative for {some(negative)}. Pass 0 or more.")
    return frequencies(checked_weights(weights, len(weights)))


def _sources(
    x: Any,
    y: Any,
    given: Any,
    roles: dict[str, Any],
    formula: str | None,
    dim: Hashable,
    dates: bool,
) -> dict[str, Source]:
    """`roles` has what was passed as groups and as sample_weight."""
    passed = {"y": y, "given": None if are_names(given) else given}
    passed = {"x": x} | {name: value for name, value in passed.items() if value is not None}
    if isinstance(dim, tuple):
        fields = broadcast(passed | roles, dim)
        passed = {name: fields[name] for name in passed}
        roles = {k: _as_series(fields[k], dim) for k in roles}
    sources = {name: source_of(name, value, dim, dates) for name, value in passed.items()}
    labels, columns = sources["x"].labels, {}
    for role, value in roles.items():
        if isinstance(value, str) and value in labels.names:
            value = pd.Series(labels.get_level_values(value), labels)
        elif role == "sample_weight" and isinstance(value, np.ndarray | Array | list | tuple):
            value = pd.Series(_by_position(value, len(labels)), labels)
        if are_names(value):
            columns[role] = value
        elif value is not None:
            sources[role] = group_source(role, value, dates)
    return sources | sources["x"].with_roles(formula, given, columns, sources.get("y"))


def _as_series(value: Any, dims: tuple) -> Any:
    return value.to_series() if set(getattr(value, "dims", ())) == set(dims) else value


def _by_position(weights: Any, count: int) -> np.ndarray:
    if np.shape(weights) != (count,):
        raise ValueError(
            f"sample_weight has shape {np.shape(weights)}, but x has {count} samples. Pass one for "
            "each in x's order, or a Series."
        )
    return np.asarray(weights)


def _weighted(sources: dict[str, Source], weights: Any) -> dict[str, Source]:
    blocks = [name for name in "xy" if name in sources]
    fields = [name for name in blocks if sources[name].kind == "field"]
    chosen = weighting.by_block(weights, fields, blocks)
    weighted = {name: sources[name].weighted(each) for name, each in chosen.items()}
    if weighted and all(each.weights is None for each in weighted.values()):
        raise ValueError("weights='coslat', but there is no coordinate named 'lat' or 'latitude'.")
    return sources | weighted


def _block(source: Any, transform: str | None, kept: np.ndarray | None) -> LabelledBlock:
    # Contrasts are for predictors, and classes for responses. Neither is for abundances.
    is_plain, is_y = transform is None, source.name == "y"
    layout, weights = source.layout(is_plain and not is_y, is_plain and is_y), None
    if source.weights is not None:
        weights = source.variable_weights(layout)
        checks.positive(f"{source.name}'s weights", weights)
    if kept is not None:
        return LabelledBlock.of(source.take(kept).loaded(), layout, weights, transform)
    block = LabelledBlock.of(source, layout, weights, transform)
    block.values[:, layout.are_rounding(source.name, block.values)] = 0
    return block


def _is_tall(sources: dict[str, Source], samples: int) -> bool:
    arrays = [a for source in sources.values() for a in source.arrays]
    width = sum(array[0].size for array in arrays)
    is_lazy = any(array.chunks for array in arrays)
    return is_lazy and 8 * samples * width > LEAST_BYTES and samples > 10 * width


@host_entry
def _fold_scatters(
    sources: dict[str, Source], blocks: dict[str, LabelledBlock], folds: int
) -> list[Scatter]:
    """One for each contiguous fold."""
    if folds > len(sources["x"].labels):
        raise ValueError(f"folds={folds} exceeds the number of samples. Use a few folds.")
    at_once = max(1, READ_BYTES // (8 * sum(block.width for block in blocks.values())))

    def pieces(rows: np.ndarray) -> Iterator[Piece]:
        def read(name: str, some: np.ndarray) -> LabelledBlock | None:
            block = blocks.get(name)
            return block and LabelledBlock.of(
                sources[name].take(some).loaded(), block.layout, None, block.transform
            )

        runs = np.array_split(rows, -(-len(rows) // at_once))
        return checked_pieces(
            tuple(read(name, run) for name in ("x", "y", "given")) for run in runs
        )

    every = np.arange(len(sources["x"].labels))
    found = [Scatter.of(pieces(rows))[0] for rows in np.array_split(every, folds)]
    kept = ~_negligible(pairwise(merge, found), blocks)
    return [
        each._replace(
            origin=each.origin * kept, offset=each.offset * kept, factor=each.factor * kept[:, None]
        )
        for each in found
    ]


def _negligible(whole: Scatter, blocks: dict[str, LabelledBlock]) -> np.ndarray:
    spread = np.linalg.norm(whole.factor, axis=1) / np.sqrt(whole.n_rows)
    sizes = np.array([np.hypot(spread, np.abs(whole.origin + whole.offset)), spread])
    ordered: list[str] = ["x", "y", "given"]
    widths = {name: blocks[name].width for name in ordered if name in blocks}
    parts = split_by_table(sizes, widths, axis=1)
    return np.concatenate([blocks[k].layout.are_negligible(*np.asarray(parts[k])) for k in parts])
