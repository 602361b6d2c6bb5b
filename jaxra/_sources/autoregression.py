"""A vector autoregression by least squares, on the leading components of blocks that are wide.

The rows may be several runs of time. A row's `depth` is how many of its own run come before it.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._core.block import Block, svd_of
from jaxra._core.precision import column_rounding
from jaxra._core.tables import as_series, require_same_rows
from jaxra._engine import ops, program, xp
from jaxra._engine.trees import Shape, all_finite, map_batch, nan_unless, record
from jaxra._linalg.basics import pad_columns, reciprocal
from jaxra._linalg.roots import symmetric_root
from jaxra._sources.order import best_order

TIMES_A_VARIABLE, MOST_WHOLE = 10, 100  # With fewer times, or more variables, blocks are wide.
TIMES_A_COMPONENT, MOST_COMPONENTS = 40, 30  # of each wide block


class Reduction(NamedTuple):
    """A block's leading principal components, and what they leave of it."""

    mean: Array  # (..., variables)
    weights: Array  # (..., variables, components), for the block less its mean
    patterns: Any  # The map back, of the same shape.
    left_out: Array  # (..., variables): the variance that it misses
    memory: Array  # That remainder's correlation with its last step, over all the variables.

    def components(self, table: Any) -> Any:
        return (table - self.mean[None, :]).astype(self.weights.dtype) @ self.weights


@record
class Autoregression:
    """z[t] = intercept + Σ coefficients[j] z[t − 1 − j] + e[t], for z = [y, x].

    A block that was reduced stands in z by its leading principal components.

    Attributes
    ----------
    coefficients
        Of shape (..., order, z's variables, z's variables).
    intercept
        Of shape (..., z's variables).
    noise_root
        A square factor of e's covariance, whose divisor is the residuals' degrees of freedom.
    residuals
        e, for each time after the first `order`.
    """

    coefficients: Array
    intercept: Array
    noise_root: Array
    residuals: Array
    _y: Reduction | None
    _x: Reduction | None

    @property
    def order(self) -> int:
        return self.coefficients.shape[-3]

    @property
    def batch_shape(self) -> Shape:
        return self.intercept.shape[:-1]

    @property
    def reductions(self) -> tuple[Reduction | None, Reduction | None]:
        """y's and x's: a `mean`, `weights` and `patterns`, or None for a whole block."""
        return self._y, self._x

    def in_components(self) -> "Autoregression":
        """The same fit, with no map back."""
        return dataclasses.replace(self, _y=None, _x=None)

    def __repr__(self) -> str:
        kept = [
            f", {name} reduced to {each.weights.shape[-1]} of {each.weights.shape[-2]}"
            for name, each in zip("yx", self.reductions, strict=True)
            if each is not None
        ]
        shape = np.shape(self.coefficients)
        return f"Autoregression(coefficients of shape {shape}{''.join(kept)})"


class Series(NamedTuple):
    """One block, ready to be fitted."""

    table: Any  # (..., times, variables)
    rounding: Any  # Each column's ε.
    rank: int | None  # to reduce it to
    multipliers: Any = None  # that take it to the units in which its components are found


def checked(x: Any, y: Any, x_rank: Any, y_rank: Any) -> list[Series]:
    """y and x. With no y, that has no columns."""
    if y is None and y_rank is not None:
        raise ValueError("y_rank was passed, but y is None. Pass y, or leave it out.")
    passed = {"x": x} if y is None else {"y": y, "x": x}
    remedy = "Fill the gaps, or fit a model of your own with jaxra.calibrate, which takes them."
    tables = {name: as_series(name, value, remedy) for name, value in passed.items()}
    require_same_rows(tables, passed)
    checks.common_batch({name: table.shape[:-2] for name, table in tables.items()})
    rounding = {name: column_rounding(passed[name], table) for name, table in tables.items()}
    both = [tables.get("y", tables["x"][..., :0]), tables["x"]]
    kept = ranks([table.shape[-1] for table in both], [y_rank, x_rank], both[1].shape[-2])
    return [*map(Series, both, [rounding.get("y", np.zeros(0)), rounding["x"]], kept)]


