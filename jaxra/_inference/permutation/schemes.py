"""Ways to rearrange a table's rows so that it keeps its own structure and loses any link."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._engine import ops, program, xp
from jaxra._engine.trees import record
from jaxra._inference.dependence import codes, rows_by_group
from jaxra._linalg import tolerances

SchemeName = Literal["free", "shift", "phase"]


class Strata(NamedTuple):
    """With the rows sorted by stratum, each entry describes one place in that order."""

    rows: Array
    stratum: Array
    first: Array  # the place where its stratum starts
    size: Array

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Strata":
        rows, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        if sizes.max() < 2:
            raise ValueError("strata has another label for every row, so no two can be exchanged.")
        stratum = numbers[rows]
        first = np.cumsum(sizes) - sizes
        return cls(*map(xp.asarray, (rows, stratum, first[stratum], sizes[stratum])))


class Panel(NamedTuple):
    """Members that share their times. It is whole times that move, or else whole members."""

    rows: Any  # (units that move, those that stay). Another member at that time fills a gap.
    moving: Any  # for each sample
    staying: Any

    @classmethod
    def of(cls, member: np.ndarray, time: np.ndarray, moves_members: bool) -> "Panel":
        rows = np.full((member.max() + 1, time.max() + 1), -1)
        rows[member, time] = np.arange(len(time))
        for present in rows.T:
            present[present < 0] = np.resize(present[present >= 0], (present < 0).sum())
        return cls(rows, member, time) if moves_members else cls(rows.T, time, member)


class Exchangeability(NamedTuple):
    """Which rearrangements of the rows leave their distribution unchanged, if there is no link."""

    scheme: str
    strata: Any = None
    panel: Panel | None = None
    kinds: np.ndarray | None = None  # Rows of one kind are equal, so swapping them does nothing.


@record
class Scheme:
    """Rearrangement number i depends on the key and on i alone, however the work is split."""

    name: str
    key: Any
    strata: Strata | None = None
    orders: Any = None  # (rearrangements, units): the user's own, or all that there are
    panel: Panel | None = None
    is_complete: bool = False  # Whether it goes through them all, apart from the data's own.

    @classmethod
    def checked(
        cls,
        exchange: Exchangeability,
        key: Any,
        rows: int,
        n_permutations: int,
        permutations: Any = None,
    ) -> tuple["Scheme", int]:
        """Also how many rearrangements to make."""
        most = checks.count("n_permutations", n_permutations)
        name, strata, panel, kinds = exchange
        checks.option("scheme", name, ("free", "shift", "phase"))
        if permutations is not None:
            if name != "free" or strata is not None:
                raise ValueError("permutations replaces scheme and strata. Leave those out.")
            orders = _inverses(permutations, rows)
            return cls(name, None, None, orders), len(orders)
        if name == "phase" and (strata is not None or panel is not None):
            raise ValueError('scheme="phase" needs one unbroken series. With strata, use "shift".')
        key = checks.single("key", checks.random_key(key))
        units = rows if panel is None else len(panel.rows)
        numbers = None if strata is None else codes("strata", strata, units)
        within = None if numbers is None else Strata.of(numbers)
        if name == "shift" and within is None and units <= most + 1:
            return cls(name, key, None, None, panel, True), units - 1
        if name != "phase":
            every = every_order(name, units, numbers, kinds, most + 1)
            if every is not None and len(every) > 1:
                return cls(name, None, None, every[1:], panel, True), len(every) - 1
        return cls(name, key, within, None, panel), most

    def rearrange(self, number: Array, table: Array) -> Array:
        """The rows of a (samples, variables) table. All its columns move together."""
        if self.name == "phase":
            return _random_phases(ops.random.fold_in(self.key, number), table)
        if self.panel is None:
            return ops.take(table, self._order(number, len(table)))
        rows, moving, staying = self.panel
        sources = ops.take(self._order(number, len(rows)), moving) * rows.shape[1] + staying
        return ops.take(table, ops.take(rows.ravel(), sources))

    def drawn(self, total: int, rows: int) -> "Scheme":
        """With its orders made once, for many tests to share."""
        orders = ops.vmap(lambda number: self._order(number, rows))(xp.arange(total))
        return dataclasses.replace(self, orders=orders)

    def _order(self, number: Array, count: int) -> Array:
        if self.orders is not None:
            return ops.take(self.orders, number % len(self.orders))
        if self.is_complete:
            return (xp.arange(count) + number + 1) % count
        key = ops.random.fold_in(self.key, number)
        return (_shuffled if self.name == "free" else _shifted)(key, count, self.strata)


def _inverses(permutations: Any, rows: int) -> Array:
    """Moving y's rows by P is moving x's by its inverse."""
    orders = checks.numbers("permutations", permutations, real=True)
    if orders.ndim != 2 or orders.shape[1] != rows or not len(orders):
        raise ValueError(f"permutations has shape {orders.shape}. Pass (permutations, {rows}).")
    checks.require(
        (xp.sort(orders) == xp.arange(rows)[None, :]).all(),
        f"permutations has a row that is not an ordering of 0 to {rows - 1}",
        "If they come from R, subtract 1.",
    )
    return xp.argsort(orders)


def _shuffled(key: Array, count: int, strata: Strata | None) -> Array:
    draws = ops.random.bits(key, (count,))
    if strata is None:
        rows, bits = xp.arange(count, dtype=draws.dtype), count.bit_length()
        if jnp.iinfo(draws.dtype).bits < 3 * bits:
            return xp.argsort(draws)
        # With room for it in the draw's low bits, each row's number sorts four times as fast.
        return (xp.sort(draws << bits | rows, stable=False) & (2**bits - 1)).astype(int)
    moved = ops.take(strata.rows, xp.lexsort((draws, strata.stratum)))
    return ops.put(xp.zeros_like(moved), strata.rows, moved)


def _shifted(key: Array, count: int, strata: Strata | None) -> Array:
    """No shift at all is as likely as any other, which is what makes the test exact on a ring."""
    places = xp.arange(count)
    if strata is None:
        return (places + ops.random.randint(key, (), 0, count)) % count
    shifts = ops.random.randint(key, (count,), 0, strata.size)[strata.first]
    moved = ops.take(strata.rows, strata.first + (places - strata.first + shifts) % strata.size)
    return ops.put(xp.zeros_like(moved), strata.rows, moved)


def _random_phases(key: Array, table: Array) -> Array:
    """One phase for each frequency keeps every cross-spectrum among the columns."""
    count = len(table)
    turns = ops.put(ops.random.uniform(key, (count // 2 + 1,), table.dtype), 0, 0)
    if count % 2 == 0:  # The Nyquist frequency is real, so only its sign is free.
        turns = ops.put(turns, -1, xp.floor(2 * turns[-1]) / 2)
    turned = xp.fft.rfft(table, axis=0) * xp.exp(2j * xp.pi * turns)[:, None]
    return xp.fft.irfft(turned, count, axis=0)


@program()
def p_value(observed: Array, null: Array) -> Array:
    """The Monte Carlo p-value of an upper tail, with the null on the last axis.

    The observed value counts as one more draw. A tie counts against it, even one by rounding.
    """
    least = observed * (1 - xp.sign(observed) * tolerances.TIED_STATISTICS(null))
    share = (1 + (null >= least[..., None]).sum(-1)) / (1 + null.shape[-1])
    return xp.where(xp.isnan(observed) | xp.isnan(null).any(-1), xp.nan, share)


def every_order(
    scheme: str, count: int, strata: np.ndarray | None, kinds: np.ndarray | None, most: int
) -> np.ndarray | None:
    """As (orders, rows), with the data's own first, or None if there are more than `most`.

    Permutations that differ only by exchanging rows of one kind count once.
    """
    strata = np.zeros(count, int) if strata is None else strata
    kinds = np.arange(count) if kinds is None else kinds
    parts = rows_by_group(strata)
    logarithm = sum(
        math.log(len(rows)) if scheme == "shift" else _log_multinomial(kinds[rows])
        for rows in parts
    )
    if logarithm > math.log(most + 0.5):
        return None
    choices = [
        [np.roll(rows, -k) for k in range(len(rows))]
        if scheme == "shift"
        else [rows[order] for order in _multiset_orders(kinds[rows])]
        for rows in parts
    ]
    orders = np.array([np.concatenate(each) for each in itertools.product(*choices)])
    return orders[:, np.argsort(np.concatenate(parts))]


def _log_multinomial(kinds: np.ndarray) -> float:
    sizes = np.unique(kinds, return_counts=True)[1]
    return math.lgamma(len(kinds) + 1) - sum(math.lgamma(size + 1) for size in sizes[sizes > 1])


def _multiset_orders(kinds: np.ndarray) -> list[np.ndarray]:
    """With the identity first."""
    rows = np.argsort(kinds, kind="stable")
    sizes = np.unique(kinds, return_counts=True)[1].tolist()

    def places(free: tuple[int, ...], sizes: list[int]) -> Iterator[tuple[int, ...]]:
        if len(sizes) == 1:
            yield free
            return
        for chosen in itertools.combinations(free, sizes[0]):
            taken = set(chosen)
            rest = tuple(place for place in free if place not in taken)
            yield from (chosen + later for later in places(rest, sizes[1:]))

    orders = [rows[np.argsort(each)] for each in places(tuple(range(len(kinds))), sizes)]
    return sorted(orders, key=lambda order: (kinds[order] != kinds).any())
