"""The jobs of the grid: each through jaxra's interfaces, and by its peers.

A contender imports its libraries and labels the data, and returns the call to be timed.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bench import csd, spod

Call = Callable[[], Any]
Contender = Callable[..., Call]

FOLDS, ALPHA = 10, 0.5


class Job(NamedTuple):
    shapes: dict[str, tuple[int, int, int]]  # Samples, predictors and responses, before any jitter.
    ours: dict[str, Contender]
    peers: dict[str, Contender]


def _fields(*tables: np.ndarray) -> list[Any]:
    import xarray as xr

    return [xr.DataArray(a, {"time": range(len(a)), "cell": range(a.shape[1])}) for a in tables]


def _frames(x: np.ndarray, y: np.ndarray) -> list[Any]:
    import pandas as pd

    return [pd.DataFrame(x).add_prefix("x"), pd.DataFrame(y).add_prefix("y")]


def _centred(table: np.ndarray) -> np.ndarray:
    return (table - table.mean(0)) / (len(table) - 1) ** 0.5


# The answer is a fit's eigenvalues, or for PLS2 its coefficients.


def on_arrays(method: str, field: str, options: dict, x: np.ndarray, y: Any, count: int) -> Call:
    import jaxra

    fit, y = getattr(jaxra, method), y if y.size else None
    return lambda: np.asarray(getattr(fit(jaxra.Moments.from_data(x, y), count, **options), field))


def on_labels(method: str, field: str, options: dict, x: Any, y: Any, count: int) -> Call:
    import jaxra

    is_climate = method in ("pca", "pls", "crpls") and "variant" not in options
    x, y = [*_fields(x, y)[: 1 + bool(y.size)], None][:2] if is_climate else _frames(x, y)
    return lambda: getattr(jaxra.analyze(x, y, method, count, **options), field).to_numpy()


def as_estimator(method: str, field: str, options: dict, x: np.ndarray, y: Any, count: int) -> Call:
    import jaxra.sklearn

    options = {"variant": "svd"} | options if method == "pls" else options
    model = getattr(jaxra.sklearn, method.upper())(count, **options)
    return lambda: getattr(model.fit(x, y), "coef_" if field == "coefficients" else f"{field}_")


def _interfaces(method: str, field: str = "eigenvalues", **options: Any) -> dict[str, Contender]:
    ways = {"arrays": on_arrays, "analyze": on_labels, "sklearn": as_estimator}
    return {
        name: functools.partial(way, method, field, options)
        for name, way in ways.items()
        if (name, method) != ("sklearn", "pca")  # There is no such estimator.
    }


def pca_by_scikit_learn(solver: str, x: np.ndarray, _: np.ndarray, count: int) -> Call:
    from sklearn.decomposition import PCA

    return lambda: PCA(count, svd_solver=solver, random_state=0).fit(x).explained_variance_


def mca_by_xeofs(x: np.ndarray, y: np.ndarray, count: int) -> Call:
    from xeofs.cross import MCA

    warnings.simplefilter("ignore")
    model, fields = MCA(count, use_pca=False, random_state=0), _fields(x, y)
    return lambda: model.fit(*fields, "time").data["singular_values"].values ** 2


def mca_by_arpack(x: np.ndarray, y: np.ndarray, count: int) -> Call:
    from scipy.sparse.linalg import aslinearoperator, svds

    def call() -> np.ndarray:
        a, b = _centred(x), _centred(y)
        is_wide = len(x) < min(x.shape[1], y.shape[1])
        cross = aslinearoperator(a.T) @ aslinearoperator(b) if is_wide else a.T @ b
        return np.sort(svds(cross, count, random_state=0)[1])[::-1] ** 2

    return call


def by_qr(whiten_y: bool, x: np.ndarray, y: np.ndarray, count: int) -> Call:
    """RDA, or CCA, with x's weights."""

    def call() -> np.ndarray:
        (q, r), responses = np.linalg.qr(_centred(x)), _centred(y)
        responses = np.linalg.qr(responses)[0] if whiten_y else responses
        u, s, _ = np.linalg.svd(q.T @ responses, full_matrices=False)
        np.linalg.solve(r, u[:, :count])
        return s[:count] ** 2

    return call