def ranks(widths: list[int], asked: list[Any], times: int) -> list[int | None]:
    """For y and x. None keeps a block whole."""
    asked = [
        None if rank is None else checks.count_at_most(name, rank, width, "the number of variables")
        for name, rank, width in zip(("y_rank", "x_rank"), asked, widths, strict=True)
    ]
    kept = [rank or width for rank, width in zip(asked, widths, strict=True)]
    if sum(kept) > min(MOST_WHOLE, times / TIMES_A_VARIABLE):
        most = min(MOST_COMPONENTS, max(3, times // TIMES_A_COMPONENT))
        kept = [rank or min(most, width) for rank, width in zip(asked, widths, strict=True)]
    return [rank if rank < width else None for rank, width in zip(kept, widths, strict=True)]


def fit(
    blocks: list[Series], depth: np.ndarray, order: int | None, dtype: str
) -> tuple[Autoregression, Array]:
    """The fit to y and x, and z."""
    width = sum(block.rank or block.table.shape[-1] for block in blocks)
    order = None if order is None else checks.count("order", order)
    if (rows := int((depth >= (order or 1)).sum())) <= (needed := width * ((order or 1) + 1)):
        raise ValueError(
            f"An autoregression of order {order or 1} in {width} variables needs over {needed} "
            f"times after the first {order or 1}, but has {rows}. Lower order, x_rank or y_rank."
        )
    reductions, parts = zip(*(_reduced(block, depth, dtype) for block in blocks), strict=True)
    batch = np.broadcast_shapes(*(part.shape[:-2] for part in parts))
    z = xp.concatenate([xp.broadcast_to(p, batch + p.shape[-2:]) for p in parts], axis=-1)
    rounding = xp.concatenate(
        [
            xp.full(b.rank, checks.rounding(np.dtype(dtype))) if b.rank else b.rounding
            for b in blocks
        ]
    )
    if order is None:
        values, errors = checks.known(z), checks.known(rounding)
        if values is None or errors is None:
            raise ValueError(
                "order sets a shape, so it cannot be chosen under jit or vmap. Pass it."
            )
        order = best_order(values, errors, depth)
    return least_squares(z, rounding, windows(depth, order), dtype, *reductions), z


def windows(depth: np.ndarray, order: int) -> np.ndarray:
    """Each row that has so long a past, followed by that past from the latest back."""
    return np.flatnonzero(depth >= order)[:, None] - np.arange(order + 1)


def _reduced(block: Series, depth: np.ndarray, dtype: str) -> tuple[Reduction | None, Array]:
    if block.rank is None:
        return None, xp.asarray(block.table, xp.promote_types(block.table.dtype, dtype))
    scale = np.ones(block.table.shape[-1]) if block.multipliers is None else 1 / block.multipliers
    read = _read(block.table, block.rounding, scale, dtype)
    return _leading(read, svd_of(read, lazy=True), windows(depth, 1), block.rank)


@program(3)
def _read(table: Array, rounding: Array, scale: Array, dtype: str) -> Block:
    def read(table: Array) -> Block:
        block = Block.from_table(table, rounding, True, np.dtype(dtype), None)
        return block.divided_by(scale.astype(dtype))

    return map_batch(read, [table], [table.shape[:-2]])


@program(3)
def _leading(block: Block, svd: Any, pairs: Array, rank: int) -> tuple[Reduction, Array]:
    def leading(block: Block, svd: Any) -> tuple[Reduction, Array]:
        axes = pad_columns(svd.u @ svd.principal(min(rank, len(svd.core)))[1], rank)
        largest = xp.take_along_axis(axes, abs(axes).argmax(0)[None, :], 0)
        axes = xp.where(largest < 0, -axes, axes)
        scores, scale = axes.T @ block.factor, block.preprocessing.scale[:, None]
        rest = block.factor - axes @ scores
        variance, inner = ops.squares(rest, 1), (rest[:, 1:] * rest[:, :-1]).sum(0)
        memory = inner[pairs[:, 1]].sum() * reciprocal(variance.sum())
        reduction = Reduction(
            block.preprocessing.mean.astype(axes.dtype),
            axes / scale,
            axes * scale,
            variance * scale[:, 0] ** 2,
            memory,
        )
        found = reduction, scores.T * math.sqrt(scores.shape[1] - 1)
        return nan_unless(block.is_finite, found)

    return map_batch(leading, (block, svd), [block.batch_shape] * 2)


@program(3)
def least_squares(
    z: Array, rounding: Array, chosen: Array, dtype: str, *reductions: Reduction | None
) -> Autoregression:
    def each(z: Array, *reductions: Reduction | None) -> Autoregression:
        (count, span), width = chosen.shape, z.shape[1]
        rows = ops.take(z, chosen).reshape(count, -1)
        now = Block.from_table(rows[:, :width], rounding, True, np.dtype(dtype), None)
        errors = xp.concatenate([rounding] * (span - 1))
        past = Block.from_table(rows[:, width:], errors, True, np.dtype(dtype), None)
        left = now.given(past, axes := svd_of(past))
        slopes, noise = left.preprocessing.given_slopes, svd_of(left)
        factor = noise.u @ (noise.core * noise.live[None, :])
        room = (count - 1) / (count - 1 - axes.rank).astype(dtype)
        found = Autoregression(
            slopes.reshape(width, -1, width).swapaxes(0, 1),
            (now.preprocessing.mean - slopes @ past.preprocessing.mean).astype(dtype),
            symmetric_root(factor) * xp.sqrt(room),
            left.factor.T * math.sqrt(count - 1),
            *reductions,
        )
        return nan_unless(all_finite(z), found)

    batches = [() if each is None else each.memory.shape for each in reductions]
    return map_batch(each, (z, *reductions), (z.shape[:-2], *batches))


def companion(found: Autoregression) -> Array:
    """The transition of the state [z[t], z[t − 1], …], for one fit."""
    width = len(found.intercept)
    top = found.coefficients.swapaxes(0, 1).reshape(width, -1)
    return xp.concatenate([top, xp.eye(top.shape[1], dtype=top.dtype)[:-width]])


@program(1)
def matrices(found: Autoregression, n_y: int) -> dict[str, Array]:
    """The arguments of its `StateSpace`, given how many of z's variables are y's."""

    def each(found: Autoregression) -> dict[str, Array]:
        transition, width = companion(found), len(found.intercept)
        same = xp.eye(width, len(transition), dtype=transition.dtype)
        level = xp.linalg.solve(
            same[:, :width] - found.coefficients.sum(0), found.intercept[:, None]
        )
        arguments = {"transition": transition, "noise_input": same.T @ found.noise_root}
        for name, rows, own in [("y", slice(n_y), found._y), ("x", slice(n_y, None), found._x)]:
            observe, mean = same[rows], level[rows, 0]
            if own is not None:
                observe, mean = own.patterns @ observe, own.mean + own.patterns @ mean
            arguments.update({f"observe_{name}": observe, f"{name}_mean": mean})
        return arguments

    return map_batch(each, [found], [found.batch_shape])
