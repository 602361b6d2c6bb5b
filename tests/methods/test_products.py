"""Fits by products: against the full route and the books, and where they must give way."""

import copy
import dataclasses
import gc
import pickle
import tracemalloc
import weakref

import jax
import numpy as np
import pytest

import jaxra
from jaxra import Moments
from jaxra._engine import jax_ops, numpy_ops
from jaxra._engine.deferred import original
from jaxra._linalg import partial
from tests import textbook
from tests.helpers import FIELDS, assert_close, assert_relative, assert_same_fit, draw

METHODS = {
    "pca": jaxra.pca,
    "pls": jaxra.pls,
    "pls2": lambda m, k: jaxra.pls(m, k, variant="pls2"),
    "rda": jaxra.rda,
    "crpls": lambda m, k: jaxra.crpls(m, k, alpha=0.3, relative=True),
    "cca": jaxra.cca,
}
SHAPES = {"tall": (400, 90, 60), "wide": (40, 300, 200), "square": (260, 250, 240)}


@pytest.fixture(autouse=True)
def _on_numpy():
    with jaxra.use_engine("numpy"):
        yield


def tables(samples, *widths, seed=0, dtype=float):
    rng = np.random.default_rng(seed)
    signals = draw(rng, samples, 8, dtype=dtype) * 0.7 ** np.arange(8)
    return [
        5 + signals @ draw(rng, 8, width) + draw(rng, samples, width, dtype=dtype) / 3
        for width in widths
    ]


def is_by_products(fit):
    """Only such a fit has put off x's rank."""
    return "x_rank" not in vars(original(fit))


def in_full(method, moments, count):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numpy_ops, "NEGLIGIBLE_SIDE", np.inf)
        fit = METHODS[method](moments, count)
    assert not is_by_products(fit)
    return fit


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    ("method", "shape"), [(m, s) for m in METHODS for s in SHAPES if m != "cca" or s == "tall"]
)
def test_every_field_equals_that_of_the_full_route(method, shape, dtype, monkeypatch):
    monkeypatch.setattr(partial, "GRAM_SIDE", 200)  # The square problems then go to Lanczos.
    x, y = tables(*SHAPES[shape], dtype=dtype)
    x[:, 3] = 1013.3
    moments = Moments.from_data(x, y, standardize="y", given=np.arange(len(x)))
    fit, expected = METHODS[method](moments, 4), in_full(method, moments, 4)
    assert is_by_products(fit)
    assert_same_fit(fit, expected)
    assert not np.asarray(fit.x_weights)[3].any()
    assert_close(fit.transform(x, np.arange(len(x))), expected.transform(x, np.arange(len(x))))
    np.testing.assert_allclose(fit.stability_ratio, expected.stability_ratio, 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_truncated_and_weighted_blocks(method):
    x, y = tables(80, 20, 12)
    moments = Moments.from_data(x, y).weighted(np.linspace(1, 3, 20)).truncated(9, 7)
    assert_same_fit(METHODS[method](moments, 3), in_full(method, moments, 3))


@pytest.mark.parametrize(("alpha", "variant"), [(0, "svd"), (0.3, "svd"), (1, "svd"), (1, "pls2")])
def test_variables_in_small_units_keep_digits_of_their_own(alpha, variant):
    x, y = tables(20, 8, 7)
    x, y = x * [1, 1, 1, 1, 1, 1e-5, 1e-9, 1e-13], y * [1, 1, 1, 1, 1e-5, 1e-9, 1e-13]
    fit = jaxra.crpls(Moments.from_data(x, y), 3, alpha=alpha, variant=variant)
    assert is_by_products(fit)
    expected = textbook.crpls(x, y, 3, alpha, variant)
    for name in ("eigenvalues", "x_weights", "y_weights", "x_patterns", "y_patterns"):
        assert_relative(getattr(fit, name), getattr(expected, name), 1e-10, name)


def test_principal_components_keep_the_digits_of_small_variables():
    [x] = tables(30, 12)
    x = x * np.append(np.ones(9), [1e-5, 1e-9, 1e-13])
    fit = jaxra.pca(Moments.from_data(x), 3)
    assert is_by_products(fit)
    assert_relative(fit.x_patterns, textbook.crpls(x, x, 3, 1).x_patterns, 1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["lost rank", "single precision", "graded", "huge", "tiny"])
def test_they_give_way_where_digits_or_ranks_are_in_doubt(method, kind):
    rng = np.random.default_rng(0)
    x, y = tables(60, 12, 9)
    low = draw(rng, 60, 3) @ draw(rng, 3, 12)
    x = {
        "lost rank": low,
        "single precision": (low + 300).astype(np.float32),
        "graded": low + 1e-9 * x,
        "huge": x * 1e140,
        "tiny": x * 1e-140,
    }[kind]
    moments = Moments.from_data(x, y)
    fit, expected = METHODS[method](moments, 5), in_full(method, moments, 5)
    assert fit.rank == (3 if kind in ("lost rank", "single precision") else 5)
    assert_same_fit(fit, expected, fields=[name for name in FIELDS if name != "eigenvalues"])


def test_only_the_elements_of_a_batch_that_fail_are_fitted_in_full():
    x, y = (
        np.stack(each) for each in zip(*(tables(30, 6, 5, seed=k) for k in range(6)), strict=True)
    )
    x[4, :, 2:] = x[4, :, :1]
    moments = Moments.from_data(x.reshape(2, 3, 30, 6), y.reshape(2, 3, 30, 5))
    fit = jaxra.pls(moments, 3)
    assert is_by_products(fit)
    np.testing.assert_array_equal(fit.rank, [[3, 3, 3], [3, 2, 3]])
    for name in FIELDS:
        assert_close(getattr(fit, name), getattr(in_full("pls", moments, 3), name), name=name)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_the_compiled_engine_takes_the_same_routes(method):
    moments = Moments.from_data(*tables(300, jax_ops.NEGLIGIBLE_SIDE, 20))
    with jaxra.use_engine("jax"):
        fit = METHODS[method](moments, 3)
    assert is_by_products(fit)
    assert_same_fit(fit, in_full(method, moments, 3))


def test_a_fit_is_whole_to_jax_and_can_be_read_under_jit():
    x, y = tables(30, 6, 5)
    fit, other = (jaxra.pls(Moments.from_data(x, y), 2) for _ in range(2))
    repr(fit), fit.predict(x), fit.transform(x), fit.coefficients
    assert is_by_products(fit)
    assert jax.jit(lambda a: a + fit.x_rank + fit.eigenvalues[0])(0.0) == 6 + other.eigenvalues[0]
    assert isinstance(fit.x_rank + 1, jax.Array)  # A tracer that was kept would raise here.
    full = in_full("pls", Moments.from_data(x, y), 2)
    assert jax.tree.structure(other) == jax.tree.structure(full)
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(other))


