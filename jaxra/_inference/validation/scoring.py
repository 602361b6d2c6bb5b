"""The one scorer of held-out data. Every kind of fold gives it training moments and test rows.

It returns sums of squared errors (PRESS), which callers add up over the folds before they divide.
"""

from typing import Any, NamedTuple

import jax
from jax import Array

from jaxra._batching.chunks import Chunks
from jaxra._batching.tiling import Tiling, working_bytes
from jaxra._core.fit import Fit, Predictor
from jaxra._core.observations import Observations, Rows
from jaxra._core.scatter import Scatter, split_by_table
from jaxra._engine import ops, program, xp
from jaxra._engine.devices import Task
from jaxra._engine.trees import Shape, map_batch
from jaxra._linalg.basics import abs2, adjoint, pad_columns, root
from jaxra._methods.problem import Problem
from jaxra._methods.solver import Solver


class HeldOut(NamedTuple):
    """Rows that a fit has not seen, in the data's own units. Leading axes are a batch."""

    x: Array  # (..., rows, variables)
    y: Array
    given: Array
    used: Array  # (..., rows): False for padding
    weights: Array | None = None  # (..., y variables): what each one's errors are multiplied by
    sample_weight: Array | None = None  # (..., rows): what each one's squared errors are

    @classmethod
    def of(cls, observations: Observations, rows: Rows, weights: Any = None) -> "HeldOut":
        x, y, given = (_chosen(observations, name, rows) for name in ("x", "y", "given"))
        if weights is not None:
            weights = xp.broadcast_to(weights, (*y.shape[:-2], y.shape[-1]))
        return cls(x, y, given, xp.asarray(rows.used), weights, observations.weights_of(rows))

    @classmethod
    def of_scatter(cls, test: Scatter, widths: dict[str, int], weights: Array) -> "HeldOut":
        """A few weighted rows that stand in for more than memory holds.

        Squared errors depend only on the rows' count, mean and scatter matrix. These have the same:
        they are the mean, plus and minus each column of the scatter's factor.
        """
        pairs = len(test.factor)
        spread = test.factor.T * xp.sqrt(pairs / test.n_rows)
        rows = (test.origin + test.offset)[None, :] + xp.concatenate([spread, -spread])
        tables = split_by_table(rows, widths, axis=1)
        x, used = tables["x"], xp.ones(len(rows), bool)
        weights = weights * xp.sqrt(test.n_rows / len(rows))
        return cls(x, tables.get("y", x), tables.get("given", x[:, :0]), used, weights)

    @property
    def batch_shape(self) -> Shape:
        return self.used.shape[:-1]


def squared_errors(
    predictor: Predictor, count: int, held_out: HeldOut, by_response: bool = False
) -> Array:
    """For one fit, as (0 to `count` components, y variables or else their one sum)."""
    basis, loadings, x_preprocessing, y_preprocessing = predictor
    # The fit sets the precision. A real one may still be scored on Fourier coefficients.
    dtype = xp.promote_types(basis.dtype, xp.complex64 if xp.iscomplexobj(held_out.x) else bool)
    x, y = (
        xp.where(held_out.used[:, None], table - each.baseline(held_out.given), 0).astype(dtype)
        for table, each in [(held_out.x, x_preprocessing), (held_out.y, y_preprocessing)]
    )
    if held_out.sample_weight is not None:
        roots = root(held_out.sample_weight).astype(y.real.dtype)[:, None]
        x, y = x * roots, y * roots
    scores = x / x_preprocessing.scale[None, :] @ basis.conj()
    loadings = loadings * y_preprocessing.scale[:, None]
    if held_out.weights is not None:
        weights = held_out.weights.astype(y.real.dtype)
        y, loadings = y * weights[None, :], loadings * weights[:, None]
    # Each component adds its score times its loadings, so the errors follow from small products.
    gram = adjoint(scores) @ scores
    left = y.T @ scores.conj() - loadings @ (xp.tril(gram) - xp.diag(xp.diag(gram)) / 2).T
    squares, halves = abs2(y).sum(0), (loadings.conj() * left).real
    if not by_response:
        squares, halves = squares.sum(keepdims=True), halves.sum(0, keepdims=True)
    gained = xp.cumsum(xp.pad(pad_columns(2 * halves, count).T, [(1, 0), (0, 0)]), axis=0)
    return xp.maximum(squares[None, :] - gained, 0)


