"""Pictures of a calibration."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxra._extras import pd
from jaxra._inference.limits import checked_confidence, hotelling_limits, limit_at
from jaxra._labels.analysis import Analysis
from jaxra._labels.names import some
from jaxra._labels.reading.columns import as_numbers
from jaxra._labels.reading.rows import match
from jaxra._labels.reporting.prediction import Inputs
from jaxra.plot import _labelled, _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 20
WAVELENGTH = re.compile(r"wave|nm$|freq|ppm$|band$|channel$", re.IGNORECASE)


def rmse(result: Analysis, *, y: Hashable | dict | None = None, ax: Axes | None = None) -> Axes:
    """One response's held-out and fitted RMSE against the number of components, from none."""
    _style.require(result, Analysis, "rmse")
    (place, name), data = _labelled.variable(result, "y", y), result._study.data
    places: Any = [place]
    if data.classes is not None and y is None:
        places, name = slice(None), "the classes' indicators"
    held_out = np.sqrt((result._figure("rmse", "plot.rmse")[:, places] ** 2).mean(1))
    ax = _style.canvas(ax)
    ax.plot(held_out, "o-", markersize=4, color=_style.color(0), label="Held out")
    if not data.n_unsaved:
        counts, measured = range(result.n_components + 1), data.responses.values[:, places]
        each = (result.fit.predict(data.x.values, data.conditions, n_components=k) for k in counts)
        squares = [((np.asarray(values)[:, places] - measured) ** 2).mean(1) for values in each]
        fitted = np.sqrt(np.average(squares, 1, data.counts))
        ax.plot(fitted, "s--", markersize=3, color="0.55", label="Fitted")
    if len(held_out) > result.n_components + 1:
        ax.axvline(result.n_components, color="black", linestyle=":", label="Chosen")
    ax.set(xlabel="Components", ylim=(0, None))
    ax.set_ylabel(f"RMSE of {name}", parse_math=False)
    _style.whole_numbers(ax)
    ax.legend()
    return ax


