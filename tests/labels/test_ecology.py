"""Correspondence analysis, distance-based RDA, selection, partitioning and space, against vegan."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import jaxra
from jaxra._labels.reporting import significance, statistics
from tests.helpers import assert_close, assert_relative, least_squares, reference, table
from tests.labelled import shuffled

VEGAN = reference("vegan_ecology")
ENV, DUNE, SOIL, PLANTS = map(table, ["dune_env", "dune", "varechem", "varespec"])
FACTORS = ENV.astype({"Moisture": "category", "Manure": "category"})
BRAY = {"method": "rda", "distance": "braycurtis"}
CCA = {"method": "correspondence"}
HELLINGER = {"method": "rda", "transform": "hellinger"}

ORDINATIONS = {
    "cca_vare": (SOIL, PLANTS, CCA | {"formula": "Al + P + K"}),
    "cca_dune": (ENV, DUNE, CCA | {"formula": "A1 + Management"}),
    "cca_partial": (ENV, DUNE, CCA | {"formula": "Management + Use", "given": "A1"}),
    "ca": (DUNE, None, CCA),
    "dbrda_dune": (ENV, DUNE, BRAY | {"formula": "A1 + Management"}),
    "dbrda_partial": (SOIL, PLANTS, BRAY | {"formula": "P + K", "given": "Al"}),
    "dbrda_negative": (FACTORS, DUNE, BRAY),
    "dbrda_manhattan": (ENV, DUNE, BRAY | {"formula": "A1 + Use", "distance": "cityblock"}),
    "rda": (
        ENV,
        DUNE,
        {"method": "rda", "formula": "A1 + Management", "given": "Use", "transform": "log1p"},
    ),
}
CONSTRAINED = [name for name in ORDINATIONS if name != "ca"]


def ordination(name):
    x, y, options = ORDINATIONS[name]
    return jaxra.analyze(x, y, n_components=len(VEGAN[name]["eigenvalues"]), **options)


def bray_curtis(species):
    return pd.DataFrame(squareform(pdist(species, "braycurtis")), species.index, species.index)


def sites(seed, count=30, link=0.0):
    """Five predictors, and counts whose totals differ widely. The first predictor may matter."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(count, 5)), columns=list("abcde"))
    means = np.exp(rng.normal(size=(count, 1)) + link * x[["a"]].to_numpy() * rng.normal(size=8))
    return x, pd.DataFrame(
        rng.poisson(5 * means) + np.eye(8, dtype=int)[rng.integers(8, size=count)]
    )


@pytest.mark.parametrize("name", ORDINATIONS)
def test_inertia_eigenvalues_and_scores_equal_vegans(name):
    result, expected = ordination(name), VEGAN[name]
    assert list(result.inertia.index) == ["total", "conditional", "constrained", "residual"]
    assert_close(result.inertia, expected["inertia"])
    assert_relative(result.eigenvalues, expected["eigenvalues"])
    assert_close(result.explained_y, np.cumsum(expected["eigenvalues"]) / expected["inertia"][0])
    for scaling in (1, 2, 3):
        tables = expected[f"scaling_{scaling}"]
        scores = result.scores(scaling, len(tables["sites"][0]))
        signs = np.sign((scores.sites[:6].to_numpy() * tables["sites"]).sum(0))
        for part, values in tables.items():
            # vegan sorts an unordered factor's levels as we do, and drops an aliased contrast.
            assert_close(getattr(scores, part)[:6].to_numpy() * signs, values, 1e-8, part)


@pytest.mark.parametrize("name", CONSTRAINED)
def test_f_and_collinearity_equal_vegans(name):
    result, expected = ordination(name), VEGAN[name]
    for by, key in [("model", "F"), ("terms", "terms"), ("margin", "margin")]:
        found = result.test(by=by, n_permutations=9)
        assert_relative(np.ravel(found.statistic), expected[key], name=by)
        assert_relative(found.table["variance"]["residual"], expected["inertia"][-1])
    assert_relative(result.vif, expected["vif"])
    assert_relative(result.test(by="axis").table["variance"][1], expected["eigenvalues"][0])
    # For correspondence analysis vegan's comes from 20,000 permutations, and ours from a formula.
    # With conditions it permutes in another way, so ours is held to the difference of two without.
    [wanted] = expected["adjusted"]
    if name == "cca_partial":
        wanted = VEGAN["cca_all"]["adjusted"][0] - VEGAN["cca_A1"]["adjusted"][0]
    adjusted = float(result.summary().facts["Adjusted R²"].partition(",")[0])
    assert abs(adjusted - wanted) < (0.002 if "cca" in name else 1e-4)
    if "goodness" in expected:
        assert_close(result.explained_by_response[:6], expected["goodness"])


