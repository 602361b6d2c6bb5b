"""`analyze` on DataFrames."""

import io

import formulaic
import numpy as np
import pandas as pd
import pytest

import jaxra
from jaxra._labels.reading.design import Design
from jaxra._labels.reading.formula import terms_of
from tests.helpers import assert_close, assert_relative, least_squares, reference, table
from tests.labelled import dune, shuffled

THREE = {"formula": "Al + P + K"}
VEGAN = {
    "dune_A1_Management": ("dune_env", "dune", {"formula": "A1 + Management", "n_components": 4}),
    "dune_partial": ("dune_env", "dune", {"formula": "Management", "given": "A1"}),
    "dune_A1": ("dune_env", "dune", {"formula": "A1"}),
    "vare_AlPK": ("varechem", "varespec", THREE),
    "vare_AlPK_scaled": ("varechem", "varespec", THREE | {"standardize": "y"}),
    "vare_AlPK_hellinger": ("varechem", "varespec", THREE | {"transform": "hellinger"}),
    "vare_all": ("varechem", "varespec", {}),
    "vare_all_scaled": ("varechem", "varespec", {"standardize": "y"}),
}


def rda(x, y, **options):
    return jaxra.analyze(x, y, "rda", **options)


def assert_scores(result, expected):
    for scaling in (1, 2, 3):
        found, wanted = result.scores(scaling, 3), expected[str(scaling)]
        signs = np.sign((found.species * np.array(wanted["species"])).sum())
        for name, values in wanted.items():
            assert_close(getattr(found, name) * signs, values, 1e-8, name)


@pytest.mark.parametrize("name", VEGAN)
def test_ordination_equals_vegan(name):
    x, y, options = VEGAN[name]
    result = rda(table(x), table(y).sample(frac=1, random_state=0), **options)
    assert_relative(result.eigenvalues[:3], reference("vegan")[name]["eigenvalues"][:3])
    assert_scores(result, reference("vegan_scores")[name])
    assert result.scores().sites.index.equals(table(x).index)


def test_the_residual_axes_come_after_all_of_rda():
    explained = rda(*dune(), n_components=2).scores(n_axes=5).explained
    assert list(explained.index[3:]) == ["RDA4", "PC1"]
    assert_relative(explained["PC1"] * 84.1236842105263, 13.230398782111676)  # vegan's


def test_pca_equals_vegan():
    result = jaxra.analyze(table("dune"), method="pca", n_components=2)
    assert_scores(result, reference("vegan_scores")["pca_dune"])
    assert list(result.scores(n_axes=3).sites) == ["PC1", "PC2", "PC3"]


def test_prediction_finds_columns_by_name_and_equals_vegan():
    x, y = table("varechem"), table("varespec")
    found = rda(x[:18], y[:18], **THREE).predict(x[18:].iloc[:, ::-1])
    assert_close(found, reference("vegan")["vare_AlPK_newdata"]["response"], 1e-8)
    assert found.index.equals(x.index[18:])
    assert found.columns.equals(y.columns)


def test_prediction_uses_the_fitted_levels_and_conditions():
    x, y = dune()
    dummies = pd.get_dummies(x, dtype=float).to_numpy()
    expected = pd.DataFrame(least_squares(dummies, y.to_numpy()), y.index, y.columns)
    some = x[x.Management == "SF"]
    for result, given in [
        (rda(x, y, n_components=4), None),
        (rda(x, y, given="A1"), None),
        (rda(x[["Management"]], y, given=x.A1), some.A1[::-1]),
    ]:
        assert_close(result.predict(some, given), expected.loc[some.index])
        assert_close(result.predict(), expected)
    with pytest.raises(ValueError, match=r"'Management' has 'sf'.*not seen.*mean 'SF'"):
        result.predict(some.assign(Management="sf"), some.A1)
    with pytest.raises(ValueError, match=r"no column 'Management'.*mean 'management'"):
        result.predict(some.rename(columns=str.lower), some.A1)


def test_the_transforms_follow_their_definitions():
    x, y = dune()
    y.loc[3] = 0
    sums, lengths = y.sum(axis=1).clip(1), np.sqrt((y**2).sum(axis=1)).clip(1)
    by_hand = {"hellinger": np.sqrt(y.div(sums, axis=0)), "chord": y.div(lengths, axis=0)}
    for name, expected in by_hand.items():
        assert_close(getattr(jaxra, name)(y), expected)
        assert_close(rda(x, y, transform=name).y_patterns, rda(x, expected).y_patterns)