def crpls_by_svd(x: np.ndarray, y: np.ndarray, count: int) -> Call:
    def call() -> np.ndarray:
        u, s, _ = np.linalg.svd(_centred(x), full_matrices=False)
        whitened = (s / np.sqrt(ALPHA + (1 - ALPHA) * s**2))[:, None] * (u.T @ _centred(y))
        return np.linalg.svd(whitened, full_matrices=False)[1][:count] ** 2

    return call


def crpls_by_cca_zoo(x: np.ndarray, y: np.ndarray, count: int) -> Call:
    from cca_zoo.linear import RidgeCCA

    def call() -> np.ndarray:
        v = RidgeCCA(count, shrinkage=[ALPHA, 1]).fit([x, y]).weights_[0]
        latent = _centred(x @ v)
        sizes = ALPHA * (v**2).sum(0) + (1 - ALPHA) * (latent**2).sum(0)
        return ((_centred(y).T @ latent) ** 2).sum(0) / sizes

    return call


def pls2_by_ikpls(algorithm: int, x: np.ndarray, y: np.ndarray, count: int) -> Call:
    from ikpls.numpy import PLS

    return lambda: PLS(algorithm, scale_X=False, scale_Y=False).fit(x, y, count).B[-1].T


# The answer is PRESS, with all the components.


def validation_on_arrays(x: np.ndarray, y: np.ndarray, count: int) -> Call:
    import jaxra

    def call() -> np.ndarray:
        found = jaxra.cross_validate(x, y, count, alphas=np.ones(1), variant="pls2", folds=FOLDS)
        return np.asarray(found.rmse)[0, -1] ** 2 * y.size

    return call


def validation_on_labels(x: np.ndarray, y: np.ndarray, count: int) -> Call:
    from sklearn.model_selection import KFold

    import jaxra

    (x, responses), total = _frames(x, y), y.var(0).sum() * len(y)

    def call() -> np.ndarray:
        result = jaxra.analyze(x, responses, "pls", count, variant="pls2", folds=KFold(FOLDS))
        return (1 - result.held_out.iloc[-1]) * total

    return call


def validation_as_estimator(x: np.ndarray, y: np.ndarray, count: int) -> Call:
    from sklearn.model_selection import cross_val_predict

    import jaxra.sklearn

    return lambda: ((cross_val_predict(jaxra.sklearn.PLS(count), x, y, cv=FOLDS) - y) ** 2).sum()


def validation_by_ikpls(algorithm: int, x: np.ndarray, y: np.ndarray, count: int) -> Call:
    from ikpls.numpy import PLS

    def errors(test: np.ndarray) -> float:
        model = PLS(algorithm, scale_X=False, scale_Y=False, copy=False)
        model.fit(np.delete(x, test, 0), np.delete(y, test, 0), count)
        return ((model.predict(x[test], count) - y[test]) ** 2).sum()

    return lambda: sum(map(errors, np.array_split(np.arange(len(x)), FOLDS)))


# By frequency, the answer is three eigenvalues or the cross-spectral matrix, between the end bins.


def _segment_length(x: np.ndarray) -> int:
    return 256 if len(x) > 2048 else 64


def spod_on_arrays(x: np.ndarray, *_: Any) -> Call:
    import jaxra  # noqa: F401

    return functools.partial(spod.with_jaxra, x, _segment_length(x))


def spod_on_labels(x: np.ndarray, *_: Any) -> Call:
    import jaxra

    options: Any = {
        "by_frequency": True,
        "window": np.hamming(_segment_length(x)),
        "detrend": False,
    }
    [field] = _fields(x - x.mean(0))
    return lambda: jaxra.analyze(field, None, "pca", spod.COMPONENTS, **options).eigenvalues.values