@pytest.mark.parametrize("name", ["cca_dune", "cca_partial", "dbrda_dune"])
def test_each_permutation_gives_vegans_f(name, monkeypatch):
    found = []

    def recorded(*args, **options):
        found.append(real(*args, **options))
        return found[-1]

    real, result = statistics.f_test, ordination(name)
    monkeypatch.setattr(statistics, "f_test", recorded)
    result.test(permutations=np.array(VEGAN["permutations"], int) - 1)
    null, expected = np.asarray(found[0].null), np.array(VEGAN[name]["permuted_F"])
    if "dbrda" in name:  # Ours have the embedding's shift, which keeps their order.
        assert list(null.argsort()) == list(expected.argsort())
    else:
        assert_relative(null, expected)


@pytest.mark.parametrize("options", [CCA, BRAY])
def test_noise_is_rejected_at_the_level_and_has_no_skill(options):
    results = [jaxra.analyze(*sites(seed), **options) for seed in range(60)]
    assert 0.4 < np.mean([each.test(n_permutations=99).p_value for each in results]) < 0.6
    assert max(each.held_out[3] for each in results[:10]) < 0
    x, y = sites(0, count=60, link=1.0)
    assert jaxra.analyze(x, y.div(y.sum(axis=1), axis=0), **options).held_out[1] > 0.2


def test_correspondence_skill_is_that_of_refitting():
    x, counts = ENV[["A1", "Moisture", "Manure"]], DUNE.to_numpy()
    totals, shares = counts.sum(1), counts / counts.sum(1, keepdims=True)
    means = counts.sum(0) / counts.sum()
    each = [
        jaxra.analyze(x.drop(k), DUNE.drop(k), "correspondence", 2).predict(x.loc[[k]])
        for k in x.index
    ]
    press, total = (totals @ (shares - v) ** 2 @ (1 / means) for v in (np.vstack(each), means))
    assert_relative(jaxra.analyze(x, DUNE, "correspondence", 2).held_out[2], 1 - press / total)


def test_distance_skill_is_that_of_refitting():
    x, gower = ENV[["A1", "Moisture", "Manure"]], -(bray_curtis(DUNE).to_numpy() ** 2) / 2
    press = 0
    for row, k in enumerate(x.index):
        fit = jaxra.analyze(x.drop(k), DUNE.drop(k), n_components=2, **BRAY)
        blend = 1 / 19 + fit.transform().to_numpy() @ fit.transform(x.loc[k]).to_numpy()[0] / 18
        contrast = np.insert(-blend, row, 1)
        press += contrast @ gower @ contrast
    result = jaxra.analyze(x, DUNE, n_components=2, **BRAY)
    assert_relative(result.held_out[2], 1 - press / result.inertia["total"])
    scores = result.scores(2, 2)
    assert_close(result.correlations, scores.sites.corrwith(scores.constraints))


def test_euclidean_distance_is_rda():
    plain, by_distance = (jaxra.analyze(ENV, DUNE, "rda", distance=d) for d in (None, "euclidean"))
    for name in ("eigenvalues", "held_out", "inertia", "y_patterns", "explained_by_response"):
        assert_close(getattr(by_distance, name), getattr(plain, name), name=name)
    assert_close(by_distance.predict(), plain.predict())
    assert by_distance.test().p_value == plain.test().p_value


def test_a_table_of_distances_is_matched_by_label(tmp_path):
    expected, square = jaxra.analyze(ENV, DUNE, **BRAY), bray_curtis(DUNE)
    square.where(np.tri(20, k=-1, dtype=bool)).to_csv(tmp_path / "lower.csv")
    for y, distance in [
        (None, shuffled(square)),
        (DUNE, pd.read_csv(tmp_path / "lower.csv", index_col=0)),
        (shuffled(square), "precomputed"),
    ]:
        result = jaxra.analyze(shuffled(ENV)[ENV.columns], y, "rda", distance=distance)
        assert_close(result.eigenvalues, expected.eigenvalues)
        assert_close(result.held_out, expected.held_out)
        assert len(result.scores().species) == (30 if y is DUNE else 0)
    fewer = jaxra.analyze(ENV[2:], None, "rda", distance=square, rows="common")
    assert_close(fewer.inertia, jaxra.analyze(ENV[2:], DUNE[2:], **BRAY).inertia)


