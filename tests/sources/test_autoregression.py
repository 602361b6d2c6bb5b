"""`StateSpace.fit`, against statsmodels and the models that made the data."""

import jax
import numpy as np
import pytest
import scipy.signal
from statsmodels.tsa.api import VAR

import jaxra
from experiments import models as experiment
from jaxra import StateSpace, StationarityWarning
from tests.differences import check_gradient
from tests.helpers import assert_close, assert_relative, element
from tests.models import autoregression, series

KEY = jax.random.key(0)
X, Y = series(autoregression(), 300)


@pytest.mark.parametrize("order", [1, 2, 5])
def test_the_fit_and_its_forecasts_are_those_of_statsmodels(order):
    z = np.column_stack([Y - 7, X + 280])
    model, peer = StateSpace.fit(z[:, 2:], z[:, :2], order=order), VAR(z).fit(order)
    found, ahead = model.autoregression, model.forecast(z[:, 2:], z[:, :2], 4)
    assert type(model) is StateSpace
    assert_close(found.coefficients, peer.coefs)
    assert_close(found.intercept, peer.intercept)
    assert_close(found.residuals, peer.resid)
    assert_close(found.noise_root @ found.noise_root.T, peer.sigma_u)
    assert_close(np.append(model.y_mean, model.x_mean), peer.mean())
    assert_close(model.autocovariance(np.arange(7)), peer.acf(6))
    assert_close(ahead.mean, peer.forecast(z, 4), 1e-12)
    assert_close(ahead.covariance, peer.mse(4))


@pytest.mark.parametrize("order", [1, 2, 3, 12])
def test_the_true_order_is_chosen_in_any_units(order):
    for seed in range(5):
        z = np.random.default_rng(seed).normal(size=(600, 5))
        y, x = np.split(
            scipy.signal.lfilter([1], np.r_[1, np.zeros(order - 1), -0.5], z, 0), [2], 1
        )
        assert StateSpace.fit(x * [1e-9, 1, 1e9] + [0, 1e4, 0], y).autoregression.order == order


def test_the_means_and_the_sampling_rate_are_kept():
    model = StateSpace.fit(X + 280, Y - 7, fs=12)
    assert_close(model.spectrum(3.0).sxx * 12, model.spectrum(0.25, fs=1).sxx)
    assert_close(np.mean(model.simulate(KEY, 5000)[0]), 280, 1e-3)
    assert_close(jaxra.regression(model.moments()).predict(model.x_mean[None])[0], model.y_mean)
    spectrum = model.spectrum(np.linspace(0, 6, 33))
    assert_close(jaxra.lag_filter(spectrum, jaxra.rda(spectrum, 2)).y_mean, model.y_mean)


def wide(steps=400, noise=0.3):
    rng, (x, y) = np.random.default_rng(0), series(autoregression(order=1), steps)
    return [
        a @ rng.normal(size=(a.shape[1], n)) + noise * rng.normal(size=(steps, n)) + 9
        for a, n in [(x, 500), (y, 70)]
    ]


def test_wide_blocks_are_fitted_by_their_components_and_mapped_back():
    x, y = wide()
    model = StateSpace.fit(x, y, order=1, x_rank=3, y_rank=2)
    axes = [np.linalg.svd(a - a.mean(0), full_matrices=False)[2][:k] for a, k in [(y, 2), (x, 3)]]
    z = np.hstack([(a - a.mean(0)) @ own.T for a, own in zip((y, x), axes, strict=True)])
    expected = VAR(z).fit(1).forecast(z, 3)[:, :2] @ axes[0] + y.mean(0)
    assert_close(model.forecast(x, y, 3).y, expected)
    assert StateSpace.fit(x, y).transition.shape == (20, 20)
    with pytest.raises(ValueError, match="no density under a model of their leading components"):
        model.log_likelihood(x, y)


def test_what_is_left_out_counts_in_shares_and_in_forecast_errors():
    x, y = wide(3000, noise=3)
    model = StateSpace.fit(x[:2000], y[:2000], x_rank=3, y_rank=2)
    direct = jaxra.rda(jaxra.Moments.from_data(x[:2000], y[:2000]).truncated(3, 2), 2)
    assert_close(jaxra.rda(model.moments(), 2).explained_y, direct.explained_y, 0.01)
    spectrum = model.spectrum(np.linspace(0, 0.5, 257))
    assert_relative(
        jaxra.band_summary(spectrum, jaxra.rda(spectrum, 2)).power, y[:2000].var(0).sum(), 0.01
    )
    x, y = (a[2000:].reshape(200, 5, -1) for a in (x, y))
    found = model.forecast(x[:, :4], y[:, :4], 1)
    assert abs(np.mean(abs(y[:, 4:] - found.y) < 1.96 * found.y_std) - 0.95) < 0.015
    x[0, 0, 0] = np.nan
    with pytest.raises(ValueError, match="a row of x is partly missing"):
        model.forecast(x, y, 1)


