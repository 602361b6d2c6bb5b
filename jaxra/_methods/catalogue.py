"""Every method by name, with what `analyze` and `bootstrap` need to know of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._methods.cca import cca
from jaxra._methods.components import most_components
from jaxra._methods.continuum import crpls, pls, rda, regression
from jaxra._methods.covariances import rotated_mca
from jaxra._methods.neural.rda import neural_rda
from jaxra._methods.pca import pca
from jaxra._methods.sparse.pca import sparse_pca
from jaxra._methods.varimax import varimax


class Method(NamedTuple):
    function: Callable[..., Any]  # (moments, n_components, *, options). `analyze` passes those on.
    title: str
    axis: str  # What diagrams call its components.
    needs_y: bool = True  # If not, x alone chooses the components.
    alpha: float | None = None  # Its place between RDA and PLS, if it has a fixed one.
    inverts: str = ""  # The blocks in which it can fit any direction, however weak.
    bounds_share: bool = False  # Whether the bootstrap's interval for its share covers the truth.
    is_costly: bool = False  # Whether it is too slow for leave-one-out cross-validation.
    adapter: Callable[..., Fit] | None = None  # to that signature, if `function` has another
    of_profiles: bool = False  # Whether it is of each row's shares, in the χ² metric.
    without_y: "Method | None" = None  # What it is for one table, if that is another method.

    def fit(self, moments: Moments, n_components: int, **options: Any) -> Fit:
        return (self.adapter or self.function)(moments, n_components, **options)

    def most_components(self, n_x: int, n_y: int, options: dict[str, Any]) -> int:
        return most_components(n_x, n_y if self.needs_y else None, options.get("variant", "svd"))


def _regression(moments: Moments, _: int) -> Fit:
    return regression(moments)


def _neural_rda(moments: Moments, count: int, **options: Any) -> Fit:
    """Without its options it is the RDA that it converges to, which folds and surrogates get."""
    return neural_rda(moments, None, count, **options)[0] if options else rda(moments, count)


_LIKE_RDA: dict[str, Any] = {"alpha": 0, "inverts": "x", "bounds_share": True}
_LIKE_PCA: dict[str, Any] = {"needs_y": False, "bounds_share": True}

METHODS = {
    "rda": Method(rda, "RDA", "RDA", **_LIKE_RDA),
    "pls": Method(pls, "PLS", "PLS", alpha=1),
    "crpls": Method(crpls, "CR-PLS", "CR-PLS"),
    "cca": Method(cca, "Canonical correlation analysis", "CCA", inverts="xy", bounds_share=True),
    "regression": Method(regression, "Regression", "RDA", adapter=_regression, **_LIKE_RDA),
    "neural_rda": Method(neural_rda, "Neural RDA", "RDA", adapter=_neural_rda, **_LIKE_RDA),
    "correspondence": Method(
        rda,
        "Canonical correspondence analysis",
        "CCA",
        of_profiles=True,
        without_y=Method(pca, "Correspondence analysis", "CA", of_profiles=True, needs_y=False),
        alpha=0,
        inverts="x",
    ),
    "pca": Method(pca, "PCA", "PC", **_LIKE_PCA),
    "sparse_pca": Method(sparse_pca, "Sparse PCA", "SPC", is_costly=True, **_LIKE_PCA),
    "varimax": Method(varimax, "Varimax PCA", "RPC", is_costly=True, **_LIKE_PCA),
    # Its first components are not those of a smaller fit, so it takes no shortcut of PLS's.
    "rotated_mca": Method(
        rotated_mca, "Rotated MCA", "RMCA", alpha=1, is_costly=True, adapter=rotated_mca
    ),
}