def test_an_absent_species_changes_nothing_and_presence_ignores_amounts():
    result = jaxra.analyze(ENV, DUNE.assign(absent=0), **CCA)
    assert_close(result.eigenvalues, jaxra.analyze(ENV, DUNE, **CCA).eigenvalues)
    assert "absent" in result.summary().facts["Constant in y"]
    found = jaxra.analyze(ENV, DUNE, **CCA, transform="presence")
    assert_close(found.held_out, jaxra.analyze(ENV, DUNE > 0, **CCA).held_out)
    plain = jaxra.analyze(DUNE, **CCA, transform="log1p")
    assert_close(plain.transform(DUNE[:3]), plain.transform()[:3])


SELECTIONS = {
    "forward_dune": (ENV, DUNE, HELLINGER),
    "forward_factors": (FACTORS, DUNE, HELLINGER),
    "forward_vare": (
        SOIL[["N", "P", "K", "Al", "Mn", "Baresoil", "Humdepth", "pH"]],
        PLANTS,
        HELLINGER,
    ),
    "forward_partial": (ENV, DUNE, HELLINGER | {"given": "A1"}),
    "forward_bray": (ENV, DUNE, BRAY),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_selection_takes_vegans_steps(name):
    (x, y, options), expected = SELECTIONS[name], VEGAN[name]
    result = jaxra.analyze(x, y, **options)
    found = result.forward_select(n_permutations=9999)
    assert found.terms == expected["terms"]
    assert_relative(found.table["adjusted_r_squared"], expected["adjusted"])
    assert_relative(found.table["statistic"][:-1], expected["F"])
    assert found.table["p_value"]["all terms"] == result.test(n_permutations=9999).p_value
    chosen = jaxra.analyze(x, y, formula=" + ".join(found.terms), **options)
    assert_close(found.analysis.inertia, chosen.inertia)
    assert_close(found.analysis.predict(x), chosen.predict(x))


@pytest.mark.parametrize(
    "name", ["forward_dune", "forward_partial", "forward_vare", "forward_bray"]
)
def test_a_steps_p_value_is_that_of_vegans_nested_models(name):
    (x, y, options), expected = SELECTIONS[name], np.array(VEGAN[name]["p"])
    found = jaxra.analyze(x, y, **options).forward_select(n_permutations=9999).table["p_value"]
    assert (abs(found[:-1] - expected) < 4 * np.sqrt(2 * expected / 9999) + 2e-4).all()


def test_each_fold_selects_again_and_the_test_is_of_all_the_candidates(tmp_path):
    x, y = sites(2, count=24, link=0.3)
    options, y = {"key": jax.random.key(3), "bounded": False}, pd.DataFrame(jaxra.hellinger(y))
    whole, errors, choices = jaxra.analyze(x, y, "rda"), [], set()
    for k in x.index:
        fold = jaxra.analyze(x.drop(k), y.drop(k), "rda").forward_select(**options)
        choices.add(tuple(fold.terms))
        errors.append(
            y.loc[[k]] - (fold.analysis.predict(x.loc[k]) if fold.terms else y.drop(k).mean())
        )
    assert len(choices) > 1
    whole.forward_select(**options).analysis.save(tmp_path / "file")
    chosen = jaxra.load(tmp_path / "file")
    assert_relative(chosen.held_out.iloc[-1], 1 - np.square(errors).sum() / (23 * y.var().sum()))
    assert chosen.test().p_value == whole.test().p_value
    assert chosen.test().facts["Selected"] == significance.SELECTED


def test_selection_finds_nothing_in_noise_or_between_few_groups_or_trends():
    found = [jaxra.analyze(*sites(seed), **HELLINGER).forward_select() for seed in range(60)]
    assert sum(each.analysis is not None for each in found) <= 5
    # vegan, which has no first test, takes Al from these fourteen.
    assert "together" in jaxra.analyze(SOIL, PLANTS, **HELLINGER).forward_select().facts["Stopped"]
    rng, chosen = np.random.default_rng(0), []
    for _ in range(10):
        plots, months = np.repeat(np.arange(10), 6), pd.date_range("2000", periods=60, freq="MS")
        x, y = (pd.DataFrame(rng.normal(size=(10, 3))[plots]) for _ in "xy")
        y = y + rng.normal(size=(60, 3)) / 3
        chosen += jaxra.analyze(x, y, "rda", groups=pd.Series(plots)).forward_select().terms[:1]
        x, y = (pd.DataFrame(rng.normal(size=(60, 3)).cumsum(0), months) for _ in "xy")
        chosen += jaxra.analyze(x, y, "rda").forward_select().terms[:1]
    assert len(chosen) <= 3


def test_an_interaction_waits_for_its_main_effects_and_a_copy_adds_nothing():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(80, 3)), columns=list("abc")).assign(copy=lambda t: 3 * t.a)
    y = (2 * x.a * x.b + 1.5 * x.a + x.b + rng.normal(size=80) / 3).to_frame()
    result = jaxra.analyze(x, y, "rda", formula="a*b + c + copy")
    assert result.forward_select(bounded=False).terms == ["a", "b", "a:b"]