def errors_of_fit(fit: Fit, held_out: HeldOut, by_response: bool = False) -> Array:
    """For any method, as (..., 0 to all components), and `by_response` with an axis for those."""
    return errors_of(Predictor.of(fit), fit.eigenvalues.shape[-1], by_response, held_out)


@program(1, 2)
def errors_of(predictor: Predictor, count: int, by_response: bool, held_out: HeldOut) -> Array:
    def errors(predictor: Predictor, held_out: HeldOut) -> Array:
        # Regression's basis goes on past its components, and counts with the last of them.
        most = max(count, predictor.basis.shape[1])
        found = squared_errors(predictor, most, held_out, by_response)
        found = xp.concatenate([found[:count], found[-1:]])
        return found if by_response else found[:, 0]

    return map_batch(errors, (predictor, held_out), (predictor.batch_shape, held_out.batch_shape))


class Fold(NamedTuple):
    """Training data, prepared for any α, with their test rows. Both have one batch axis."""

    problem: Problem
    held_out: HeldOut

    def errors(self, solver: Solver, alphas: Array, by_response: bool = False) -> Array:
        """As (batch, alphas, 0 to all components, y variables or else their one sum)."""

        def over_alphas(problem: Problem, held_out: HeldOut) -> Array:
            def at(alpha: Array) -> Array:
                predictor = solver.predictor(problem, alpha)
                return squared_errors(predictor, solver.n_components, held_out, by_response)

            return ops.vmap(at)(alphas)

        return self.problem.map(over_alphas, self.held_out, batches=[self.held_out.batch_shape])

    def errors_in_chunks(self, solver: Solver, alphas: Array) -> Array:
        """The same in bounded memory, as (batch, alphas, 0 to all components)."""
        sizes = working_bytes(self.problem.x, self.problem.y, solver)
        tiling = Tiling.of(len(self.held_out.used), len(alphas), sizes, None)
        with Chunks((self, alphas), tiling.size, "fit", False) as chunks:
            score = Task(errors_at, (solver, False), (alphas,))
            return tiling.map(chunks, Task(_some, (), (self,)), score)[..., 0]

    def with_metric(self, metric: Array | None) -> "Fold":
        """The penalty has no batch axis, so it stays out when batches are cut or joined."""
        return self._replace(problem=self.problem._replace(metric=metric))


@program(0, 1)
def errors_at(solver: Solver, by_response: bool, alphas: Array, fold: Fold, chosen: Array) -> Array:
    return fold.errors(solver, alphas[chosen], by_response)


@program()
def _some(fold: Fold, indices: Array) -> Fold:
    chosen = jax.tree.map(lambda leaf: leaf[indices], fold.with_metric(None))
    return chosen.with_metric(fold.problem.metric)


def squared_departures(observations: Observations, train: Rows, test: Rows) -> Array:
    """Of each y variable from its training mean, summed over the test rows."""
    known, new = _chosen(observations, "y", train), _chosen(observations, "y", test)
    weights = counts_of(observations, train).astype(known.real.dtype)[None, :]
    for _ in range(2):  # The second pass removes the first one's error.
        mean = weights @ known / weights.sum()
        known, new = known - mean, new - mean
    squares = xp.where(test.used[:, None], abs2(new.astype(observations.dtype)), 0)
    return counts_of(observations, test).astype(squares.dtype) @ squares


def counts_of(observations: Observations, rows: Rows) -> Array:
    """How many times each of them counts."""
    weights = observations.weights_of(rows)
    return xp.asarray(rows.used) if weights is None else weights


def skill(errors: Array, departures: Array) -> Array:
    """1 − errors / departures, or zero if there was nothing to predict."""
    errors, departures = xp.broadcast_arrays(errors, departures)
    return xp.where(departures == 0, 0, 1 - errors / xp.where(departures == 0, 1, departures))


def _chosen(observations: Observations, name: str, rows: Rows) -> Array:
    """With no y, x stands in for it, as in `pca`."""
    tables = observations.tables
    table = tables.get(name, tables["x"][:, : None if name == "y" else 0])
    return ops.take(table, rows.index).astype(xp.promote_types(table.dtype, observations.dtype))
