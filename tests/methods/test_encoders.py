"""`neural_rda` behind an encoder, against the closed form and a link whose limit is known."""

import itertools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxra
from jaxra import ConvergenceWarning, Moments
from jaxra._methods.neural import windows
from tests.helpers import assert_close, linked

KEY = jax.random.key(0)
MIXING = np.random.default_rng(9).normal(size=(2, 4))


def layers(*sizes):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=s) / s[0] ** 0.5, np.zeros(s[1])) for s in itertools.pairwise(sizes)]


def network(parameters, x):
    for weights, bias in parameters:
        x = jnp.tanh(x @ weights + bias[None])
    return x


def linear(parameters, x):
    return x @ parameters


def link(n, seed=0, size=1):
    """x, y, and the part of y that x determines."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 6))
    signal = size * np.column_stack([x[:, 0] * x[:, 1], 1.4 * np.cos(2 * x[:, 2])]) @ MIXING
    return x, 5 + signal + rng.normal(size=(n, 4)), 5 + signal


def trained(x, y, **options):
    return jaxra.neural_rda(
        x, y, 2, **{"key": KEY, "encoder": network, "parameters": layers(6, 24)} | options
    )


def share_of_limit(fit):
    x, y, signal = link(10_000, 1)
    total, left, least = (np.square(y - each).sum() for each in (5, fit.predict(x), signal))
    return (total - left) / (total - least)


def test_products_and_cosines_reach_nine_tenths_of_the_limit_where_rda_finds_nothing():
    x, y, signal = link(2100)
    fit, history = trained(x, y)
    assert fit.converged
    assert share_of_limit(fit) > 0.9
    assert abs(fit.held_out[-1] - signal.var(0).sum() / y.var(0).sum()) < 0.08
    assert abs(fit.rda_held_out[-1]) < 0.02
    assert np.isnan(history.held_out_loss[-1])
    assert history.best_step == history.steps[np.nanargmin(history.held_out_loss)]
    on_features = jaxra.rda(Moments.from_data(np.asarray(network(fit.parameters, x)), y), 2)
    assert_close(fit.explained_y, on_features.explained_y)
    assert_close(np.cov(fit.transform(x).T), np.eye(2))


@pytest.mark.parametrize("kind", ["white", "red", "copied", "grouped"])
def test_noise_has_no_skill(kind):
    x, y, _ = link(2100, size=0)
    rng, groups = np.random.default_rng(0), None
    if kind == "red":
        x, y = (
            np.apply_along_axis(np.convolve, 0, a - a.mean(), np.ones(12) / 3, "same")
            for a in (x, y)
        )
    elif kind != "white":
        rows = rng.permutation(2100) % 70
        x, y = x[rows], y[rows]
        if kind == "grouped":
            x, groups = x + 0.01 * rng.normal(size=x.shape), rows.astype(str)
    assert trained(x, y, groups=groups)[0].held_out[-1] < 0.01


@pytest.mark.parametrize("kind", ["walks", "groups in runs"])
def test_slow_noise_has_no_skill_on_average(kind):
    def skill(seed):
        steps = np.random.default_rng(seed).normal(size=(2100, 10))
        z = steps.cumsum(0) / 20 if kind == "walks" else steps[:10].repeat(210, 0) + steps / 3
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return trained(z[:, :6], z[:, 6:])[0].held_out[-1]

    assert np.mean([*map(skill, range(6))]) < 0.1


def test_discrete_rows_that_recur_are_not_taken_for_replicates():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(2100, 6)) * np.array([1, 1, 1, 0, 0, 0])
    y = (x[:, 0] ^ x[:, 1])[:, None] ^ (rng.random((2100, 4)) < 0.1)
    fit, _ = trained(x, y)
    np.testing.assert_allclose([fit.held_out[-1], fit.rda_held_out[-1]], [0.64, 0], atol=0.06)


def test_controls_in_the_first_rows_do_not_make_an_encoder_look_linear():
    x, y, _ = link(2100)
    x[:300], y[:300] = 0, link(300, size=0)[1] + 1.4 * MIXING[1]
    assert share_of_limit(trained(x, y)[0]) > 0.85


@pytest.mark.slow
def test_a_narrow_linear_encoder_reaches_rda_on_ill_conditioned_data():
    x, y = jaxra.coupled_model().simulate(KEY, 500)
    fit, _ = trained(x, y, encoder=linear, parameters=np.random.default_rng(0).normal(size=(15, 2)))
    assert_close(fit.explained_y, jaxra.rda(Moments.from_data(x, y), 2).explained_y, 1e-6)


@pytest.mark.slow
def test_two_linear_layers_with_a_bias_in_single_precision_reach_it_too():
    x, y = linked(0, 210, 6, 4)
    start = jax.tree.map(np.float32, layers(6, 4, 2))

    def deep(p, x):
        return (x @ p[0][0] + p[0][1][None]) @ p[1][0] + p[1][1][None]

    fit, _ = trained(x, y, encoder=deep, parameters=start)
    assert_close(fit.predict(x), jaxra.rda(Moments.from_data(x, y), 2).predict(x), 1e-5)


def test_rows_that_are_sorted_by_y_train_as_well():
    x, y, _ = link(2100)
    order = y[:, 0].argsort()
    assert share_of_limit(trained(x[order], y[order])[0]) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("width", [2, 9])
def test_a_linear_encoder_gives_the_closed_form(width):
    x, y = linked(0, 210, 6, 4)
    start = np.random.default_rng(0).normal(size=(6, width))
    fit, _ = trained(3 * x + 1, y, encoder=linear, parameters=start, standardize=True)
    exact = jaxra.rda(Moments.from_data(3 * x + 1, y, standardize=True), 2)
    for name in ("eigenvalues", "explained_y", "x_patterns", "y_patterns", "y_weights"):
        assert_close(getattr(fit, name), getattr(exact, name), 1e-7, name)
    assert_close(fit.predict(x, n_components=1), exact.predict(x, n_components=1), 1e-7)
    assert_close(fit.held_out, fit.rda_held_out, 1e-7)


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(windows, "MOST_ROWS", 2100)


def batches(x, y, size=170):
    return [(x[k : k + size], y[k : k + size]) for k in range(0, len(x), size)]


def test_a_short_stream_is_its_table():
    x, y, _ = link(2100)
    assert_close(trained(iter(batches(x, y)), None)[0].predict(x), trained(x, y)[0].predict(x))


@pytest.mark.usefixtures("small_windows")
def test_an_endless_stream_is_read_only_until_training_stops():
    read = itertools.count()
    fit, history = trained((link(500, next(read) + 2)[:2] for _ in itertools.count()), None)
    assert share_of_limit(fit) > 0.95
    assert np.isnan(history.loss[-1])
    assert next(read) * 500 < 2 * 256 * history.steps[np.isfinite(history.loss)][-1]


@pytest.mark.slow
@pytest.mark.usefixtures("small_windows")
def test_a_list_is_read_many_times_and_its_held_out_rows_are_never_trained_on(monkeypatch):
    x, y, _ = link(5000)
    fit, _ = trained(batches(x, y), None)
    assert share_of_limit(fit) > 0.9
    assert_close(fit.explained_y, jaxra.rda(Moments.from_data(fit.features(x), y), 2).explained_y)

    rng, seen = np.random.default_rng(0), []
    original = jaxra._methods.neural.encoder.train

    def spy(course, state, rows, allowed, known, held_out, *rest):
        seen.append(np.isin(held_out.x[:, 0], rows.x[allowed, 0]).any())
        return original(course, state, rows, allowed, known, held_out, *rest)

    monkeypatch.setattr(jaxra._methods.neural.encoder, "train", spy)
    trained(lambda: batches(*(a[order] for order in [rng.permutation(5000)] for a in (x, y))), None)
    assert len(seen) > 10
    assert not any(seen)


@pytest.mark.slow
@pytest.mark.usefixtures("small_windows")
def test_a_batch_may_be_larger_than_a_window():
    with pytest.warns(ConvergenceWarning, match="still falling"):
        _, history = trained(batches(*link(4300)[:2]), None, batch_size=2500, steps=50)
    assert np.isfinite(history.loss).all()


@pytest.mark.usefixtures("small_windows")
def test_a_sorted_stream_is_refused():
    x, y, _ = link(6000)
    order = y[:, 0].argsort()
    with pytest.raises(ValueError, match="sorted or trending"):
        trained(batches(x[order], y[order]), None)


@pytest.mark.slow
def test_parameters_may_hold_functions_and_single_precision_and_rows_may_be_images():
    (x, y, _), [(weights, _)] = link(2100), layers(6, 24)
    start = {
        "w": weights.astype(np.float32),
        "b": np.zeros((1, 24), np.float32),
        "f": jnp.tanh,
        "n": np.arange(6),
    }

    def encoder(p, images):
        return p["f"](images.reshape(len(images), -1)[:, p["n"]] @ p["w"] + p["b"])

    with pytest.warns(ConvergenceWarning, match="still falling"):
        fit, _ = trained(x.reshape(-1, 2, 3), y, encoder=encoder, parameters=start, steps=100)
    assert not fit.converged
    assert (fit.parameters["f"], fit.parameters["w"].dtype) == (jnp.tanh, np.float32)
    assert jax.jit(lambda fit: fit.predict(x.reshape(-1, 2, 3)))(fit).shape == y.shape


@pytest.mark.slow
def test_seeds_are_one_call_under_jit_and_vmap():
    x, y, _ = link(2100)
    skills = jax.jit(jax.vmap(lambda key, y: trained(x, y, key=key)[0].held_out, (0, None)))
    found = skills(jax.vmap(jax.random.key)(np.arange(2)), y)
    assert_close(found[0], trained(x, y)[0].held_out, 1e-3)
    assert found[0, 1] != found[1, 1]


def test_the_linear_network_takes_a_stream_too():
    x, y = linked(0, 40)
    fit, _ = jaxra.neural_rda(iter(batches(x, y, 7)), None, 2, key=KEY)
    assert_close(fit.predict(x), jaxra.rda(Moments.from_data(x, y), 2).predict(x), 1e-8)


X, Y, _ = link(100)
ERRORS = {
    "encoder must be a function": (X, Y, {"encoder": "mlp"}),
    "no arrays of floats": (X, Y, {"parameters": None}),
    "are for an encoder": (X, Y, {"encoder": None}),
    "use jax.vmap": (X, Y, {"encoder": lambda p, x: network(p, x)[0]}),
    "The encoder's output has NaN": (X, Y, {"encoder": lambda p, x: jnp.log(network(p, x))}),
    "would fit any noise": (X[:30], Y[:30], {}),
    "A batch has 8 rows": (X, Y, {"batch_size": 8}),
    "exceeds 1": (X, Y[:, 0], {}),
    "3 groups are too few": (X, Y, {"groups": np.arange(100) % 3}),
    "first axis of samples": (X, Y[1:], {}),
    "takes no Moments": (Moments.from_data(X, Y), None, {}),
    "gave no batches": (iter([]), None, {}),
    "item 0 is not one": ([X], None, {}),
    "Batch 1 has rows of shapes": ([(X, Y), (Y, X)], None, {}),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input(message):
    x, y, options = ERRORS[message]
    with pytest.raises(ValueError, match=message):
        trained(x, y, **options)
