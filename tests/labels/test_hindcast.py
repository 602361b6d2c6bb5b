"""Anomalies, pairing and the hindcast, against the same done by hand."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import jaxra
from jaxra._labels.fitting import compression

BOTH = ["season", "trend"]


def field(values, time, name):
    lat, lon = (np.arange(n) * 10.0 for n in values.shape[1:])
    coords = {"time": time, "lat": lat, "lon": lon}
    return xr.DataArray(values, coords, name=name, attrs={"units": "K"})


def fields(years=20, link=1.0, seed=0, shape=(4, 5), **calendar):
    """y follows a red signal in x by two months. Both have a season and a trend."""
    rng, n = np.random.default_rng(seed), 12 * years
    time = xr.date_range("1980-01-01", periods=n, freq="MS", **calendar)
    signal = np.convolve(rng.normal(size=n + 41), 0.8 ** np.arange(40), "valid")
    steps = np.arange(n)[:, None, None]

    def one(signal, name):
        pattern, phase, slope = rng.normal(size=(3, *shape))
        usual = 280 + 5 * np.sin(np.pi * steps / 6 + phase) + 3 * slope * steps / n
        noise = rng.normal(size=(n, *shape))
        return field(usual + link * signal[:, None, None] * pattern + noise, time, name)

    return one(signal[2:], "sst"), one(signal[:-2], "air")


def calendar_of(array):
    months, years = array.time.dt.month.values, array.time.dt.year.values
    return np.column_stack([np.eye(12)[months - 1], years - 1980 + months / 12])


def flat(array):
    return array.values.reshape(len(array), -1)


def normals(train, array):
    return calendar_of(array) @ np.linalg.lstsq(calendar_of(train), flat(train))[0]


def by_hand(x, y, new_x, new_y, standardize=False):
    """MCA's prediction from two modes, and the climatology, in NumPy alone."""
    a, b = flat(x) - normals(x, x), flat(y) - normals(y, y)
    sa, sb = (t.std(0) if standardize else 1 for t in (a, b))
    v = np.linalg.svd((a / sa).T @ (b / sb))[0][:, :2]
    slopes = np.linalg.lstsq(a / sa @ v, b)[0]
    usual = normals(y, new_y)
    return usual + (flat(new_x) - normals(x, new_x)) / sa @ v @ slopes, usual


@pytest.mark.parametrize("calendar", [{}, {"calendar": "360_day"}, {"calendar": "noleap"}])
def test_shares_are_of_anomalies_and_predictions_are_in_the_datas_units(calendar):
    x, y = fields(**calendar)
    old_x, old_y = x[:200], y[:200]
    result = jaxra.analyze(old_x, old_y, "pls", 2, remove=BOTH, standardize=True)
    plain = jaxra.analyze(
        *(a - normals(a, a).reshape(a.shape) for a in (old_x, old_y)), "pls", 2, standardize=True
    )
    xr.testing.assert_allclose(result.explained_y, plain.explained_y, rtol=1e-10)
    expected, _ = by_hand(old_x, old_y, x[200:], y[200:], standardize=True)
    np.testing.assert_allclose(flat(result.predict(x[200:])), expected, atol=1e-9, rtol=0)
    np.testing.assert_allclose(flat(result.predict(x[203:204])), expected[3:4], atol=1e-9, rtol=0)
    xr.testing.assert_allclose(result.predict(), result.predict(old_x), rtol=1e-12)
    np.testing.assert_allclose(flat(jaxra.anomalies(x, BOTH)), flat(x) - normals(x, x), atol=1e-9)


@pytest.mark.parametrize(
    ("calendar", "year"), [("standard", 365.2425), ("360_day", 360), ("noleap", 365)]
)
@pytest.mark.parametrize("months", [range(1, 13), [12, 1, 2]])
def test_a_daily_season_is_removed_on_any_calendar(calendar, year, months):
    time = xr.date_range("2001-01-01", periods=2000, calendar=calendar)
    angle = 2 * np.pi * np.arange(2000)[:, None, None] / year
    noise = np.random.default_rng(0).normal(size=(2000, 2, 3))
    x = field(20 * np.cos(angle + 1) + 5 * np.sin(2 * angle) + noise, time, "t")
    result = jaxra.analyze(x[x.time.dt.month.isin(months)], None, "pca", 6, remove="season")
    assert 5.4 < result.eigenvalues.sum() < 6.4


