"""Small labelled data that the tests of `analyze` share."""

import numpy as np
import pandas as pd
import xarray as xr

from tests.helpers import table

LATITUDES, LONGITUDES = [60.0, 30.0, 0.0], [10.0, 20.0]


def dune():
    return table("dune_env")[["A1", "Management"]], table("dune")


def shuffled(frame, seed=0):
    return frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)


def months(count=24, **options):
    return xr.date_range("2001-01-01", periods=count, freq="MS", **options)


def fields(times=None):
    """Five cells of sea and one of land, and pressure on another grid that follows them."""
    times = months() if times is None else times
    rng = np.random.default_rng(0)
    sea = rng.normal(size=(len(times), 3, 2)) * [1, 3] + 15
    air = sea[:, 1:] @ [[1, 0.5], [0, 1]] + rng.normal(size=(len(times), 2, 2)) + 1000
    sea[:, 0, 1] = np.nan
    x = xr.DataArray(sea, {"time": times, "lat": LATITUDES, "lon": LONGITUDES}, name="sst")
    y = xr.DataArray(air, {"time": times, "lat": [-45.0, 5.0], "lon": [15.0, 25.0]}, name="slp")
    return x.assign_attrs(units="K"), y.assign_attrs(units="hPa")


def cells(field):
    """(time, cells) without the land."""
    values = np.asarray(field).reshape(len(field), -1)
    return values[:, ~np.isnan(values).all(0)]


def root_cosines(field):
    weights = np.sqrt(np.cos(np.radians(field.lat))) * xr.ones_like(field).where(field.notnull())
    return cells(weights.transpose(*field.dims))[0]


def signals(index=None):
    """y follows the first two of x's three channels after five steps."""
    rng = np.random.default_rng(0)
    source = rng.normal(size=(2053, 3))
    follower = source[:-5, :2] * [2, -1] + rng.normal(size=(2048, 2)) / 2 + 7
    index = pd.date_range("2020-01-01", periods=2048, freq="10ms") if index is None else index
    return pd.DataFrame(source[5:], index, list("abc")), pd.DataFrame(follower, index, list("uv"))
