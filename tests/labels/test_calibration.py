"""Choosing components, reading a PLS model, its limits, classes, and files without data."""

import zipfile

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold, StratifiedKFold

import jaxra
from experiments.calibration import Mixtures
from tests.helpers import assert_close, assert_relative, compilations, table
from tests.labelled import dune, fields, signals

NIR, OCTANE = table("gasoline_nir"), table("gasoline_octane")["octane"]
OIL, TASTE = table("oliveoil_chemical"), table("oliveoil_sensory")
# plsr(octane ~ NIR, ncomp = 4, validation = "LOO") in R's pls 2.9-0
RMSEP = [1.3281674013309515, 0.3813088133021366, 0.2578942543773354, 0.2411521840247303]


def refitted_errors(x, y, splits, most):
    """Each fold's mean squared error with 0, 1, … components, by scikit-learn."""
    return np.array(
        [
            [np.mean((y[test] - y[train].mean()) ** 2)]
            + [
                np.mean(
                    (
                        y[test]
                        - PLSRegression(k, scale=False).fit(x[train], y[train]).predict(x[test])
                    )
                    ** 2
                )
                for k in range(1, most + 1)
            ]
            for train, test in splits
        ]
    )


def fewest(errors):
    means = errors.mean(0)
    limit = means.min() + errors[:, means.argmin()].std(ddof=1) / len(errors) ** 0.5
    return np.flatnonzero(means <= limit)[0]


def test_rmse_is_rs_and_fewer_components_need_no_refit():
    result = jaxra.analyze(NIR, OCTANE, "pls", 4, folds=60)
    assert_relative(result.rmse, RMSEP)
    assert_relative(np.sqrt(np.mean((result.held_out_predictions - OCTANE) ** 2)), RMSEP[-1])
    assert_close(
        result.predict(NIR, n_components=2), jaxra.analyze(NIR, OCTANE, "pls", 2).predict()
    )
    assert_close(result.predict(n_components=0), np.full(60, OCTANE.mean()))
    scaled = jaxra.analyze(NIR, OCTANE, "pls", 4, folds=60, standardize="y")
    assert_relative(scaled.rmse, RMSEP)
    with pytest.raises(ValueError, match="exceeds the fit's 4"):
        result.predict(n_components=5)


def test_the_choice_and_its_nested_skill_are_those_of_refitting():
    x, y, splits = NIR.to_numpy(), OCTANE.to_numpy(), list(KFold(4).split(NIR))
    result = jaxra.analyze(NIR, OCTANE, "pls", "cv", folds=KFold(4))
    errors, press = refitted_errors(x, y, splits, 20), 0
    assert result.n_components == len(result.eigenvalues) == fewest(errors)
    assert_relative(result.rmse, np.sqrt(errors.mean(0))[1:], 1e-6)
    for (train, _), own in zip(splits, errors, strict=True):
        inner = [(np.intersect1d(a, train), b) for a, b in splits if b[0] in train]
        press += 15 * own[fewest(refitted_errors(x, y, inner, 20))]
    assert_relative(result.held_out.iloc[-1], 1 - press / (59 * OCTANE.var()))


def test_the_choice_is_the_same_on_sorted_rows_and_finds_a_planted_rank():
    order = OCTANE.sort_values().index
    x, y = (each.loc[order].reset_index(drop=True) for each in (NIR, OCTANE))
    assert_close(
        jaxra.analyze(x, y, "pls", "cv").rmse, jaxra.analyze(NIR, OCTANE, "pls", "cv").rmse
    )
    rng = np.random.default_rng(0)
    amounts = rng.normal(size=(200, 24))
    x = pd.DataFrame(amounts * np.geomspace(1, 1e-2, 24) @ rng.normal(size=(24, 80)))
    result = jaxra.analyze(x, pd.DataFrame(amounts[:, -2:]), "pls", "cv")
    assert result.n_components == 24
    assert result.held_out[24] > 1 - 1e-9


