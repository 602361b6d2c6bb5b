"""The means and the factor of any number of rows, in a size that does not grow with them."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxra._core import checks, memory
from jaxra._core.block import Block
from jaxra._core.linalg.basics import precise
from jaxra._core.linalg.roots import shrink
from jaxra._core.linalg.tall import arithmetic_error
from jaxra._core.pieces import PIECE_ENTRIES, Piece, recut
from jaxra._core.tables import require_in_range, squarable

T = TypeVar("T")


class Tally(NamedTuple):
    """Of the tables' columns side by side."""

    n_rows: Any
    # The mean is origin + offset. Two numbers keep the digits by which pieces' means differ.
    origin: Any
    offset: Any
    factor: Any  # (variables, variables), of the sums of squares and products about the mean
    rounding: Any

    @classmethod
    def of(cls, pieces: Iterable[Piece], center: bool = True) -> tuple["Tally", dict[str, int]]:
        """Also how many of the columns belong to each table."""
        first = next(pieces := iter(pieces))
        width = sum(first.widths.values())
        remedy = "Chunks suit data with far more samples than variables. Use from_data for others."
        memory.require(16 * 8 * width**2, f"Merging chunks of {width} variables", remedy)
        length = max(4 * width, PIECE_ENTRIES // width)

        def tally(piece: Piece) -> Tally:
            dtype = checks.working_type(None, *piece.tables.values())
            table = np.zeros((length, width), dtype)
            np.concatenate([*piece.tables.values()], axis=1, out=table[: piece.n_rows])
            rounding = np.concatenate([*piece.rounding.values()])
            found, in_range = _of_table(table, piece.n_rows, rounding, center)
            require_in_range("A chunk", in_range, dtype)
            return found

        each = map(tally, recut(itertools.chain([first], pieces), length))
        return pairwise(merge, each), first.widths

    def blocks(self, widths: dict[str, int], dtype: np.dtype) -> dict[str, Block]:
        """Each table on its own, as `Sample.read` gives them."""
        if self.n_rows < 2:
            raise ValueError("x has 1 row, and a covariance needs at least 2. Rows are samples.")
        blocks = _blocks(self, tuple(widths.values()), np.dtype(dtype))
        return dict(zip(widths, blocks, strict=True))


def pairwise(merge: Callable[[T, T], T], items: Iterable[T]) -> T:
    """Merge in a balanced tree, so that rounding errors grow only as the logarithm of the count."""
    stack: list[T] = []
    for number, item in enumerate(items, 1):
        for _ in range((number & -number).bit_length() - 1):
            item = merge(stack.pop(), item)
        stack.append(item)
    return functools.reduce(lambda later, earlier: merge(earlier, later), reversed(stack))


@functools.partial(jax.jit, static_argnums=3)
@precise
def _of_table(table: Array, count: Array, rounding: Array, center: bool) -> tuple[Tally, Array]:
    """Rows from `count` on are zeros, for padding."""
    used = (jnp.arange(len(table)) < count)[:, None]
    origin = table.sum(0) / count * center
    offset = jnp.where(used, table - origin[None, :], 0).sum(0) / count * center
    centred = jnp.where(used, table - origin[None, :] - offset[None, :], 0)
    count = count.astype(table.real.dtype)
    return Tally(count, origin, offset, shrink(centred.T), rounding), squarable(table, table.dtype)


@jax.jit
@precise
def merge(first: Tally, second: Tally) -> Tally:
    """The difference of the means is one more column (Chan, Golub and LeVeque, 1983)."""
    count = first.n_rows + second.n_rows
    shift = (second.origin - first.origin) + (second.offset - first.offset)
    between = shift[:, None] * jnp.sqrt(first.n_rows * second.n_rows / count)
    return Tally(
        count,
        first.origin,
        first.offset + shift * (second.n_rows / count),
        shrink(jnp.concatenate([first.factor, second.factor, between], axis=1)),
        jnp.maximum(first.rounding, second.rounding),
    )


@functools.partial(jax.jit, static_argnums=(1, 2))
def _blocks(tally: Tally, widths: tuple[int, ...], dtype: np.dtype) -> list[Block]:
    count, mean = tally.n_rows, tally.origin + tally.offset
    factor = (tally.factor / jnp.sqrt(count - 1)).astype(dtype)
    offset = jnp.abs(mean) * jnp.sqrt(count / (count - 1))
    # The factor is short now, but has the errors of a long one.
    long = arithmetic_error(jax.ShapeDtypeStruct((len(mean), PIECE_ENTRIES), dtype))

    def block(rows: slice) -> Block:
        def error(size: Array) -> Array:
            return tally.rounding[rows] * jnp.hypot(size, offset[rows]) + long * size

        found = Block.from_measured(factor[rows], error)
        return found._replace(frame=found.frame._replace(mean=mean[rows]))

    return [block(slice(*ends)) for ends in itertools.pairwise(np.cumsum([0, *widths]))]
