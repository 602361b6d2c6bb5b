"""Estimators for scikit-learn's pipelines and searches. They need the extra `jaxra[sklearn]`.

Unlike scikit-learn's own, they do not scale the columns unless `standardize` says so, and
`transform` gives latent variables of unit variance. Weights, loadings and scores are as its own.
"""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxra import _extras
from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.precision import Widened, column_types
from jaxra._core.weighting import frequencies
from jaxra._engine import host_entry
from jaxra._labels.reading import habits
from jaxra._methods import bilinear
from jaxra._methods.cca import cca
from jaxra._methods.components import most_components
from jaxra._methods.continuum import crpls, pls, rda
from jaxra._methods.solver import Variant
from jaxra._methods.sparse.pca import MAX_ITERATIONS, sparse_pca

_extras.require("sklearn", "sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

__all__ = ["CCA", "CRPLS", "PLS", "PLSDA", "RDA", "SparsePCA"]

Standardize = bool | Literal["x", "y"]

USUAL_COMPONENTS = 2
FLOATS = [np.float64, np.float32]  # Rank is judged by the precision that the data came in.
AS_FLOATS = {"dtype": FLOATS, "ensure_all_finite": False}  # jaxra checks that, and faster.

_predict, _transform = host_entry(Fit.predict), host_entry(Fit.transform)
_frequencies = host_entry(frequencies)


def _as_it_came(value: Any, checked: np.ndarray) -> Widened:
    return Widened(checked, column_types(value, getattr(value, "dtype", checked.dtype)))


class _Transformer(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, base.BaseEstimator):
    n_components: int | None
    fit_: Fit

    def __new__(cls, *args: Any, **options: Any) -> Self:
        if "scale" in options:
            raise TypeError(f"{cls.__qualname__} has no scale. {habits.OPTIONS['scale']}")
        return super().__new__(cls)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """The features that regression on these latent variables predicts."""
        check_is_fitted(self)
        model = bilinear.Bilinear.of(self.fit_)
        mean, scale, *_ = model.predictor.x_preprocessing
        return (
            mean
            + (self._scores(X, "X") * self._signs) @ model.precision @ model.x_patterns.T * scale
        )

    def _scores(self, value: ArrayLike, name: str) -> np.ndarray:
        table = check_array(value, input_name=name)
        if table.shape[1] != self._n_features_out:
            raise ValueError(
                f"{name} has {table.shape[1]} columns. Pass the {self._n_features_out} latent "
                "variables that transform gives."
            )
        return table

    def _latent(self, X: ArrayLike) -> np.ndarray:
        table = self._read(X)
        return _transform(self.fit_, table) * self._signs

    def _read(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **AS_FLOATS)

    def _count(self, most: int) -> int:
        return min(USUAL_COMPONENTS, most) if self.n_components is None else self.n_components

    def _keep(self, fit: Fit, signs: np.ndarray) -> None:
        self.fit_, self._signs, self._n_features_out = fit, signs[None, :], len(signs)
        self.eigenvalues_, self.explained_x_ = fit.eigenvalues, fit.explained_x

    @property
    def x_patterns_(self) -> Any:
        """Each feature's covariance with each latent variable."""
        return self.fit_.x_patterns * self._signs


class _TwoBlocks(_Transformer):
    standardize: Standardize
    x_rank: int | None

    def _fit_tables(self, x: Widened, y: Widened, sample_weight: Any) -> None:
        fit = self._fit(x, y, weights := _as_array(sample_weight))
        model, variant = bilinear.Bilinear.of(fit), self._variant
        factors = model.factors(deflates=variant != "svd")
        signs = self._signs_for(factors.weights)
        self._keep(fit, signs)
        self.explained_y_, self.correlations_ = fit.explained_y, fit.correlations

        factors = bilinear.Factors._make(
            [*(part * self._signs for part in factors[:-1]), factors.spreads]
        )
        self.x_weights_, self.x_rotations_, self.x_loadings_, self.y_loadings_, _ = factors
        mean, scale, *_ = model.predictor.x_preprocessing
        rotations = factors.rotations / scale[:, None]
        self.x_scores_ = x.values @ rotations - mean @ rotations

        responses, own = self._responses(y.values), fit.y_weights * signs
        self.y_weights_, self.y_scores_ = bilinear.y_side(
            factors, own, responses, self.x_scores_, variant
        )
        counts = np.ones(len(responses)) if weights is None else _frequencies(weights * 1.0)
        if variant == "w2a":  # y has a model of its own, on its own scores.
            scores = self.y_scores_ * counts[:, None]
            self.y_loadings_ = responses.T @ scores @ np.linalg.pinv(self.y_scores_.T @ scores)
        self.y_rotations_ = self.y_weights_
        if variant != "svd":
            self.y_rotations_ = self.y_weights_ @ np.linalg.pinv(
                self.y_loadings_.T @ self.y_weights_
            )
        variances = counts @ (responses @ self.y_rotations_) ** 2 / (counts.sum() - 1)
        self._y_spreads = np.sqrt(np.where(variances > 0, variances, 1))

    @property
    def _variant(self) -> str:
        """How scikit-learn's estimator of this kind deflates the blocks."""
        return getattr(self, "variant", "svd")

    def _signs_for(self, weights: np.ndarray) -> np.ndarray:
        return np.ones(weights.shape[1])

    def _responses(self, y: np.ndarray) -> np.ndarray:
        preprocessing = self.fit_._y_preprocessing
        return bilinear.as_analysed(preprocessing, y.reshape(len(y), -1), None)

    @host_entry
    def _fit(self, table: Any, y: Any, sample_weight: Any) -> Fit:
        moments = Moments.from_data(
            table, y, standardize=self.standardize, sample_weight=sample_weight
        )
        widths = moments.x.n_variables, y.values.size // len(y.values)
        most = most_components(*widths, self._variant)
        ranks = self.x_rank, getattr(self, "y_rank", None)
        return self._method(moments.truncated(*ranks), self._count(most))

    def _method(self, moments: Moments, count: int) -> Fit:
        raise NotImplementedError

    def _predicted(self, X: ArrayLike, n_components: int | None) -> np.ndarray:
        table = self._read(X)
        return _predict(self.fit_, table, n_components=n_components)

    @property
    def y_patterns_(self) -> Any:
        """Each response's covariance with each latent variable of X."""
        return self.fit_.y_patterns * self._signs

    @property
    def coef_(self) -> np.ndarray:
        """Of shape (responses, features), so that the prediction is X @ coef_.T + intercept_."""
        return np.array(self.fit_.coefficients)

    @property
    def intercept_(self) -> np.ndarray:
        """One for each response."""
        return np.array(self.fit_.intercept)


class _Regressor(base.MultiOutputMixin, base.RegressorMixin, _TwoBlocks):
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to (samples, features) X, and to y with one response or several."""
        options = {"multi_output": True, "y_numeric": True, "ensure_min_samples": 2}
        table, checked = validate_data(self, X, y, **AS_FLOATS, **options)
        checked = np.asarray(check_array(checked, ensure_2d=False, dtype=FLOATS, input_name="y"))
        self._fit_tables(_as_it_came(X, table), _as_it_came(y, checked), sample_weight)
        self._one_response = checked.ndim == 1
        return self

    def predict(self, X: ArrayLike, *, n_components: int | None = None) -> np.ndarray:
        """In y's own units, from all the components or the first so many."""
        predicted = self._predicted(X, n_components)
        return predicted[:, 0] if self._one_response else predicted

    def transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Any:
        """The latent variables of X, or with y those of both, at unit variance."""
        latent = self._latent(X)
        if y is None:
            return latent
        table = check_array(y, ensure_2d=False, dtype=FLOATS, input_name="y")
        if table.size != len(latent) * len(self.y_weights_):
            raise ValueError(
                f"y has shape {table.shape}, and needs {len(latent)} rows of "
                f"{len(self.y_weights_)} responses."
            )
        return latent, self._responses(table) @ self.y_rotations_ / self._y_spreads

    def inverse_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Any:
        """X, or with y both blocks, rebuilt from the latent variables that `transform` gives."""
        features = super().inverse_transform(X)
        if y is None:
            return features
        mean, scale, *_ = self.fit_._y_preprocessing
        loadings = self.y_weights_ if self._variant == "svd" else self.y_loadings_
        return features, mean + (self._scores(y, "y") * self._y_spreads) @ loadings.T * scale


def _as_array(sample_weight: Any) -> np.ndarray | None:
    return None if sample_weight is None else np.asarray(sample_weight)


def _largest_positive(_: Any, weights: np.ndarray) -> np.ndarray:
    """scikit-learn's rule for the signs."""
    return np.where(weights.max(0) < -weights.min(0), -1.0, 1.0)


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
        The `Fit`. Its patterns, shares, eigenvalues and correlations are also attributes, such as
        `x_patterns_`.
    x_weights_, x_rotations_, x_loadings_, x_scores_
        As in scikit-learn, and the same for y. The weights are for the deflated blocks, and the
        rotations for the blocks themselves. RDA deflates neither.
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

    _signs_for = _largest_positive


class PLSDA(base.ClassifierMixin, _TwoBlocks):
    """PLS discriminant analysis: `PLS` of the classes' indicators, of which the highest wins."""

    variant = "pls2"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        standardize: Standardize = False,
        x_rank: int | None = None,
    ) -> None:
        self.n_components, self.standardize, self.x_rank = n_components, standardize, x_rank

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to (samples, features) X, and to each sample's class."""
        table, labels = validate_data(self, X, y, **AS_FLOATS, ensure_min_samples=2)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has one class, and needs two or more.")
        indicators = np.eye(len(self.classes_))[codes]
        self._fit_tables(_as_it_came(X, table), _as_it_came(None, indicators), sample_weight)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The latent variables of X, at unit variance."""
        return self._latent(X)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The predicted indicators or, for two classes, the second's less the first's."""
        found = self._predicted(X, None)
        return found[:, 1] - found[:, 0] if len(self.classes_) == 2 else found

    def predict(self, X: ArrayLike, *, n_components: int | None = None) -> np.ndarray:
        """Each sample's class, from all the components or the first so many."""
        best = self._predicted(X, n_components).argmax(1)
        return self.classes_[best]

    def _method(self, moments: Moments, count: int) -> Fit:
        return pls(moments, count, variant="pls2")

    _signs_for = _largest_positive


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

    `fit_transform` gives X's latent variables alone, so that it can be a step of a pipeline.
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

    _variant, _signs_for = "w2a", _largest_positive


# scikit-learn's checks take any class of this name for their own, which cannot be in a pipeline.
CCA.__name__ = "Cca"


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

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to (samples, features) X."""
        table = validate_data(self, X, dtype=FLOATS, ensure_min_samples=2)
        fit = self._fit(_as_it_came(X, table), _as_array(sample_weight))
        self._keep(fit, np.ones(len(fit.eigenvalues)))
        self.x_weights_, self.components_ = fit.x_weights, fit.x_weights.T
        return self

    def transform(self, X: ArrayLike, y: None = None) -> np.ndarray:
        """The latent variables of X, at unit variance."""
        return self._latent(X)

    @host_entry
    def _fit(self, table: Any, sample_weight: Any) -> Fit:
        moments = Moments.from_data(
            table, standardize=self.standardize, sample_weight=sample_weight
        )
        width = table.values.shape[1]
        half = -(-width // 2) if self.l1 is None and self.n_nonzero is None else self.n_nonzero
        options = {"l1": self.l1, "ridge": self.ridge, "max_iterations": self.max_iterations}
        return sparse_pca(moments, self._count(width), n_nonzero=half, **options)
