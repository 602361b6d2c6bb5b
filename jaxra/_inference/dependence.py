"""How the samples depend on each other: the one description for folds, tests and the bootstrap."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from jaxra._core import checks

FEW_TIMES = 20  # Fewer cannot give p = 0.05 by their shifts.
FEW_MEMBERS = 5  # And fewer than these cannot by their permutations, with any room to spare.
SHARED = 0.25  # of the variance over time, beyond the members' chance share


class Dependence(NamedTuple):
    """Each array has an entry for each sample, and numbers things from 0."""

    groups: np.ndarray | None
    time: np.ndarray | None = None  # Its place among the distinct times. None if it has none.
    member: np.ndarray | None = None  # Its series, if there are several.
    elapsed: np.ndarray | None = None  # Its time, from −1 at the first to 1 at the last.
    cycles: np.ndarray | None = None  # (samples, harmonics) of the year, the week and the day

    @property
    def n_times(self) -> int:
        return 0 if self.time is None else int(self.time.max()) + 1

    @property
    def series(self) -> np.ndarray:
        """`member`, for a single series too."""
        assert self.time is not None
        return np.zeros_like(self.time) if self.member is None else self.member

    @property
    def is_short_panel(self) -> bool:
        """With few times and many members, the members can be the replicates."""
        members = 0 if self.member is None else self.member.max() + 1
        return self.n_times < FEW_TIMES and members >= FEW_MEMBERS

    def is_shared(self, table: np.ndarray) -> bool:
        """Whether the members have much of the table's changes in common."""
        assert self.time is not None
        changes = table - group_means(table, self.series)[self.series]
        own = share_within(changes, self.time)
        return bool((1 - own > SHARED + 1 / (self.series.max() + 1)).any())

    def in_sequence(self) -> tuple[np.ndarray, np.ndarray]:
        """The samples member by member in order of time, and each one's place in its member."""
        assert self.time is not None
        order = np.lexsort((self.time, self.series))
        members = self.series[order]
        return order, np.arange(len(order)) - np.searchsorted(members, members)

    def calendar(self, degree: int) -> np.ndarray:
        """A polynomial trend and the cycles, as columns, with no constant."""
        assert self.elapsed is not None
        assert self.cycles is not None
        return np.hstack([legvander(self.elapsed, degree)[:, 1:], self.cycles])


def numbered(labels: np.ndarray) -> np.ndarray:
    """Each label's place among the distinct ones."""
    return np.unique(labels, axis=0 if labels.ndim > 1 else None, return_inverse=True)[1].ravel()


def rows_by_group(groups: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def group_means(
    table: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    if weights is not None:
        return group_means(table * weights[:, None], groups) / group_means(weights[:, None], groups)
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    return np.add.reduceat(table[order] * 1.0, np.cumsum(sizes) - sizes) / sizes[:, None]


def share_within(table: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Of each column's variance, or NaN for a constant."""
    centred = table - table[:1] * 1.0
    centred = centred - centred.mean(0)
    within = centred - group_means(centred, groups)[groups]
    total = (abs(centred) ** 2).sum(0)
    return (abs(within) ** 2).sum(0) / np.where(total > 0, total, np.nan)


def residuals(table: np.ndarray, regressors: Sequence[np.ndarray]) -> np.ndarray:
    """After least squares on a constant and all the regressors' columns."""
    basis, centred = (
        basis_of([table[:, :0], *regressors]),
        table - table.mean(0, dtype=np.result_type(table, float)),
    )
    return centred - basis @ (basis.conj().T @ centred)


def basis_of(tables: Sequence[np.ndarray]) -> np.ndarray:
    u, s, _ = np.linalg.svd(np.hstack([*map(standardized, tables)]), full_matrices=False)
    return u[:, s > 1e-7 * s.max(initial=0)]


def standardized(table: np.ndarray) -> np.ndarray:
    """The columns that vary, centred and at unit length."""
    centred = table - (mean := table.mean(0, dtype=np.result_type(table, float)))
    sizes = np.sqrt(_products(centred, centred))
    varies = sizes > 1e-13 * np.hypot(sizes, len(table) ** 0.5 * abs(mean))
    return (centred if varies.all() else centred[:, varies]) / sizes[varies]


def lag_one(table: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """Each centred column's correlation with the row before, over the rows that follow one."""
    pairs = slice(None) if follows[1:].all() else follows[1:]
    later, earlier = table[1:][pairs], table[:-1][pairs]
    squares = (_products(later, later) + _products(earlier, earlier)) / 2
    return _products(later, earlier) / np.where(squares > 0, squares, 1)


def _products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", a, b.conj()).real


def codes(name: str, labels: Any, count: int, of: str = "rows") -> np.ndarray:
    """Number the labels from 0, in the order in which they first appear."""
    if (shape := checks.constant(name, labels).shape) != (count,):
        raise ValueError(f"{name} has shape {shape}. Pass a label for each of the {count} {of}.")
    # As objects, or a NaN among strings would become the text "nan".
    values = np.asarray(labels, dtype=object)
    for place, label in enumerate(values):
        # NaN, NaT and pandas's NA are not equal to themselves.
        if label is None or str(label == label) != "True":
            raise ValueError(f"{name} has no label at index {place}. Give it one, or drop it.")
    numbers = {label: number for number, label in enumerate(dict.fromkeys(values))}
    return np.array([numbers[label] for label in values])