def predicted(
    result: Analysis,
    x: Any = None,
    measured: Any = None,
    *,
    given: Any = None,
    y: Hashable | dict | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One response's predictions against its measurements: held-out ones, or those for a new x."""
    _style.require(result, Analysis, "predicted")
    if (x is None) != (measured is None):
        raise ValueError("New samples need both x and their measured responses. Pass both.")
    (place, name), data = _labelled.variable(result, "y", y), result._study.data
    if data.classes is not None:
        raise ValueError("Classes have no scale to plot along. See confusion, and plot.scores.")
    counts = None
    if x is None:
        unseen, title = result._unseen("plot.predicted"), "Held out"
        counts, normals = (
            data.counts[unseen.rows],
            data.normals(data.responses, data.x.labels[unseen.rows]),
        )
        found, truth = (
            each[:, place]
            for each in (unseen.predictions + normals, data.responses.values[unseen.rows] + normals)
        )
    else:
        block, title = data.responses.like("measured", measured, data.are_times), "New samples"
        inputs = Inputs.read(result._study, x, given)
        rows = match({"x": inputs.targets, "measured": block.labels}, common=None)
        found = np.asarray(result.fit.predict(inputs.x, inputs.given))
        found = (found + data.normals(data.responses, inputs.labels))[inputs.order]
        found, truth = found[rows["x"], place], block.values[rows["measured"], place]
    ax, error = _style.canvas(ax), np.sqrt(np.average((found - truth) ** 2, weights=counts))
    color = _style.color(sum(line.get_marker() == "o" for line in ax.lines))
    ax.axline((truth.mean(),) * 2, slope=1, color="0.7", linewidth=0.8, zorder=0)
    ax.plot(truth, found, "o", markersize=4, color=color, label=f"{title}, RMSE {error:.3g}")
    ax.set_xlabel(f"Measured {name}", parse_math=False)
    ax.set_ylabel(f"Predicted {name}", parse_math=False)
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend()
    return ax


def scores(
    result: Analysis,
    components: tuple[int, int] = (1, 2),
    *,
    color_by: Any = None,
    confidence: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The fitted samples along two of x's latent variables, in Hotelling's ellipse.

    `color_by` is a factor of x, or a Series. Classes are coloured by default.
    """
    _style.require(result, Analysis, "scores")
    pair = _labelled.indices(result, np.add(_style.pair(components), 1).tolist())
    points, ax = np.asarray(result.x_scores)[:, pair], _style.canvas(ax)
    _style.cross_hairs(ax)
    _labelled.draw_samples(ax, result, points, color_by)
    if confidence is not None:
        limit = limit_at(hotelling_limits(2, len(points)), checked_confidence(confidence))
        middle = points.mean(0)  # It is not zero if the samples have weights.
        _, sizes, turn = np.linalg.svd(
            (points - middle) / (len(points) - 1) ** 0.5, full_matrices=False
        )
        angles = np.linspace(0, 2 * np.pi, 200)
        ring = np.column_stack([np.cos(angles), np.sin(angles)]) * sizes @ turn * np.sqrt(limit)
        ax.plot(
            *(middle + ring).T,
            "--",
            color="0.4",
            linewidth=0.8,
            label=f"{100 * confidence:g} % of T²",
        )
    shares = np.diff(np.asarray(result.fit.explained_x), prepend=0)
    for axis, k in zip((ax.xaxis, ax.yaxis), pair or (), strict=True):
        axis.set_label_text(f"Component {k + 1} ({100 * shares[k]:.1f} % of x)")
    _style.plain_legend(ax, fontsize="small")
    return ax


def outliers(
    result: Analysis,
    x: Any = None,
    given: Any = None,
    *,
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Q against T², for the fitted samples or new ones. Those beyond a limit are named."""
    from jaxra.plot._placement import LabelPlacer  # It imports matplotlib, which is slow.

    _style.require(result, Analysis, "outliers")
    table, ax = result.outliers(x, given, confidence=confidence), _style.canvas(ax)
    points, limits = table[["t2", "q"]].to_numpy(), table[["t2_limit", "q_limit"]].to_numpy()[0]
    ax.plot(*points.T, "o", markersize=4, color=_style.color(0))
    ax.axvline(limits[0], color="0.4", linestyle="--", linewidth=0.8)
    ax.axhline(limits[1], color="0.4", linestyle="--", linewidth=0.8)
    excess = (points / np.where(limits > 0, limits, np.inf)).max(1)
    named = np.argsort(-excess)[: min(MOST_NAMED, (excess > 1).sum())]
    LabelPlacer(ax, points).add(points[named], table.index[named], color="0.3", fontsize=8)
    ax.margins(0.1)
    ax.set(xlabel="Hotelling's T²", ylabel="Residual Q", xlim=(0, None), ylim=(0, None))
    return ax


def spectra(values: Any, *, color_by: Any = None, ax: Axes | None = None) -> Axes:
    """Curves against the numbers in their variables' labels, such as 900, "nm900" or "900 nm".

    Parameters
    ----------
    values
        A table with a spectrum in each row, a Series such as `vip`, or a result with a row for each
        variable, such as `x_loadings`.
    color_by
        A Series of numbers or classes, with the spectra's labels.
    """
    from matplotlib import collections  # It is slow to import.

    table = values.to_pandas() if hasattr(values, "coords") else values
    if not isinstance(table, pd.Series | pd.DataFrame):
        raise ValueError(f"plot.spectra takes labelled data, but got {type(values).__name__}.")
    is_by_variable = table.ndim == 1 or table.columns.name == "component" or _are_upright(table)
    title, table = getattr(table, "name", None), pd.DataFrame(table).T if is_by_variable else table
    if (found := _labelled.places_along(table.columns)) is None:
        raise ValueError(
            f"The variables are labelled {some(table.columns)}, which are not numbers in order. "
            "Label them by wavelength, or use plot.patterns."
        )
    (places, unit), curves, ax = found, as_numbers("values", table), _style.canvas(ax)
    if color_by is None and len(table) <= len(_style.COLORS):
        for k, (label, curve) in enumerate(zip(table.index, curves, strict=True)):
            ax.plot(places, curve, color=_style.color(k), linewidth=1, label=_style.entry(label))
        if len(table) > 1:
            _style.plain_legend(ax, title=table.index.name, fontsize="small")
    else:
        lines = collections.LineCollection(
            list(np.stack(np.broadcast_arrays(places, curves), axis=2)), color="0.4", linewidth=0.5
        )
        ax.add_collection(lines)
        ax.autoscale_view()
        if color_by is not None:
            _colour(ax, lines, table.index, color_by)
    ax.set_xlabel(unit or str(table.columns.name or ""), parse_math=False)
    ax.set_ylabel("" if title is None else str(title), parse_math=False)
    ax.set_xlim(places[0], places[-1])
    return ax


def _are_upright(table: pd.DataFrame) -> bool:
    """Whether each column is a spectrum."""
    return bool(WAVELENGTH.match(str(table.index.name)))


def _colour(ax: Axes, lines: Any, labels: pd.Index, color_by: Any) -> None:
    key = color_by.squeeze(axis=1) if isinstance(color_by, pd.DataFrame) else color_by
    if not isinstance(key, pd.Series) or not labels.isin(key.dropna().index).all():
        raise ValueError("color_by must be a Series with a value for each spectrum's label.")
    key = key.loc[labels]
    if key.dtype.kind in "iuf":
        lines.set(color=None, array=key.to_numpy(float), cmap="viridis")
        bar = ax.figure.colorbar(lines, ax=ax)
        bar.set_label("" if key.name is None else str(key.name), parse_math=False)
        return
    codes, levels = pd.factorize(key, sort=True)
    lines.set_color([*map(_labelled.class_color, codes)])
    for k, level in enumerate(levels):
        ax.plot([], [], color=_labelled.class_color(k), label=_style.entry(level))
    _style.plain_legend(ax, fontsize="small")
