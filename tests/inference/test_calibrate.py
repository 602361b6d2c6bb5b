"""`calibrate`, against statsmodels' maximum likelihood and the parameters that made the data."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from statsmodels.tools.numdiff import approx_hess

import jaxra
from jaxra import ConvergenceWarning, StateSpace
from tests.helpers import assert_close, assert_relative, element
from tests.models import in_statsmodels, series

TRUTH = {"ocean_to_atmosphere": 0.02, "atmosphere_to_ocean": 0.002, "radiation": 0.04}


def coupled(physics):
    return jaxra.coupled_model(3, **physics, x_noise_std=0.1, y_noise_std=0.1)


def red(values):
    """One state, seen twice, with its memory and the noise on y."""
    return StateSpace(jnp.reshape(values[0], (1, 1)), [[1.0]], [[1.0]], [[2.0]], 0.5, values[1])


@pytest.mark.slow
def test_a_hundred_fits_of_the_coupled_model_recover_it_and_cover():
    keys = jax.random.split(jax.random.key(0), 100).reshape(4, 25)
    x, y = jax.vmap(jax.vmap(lambda key: coupled(TRUTH).simulate(key, 500)))(keys)
    start = {"ocean_to_atmosphere": 0.1, "atmosphere_to_ocean": 0.02, "radiation": 0.01}
    found = jaxra.calibrate(coupled, start, x, y)
    assert found.converged.shape == (4, 25)
    assert found.converged.all()
    for name, truth in TRUTH.items():
        errors = np.asarray((found.parameters[name] - truth) / found.standard_errors[name])
        assert np.mean(abs(errors) < 1.96) >= 0.9
        assert errors.std() > 0.8
    one = element(found, (1, 2))
    assert_relative(one.log_likelihood, coupled(one.parameters).log_likelihood(x[1, 2], y[1, 2]))


def test_the_maximum_and_its_curvature_are_those_of_statsmodels_likelihood():
    x, y = series(red(np.array([0.98, 0.8])), 100)
    x[::3] = np.nan

    def loss(values):
        return -in_statsmodels(red(values), x, y).loglike() if values[0] < 1 else np.inf

    precisely = {"xatol": 1e-9, "fatol": 1e-13}
    peer = scipy.optimize.minimize(loss, [0.9, 1], method="Nelder-Mead", options=precisely)
    # From here, a Newton step would leave the stable models.
    found = jaxra.calibrate(red, np.array([0.1, 3.0]), x, y)
    assert_close(found.parameters, peer.x, 1e-6)
    assert_close(found.covariance, np.linalg.inv(approx_hess(peer.x, loss)), 1e-3)
    assert_close(found.standard_errors**2, np.diag(found.covariance))


@pytest.mark.slow
def test_a_model_in_single_precision_converges_as_far_as_that_allows():
    def single(values):
        return StateSpace(
            values[:1, None], values[1:, None], [[1]], [[2]], 0.5, 0.8, dtype=np.float32
        )

    x, y = (a.reshape(20, 300, 1) for a in series(single(np.array([0.7, 1])), 6000))
    found = jaxra.calibrate(single, np.array([0.3, 2]), x, y)
    assert found.converged.all()
    assert np.mean(abs(found.parameters - np.array([[0.7, 1]])) < 2 * found.standard_errors) > 0.85


@pytest.mark.slow
def test_on_pure_noise_the_parameters_are_still_those_of_the_likelihood():
    def signal(values):
        return StateSpace(values[:1, None], values[1:, None], [[1.0]], [[1.0]], 1.0, 1.0)

    x, y = np.split(np.random.default_rng(1).normal(size=(600, 2)), 2, axis=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = jaxra.calibrate(signal, np.array([0.5, 1]), x, y)
    assert abs(found.parameters[1]) < 0.01
    assert_relative(signal(found.parameters).log_likelihood(x, y), found.log_likelihood)


@pytest.mark.slow
def test_another_optimiser_and_the_derivative_in_the_data():
    x, y = series(red(np.array([0.7, 0.8])), 40)

    def memory(scale):
        found = jaxra.calibrate(red, np.array([0.5, 1.0]), x, scale * y, optimizer=optax.sgd(0.5))
        return found.parameters[0], found.converged

    run = jax.jit(jax.value_and_grad(memory, has_aux=True))
    (_, converged), slope = run(1.0)
    assert converged
    assert_relative(slope, (run(1.001)[0][0] - run(0.999)[0][0]) / 0.002, 1e-3)


@pytest.mark.slow
def test_parameters_that_the_data_cannot_tell_apart_get_no_standard_errors():
    x, y = series(red(np.array([0.7, 0.8])), 40)
    with pytest.warns(ConvergenceWarning, match="may not tell some parameters apart"):
        found = jaxra.calibrate(lambda p: red((p["a"] + p["b"], 0.8)), {"a": 0.2, "b": 0.1}, x, y)
    assert not found.converged
    assert np.isnan(found.standard_errors["a"])


X, Y = series(coupled(TRUTH), 9)
ERRORS = {
    "build must be a function": (coupled(TRUTH), TRUTH),
    "returned float": (lambda _: 1.0, TRUTH),
    "returned a batch": (coupled, TRUTH | {"radiation": np.array([0.1, 0.2])}),
    "parameters is empty": (coupled, {}),
    "parameters has NaN": (coupled, TRUTH | {"radiation": np.nan}),
    "starting parameters.*unstable": (coupled, TRUTH | {"radiation": -0.1}),
    "no density": (lambda p: jaxra.coupled_model(3, **p), TRUTH),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        jaxra.calibrate(*ERRORS[message], X, Y)
