"""The means and scatter matrix of any number of rows, accumulated a piece at a time."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxra._core import checks
from jaxra._core.block import Block
from jaxra._core.precision import column_rounding
from jaxra._core.tables import (
    as_table,
    peaks_have_room,
    require_in_range,
    require_same_rows,
)
from jaxra._engine import memory, program, user_items, xp
from jaxra._engine.trees import pairwise
from jaxra._linalg.basics import is_moderate, pad_columns
from jaxra._linalg.roots import shrink
from jaxra._linalg.tall import arithmetic_error, streamed_r

NAMES = ("x", "y", "given")
PIECE_ENTRIES = 2**20  # Enough for fast products, and few enough that the memory is reused.

STRETCH_ENTRIES = 2**19  # These stay in the cache between being centred and being multiplied.


class Piece(NamedTuple):
    tables: dict[str, np.ndarray]  # (rows, variables), by the names x, y and given
    rounding: dict[str, np.ndarray]

    @property
    def n_rows(self) -> int:
        return len(self.tables["x"])

    @property
    def widths(self) -> dict[str, int]:
        return {name: table.shape[1] for name, table in self.tables.items()}

    def rows(self, start: int, stop: int | None = None) -> "Piece":
        return self._replace(tables={name: each[start:stop] for name, each in self.tables.items()})


def checked_pieces(chunks: Iterable[Any]) -> Iterator[Piece]:
    """Each chunk is a table of x, or a tuple (x, y) or (x, y, given), in which y may be None."""
    if not isinstance(chunks, Iterable) or hasattr(chunks, "shape"):
        raise ValueError(
            f"chunks is a {type(chunks).__name__}. Pass a list or a generator of tables, or of "
            "(x, y) pairs."
        )
    first = None
    for number, chunk in enumerate(user_items(chunks)):
        if isinstance(chunk, list) and any(hasattr(part, "shape") for part in chunk):
            raise ValueError(
                f"Chunk {number} is a list of arrays. Pass a table, or a tuple (x, y)."
            )
        parts = chunk if isinstance(chunk, tuple) else (chunk,)
        if not 1 <= len(parts) <= len(NAMES):
            raise ValueError(
                f"Chunk {number} has {len(parts)} parts. Pass x, y and any conditions."
            )
        passed = {k: v for k, v in zip(NAMES, parts, strict=False) if v is not None or k == "x"}
        if all(np.shape(value)[:1] == (0,) for value in passed.values()):
            continue
        tables = {k: _table(f"{k} in chunk {number}", value) for k, value in passed.items()}
        require_same_rows(
            {f"{k} in chunk {number}": table for k, table in tables.items()},
            {f"{k} in chunk {number}": v for k, v in passed.items()},
        )
        piece = Piece(tables, {k: column_rounding(passed[k], table) for k, table in tables.items()})
        # Columns are taken by position, so a data frame's must not move.
        form = piece.widths, [list(getattr(value, "columns", ())) for value in passed.values()]
        if form != (first := first or form):
            raise ValueError(
                f"Chunk {number} has other columns than the first, or has them in another order. "
                f"Their numbers are {form[0]} and {first[0]}."
            )
        yield piece
    if first is None:
        raise ValueError("There are no chunks with any rows. A generator can be used only once.")


def _table(name: str, value: Any) -> np.ndarray:
    table = checks.constant(name, as_table(name, value, borrow=True))
    if table.ndim > 2:
        raise ValueError(f"{name} has shape {table.shape}. Chunks have no batch axes.")
    return table


def recut(pieces: Iterable[Piece], length: int, shared: int = 0) -> Iterator[Piece]:
    """Pieces of `length` rows, which overlap by `shared`, and then whatever is left."""
    waiting: list[Piece] = []
    count, repeated = 0, 0
    for piece in pieces:
        while count + piece.n_rows >= length:
            whole, piece = (
                _joined([*waiting, piece.rows(0, length - count)]),
                piece.rows(length - count),
            )
            yield whole
            waiting, count, repeated = [whole.rows(length - shared)], shared, shared
        # A copy, since a reader may fill the same buffer again.
        waiting.append(_joined([piece]))
        count += piece.n_rows
    if count > repeated:
        yield _joined(waiting)


def _joined(pieces: list[Piece]) -> Piece:
    pieces = [piece for piece in pieces if piece.n_rows] or pieces
    names = pieces[0].tables
    return Piece(
        {name: np.concatenate([piece.tables[name] for piece in pieces]) for name in names},
        {name: np.max([piece.rounding[name] for piece in pieces], axis=0) for name in names},
    )


class Scatter(NamedTuple):
    """The accumulator: the count, mean and scatter matrix of tables' columns side by side."""

    n_rows: Any
    # The mean is origin + offset. Two numbers keep the digits by which pieces' means differ.
    origin: Any
    offset: Any
    factor: Any  # (variables, variables), of the sums of squares and products about the mean
    rounding: Any

    @classmethod
    def of(
        cls, pieces: Iterable[Piece], center: bool = True, dtype: DTypeLike | None = None
    ) -> tuple["Scatter", dict[str, int]]:
        """Also how many of the columns belong to each table."""
        first = next(pieces := iter(pieces))
        width = sum(first.widths.values())
        remedy = "Chunks suit data with far more samples than variables. Use from_data for others."
        memory.require(16 * 8 * width**2, f"Merging chunks of {width} variables", remedy)
        cut = recut(itertools.chain([first], pieces), max(4 * width, PIECE_ENTRIES // width))
        return pairwise(merge, (cls.of_piece(piece, center, dtype) for piece in cut)), first.widths

    @classmethod
    def of_piece(cls, piece: Piece, center: bool, dtype: DTypeLike | None) -> "Scatter":
        """With no copy of the tables. Their squares must have room in `dtype`."""
        tables = [*piece.tables.values()]
        origin = offset = np.zeros(sum(piece.widths.values()), checks.working_type(None, *tables))
        with np.errstate(over="ignore", invalid="ignore"):  # The range is checked last.
            if center:
                origin = np.concatenate([_typical(table) for table in tables], dtype=offset.dtype)
            r = streamed_r(functools.partial(_stretches, tables, origin, center))
            if center:  # QR took the other columns off a first one of ones, which centred them.
                offset, r = r[0, 1:] / r[0, 0], r[1:, 1:]
            factor = r.T
            sizes = np.hypot(np.linalg.norm(factor, axis=1) / piece.n_rows**0.5, abs(origin))
        _require_in_range(piece, sizes, checks.working_type(dtype))
        count = sizes.dtype.type(piece.n_rows)
        return cls(count, origin, offset, factor, np.concatenate([*piece.rounding.values()]))

    def blocks(self, widths: dict[str, int], dtype: str) -> dict[str, Block]:
        """Each table on its own, as `Observations.read` gives them."""
        if self.n_rows < 2:
            raise ValueError("x has 1 row, and a covariance needs at least 2. Rows are samples.")
        return dict(zip(widths, _blocks(self, tuple(widths.values()), dtype), strict=True))

    @classmethod
    def about_zero(cls, factor: Array, count: Array) -> "Scatter":
        """Of what has no mean to remove, such as Fourier coefficients."""
        zeros = xp.zeros_like(factor[:, 0])
        return cls(count, zeros, zeros, pad_columns(shrink(factor), len(factor)), zeros.real)


def split_by_table(array: Any, widths: dict[str, int], axis: int) -> dict[str, Any]:
    """The parts of an axis along which the tables' variables lie side by side."""
    parts = xp.split(array, np.cumsum([*widths.values()])[:-1], axis=axis)
    return dict(zip(widths, parts, strict=True))


def _typical(table: np.ndarray) -> np.ndarray:
    """A median is within a standard deviation of the mean, and a constant's is exact."""
    some = table[:: max(1, len(table) // 64)].astype(np.result_type(table, float))
    real = np.median(some.real, axis=0)
    return real + 1j * np.median(some.imag, axis=0) if np.iscomplexobj(some) else real


def _stretches(tables: list[np.ndarray], origin: np.ndarray, ones: bool) -> Iterator[np.ndarray]:
    """The tables side by side less the origin, after any column of ones. Zeros fill the last."""
    width, edges = ones + len(origin), np.cumsum([0, *(table.shape[1] for table in tables)])
    n_rows = len(tables[0])
    count = max(1, n_rows // max(4 * width, STRETCH_ENTRIES // width))
    length = max(width, math.ceil(n_rows / count))
    is_by_columns = tables[0].strides[0] < tables[0].strides[1]  # as in a data frame
    for start in range(0, n_rows, length):
        stretch = memory.aligned(
            (width, length) if is_by_columns else (length, width), origin.dtype
        )
        stretch = stretch.T if is_by_columns else stretch
        used, padding = np.split(stretch, [n_rows - start])
        used[:, : int(ones)], padding[:] = 1, 0
        for table, (left, right) in zip(tables, itertools.pairwise(edges), strict=True):
            place = used[:, ones + left : ones + right]
            np.subtract(table[start : start + length], origin[None, left:right], out=place)
        yield stretch


def _require_in_range(piece: Piece, sizes: np.ndarray, dtype: np.dtype) -> None:
    each = np.split(~is_moderate(sizes, dtype), np.cumsum([*piece.widths.values()])[:-1])
    for (name, table), chosen in zip(piece.tables.items(), each, strict=True):
        peak = np.array([abs(table[:, k] * 1.0).max() for k in np.flatnonzero(chosen)], float)
        require_in_range(name, peaks_have_room(peak, dtype), dtype)


@program()
def merge(first: Scatter, second: Scatter) -> Scatter:
    """The difference of the means is one more column (Chan, Golub and LeVeque, 1983)."""
    count = first.n_rows + second.n_rows
    shift = (second.origin - first.origin) + (second.offset - first.offset)
    between = shift[:, None] * xp.sqrt(first.n_rows * second.n_rows / count)
    return Scatter(
        count,
        first.origin,
        first.offset + shift * (second.n_rows / count),
        shrink(xp.concatenate([first.factor, second.factor, between], axis=1)),
        xp.maximum(first.rounding, second.rounding),
    )


@program(1, 2)
def _blocks(scatter: Scatter, widths: tuple[int, ...], dtype: str) -> list[Block]:
    count, mean = scatter.n_rows, scatter.origin + scatter.offset
    factor = (scatter.factor / xp.sqrt(count - 1)).astype(dtype)

    def block(rows: slice) -> Block:
        # The factor is short now, but has the errors of a long one.
        error = arithmetic_error(jax.ShapeDtypeStruct((len(mean[rows]), PIECE_ENTRIES), dtype))
        return Block.from_centred(factor[rows], mean[rows], count, scatter.rounding[rows], error)

    return [block(slice(*ends)) for ends in itertools.pairwise(np.cumsum([0, *widths]))]
