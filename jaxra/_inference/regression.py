"""Diagnostics of regression: adjusted R², variation partitioning and variance inflation factors."""

import functools
import itertools
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._core.block import Block, svd_of
from jaxra._core.observations import Observations
from jaxra._core.tables import as_table, require_same_rows
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.trees import all_finite, nan_unless, record
from jaxra._inference.spans import joined, real_blocks, residual_df
from jaxra._linalg.basics import abs2, reciprocal, root
from jaxra._linalg.truncated import varies

Subset = tuple[int, ...]


@record
class Partition:
    """Shares of y's variance. Each key is a tuple of the tables' positions, such as (0, 2).

    Attributes
    ----------
    fractions
        The adjusted share that is common to those tables and to no other. They can be negative.
    residual
        What no table explains. With the fractions it adds up to 1.
    r_squared, adjusted_r_squared, df
        Of regression on those tables together.
    """

    fractions: dict[Subset, Array]
    residual: Array
    r_squared: dict[Subset, Array]
    adjusted_r_squared: dict[Subset, Array]
    df: dict[Subset, Array]

    def __repr__(self) -> str:
        lines = "".join(f"    {subset}: {share},\n" for subset, share in self.fractions.items())
        return f"Partition(\n{lines}    residual: {self.residual},\n)"


@entry
def adjusted_r_squared(
    x: ArrayLike,
    y: ArrayLike,
    *,
    given: ArrayLike | None = None,
    standardize: bool | Literal["x", "y"] = False,
) -> Array:
    """1 − (1 − R²)(n − 1) / (n − 1 − x's rank), which averages zero for unrelated rows.

    With `given`, it is that of x and the conditions together, less that of the conditions.
    """
    return Observations.checked(x, y, given, standardize=standardize).map(adjusted_share)


@entry
def adjusted_share(observations: Observations) -> Array:
    return _regressions(observations, ["x"], [(0,)], "adjusted_r_squared")[1][0]


@entry
def partition_arrays(
    tables: Sequence[ArrayLike], y: ArrayLike, standardize: bool | str
) -> Partition:
    others: dict[str, Any] = {f"tables[{i}]": table for i, table in enumerate(tables) if i}
    first = as_table("tables[0]", tables[0])
    require_same_rows({"tables[0]": first, "y": as_table("y", y)}, {"tables[0]": tables[0], "y": y})
    observations = Observations.checked(tables[0], y, None, True, standardize, None, **others)
    return observations.map(functools.partial(partitioned, names=["x", *others]))


@entry
def partitioned(observations: Observations, names: list[str]) -> Partition:
    """Among the named tables, beyond any conditions."""
    every = range(len(names))
    subsets = [s for size in every for s in itertools.combinations(every, size + 1)]
    # By inclusion and exclusion, from what each union of tables explains.
    signs = [
        [
            (-1) ** (len({*part} & {*union}) + 1) * (len({*part, *union}) == len(names))
            for union in subsets
        ]
        for part in subsets
    ]
    *found, residual = _regressions(observations, names, subsets, "partition_variation")
    fractions = (np.array(signs, float) * found[1][None, :]).sum(1)
    # JAX would sort a plain dict.
    shares, *rest = (OrderedDict(zip(subsets, part, strict=True)) for part in (fractions, *found))
    return Partition(shares, residual[-1], *rest)