def test_a_cell_that_is_all_season_counts_for_nothing():
    x, y = fields()
    x[:, 0, 0] = 300 * np.sin(np.pi * np.arange(len(x)) / 6)
    result = jaxra.analyze(x.astype("f4"), y, "pls", 2, remove="season", standardize=True)
    assert (result.x_weights[0, 0] == 0).all()


@pytest.mark.parametrize("past_only", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(4, 5), (20, 20)])
def test_the_hindcast_equals_plain_refitting(past_only, standardize, shape):
    x, y = fields(shape=shape)
    result = jaxra.analyze(x, y, "pls", 2, remove=BOTH, standardize=standardize)
    hindcast = result.hindcast([0, 2, 5], past_only=past_only)
    every, usuals = hindcast.predicted, hindcast.baselines["climatology"].predicted
    for lag, folds in hindcast.folds.items():
        assert len(folds) == 5 - past_only
        parts = []
        for trained, tested in folds:
            a, b = (y.get_index("time").get_indexer(each) for each in (trained, tested))
            assert abs(a[:, None] - b).min() == lag + 1
            assert not past_only or a.max() < b.min()
            found, usual = by_hand(x[a - lag], y[a], x[b - lag], y[b], standardize)
            predicted = flat(every.sel(lag=lag, time=tested))
            np.testing.assert_allclose(predicted, found, atol=1e-9, rtol=0)
            climatology = usuals.sel(lag=lag, time=tested)
            np.testing.assert_allclose(flat(climatology), usual, atol=1e-9, rtol=0)
            parts.append([found - usual, flat(y[b]) - usual])
        p, o = (np.concatenate(each) for each in zip(*parts, strict=True))
        expected = {
            "skill": 1 - ((p - o) ** 2).sum(0) / (o**2).sum(0),
            "rmse": np.sqrt(((p - o) ** 2).mean(0)),
            "correlation": np.corrcoef(p.T, o.T).diagonal(y[0].size),
        }
        for name, values in expected.items():
            np.testing.assert_allclose(getattr(hindcast, name).sel(lag=lag).values.ravel(), values)
    assert hindcast.score.idxmax() == 2
    assert (hindcast.baselines["climatology"].skill == 0).all()


@pytest.mark.parametrize("size", [1, 1e-2, 1e-7])
@pytest.mark.parametrize("remove", [None, BOTH])
def test_wide_fields_of_very_unequal_units_lose_no_digits(size, remove, monkeypatch):
    x, y = fields(shape=(20, 20))
    units = xr.DataArray(
        np.where(np.arange(400) < 2, 1, size).reshape(20, 20), x[0].drop_vars("time").coords
    )
    result = jaxra.analyze(x * units, y * units, "pls", 4, remove=remove, weights={"x": 1 + x.lat})
    found = result.hindcast([0, 2])
    monkeypatch.setattr(compression, "WIDE", np.inf)
    expected = result.hindcast([0, 2])
    for a, b in [
        (found, expected),
        (found.baselines["persistence"], expected.baselines["persistence"]),
    ]:
        assert abs((a.predicted - b.predicted) / units).max() < 1e-8


def test_each_lag_is_the_hindcast_of_an_analysis_at_that_lag():
    x, y = fields()
    options = {"remove": BOTH, "weights": "coslat", "given": x[:, 0, 0] ** 2}
    several = jaxra.analyze(x, y, "rda", 2, lag=1, **options).hindcast([1, 3])
    one = jaxra.analyze(x, y, "rda", 2, lag=3, **options).hindcast()
    found = several.predicted.sel(lag=3, drop=True).dropna("time")
    xr.testing.assert_allclose(found, one.predicted, rtol=1e-11)
    assert one.predicted.attrs["units"] == "K"


@pytest.mark.parametrize(
    "options", [{"method": "crpls", "alpha": "cv"}, {"method": "pls", "n_components": "cv"}]
)
def test_no_tested_value_has_a_say_in_its_own_prediction(options):
    x, y = fields()
    changed = y.copy()
    changed[-40:] += np.random.default_rng(1).normal(size=(40, 4, 5)) * 30
    first, second = (
        jaxra.analyze(x, each, lag=2, remove=BOTH, **options).hindcast().predicted[-40:]
        for each in (y, changed)
    )
    np.testing.assert_allclose(first, second, rtol=1e-7)


