"""Times and coordinates as files keep them: read rightly, or refused with the cause."""

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxra
from tests.helpers import assert_close, assert_relative
from tests.labelled import fields, months

VALUES = np.random.default_rng(0).normal(size=120)
DATES = months(120)


def series(index, values=VALUES, name="x"):
    return pd.Series(values[: len(index)], index, name=name)


def pairs(x, y, **options):
    """How many there are, all of which must hold the same value."""
    result = jaxra.analyze(x, y, "rda", **options)
    assert_close(result.explained_y, [1])
    return len(result.transform())


def levels(*arrays, names):
    return pd.MultiIndex.from_arrays(arrays, names=names)


MONTHLY = {
    "floats": pd.Index(DATES.year * 100.0 + DATES.month, name="date"),
    "numbers": levels(DATES.year, DATES.month, names=["year", "month"]),
    "month first": levels(DATES.month, DATES.year, names=["MON", "YR"]),
    "names": levels(DATES.year, DATES.strftime("%B"), names=["Year", None]),
    "Arrow": DATES.astype("timestamp[ms][pyarrow]"),
}


@pytest.mark.parametrize("form", MONTHLY)
def test_months_in_any_form_are_one_series(form):
    x, later = series(MONTHLY[form]), np.roll(VALUES, 1)
    assert pairs(x, series(MONTHLY[form], later), lag=1) == 119
    assert pairs(x, series(DATES)) == 120
    found, expected = (
        jaxra.analyze(series(index), series(index, later), "rda")
        for index in (MONTHLY[form], DATES)
    )
    assert_close(found.test().statistic, expected.test().statistic)
    assert_close(found.held_out, expected.held_out)


def test_a_lag_pairs_summer_with_autumn():
    x, y = series(DATES), series(DATES, np.roll(VALUES, 3))
    summer, autumn = x[DATES.month.isin([6, 7, 8])], y[DATES.month.isin([9, 10, 11])]
    assert pairs(summer, autumn, lag=3) == 30
    with pytest.raises(ValueError, match=r'2010-08-01.*rows="common"'):
        pairs(summer, autumn[:-1], lag=3)
    assert pairs(summer, autumn[:-1], lag=3, rows="common") == 29


@pytest.mark.parametrize(
    "labels",
    [
        DATES.astype(str),
        DATES.astype(object),
        pd.Index(range(120), name="day"),
        pd.RangeIndex(1900, 2020),
    ],
)
def test_a_row_of_totals_is_no_time(labels):
    x = series(labels.append(pd.Index(["Total"], name=labels.name)), np.append(VALUES, 9))
    with pytest.raises(ValueError, match="times, apart from 'Total'"):
        jaxra.analyze(x, x, "rda")


def test_days_in_two_zones_are_matched_by_date_or_by_instant_or_refused():
    def days(zone):
        return pd.date_range("2020-02-01", periods=120, tz=zone)

    assert pairs(series(days("Europe/London")), series(days("UTC"))) == 120
    assert pairs(series(days("Pacific/Honolulu")), series(days("Pacific/Kiritimati"))) == 120
    assert pairs(series(days("Asia/Tokyo")), series(days("Asia/Tokyo").tz_convert("UTC"))) == 120
    with pytest.raises(ValueError, match="unclear which days belong together"):
        pairs(series(days("Asia/Tokyo")), series(days("Asia/Tokyo").tz_convert(None)))


def raw(units, dim="n"):
    return xr.DataArray(VALUES[:, None], {dim: (dim, np.arange(120), {"units": units})}, [dim, "k"])


def test_raw_times_are_times_and_need_one_origin():
    x = raw("months since 1882-01-01")
    assert pairs(x, raw("months since 1882-1-1 00:00:00")) == 120
    assert jaxra.analyze(x, x**2, "rda").test().scheme == "shift"
    with pytest.raises(ValueError, match="raw numbers in different units"):
        pairs(x, raw("months since 1899-01-01"), rows="common")


def test_means_that_are_stamped_at_their_ends_meet_the_right_months():
    ends = DATES + pd.offsets.MonthBegin()
    time = {"time": ("time", ends, {"bounds": "time_bnds"})}
    bounds = ("time", "side"), np.column_stack([DATES, ends])
    model = xr.Dataset({"tas": ("time", VALUES), "time_bnds": bounds}, time)
    observed = series(DATES + pd.Timedelta(days=14))
    assert pairs(model, observed) == pairs(model, model.tas) == pairs(model, series(DATES)) == 120
    for x, y in [(model, model.tas[5:]), (model.tas, observed)]:
        with pytest.raises(ValueError, match="has no time bounds"):
            pairs(x, y, rows="common")


def test_a_dataset_s_dates_are_not_data():
    x, _ = fields()
    dataset = x.to_dataset().assign(date=("time", MONTHLY["floats"][:24]), datesec=x.time.dt.day)
    assert list(jaxra.analyze(dataset, method="pca").x_patterns) == ["sst"]


@pytest.mark.parametrize(
    "attributes", [{"standard_name": "latitude"}, {"units": "degree_N"}, {"units": "degreesN"}]
)
def test_a_described_latitude_goes_before_a_row_number(attributes):
    x, _ = fields()
    numbered = x.assign_coords(lat=[0, 1, 2], phi=("lat", x.lat.values, attributes))
    found, expected = (jaxra.analyze(a, method="pca", weights="coslat") for a in (numbered, x))
    assert_relative(found.eigenvalues, expected.eigenvalues, 1e-10)


def test_functions_of_arrays_refuse_what_labels_contradict():
    field, x, key = fields()[1], series(DATES), jax.random.key(0)
    for call in [
        jaxra.Moments.from_data,
        lambda a: jaxra.welch(a, segment_length=2),
        lambda a: jaxra.bootstrap(a, None, 1, "pca", key=key),
    ]:
        with pytest.raises(ValueError, match="'lat' would be read as its samples"):
            call(field)
    assert jaxra.Moments.from_data(field.transpose("lat", "time", "lon")).batch_shape == (2,)
    for call in [
        jaxra.Moments.from_data,
        lambda a, b: jaxra.welch(a, b, segment_length=8),
        lambda a, b: jaxra.Moments.from_chunks([(a, b)]),
        lambda a, b: jaxra.partition_variation([a, a.to_numpy() ** 2], b),
    ]:
        with pytest.raises(ValueError, match="different indexes"):
            call(x[1:], x[:-1])
    with pytest.raises(ValueError, match="matched by label"):
        jaxra.partition_variation([x[1:], x[1:] ** 2], x[:-1])


@pytest.mark.parametrize("later", [1.4, 1.05])
def test_welch_refuses_a_change_of_rate_but_not_rounded_labels(later):
    with pytest.raises(ValueError, match="uneven steps"):
        jaxra.welch(series(np.cumsum(np.repeat([1, later], 60))), segment_length=16)
    for labels in (DATES, np.round(np.arange(120) / 256, 3)):
        assert jaxra.welch(series(labels), segment_length=16).batch_shape == (9,)
