"""Transformations of species tables, after which Euclidean methods compare compositions."""

import dataclasses

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.block import Block
from jaxra._core.moments import Moments
from jaxra._core.precision import column_types
from jaxra._core.tables import shaped_as_table
from jaxra._engine import entry, program, xp
from jaxra._engine.trees import map_batch, nan_unless
from jaxra._linalg.basics import norm, reciprocal, root


@entry
def hellinger(abundances: ArrayLike) -> Array:
    """The square root of each species' share of its row (Legendre and Gallagher, 2001).

    A row of zeros stays zero, as in vegan.
    """
    table = shaped_as_table("abundances", checks.non_negative("abundances", abundances))
    return _hellinger(table).astype(_coarsest(abundances, table))


@entry
def chord(abundances: ArrayLike) -> Array:
    """Each row at unit length: vegan's "normalize". A row of zeros stays zero."""
    table = shaped_as_table("abundances", checks.numbers("abundances", abundances, real=True))
    return _chord(table).astype(_coarsest(abundances, table))


@entry
@program()
def chi_square_metric(profiles: Moments, unit: float) -> Moments:
    """Divide each species of y, or of x alone, by the root of `unit` times its mean share."""

    def scaled(block: Block) -> Block:
        means = block.preprocessing.mean
        return block.divided_by(xp.sqrt(xp.where(means > 0, unit * means, 1)))

    name = "x" if profiles.y is None else "y"
    block = map_batch(scaled, [getattr(profiles, name)], [profiles.batch_shape])
    return dataclasses.replace(profiles, **{name: block})  # type: ignore[arg-type]


def _coarsest(value: ArrayLike, table: Array | np.ndarray) -> np.dtype:
    """The result keeps the type of its least precise column, by which rank is judged."""
    return max(
        [checks.working_type(None), table.dtype, *column_types(value, table.dtype)],
        key=checks.rounding,
    )


@program()
def _hellinger(table: Array) -> Array:
    table = table.astype(float)
    return nan_unless((table >= 0).all(-1), root(table * reciprocal(table.sum(-1, keepdims=True))))


@program()
def _chord(table: Array) -> Array:
    table = table.astype(float)
    return table * reciprocal(norm(table, -1))[..., None]
