"""`analyze` by a fitted model, against the same done by hand and against the true model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import xarray as xr
from matplotlib.figure import Figure

import jaxra
from experiments import models as experiment
from jaxra import StateSpace
from jaxra._labels.reporting import simulated
from tests.helpers import assert_close
from tests.labels.test_hindcast import BOTH, fields, flat, normals
from tests.models import autoregression, series

TRUTH = autoregression()


def frames(steps=600, seed=0):
    x, y = series(TRUTH, steps, seed)
    time = pd.date_range("1970", periods=steps, freq="MS" if steps < 3000 else "D")
    return pd.DataFrame(x + 280, time, list("abc")), pd.DataFrame(y - 7, time, list("uv"))


def modelled(x, y, method="rda", count=1, **options):
    return jaxra.analyze(x, y, method, count, by_frequency="model", **options)


def test_patterns_are_those_of_the_models_spectrum_at_any_frequency():
    x, y = frames()
    result = modelled(x.sample(frac=1, random_state=0), y, count=2, frequencies=[1, 0.23])
    model = StateSpace.fit(x, y, fs=12)
    expected = jaxra.rda(model.spectrum([0.23, 1]), 2)
    assert_close(result.state_space.transition, model.transition)
    assert_close(result.y_patterns.loc[0.23], expected.y_patterns[0])
    assert result.time_unit == "year"
    pd.testing.assert_frame_equal(result.predict(x), modelled(x, y, count=2).predict())


def test_held_out_skill_nears_the_true_share_and_is_none_on_noise():
    x, y = frames(20_000)
    result = modelled(x, y, frequencies=[0.05, 0.2, 0.4])
    truth = jaxra.rda(TRUTH.spectrum([0.05, 0.2, 0.4]), 1).explained_y[:, 0]
    np.testing.assert_allclose(result.held_out, truth, atol=0.07)
    noise = (pd.DataFrame(a) for a in np.random.default_rng(0).normal(size=(2, 600, 12)))
    table = modelled(*noise, count=3).summary().table
    assert table.loc["all", "held_out"] < 0 < table.loc["all", "explained_y"]


def test_a_folds_model_has_not_seen_its_times():
    x, y = frames()
    changed = y.copy()
    changed.iloc[240:360] *= 3
    first, second = (modelled(x, each)._study._without(frozenset({2})) for each in (y, changed))
    assert_close(first.model.transition, second.model.transition)
    z = np.column_stack([y, x])
    rows = np.r_[2:240, 362:600]
    slopes = np.linalg.lstsq(np.column_stack([z[rows - 1], z[rows - 2], rows**0]), z[rows])[0]
    assert_close(first.model.transition[:5], slopes[:-1].T, 1e-8)


def test_intervals_cover_the_true_share_gain_and_phase():
    expected, covered = jaxra.rda(TRUTH.spectrum([0.5, 2, 5], fs=12), 1), []
    for seed in range(25):
        found = modelled(*frames(seed=seed), frequencies=[0.5, 2, 5]).bootstrap(n_resamples=100)
        row = []
        for name in ("explained_y", "gain", "phase"):
            lower, upper = (np.ravel(getattr(getattr(found, name), k)) for k in ("lower", "upper"))
            above = np.ravel(getattr(expected, name)) - lower
            row.append(np.mean(above % (2 * np.pi) <= upper - lower))
        covered.append(row)
    assert (np.mean(covered, 0) > 0.85).all()


def test_simulating_on_the_components_is_simulating_on_the_grid():
    x, y = fields()
    options = {"alpha": 0.6, "relative": True, "weights": "coslat", "remove": BOTH, "x_rank": 4}
    result = modelled(x, y, "crpls", 2, y_rank=3, frequencies=[0.5, 3], **options)
    study, options = result._study, {"key": jaxra._core.checks.seeded(0), "total": 5}
    small = simulated._refitting(study, lambda fit: fit.explained_y)
    whole = small._replace(
        fitted=study.refit.autoregression,
        statistic=lambda spectrum: study.model.fit(study.in_its_units(spectrum)).explained_y,
    )
    assert_close(small.simulations(**options), whole.simulations(**options))
    assert result.bootstrap(n_resamples=20).explained_y.lower.dims == ("frequency", "component")


def test_the_test_finds_a_link_and_no_other():
    def p_value(x, y):
        found = modelled(x, y, frequencies=[0.5, 2, 5]).test(n_permutations=39)
        return found.table["adjusted_p_value"].min()

    assert p_value(*frames()) == 1 / 40
    apart = [p_value(frames(seed=k)[0], frames(seed=k + 50)[1]) <= 0.05 for k in range(30)]
    assert np.mean(apart) <= 0.1


def test_a_shared_trend_is_no_link():
    def p_value(seed):
        z = np.random.default_rng(seed).normal(size=(2, 600, 4)) + np.linspace(0, 3, 600)[:, None]
        with pytest.warns(jaxra.StationarityWarning):
            result = modelled(*map(pd.DataFrame, z), frequencies=[0, 0.01, 0.2])
        return result.test(n_permutations=39).table["adjusted_p_value"].min()

    assert np.mean([p_value(seed) <= 0.05 for seed in range(20)]) <= 0.15


def test_the_check_of_residuals_catches_wrong_models_and_passes_the_right_one():
    assert modelled(*frames()).check_residuals().p_value > 0.05
    short = modelled(*frames(), order=1)
    assert short.check_residuals().p_value < 0.01
    assert short.check_residuals().lag == 2
    assert "misses something" in short.summary().facts["Residuals"]
    echo = experiment.analysed(experiment.echo(0))
    assert echo.explained_y.to_numpy().max() < 0.1  # Two components truly explain 0.2.
    assert echo.check_residuals().lag_p_value < 1e-20
    assert "follow the series at lag 20" in echo.summary().facts["Residuals"]


@pytest.mark.parametrize("lag", [1, 3])
def test_the_hindcast_is_the_forecast_of_a_model_of_the_past(lag):
    x, y = frames()
    hindcast = modelled(x, y).hindcast([lag], past_only=True)
    trained, tested = hindcast.folds[lag][-1]
    model = StateSpace.fit(*(a.loc[: trained[-1 - lag]] for a in (x, y)))
    for time in tested[[0, 50, -1]]:
        known = (a.loc[:time].iloc[:-lag] for a in (x, y))
        assert_close(hindcast.predicted.loc[lag, time], model.forecast(*known, lag).y[-1])


def test_the_hindcast_of_wide_fields_learns_the_calendar_and_the_components_in_each_fold():
    x, y = fields(shape=(20, 20))
    options = {"order": 2, "x_rank": 3, "y_rank": 2}
    hindcast = modelled(x, y, remove=BOTH, **options).hindcast([2], past_only=True)
    count = len(hindcast.folds[2][-1][0])
    a, b = (flat(each) - normals(each[:count], each) for each in (x, y))
    ahead = StateSpace.fit(a[:count], b[:count], **options).forecast(a[:-2], b[:-2], 2)
    expected = ahead.y[-1] + normals(y[:count], y)[-1]
    np.testing.assert_allclose(hindcast.predicted[0, -1].values.ravel(), expected, atol=1e-7)
    noise = modelled(*fields(link=0, shape=(8, 8)), remove=BOTH)
    assert noise.hindcast().score < 0


def test_the_forecast_has_later_times_and_the_season_put_back():
    x, y = fields(30)
    result = modelled(x[:-3], y[:-3], remove=BOTH, order=2)
    found = result.forecast(3)
    a, b = (flat(each[:-3]) - normals(each[:-3], each[:-3]) for each in (x, y))
    ranks = dict(zip(("y_rank", "x_rank"), result._study.ranks, strict=True))
    expected = StateSpace.fit(a, b, order=2, **ranks).forecast(a, b, 3)
    assert (found.predicted.time == y.time[-3:]).all()
    assert_close(flat(found.predicted), expected.y + normals(y[:-3], y[-3:]))
    assert_close(flat(found.upper - found.predicted), 1.959963985 * expected.y_std, 1e-8)


def test_members_share_a_model_but_not_their_means():
    def ensemble(offsets):
        members = [[a + offset for a in frames(200, seed)] for seed, offset in enumerate(offsets)]
        return [
            pd.concat(dict(enumerate(each)), names=["member", "time"])
            for each in zip(*members, strict=True)
        ]

    plain, apart = modelled(*ensemble([0, 0, 0])), modelled(*ensemble([0, 40, -9]))
    assert_close(apart.explained_y, plain.explained_y)
    assert_close(apart.held_out, plain.held_out)
    assert_close(apart.state_space.transition, TRUTH.transition, 0.2)
    assert_close(apart.forecast(2).lower.loc[1], plain.forecast(2).lower.loc[1] + 40)
    assert_close(apart.hindcast().predicted.loc[1], plain.hindcast().predicted.loc[1] + 40)


@pytest.mark.parametrize("estimator", ["model", "welch"])
def test_an_ensemble_may_have_any_calendar(estimator):
    def result(**calendar):
        members = zip(
            *(fields(seed=seed, shape=(2, 2), **calendar) for seed in range(2)), strict=True
        )
        x, y = (xr.concat(each, "member") for each in members)
        return jaxra.analyze(
            x, y, "rda", 1, dim=["member", "time"], by_frequency=estimator, remove=BOTH
        )

    plain, other = result(), result(calendar="noleap")
    xr.testing.assert_allclose(other.held_out, plain.held_out)
    if estimator == "model":
        assert_close(other.forecast(2).upper, plain.forecast(2).upper)
        assert_close(other.hindcast([2]).score, plain.hindcast([2]).score)


def test_many_variables_with_no_link_pass_the_check_and_their_intervals_reach_zero():
    def noise(seed, width):
        z = np.random.default_rng(seed).normal(size=(2, 600, width))
        return map(pd.DataFrame, scipy.signal.lfilter([1], [1, -0.5], z, axis=1))

    refused = [modelled(*noise(k, 20), order=1).check_residuals().p_value < 0.05 for k in range(10)]
    assert sum(refused) <= 1
    found = (modelled(*noise(k, 8), count=2, frequencies=[0.05, 0.2, 0.4]) for k in range(10))
    assert np.mean([each.bootstrap(n_resamples=60).table["lower"] > 0 for each in found]) <= 0.1


def test_it_is_tuned_saved_exported_and_drawn(tmp_path):
    x, y = fields()
    result = modelled(x, y, "crpls", 2, alpha="cv", remove=BOTH, frequencies=np.linspace(0, 6, 9))
    assert result.validation([result.alpha, 0, 1]).to_numpy().argmax() == 0
    assert pickle.loads(pickle.dumps(result)).alpha == result.alpha
    result.save(tmp_path / "file")
    again = jaxra.load(tmp_path / "file")
    assert repr(again.summary()) == repr(result.summary())
    xr.testing.assert_allclose(again.forecast(2).upper, result.forecast(2).upper)
    xr.testing.assert_allclose(result.to_xarray()["held_out"], result.held_out)
    for plot in (jaxra.plot.held_out_power, jaxra.plot.explained_power):
        assert len(plot(result, ax=Figure().subplots()).lines[0].get_xdata()) == 9


def test_a_season_that_was_left_in_is_said():
    with pytest.warns(jaxra.StationarityWarning, match="remove=") as found:
        result = modelled(*fields())
    assert found[0].filename == __file__
    assert "may not be stationary" in result.summary().facts["Caution"]


X, Y = frames()
ERRORS = {
    "with no given=": lambda: modelled(X, Y, given="a"),
    "passes the Nyquist": lambda: modelled(X, Y, frequencies=[7]),
    "distinct numbers": lambda: modelled(X, Y, frequencies=[1, 1]),
    "It is for by_frequency='model'": lambda: jaxra.analyze(
        X, Y, "rda", by_frequency=True, order=2
    ),
    "must be 1 or more": lambda: modelled(X, Y).hindcast([0, 1]),
    "needs a fitted model": lambda: jaxra.analyze(X, Y, "rda").forecast(1),
    "scheme='free' must be one of": lambda: modelled(X, Y).test(scheme="free"),
    "no block_length": lambda: modelled(X, Y).bootstrap(block_length=3),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        ERRORS[message]()
