"""Pairing the samples of several inputs by their labels."""

from __future__ import annotations

import functools
import math
import re

import numpy as np

from jaxra._extras import pd
from jaxra._labels.names import plain, quoted, some
from jaxra._labels.reading import ensembles, times
from jaxra._labels.reading.steps import Step, comparable

Positions = dict[str, np.ndarray]


def checked_labels(name: str, labels: pd.Index, *, dates: bool = True) -> pd.Index:
    if not len(labels):
        raise ValueError(f"{name} has no samples.")
    if (blank := np.flatnonzero(unlabelled(labels).any(1))).size:
        raise ValueError(
            f"{name} has no label for {blank.size} of its samples, the first at position "
            f"{blank[0]}. Label them, or remove them."
        )
    labels = times.parsed(name, labels) if dates else labels
    if labels.has_duplicates:
        raise ValueError(
            f"{name} has labels that repeat: {some(labels[labels.duplicated()].unique())}. "
            "Samples are matched by label, so give each its own."
        )
    return labels


def unlabelled(labels: pd.Index) -> np.ndarray:
    """Of shape (samples, levels)."""
    return np.column_stack([level.isna() for level in times.levels(labels)])


def in_order(labels: pd.Index) -> np.ndarray:
    """Folds and permutations follow this order, so that shuffling the rows changes nothing."""
    if isinstance(labels, pd.MultiIndex) and (spelled := times.spelled_dates(labels)):
        dates, others = spelled
        return np.lexsort([dates, *(_ranks(labels.get_level_values(k)) for k in others[::-1])])
    if any(each.inferred_type in ("string", "mixed-integer") for each in times.levels(labels)):
        ranks = [_ranks(level) for level in times.levels(labels)]
        return np.lexsort(ranks[::-1])
    return np.asarray(labels.argsort())


def _ranks(level: pd.Index) -> np.ndarray:
    is_text = level.inferred_type in ("string", "mixed-integer")
    ordered = sorted(level.unique(), key=_natural) if is_text else level.unique().sort_values()
    return pd.Index(ordered).get_indexer(level)


def _natural(label: object) -> tuple:
    """A key that puts site 2 before site 10."""
    parts = re.split(r"(\d+)", plain(label))
    return tuple(int(part) if i % 2 else part for i, part in enumerate(parts)), repr(label)


def match(labels: dict[str, pd.Index], common: bool | None, lag: int = 0) -> Positions:
    """Where each sample is in each input. That named y is taken `lag` steps after the others.

    `common` is whether to pass over samples that some inputs lack, or None if there is no choice.
    """
    first = next(iter(labels.values()))
    if all(each.names == first.names and each.equals(first) for each in labels.values()):
        positions = dict.fromkeys(labels, in_order(first))
    else:
        positions = _shared(comparable(labels))
    if lag and all(ensembles.time_level(each) is not None for each in labels.values()):
        return _lagged_by_member(labels, positions, common, lag)
    if lag:
        return _lagged(labels, positions, common, lag)
    _require_matched(labels, positions, common)
    return positions


def _shared(keys: dict[str, pd.Index]) -> Positions:
    first = next(iter(keys.values()))
    if len({each.nlevels for each in keys.values()}) > 1:
        levels = ", ".join(f"{name} has {each.nlevels}" for name, each in keys.items())
        raise ValueError(f"The labels have different numbers of levels: {levels}.")
    wanted = first[in_order(first)]
    found = {name: _like(each, first).get_indexer(wanted) for name, each in keys.items()}
    everywhere = functools.reduce(np.logical_and, (each >= 0 for each in found.values()))
    return {name: each[everywhere] for name, each in found.items()}


def _like(labels: pd.Index, model: pd.Index) -> pd.Index:
    """With its levels in the model's order, if they have the same names."""
    named = set(labels.names) == set(model.names) and len(set(model.names)) == model.nlevels
    if isinstance(labels, pd.MultiIndex) and named:
        return labels.reorder_levels(model.names)
    return labels