def test_copies_and_constants_change_nothing():
    x = np.column_stack([X, X[:, 0] - 2 * X[:, 1], np.full(300, 1013.25), 0 * X])
    model, plain = StateSpace.fit(x, Y), StateSpace.fit(X, Y)
    assert model.autoregression.order == plain.autoregression.order
    assert_close(model.forecast(x, Y, 3).y, plain.forecast(X, Y, 3).y, 1e-8)
    shares = (jaxra.rda(each.spectrum([0.1, 0.3]), 2).explained_y for each in (model, plain))
    assert_close(*shares)


def test_the_coupled_model_is_of_order_one_for_all_its_singular_noise():
    truth = jaxra.coupled_model(atmosphere_to_ocean=0.05)
    model = StateSpace.fit(*series(truth, 4000))
    assert model.autoregression.order == 1
    shares = (jaxra.rda(each.spectrum([0.05, 0.2]), 2).explained_y for each in (model, truth))
    assert_close(*shares, 0.05)


def test_one_block_alone():
    model = StateSpace.fit(X, order=1)
    assert_close(model.transition, VAR(X).fit(1).coefs[0])
    assert model.moments().y is None
    assert model.forecast(X, steps=2).x.shape == (2, 3)
    assert_relative(
        model.log_likelihood(X),
        StateSpace.fit(X[:, 1:], X[:, 0], order=1).log_likelihood(X[:, 1:], X[:, 0]),
    )


def test_a_batch_is_a_loop(engine):
    x = np.stack([X, series(autoregression(), 300, 1)[0]])
    batch = StateSpace.fit(x, Y, order=2, x_rank=2)
    with jaxra.use_engine("numpy"):
        one = StateSpace.fit(x[1], Y, order=2, x_rank=2)
    jax.tree.map(assert_close, element(batch, 1), one)


@pytest.mark.slow
def test_the_gradient_in_the_data():
    change = np.random.default_rng(0).normal(size=X.shape)

    def f(t):
        model = StateSpace.fit(X + t * change, Y, order=2, x_rank=2)
        return (
            jaxra.rda(model.spectrum(0.1), 1).explained_y[0] + model.forecast(X, Y, 2).y_std.sum()
        )

    check_gradient(f)


def test_its_error_by_frequency_is_under_half_of_welchs():
    fitted, welch = experiment.errors(experiment.oscillators(), 8)
    assert fitted < welch / 2


def test_the_tests_of_residuals_take_a_fitted_model():
    right, wrong = (StateSpace.fit(X + np.roll(X, 2, 0), Y, order=k) for k in (8, 1))
    assert jaxra.ljung_box(right, 10, key=KEY).p_value.min() > 0.05 / 5
    assert jaxra.ljung_box(wrong, 10, key=KEY).p_value.min() < 0.005
    assert_close(jaxra.durbin_watson(right, key=KEY).statistic, np.full(5, 2), 0.1)


TIME = np.arange(300)[:, None]
UNSTEADY = {
    "a random walk": X.cumsum(0),
    "a trend": X + TIME / 100 * X.std(0),
    "a lasting cycle of 12 steps": X + 20 * np.sin(np.pi * TIME / 6 + [0, 1, 2]),
}


@pytest.mark.parametrize("cause", UNSTEADY)
def test_series_that_are_not_stationary_are_said_to_be(cause):
    with pytest.warns(StationarityWarning, match=cause) as found:
        StateSpace.fit(UNSTEADY[cause], Y)
    assert found[0].filename == __file__


ERRORS = {
    "not stationary": lambda: StateSpace.fit(X + 1.02**TIME, Y),
    "order=0 must be a positive": lambda: StateSpace.fit(X, Y, order=0),
    "needs over 305 times": lambda: StateSpace.fit(X, Y, order=60),
    "x_rank=4 exceeds 3": lambda: StateSpace.fit(X, Y, x_rank=4),
    "y_rank was passed": lambda: StateSpace.fit(X, y_rank=1),
    "has NaN.*calibrate": lambda: StateSpace.fit(X, Y * np.nan),
    "fs=0 must be more": lambda: StateSpace.fit(X, Y, fs=0),
    "cannot be chosen under jit": lambda: jax.make_jaxpr(StateSpace.fit)(X, Y),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        ERRORS[message]()