def _regressions(
    observations: Observations, names: list[str], subsets: list[Subset], user: str
) -> tuple[Array, Array, Array, Array]:
    """What each subset of the named tables adds to any conditions in R², adjusted R² and rank.

    Also the adjusted share that it leaves.
    """
    blocks = real_blocks(observations, user)
    if is_partial := "given" in blocks:
        names, subsets = [*names, "given"], [(*each, len(names)) for each in [(), *subsets]]
    predictors, y = functools.reduce(joined, [blocks[name] for name in names]), blocks["y"]
    owners = np.repeat(np.arange(len(names)), [blocks[name].n_variables for name in names])
    masks = np.array([np.isin(owners, subset) for subset in subsets])
    r_squared, ranks = _shares(predictors, y, masks)
    left = residual_df(
        observations.n_rows, ranks, "Use fewer, or their leading principal components."
    ) / (observations.n_rows - 1)
    if (weights := observations.sample_weight) is not None:
        left = left_by_chance(*map(np.asarray, (y.factor.T, weights, ranks)))
    adjusted = xp.where(y.variance.any(), 1 - (1 - r_squared) / left, 0)
    if not is_partial:
        return r_squared, adjusted, ranks, 1 - adjusted
    shares, gains, ranks = (each[1:] - each[0] for each in (r_squared, adjusted, ranks))
    return shares, gains, ranks, 1 - adjusted[1:]


def left_by_chance(y: np.ndarray, weights: np.ndarray, ranks: np.ndarray) -> Any:
    """The share of weighted, centred y that so many random predictors are expected to leave.

    For equal weights it is 1 − rank / (n − 1). Otherwise heavy rows are fitted more closely: row i
    keeps about 1 / (1 + t wᵢ) of its residual, with the t that gives the right trace. That is the
    deterministic equivalent of the hat matrix, and stands in for vegan's permutations.
    """
    weights = weights[:, None] / weights.mean()
    wanted, low, high = len(y) - 1 - ranks, np.full(len(ranks), -50.0), np.full(len(ranks), 50.0)
    for _ in range(54):
        middle = (low + high) / 2
        kept = 1 / (1 + np.exp(middle) * weights)
        of_mean = (kept * weights).sum(0)
        is_short = kept.sum(0) - (kept**2 * weights).sum(0) / of_mean > wanted
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    squares, sums = (y**2).sum(1), y.T @ (kept * np.sqrt(weights))
    return (squares @ kept - (sums**2).sum(0) / of_mean) / (squares.sum() or np.nan)


@program()
def _shares(x: Block, y: Block, masks: Array) -> tuple[Array, Array]:
    def share(mask: Array) -> tuple[Array, Array]:
        svd = svd_of(x.rows(xp.arange(len(mask)), mask))
        return nan_unless(all_finite((x, y)), (y.share_along(svd), svd.rank))

    return ops.map_with_rules(share, masks)


@entry
def variance_inflation(x: ArrayLike, *, given: ArrayLike | None = None) -> Array:
    """1 / (1 − R²) of each column on all the others, for the columns of [given, x] in that order.

    A column that is constant, or a combination of earlier ones, gets infinity and is left out of
    the others' regressions, as vegan leaves out an aliased column.
    """
    return Observations.checked(x, None, given).map(inflation_of)


@entry
def inflation_of(observations: Observations) -> Array:
    blocks = real_blocks(observations, "variance_inflation", needs_y=False)
    return _inflation(joined(blocks["given"], blocks["x"]) if "given" in blocks else blocks["x"])


@program()
def _inflation(block: Block) -> Array:
    """By Gram-Schmidt, which unlike Householder's QR can pass over a column."""
    block = block.standardized()

    def add(found: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Array]:
        basis, recipes = found  # Row by row, basis = recipes @ factor.
        rest, recipe = block.factor[j], ops.put(xp.zeros_like(block.noise), j, 1)
        for _ in range(2):
            overlaps = basis @ rest
            rest, recipe = rest - overlaps @ basis, recipe - overlaps @ recipes
        # What is left is compared with the rounding errors of all that went into it.
        counts = varies(rest @ rest, xp.abs(recipe) @ block.noise)
        scale = xp.where(counts, reciprocal(root(rest @ rest)), 0)
        return (ops.put(basis, j, rest * scale), ops.put(recipes, j, recipe * scale)), counts

    count = block.n_variables
    empty = xp.zeros_like(block.factor), xp.zeros((count, count), block.factor.dtype)
    (_, recipes), counts = ops.scan(add, empty, xp.arange(count))
    return nan_unless(all_finite(block), xp.where(counts, abs2(recipes).sum(0), xp.inf))
