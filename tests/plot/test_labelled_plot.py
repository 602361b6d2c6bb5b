"""Pictures of an `Analysis`."""

import io
import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import jaxra
from jaxra import plot
from jaxra.plot import _labelled
from tests.helpers import assert_close, linked, table
from tests.labelled import dune, fields, signals

AWKWARD = r"_$\oops{$ <b>"


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def drawn_text(ax):
    """Mathematics that does not parse raises here."""
    ax.figure.savefig(io.BytesIO())
    return [text.get_text().strip() for text in ax.figure.findobj(Text) if text.get_visible()]


def line(ax, label):
    [found] = (each for each in ax.lines if each.get_label() == label)
    return found.get_xydata()


def test_the_triplot_shows_the_scores_under_labels_that_keep_apart(ax):
    x, y = dune()
    x = x.rename(columns={"A1": AWKWARD}).replace({"SF": AWKWARD})
    result = jaxra.analyze(x, y.rename(columns={"Agrostol": AWKWARD}), "rda")
    assert plot.triplot(result, scaling=3, color_by="Management", ax=ax) is ax
    assert drawn_text(ax).count(AWKWARD) == 3
    scores = result.scores(3, 2)
    assert_close(line(ax, "Responses"), scores.species)
    assert_close(line(ax, "Levels"), scores.centroids)
    assert_close(line(ax, "NM"), scores.sites[x.Management == "NM"])
    tip, arrow = line(ax, "Predictors")[1], scores.biplot.loc[AWKWARD]
    assert_close(tip / np.hypot(*tip), arrow / np.hypot(*arrow))
    boxes = [Text.get_window_extent(t) for t in ax.texts if t.get_text() and t.get_visible()]
    assert len(boxes) > 35
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_scree_and_patterns_use_the_labels(ax):
    x, y = dune()
    result = jaxra.analyze(x.rename(columns={"A1": AWKWARD}), y, "rda")
    assert_close(line(plot.scree(result, ax=ax), "Held out")[:, 1], result.held_out)
    assert_close(line(plot.patterns(result, 2, ax=ax), "2")[:, 1], result.x_patterns[2])
    assert AWKWARD in drawn_text(ax)
    with pytest.raises(ValueError, match="components, 1 to 3"):
        plot.patterns(result, 0, ax=ax)


def test_a_map_is_upright_and_in_one_piece_across_the_date_line(ax):
    x, y = fields()
    x = x.assign_coords(lon=[-175.0, 175.0]).rename(AWKWARD).transpose("lon", "time", "lat")
    result = jaxra.analyze(x, y, "pls", 2, weights="coslat")
    [mesh] = plot.pattern_map(result, 2, ax=ax).collections
    expected = result.x_patterns.sel(component=2).T[::-1, ::-1]
    np.testing.assert_array_equal(mesh.get_array().filled(np.nan), expected)
    assert (ax.get_xlim(), mesh.norm(0)) == ((170, 190), 0.5)
    assert f"{AWKWARD} pattern (K)" in drawn_text(ax)


def test_the_curves_along_alpha(ax):
    result = jaxra.analyze(*fields(), "crpls", 2, alpha=0.4, relative=True)
    alphas, skill = line(plot.validation(result, ax=ax), "2").T
    assert_close(skill, result.validation(alphas)[2])
    assert line(ax, "This fit")[0, 0] == 0.4
    assert "1" in drawn_text(ax)
    ax.clear()
    ends = [jaxra.analyze(*fields(), method, 2).explained_y[0] for method in ("rda", "pls")]
    assert_close(line(plot.alpha_path(result, ax=ax), "1")[[0, -1], 1], ends, 1e-3)
    ax.clear()
    scores = jaxra.cross_validate(*linked(0), 2, alphas=[1, 0])
    assert_close(line(plot.validation(scores, ax=ax), "2")[::-1, 1], scores.score[:, 1])


def test_the_curves_along_frequency(ax):
    x, y = signals()
    y = y.rename(columns={"v": AWKWARD})
    result = jaxra.analyze(x, y, "rda", by_frequency=True, segment_length=64)
    for name in ("gain", "phase"):
        getattr(plot, name)(result, y=AWKWARD, x="b", ax=ax)
        assert_close(ax.lines[-1].get_ydata(), getattr(result, name)["b"][:, AWKWARD])
    assert {f"{AWKWARD} on b", "Frequency (cycles per second)"} < set(drawn_text(ax))
    plot.explained_power(result, components=2, share=True, ax=ax)
    assert_close(line(ax, "2 components")[:, 1], result.explained_y[2])
    with pytest.raises(ValueError, match="Did you mean 'b'"):
        plot.gain(result, x="B", ax=ax)


