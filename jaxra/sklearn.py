"""Estimators for scikit-learn's pipelines and searches. They need the extra `jaxra[sklearn]`.

Unlike scikit-learn's own, they do not scale the columns unless `standardize` says so, and
`transform` gives latent variables of unit variance.
"""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxra import _extras
from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.precision import Widened, column_types
from jaxra._engine import host_entry
from jaxra._methods.cca import cca
from jaxra._methods.components import most_components
from jaxra._methods.continuum import crpls, pls, rda
from jaxra._methods.solver import Variant
from jaxra._methods.sparse.pca import MAX_ITERATIONS, sparse_pca

_extras.require("sklearn", "sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

__all__ = ["CCA", "CRPLS", "PLS", "RDA", "SparsePCA"]

Standardize = bool | Literal["x", "y"]

USUAL_COMPONENTS = 2
FLOATS = [np.float64, np.float32]  # Rank is judged by the precision that the data came in.
AS_FLOATS = {"dtype": FLOATS, "ensure_all_finite": False}  # jaxra checks that, and faster.

_predict, _transform = host_entry(Fit.predict), host_entry(Fit.transform)


def _as_it_came(value: Any, checked: np.ndarray) -> Widened:
    return Widened(checked, column_types(value, getattr(value, "dtype", checked.dtype)))


class _Transformer(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, base.BaseEstimator):
    n_components: int | None
    fit_: Fit

    def transform(self, X: ArrayLike, y: None = None) -> np.ndarray:
        """The latent variables of X."""
        table = self._read(X)
        return _transform(self.fit_, table)

    def _read(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **AS_FLOATS)

    def _count(self, most: int) -> int:
        return min(USUAL_COMPONENTS, most) if self.n_components is None else self.n_components

    def _keep(self, fit: Fit) -> Self:
        self.fit_ = fit
        for name in ("eigenvalues", "x_weights", "x_patterns", "explained_x"):
            setattr(self, f"{name}_", getattr(self.fit_, name))
        self._n_features_out = len(fit.eigenvalues)
        return self


class _Regressor(base.MultiOutputMixin, base.RegressorMixin, _Transformer):
    standardize: Standardize
    x_rank: int | None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to (samples, features) X, and to y with one response or several."""
        options = {"multi_output": True, "y_numeric": True, "ensure_min_samples": 2}
        table, checked = validate_data(self, X, y, **AS_FLOATS, **options)
        checked = np.asarray(check_array(checked, ensure_2d=False, dtype=FLOATS, input_name="y"))
        self._keep(self._fit(_as_it_came(X, table), _as_it_came(y, checked)))
        for name in ("y_weights", "y_patterns", "explained_y", "correlations"):
            setattr(self, f"{name}_", getattr(self.fit_, name))
        self._one_response = checked.ndim == 1
        return self

    @host_entry
    def _fit(self, table: Any, y: Any) -> Fit:
        moments = Moments.from_data(table, y, standardize=self.standardize)
        widths = moments.x.n_variables, y.values.size // len(y.values)
        most = most_components(*widths, getattr(self, "variant", "svd"))
        ranks = self.x_rank, getattr(self, "y_rank", None)
        return self._method(moments.truncated(*ranks), self._count(most))

    def _method(self, moments: Moments, count: int) -> Fit:
        raise NotImplementedError

    def predict(self, X: ArrayLike) -> np.ndarray:
        """In y's own units."""
        table = self._read(X)
        predicted = _predict(self.fit_, table)
        return predicted[:, 0] if self._one_response else predicted

    @property
    def coef_(self) -> np.ndarray:
        """Of shape (responses, features), so that the prediction is X @ coef_.T + intercept_."""
        return np.array(self.fit_.coefficients)

    @property
    def intercept_(self) -> np.ndarray:
        """One for each response."""
        return _predict(self.fit_, np.zeros((1, self.n_features_in_)))[0]


class RDA(_Regressor):
    """Redundancy analysis, as `jaxra.rda`.

    Parameters
    ----------
    n_components
        By default 2, or 1 if there can be no more.
    standardize, x_rank
        As in `Moments.from_data` and `Moments.truncated`.

    Attributes
    ----------
    fit_
        The `Fit`. Its weights, patterns, shares, eigenvalues and correlations are also attributes,
        such as `x_weights_`.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        standardize: Standardize = False,
        x_rank: int | None = None,
    ) -> None:
        self.n_components, self.standardize, self.x_rank = n_components, standardize, x_rank

    def _method(self, moments: Moments, count: int) -> Fit:
        return rda(moments, count)


class PLS(_Regressor):
    """Partial least squares, as `jaxra.pls`, with the parameters and attributes of `RDA`.

    The default variant is scikit-learn's `PLSRegression`, whose `scale=True` is `standardize=True`.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        variant: Variant = "pls2",
        standardize: Standardize = False,
        x_rank: int | None = None,
    ) -> None:
        self.n_components, self.standardize, self.x_rank = n_components, standardize, x_rank
        self.variant = variant

    def _method(self, moments: Moments, count: int) -> Fit:
        return pls(moments, count, variant=self.variant)


