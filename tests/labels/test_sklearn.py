import pickle
import re

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cross_decomposition import CCA, PLSSVD, PLSCanonical, PLSRegression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import jaxra
from tests.helpers import assert_close, least_squares, linked

EXACTLY = {"tol": 1e-28, "max_iter": 100_000}


@pytest.mark.parametrize(
    "name",
    ["RDA", "PLS", "PLSDA", "CRPLS", "CCA", pytest.param("SparsePCA", marks=pytest.mark.slow)],
)
def test_the_estimators_pass_the_checks(name):
    outcomes = check_estimator(getattr(jaxra.sklearn, name)(), on_skip=None)
    assert sum(outcome["status"] == "passed" for outcome in outcomes) > 40


def test_pls_equals_scikit_learn():
    x, y = linked(0)
    ours = jaxra.sklearn.PLS(3, standardize=True).fit(x, y)
    theirs = PLSRegression(3, tol=1e-28, max_iter=10_000).fit(x, y)
    assert_close(ours.predict(x), theirs.predict(x), 1e-9)
    assert_close(ours.coef_, theirs.coef_, 1e-9)
    assert_close(x @ ours.coef_.T + ours.intercept_, ours.predict(x))


def test_a_grid_search_scores_as_plain_refitting_does():
    x, y = linked(0)
    search = GridSearchCV(
        jaxra.sklearn.CRPLS(), {"alpha": [0, 1]}, cv=2, scoring="neg_mean_squared_error"
    )
    errors = -search.fit(x, y).cv_results_["mean_test_score"]
    expected = jaxra.cross_validate(x, y, 2, alphas=[0, 1], folds=KFold(2)).rmse[:, -1] ** 2
    assert_close(errors, expected)


def test_each_can_be_a_step_of_a_pipeline():
    x, y = linked(0)
    for step in (jaxra.sklearn.CCA(2), jaxra.sklearn.RDA(2)):
        pipeline = make_pipeline(step, LinearRegression()).set_output(transform="pandas")
        assert_close(pipeline.fit(x, y).predict(x), step.predict(x))
    assert list(step.get_feature_names_out()) == ["rda0", "rda1"]


def test_sparse_pca_is_sparse_and_inverts_by_regression():
    x, _ = linked(0)
    model = jaxra.sklearn.SparsePCA(n_nonzero=2, standardize=True)
    latent = model.fit_transform(x)
    assert list(np.count_nonzero(model.components_, axis=1)) == [2, 2]
    assert_close(model.inverse_transform(latent), least_squares(latent, x))


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (jaxra.sklearn.PLS(3, standardize=True), PLSRegression(3, **EXACTLY)),
        (jaxra.sklearn.PLS(3, variant="w2a"), PLSCanonical(3, scale=False, algorithm="svd")),
        (jaxra.sklearn.PLS(3, variant="svd"), PLSSVD(3, scale=False)),
        (jaxra.sklearn.CCA(3, standardize=True), CCA(3, **EXACTLY)),
    ],
)
def test_an_attribute_with_scikit_learns_name_holds_what_its_does(ours, peer):
    (x, y), (new_x, new_y) = linked(0, 40), linked(1)
    ours, peer = clone(ours).fit(x + 5, y - 3), clone(peer).fit(x + 5, y - 3)
    names = [name for name in vars(peer) if re.fullmatch(r"[xy]_[a-z]+_", name)]
    assert len(names) >= 2
    for name in names:
        assert_close(getattr(ours, name), getattr(peer, name), 1e-7, name)
    found, expected = ours.transform(new_x, new_y), peer.transform(new_x, new_y)
    for mine, theirs, fitted in zip(found, expected, peer.transform(x + 5, y - 3), strict=True):
        assert_close(mine, theirs / fitted.std(0, ddof=1), 1e-7)
    if hasattr(peer, "inverse_transform"):
        rebuilt = ours.inverse_transform(*found), peer.inverse_transform(*expected)
        assert_close(*map(np.hstack, rebuilt), 1e-7)


def test_weights_repeat_rows_and_scale_points_to_standardize():
    (x, y), counts = linked(0), np.arange(16) % 3
    found = jaxra.sklearn.CCA(2).fit(x, y, sample_weight=counts)
    expected = jaxra.sklearn.CCA(2).fit(x.repeat(counts, 0), y.repeat(counts, 0))
    assert_close(found.transform(x, y), expected.transform(x, y))
    assert_close(pickle.loads(pickle.dumps(found)).y_loadings_, expected.y_loadings_)
    with pytest.raises(TypeError, match="standardize=True"):
        jaxra.sklearn.PLS(2, scale=True)