def test_what_is_put_off_is_safe_from_later_changes():
    x, y = tables(200, 300, 2)
    fit = jaxra.pls(Moments.from_data(x, y), 2)
    x[:] = 0
    with jax.enable_x64(False):
        assert (int(fit.x_rank), fit.x_weights.dtype) == (199, np.float64)


@pytest.mark.parametrize("duplicate", [lambda a: pickle.loads(pickle.dumps(a)), copy.deepcopy])
def test_a_pickled_estimator_holds_no_training_data(duplicate):
    x, y = tables(200, 300, 2)
    model = jaxra.sklearn.PLS(2).fit(x, y)
    assert is_by_products(model.fit_)
    assert duplicate(model).fit_.x_rank == 199
    assert len(pickle.dumps(jaxra.sklearn.PLS(2).fit(x, y))) < x.nbytes / 10


def test_a_fit_lets_go_of_x_once_its_rank_is_known():
    moments = Moments.from_data(*tables(200, 300, 2))
    fit, factor = jaxra.pls(moments, 2), weakref.ref(original(moments).x.factor.base)
    del moments
    assert factor() is not None
    assert fit.x_rank == 199
    gc.collect()
    assert factor() is None


@pytest.mark.parametrize(
    ("job", "copies"),
    [
        (lambda x: jaxra.pca(Moments.from_data(x[:256]), 3), 1.5 * 256 / 1024),
        (lambda x: jaxra.pls(Moments.from_data(x, x[:, 0]), 3, variant="pls2"), 1.2),
        # With half overlap, the coefficients are twice the series.
        (lambda x: jaxra.welch(x, segment_length=64), 2.8),
    ],
)
def test_a_wide_table_is_copied_once(job, copies):
    [x] = tables(1024, 4000)
    tracemalloc.start()
    try:
        job(x)
        assert tracemalloc.get_traced_memory()[1] < copies * x.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", ["pca", "pls", "pls2", "crpls"])  # The others warn.
def test_rounding_that_outweighs_other_variables_is_removed_as_in_the_full_route(method):
    x, y = (table - 5 for table in tables(200, 10, 3))
    x[:, 0], x[:, 2:] = 101325 + x[:, 0] / 2, x[:, 2:] / 100
    x[:, 1] = 1.1 * x[:, 0]  # One pressure in two units.
    moments = Moments.from_data(x.astype(np.float32), y)
    assert_same_fit(METHODS[method](moments, 2), in_full(method, moments, 2))


@pytest.mark.parametrize("method", METHODS)
def test_a_variable_that_the_conditions_explain_has_no_weight(method):
    x, y = tables(200, 10, 3)
    fit = METHODS[method](Moments.from_data(x * np.append(1e8, np.ones(9)), y, given=x[:, 0]), 2)
    assert not np.asarray(fit.coefficients)[:, 0].any()


@pytest.mark.parametrize("method", ["pca", "pls", "pls2", "rda"])
def test_ordinary_single_precision_data_need_no_decomposition(method):
    x, y = (table.astype(np.float32) for table in tables(200, 60, 40))
    assert is_by_products(METHODS[method](Moments.from_data(x, y), 4))


@pytest.mark.parametrize("method", METHODS)
def test_responses_that_a_traced_call_marked_as_bad_mark_the_fit(method):
    x, y = tables(30, 6, 5)
    good = Moments.from_data(x, y)
    moments = dataclasses.replace(
        good, y=jax.tree.map(lambda leaf: np.nan * np.array(leaf), good.y)
    )
    fit = METHODS[method](moments, 2)
    assert not fit.converged
    assert np.isnan(fit.eigenvalues).all()
