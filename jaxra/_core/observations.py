"""Checking and factoring the tables that users pass, whole or some rows at a time."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxra._core import checks
from jaxra._core.block import Block, svd_of
from jaxra._core.precision import column_rounding, warn_if_dropped
from jaxra._core.scatter import Piece, Scatter
from jaxra._core.tables import (
    as_table,
    require_in_range,
    require_same_labels,
    require_same_rows,
    squarable,
)
from jaxra._core.weighting import checked_weights
from jaxra._engine import host_entry, memory, ops, program, xp
from jaxra._engine.trees import all_finite, is_transformed, map_batch, nan_unless, record
from jaxra._linalg.basics import is_moderate
from jaxra._linalg.roots import shrink
from jaxra._linalg.tall import is_long

T = TypeVar("T")
Blocks = tuple[Block, Block | None]

ALWAYS_SHRUNK = 128  # variables, whose QR takes about as long as centring a copy
TALL = 64  # samples a variable, from which the QR's own cubic cost is nothing
LARGE_BYTES = 2**28  # A copy this large is worth avoiding.


class Rows(NamedTuple):
    """A choice of rows, padded so that choices of any size share a compiled program."""

    index: Any  # (..., places)
    used: Any  # (..., places): False for padding

    @classmethod
    def of(cls, choices: Sequence[np.ndarray]) -> "Rows":
        sizes = np.array([len(rows) for rows in choices])
        used = np.arange(sizes.max()) < sizes[:, None]
        index = np.zeros(used.shape, np.int32)
        index[used] = np.concatenate(choices)
        return cls(index, used)


@record
class Observations:
    """Checked tables, by the names x, y and given, and how they are to be analysed."""

    tables: dict[str, Any]
    rounding: dict[str, Any]
    center: bool
    standardize: str  # The names of the blocks to scale.
    dtype: str
    # A shrunken factor has the wrong second derivatives where it has lost rank, so one that may
    # yet be differentiated keeps all its columns.
    may_shrink: bool
    sample_weight: Any = None

    @classmethod
    def checked(
        cls,
        x: Any,
        y: Any,
        given: Any,
        center: bool = True,
        standardize: bool | str = False,
        dtype: DTypeLike | None = None,
        borrow: bool = False,
        sample_weight: Any = None,
        **others: Any,
    ) -> "Observations":
        checks.option("center", center, (True, False))
        scaled = blocks_to_scale(standardize, has_y=y is not None)
        passed = {"x": x, "y": y, "given": given} | others
        required = {"x", *others}
        tables = {
            k: as_table(k, v, borrow=borrow)
            for k, v in passed.items()
            if v is not None or k in required
        }
        require_same_rows(tables, passed)
        if tables["x"].shape[-2] < 2:
            raise ValueError("x has 1 row, and a covariance needs at least 2. Rows are samples.")
        checks.common_batch({name: table.shape[:-2] for name, table in tables.items()})
        if sample_weight is not None:
            require_same_labels(passed | {"sample_weight": sample_weight})
            sample_weight = checked_weights(sample_weight, tables["x"].shape[-2])
        return cls(
            tables,
            {name: column_rounding(passed[name], table) for name, table in tables.items()},
            bool(center),
            scaled,
            checks.working_type(dtype, *tables.values()).name,
            may_shrink=not is_transformed((tables, sample_weight)),
            sample_weight=sample_weight,
        )

    @property
    def n_rows(self) -> int:
        return self.tables["x"].shape[-2]

    def weights_of(self, rows: Rows) -> Array | None:
        """Zero for padding, or None if the samples have no weights."""
        if self.sample_weight is None:
            return None
        return xp.where(rows.used, ops.take(self.sample_weight, rows.index), 0)

    def map(self, function: Callable[["Observations"], T]) -> T:
        """Apply `function` to each element of the tables' batch."""

        def each(*tables: Array) -> T:
            named = dict(zip(self.tables, map(xp.asarray, tables), strict=True))
            return function(dataclasses.replace(self, tables=named))

        return map_batch(
            each, [*self.tables.values()], [t.shape[:-2] for t in self.tables.values()]
        )

    def read(self) -> dict[str, Block]:
        """Each table on its own, centred but no more, with a column for each row."""
        blocks = {}
        for name, table in self.tables.items():
            blocks[name], in_range = _read(
                table, self.rounding[name], self.center, self.dtype, None, self.sample_weight
            )
            require_in_range(name, in_range, self.dtype)
        return self._reviewed(blocks)

    def _reviewed(self, blocks: dict[str, Block]) -> dict[str, Block]:
        weights = None if self.sample_weight is None else checks.known(self.sample_weight)
        if self.sample_weight is None or (weights is not None and weights.all()):
            for name, block in blocks.items():
                warn_if_dropped(name, self.tables[name], self.rounding[name], block.variance)
        return blocks

    @host_entry
    def deviations(self) -> Array:
        """What standardising divides x's columns by."""
        return _deviations(self.read()["x"])

    def blocks(self, *, keep_samples: bool = False) -> Blocks:
        """With `keep_samples`, the factor's columns remain the samples however many there are."""
        may_shrink = self.may_shrink and not keep_samples
        if may_shrink and self.sample_weight is None and self._is_long_on_host():
            piece = Piece(self.tables, self.rounding)
            scatter = Scatter.of_piece(piece, self.center, self.dtype)
            blocks = self._reviewed(scatter.blocks(piece.widths, self.dtype))
        else:
            blocks = self.read()
        return combine(blocks, self.standardize, may_shrink)

    def _is_long_on_host(self) -> bool:
        """Such tables go to the device a stretch at a time, so that none is ever copied whole."""
        tables = self.tables.values()
        if not all(isinstance(table, np.ndarray) and table.ndim == 2 for table in tables):
            return False
        width = sum(table.shape[1] for table in tables)
        return is_long(self.n_rows, width) and worth_shrinking(self.n_rows, width)

    @program()
    def blocks_of(self, rows: Rows) -> Blocks:
        """For one choice of rows or a batch of them, from tables with no batch axes."""

        def blocks(rows: Rows) -> Blocks:
            chosen = {
                name: _read(
                    ops.take(table, rows.index),
                    self.rounding[name],
                    self.center,
                    self.dtype,
                    rows.used,
                    self.weights_of(rows),
                )[0]
                for name, table in self.tables.items()
            }
            return combine(chosen, self.standardize, self.may_shrink)

        return map_batch(blocks, [rows], [rows.index.shape[:-1]])