def test_partitioning_equals_varpart_and_tests_its_fractions():
    tables = {"soil": ENV[["A1", "Moisture"]], "farm": shuffled(ENV[["Management"]])}
    three = jaxra.partition_variation(tables | {"use": ENV[["Use", "Manure"]]}, DUNE, **HELLINGER)
    order = [(0,), (1,), (2,), (0, 1), (1, 2), (0, 2), (0, 1, 2)]
    assert_close([*map(three.fractions.get, order), three.residual], VEGAN["varpart"]["fractions"])
    whole = jaxra.analyze(ENV, DUNE, **BRAY)
    two = whole.partition({"soil": "A1 + Moisture", "farm": "Management"})
    assert list(two.table.index) == ["soil only", "farm only", "soil & farm", "residual"]
    assert_close(two.table["adjusted_r_squared"], VEGAN["varpart_bray"]["fractions"])
    partial = jaxra.analyze(ENV, DUNE, formula="Management", given=["A1", "Moisture"], **BRAY)
    tests = two.test()
    assert tests.p_value["farm only"] == partial.test().p_value
    assert_relative(tests.statistic["farm only"], partial.test().statistic)
    inertia = partial.inertia / partial.inertia["total"]
    assert_relative(two.r_squared[0,], inertia["conditional"])


def test_spatial_eigenvectors_equal_pcnm():
    points, expected = table("scattered").iloc[:20, :2], np.array(VEGAN["pcnm"]["vectors"])
    for found in (jaxra.bases.dbmem(points.to_numpy()), jaxra.bases.dbmem(points * 1e-9 + 1e-6)):
        assert_close(
            found * np.sign((np.asarray(found) * expected).sum(0))[None, :], expected, 1e-8
        )
    assert_close(jaxra.bases.dbmem(points[::-1])[::-1], jaxra.bases.dbmem(points), 0)


def test_spatial_eigenvectors_on_a_transect_are_waves_that_explain_a_patch():
    rng, places = np.random.default_rng(0), pd.Series(np.arange(50) * 0.1 + 5e5)
    waves = jaxra.bases.dbmem(places, autocorrelated=True)
    assert_close(abs(waves), abs(jaxra.bases.dbmem(np.arange(50), autocorrelated=True)), 1e-7)
    assert ((waves * waves.shift()).sum() > -1 / 50).all()
    assert len(waves.columns) == 24
    y = pd.DataFrame(np.sin(np.arange(50) / 5)[:, None] + rng.normal(size=(50, 3)) / 3)
    result = jaxra.analyze(waves, y, "rda")
    assert result.summary().facts["Samples"] == "50 independent"
    assert result.test().p_value == 0.001
    assert_close(
        jaxra.analyze(waves, y, "regression").predict(), least_squares(waves.values, y.values)
    )


def test_degrees_go_on_the_sphere():
    rng = np.random.default_rng(0)
    points = pd.DataFrame({"Long": rng.uniform(170, 190, 15), "lat": rng.uniform(60, 70, 15)})
    expected = jaxra.bases.dbmem(jaxra.bases.on_sphere(points.lat, points.Long))
    points["Long"] = (points["Long"] + 180) % 360 - 180
    assert_close(abs(jaxra.bases.dbmem(points)), abs(expected), 1e-8)


def test_spatial_eigenvectors_come_from_distances_too():
    points = table("scattered").iloc[:20, :2]
    apart = pd.DataFrame(squareform(pdist(points)), points.index, points.index)
    assert_close(abs(jaxra.bases.dbmem(apart)), abs(jaxra.bases.dbmem(points)), 1e-8)


