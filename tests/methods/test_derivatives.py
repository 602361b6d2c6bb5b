"""Derivatives against finite differences, where JAX's own rules for decompositions fail."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxra
from jaxra import Moments
from tests.differences import assert_slopes, check, difference, to_second_order
from tests.helpers import FIELDS, METHODS, VARIANTS, centred, covariance, draw, linked


def fields(fit):
    return {name: getattr(fit, name) for name in FIELDS}


@functools.cache
def along_data(method):
    """Moves x and y by t, and mixes x's rows and columns in a way that keeps its rank."""

    def f(t, x, y, alpha, d):
        x = (x + t * d["rows"] @ centred(x)) @ (jnp.eye(x.shape[1]) + t * d["columns"]) + t * d["x"]
        moments = Moments.from_data(x, y + t * d["y"])
        return fields(METHODS[method](moments, 2, alpha + t * d["alpha"]))

    return to_second_order(f)


def direction(x, y, *, keep_rank, alpha=0.1):
    rng = np.random.default_rng(0)
    dtype = complex if np.iscomplexobj(x) else float
    n, p = x.shape
    return {
        "x": draw(rng, n, p, dtype=dtype) * (not keep_rank),
        "y": draw(rng, *y.shape, dtype=dtype),
        "rows": draw(rng, n, n, dtype=dtype) / n,
        "columns": draw(rng, p, p, dtype=dtype) / p,
        "alpha": alpha,
    }


def factorial():
    """Sxx is a multiple of I."""
    x = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
    return np.column_stack([x, x.prod(1)]), linked(0)[1]


def repeated_columns():
    x, y = linked(1)
    return x[:, [0, 1, 1, 2, 2]] * [1, 1, 0.5, 1, -0.7], y[:, [0, 1, 2, 2]] * [1, 1, 1, 0.5]


def constant_column():
    x, y = linked(2)
    return x * [1, 1, 0, 1, 1] + 3, y


def exact_responses():
    x, _ = linked(3)
    return x, x @ draw(np.random.default_rng(3), 5, 4)


def wide():
    return linked(4, 6, 9, 7, complex)


def wide_with_repeated_samples():
    x, y = wide()
    return x[[0, 1, 2, 3, 3, 0]], y


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "design",
    [
        factorial,
        repeated_columns,
        constant_column,
        exact_responses,
        wide,
        wide_with_repeated_samples,
    ],
)
@pytest.mark.slow
def test_crpls_in_any_direction(variant, design):
    x, y = design()
    check(along_data(variant), x, y, 0.3, direction(x, y, keep_rank=False))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("design", [factorial, repeated_columns, wide, wide_with_repeated_samples])
@pytest.mark.parametrize("alpha", [0.0, 1e-6])
def test_rda_in_directions_that_keep_the_rank(variant, design, alpha):
    x, y = design()
    check(along_data(variant), x, y, alpha, direction(x, y, keep_rank=True, alpha=0.0))


@pytest.mark.parametrize("method", ["cca", "svd", "w2a"])
def test_unregularised_fits_with_units_that_differ_by_1e15(method):
    (x, y), units = linked(10), np.array([1e-8, 1e7, 1.0, 1e-3, 1e4])
    moves = direction(x, y, keep_rank=False, alpha=0.0)
    moves |= {"x": moves["x"] * units, "columns": np.zeros((5, 5))}
    check(along_data(method), x * units, y, 0.0, moves)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("spread", [1e4, 1e8, 1e12, 1e15])
@pytest.mark.parametrize("alpha", [0.3, 1.0])
def test_crpls_with_units_that_differ(variant, spread, alpha, request):
    if variant != "svd" and (spread, alpha) == (1e15, 1):
        request.applymarker(pytest.mark.xfail(reason="second derivatives: see docs/batching.md"))
    (x, y), units = linked(10), np.array([1, spread, 1, 1, 1])
    moves = direction(x, y, keep_rank=False, alpha=0.0)
    moves |= {"x": moves["x"] * units, "columns": np.zeros((5, 5))}
    check(along_data(variant), x * units, y, alpha, moves)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("spread", [1e4, 1e8, 1e15])
def test_crpls_with_responses_whose_units_differ(variant, spread):
    (x, y), units = linked(10), np.array([1, spread, 1, 1])
    moves = direction(x, y, keep_rank=False)
    check(along_data(variant), x, y * units, 0.3, moves | {"y": moves["y"] * units})


