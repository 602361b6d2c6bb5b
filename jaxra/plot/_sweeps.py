"""Pictures along α."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxra._batching.sweep import Sweep
from jaxra._batching.sweep import sweep as run_sweep
from jaxra._inference.validation.cross import Validation
from jaxra._labels.analysis import Analysis
from jaxra.plot import _labelled, _style
from jaxra.plot._style import At, Components, Which

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW = 20
ALPHA = "α, from RDA at 0 to PLS at 1"


def alpha_path(
    sweep: Sweep | Analysis,
    components: Components = None,
    *,
    block: Which = "y",
    at: At | float = (),
    ax: Axes | None = None,
) -> Axes:
    """The share of a block's variance that the first 1, 2, … components explain, against α.

    `components` holds indices from 0, by default the first six.
    """
    result = sweep if isinstance(sweep, Analysis) else None
    if result is not None:
        components, at = _labelled.indices(result, components), _labelled.nearest(result, at)
    sweep = _swept(sweep, "alpha_path")
    explained = _style.element(
        _style.field(sweep, "explained_{}", block), sweep.rank.shape[:-1], at
    )
    curves = {k + 1: explained[:, k] for k in _style.chosen(components, explained.shape[1])}
    ax = _against_alpha(ax, sweep.alphas, curves, result)
    ax.set(ylabel="Share of variance explained", ylim=(0, 1.04))
    return ax


def validation(
    scores: Validation | Analysis,
    components: Components = None,
    *,
    at: At = (),
    ax: Axes | None = None,
) -> Axes:
    """The held-out skill of the first 1, 2, … components, against α."""
    result = scores if isinstance(scores, Analysis) else None
    if isinstance(scores, Analysis):
        table, wanted = scores.validation(), _labelled.indices(scores, components)
        counts = table.columns[: len(_style.COLORS)] if wanted is None else np.add(wanted, 1)
        alphas, curves = table.index, dict(table.filter(counts).items())
    else:
        _style.require(scores, Validation, "validation")
        score, alphas = _style.element(scores.score, scores.score.shape[:-2], at), scores.alphas
        curves = {k + 1: score[:, k] for k in _style.chosen(components, score.shape[1])}
    ax = _against_alpha(ax, alphas, curves, result)
    ax.axhline(0, color="grey", linewidth=0.5, zorder=0)
    # Overfitting has no lower bound, and would squeeze the peak flat.
    low, high = ax.dataLim.intervaly
    low = max(low, -max(high, 0.1)) if np.nanmax(list(curves.values())) > 0 else low
    ax.set(
        ylabel="Share predicted on held-out data",
        ylim=(low - (high - low) / 20, high + (high - low) / 20),
    )
    return ax


def _against_alpha(ax: Axes | None, alphas: Any, curves: dict, result: Analysis | None) -> Axes:
    order, ax = np.argsort(np.asarray(alphas)), _style.canvas(ax)
    alphas = np.asarray(alphas)[order]
    marker = ".-" if len(alphas) <= FEW else "-"
    for place, (count, curve) in enumerate(curves.items()):
        ax.plot(
            alphas, np.asarray(curve)[order], marker, color=_style.color(place), label=str(count)
        )
    ax.set_xscale(**_scale(alphas))
    _mark_both_ends(ax.xaxis, alphas)
    ax.set_xlabel(ALPHA)
    ax.margins(x=0)
    if result is not None and result.method == "crpls":
        ax.axvline(
            max(result.alpha or 0, alphas[0]), color="black", linestyle=":", label="This fit"
        )
    ax.legend(title="Components")
    return ax


def _swept(source: Sweep | Analysis, user: str) -> Sweep:
    if not isinstance(source, Analysis):
        _style.require(source, Sweep, user)
        return source
    model = source._study.model
    source._study.require_alpha()
    options = model.continuum_options | {"alphas": source._alphas(), "relative": model.relative}
    return run_sweep(source.moments, model.n_columns, **options)  # type: ignore[arg-type]


def sweep_map(
    sweep: Sweep | Analysis,
    component: int = -1,
    *,
    block: Which = "y",
    unit: str = "unit time",
    at: At = (),
    ax: Axes | None = None,
) -> Axes:
    """The share of power explained up to a component, in colour, over frequency and α."""
    if isinstance(sweep, Analysis):
        unit = sweep.time_unit or unit
        [component] = _labelled.indices(sweep, None if component == -1 else component) or [-1]
    sweep = _swept(sweep, "sweep_map")
    batch = sweep.rank.shape[:-1]
    if sweep.frequencies is None or not batch:
        raise ValueError("plot.sweep_map needs the sweep of a spectrum. For others use alpha_path.")
    explained = _style.element(_style.field(sweep, "explained_{}", block), batch[:-1], at)
    frequencies = _style.element(np.broadcast_to(sweep.frequencies, batch), batch[:-1], at)
    k = _style.position("component", component, explained.shape[-1])
    across, up = np.argsort(frequencies), np.argsort(np.asarray(sweep.alphas))
    alphas, ax = np.asarray(sweep.alphas)[up], _style.canvas(ax)

    ax.set_yscale(**_scale(alphas))
    _mark_both_ends(ax.yaxis, alphas)
    _style.frequency_axis(ax, frequencies, unit)
    edges = _edges(frequencies[across], ax.xaxis), _edges(alphas, ax.yaxis)
    mesh = ax.pcolormesh(*edges, explained[across][:, up, k].T, cmap="viridis", vmin=0, vmax=1)
    ax.set(ylabel=ALPHA, facecolor="0.8")
    ax.figure.colorbar(mesh, ax=ax, label=f"Share of power, from {k + 1} component{'s' * bool(k)}")
    return ax


def _scale(alphas: np.ndarray) -> dict[str, Any]:
    """Logarithmic if the values span decades, with a linear stretch to reach zero."""
    positive = alphas[alphas > 0]
    if _crowds_both_ends(alphas):
        low, high = positive.min(), 1 + (1 - alphas[alphas < 1]).min()
        functions = (
            lambda alpha: np.log((alpha.clip(0, 1) + low) / (high - alpha.clip(0, 1))),
            lambda odds: high - (high + low) / (1 + np.exp(odds)),
        )
        return {"value": "function", "functions": functions}
    if not len(positive) or positive.max() <= 10 * np.exp(np.log(positive).mean()):
        return {"value": "linear"}
    return {"value": "log"} if alphas.all() else {"value": "symlog", "linthresh": positive.min()}


def _crowds_both_ends(alphas: np.ndarray) -> bool:
    """Values that close in on 1 as they do on 0 are shown by their log-odds."""
    steps = np.diff(alphas)
    return len(steps) > 3 and alphas[-2] > 0.9 and 0 < steps[-2] < steps.max() / 3


def _mark_both_ends(axis: Any, alphas: np.ndarray) -> None:
    if _crowds_both_ends(alphas):
        powers = 10.0 ** -np.arange(16, 0, -1)
        marks = np.concatenate([powers, [0.5], 1 - powers[::-1]])
        marks = marks[(marks >= alphas[alphas > 0][0]) & (marks < alphas[-3])]
        marks = np.append(marks[:: 1 + len(marks) // 5], 1)
        axis.set_ticks(marks, [f"{mark:.12g}" for mark in marks])


def _edges(centres: np.ndarray, axis: Any) -> np.ndarray:
    """Of cells that meet halfway on the page, and end at the outermost values."""
    scale = axis.get_transform()
    placed = scale.transform(centres)
    bounds = np.concatenate([placed[:1], (placed[1:] + placed[:-1]) / 2, placed[-1:]])
    return scale.inverted().transform(bounds)