def reread(frame, edit):
    return pd.read_csv(io.StringIO(edit(frame.to_csv())), index_col=0)


def with_empty_rows(text):
    lines = text.splitlines()
    empty = "," * lines[0].count(",")
    return "\n".join([*lines[:4], empty, *lines[4:], empty, empty])


AS_KEPT = {
    "shuffled": lambda x, y: (shuffled(x), shuffled(y, 1)),
    "empty rows": lambda x, y: (reread(x, with_empty_rows), reread(y, with_empty_rows)),
    "empty column": lambda x, y: (reread(x, lambda text: text.replace("\n", ",\n")), y),
    "lower case": lambda x, y: (reread(x, str.lower), y),
    "nullable": lambda x, y: (x.convert_dtypes(), y.convert_dtypes()),
    "objects": lambda x, y: (x.astype(object), y.astype(object)),
    "categories": lambda x, y: (x.astype({"Management": "category"}), y),
    "text labels": lambda x, y: (x.rename("site {}".format), y.rename("site {}".format)[::-1]),
    "two levels": lambda x, y: tuple(t.set_index([t.index // 5, t.index]) for t in (x, y[::-1])),
}


@pytest.mark.parametrize("form", AS_KEPT)
def test_tables_as_people_keep_them_give_the_same_result(form):
    x, y = dune()
    clean, kept = rda(x, y), rda(*AS_KEPT[form](x, y))
    assert_relative(kept.eigenvalues, clean.eigenvalues, 1e-10)
    assert_close(kept.held_out, clean.held_out)
    assert_close(kept.y_patterns.loc[y.columns], clean.y_patterns)


def changed(frame, column, value, row=3):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


FAULTS = {
    r"not in every input: x has 20; y has 99\..*common": lambda x, y: (x, y.rename({20: 99})),
    r"y has labels that repeat: 1\b": lambda x, y: (x, y.rename({2: 1})),
    r"1 and '1' differ only": lambda x, y: (x, y.rename(str)),
    r"x has no label for 1 of": lambda x, y: (x.rename({2: np.nan}), y),
    r"'A1' is text, but looks like numbers.*'<0.1'": lambda x, y: (changed(x, "A1", "<0.1"), y),
    r"'A1' is text.*'2,8'": lambda x, y: (x.assign(A1=x.A1.astype(str).str.replace(".", ",")), y),
    r"y's column 'Poaprat' is text": lambda x, y: (x, changed(y, "Poaprat", "+")),
    r"'Management' has the levels 'SF' and 'sf'": lambda x, y: (changed(x, "Management", "sf"), y),
    r"levels 'SF' and 'SF '": lambda x, y: (changed(x, "Management", "SF "), y),
    r"'name', with.*row identifier": lambda x, y: (x.assign(name=x.index.map("s{}".format)), y),
    r"both have the column 'site'": lambda x, y: (x.reset_index(), y[::-1].reset_index()),
    r"'Sample ID' looks like a row identifier": lambda x, y: (
        x.assign(**{"Sample ID": x.index}),
        y,
    ),
    r"missing values in column 'A1', at row 3\b": lambda x, y: (changed(x, "A1", None), y),
    r"missing values in column 'Management'": lambda x, y: (changed(x, "Management", " "), y),
    r"'A1' is infinite in row 3": lambda x, y: (changed(x, "A1", np.inf), y),
    r"y's column 'no' looks like a row": lambda x, y: (x, y.assign(no=y.index)),
    r"levels 'SF' and 'SF.u200b'": lambda x, y: (changed(x, "Management", "SF\u200b"), y),
    r"'day' holds times": lambda x, y: (x.assign(day=pd.Timestamp("2020")), y),
    r"y's column 'Management' must be numbers": lambda x, y: (x, y.join(x.Management)),
    r"more than one column named 'A1'": lambda x, y: (x[["A1", "A1"]], y),
    r"look like dates": lambda x, y: (x.rename("{}/01/2020".format), y),
    r"x must be a pandas.*ndarray": lambda x, y: (x.to_numpy(), y),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_in_a_table_is_named(message):
    with pytest.raises(ValueError, match=message):
        rda(*FAULTS[message](*dune()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": None}, "method=None must be one of"),
        ({"method": "crpls"}, 'needs alpha=. It may be "cv"'),
        ({"alpha": "cv"}, "It is for method='crpls'"),
        ({"standardise": True}, "Did you mean 'standardize'"),
        ({"segment_length": 8}, "It is for by_frequency='welch'"),
        ({"weights": "coslat"}, "does not suit x"),
        ({"given": "Use"}, "'Use', which is not a column"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jaxra.analyze(*dune(), **{"method": "rda"} | options)


def test_rows_are_left_out_only_on_request():
    x, y = dune()
    more = pd.concat([x, pd.DataFrame({"A1": [1, np.nan], "Management": ["ZZ", "YY"]}, [21, 22])])
    result = rda(more, pd.concat([y, y[:1].rename({1: 22})]), rows="common", missing="drop")
    assert_close(result.coefficients, rda(x, y).coefficients)
    assert "2 left out" in str(result.summary())
    with pytest.raises(ValueError, match="'a' and 'A' differ only in case"):
        rda(x.rename({1: "a"}), y.rename({1: "A"}), rows="common")


@pytest.mark.parametrize("name", ["Ca (mg/kg)", "深さ", "a+b:c*d", "`x`", "$<b>", "C", 900, "1/0"])
def test_any_name_works_in_a_formula(name):
    x, y = dune()
    quoted = "`" + str(name).replace("`", "``") + "`"
    found = rda(x.rename(columns={"A1": name}), y, formula=f"{quoted}*Management")
    assert_relative(found.eigenvalues, rda(x, y, formula="A1*Management").eigenvalues, 1e-10)
    assert list(found.x_weights.index[[0, -1]]) == [name, f"{name}:Management[SF]"]


@pytest.mark.parametrize(
    "formula", ["np.log(A1)", "(A1)", "A1 - 1", "y ~ A1", "A1 +", "A1**2", "{exit()}", "1", "`A1"]
)
def test_a_formula_holds_nothing_but_names(formula):
    with pytest.raises(ValueError, match=r"only column names, \+, : and \*"):
        rda(*dune(), formula=formula)


@pytest.mark.parametrize("formula", ["a*f + g", "f:g", "a:f", "f + f:g", "g*f*a", "a + f*a:g"])
def test_contrasts_span_what_formulaic_gives_for_the_same_formula(formula):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.normal(size=60), "f": list("pqr") * 20, "g": rng.random(60) < 0.5})
    ours = Design.of("x", x, terms_of(formula, list(x)), False).numbers("x", x)
    theirs = formulaic.model_matrix(formula, x.astype({"g": "category"})).to_numpy()
    assert ours.shape[1] == theirs.shape[1] - 1
    assert_close(least_squares(ours, theirs), theirs)


def test_an_ordered_factor_gets_the_polynomials_of_r():
    x, y = table("dune_env"), table("dune")
    use = pd.Categorical(x.Use, ["None", "Hayfield", "Haypastu", "Pasture"], ordered=True)
    polynomials = np.array([[-1, 0, 1], [1, -2, 1]]).T / np.sqrt([2, 6])
    result = rda(pd.Series(use, x.index, name="Use"), y)
    assert list(result.coefficients) == ["Use.L", "Use.Q"]
    assert_close(
        result.coefficients, rda(pd.DataFrame(polynomials[use.codes - 1], x.index), y).coefficients
    )


def test_aliased_columns_are_named():
    x, y = dune()
    result = rda(x.assign(feet=x.A1 * 0.0328, wild=x.Management == "NM", country="NL"), y)
    assert result.aliased == ["feet", "wild[True]", "country[NL]"]
    assert "'feet', 'wild[True]'" in str(result.summary())
    assert_close(result.predict(), rda(x, y).predict())


def test_a_single_precision_column_keeps_its_own_rounding():
    x, y = dune()
    x = x.assign(feet=(x.A1 * 0.0328).astype("float32"), wild=x.Management == "NM", country="NL")
    assert rda(x, y).x_rank == 4


def test_results_share_no_memory_with_the_input_or_each_other():
    x, y = dune()
    y = y.astype(float)
    result = rda(x, y)
    before = result.scores().sites
    y.iloc[:, :] = 0
    patterns = result.y_patterns
    patterns.iloc[:, :] = 0
    assert result.scores().sites.equals(before)
    assert result.y_patterns.any(axis=None)
