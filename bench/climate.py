"""From monthly fields with a season to MCA and to a hindcast, against xarray and xeofs.

The fields are global, in single precision, with a third of x's cells on land. By default xeofs
reduces each block by randomised PCA. That is its faster setting, and the tolerance allows for it.
"""

import functools
import warnings
from typing import Any

import numpy as np

from bench.harness import Case, relative_to_largest

MODES, LAG, FOLDS = 3, 1, 5


def fields(years: int, degrees: int) -> tuple:
    rng, n, shape = np.random.default_rng(0), 12 * years, (180 // degrees, 360 // degrees)
    shared = np.cumsum(rng.normal(size=(n + 6, 8)), 0)
    shared = (shared[6:] - shared[:-6]) * 0.7 ** np.arange(8)
    series = np.column_stack([shared, 5 * np.sin(np.arange(n) * np.pi / 6)]).astype("f4")

    def one() -> np.ndarray:
        values = np.tensordot(series, rng.standard_normal((9, *shape), "f4"), 1)
        values += 15 + rng.standard_normal((n, *shape), "f4")
        return values

    x, y = one(), one()
    x[:, :, : shape[1] // 3] = np.nan
    return x, y


def _labelled(values: np.ndarray) -> Any:
    import xarray as xr

    count, rows, columns = values.shape
    coords = {
        "time": xr.date_range("1950", periods=count, freq="MS"),
        "lat": (np.arange(rows) + 0.5) * 180 / rows - 90,
        "lon": np.arange(columns) * 360 / columns,
    }
    return xr.DataArray(values, coords)


def _analysed(x: np.ndarray, y: np.ndarray, lag: int) -> Any:
    import jaxra

    options: Any = {"remove": "season", "weights": "coslat", "lag": lag}
    return jaxra.analyze(_labelled(x), _labelled(y), "pls", MODES, **options)


def mca(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _analysed(x, y, 0).eigenvalues.values ** 0.5


def hindcast(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _analysed(x, y, LAG).hindcast().rmse.values


def _less(field: Any, training: Any) -> Any:
    normals = training.groupby("time.month").mean(dtype=float)
    return (field.groupby("time.month") - normals).drop_vars("month")


def _fitted(x: Any, y: Any, **options: Any) -> Any:
    import xeofs

    with warnings.catch_warnings(action="ignore"):
        return xeofs.cross.MCA(MODES, use_coslat=True, **options).fit(x, y, "time")


def mca_with_xeofs(x: np.ndarray, y: np.ndarray, **options: Any) -> np.ndarray:
    a, b = _labelled(x), _labelled(y)
    return _fitted(_less(a, a), _less(b, b), **options).data["singular_values"].values


def hindcast_with_xeofs(x: np.ndarray, y: np.ndarray, **options: Any) -> np.ndarray:
    """y is regressed on x's scores, with the same pairs in each fold."""
    a = _labelled(x)[:-LAG]
    b, rows, errors = _labelled(y)[LAG:].assign_coords(time=a.time), np.arange(len(a)), 0
    for test in np.array_split(rows, FOLDS):
        train = rows[(rows < test[0] - LAG) | (rows > test[-1] + LAG)]
        known = [_less(each[train], each[train]) for each in (a, b)]
        model = _fitted(*known, **options)
        scores = model.scores()[0].transpose("time", "mode").values
        slopes = np.tensordot(np.linalg.pinv(scores), known[1].values, 1)
        with warnings.catch_warnings(action="ignore"):
            new = model.transform(X=_less(a[test], a[train])).transpose("time", "mode").values
        errors += ((_less(b[test], b[train]).values - np.tensordot(new, slopes, 1)) ** 2).sum(0)
    return np.sqrt(errors / len(a))


def hindcast_case(years: int = 50, degrees: int = 4) -> Case:
    exact = functools.partial(hindcast_with_xeofs, n_pca_modes="all", solver="full")
    return Case(
        f"Hindcast, {years} years of months at {degrees}°",
        functools.partial(fields, years, degrees),
        hindcast,
        {"xeofs, refitted": hindcast_with_xeofs, "xeofs, all PCs": exact},
        difference=relative_to_largest,
        tolerance=1e-3,
    )


def mca_case(years: int = 70, degrees: int = 1) -> Case:
    data = functools.partial(fields, years, degrees)
    title = f"Anomalies and MCA, {years} years of months at {degrees}°"
    return Case(title, data, mca, {"xeofs": mca_with_xeofs}, tolerance=1e-3)


def global_case(years: int = 70, degrees: int = 1) -> Case:
    return hindcast_case(years, degrees)._replace(peers={"xeofs, refitted": hindcast_with_xeofs})
