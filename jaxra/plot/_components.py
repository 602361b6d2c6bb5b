"""Pictures of one fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxra._core.fit import Fit
from jaxra._labels.analysis import Analysis
from jaxra._methods.spectral.band import Band
from jaxra.plot import _labelled, _style
from jaxra.plot._style import MARKERS, At, Components, Which

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MARKED = 40  # Beyond this many variables, markers hide the line and names each other.
FLOOR = -1  # Held-out skill has no lower bound, and would squeeze the rest out of sight.


def scree(
    fit: Fit | Analysis, *, block: Which = "y", at: At | float = (), ax: Axes | None = None
) -> Axes:
    """The share of a block's variance that each component adds, and their running total.

    An `Analysis` in time also shows the total on held-out samples.
    """
    held_out = None
    if isinstance(fit, Analysis):
        held_out = fit.summary().table["held_out"] if block == "y" and not fit.time_unit else None
        at, fit = _labelled.nearest(fit, at), fit.fit
    _style.require(fit, Fit, "scree")
    total = _style.element(_style.field(fit, "explained_{}", block), fit.batch_shape, at)
    counts, ax = np.arange(1, len(total) + 1), _style.canvas(ax)
    ax.bar(counts, np.diff(total, prepend=0), color="0.65", label="Each")
    ax.plot(counts, total, marker="o", markersize=4, color="black", label="Cumulative")
    ax.set(xlabel="Component", ylabel="Share of variance explained", ylim=(0, 1.04))
    if held_out is not None:
        label = "Held out" + f", cut off at −{-FLOOR}" * bool((held_out < FLOOR).any())
        ax.plot(counts, held_out.clip(FLOOR), "s--", ms=4, color=_style.color(0), label=label)
        ax.set_ylim(min(0, 1.1 * ax.dataLim.ymin), None)
        ax.axhline(0, color="grey", linewidth=0.5, zorder=0)
    ax.set_xlim(0.4, len(total) + 0.6)
    _style.whole_numbers(ax)
    ax.legend()
    return ax


def patterns(
    fit: Fit | Band | Analysis,
    components: Components = None,
    *,
    block: Which = "x",
    weights: bool = False,
    names: Sequence[Any] | None = None,
    at: At | float = (),
    ax: Axes | None = None,
) -> Axes:
    """A block's patterns, or its weights, against its variables, which count from 1.

    `components` holds indices from 0, by default the first six. Where the fit is complex, the
    imaginary part is dashed. A `Band` has one pattern. Many names that are numbered in order, as
    wavelengths are, make a numeric axis.
    """
    if isinstance(fit, Analysis):
        values = fit._plain(block, "weights" if weights else "patterns")
        layout = fit._block(block).layout
        if layout.kind == "table" and names is None:
            names = layout.names(np.arange(values.shape[-2]))
        components, at = _labelled.indices(fit, components), _labelled.nearest(fit, at)
    elif isinstance(fit, Band) and not weights:
        values = np.asarray(_style.field(fit, "{}_pattern", block))[..., None]
    else:
        _style.require(fit, Fit, "patterns")
        values = _style.field(fit, "{}_weights" if weights else "{}_patterns", block)
    values = _style.element(values, values.shape[:-2], at)
    drawn = _style.chosen(components, values.shape[1])
    if names is not None and len(names) != len(values):
        raise ValueError(
            f"names has {len(names)} entries, but {block} has {len(values)} variables."
        )

    places, ax, title = np.arange(1, len(values) + 1), _style.canvas(ax), f"Variable of {block}"
    if names is not None and len(names) > MOST_MARKED and (found := _labelled.places_along(names)):
        places, title, names = found[0], found[1] or title, None
    parts = [(values, "-", "")]
    if np.iscomplexobj(values):
        parts = [(values.real, "-", ", real"), (values.imag, "--", ", imaginary")]
    for order, k in enumerate(drawn):
        marker = MARKERS[order % len(MARKERS)] if len(values) <= MOST_MARKED else ""
        for part, line, suffix in parts:
            style: dict[str, Any] = {"color": _style.color(order), "marker": marker, "ms": 3.5}
            ax.plot(places, part[:, k], linestyle=line, label=f"{k + 1}{suffix}", **style)
    ax.axhline(0, color="grey", linewidth=0.5, zorder=0)
    ax.set_xlabel(title, parse_math=False)
    ax.set_ylabel("Weight" if weights else "Covariance with score")
    if names is None:
        _style.whole_numbers(ax)
    else:
        every = -(-len(names) // MOST_MARKED)
        labels = [str(name) for name in list(names)[::every]]
        ax.set_xticks(places[::every], labels, rotation=90, parse_math=False)
    if len(drawn) * len(parts) > 1:
        ax.legend(title="Component", loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return ax