def test_persistence_keeps_the_last_anomaly():
    rng = np.random.default_rng(0)
    red = np.convolve(rng.normal(size=6099), 0.8 ** np.arange(100), "valid")
    y = pd.Series(red, pd.date_range("2000", periods=6000), name="y")
    hindcast = jaxra.analyze(y, y, "regression").hindcast([1, 2, 4])
    memory = 0.8 ** np.array([1, 2, 4])
    persistence = hindcast.baselines["persistence"]
    np.testing.assert_allclose(persistence.correlation["y"], memory, atol=0.04)
    np.testing.assert_allclose(persistence.score, 2 * memory - 1, atol=0.08)
    np.testing.assert_allclose(hindcast.score, memory**2, atol=0.04)
    np.testing.assert_allclose(persistence.predicted.loc[2].dropna(), red[:-2], atol=0.01)


def test_held_out_learns_the_season_in_each_fold():
    x, y = fields()
    result = jaxra.analyze(x, y, "pls", 2, remove=BOTH, weights="coslat")
    hindcast = result.hindcast()
    np.testing.assert_allclose(result.held_out[-1], hindcast.score, rtol=1e-9)
    xr.testing.assert_allclose(result.held_out_predictions, hindcast.predicted, rtol=1e-11)


@pytest.mark.parametrize("seed", range(3))
def test_noise_with_a_season_and_a_trend_has_no_skill_and_no_discoveries(seed):
    result = jaxra.analyze(*fields(link=0, seed=seed, shape=(12, 15)), "pls", remove=BOTH)
    assert (result.hindcast([0, 1, 6]).score < 0).all()
    assert not result.correlation_maps().table.drop(columns="p_value").any().any()


@pytest.mark.parametrize("remove", [None, "season", "trend"])
def test_a_season_or_a_trend_that_was_not_removed_is_no_skill(remove):
    result = jaxra.analyze(*fields(link=0, shape=(12, 15)), "pls", remove=remove)
    hindcast = result.hindcast([1, 6])
    assert "season and trend" in hindcast.facts["Climatology"]
    assert (hindcast.score < 0.01).all()


def test_a_trend_in_numbered_samples_is_no_skill():
    rng, steps = np.random.default_rng(0), np.arange(200)[:, None]
    x, y = (pd.DataFrame(steps / 40 + rng.normal(size=(200, 5))) for _ in "xy")
    assert jaxra.analyze(x, y, "pls", 1).hindcast([1]).score.item() < 0


def test_autumn_predicts_the_next_winter_with_no_relabelling(tmp_path):
    x, y = (a.resample(time="QS-DEC").mean() for a in fields(40))
    autumn, winter = x[x.time.dt.month == 9], y[y.time.dt.month == 12]
    with pytest.raises(ValueError, match="pass lag=1"):
        jaxra.analyze(autumn, winter, "pls")
    result = jaxra.analyze(autumn, winter, "pls", 1, lag=1, remove="trend")
    relabelled = winter[1:].assign_coords(time=autumn.time)
    same = jaxra.analyze(autumn, relabelled, "pls", 1, remove="trend")
    xr.testing.assert_allclose(result.explained_y, same.explained_y)
    np.testing.assert_allclose(result.hindcast().predicted, same.hindcast().predicted)
    assert result.hindcast([1, 2]).score.idxmax() == 1
    result.save(tmp_path / "file", data=False)
    forecast = jaxra.load(tmp_path / "file").predict(autumn[-1:])
    assert forecast.time == np.datetime64("2019-12-01")
    xr.testing.assert_allclose(forecast, result.predict()[-1:])


def ensemble(members=3, **options):
    each = zip(*(fields(seed=k, **options) for k in range(members)), strict=True)
    return [xr.concat(own, pd.Index([*"abc"][:members], name="member")) for own in each]


