"""Pictures along α."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxra._batching.sweep import Sweep
from jaxra.plot import _style
from jaxra.plot._style import At, Components, Which

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW = 20
ALPHA = "α, from RDA at 0 to PLS at 1"


def alpha_path(
    sweep: Sweep,
    components: Components = None,
    *,
    block: Which = "y",
    at: At = (),
    ax: Axes | None = None,
) -> Axes:
    """The share of a block's variance that the first 1, 2, … components explain, against α.

    `components` holds indices from 0, by default the first six.
    """
    _style.require(sweep, Sweep, "alpha_path")
    explained = _style.element(
        _style.field(sweep, "explained_{}", block), sweep.rank.shape[:-1], at
    )
    drawn, order = _style.chosen(components, explained.shape[1]), np.argsort(sweep.alphas)
    alphas, ax = np.asarray(sweep.alphas)[order], _style.canvas(ax)
    marker = ".-" if len(alphas) <= FEW else "-"
    for place, k in enumerate(drawn):
        ax.plot(alphas, explained[order, k], marker, color=_style.color(place), label=str(k + 1))
    ax.set_xscale(**_scale(alphas))
    ax.set(xlabel=ALPHA, ylabel="Share of variance explained", ylim=(0, 1.04))
    ax.margins(x=0)
    ax.legend(title="Components")
    return ax


def sweep_map(
    sweep: Sweep,
    component: int = -1,
    *,
    block: Which = "y",
    unit: str = "unit time",
    at: At = (),
    ax: Axes | None = None,
) -> Axes:
    """The share of power explained up to a component, in colour, over frequency and α."""
    _style.require(sweep, Sweep, "sweep_map")
    batch = sweep.rank.shape[:-1]
    if sweep.frequencies is None or not batch:
        raise ValueError("plot.sweep_map needs the sweep of a spectrum. For others use alpha_path.")
    explained = _style.element(_style.field(sweep, "explained_{}", block), batch[:-1], at)
    frequencies = _style.element(np.broadcast_to(sweep.frequencies, batch), batch[:-1], at)
    k = _style.position("component", component, explained.shape[-1])
    across, up = np.argsort(frequencies), np.argsort(sweep.alphas)
    alphas, ax = np.asarray(sweep.alphas)[up], _style.canvas(ax)

    ax.set_yscale(**_scale(alphas))
    _style.frequency_axis(ax, frequencies, unit)
    edges = _edges(frequencies[across], ax.xaxis), _edges(alphas, ax.yaxis)
    mesh = ax.pcolormesh(*edges, explained[across][:, up, k].T, cmap="viridis", vmin=0, vmax=1)
    ax.set(ylabel=ALPHA, facecolor="0.8")
    ax.figure.colorbar(mesh, ax=ax, label=f"Share of power, from {k + 1} component{'s' * bool(k)}")
    return ax


def _scale(alphas: np.ndarray) -> dict[str, Any]:
    """Logarithmic if the values span decades, with a linear stretch to reach zero."""
    positive = alphas[alphas > 0]
    if not len(positive) or positive.max() <= 10 * np.exp(np.log(positive).mean()):
        return {"value": "linear"}
    return {"value": "log"} if alphas.all() else {"value": "symlog", "linthresh": positive.min()}


def _edges(centres: np.ndarray, axis: Any) -> np.ndarray:
    """Of cells that meet halfway on the page, and end at the outermost values."""
    scale = axis.get_transform()
    placed = scale.transform(centres)
    bounds = np.concatenate([placed[:1], (placed[1:] + placed[:-1]) / 2, placed[-1:]])
    return scale.inverted().transform(bounds)