def test_noise_gets_no_components_even_in_replicate(tmp_path):
    rng, specimens, results = np.random.default_rng(0), np.repeat(np.arange(50), 3), []
    for _ in range(10):
        x = pd.DataFrame(rng.normal(size=(50, 12))[specimens] + rng.normal(size=(150, 12)) / 100)
        y = pd.Series(rng.normal(size=50)[specimens])
        results.append(jaxra.analyze(x, y, "pls", "cv", groups=pd.Series(specimens)))
    assert sum(result.n_components > 0 for result in results) <= 1
    assert np.mean([result.held_out.iloc[-1] for result in results]) < 0
    results[-1].save(tmp_path / "file")
    empty = jaxra.load(tmp_path / "file")
    assert "None is clearly better" in empty.summary().facts["Components"]
    assert_close(empty.predict(x), np.full(150, y.mean()))
    assert (empty.predict_interval(x).upper > y.mean() + y.std()).all()
    assert empty.test(n_permutations=19).p_value > 0.05
    with pytest.raises(ValueError, match="vip needs components"):
        empty.vip  # noqa: B018


@pytest.mark.parametrize(("x", "y"), [(NIR, OCTANE.to_frame()), (OIL, TASTE)])
def test_weights_loadings_scores_and_vip_are_the_usual_ones(x, y):
    result = jaxra.analyze(x, y, "pls", 3, variant="pls2", standardize=True)
    peer = PLSRegression(3, tol=1e-28, max_iter=10_000).fit(x, y)
    signs = np.sign((peer.x_weights_ * result.loading_weights.to_numpy()).sum(0))
    for name in ("x_weights", "x_loadings", "y_loadings", "x_scores", "y_scores"):
        found = getattr(result, name.replace("x_weights", "loading_weights"))
        assert_close(found * signs, getattr(peer, f"{name}_"), 1e-8, name)
    squares = (peer.x_scores_**2).sum(0) * (peer.y_loadings_**2).sum(0)
    assert_close(
        result.vip, np.sqrt(x.shape[1] * peer.x_weights_**2 @ squares / squares.sum()), 1e-8
    )
    assert_close(x @ result.coefficients.T + result.intercept, peer.predict(x), 1e-8)

    scaled, outliers = ((x - x.mean()) / x.std()).to_numpy(), result.outliers()
    assert_close(outliers["t2"], (peer.x_scores_**2 / peer.x_scores_.var(0, ddof=1)).sum(1), 1e-8)
    assert_close(outliers["q"], ((scaled - peer.x_scores_ @ peer.x_loadings_.T) ** 2).sum(1), 1e-8)


def test_a_spike_shows_in_q_and_an_extreme_in_t2():
    result = jaxra.analyze(NIR, OCTANE, "pls", 4)
    typical = NIR.mean()
    spiked = typical + 0.2 * (NIR.columns == "nm1300")
    extreme = typical + 8 * result.x_patterns[1]
    found = result.outliers(pd.DataFrame([typical, spiked, extreme], list("cba")))
    assert list(found.index) == list("cba")
    assert (list(found["beyond_q"]), list(found["beyond_t2"])) == ([0, 1, 0], [0, 0, 1])
    lower, upper = result.predict_interval(pd.DataFrame([typical, extreme]))
    assert (upper - lower)[1] > 1.3 * (upper - lower)[0]


@pytest.mark.parametrize("design", [Mixtures(60, 100), Mixtures(20, 100, replicates=3, skew=True)])
def test_limits_cover_as_stated(design):
    found = pd.DataFrame([design.coverage(seed, bootstrap=seed < 8) for seed in range(40)]).mean()
    assert (found > 0.91).all(), found
    assert (found[:-1] < 0.985).all(), found


def test_one_wild_reference_value_does_not_leave_an_empty_model():
    counts = []
    for seed in range(8):
        x, y, _ = Mixtures(60, 100).draw(np.random.default_rng(seed), 60, 1)
        counts.append(jaxra.analyze(x, y + 10 * (y.index == 5), "pls", "cv").n_components)
    assert np.count_nonzero(counts) >= 6


