"""What each test asks, and the F that it gets from the data and from rearranged predictors.

Every test has one form: do the tested directions explain anything of y beyond some conditions?
Only the tested directions are rearranged, so the other predictors keep whatever they explain.
"""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from jaxra._batching.chunks import chunk_length
from jaxra._core.block import Block
from jaxra._core.fit import Fit
from jaxra._engine import ops, program, xp
from jaxra._inference.permutation.schemes import Scheme
from jaxra._inference.spans import Span
from jaxra._linalg import tolerances
from jaxra._linalg.basics import abs2, epsilon, keep_columns, outside, reciprocal, unit_columns
from jaxra._linalg.roots import shrink

SPARE_NUMBERS = 2**30  # Rearrangements from here on are none of the null's own.


class Conditioned(NamedTuple):
    """Orthonormal or zero columns among the samples, and what they leave of y."""

    basis: Array | None
    y: Array
    variance: Array  # of that y

    @classmethod
    def of(cls, basis: Array | None, y: Array) -> "Conditioned":
        left = y if basis is None else outside(basis, y)
        return cls(basis, left, abs2(left).sum())

    def explained_by(self, columns: Array) -> Array:
        """y's coordinates along what the columns add to the basis, as (directions, y variables).

        With no basis, the columns must be orthonormal or zero.
        """
        cross = columns.T @ self.y
        if self.basis is None:
            return cross
        overlaps = self.basis.T @ columns
        sizes, turn = xp.linalg.eigh(columns.T @ columns - overlaps.T @ overlaps)
        # In a small design, a rearranged dummy can fall on a condition.
        scale = xp.where(sizes > tolerances.IN_SPAN_SQUARED(sizes), ops.rsqrt(sizes), 0)
        return scale[:, None] * (turn.T @ cross)


class Hypothesis(NamedTuple):
    variance: Array  # that the tested directions explain
    df: Array
    columns: Array  # what is rearranged, as (samples, directions)
    conditions: Conditioned
    taken: Array | None = None  # for an axis: the directions in y that the earlier ones have


def samples_by_variables(y: Block) -> Array:
    """For the null alone. More variables than samples add nothing but work."""
    factor = ops.stop_gradient(y.factor)
    return shrink(factor.T) if len(factor) > factor.shape[1] else factor.T


@program(4)
def of_model(x: Block, conditions: Span | None, y: Block, table: Array, raw: bool) -> Hypothesis:
    """With `raw`, x is rearranged as it came, as in vegan.

    Otherwise it is its residual that is, because a series and its residual differ in memory.
    """
    added = Span.of(x if conditions is None else conditions.removed_from(x)).svd
    columns = added.w
    if raw and conditions is not None:
        # A direction that the conditions hold would come free when moved, and inflate the null.
        own = Span.of(x).svd
        columns = xp.where(own.rank == added.rank, own.w, added.w)
    rest = Conditioned.of(conditions and conditions.svd.w, table)
    return Hypothesis(abs2(y.factor @ added.w).sum(), added.rank, columns, rest)


@program()
def of_term(term: Block, conditions: Span, model: Array, y: Block, table: Array) -> Hypothesis:
    """What the term adds to its conditions moves, while all the rest of the `model`'s span stays.

    That is Dekker's double semi-partialling. Only spans enter, so the coding of factors does not.
    """
    added = Span.of(conditions.removed_from(term)).svd
    overlaps = model.T @ ops.stop_gradient(added.w)
    sizes, turn = xp.linalg.eigh(model.T @ model - overlaps @ overlaps.T)
    others = keep_columns(model @ turn, sizes > 0.5)
    return Hypothesis(
        abs2(y.factor @ added.w).sum(), added.rank, added.w, Conditioned.of(others, table)
    )


@program()
def of_axis(k: Array, fit: Fit, x: Span, given: Span | None, table: Array) -> Hypothesis:
    """The earlier axes join the conditions, and all that is left of x is tested.

    As in Bartlett's test, an axis is sought only in the directions of y that they leave.
    """
    latent = unit_columns(x.block.factor.T @ fit._score_weights)
    earlier = keep_columns(latent, xp.arange(latent.shape[1]) < k)
    basis = earlier if given is None else xp.concatenate([given.svd.w, earlier], 1)
    exists = (k < fit.rank).astype(xp.int32)
    columns, taken = outside(earlier, x.svd.w), unit_columns(table.T @ earlier)
    return Hypothesis(fit.eigenvalues[k], exists, columns, Conditioned.of(basis, table), taken)


def chunk_of_orders(chunk_size: int | None, columns: Array, y: Array) -> int:
    """How many rearrangements of the columns to multiply by y at once."""
    (rows, count), size = columns.shape, columns.itemsize
    return chunk_length(chunk_size, size * (2 * rows + y.shape[1]) * count, shared=size * y.size)


def rearranged(
    scheme: Scheme,
    number: Array,
    columns: Array,
    conditions: Array | None,
    roots: Array | None = None,
) -> Array:
    """`roots` are those of the rows' weights, which stay in place."""

    def moved(number: Array, columns: Array) -> Array:
        if roots is None:
            return scheme.rearrange(number, columns)
        return roots * scheme.rearrange(number, columns / roots)

    if scheme.name != "free" and conditions is not None:
        # The conditions took their chance share of a series, and will take it again from the
        # surrogate. Unless another surrogate's share is put back first, the null is too narrow.
        spare = moved(number + SPARE_NUMBERS, columns)
        columns = columns + conditions @ (conditions.T @ spare)
    return moved(number, columns)


def _rearranging(
    columns: Array, conditions: Conditioned, scheme: Scheme, sample_weight: Array | None
) -> Callable[[Array], Array]:
    """From a rearrangement's number to what `Conditioned.explained_by` gives for it.

    Weights stay with y, so the columns lose theirs, move, and are weighted and centred again. That
    is predictor permutation, whose level does not depend on how y's variance goes with the weights.
    """
    known, roots = conditions.basis, None
    if sample_weight is not None:
        roots = unit_columns(xp.sqrt(sample_weight)[:, None])
        basis = roots if known is None else xp.concatenate([roots, known], 1)
        conditions = conditions._replace(basis=basis)
    return lambda number: conditions.explained_by(rearranged(scheme, number, columns, known, roots))


@program()
def null_variances(
    columns: Array,
    conditions: Conditioned,
    scheme: Scheme,
    sample_weight: Array | None,
    numbers: Array,
) -> Array:
    explain = _rearranging(columns, conditions, scheme, sample_weight)
    return ops.vmap(lambda number: abs2(explain(number)).sum())(numbers)


@program()
def null_ratios(
    hypothesis: Hypothesis, scheme: Scheme, sample_weight: Array | None, numbers: Array
) -> Array:
    """Explained over residual variance in each rearrangement: of all directions, or of an axis."""
    _, _, columns, conditions, taken = ops.stop_gradient(hypothesis)
    explain = _rearranging(columns, conditions, scheme, sample_weight)

    def ratio(number: Array) -> Array:
        found = explain(number)
        explained = xp.vdot(found, found)
        # Erring low, so that a near-perfect fit that ties with the observed one counts.
        left = conditions.variance * (1 - 64 * epsilon(explained)) - explained
        if taken is not None:
            found = found - found @ taken @ taken.T
            gram = found @ found.T if len(found) < found.shape[1] else found.T @ found
            explained = xp.linalg.eigvalsh(gram)[-1]
        return xp.where(left <= 0, xp.inf, explained * reciprocal(left))

    return ops.vmap(ratio)(numbers)
