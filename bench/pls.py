"""PLS-SVD and CR-PLS of two fields against xeofs, and PLS2 against scikit-learn and ikpls."""

import functools
import warnings
from typing import Any

import numpy as np

from bench.harness import Case, relative_to_largest

COMPONENTS = 10
SIGNALS = 30


def tables(samples: int, *widths: int) -> tuple[np.ndarray, ...]:
    """Shared signals of falling strength, in noise."""
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(samples, SIGNALS)) * 0.8 ** np.arange(SIGNALS)
    return tuple(
        signals @ rng.normal(size=(SIGNALS, width)) + 0.3 * rng.normal(size=(samples, width))
        for width in widths
    )


def fields_with_jaxra(alpha: float, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    import jaxra

    fit = jaxra.crpls(jaxra.Moments.from_data(x, y), COMPONENTS, alpha=alpha)
    return np.sqrt(fit.eigenvalues.block_until_ready())


def fields_with_xeofs(alpha: float, options: dict[str, Any], x: np.ndarray, y: np.ndarray) -> Any:
    """By default it keeps 99.9 % of each field's variance, which leaves errors of 3e-6."""
    import xarray as xr
    from xeofs.cross import CPCCA, MCA

    fields = (xr.DataArray(a, {"time": range(len(a)), "cell": range(a.shape[1])}) for a in (x, y))
    kind = MCA if alpha == 1 else functools.partial(CPCCA, alpha=[alpha, 1])
    with warnings.catch_warnings(action="ignore"):
        return (
            kind(COMPONENTS, random_state=0, **options)
            .fit(*fields, "time")
            .data["singular_values"]
            .values
        )


def whitening_difference(data: tuple, ours: np.ndarray, theirs: np.ndarray) -> float:
    """CPCCA takes a power of Sxx where CR-PLS adds a ridge, so each has its own equation."""
    (_, sx, wx), y = np.linalg.svd((data[0] - data[0].mean(0)).T, False), data[1] - data[1].mean(0)
    divisor = len(y) - 1
    variances, cross = sx[:-1, None] ** 2 / divisor, sx[:-1, None] * (wx[:-1] @ y) / divisor
    ridge, power = (
        np.linalg.svdvals(cross * scale)[:COMPONENTS]
        for scale in ((0.5 + 0.5 * variances) ** -0.5, variances**-0.25)
    )
    # xeofs whitens by a covariance with another divisor, which is one factor for all.
    return max(abs(ours / ridge - 1).max(), np.ptp(theirs / power))


def fields_case(alpha: float = 1, samples: int = 1000, variables: int = 10_000) -> Case:
    name, peer = ("PLS-SVD", "MCA") if alpha == 1 else ("CR-PLS", "CPCCA")
    settings = {"all PCs": {"n_pca_modes": "all"}} | (
        {"no PCA": {"use_pca": False}} if alpha == 1 else {}
    )
    case = Case(
        f"{name}, {samples:,} samples × {variables:,} a side",
        functools.partial(tables, samples, variables, variables),
        functools.partial(fields_with_jaxra, alpha),
        {
            f"xeofs {peer}, {k}": functools.partial(fields_with_xeofs, alpha, v)
            for k, v in settings.items()
        },
        flops=2 * samples * variables * min(samples, variables),
    )
    return case if alpha == 1 else case._replace(difference=whitening_difference)


def pls2_with_jaxra(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    import jaxra

    fit = jaxra.pls(jaxra.Moments.from_data(x, y), COMPONENTS, variant="pls2")
    return np.asarray(fit.coefficients)


def pls2_with_scikit_learn(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its default tolerance leaves errors of 1e-4 or so, and this one of under 1e-8."""
    from sklearn.cross_decomposition import PLSRegression

    return PLSRegression(COMPONENTS, scale=False, tol=1e-17, max_iter=10_000).fit(x, y).coef_


def pls2_with_ikpls(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its second algorithm forms XᵀX, which suits tall data alone."""
    from ikpls.numpy import PLS

    model = PLS(2 if len(x) > x.shape[1] else 1, scale_X=False, scale_Y=False)
    return model.fit(x, y, COMPONENTS).B[-1].T


def pls2_case(samples: int = 50_000, predictors: int = 200, responses: int = 10) -> Case:
    return Case(
        f"PLS2, {samples:,} samples × {predictors:,} and {responses}",
        functools.partial(tables, samples, predictors, responses),
        pls2_with_jaxra,
        {"scikit-learn": pls2_with_scikit_learn, "ikpls": pls2_with_ikpls},
        flops=samples * predictors * (2 * responses + 4 * COMPONENTS),
        difference=relative_to_largest,
    )