@pytest.mark.parametrize("method", ["pca", "cca", "regression"])
@pytest.mark.parametrize("design", [factorial, repeated_columns])
def test_other_methods(method, design):
    x, y = design()
    moves = direction(x, y, keep_rank=method != "pca")
    names = None
    if design is factorial and method == "pca":
        x = x * [3, 2, 1, 1, 1]  # The ties are among the components that are left out.
    if design is repeated_columns and method == "cca":
        moves["y"] = np.asarray(moves["rows"] @ y)
    if design is repeated_columns and method == "regression":
        names = ["coefficients", "explained_y"]
    check(along_data(method), x, y, 0.0, moves, names=names)


def test_regression_where_the_cross_covariance_is_about_to_gain_rank():
    x, y = linked(5)
    y = y[:, [0, 0, 1, 1]]
    moves = direction(x, y, keep_rank=False)
    check(along_data("regression"), x, y, 0.0, moves, names=["coefficients"])


@pytest.mark.parametrize("method", ["pca", "svd"])
def test_tied_components_that_are_kept_together(method):
    x, _ = factorial()
    y = x[:, :4] * [2, 2, 1, 1]
    x = x * [2, 2, 1, 1, 1] @ np.linalg.qr(draw(np.random.default_rng(0), 5, 5))[0]

    def smooth_parts(t, *args):
        return tuple(
            {
                "coefficients": part["coefficients"],
                "total": part["eigenvalues"].sum(),
                "explained_x": part["explained_x"][-1],
                "explained_y": part["explained_y"][-1],
            }
            for part in along_data(method)(t, *args)
        )

    check(smooth_parts, x, y, 0.3, direction(x, y, keep_rank=False))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("alpha", "inward"), [(0.0, 1), (1.0, -1)])
def test_the_slope_at_the_ends_of_the_continuum(variant, alpha, inward):
    x, y = linked(6)
    moves = jax.tree.map(lambda a: a * 0, direction(x, y, keep_rank=True)) | {"alpha": 1.0}
    step = 1e-4 * inward
    values, slope, _ = along_data(variant)(0.0, x, y, alpha, moves)
    samples = [along_data(variant)(k * step, x, y, alpha, moves)[0] for k in range(6)]
    one_sided = np.array([-137, 300, -300, 200, -75, 12]) / (60 * step)
    expected = jax.tree.map(lambda *each: np.tensordot(one_sided, each, 1), *samples)
    assert_slopes(slope, expected, values)


def test_tied_components_of_blocks_that_are_both_about_to_gain_rank():
    x, y = np.eye(6, 5) * [1, 1, 0.5, 0, 0], np.eye(6, 4) * [2, 2, 1, 0]

    def results(t):
        rng = np.random.default_rng(0)
        moved = (a + t * rng.normal(size=a.shape) for a in (x, y))
        fit = jaxra.crpls(Moments.from_data(*moved, center=False), 2, alpha=0.3)
        return {"span": fit.y_weights @ fit.y_weights.T, "coefficients": fit.coefficients}

    check(to_second_order(results))


def scalar(fit):
    """Touches every field, so that reverse mode has to be right about each."""
    return sum(jnp.sum(jnp.sin(abs(value - 0.1))) for value in fields(fit).values())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_reverse_mode(method):
    x, y = (table * (1 + 0.5j) + table[::-1] for table in repeated_columns())
    y = y + linked(7)[1]
    moves = direction(x, y, keep_rank=method in ("cca", "regression"))
    dx = moves["x"] + x @ moves["columns"]

    def f(t):
        moments = Moments.from_data(x + t * dx, y + t * moves["y"])
        return scalar(METHODS[method](moments, 2, 0.3 + t / 10))

    both = jax.jit(jax.value_and_grad(f))
    np.testing.assert_allclose(both(0.0)[1], difference(lambda t: both(t)[0]), rtol=1e-6)


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.grad])
@pytest.mark.slow
def test_second_derivatives_through_reverse_mode(outer):
    x, y = repeated_columns()
    dx = direction(x, y, keep_rank=False)["x"]

    def f(t):
        return scalar(jaxra.crpls(Moments.from_data(x + t * dx, y), 2, alpha=0.3 + t))

    both = jax.jit(outer(lambda t: (jax.grad(f)(t),) * 2, has_aux=True))
    np.testing.assert_allclose(both(0.0)[0], difference(lambda t: both(t)[1]), rtol=1e-6)