class CRPLS(_Regressor):
    """From RDA at `alpha=0` to PLS at 1, as `jaxra.crpls`, with the attributes of `RDA`."""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 0.5,
        variant: Variant = "svd",
        relative: bool = False,
        penalty: Any = None,
        standardize: Standardize = False,
        x_rank: int | None = None,
    ) -> None:
        self.n_components, self.standardize, self.x_rank = n_components, standardize, x_rank
        self.alpha, self.variant, self.relative, self.penalty = alpha, variant, relative, penalty

    def _method(self, moments: Moments, count: int) -> Fit:
        options = {"variant": self.variant, "relative": self.relative, "penalty": self.penalty}
        return crpls(
            moments,
            count,
            alpha=checks.single("alpha", checks.fraction("alpha", self.alpha)),
            **options,
        )


class CCA(_Regressor):
    """Canonical correlation analysis, as `jaxra.cca`, with the parameters and attributes of `RDA`.

    `transform` gives X's latent variables alone, so that it can be a step of a pipeline.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        standardize: Standardize = False,
        x_rank: int | None = None,
        y_rank: int | None = None,
    ) -> None:
        self.n_components, self.standardize, self.x_rank = n_components, standardize, x_rank
        self.y_rank = y_rank

    def _method(self, moments: Moments, count: int) -> Fit:
        return cca(moments, count)


class SparsePCA(_Transformer):
    """Principal components that use few features, as `jaxra.sparse_pca`.

    With neither `l1` nor `n_nonzero`, each component uses half of them.

    Attributes
    ----------
    components_
        The weights, of shape (components, features).
    fit_
        The `SparseFit`.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        l1: Any = None,
        n_nonzero: Any = None,
        ridge: float | None = None,
        standardize: bool = False,
        max_iterations: int = MAX_ITERATIONS,
    ) -> None:
        self.n_components, self.standardize = n_components, standardize
        self.l1, self.n_nonzero, self.ridge = l1, n_nonzero, ridge
        self.max_iterations = max_iterations

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to (samples, features) X."""
        table = validate_data(self, X, dtype=FLOATS, ensure_min_samples=2)
        self._keep(self._fit(_as_it_came(X, table)))
        self.components_ = self.fit_.x_weights.T
        return self

    @host_entry
    def _fit(self, table: Any) -> Fit:
        moments, width = (
            Moments.from_data(table, standardize=self.standardize),
            table.values.shape[1],
        )
        half = -(-width // 2) if self.l1 is None and self.n_nonzero is None else self.n_nonzero
        options = {"l1": self.l1, "ridge": self.ridge, "max_iterations": self.max_iterations}
        return sparse_pca(moments, self._count(width), n_nonzero=half, **options)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The features that regression on these latent variables predicts."""
        check_is_fitted(self)
        fit, latent = self.fit_, check_array(X)
        # The latent variables are correlated, and this is their covariance.
        covariance = fit._score_weights.T @ fit.x_patterns
        slopes = np.linalg.lstsq(covariance, fit.x_patterns.T)[0]
        return fit._x_preprocessing.mean + latent @ slopes * fit._x_preprocessing.scale
