"""Whole sample weights repeat rows, through every interface."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxra
from jaxra import Moments
from tests.helpers import assert_close, assert_relative, assert_same_fit, linked, table

X, Y = linked(0, 24)
Z = np.cos(np.arange(24.0))
WEIGHTS = np.random.default_rng(0).integers(0, 4, 24)
ROWS = np.repeat(np.arange(24), WEIGHTS)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}])
def test_moments_are_those_of_repeated_rows(options, engine):
    found = Moments.from_data(X, Y, given=Z, sample_weight=WEIGHTS, **options)
    expected = Moments.from_data(X[ROWS], Y[ROWS], given=Z[ROWS], **options)
    fits = [jaxra.crpls(each, 3, alpha=0.3) for each in (found, expected)]
    assert_same_fit(*fits)
    assert_close(*(fit.predict(X, Z) for fit in fits))


def test_shares_count_as_weights_of_mean_one_and_an_offset_costs_no_digits():
    assert_close(Moments.from_data(X, sample_weight=np.full(24, 1 / 24)).sxx, np.cov(X.T))
    whole = np.round(X * 1000)
    found = Moments.from_data(whole + 2.0**40, sample_weight=WEIGHTS).sxx
    assert_close(found, np.cov(whole.T, fweights=WEIGHTS), 1e-13)


def test_the_gradient_in_the_weights_equals_differences():
    def share(weights):
        return jaxra.rda(Moments.from_data(X, Y, sample_weight=weights), 2).eigenvalues.sum()

    weights, step = WEIGHTS + 0.5, 1e-5 * Z
    expected = (share(weights + step) - share(weights - step)) / 2
    assert_relative(jax.jit(jax.grad(share))(weights) @ step, expected, 1e-6)
    assert np.isnan(jax.jit(share)(weights - 1))


def test_validation_holds_a_row_out_with_all_its_weight():
    groups, options = np.arange(24) // 6, {"folds": 4, "standardize": True}
    repeated = {"x": X[ROWS], "y": Y[ROWS], "groups": groups[ROWS], "n_components": 2, **options}
    weighted = {
        "x": X,
        "y": Y,
        "groups": groups,
        "n_components": 2,
        "sample_weight": WEIGHTS,
        **options,
    }
    found, expected = (jaxra.cross_validate(**k, alphas=[0, 1]) for k in (weighted, repeated))
    for name in ("score", "fold_scores", "rmse"):
        assert_close(getattr(found, name), getattr(expected, name))
    assert_relative(*(jaxra.tune_alpha(**k).score for k in (weighted, repeated)))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "rda", "standardize": True, "given": "A1"},
        {"method": "pls", "variant": "pls2"},
        {"method": "correspondence"},
        {"method": "rda", "distance": "braycurtis"},
    ],
)
def test_an_analysis_is_that_of_repeated_rows(options, tmp_path):
    x, y = table("dune_env")[["A1", "Moisture", "Manure"]], table("dune")
    weights, rows = WEIGHTS[:20], ROWS[ROWS < 20]
    labelled = pd.Series(weights, x.index)[::-1]
    jaxra.analyze(x, y, n_components=2, sample_weight=labelled, **options).save(tmp_path / "file")
    found, (x, y) = (
        jaxra.load(tmp_path / "file"),
        (t.iloc[rows].reset_index(drop=True) for t in (x, y)),
    )
    expected = jaxra.analyze(x, y, n_components=2, groups=pd.Series(rows), **options)
    for name in ("eigenvalues", "coefficients", "held_out", "inertia", "vif"):
        assert_close(getattr(found, name), getattr(expected, name), name=name)
    first = np.unique(rows, return_index=True)[1]
    assert_close(found.scores().sites, expected.scores().sites.iloc[first])
    assert_close(found.scores().species, expected.scores().species)


def test_weights_may_be_a_column_or_an_array_in_the_order_of_x():
    x, y = pd.DataFrame(X).assign(effort=WEIGHTS)[::-1], pd.DataFrame(Y)
    expected = jaxra.rda(Moments.from_data(X[ROWS], Y[ROWS]), 3).eigenvalues
    assert_close(jaxra.analyze(x, y, "rda", sample_weight="effort").eigenvalues, expected)
    result = jaxra.analyze(x.drop(columns="effort"), y, "rda", sample_weight=WEIGHTS[::-1])
    assert_close(result.eigenvalues, expected)
    assert f"independent ({(WEIGHTS == 0).sum()} left out)" in result.summary().facts["Samples"]


@pytest.mark.parametrize("power", [0, -0.5])
def test_the_test_keeps_its_level_whether_or_not_weights_are_precisions(power):
    rng, p_values, adjusted = np.random.default_rng(0), [], []
    for _ in range(100):
        weights = np.exp(1.5 * rng.normal(size=30))
        x, y = rng.normal(size=(30, 3)), rng.normal(size=(30, 4)) * weights[:, None] ** power
        result = jaxra.analyze(pd.DataFrame(x), pd.DataFrame(y), "rda", sample_weight=weights)
        p_values.append(result.test(n_permutations=99).p_value)
        adjusted.append(result.partition({"a": [0], "b": [1, 2]}).adjusted_r_squared[0, 1])
    assert np.mean(np.array(p_values) <= 0.05) <= 0.1
    assert 0.42 < np.mean(p_values) < 0.58
    assert abs(np.mean(adjusted)) < 0.04


@pytest.mark.parametrize(
    ("weights", "message"),
    [(-WEIGHTS, "negative"), (WEIGHTS[1:], "has shape"), (np.eye(24)[0], "zero for all rows")],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        Moments.from_data(X, sample_weight=weights)
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        jaxra.analyze(pd.DataFrame(X), method="pca", sample_weight=weights)