def test_an_array_of_weights_follows_the_first_table():
    weights, tables = np.arange(1.0, 21), [ENV[["A1"]][::-1], ENV[["Use"]]]
    found = jaxra.partition_variation(tables, DUNE, sample_weight=weights[::-1])
    expected = analysis(sample_weight=weights).partition({1: "A1", 2: "Use"})
    assert_close(found.table, expected.table)


def test_repeated_visits_test_the_treatment_between_plots_and_not_a_term_that_cannot_move():
    rng, plot, week = np.random.default_rng(0), *np.divmod(np.arange(132), 11)
    x = pd.DataFrame({"dose": plot % 3, "week": week}).astype("category").assign(plot=plot)
    effects = np.outer(plot % 3, rng.normal(size=9)) / 2 + np.outer(week, rng.normal(size=9)) / 9
    y = pd.DataFrame(rng.poisson(9 * np.exp(effects)))
    free = analysis(x, y, **CCA, groups="plot", times=False).test(by="margin")
    assert (free.p_value < 0.01).all()
    series = analysis(x, y, groups="plot", times=True).test(by="margin")
    assert np.isnan(series.p_value["week"])
    assert "'week'" in series.facts["Cannot move"]


def analysis(x=ENV, y=DUNE, **options):
    return jaxra.analyze(x, y, **{"method": "rda"} | options)


ERRORS = {
    "all zero in row 3": lambda: analysis(y=DUNE.mul(DUNE.index != 3, axis=0), **CCA),
    "all zero in row 1, 2": lambda: analysis(y=DUNE.mul(DUNE.index > 2, axis=0), **BRAY),
    "Correspondence analysis needs abundances.*'Agrostol' of row 1": lambda: analysis(
        y=DUNE - 1, **CCA
    ),
    "'log1p' needs abundances": lambda: analysis(y=-DUNE, transform="log1p"),
    'own measure.*standardize="x"': lambda: analysis(standardize=True, **CCA),
    "Did you mean 'braycurtis'": lambda: analysis(distance="bray"),
    "distances already": lambda: analysis(y=bray_curtis(DUNE), **BRAY),
    "as a similarity": lambda: analysis(distance=1 - bray_curtis(DUNE)),
    "not symmetric between 1 and 2": lambda: analysis(distance=bray_curtis(DUNE) * np.tri(20)),
    "same labels on its rows": lambda: analysis(distance=DUNE),
    'distance is for method="rda"': lambda: analysis(method="pls", distance="cosine"),
    "no α to vary": lambda: analysis(**BRAY).validation(),
    "bootstrap needs y's own": lambda: analysis(**BRAY).bootstrap(),
    "cannot be tested first": lambda: analysis(SOIL[:12], PLANTS[:12]).forward_select(),
    'forward_select is for "rda"': lambda: analysis(method="pls").forward_select(),
    "'Uses', which is not a term.*'Use'": lambda: analysis().partition({1: "A1", 2: ["Uses"]}),
    "all in one place": lambda: jaxra.bases.dbmem(np.ones((5, 2))),
    'standardize="x" or "y"': lambda: analysis(scale=True),
    r"astype\(\{'Manure': \"category\"": lambda: analysis(formula="A1 + factor(Manure)"),
    r"x\['A1'\] = np.log\(": lambda: analysis(formula="log(A1) + Use"),
    r"x\['A1'\] = np.log1p\(": lambda: analysis(formula="log(A1 + 1) + Use"),
    "as a column of its own": lambda: analysis(formula="log(A1*Manure)"),
    "leave formula out.*given='A1'": lambda: analysis(formula="~ . + Condition(A1)"),
    'method="rda" with a distance': lambda: analysis(method="dbrda"),
    "y looks like distances": lambda: jaxra.partition_variation([ENV, ENV], bray_curtis(DUNE)),
    "y chose these terms": lambda: (
        analysis(**HELLINGER).forward_select().analysis.partition({1: "Moisture", 2: "Management"})
    ).test(),
    "given='A1 \\+ Use'": lambda: analysis(formula="Manure + Condition(A1 + Use)"),
    "all of x's columns, leave formula out": lambda: analysis(formula="dune ~ ."),
    "formula='A1 \\+ Use'\\. The responses": lambda: analysis(formula="~ A1 + Use"),
    "'Use'.*keep_default_na=False": lambda: analysis(ENV.replace("Pasture", np.nan)),
}


@pytest.mark.parametrize("message", ERRORS)
def test_a_mistake_gets_its_own_remedy(message):
    with pytest.raises(ValueError, match=message):
        ERRORS[message]()
