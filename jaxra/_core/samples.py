"""Checking and factoring the tables that users pass."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxra._core import checks
from jaxra._core.block import Block, axes_of
from jaxra._core.linalg.basics import precise
from jaxra._core.linalg.roots import shrink
from jaxra._core.tables import (
    as_table,
    column_rounding,
    require_equal_rows,
    require_in_range,
    squarable,
)
from jaxra._core.trees import (
    all_finite,
    is_traced,
    map_batch,
    nan_unless,
)


def blocks_from_tables(
    x: Any,
    y: Any,
    given: Any,
    center: bool,
    standardize: bool | str,
    dtype: DTypeLike | None,
    *,
    keep_samples: bool = False,
) -> tuple[Block, Block | None]:
    """With `keep_samples`, the factor's columns remain the samples however many there are."""
    checks.option("center", center, (True, False))
    checks.option("standardize", standardize, (False, True, "x", "y"))
    if standardize == "y" and y is None:
        raise ValueError("standardize='y', but y is None. Pass y, or choose 'x'.")
    passed = {"x": x, "y": y, "given": given}
    tables = {k: as_table(k, v) for k, v in passed.items() if v is not None or k == "x"}
    require_equal_rows(tables)
    if tables["x"].shape[-2] < 2:
        raise ValueError("x has 1 row, and a covariance needs at least 2. Rows are samples.")
    checks.common_batch({name: table.shape[:-2] for name, table in tables.items()})
    dtype = checks.working_type(dtype, *tables.values())

    blocks = {}
    for name, table in tables.items():
        rounding = column_rounding(passed[name], table)
        blocks[name], in_range = _read(table, rounding, bool(center), dtype)
        require_in_range(name, in_range, dtype)
    scaled = standardize if isinstance(standardize, str) else "xy" if standardize else ""
    # A shrunken factor has the wrong second derivatives where it has lost rank, so one
    # that may yet be differentiated keeps all its columns.
    return _combine(blocks, scaled, not (keep_samples or is_traced(blocks)))


@functools.partial(jax.jit, static_argnums=(2, 3))
def _read(table: Array, rounding: Array, center: bool, dtype: np.dtype) -> tuple[Block, Array]:
    def read(table: Array) -> tuple[Block, Array]:
        block = Block.from_table(table, rounding, center, dtype)
        in_range = squarable(table, dtype) & all_finite(block)
        return nan_unless(in_range, block), in_range

    return map_batch(read, [table], [table.shape[:-2]])


@functools.partial(jax.jit, static_argnums=(1, 2))
@precise
def _combine(
    blocks: dict[str, Block], standardize: str, may_shrink: bool
) -> tuple[Block, Block | None]:
    def combine(*each: Block) -> tuple[Block, Block | None]:
        named = dict(zip(blocks, each, strict=True))
        if conditions := named.pop("given", None):
            axes = axes_of(conditions)
            named = {k: b.given(conditions, axes) for k, b in named.items()}
            named = nan_unless(all_finite(conditions), named)
        named = {k: b.standardized() if k in standardize else b for k, b in named.items()}
        factors = [block.factor for block in named.values()]
        if may_shrink and factors[0].shape[1] > sum(map(len, factors)):
            parts = jnp.split(shrink(jnp.concatenate(factors)), [len(factors[0])])
            named = {k: named[k]._replace(factor=f) for k, f in zip(named, parts, strict=False)}
        return named["x"], named.get("y")

    return map_batch(combine, [*blocks.values()], [b.batch_shape for b in blocks.values()])