def worth_shrinking(samples: int, variables: int) -> bool:
    """A QR makes the factor square. For many variables it costs more than a few components do."""
    size = 8 * samples * variables
    if samples > TALL * variables and (variables <= 2 * ALWAYS_SHRUNK or size > LARGE_BYTES):
        return True
    return samples > variables and (variables <= ALWAYS_SHRUNK or size > memory.capacity() / 8)


def blocks_to_scale(standardize: bool | str, has_y: bool) -> str:
    checks.option("standardize", standardize, (False, True, "x", "y"))
    if standardize == "y" and not has_y:
        raise ValueError("standardize='y', but y is None. Pass y, or choose 'x'.")
    return standardize if isinstance(standardize, str) else "xy" if standardize else ""


@program()
def _deviations(block: Block) -> Array:
    return block.standardized().preprocessing.scale


@program(2, 3)
def _read(
    table: Array,
    rounding: Array,
    center: bool,
    dtype: str,
    used: Array | None,
    weights: Array | None,
) -> tuple[Block, Array]:
    def read(table: Array) -> tuple[Block, Array]:
        if weights is None:
            block = Block.from_table(table, rounding, center, np.dtype(dtype), used)
        else:
            block = Block.from_weighted(table, rounding, center, np.dtype(dtype), weights)
        size = ops.stop_gradient(xp.sqrt(block.variance) + abs(block.preprocessing.mean))
        in_range = all_finite(block.variance) & ops.cond(
            is_moderate(size, dtype).all(),
            lambda: True,
            lambda: squarable(ops.stop_gradient(table), dtype),
        )
        return nan_unless(in_range, block), in_range

    return map_batch(read, [table], [table.shape[:-2]])


def combine(blocks: dict[str, Block], standardize: str, may_shrink: bool) -> Blocks:
    """Take off the conditions, standardise, and shrink a factor with more columns than rows."""
    rows = sum(block.n_variables for name, block in blocks.items() if name != "given")
    shrinks = may_shrink and worth_shrinking(blocks["x"].factor.shape[-1], rows)
    alike = len({block.batch_shape for block in blocks.values()}) == 1
    if alike and not (shrinks or standardize or "given" in blocks):
        return blocks["x"], blocks.get("y")
    return combined(blocks, standardize, shrinks)


@program(1, 2)
def combined(blocks: dict[str, Block], standardize: str, shrinks: bool) -> Blocks:
    def each_element(*each: Block) -> Blocks:
        named = dict(zip(blocks, each, strict=True))
        if conditions := named.pop("given", None):
            svd = svd_of(conditions)
            named = {k: b.given(conditions, svd) for k, b in named.items()}
            named = nan_unless(all_finite(conditions), named)
        named = {k: b.standardized() if k in standardize else b for k, b in named.items()}
        return _shrunk(named["x"], named.get("y")) if shrinks else (named["x"], named.get("y"))

    return map_batch(each_element, [*blocks.values()], [b.batch_shape for b in blocks.values()])


def _shrunk(x: Block, y: Block | None) -> Blocks:
    factor = shrink(x.factor if y is None else xp.concatenate([x.factor, y.factor]))
    top, bottom = xp.split(factor, [x.n_variables])
    return x._replace(factor=top), y and y._replace(factor=bottom)
