"""Folds that share a QR or their products, against fitting each fold's own rows."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import jaxra
from jaxra import Moments
from jaxra._batching.chunks import CHUNK_BYTES
from jaxra._core.observations import Observations
from tests.helpers import assert_relative, draw

SHAPES = {"tall": (900, 20, 3), "wide": (40, 150, 2), "square": (60, 70, 4)}


@pytest.fixture(autouse=True)
def _on_numpy():
    with jaxra.use_engine("numpy"):
        yield


def tables(shape, dtype=float):
    rng, (samples, n_x, n_y) = np.random.default_rng(0), SHAPES[shape]
    x = draw(rng, samples, n_x, dtype=dtype) * 0.9 ** np.arange(n_x) @ draw(rng, n_x, n_x)
    return x + 50, x @ draw(rng, n_x, n_y) / 9 + draw(rng, samples, n_y) + np.arange(samples)[
        :, None
    ]


def with_gaps(samples):
    rows = np.arange(samples)
    tests = np.array_split(rows, 7)
    return [(rows[(rows < test[0] - 2) | (rows > test[-1] + 2)], test) for test in tests]


def assert_equals_refitting(x, y, splits, alpha, variant, given=None, tolerance=1e-10, **options):
    method, errors = {"variant": variant, "relative": True}, 0
    for train, test in splits:
        known, new = (None if given is None else given[rows] for rows in (train, test))
        moments = Moments.from_data(x[train], y[train], given=known, **options)
        fit = jaxra.crpls(moments, 2, alpha=[alpha], **method)  # An array takes the full route.
        errors = errors + (abs(np.asarray(fit.predict(x[test], new))[0] - y[test]) ** 2).sum(0)
    found = jaxra.cross_validate(
        x, y, 2, alphas=[alpha], folds=splits, given=given, by_response=True, **method, **options
    )
    assert_relative(found.rmse[0, -1] ** 2 * sum(len(b) for _, b in splits), errors, tolerance)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("variant", ["svd", "pls2"])
@pytest.mark.parametrize("shape", SHAPES)
def test_pls_copies_no_fold(shape, variant, standardize, dtype, monkeypatch):
    monkeypatch.delattr(Observations, "blocks_of")
    x, y = tables(shape, dtype)
    assert_equals_refitting(x, y, with_gaps(len(x)), 1, variant, standardize=standardize)


@pytest.mark.parametrize(("alpha", "variant"), [(0, "svd"), (0.3, "svd"), (0.3, "w2a")])
def test_one_qr_keeps_the_digits_of_an_ill_conditioned_table(alpha, variant, monkeypatch):
    monkeypatch.delattr(Observations, "blocks_of")
    (x, y), rng = tables("tall"), np.random.default_rng(1)
    x = (x - 50) * np.geomspace(1, 1e-5, 20) @ np.linalg.qr(draw(rng, 20, 20))[0]
    x[:, 0], x[:, 1] = x[:, 2], 7.7
    assert_equals_refitting(x, y, with_gaps(900), alpha, variant, draw(rng, 900), 1e-9)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", ["outlier", "rare level", "repeated rows", "no centring"])
@pytest.mark.parametrize("shape", SHAPES)
def test_folds_that_cannot_share_are_fitted_on_their_own(shape, kind, standardize):
    x, y = tables(shape)
    splits = with_gaps(len(x))
    if kind == "outlier":
        x[0] = 1e9
    elif kind == "rare level":
        x[:, 0] = np.arange(len(x)) < 3
    elif kind == "repeated rows":
        splits = [(np.append(train, train[:9]), test) for train, test in splits]
    options = {"standardize": standardize, "center": kind != "no centring"}
    assert_equals_refitting(x, y, splits, 1, "pls2", tolerance=1e-7, **options)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_held_out_skill_of_labelled_data(shape, standardize):
    x, y = tables(shape)
    weights, errors = np.linspace(1, 2, y.shape[1]), 0
    units = weights / (y.std(0, ddof=1) if standardize else 1)
    for train, test in KFold(4).split(x):
        moments = Moments.from_data(x[train], y[train], standardize=standardize).weighted(y=weights)
        predicted = np.asarray(jaxra.pls(moments, 2).predict(x[test]))
        errors += (((predicted - y[test]) * units) ** 2).sum()
    frames = pd.DataFrame(x).add_prefix("x"), pd.DataFrame(y).add_prefix("y")
    options = {"standardize": standardize, "weights": {"y": weights}, "folds": KFold(4)}
    found = jaxra.analyze(*frames, "pls", 2, **options).held_out[2]
    assert_relative(1 - found, errors / (((y - y.mean(0)) * units) ** 2).sum(), 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(("samples", "alpha"), [(700, 0.3), (130, 1), (60, 1)])
def test_the_compiled_engine_shares_as_well(samples, alpha, monkeypatch):
    monkeypatch.delattr(Observations, "blocks_of")
    monkeypatch.setattr("jaxra._engine.jax_ops.NEGLIGIBLE_SIDE", 0)
    x, y = np.split(draw(np.random.default_rng(0), samples, 133), [130], axis=1)
    expected = jaxra.cross_validate(x, y, 2, alphas=[alpha]).rmse
    with jaxra.use_engine("jax"):
        assert_relative(jaxra.cross_validate(x, y, 2, alphas=[alpha]).rmse, expected, 1e-10)


def test_leaving_one_out_of_a_tall_table_keeps_to_its_chunks():
    x, y = np.split(draw(np.random.default_rng(0), 600, 81), [80], axis=1)
    tracemalloc.start()
    try:
        jaxra.cross_validate(x, y, 1, alphas=[0], folds=600)
        assert tracemalloc.get_traced_memory()[1] < 2 * CHUNK_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", SHAPES)
def test_single_precision(shape):
    validate = functools.partial(
        jaxra.cross_validate, *tables(shape), 2, alphas=[1], variant="pls2"
    )
    found = validate(dtype=np.float32).rmse
    assert found.dtype == np.float32
    assert_relative(found, validate().rmse, 1e-4)