def spod_by_pyspod(x: np.ndarray, *_: Any) -> Call:
    import pyspod.spod.standard  # noqa: F401

    return functools.partial(spod.with_pyspod, x, _segment_length(x))


def csd_on_arrays(x: np.ndarray, *_: Any) -> Call:
    import jaxra  # noqa: F401

    return lambda: csd.with_jaxra(x.T)[1:-1]


def csd_by_scipy(way: Callable[[np.ndarray], np.ndarray], x: np.ndarray, *_: Any) -> Call:
    import scipy.signal  # noqa: F401

    series = x.T.copy()
    return lambda: way(series)[1:-1]


def _each(contender: Callable[..., Call], name: str, *settings: Any) -> dict[str, Contender]:
    return {f"{name} {each}": functools.partial(contender, each) for each in settings}


def _shapes(*sizes: tuple[int, int, int] | None) -> dict[str, tuple[int, int, int]]:
    named = zip(("small", "tall", "wide", "square"), sizes, strict=True)
    return {name: size for name, size in named if size}


JOBS = {
    "pca": Job(
        _shapes((100, 30, 0), (40_000, 150, 0), (400, 15_000, 0), (2500, 2500, 0)),
        _interfaces("pca"),
        _each(pca_by_scikit_learn, "scikit-learn", "arpack", "covariance_eigh", "randomized"),
    ),
    "mca": Job(
        _shapes((60, 200, 150), (20_000, 120, 80), (400, 5000, 3000), (1500, 1500, 1200)),
        _interfaces("pls"),
        {"xeofs": mca_by_xeofs, "ARPACK": mca_by_arpack},
    ),
    "pls2": Job(
        _shapes((70, 500, 1), (40_000, 150, 6), (200, 15_000, 4), (1500, 2500, 5)),
        _interfaces("pls", "coefficients", variant="pls2"),
        _each(pls2_by_ikpls, "ikpls", 1, 2),
    ),
    "rda": Job(
        _shapes((50, 12, 40), (8000, 40, 300), (300, 30, 8000), (2000, 600, 600)),
        _interfaces("rda"),
        {"NumPy's QR": functools.partial(by_qr, False)},
    ),
    "cr-pls": Job(
        _shapes((60, 40, 30), (15_000, 100, 150), (300, 4000, 2500), (1000, 800, 700)),
        _interfaces("crpls", alpha=ALPHA),
        {"NumPy's SVD": crpls_by_svd, "cca-zoo": crpls_by_cca_zoo},
    ),
    "cca": Job(
        _shapes((100, 15, 12), (20_000, 80, 60), None, (2500, 500, 400)),
        _interfaces("cca"),
        {"NumPy's QR": functools.partial(by_qr, True)},
    ),
    "validation": Job(
        _shapes((70, 500, 1), (15_000, 100, 3), (200, 6000, 1), (1000, 1000, 2)),
        {
            "arrays": validation_on_arrays,
            "analyze": validation_on_labels,
            "sklearn": validation_as_estimator,
        },
        _each(validation_by_ikpls, "ikpls", 1, 2),
    ),
    "spod": Job(
        _shapes((1000, 12, 0), (30_000, 40, 0), (1200, 8000, 0), (3500, 2500, 0)),
        {"arrays": spod_on_arrays, "analyze": spod_on_labels},
        {"PySPOD": spod_by_pyspod},
    ),
    "csd": Job(
        _shapes((3000, 4, 0), (200_000, 12, 0), (4000, 120, 0), None),
        {"arrays": csd_on_arrays},
        {
            "SciPy at once": functools.partial(csd_by_scipy, csd.scipy_at_once),
            "SciPy by rows": functools.partial(csd_by_scipy, csd.scipy_by_rows),
        },
    ),
}