def test_replicates_are_found_in_any_order_but_ties_are_not_taken_for_them():
    x, y, specimens = Mixtures(25, 100).draw(np.random.default_rng(0), 25, 3)
    order = np.random.default_rng(0).permutation(75)
    result = jaxra.analyze(*(k.iloc[order].reset_index(drop=True) for k in (x, y)), "pls", 4)
    assert_close(result.rmse, jaxra.analyze(x, y, "pls", 4, groups=specimens).rmse)
    assert result.summary().facts["Samples"].startswith("75 in 25 groups")
    unrelated = jaxra.analyze(x.iloc[order].reset_index(drop=True), y, "pls", 4)
    assert unrelated.summary().facts["Samples"] == "75 independent"


@pytest.mark.parametrize("options", [{}, {"times": True}, {"folds": StratifiedKFold(4)}])
def test_every_fold_trains_on_every_class(options):
    x, y = classes(0, 0.5)
    x, y = x[:46], y[:46]
    for train, _ in jaxra.analyze(x, y, "pls", "cv", **options)._study.splits:
        assert (
            y[train].value_counts() >= 0.65 * y.value_counts()[y[train].value_counts().index]
        ).all()
        assert y[train].nunique() == 3


def test_limits_hold_with_uneven_weights():
    rng, flagged = np.random.default_rng(0), []
    for _ in range(20):
        x, y, _ = Mixtures(60, 30).draw(rng, 60, 1)
        result = jaxra.analyze(x, y, "pls", 4, sample_weight=np.exp(1.5 * rng.normal(size=60)))
        flagged.append(result.outliers()[["beyond_t2", "beyond_q"]].mean())
    assert (abs(np.mean(flagged, 0) - 0.05) < 0.02).all()


def test_a_series_is_one_row():
    x, y = dune()
    result = jaxra.analyze(x.assign(wet=x.A1 > 4), y, "rda", given="A1")
    row = x.assign(wet=x.A1 > 4).loc[7]
    pd.testing.assert_frame_equal(result.predict(row), result.predict().loc[[7]], check_names=False)
    with pytest.raises(ValueError, match="has no column 'wet'"):
        result.predict(row[:2])
    single = jaxra.analyze(x["A1"], y, "rda")
    assert_close(single.predict(x["A1"])[:1], single.predict(x[["A1"]].loc[1]))


def classes(seed, apart):
    rng, labels = np.random.default_rng(seed), np.repeat(["oak", "ash", "elm"], 20)
    x = rng.normal(size=(60, 80)) + apart * rng.normal(size=(3, 80)).repeat(20, 0)
    return pd.DataFrame(x), pd.Series(labels, name="wood")


def test_classes_go_in_and_come_out():
    x, y = classes(0, 0.3)
    result = jaxra.analyze(x, y, "pls", 2, folds=KFold(5, shuffle=True, random_state=0))
    indicators, expected = pd.get_dummies(y).astype(float), y.copy()
    for train, test in KFold(5, shuffle=True, random_state=0).split(x):
        peer = PLSRegression(2, scale=False, tol=1e-20, max_iter=9999).fit(
            x.values[train], indicators.values[train]
        )
        expected[test] = indicators.columns[peer.predict(x.values[test]).argmax(1)]
    assert list(result.held_out_predictions) == list(expected)
    assert 0.6 < result.accuracy[2] == (expected == y).mean() < 1
    assert_close(result.confusion, pd.crosstab(y, expected), 0)
    assert list(result.predict(x)) == list(result.memberships(x).idxmax(axis=1))
    assert list(jaxra.sklearn.PLSDA(2).fit(x, y).predict(x)) == list(result.predict(x))
    assert result.summary().title == "PLS discriminant analysis of 3 classes on 80 predictors"


def test_classes_of_noise_are_guessed():
    results = [jaxra.analyze(*classes(seed, 0), "pls", k) for seed in range(4) for k in (3, "cv")]
    assert (results[0].predict() == classes(0, 0)[1]).mean() > 0.9
    assert np.mean([result.accuracy.iloc[-1] for result in results]) < 0.4