def test_through_every_option():
    x, y = factorial()
    given = linked(8)[0][:, [0, 1, 1]]
    moves = direction(x, y, keep_rank=False)
    penalty = np.eye(5) + covariance(*[linked(9)[0]] * 2)

    def f(t):
        moments = Moments.from_data(
            x + t * moves["x"], y, standardize="y", given=given + t * moves["rows"] @ given
        ).truncated(x_rank=4, y_rank=3)
        prior = penalty + t * (moves["columns"] + moves["columns"].T)
        fit = jaxra.crpls(moments, 2, alpha=0.3, relative=True, penalty=prior)
        return fields(fit) | {"predictions": fit.predict(x, given=given)}

    check(to_second_order(f))


def test_the_stability_ratio_where_one_direction_is_missing():
    x, y = linked(11)
    x[:, 4] = x[:, 3]
    change = direction(x, y, keep_rank=False)["x"]

    def f(t):
        fit = jaxra.crpls(Moments.from_data(x + t * change, y).truncated(5), 2, alpha=0.3)
        return {"stability_ratio": fit.stability_ratio, "x_weights": fit.x_weights}

    check(to_second_order(f))


def test_through_a_covariance_with_tied_eigenvalues():
    x, y = factorial()
    moves = direction(x, y, keep_rank=False)
    joint = covariance(*[np.column_stack([x * [2, 1, 1, 1, 0.5], y])] * 2)
    change = covariance(*[np.column_stack([moves["x"], moves["y"]])] * 2)

    def f(t):
        s = joint + t * change
        fit = jaxra.crpls(Moments.from_covariance(s[:5, :5], s[5:, :5], s[5:, 5:]), 2, alpha=0.3)
        return fields(fit) | {"stability_ratio": fit.stability_ratio}

    check(to_second_order(f))


def perturbed_model(t):
    """Every physical parameter, each moved in proportion to its size."""
    return jaxra.coupled_model(
        advection=(0.3 * (1 + t), 0.1 * (1 - t / 2)),
        diffusion=(0.01 * (1 - t), 0.001 * (1 + 2 * t)),
        ocean_to_atmosphere=0.02 * (1 + t / 3),
        atmosphere_to_ocean=0.002 * (1 - t),
        radiation=0.04 * (1 + t),
        radiation_profile=(np.arange(15) // 7 == 1) + t * np.cos(np.arange(15)) / 5,
        noise_std=(0.6 * (1 - t), 0.1 * (1 + t)),
    )


@pytest.mark.parametrize("source", ["spectrum", "moments"])
def test_in_the_parameters_of_the_coupled_model(source):
    def f(t, alpha):
        model = perturbed_model(t)
        moments = (
            model.spectrum(np.array([0.007, 0.1])) if source == "spectrum" else model.moments()
        )
        fit = jaxra.crpls(moments, 2, alpha=alpha)
        return {name: fields(fit)[name] for name in ("eigenvalues", "explained_x", "explained_y")}

    derivatives = to_second_order(f)
    for alpha in (0.0, 1e-5, 0.1, 1.0):
        check(derivatives, alpha, step=3e-3)


@pytest.mark.parametrize("memory", [0.0, 0.6])
def test_of_stationary_covariances_in_a_general_transition(memory):
    rng = np.random.default_rng(0)
    transition, change = np.linalg.qr(draw(rng, 4, 4))[0] * memory, draw(rng, 4, 4)
    noise_input = draw(rng, 4, 1 if memory else 4)

    def f(t):
        model = jaxra.StateSpace(transition + t * change, noise_input, np.eye(4)[:2], np.eye(4)[2:])
        return {
            "sxx": model.moments().sxx,
            "lagged": model.autocovariance(np.array([0, 2])),
            "series": model.simulate(jax.random.key(0), 3)[0],
        }

    check(to_second_order(f))


LOOPS = {
    "pls2": lambda x, y: jaxra.pls(Moments.from_data(x, y), 2, variant="pls2").x_weights,
    "gls": lambda x, y: jaxra.gls(x[:, :2], y[:, 0].cumsum() / 3 + x[:, 2], jaxra.AR1()).sigma,
    "chunks": lambda x, y: (
        jaxra.sweep(Moments.from_data(x, y), 1, alphas=[0.1, 0.5], chunk_size=1).explained_y
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPS)
def test_second_derivatives_through_loops_in_reverse_mode(name):
    (x, y), (change, _) = linked(0), linked(1)
    slope = jax.grad(lambda t: (LOOPS[name](x + t * change, y) ** 3).sum())
    both = jax.jit(lambda t: jax.jvp(slope, (t,), (1.0,)))
    np.testing.assert_allclose(both(0.0)[1], difference(lambda t: both(t)[0]), rtol=1e-6)
