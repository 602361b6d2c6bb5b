"""The result of every method."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.tables import Preprocessing, as_table, require_same_rows
from jaxra._engine import entry, memory, program, xp
from jaxra._engine.deferred import Deferring, original
from jaxra._engine.trees import Shape, describe, map_batch, record
from jaxra._linalg.basics import adjoint, angle


class Predictor(NamedTuple):
    """The coefficients are loadings basisᴴ, between the variables as analysed."""

    basis: Array
    loadings: Array
    x_preprocessing: Preprocessing
    y_preprocessing: Preprocessing

    @classmethod
    def of(cls, fit: "Fit") -> "Predictor":
        return cls(fit._basis, fit._loadings, fit._x_preprocessing, fit._y_preprocessing)

    @property
    def batch_shape(self) -> Shape:
        return self.basis.shape[:-2]

    def leading(self, count: int) -> "Predictor":
        return self._replace(basis=self.basis[..., :count], loadings=self.loadings[..., :count])


@record
class Fit(Deferring):
    """Components, on the last axis of each field, after any batch axes.

    Weights and patterns refer to the variables as analysed, so after any standardising.
    `coefficients`, `predict` and `transform` work in the data's own units. Each component's sign,
    or complex phase, makes the largest entry of its x pattern real and positive; of entries
    within 0.1 % of the largest, the first decides.

    Attributes
    ----------
    eigenvalues
        λ of the method's eigenproblem.
    x_weights, y_weights
        Unit vectors v that give the latent variables z = vᴴx, from the undeflated variables.
    x_patterns, y_patterns
        Each variable's covariance with the unit-variance x latent variable.
    explained_x, explained_y
        The cumulative share of each block's total variance that regression on the first latent
        variables of x explains.
    correlations
        Between each pair of latent variables.
    rank
        How many of the components exist. The rest are zero and explain nothing more.
    x_rank
        How many directions of x stand above rounding error. A fit that did not need this, or
        `stability_ratio`, decomposes x when one of them is first read, and until then keeps x.
    stability_ratio
        The condition number of the matrix that the method inverts, αI + (1 − α) Sxx for CR-PLS
        (Liu, 2011, equation 4.8). It is infinite if that matrix is singular.
    converged
        False if an iteration stopped short of its answer, or if traced input was bad.
    """

    eigenvalues: Array
    x_weights: Array
    y_weights: Array
    x_patterns: Array
    y_patterns: Array
    explained_x: Array
    explained_y: Array
    correlations: Array
    rank: Array
    x_rank: Array
    stability_ratio: Array
    converged: Array
    _score_weights: Array  # They give latent variables of unit variance.
    # The coefficients are _loadings _basisᴴ, which for wide data is too large to keep.
    _basis: Array
    _loadings: Array
    _x_preprocessing: Preprocessing
    _y_preprocessing: Preprocessing

    @property
    def batch_shape(self) -> Shape:
        return original(self).eigenvalues.shape[:-1]

    @property
    @entry
    def coefficients(self) -> Array:
        """Of shape (..., y variables, x variables). At a frequency, the transfer function."""
        remedy = "Use predict, or the weights and patterns, which do not form them."
        entries = math.prod(self._loadings.shape[:-1]) * self._basis.shape[-2]
        memory.require(entries * self._basis.itemsize, "The coefficients", remedy)
        return coefficients_of(Predictor.of(self))

    @property
    @entry
    def gain(self) -> Array:
        """The modulus of the coefficients: y's amplitude for a unit of one x, the others fixed."""
        return xp.abs(self.coefficients)

    @property
    @entry
    def phase(self) -> Array:
        """Their angle, in radians, by which y leads x. A delay of d gives −2πfd."""
        return angle(self.coefficients)

    @property
    @entry
    def intercept(self) -> Array:
        """The prediction where x and any conditions are zero, for each y variable."""
        variables, conditions = self._x_preprocessing.given_slopes.shape[-2:]
        given = xp.zeros((1, conditions)) if conditions else None
        return self.predict(xp.zeros((1, variables)), given)[..., 0, :]

    @entry
    def predict(
        self, x: ArrayLike, given: ArrayLike | None = None, *, n_components: int | None = None
    ) -> Array:
        """Predict y from a (..., samples, variables) table, and from the conditions if any.

        With `n_components`, from only the first so many. None of them leaves y's mean.
        """
        predictor, most = Predictor.of(self), self.eigenvalues.shape[-1]
        if n_components is not None:
            count = checks.count("n_components", n_components, least=0)
            if count > most:
                raise ValueError(f"n_components={count} exceeds the fit's {most}. Fit with more.")
            predictor = predictor if count == most else predictor.leading(count)
        return self._apply(predicted, predictor, self.y_patterns.shape[-2], x, given)

    @entry
    def transform(self, x: ArrayLike, given: ArrayLike | None = None) -> Array:
        """The latent variables of a table, each with unit variance on the fitted data."""
        scorer = Predictor.of(self)._replace(basis=self._score_weights)
        return self._apply(_project, scorer, self.eigenvalues.shape[-1], x, given)

    def _apply(
        self, function: Callable, predictor: Predictor, width: int, x: Any, given: Any
    ) -> Array:
        variables, conditions = self._x_preprocessing.given_slopes.shape[-2:]
        if given is None and conditions:
            raise ValueError("given is None, but this fit is partial. Pass the rows' conditions.")
        if given is not None and not conditions:
            raise ValueError("given was passed, but this fit is not partial. Leave it out.")
        tables = {"x": as_table("x", x)}
        tables["given"] = tables["x"][..., :0] if given is None else as_table("given", given)
        for (name, table), fitted in zip(tables.items(), (variables, conditions), strict=True):
            if table.shape[-1] != fitted:
                raise ValueError(
                    f"{name} has {table.shape[-1]} columns, but was fitted with {fitted}. "
                    f"Pass a table of shape (samples, {fitted}); a 1-D array is one column."
                )
        require_same_rows(tables, {"x": x, "given": given})
        batches = {name: table.shape[:-2] for name, table in tables.items()}
        batch = checks.common_batch({"the fit": self.batch_shape} | batches)
        entries = math.prod(batch) * tables["x"].shape[-2] * width
        memory.require(entries * self._basis.itemsize, "The result", "Pass fewer rows at a time.")
        return _over_batch(function, predictor, *tables.values())

    def __repr__(self) -> str:
        return describe(self, "eigenvalues explained_x explained_y correlations rank converged")


@program()
def coefficients_of(predictor: Predictor) -> Array:
    basis, loadings, x, y = predictor
    return loadings * y.scale[..., None] @ adjoint(basis / x.scale[..., None])


@program(0)
def _over_batch(function: Callable, predictor: Predictor, x: Array, given: Array) -> Array:
    batches = predictor.batch_shape, x.shape[:-2], given.shape[:-2]
    return map_batch(function, (predictor, x, given), batches)


def _project(predictor: Predictor, x: Array, given: Array) -> Array:
    weights, preprocessing = predictor.basis, predictor.x_preprocessing
    analysed = (x - preprocessing.baseline(given)) / preprocessing.scale[None, :]
    if not xp.iscomplexobj(analysed) or xp.iscomplexobj(weights):
        analysed = analysed.astype(weights.dtype)
    return analysed @ weights.conj()


def predicted(predictor: Predictor, x: Array, given: Array) -> Array:
    departure, y = _project(predictor, x, given) @ predictor.loadings.T, predictor.y_preprocessing
    return (y.baseline(given) + departure * y.scale[None, :]).astype(departure.dtype)
