"""Ways to rearrange a table's rows so that it keeps its own structure and loses any link."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxra._core import checks
from jaxra._core.linalg.basics import epsilon
from jaxra._core.trees import record
from jaxra._inference.labels import codes

SchemeName = Literal["free", "shift", "phase"]


class Strata(NamedTuple):
    """With the rows sorted by stratum, each entry describes one place in that order."""

    rows: Array
    stratum: Array
    first: Array  # the place where its stratum starts
    size: Array

    @classmethod
    def checked(cls, labels: Any, count: int) -> "Strata":
        numbers = codes("strata", labels, count)
        rows, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        if sizes.max() < 2:
            raise ValueError("strata has another label for every row, so no two can be exchanged.")
        stratum = numbers[rows]
        first = np.cumsum(sizes) - sizes
        return cls(*map(jnp.asarray, (rows, stratum, first[stratum], sizes[stratum])))


@record
class Scheme:
    """Rearrangement number i depends on the key and on i alone, however the work is split."""

    name: str
    key: Array | None
    strata: Strata | None = None
    orders: Array | None = None  # the user's own, as (permutations, rows)

    @classmethod
    def checked(cls, name: str, key: Any, rows: int, strata: Any, permutations: Any) -> "Scheme":
        checks.option("scheme", name, ("free", "shift", "phase"))
        if permutations is not None:
            if name != "free" or strata is not None:
                raise ValueError("permutations replaces scheme and strata. Leave those out.")
            return cls(name, None, None, _inverses(permutations, rows))
        if name == "phase" and strata is not None:
            raise ValueError('scheme="phase" needs one unbroken series. With strata, use "shift".')
        key = checks.single("key", checks.random_key(key))
        return cls(name, key, None if strata is None else Strata.checked(strata, rows))

    def rearrange(self, number: Array, table: Array) -> Array:
        """The rows of a (samples, variables) table. All its columns move together."""
        if self.orders is not None:
            return table[self.orders[number]]
        assert self.key is not None
        key = jax.random.fold_in(self.key, number)
        if self.name == "phase":
            return _random_phases(key, table)
        return table[(_shuffled if self.name == "free" else _shifted)(key, len(table), self.strata)]


def _inverses(permutations: Any, rows: int) -> Array:
    """Moving y's rows by P is moving x's by its inverse."""
    orders = checks.numbers("permutations", permutations, real=True)
    if orders.ndim != 2 or orders.shape[1] != rows or not len(orders):
        raise ValueError(f"permutations has shape {orders.shape}. Pass (permutations, {rows}).")
    checks.require(
        (jnp.sort(orders) == jnp.arange(rows)[None, :]).all(),
        f"permutations has a row that is not an ordering of 0 to {rows - 1}",
        "If they come from R, subtract 1.",
    )
    return jnp.argsort(orders)


def _shuffled(key: Array, count: int, strata: Strata | None) -> Array:
    draws = jax.random.bits(key, (count,))
    if strata is None:
        rows, bits = jnp.arange(count, dtype=draws.dtype), count.bit_length()
        if jnp.iinfo(draws.dtype).bits < 3 * bits:
            return lax.sort((draws, rows), is_stable=False)[1]
        # With room for it in the draw's low bits, each row's number sorts four times as fast.
        return lax.sort(draws << bits | rows, is_stable=False) % 2**bits
    moved = lax.sort((strata.stratum, draws, strata.rows), is_stable=False, num_keys=2)[2]
    return jnp.zeros_like(moved).at[strata.rows].set(moved)


def _shifted(key: Array, count: int, strata: Strata | None) -> Array:
    """No shift at all is as likely as any other, which is what makes the test exact on a ring."""
    places = jnp.arange(count)
    if strata is None:
        return (places + jax.random.randint(key, (), 0, count)) % count
    shifts = jax.random.randint(key, (count,), 0, strata.size)[strata.first]
    moved = strata.rows[strata.first + (places - strata.first + shifts) % strata.size]
    return jnp.zeros_like(moved).at[strata.rows].set(moved)


def _random_phases(key: Array, table: Array) -> Array:
    """One phase for each frequency keeps every cross-spectrum among the columns."""
    count = len(table)
    turns = jax.random.uniform(key, (count // 2 + 1,), table.dtype).at[0].set(0)
    if count % 2 == 0:  # The Nyquist frequency is real, so only its sign is free.
        turns = turns.at[-1].set(jnp.floor(2 * turns[-1]) / 2)
    turned = jnp.fft.rfft(table, axis=0) * jnp.exp(2j * jnp.pi * turns)[:, None]
    return jnp.fft.irfft(turned, count, axis=0)


def p_value(observed: Array, null: Array) -> Array:
    """With the null on the last axis. A tie counts against the observed value, even by rounding."""
    least = observed * (1 - jnp.sign(observed) * epsilon(null) ** 0.5)
    share = (1 + (null >= least[..., None]).sum(-1)) / (1 + null.shape[-1])
    return jnp.where(jnp.isnan(observed) | jnp.isnan(null).any(-1), jnp.nan, share)