def _lagged_by_member(
    labels: dict[str, pd.Index], shared: Positions, common: bool | None, lag: int
) -> Positions:
    rows = {name: ensembles.series_rows(each) for name, each in labels.items()}
    stamps = {name: ensembles.times_of(each) for name, each in labels.items()}
    members = [each for each in rows["x"] if all(each in own for own in rows.values())]
    if len(members) < max(map(len, rows.values())) and not (common and members):
        _require_matched(labels, shared, common)
    step = Step.of(labels["x"], "lag")
    pairs: dict[str, list] = {name: [] for name in labels}
    for member in members:
        if not Step.of(stamps["x"][rows["x"][member]].sort_values(), "lag").resembles(step):
            raise ValueError(
                f"lag needs one step in all members, but {quoted(member)} has its own."
            )
        found = match({name: stamps[name][rows[name][member]] for name in labels}, common, lag)
        for name, each in found.items():
            pairs[name].append(rows[name][member][each])
    order = in_order(labels["x"][np.concatenate(pairs["x"])])
    return {name: np.concatenate(each)[order] for name, each in pairs.items()}


def _lagged(
    labels: dict[str, pd.Index], shared: Positions, common: bool | None, lag: int
) -> Positions:
    """Steps are counted on the labels, so that no pair reaches across a gap."""
    step, places = Step.of(labels["x"][in_order(labels["x"])], "lag"), {}
    spare = 0  # times that may be left without a pair
    if not len(shared["x"]) and any(
        step.kind != Step.of(e[in_order(e)], "lag").kind for e in labels.values()
    ):
        _require_matched(labels, shared, common)
    for name, each in labels.items():
        own = step.places(each)
        if len(shared["x"]):  # The shared times tie the inputs' own counts together.
            places[name] = own - own[shared[name][0]]
        else:  # As for summers against autumns.
            if (start := step.between(labels["x"], each)) is None or (start % 1 and name != "y"):
                _require_matched(labels, shared, common)
            assert start is not None
            # One step on from an autumn is the next winter, however soon that comes.
            places[name] = own + (math.ceil if lag > 0 else math.floor)(start)
            # Two seasons of one record each lack a partner at one end.
            spare = abs(lag) if start % 1 or len(each) == len(labels["x"]) else 0
        in_step = np.array_equal(places[name][shared[name]], places["x"][shared["x"]])
        if not in_step or not Step.of(each[in_order(each)], "lag").resembles(step):
            raise ValueError(f"lag needs x and {name} at the same steps. Resample one of them.")
    positions = _shared({k: pd.Index(each - lag * (k == "y")) for k, each in places.items()})
    # Unless the user has cut the ends to fit already, the labels must be the same.
    if len(positions["x"]) + spare < max(len(labels["x"]), len(labels["y"])):
        _require_matched(labels, shared if len(shared["x"]) else positions, common)
    if not len(positions["x"]):
        raise ValueError(f"lag={lag} leaves no time of x with one of y. Choose a shorter lag.")
    return positions


def _require_matched(
    labels: dict[str, pd.Index], positions: Positions, common: bool | None
) -> None:
    left = {
        k: each.delete(positions[k]) for k, each in labels.items() if len(each) > len(positions[k])
    }
    if not left:
        return
    listed = "; ".join(f"{name} has {some(each)}" for name, each in left.items())
    problem = f"Samples are matched by label, but some are not in every input: {listed}."
    # Keeping the common rows would hide this slip, and lose those rows.
    spellings: dict[str, tuple[str, object]] = {}
    for name, label in ((name, label) for name, each in left.items() for label in each):
        other, spelling = spellings.setdefault(plain(label), (name, label))
        if other != name and spelling != label:
            raise ValueError(
                f"{problem} {quoted(spelling)} and {quoted(label)} differ only in case, spaces or "
                "type. Write them alike."
            )
    if not len(next(iter(positions.values()))):
        is_dated = "y" in labels and times.are_dates(ensembles.times_of(labels["y"]))
        seasons = " For one season to predict the next, pass lag=1." * is_dated
        raise ValueError(f"{problem} They have none in common, so label them alike.{seasons}")
    if not common:
        choice = "" if common is None else ', or pass rows="common" to use the others'
        raise ValueError(f"{problem} Correct them{choice}.")
