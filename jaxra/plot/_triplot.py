"""The ordination diagram."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxra._core import checks
from jaxra._labels.analysis import Analysis
from jaxra.plot import _labelled, _style
from jaxra.plot._style import COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Layer = Literal["sites", "species", "biplot", "centroids"]

BLUE, _, _, _, RED, _ = COLORS
MOST_NAMED_SITES = 40
LABELS: dict[str, dict[str, Any]] = {  # in order of priority
    "centroids": {"color": "black", "fontsize": 8, "required": True},
    "biplot": {"color": BLUE, "fontsize": 9, "fontweight": "bold", "required": True},
    "species": {"color": RED, "fontsize": 8, "fontstyle": "italic"},
    "sites": {"color": "0.4", "fontsize": 7},
}
MARKS = {"centroids": ("X", 7), "biplot": ("D", 5), "species": ("+", 5)}


def triplot(
    result: Analysis,
    components: tuple[int, int] = (1, 2),
    *,
    scaling: Literal[1, 2, 3] = 2,
    sites: Literal["sites", "constraints"] = "sites",
    most: int = 15,
    color_by: Any = None,
    hide: Layer | Collection[Layer] = (),
    arrows: Layer | Collection[Layer] = "biplot",
    ax: Axes | None = None,
) -> Axes:
    """Samples and responses as points, numeric predictors as arrows, and factors as centroids.

    Every centroid and predictor is labelled, and then the species and sites that find room. The
    predictors are stretched to fill the picture, and the upper axis has their own scale.

    Parameters
    ----------
    scaling, sites
        As in `Analysis.scores`, and which of its two tables of samples to show.
    most
        How many of the responses to name, and of the numeric predictors to draw: the longest.
    color_by
        A factor of x, or a Series, whose levels colour the samples.
    hide, arrows
        The layers to leave out, and those to draw as arrows: any of "sites", "species", "biplot"
        and "centroids".
    """
    from jaxra.plot._placement import LabelPlacer  # It imports matplotlib, which is slow.

    _style.require(result, Analysis, "triplot")
    checks.option("sites", sites, ("sites", "constraints"))
    data, most = result._study.data, checks.count("most", most, least=0)
    if data.has_fields:
        raise ValueError("A triplot is for tables. For a field, use plot.pattern_map.")
    hide, arrows, pair = _layers("hide", hide), _layers("arrows", arrows), _style.pair(components)
    scores = result.scores(scaling, max(pair) + 1)
    tables = {name: getattr(scores, sites if name == "sites" else name) for name in LABELS}
    tables = {name: table.iloc[:, pair] for name, table in tables.items()}
    numeric = tables["biplot"][~data.x.layout.terms.isin(list(data.x.layout.levels))]
    tables["biplot"] = _longest(numeric, 0 if data.y is None else most)
    tables = {name: table[:0] if name in hide else table for name, table in tables.items()}

    sizes = {name: np.abs(table.to_numpy()).max(initial=0) for name, table in tables.items()}
    longest = sizes.pop("biplot")
    stretch = 0.9 * max(sizes.values()) / longest if longest and any(sizes.values()) else 1
    tables["biplot"] = tables["biplot"] * stretch

    ax = _style.canvas(ax)
    _style.cross_hairs(ax)
    titles = {"species": "Variables" if data.y is None else "Responses"}
    titles |= {"sites": "Samples", "centroids": "Levels", "biplot": "Predictors"}
    for name in ("sites", "species", "centroids", "biplot"):
        points, color = tables[name].to_numpy(), LABELS[name]["color"]
        if name in arrows:
            _draw_arrows(ax, points, color, titles[name], 1.2 if name == "biplot" else 0.6)
        elif len(points) and name == "sites":
            _labelled.draw_samples(ax, result, points, color_by)
        elif len(points):
            marker, size = MARKS[name]
            ax.plot(*points.T, marker, color=color, markersize=size, label=titles[name])
    legend = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
    _style.plain_legend(ax, title=f"Scaling {scaling}", **legend)
    if longest:
        top = ax.secondary_xaxis(
            "top", functions=(lambda a: np.divide(a, stretch), lambda a: np.multiply(a, stretch))
        )
        top.set_xlabel("Scale of the predictors", color=BLUE)
        top.tick_params(colors=BLUE)

    labels = LabelPlacer(ax, np.vstack([*tables.values()]))
    tables["species"] = _longest(tables["species"], most)
    tables["sites"] = tables["sites"][: None if len(tables["sites"]) <= MOST_NAMED_SITES else 0]
    for name, style in LABELS.items():
        labels.add(tables[name].to_numpy(), tables[name].index, **style)
    is_variance = data.distances is None and not result._study.model.kind.of_profiles
    total = "variance" if is_variance else "inertia"
    for axis, (name, share) in zip(
        (ax.xaxis, ax.yaxis), scores.explained.iloc[pair].items(), strict=True
    ):
        axis.set_label_text(f"{name} ({100 * share:.1f} % of the {total})")
    ax.margins(0.12)
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def _layers(option: str, value: Any) -> Any:
    names = [value] if isinstance(value, str) else list(value)
    for name in names:
        checks.option(option, name, tuple(LABELS))
    return names


def _longest(table: Any, count: int) -> Any:
    return table.iloc[np.argsort(-np.hypot(*table.to_numpy().T), kind="stable")[:count]]


def _draw_arrows(ax: Axes, tips: np.ndarray, color: str, label: str, width: float) -> None:
    head = {"arrowstyle": "-|>", "color": color, "linewidth": 0, "shrinkA": 0, "shrinkB": 0}
    for number, (x, y) in enumerate(tips):
        ax.plot([0, x], [0, y], color=color, linewidth=width, label="_" if number else label)
        ax.annotate("", (1.02 * x, 1.02 * y), (0, 0), arrowprops=head, in_layout=False)
