"""The rows that an encoder trains on, stops by and is tested on, from tables or from a stream."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxra._core import checks
from jaxra._core.tables import require_same_labels
from jaxra._engine import user_items
from jaxra._methods.neural.encoder import Examples

TRAIN, STOP, TEST = range(3)
# Runs of neighbours take these in turn. Single rows would let a series predict itself, and one run
# at the end would be unlike the rest of a sorted table.
ROLES = np.tile([TRAIN, TRAIN, STOP, TRAIN, TRAIN, TEST, TRAIN], 3)
FEWEST_GROUPS, FEWEST_REPLICATED = 7, 64
WITHIN, MOST_COLUMNS = 0.7, 256  # With less of its variance within the runs, a block drifts.

WINDOW_BYTES, FEWEST_ROWS, MOST_ROWS = 2**26, 2**11, 2**16  # of a stream, that are held at once
UNLIKE = 0.25  # of the variance: a squared shift of the mean that random order does not give


def checked_examples(x: Any, y: Any, dtype: np.dtype) -> Examples:
    """x may have further axes, as images do."""
    x_values, y_values = (checks.numbers(k, v, real=True) for k, v in [("x", x), ("y", y)])
    if x_values.shape[:1] != y_values.shape[:1] or y_values.ndim not in (1, 2):
        raise ValueError(
            f"x has shape {x_values.shape}, and y {y_values.shape}. With an encoder, both need a "
            "first axis of samples, and y at most one more. For a batch of fits, use jax.vmap."
        )
    require_same_labels({"x": x, "y": y})
    tables = (a[:, None] if a.ndim == 1 else a for a in (x_values, y_values))
    return Examples._make(table.astype(dtype) for table in tables)


def roles(rows: Examples, groups: Any) -> np.ndarray:
    """Of each row. Groups stay together, and so do replicates."""
    count = len(rows.y)
    if groups is None:
        labels = fingerprints(rows.x) if are_replicated(rows) else np.arange(count)
    elif (labels := checks.constant("groups", groups)).shape != (count,):
        raise ValueError(f"groups has shape {labels.shape}. Pass a label for each of {count} rows.")
    labels = labels.astype(str) if labels.dtype == object else labels
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    if len(first) < FEWEST_GROUPS:
        raise ValueError(
            f"{len(first)} {'rows' if groups is None else 'groups'} are too few to hold some out. "
            f"An encoder needs at least {FEWEST_GROUPS}."
        )
    runs = np.argsort(np.argsort(first))[inverse] * min(len(ROLES), len(first)) // len(first)
    if groups is None and _outlast(rows, runs):
        return np.sort(ROLES[: runs.max() + 1])[runs]
    return ROLES[runs]


def _outlast(rows: Examples, runs: np.ndarray) -> bool:
    """Whether both blocks drift so slowly that a run would be predicted from those beside it.

    Then the last rows are held out. In a table that is merely sorted, those would be out of range.
    """
    if any(checks.known(table) is None for table in rows):
        return False
    for table in (np.asarray(checks.known(each)).reshape(len(runs), -1) for each in rows):
        table = table[:, :: 1 + table.shape[1] // MOST_COLUMNS]
        table = table[:, np.ptp(table, axis=0) > 0]
        steps = np.diff(table, axis=0)
        is_sorted = ((steps >= 0).all(0) | (steps <= 0).all(0)).any()
        within = sum(table[runs == k].var(0) * (runs == k).sum() for k in range(runs.max() + 1))
        if (
            is_sorted
            or not table.size
            or np.mean(within / table.var(0)) > WITHIN * (len(runs) - runs.max())
        ):
            return False
    return True


def are_replicated(rows: Examples) -> bool:
    """Whether rows recur whole. A few discrete values recur too, but by chance, and with any y."""
    if any(checks.known(table) is None for table in rows):
        return False
    own, whole = (len(np.unique(fingerprints(*tables))) for tables in (rows[:1], rows))
    return FEWEST_REPLICATED <= whole < min(len(rows.y), 1.1 * own)


def fingerprints(*tables: Any) -> np.ndarray:
    """A 64-bit hash of each row."""
    words = np.hstack([np.asarray(checks.known(each)).reshape(len(each), -1) for each in tables])
    words = np.ascontiguousarray(words).view(np.uint32)
    factors = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    return np.einsum("ij,j->i", words, factors, dtype=np.uint64)


def some_rows(rows: Examples, chosen: np.ndarray, most: int | None = None) -> Examples:
    """At most so many of them, evenly spread."""
    places = np.flatnonzero(chosen)
    if most and len(places) > most:
        places = places[np.arange(most) * len(places) // most]
    return jax.tree.map(lambda table: table[places], rows)


def is_stream(x: Any) -> bool:
    return not hasattr(x, "shape") and (callable(x) or isinstance(x, Iterable))


class Stream(NamedTuple):
    """Batches of any sizes, gathered into windows of one size."""

    source: Any  # An iterable of (x, y), or a function that returns one.
    dtype: np.dtype

    @property
    def can_repeat(self) -> bool:
        return not isinstance(self.source, Iterator)

    def windows(self) -> Iterator[Examples]:
        """One pass. Only the last may be short."""
        held: list[Examples] = []
        count = size = 0
        for batch in self._batches():
            row_bytes = sum(table[0].nbytes for table in batch)
            size = size or int(np.clip(WINDOW_BYTES // row_bytes, FEWEST_ROWS, MOST_ROWS))
            held.append(batch)
            count = count + len(batch.y)
            while count >= size:
                window, rest = zip(*(np.split(a, [size]) for a in _joined(held)), strict=True)
                yield Examples(*window)
                held, count = [Examples(*rest)], count - size
        if count:
            yield _joined(held)

    def epochs(self, first: Examples, rest: Iterator[Examples]) -> Iterator[Examples]:
        """The windows of the pass that has begun, and then of as many more as there can be."""
        passes = (self.windows() for _ in itertools.count()) if self.can_repeat else ()
        for windows in itertools.chain([itertools.chain([first], rest)], passes):
            window = None
            for window in windows:
                _require_alike(first, window)
                yield window
            if window is None:
                return

    def _batches(self) -> Iterator[Examples]:
        shapes = None
        for number, item in enumerate(
            user_items(self.source() if callable(self.source) else self.source)
        ):
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise ValueError(
                    f"y is None, so x must give pairs (x, y), but item {number} is not one."
                )
            batch = Examples._make(map(np.asarray, checked_examples(*item, self.dtype)))  # type: ignore[call-arg]
            own = [table.shape[1:] for table in batch]
            if own != (shapes := shapes or own):
                raise ValueError(
                    f"Batch {number} has rows of shapes {own}, and the first {shapes}."
                )
            if len(batch.y):
                yield batch


def _joined(batches: list[Examples]) -> Examples:
    return Examples._make(map(np.concatenate, zip(*batches, strict=True)))


def _require_alike(first: Examples, window: Examples) -> None:
    for name, a, b in zip("xy", first, window, strict=True):
        shift = np.square(a.mean(0) - b.mean(0)).sum()
        if 8 * len(b) >= FEWEST_ROWS and shift > UNLIKE * a.var(0).sum():
            raise ValueError(
                f"The batches are sorted or trending: {name}'s later rows are unlike its first "
                f"{len(a)}, from which the held-out ones come. Pass them in a random order."
            )
