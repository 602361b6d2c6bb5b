"""The likelihood and forecasts of a model, against statsmodels and the joint normal density."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import jaxra
from jaxra import StateSpace
from tests.differences import difference
from tests.helpers import assert_close, assert_relative, assert_runs_on_cuda_alone, total
from tests.models import autoregression, in_statsmodels, matrices, noisy_model, series


def with_gaps(x, y, seed=0):
    rng = np.random.default_rng(seed)
    x, y = (np.where(rng.random(a.shape) < 0.2, np.nan, a) for a in (x, y))
    x[1::7], y[1::7] = np.nan, np.nan
    return x, y


def joint_covariance(model, n):
    blocks = np.asarray(model.autocovariance(np.subtract.outer(np.arange(n), np.arange(n))))
    return blocks.transpose(0, 2, 1, 3).reshape(n * blocks.shape[-1], -1)


def unseen_noise():
    """Noise drives the velocity, and only the position is seen. So it is known one step ahead."""
    transition = [[0.5, 1, 0], [0, 0.6, 0], [0.3, 0, 0.2]]
    return StateSpace(transition, [[0, 0], [1, 0], [0, 1]], [[1, 0, 0]], [[0, 0, 1]])


MODELS = {
    "noisy": noisy_model,
    "more inputs than states": lambda: noisy_model(inputs=6),
    "one exact variable": lambda: noisy_model(x_noise_std=[0.5, 0, 1]),
    "white": lambda: noisy_model(transition=np.zeros((4, 4))),
    "autoregression": autoregression,
    "unseen noise": unseen_noise,
    "coupled": lambda: jaxra.coupled_model(x_noise_std=0.02, y_noise_std=0.1),
}


@pytest.mark.parametrize("n", [1, 2, 7, 64, 333])
@pytest.mark.parametrize("name", MODELS)
def test_the_likelihood_is_that_of_statsmodels(name, n):
    model = MODELS[name]()
    for x, y in (record := series(model, n), with_gaps(*record)):
        assert_relative(model.log_likelihood(x, y), in_statsmodels(model, x, y).loglike(), 1e-9)


@pytest.mark.parametrize("gaps", [False, True])
def test_both_follow_from_the_joint_density(gaps):
    mean = np.array([1.0, -2, 300, 0, 5])
    model = noisy_model(y_mean=mean[:2], x_mean=mean[2:])
    x, y = with_gaps(*series(model, 9)) if gaps else series(model, 9)
    z, whole = (np.column_stack([y, x]) - mean).ravel(), joint_covariance(model, 12)
    seen = np.flatnonzero(~np.isnan(z))
    known = whole[np.ix_(seen, seen)]
    assert_relative(
        model.log_likelihood(x, y), scipy.stats.multivariate_normal.logpdf(z[seen], cov=known)
    )
    slopes = np.linalg.solve(known, whole[seen, 45:]).T
    left = (whole[45:, 45:] - slopes @ whole[seen, 45:]).reshape(3, 5, 3, 5)
    found = model.forecast(x, y, 3)
    assert_close(found.mean - mean[None], (slopes @ z[seen]).reshape(3, 5))
    assert_close(found.covariance, np.einsum("kikj->kij", left))
    assert_close(np.hstack([found.y_std, found.x_std]) ** 2, np.einsum("kiki->ki", left))


def exact_log_likelihood(model, x, y):
    """The plain filter, with 60 digits, for a model that observes its whole state."""
    with mpmath.workdps(60):
        a, m, _, std = (mpmath.matrix(each.tolist()) for each in matrices(model))
        covariance, power = m * m.T, a
        for _ in range(24):
            covariance, power = covariance + power * covariance * power.T, power * power
        mean, found = mpmath.zeros(len(std), 1), 0
        for row in np.column_stack([y, x]):
            spread = covariance + mpmath.diag([each**2 for each in std])
            error, inverse = mpmath.matrix(row.tolist()) - mean, spread**-1
            found -= mpmath.log(mpmath.det(2 * mpmath.pi * spread)) + (error.T * inverse * error)[0]
            mean = a * (mean + covariance * inverse * error)
            covariance = a * (covariance - covariance * inverse * covariance) * a.T + m * m.T
        return float(found / 2)


@pytest.mark.parametrize("noise", [1e-4, 1e-8])
def test_the_coupled_model_keeps_its_digits_under_small_noise(noise):
    model = jaxra.coupled_model(x_noise_std=noise, y_noise_std=noise)
    x, y = series(model, 6)
    expected = exact_log_likelihood(model, x, y)
    assert_relative(model.log_likelihood(x, y), expected, 1e-8)
    x, y = (np.vstack([a, np.full(15, np.nan)]) for a in (x, y))
    assert_relative(model.log_likelihood(x, y), expected, 1e-8)


def test_units_do_not_matter():
    model, units = noisy_model(), np.array([1e-9, 1, 1e12])
    x, y = series(model, 50)
    other = noisy_model(
        observe_x=units[:, None] * model.observe_x, x_noise_std=units * model.x_noise_std
    )
    assert_relative(
        other.log_likelihood(x * units, y) + 50 * np.log(1e3), model.log_likelihood(x, y)
    )


def test_models_and_records_broadcast(engine):
    stds = np.array([0.1, 0.4])
    x, y = map(np.stack, zip(*(series(noisy_model(), 140, seed) for seed in range(3)), strict=True))
    batch = noisy_model(y_noise_std=stds[:, None, None])
    found, ahead = batch.log_likelihood(x, y[0]), batch.forecast(x, y[0], 2)
    with jaxra.use_engine("numpy"):
        for i, j in np.ndindex(2, 3):
            one = noisy_model(y_noise_std=stds[i])
            assert_relative(found[i, j], one.log_likelihood(x[j], y[0]), 1e-12)
            assert_close(ahead.covariance[i, j], one.forecast(x[j], y[0], 2).covariance)


@pytest.mark.slow
def test_traced_records_may_have_gaps_and_a_bad_model_is_nan():
    x, y = series(noisy_model(), 20)

    @jax.jit
    def run(scales, x, y):
        transition = scales[:, None, None] * noisy_model().transition[None]
        return noisy_model(transition=transition).log_likelihood(x, y)

    for record in [(x, y), with_gaps(x, y)]:
        stable, unstable = run(jnp.array([1, 1.2]), *record)
        assert_relative(stable, noisy_model().log_likelihood(*record), 1e-12)
        assert np.isnan(unstable)


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [False, True])
def test_gradients_and_hessians_also_where_factors_have_lost_rank(gaps):
    """With no memory and one input, every rotation leaves something out."""
    x, y = with_gaps(*series(noisy_model(), 11)) if gaps else series(noisy_model(), 131)
    rng, base = np.random.default_rng(1), noisy_model(inputs=1)
    turn, push = rng.normal(size=(4, 4)) / 4, rng.normal(size=(4, 1))

    def f(t, memory):
        changed = {
            "transition": memory * base.transition + t[0] * turn,
            "y_noise_std": 0.3 + t[1] / 9,
        }
        changed |= {"noise_input": base.noise_input + t[1] * push, "x_mean": t[0]}
        return noisy_model(inputs=1, **changed).log_likelihood(x, y)

    both = jax.jit(jax.jacfwd(lambda *a: jnp.append(*jax.value_and_grad(f)(*a))))
    for memory in (0.0, 0.9):
        found, zero = np.asarray(both(np.zeros(2), memory)), np.zeros(2)
        slopes = [difference(lambda t: f(t * e, memory), 1e-4) for e in np.eye(2)]  # noqa: B023
        assert_close(found[0], slopes, 1e-7)
        bends = [difference(lambda t: both(zero + t * e, memory)[0], 1e-4) for e in np.eye(2)]  # noqa: B023
        assert_close(found[1:], bends, 1e-7)


@pytest.mark.slow
def test_it_lowers_for_cuda():
    x, y = series(jaxra.coupled_model(3), 20)

    def run(radiation):
        model = jaxra.coupled_model(
            3, radiation=radiation, x_noise_std=0.1, y_noise_std=0.1, dtype=np.float32
        )
        fitted = StateSpace.fit(radiation * x, y, order=1, x_rank=2, dtype=np.float32)
        return model.log_likelihood(x, y) + total((model.forecast(x, y, 2), fitted))

    assert_runs_on_cuda_alone(run, 0.04)


def test_a_model_with_no_density_still_forecasts():
    model = jaxra.coupled_model()
    x, y = series(model, 300)
    with pytest.raises(
        ValueError, match=r"no density, since the model's noise is singular.*x_noise_std"
    ):
        model.log_likelihood(x, y)
    (a, m, *_), found = matrices(model), model.forecast(x, y, 2)
    assert_close(found.mean[1], a @ a @ np.append(y[-1], x[-1]))
    assert_close(found.covariance[0], m @ m.T)


def test_variables_that_are_never_seen_do_not_count_against_the_density():
    model = noisy_model(x_noise_std=None, y_noise_std=None)
    x, y = series(model, 30)
    x = x * np.nan
    assert_relative(model.log_likelihood(x, y), in_statsmodels(model, x, y).loglike())


def test_forecasts_cover_as_stated():
    model = noisy_model()
    x, y = np.asarray(series(model, 46_000)[0]), np.asarray(series(model, 46_000)[1])
    x, y = (a.reshape(2000, 23, -1) for a in (x, y))
    found = model.forecast(x[:, :20], y[:, :20], 3)
    errors = np.concatenate([y, x], -1)[:, 20:] - np.asarray(found.mean)
    squares = np.vecdot(errors, np.linalg.solve(found.covariance, errors[..., None])[..., 0])
    np.testing.assert_allclose((squares < scipy.stats.chi2.ppf(0.9, 5)).mean(0), 0.9, atol=0.02)


def test_masks_and_missing_entries_of_pandas_are_gaps():
    model = noisy_model()
    x, y = with_gaps(*series(model, 30))
    masked, nullable = (
        np.ma.array(np.nan_to_num(x), mask=np.isnan(x)),
        pd.DataFrame(y, dtype="Float64"),
    )
    assert model.log_likelihood(masked, nullable) == model.log_likelihood(x, y)


X, Y = series(noisy_model(), 12)
ERRORS = {
    "x has infinity at index": lambda m: m.log_likelihood(X + np.inf, Y),
    "x has 2 columns, but the model observes 3": lambda m: m.log_likelihood(Y, X),
    "x has 11 rows, y has 12": lambda m: m.log_likelihood(X[1:], Y),
    "observes x and y": lambda m: m.log_likelihood(X),
    "must hold only numbers": lambda m: m.log_likelihood(X.astype(str), Y),
    "Put in rows of NaN": lambda m: m.log_likelihood(pd.DataFrame(X).drop(4), Y[1:]),
    "steps=0 must be a positive": lambda m: m.forecast(X, Y, 0),
    "unstable": lambda _: noisy_model(transition=np.eye(4)).forecast(X, Y, 1),
    "need a real model": lambda _: noisy_model(transition=0.5j * np.eye(4)).log_likelihood(X, Y),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        ERRORS[message](noisy_model())