def test_a_cell_is_found_round_the_globe_but_not_off_the_grid():
    result = jaxra.analyze(*fields(), "pls", 2)
    assert _labelled.variable(result, "x", {"lat": 28, "lon": -341}) == (2, "lat 30.0, lon 20.0")
    with pytest.raises(ValueError, match="x has no lon at 180"):
        _labelled.variable(result, "x", {"lat": 30, "lon": 180})


def test_every_centroid_is_labelled_however_crowded_and_the_arrows_have_a_scale():
    x, y = table("dune_env").astype({"Moisture": "category", "Manure": "category"}), table("dune")
    result, ax = jaxra.analyze(x, y, "correspondence"), Figure((4, 3)).subplots()
    scores, shown = result.scores(1, 2), drawn_text(plot.triplot(result, scaling=1, ax=ax))
    assert {*scores.centroids.index, "A1", "Scaling 1"} < set(shown)
    [top] = ax.child_axes
    stretch = line(ax, "Predictors")[1, 0] / scores.biplot.iloc[0, 0]
    assert_close(np.multiply(top.get_xlim(), stretch), ax.get_xlim())


def test_a_layer_can_be_hidden_or_drawn_as_arrows(ax):
    result = jaxra.analyze(*dune(), "rda", distance="braycurtis")
    plot.triplot(result, hide=["sites", "biplot"], arrows="species", ax=ax)
    assert {"Samples", "A1", "Scale of the predictors"}.isdisjoint(drawn_text(ax))
    assert_close(line(ax, "Responses"), [[0, 0], result.scores(2, 2).species.iloc[0]])
    with pytest.raises(ValueError, match="hide='site' must be one of"):
        plot.triplot(result, hide="site", ax=ax)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_each_fraction_lies_in_its_own_region(ax, count):
    names = [AWKWARD, "b", "c", "d"][:count]
    parts = jaxra.analyze(table("dune_env"), table("dune"), "rda").partition(
        dict(zip(names, ["A1", "Management", "Moisture", "Manure"], strict=False))
    )
    assert set(names) < set(drawn_text(plot.venn(parts, ax=ax)))
    for text, (subset, share) in zip(ax.texts[count:], parts.fractions.items(), strict=False):
        place = ax.transData.transform(text.get_position())
        assert tuple(k for k in range(count) if ax.patches[k].contains_point(place)) == subset
        assert abs(float(text.get_text().replace("−", "-")) - share) <= 5e-4


def test_the_pictures_of_a_calibration(ax):
    x, y = table("gasoline_nir"), table("gasoline_octane")["octane"].rename(AWKWARD)
    result = jaxra.analyze(x[:50], y[:50], "pls", "cv")
    assert_close(line(plot.rmse(result, ax=ax), "Held out")[1:, 1], result.rmse)
    assert line(ax, "Chosen")[0, 0] == result.n_components
    assert f"RMSE of {AWKWARD}" in drawn_text(ax)
    ax.clear()
    plot.predicted(result, x[50:], y[:49:-1], ax=plot.predicted(result, ax=ax))
    assert_close(np.sort(ax.lines[1].get_ydata()), np.sort(result.held_out_predictions))
    assert_close(ax.lines[3].get_xydata(), np.column_stack([y[50:], result.predict(x[50:])]))
    ax.clear()
    assert_close(line(plot.scores(result, (1, 3), ax=ax), "Samples"), result.x_scores[[1, 3]])
    ring = line(ax, "95 % of T²") / result.x_scores[[1, 3]].std().to_numpy()
    assert_close((ring**2).sum(1), np.full(200, 49**2 / 50 * (1 - 0.05 ** (2 / 47))))
    ax.clear()
    found = result.outliers(x[50:])
    assert_close(plot.outliers(result, x[50:], ax=ax).lines[0].get_xydata(), found[["t2", "q"]])
    assert str(found["q"].idxmax()) in drawn_text(ax)


def test_spectra_are_drawn_against_their_wavelengths(ax):
    x, y, wavelengths = table("gasoline_nir"), table("gasoline_octane"), np.arange(900, 1701, 2)
    result = jaxra.analyze(x, y, "pls")
    assert_close(
        plot.spectra(result.vip, ax=ax).lines[-1].get_xydata().T, [wavelengths, result.vip]
    )
    assert_close(line(plot.spectra(result.x_loadings, ax=ax), "3")[:, 1], result.x_loadings[3])
    assert_close(plot.patterns(result, 1, ax=ax).lines[-2].get_xdata(), wavelengths)
    [curves] = plot.spectra(x, color_by=y[::-1], ax=ax).collections
    assert_close(curves.get_array(), y["octane"])
    assert_close(curves.get_segments()[5][:, 1], x.iloc[5])
    assert "nm" in drawn_text(ax)
    with pytest.raises(ValueError, match="not numbers in order"):
        plot.spectra(table("dune"), ax=ax)
