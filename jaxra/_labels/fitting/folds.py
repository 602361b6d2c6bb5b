"""The folds that suit the samples, saying what they are, and the calendar's skill on them."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._core.observations import Observations
from jaxra._engine import host_entry
from jaxra._extras import pd
from jaxra._inference.dependence import Dependence, group_means, numbered, standardized
from jaxra._inference.validation.folds import Folds, Split, splits_of_units
from jaxra._labels.reading.data import Data

USUAL = 5
FEW = 50  # rows or groups, which are left out one at a time


def count_of(folds: Any) -> int:
    if folds is not None and not (isinstance(folds, int | np.integer) and folds > 1):
        raise ValueError(
            "folds must be a number from 2 or, in time, a splitter. For your own, pass groups=. "
            "To leave one out, pass the number of samples."
        )
    return USUAL if folds is None else int(folds)


@host_entry
def splits(
    data: Data, dependence: Dependence, folds: Any, gap: int, shuffle: Any, is_costly: bool
) -> list[Split]:
    """A method that `is_costly` is not fitted again for each of a few rows."""
    groups, gap = data.groups, checks.count("gap", gap, least=0)
    labels = None if data.classes is None else data.responses.values.argmax(1)
    if hasattr(folds, "split") and not isinstance(folds, str):
        observations = Observations.checked(data.x, data.y if labels is None else labels, None)
        return Folds.checked(observations, folds, gap, groups, shuffle).splits
    if groups is not None and (gap or dependence.time is not None):
        count = min(USUAL, groups.max() + 1) if folds is None else count_of(folds)
        return Folds.checked(Observations.checked(*data.blocks), count, gap, groups, shuffle).splits
    if gap or dependence.time is not None:
        time = np.arange(data.n_samples) if dependence.time is None else dependence.time
        count = min(USUAL, time.max() + 1) if folds is None else count_of(folds)
        found = splits_of_units(count, time, gap, shuffle)
        if labels is None or gap or dependence.member is not None or _keep_classes(found, labels):
            return found
        # The classes come one after another, so each is cut into runs of its own.
        return splits_of_units(count, _runs_by_class(count, labels, time), 0, None)
    units = by_content([block.values for block in data.blocks if block is not None], groups)
    count = min(USUAL, units.max() + 1) if is_costly or units.max() >= FEW else units.max() + 1
    count = count if folds is None else count_of(folds)
    if labels is not None and shuffle is None and count <= units.max():
        return splits_of_units(count, _dealt_by_class(count, labels, units), 0, None)
    return splits_of_units(count, units, 0, True if shuffle is None else shuffle)


def _keep_classes(found: list[Split], labels: np.ndarray) -> bool:
    """Whether every fold trains on at least half of each."""
    sizes = np.bincount(labels)
    return all(
        (2 * np.bincount(labels[train], minlength=len(sizes)) >= sizes).all() for train, _ in found
    )


def _runs_by_class(count: int, labels: np.ndarray, time: np.ndarray) -> np.ndarray:
    places = pd.Series(time).groupby(labels).rank(method="first").to_numpy(int) - 1
    return numbered(places * count // np.bincount(labels)[labels])


def _dealt_by_class(count: int, labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each row's fold. The units of one class after another are dealt in turn, in random order."""
    _, first = np.unique(units, return_index=True)
    # A class's place is that of its first unit, so that its name has no say.
    own = pd.factorize(labels[first])[0]
    order = np.lexsort((np.random.default_rng(0).permutation(len(first)), own))
    return (np.argsort(order) % count)[units]


def by_content(tables: list[np.ndarray], groups: np.ndarray | None = None) -> np.ndarray:
    """Numbers for the rows or the groups, which no order, name or unit has a say in.

    The responses, which are second, count first: a factor's columns depend on its levels' names.
    """
    keys = []
    for table in [*tables[1:2], *tables[:1], *tables[2:]]:
        table = standardized(table if groups is None else group_means(table, groups))
        keys += [(abs(table) ** 2).sum(1), table.real.sum(1), (table.real**3).sum(1)]
    places = np.argsort(np.lexsort(np.round(keys[::-1], 9)))
    return places if groups is None else places[groups]


def described(found: list[Split], dependence: Dependence) -> str:
    """From the folds themselves, so that it holds for a splitter's and a saved file's too."""
    count, groups, time = len(found), dependence.groups, dependence.time
    rows = len(groups if groups is not None else time if time is not None else np.hstack(found[0]))

    def keep_whole(units: np.ndarray) -> bool:
        return not any(np.isin(units[train], units[test]).any() for train, test in found)

    def are_runs(places: np.ndarray | None) -> bool:
        tests = (test if places is None else places[test] for _, test in found)
        return all(np.ptp(test) + 1 == numbered(test).max() + 1 for test in tests)

    tested = np.concatenate([test for _, test in found])
    if groups is not None and keep_whole(groups):
        how = (
            "one group at a time" if count == groups.max() + 1 else f"{count} folds of whole groups"
        )
    elif count == len(tested) == tested.max() + 1:
        how = "one sample at a time"
    elif time is not None and keep_whole(time) and are_runs(time):
        how = f"{count} runs of consecutive times"
        how += ", across all members" * (dependence.member is not None)
    elif are_runs(None):
        how = f"{count} runs of consecutive samples"
    else:
        how = f"{count} folds of scattered samples"
    is_partial = any(len(train) + len(test) < max(rows, len(tested)) for train, test in found)
    return how + ", some with part of the rest unused" * is_partial


def calendar_skill(
    y: np.ndarray,
    given: np.ndarray | None,
    counts: np.ndarray,
    dependence: Dependence,
    found: list[Split],
    metric: Any = 1.0,
) -> float:
    """The Q² of each member's mean, a straight trend and the cycles, with no x. y is centred.

    Each row's squared errors are multiplied by its count, and each column's by the `metric`.
    """
    conditions, roots = y[:, :0] if given is None else given, np.sqrt(counts)[:, None]

    def squares(a: np.ndarray) -> float:
        return float(np.vdot(a * metric, a).real)

    def errors(design: np.ndarray, members: np.ndarray) -> float:
        total = 0.0
        for train, test in found:
            inputs, outputs = (roots * less_means(t, members, counts, train) for t in (design, y))
            inputs = inputs / np.linalg.norm(inputs, axis=0).clip(1e-300)
            slopes = np.linalg.pinv(inputs[train], rtol=1e-8) @ outputs[train]
            total += squares(outputs[test] - inputs[test] @ slopes)
        return total

    total = sum(squares(roots[test] * y[test]) for _, test in found)
    start = total if given is None else errors(conditions, np.zeros(len(y), int))
    left = errors(np.hstack([conditions, dependence.calendar(degree=1)]), dependence.series)
    return float((start - left) / total) if total else 0.0


def less_means(
    table: np.ndarray, members: np.ndarray, counts: np.ndarray, train: np.ndarray
) -> np.ndarray:
    """Those of each member's training rows, or for a member that has none, of them all."""
    (seen, numbers), known = np.unique(members[train], return_inverse=True), table[train]
    means = np.tile(counts[train] @ known / counts[train].sum(), (members.max() + 1, 1))
    means[seen] = group_means(known, numbers, counts[train])
    return table - means[members]
