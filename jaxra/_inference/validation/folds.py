"""Which rows to train on, and which to test on."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxra._core import checks
from jaxra._core.observations import Observations, Rows
from jaxra._engine import ops, program, user_items, xp
from jaxra._inference.dependence import codes

Split = tuple[np.ndarray, np.ndarray]


class Splitter(Protocol):
    def split(self, x: Any, y: Any, groups: Any) -> Iterable[Split]: ...


FoldOption = int | Splitter | Iterable[Split]


class Folds(NamedTuple):
    train: Rows  # (folds, places)
    test: Rows

    @classmethod
    def checked(
        cls, observations: Observations, folds: Any, gap: int, groups: Any, shuffle: Any
    ) -> "Folds":
        rows, gap = observations.n_rows, checks.count("gap", gap, least=0)
        shuffle = None if shuffle is False else shuffle
        units = np.arange(rows) if groups is None else codes("groups", groups, rows)
        if hasattr(folds, "split") and not isinstance(folds, str):
            splits = _from_splitter(
                folds, observations, None if groups is None else np.asarray(groups)
            )
        elif isinstance(folds, Iterable) and not isinstance(folds, str):
            if groups is not None:
                raise ValueError("folds lists the splits, so groups has no use. Pass only one.")
            splits = [_indices(split, rows) for split in user_items(folds)]
        else:
            splits, shuffle = _contiguous(checks.count("folds", folds), units, gap, shuffle), None
        if shuffle is not None:
            raise ValueError(
                "shuffle applies to a number of folds. Shuffle in the splitter itself."
            )
        splits = [(_beyond(gap, train, test), test) for train, test in splits]
        _require_rows(splits, "Use more folds, or a smaller gap.")
        if (weights := observations.sample_weight) is not None:
            for number, (train, _) in enumerate(splits):
                checks.require(
                    (weights[train] > 0).sum() > 1,
                    f"Fold {number} has under 2 rows with a sample_weight to train on",
                    "Leave out the rows whose weight is zero.",
                )
        return cls.of(splits)

    @classmethod
    def of(cls, splits: Sequence[Split]) -> "Folds":
        return cls(*(Rows.of(part) for part in zip(*splits, strict=True)))

    @property
    def splits(self) -> list[Split]:
        return [(a[i], b[j]) for a, i, b, j in zip(*self.train, *self.test, strict=True)]

    @property
    def size(self) -> int:
        return len(self.train.index)

    def nested(self) -> tuple[np.ndarray, "Folds"]:
        """The folds whose training rows hold others, and for each those others within them."""
        nested = inner_splits(self.splits)
        # Folds with nothing to test make up the numbers, and count for nothing.
        most = max(map(len, nested.values()))
        filled = [own + [(own[0][0], own[0][1][:0])] * (most - len(own)) for own in nested.values()]
        inner = Folds.of([split for own in filled for split in own])
        return np.array([*nested]), jax.tree.map(lambda a: a.reshape(len(nested), most, -1), inner)

    def take(self, index: Any) -> "Folds":
        return _take(self, index)


def inner_splits(splits: Sequence[Split]) -> dict[int, list[Split]]:
    """By the number of each fold whose training rows hold others: those others, within them."""
    nested, size = {}, 1 + max(part.max(initial=0) for split in splits for part in split)
    for number, (rows, _) in enumerate(splits):
        is_known = np.bincount(rows, minlength=size) > 0
        within = ((a[is_known[a]], b[is_known[b]]) for a, b in splits)
        if usable := [(train, test) for train, test in within if len(train) > 1 and len(test)]:
            nested[number] = usable
    if not nested:
        raise ValueError(
            "A nested choice needs other folds within each fold's training rows. Use 3 folds or "
            "more, which takes as many groups."
        )
    return nested


@program()
def _take(folds: Folds, index: Any) -> Folds:
    return jax.tree.map(lambda leaf: xp.take(leaf, index, axis=0), folds)


def _contiguous(count: int, units: np.ndarray, gap: int, shuffle: Any) -> list[Split]:
    """Runs of rows, or of whole groups."""
    order = np.arange(units.max() + 1)
    kind = "rows" if len(order) == len(units) else "groups"
    if not 2 <= count <= len(order):
        raise ValueError(f"folds={count} must be from 2 to {len(order)}, the number of {kind}.")
    if shuffle is not None:
        if gap and kind == "rows":
            raise ValueError("gap is for series, whose rows must not be shuffled. Pass only one.")
        key = checks.seeded(0) if shuffle is True else shuffle
        key = checks.single("shuffle", checks.random_key(key, "shuffle"))
        with jax.ensure_compile_time_eval():
            order = checks.constant("shuffle", ops.random.permutation(key, len(order)))
    held = (np.isin(units, run) for run in np.array_split(order, count))
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held]


def splits_of_units(count: int, units: np.ndarray, gap: int, shuffle: Any) -> list[Split]:
    """Runs of numbered units, such as times, with the rows of each. The gap is in units too."""
    splits = [
        (np.flatnonzero(np.isin(units, _beyond(gap, units[train], units[test]))), test)
        for train, test in _contiguous(count, units, gap, shuffle)
    ]
    _require_rows(splits, "Use more folds, or a smaller gap.")
    return splits


def _from_splitter(
    splitter: Splitter, observations: Observations, groups: np.ndarray | None
) -> list[Split]:
    x, y = (checks.known(observations.tables[name]) for name in "xy")
    if x is None or x.ndim > 2:  # Most splitters only count the rows.
        x = np.zeros((observations.n_rows, 1))
    y = None if y is None or y.ndim > 2 else y[:, 0] if y.shape[1] == 1 else y

    def splits() -> Iterator[Split]:
        yield from splitter.split(x, y, groups)

    return [_indices(split, observations.n_rows) for split in user_items(splits())]


def _indices(split: Any, rows: int) -> Split:
    try:
        train, test = (
            np.arange(rows)[np.asarray(part)].reshape(len(part) and -1) for part in split
        )
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"folds must be a number, a splitter, or (train, test) pairs of indices into the "
            f"{rows} rows: {error}. For a label on each row, pass groups=."
        ) from error
    if len(shared := np.intersect1d(train, test)):
        raise ValueError(f"folds has row {shared[0]} in both parts of a split. Keep them apart.")
    return train, test


def _beyond(gap: int, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The training rows that are more than `gap` rows from every test row."""
    if not gap:
        return train
    test = np.sort(test)
    return train[np.searchsorted(test, train - gap) == np.searchsorted(test, train + gap, "right")]


def _require_rows(splits: list[Split], remedy: str) -> None:
    if not splits:
        raise ValueError("folds has no splits. A generator of them can be used only once.")
    for number, (train, test) in enumerate(splits):
        if len(train) < 2 or not len(test):
            raise ValueError(
                f"Fold {number} has {len(train)} rows to train on and {len(test)} to test on, but "
                f"needs 2 and 1. {remedy}"
            )