def test_members_are_lagged_each_within_itself(tmp_path):
    x, y = ensemble()
    result = jaxra.analyze(x, y, "rda", 3, dim=["member", "time"], lag=2)
    a, b = x[:, :-2].values.reshape(-1, 20), y[:, 2:].values.reshape(-1, 20)
    fit = jaxra.rda(jaxra.Moments.from_data(a, b), 3)
    np.testing.assert_allclose(result.eigenvalues, fit.eigenvalues)
    result.save(tmp_path / "file")
    predicted = jaxra.load(tmp_path / "file").predict(x[:, :-2])
    assert predicted.dims == y.dims
    assert predicted.get_index("time").equals(y.get_index("time")[2:])
    np.testing.assert_allclose(predicted.values.reshape(-1, 20), fit.predict(a))
    np.testing.assert_allclose(result.predict(x[1, :-2].drop_vars("member")), predicted[1])
    assert result.transform().dims == ("member", "time", "component")
    assert result.hindcast([2, 4]).predicted.dims == ("lag", *y.dims)


def test_one_record_serves_every_member():
    x, y = ensemble()
    options = {"dim": ["member", "time"], "remove": "season"}
    one = y[0].drop_vars("member")
    found, expected = (jaxra.analyze(x, b, "pls", **options) for b in (one, one.broadcast_like(y)))
    xr.testing.assert_allclose(found.y_patterns, expected.y_patterns)


@pytest.mark.parametrize("dims", [["member", "time"], ["time", "member"]])
def test_by_frequency_members_are_trials(dims):
    x, y = ensemble(shape=(1, 2))
    result = jaxra.analyze(x, y, "rda", 1, dim=dims, by_frequency=True, segment_length=24)
    trials = [a.values[:, :, 0] for a in (x, y)]
    fit = jaxra.rda(jaxra.welch(*trials, 12, 24, trials=True), 1)
    np.testing.assert_allclose(result.eigenvalues, fit.eigenvalues)
    one = result.predict(x[1].drop_vars("member"))
    np.testing.assert_allclose(result.predict().sel(member="b"), one)
    assert "57 segments" in str(result.summary())
    assert result.test(n_permutations=19).p_value.min() == 0.05


def test_a_patchy_cell_can_be_left_out_and_costs_no_times():
    x, y = fields()
    masked = x.where((x.lat != 10) | (x.lon != 20))
    x[::2, 1, 2] = np.nan
    with pytest.raises(ValueError, match='missing="drop_cells"'):
        jaxra.analyze(x, y, "pls")
    found, expected = (
        jaxra.analyze(x, y, "pls", missing="drop_cells"),
        jaxra.analyze(masked, y, "pls"),
    )
    xr.testing.assert_identical(found.x_patterns, expected.x_patterns)
    xr.testing.assert_identical(found.predict(x), expected.predict(masked))
    x[7] = np.nan
    assert len(jaxra.analyze(x, y, "pls", missing="drop_cells").transform()) == len(x) - 1