def test_a_file_without_data_predicts_and_says_what_it_lacks(tmp_path):
    x, y = (each.rename(lambda k: f"secret {k}") for each in (NIR, OCTANE))
    result = jaxra.analyze(x, y, "pls", "cv")
    result.save(tmp_path / "first", data=False)
    jaxra.load(tmp_path / "first").save(tmp_path / "file")
    with zipfile.ZipFile(tmp_path / "file") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(
        part in content for part in (b"secret", x.values[3, 7].tobytes(), y.values[3].tobytes())
    )
    model = jaxra.load(tmp_path / "file")
    for name in ("predict", "transform", "predict_interval", "outliers"):
        assert_close(*(np.array(getattr(each, name)(NIR), float) for each in (model, result)), 0)
    for name in ("vip", "rmse", "held_out", "coefficients", "intercept"):
        assert_close(getattr(model, name), getattr(result, name), 1e-14)
    assert model.summary().facts.items() > result.summary().facts.items()
    for name in [
        "predict",
        "outliers",
        "test",
        "bootstrap",
        "validation",
        "scores",
        "inertia",
        "vif",
        "x_scores",
        "moments",
    ]:
        with pytest.raises(ValueError, match="saved with data=False"):
            getattr(model, name)()


def test_other_kinds_are_saved_without_data_too(tmp_path):
    (x, y), (sea, air), (spectra, woods) = dune(), fields(), classes(0, 1)
    for result, new in [
        (jaxra.analyze(x, y, "rda", distance="braycurtis", given="A1"), x),
        (jaxra.analyze(x, y, "correspondence").forward_select(bounded=False).analysis, x),
        (jaxra.analyze(y, method="correspondence"), y),
        (jaxra.analyze(sea, air, "pls", lag=1, weights="coslat"), sea),
        (jaxra.analyze(spectra, woods.astype("category"), "pls"), spectra),
    ]:
        result.save(tmp_path / "file", data=False)
        model = jaxra.load(tmp_path / "file")
        assert model.predict(new).equals(result.predict(new))
        assert model.summary().table.equals(result.summary().table)
        assert repr(model) == repr(result)
    with pytest.raises(ValueError, match="data=True"):
        jaxra.analyze(*signals(), "rda", by_frequency=True).save(tmp_path / "file", data=False)


ERRORS = {
    'positive integer, or "cv"': lambda: jaxra.analyze(OIL, TASTE, "pls", "auto"),
    '"cv" needs y': lambda: jaxra.analyze(OIL, None, "pca", "cv"),
    'cannot both be "cv"': lambda: jaxra.analyze(OIL, TASTE, "crpls", "cv", alpha="cv"),
    "not for a fit by frequency": lambda: jaxra.analyze(*signals(), "pls", "cv", by_frequency=True),
    "Pass n_components": lambda: jaxra.analyze(OIL, TASTE, "pls", ncomp=2),
    "vip is for PLS": lambda: jaxra.analyze(OIL, TASTE, "rda").vip,
    "accuracy is for classes": lambda: jaxra.analyze(OIL, TASTE, "pls").accuracy,
    "only the class 'oak'": lambda: jaxra.analyze(*(k[:20] for k in classes(0, 1)), "pls"),
    "confidence=95": lambda: jaxra.analyze(OIL, TASTE, "pls").outliers(confidence=95),
}


@pytest.mark.parametrize("message", ERRORS)
def test_a_mistake_gets_its_own_remedy(message):
    with pytest.raises(ValueError, match=message):
        ERRORS[message]()


def test_nothing_here_compiles(tmp_path):
    env, species = dune()
    with jaxra.use_engine("auto"), compilations() as seen:
        model = jaxra.analyze(NIR, OCTANE, "pls", "cv", sample_weight=np.arange(60) % 3)
        model.save(tmp_path / "file", data=False)
        found = [model.predict_interval(NIR), model.outliers(), model.y_scores, model.intercept]
        found.append(jaxra.analyze(*classes(0, 1), "pls").summary())
        found.append(jaxra.sklearn.PLS().fit(OIL, TASTE, np.arange(16)).intercept_)
        for options in [{"method": "correspondence"}, {"method": "rda", "distance": "braycurtis"}]:
            result = jaxra.analyze(env, species, given="A1", **options)
            chosen = result.forward_select(bounded=False).analysis
            found += [chosen.summary(), result.scores(2, 5), result.test(), result.vif]
            found += [result.explained_by_response, jaxra.bases.dbmem(env["A1"])]
            found.append(result.partition({1: "Management", 2: "Management"}).test())
    assert jax.default_backend() != "cpu" or not seen