def test_mistakes_are_named():
    x, y = fields()
    winter = x.time.dt.month == 1
    result, sites = (
        jaxra.analyze(x, y, "pls"),
        pd.DataFrame(np.random.default_rng(0).random((30, 3))),
    )
    for call, message in [
        (lambda: jaxra.analyze(x, y, "pls", remove="seasons"), "season"),
        (lambda: jaxra.analyze(x[:18], y[:18], "pls", remove="season"), "at least twice"),
        (lambda: jaxra.analyze(sites, sites, "pls", remove="season"), "labelled by dates"),
        (
            lambda: jaxra.analyze(x[winter], y[winter], "pls", remove="season").predict(x),
            "not learned",
        ),
        (lambda: jaxra.analyze(x, y, "pls", dim=["run", "time"]), "no dimension 'run'"),
        (lambda: jaxra.analyze(sites, sites, "pls").hindcast(), "for times"),
        (lambda: jaxra.analyze(x, None, "pca").hindcast(), "there is none"),
        (
            lambda: jaxra.analyze(sites, sites**2, "rda", remove="trend").adjusted_r_squared,
            "take remove=",
        ),
        (
            lambda: jaxra.analyze(sites, sites**2, "pls", remove="trend").predict(
                sites.set_index(x.get_index("time")[:30])
            ),
            "fitted to numbers",
        ),
        (lambda: result.hindcast([1.5]), "whole numbers"),
        (lambda: result.hindcast([500]), "leaves 0 pairs"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_each_member_has_its_own_climatology():
    x, y = ensemble(link=0)
    y = y + xr.DataArray([0, 5, 9], dims="member")
    options = {"dim": ["member", "time"], "n_components": 2}
    result = jaxra.analyze(x, y, "pls", remove=BOTH, **options)
    plain = jaxra.analyze(jaxra.anomalies(x, BOTH), jaxra.anomalies(y, BOTH), "pls", **options)
    xr.testing.assert_allclose(result.eigenvalues, plain.eigenvalues)
    assert (result.hindcast([1, 12]).score < 0).all()
    stranger = x[0].drop_vars("member")
    each = result.predict(stranger.broadcast_like(x))
    xr.testing.assert_allclose(result.predict(stranger), each.mean("member"))
    by_member = jaxra.analyze(x, y, "pls", remove=BOTH, groups="member", **options)
    assert -0.1 < by_member.hindcast(1).score.item() < 0


@pytest.mark.parametrize("shape", [(4, 5), (30, 40)])
def test_a_season_or_a_members_bias_that_was_not_removed_is_no_skill(shape):
    x, y = ensemble(link=0, shape=shape)
    result = jaxra.analyze(x[0], y[0], "pls", remove="trend")
    assert result.held_out[-1] > 0.8
    hindcast = result.hindcast()
    assert hindcast.score < 0
    xr.testing.assert_allclose(hindcast.predicted, result.held_out_predictions)
    x, y = (jaxra.anomalies(a, BOTH) + 2 * a[:, 0].drop_vars("time") for a in (x, y))
    assert jaxra.analyze(x, y, "pls", dim=["member", "time"]).hindcast(1).score.item() < 0


def test_members_that_share_their_y_cannot_be_held_out():
    x, y = ensemble()
    with pytest.raises(ValueError, match="y is the same in all the groups"):
        jaxra.analyze(x, y[0].drop_vars("member"), "rda", dim=["member", "time"], groups="member")


def test_a_useless_condition_does_not_raise_held_out_skill():
    x, _ = fields(4, link=0, shape=(1, 2))
    y, given = (
        x + 0.3 * jaxra.anomalies(fields(4, 0, 1, (1, 2))[0], BOTH),
        fields(4, 0, 2, (1, 1))[0],
    )
    found, plain = (
        jaxra.analyze(x, y, "rda", remove=BOTH, given=z).held_out[-1] for z in (given, None)
    )
    assert 0.8 < plain < 0.95
    assert abs(found - plain) < 0.15


def test_the_climatology_has_the_samples_weights():
    x, y = fields()
    weights = np.where(np.arange(240) == 50, 1e-12, 1 + np.arange(240) % 5)
    wild = y.copy()
    wild[50] = 1e3
    a, b = (jaxra.analyze(x, k, "pls", remove=BOTH, sample_weight=weights) for k in (y, wild))
    xr.testing.assert_allclose(a.predict(), b.predict(), rtol=1e-9)
    xr.testing.assert_allclose(a.held_out_predictions, a.hindcast().predicted, rtol=1e-10)


def test_a_long_lag_keeps_the_form_of_the_season():
    time = pd.date_range("2000", periods=125, freq="10D")
    x, y = (a[:125].assign_coords(time=time) for a in fields())
    changed = y.copy()
    changed[-20:] += 50
    a, b = (
        jaxra.analyze(x, k, "pls", remove=BOTH).hindcast(8).predicted[0, -20:] for k in (y, changed)
    )
    np.testing.assert_allclose(a, b, rtol=1e-9)


def test_months_of_two_seasons_pair_without_their_ends():
    x, y = fields()
    result = jaxra.analyze(
        x[x.time.dt.season == "SON"], y[y.time.dt.season == "DJF"], "pls", lag=3, remove="season"
    )
    assert result.hindcast().table["samples"].item() == 58


def test_the_picture_of_new_predictions_has_the_season():
    x, y = (pd.DataFrame(flat(a), a.get_index("time")) for a in fields())
    result = jaxra.analyze(x[:200], y[:200], "pls", remove=BOTH)
    ax = jaxra.plot.predicted(result, x[200:], y[200:], ax=Figure().subplots())
    drawn = [line.get_ydata() for line in ax.lines if len(line.get_ydata()) == 40]
    np.testing.assert_allclose(drawn[0], result.predict(x[200:])[0])
