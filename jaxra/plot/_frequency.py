"""Pictures along frequency, and of the filter that they make."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._engine.trees import Shape
from jaxra._inference.validation.segments import chance_share
from jaxra._labels.analysis import Analysis
from jaxra._methods.spectral.arguments import frequencies_of, outer_batches, require_same_units
from jaxra._methods.spectral.coherence import coherence as coherence_of
from jaxra._methods.spectral.lags import LagFilter
from jaxra.plot import _labelled, _style
from jaxra.plot._style import COLORS, At, Components, Which

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_BANDS = 16


def explained_power(
    spectrum: Moments | Analysis,
    fit: Fit | None = None,
    components: Components = None,
    *,
    block: Which = "y",
    share: bool = False,
    unit: str = "unit time",
    at: At = (),
    ax: Axes | None = None,
) -> Axes:
    """A block's total power by frequency, and what the first 1, 2, … components explain.

    With `share`, those are shares of the total, and an estimated spectrum of y also gets the line
    of `chance_share`. `components` holds indices from 0, by default the first six.
    """
    if isinstance(spectrum, Analysis):
        components = _labelled.indices(spectrum, components)
        fit, (spectrum, unit) = _own_fit(spectrum, fit), _labelled.spectrum(spectrum)
    _style.require(fit, Fit, "explained_power")
    assert fit is not None
    batch = np.broadcast_shapes(*outer_batches(spectrum, fit, "plot.explained_power"))
    pick = functools.partial(_pick, batch, at)

    def curve(values: np.ndarray, **style: Any) -> None:
        _curve(axes, frequencies, edges, values, **style)

    require_same_units(spectrum, fit)
    edges = spectrum.estimation and pick(spectrum.estimation.edges, 2)
    explained = pick(_style.field(fit, "explained_{}", block), 2)
    drawn, frequencies = _style.chosen(components, explained.shape[1]), pick(spectrum.frequencies)
    total = pick((_style.field(spectrum, "{}", block) or spectrum.x).variance, 2).sum(-1)
    axes = _style.canvas(ax)
    if share:
        axes.set(ylim=(0, 1.04), ylabel="Share of power explained")
        if block == "y" and spectrum.y and spectrum.estimation:
            chance = pick(chance_share(spectrum))
            curve(chance, linestyle=":", color="black", label="Chance, with all of x")
    else:
        explained = explained * total[:, None]
        axes.set(yscale="log", ylabel="Power density")
        curve(total, color="black", linewidth=2.5, label="Total")
    for order, k in enumerate(drawn):
        curve(explained[:, k], color=_style.color(order), label=f"{k + 1} component{'s' * bool(k)}")
    _style.frequency_axis(axes, frequencies, unit)
    axes.legend()
    return axes


def held_out_power(result: Analysis, *, ax: Axes | None = None) -> Axes:
    """By frequency, the share of y's power explained in held-out segments, and as fitted."""
    _style.require(result, Analysis, "held_out_power")
    spectrum, unit = _labelled.spectrum(result)
    frequencies, ax = np.asarray(spectrum.frequencies), _style.canvas(ax)
    edges = spectrum.estimation and np.asarray(spectrum.estimation.edges)
    held_out = np.asarray(result.held_out)
    fitted = np.asarray(result.fit.explained_y)[:, -1]
    _curve(ax, frequencies, edges, fitted, color="0.55", linestyle="--", label="Fitted")
    _curve(ax, frequencies, edges, held_out, color=COLORS[0], label="Held out")
    ax.axhline(0, color="grey", linewidth=0.5, zorder=0)
    ax.set(
        ylim=(np.nanmin(held_out, initial=0).clip(-1) - 0.04, 1.04),
        ylabel="Share of power explained",
    )
    _style.frequency_axis(ax, frequencies, unit)
    ax.legend()
    return ax


def coherence(
    spectrum: Moments | Analysis,
    *,
    y: Any = None,
    x: Any = None,
    unit: str = "unit time",
    at: At = (),
    ax: Axes | None = None,
) -> Axes:
    """The squared coherence of one y variable and one x variable, by default the first."""
    ax = _pair(spectrum, None, "squared", (y, x), unit, at, ax)
    ax.set(ylim=(0, 1.04), ylabel="Squared coherence")
    return ax


def gain(
    spectrum: Moments | Analysis,
    fit: Fit | None = None,
    *,
    y: Any = None,
    x: Any = None,
    unit: str = "unit time",
    at: At = (),
    ax: Axes | None = None,
) -> Axes:
    """The gain from one x variable to one y variable: in the fit, or else of that pair alone."""
    ax = _pair(spectrum, fit, "gain", (y, x), unit, at, ax)
    ax.set(ylabel="Gain (units of y per unit of x)", ylim=(0, 1.05 * ax.dataLim.ymax or 1))
    return ax


def phase(
    spectrum: Moments | Analysis,
    fit: Fit | None = None,
    *,
    y: Any = None,
    x: Any = None,
    unit: str = "unit time",
    at: At = (),
    ax: Axes | None = None,
) -> Axes:
    """The phase by which one y variable leads one x variable, chosen as in `gain`."""
    # Dots, since a line would cross the picture wherever the phase wraps round.
    ax = _pair(spectrum, fit, "phase", (y, x), unit, at, ax, linestyle="", marker=".", markersize=3)
    ax.set_yticks(np.linspace(-np.pi, np.pi, 5), ["−π", "−π/2", "0", "π/2", "π"])
    ax.set(ylim=(-3.3, 3.3), ylabel="Phase by which y leads x (radians)")
    return ax


def impulse_response(
    fitted: LagFilter, *, y: int = 0, x: int = 0, at: At = (), ax: Axes | None = None
) -> Axes:
    """A filter's coefficients from one x variable to one y variable, against the lag."""
    _style.require(fitted, LagFilter, "impulse_response")
    n_y, n_x = fitted.coefficients.shape[-2:]
    pair = np.asarray(fitted.coefficients)[
        ..., _style.position("y", y, n_y), _style.position("x", x, n_x)
    ]
    values, ax = _style.element(pair, fitted.batch_shape, at), _style.canvas(ax)
    ax.vlines(fitted.lags, 0, values, color=COLORS[0], linewidth=1)
    ax.plot(fitted.lags, values, ".", color=COLORS[0])
    ax.axhline(0, color="grey", linewidth=0.5, zorder=0)
    ax.set(xlabel="Lag (samples by which y follows x)", ylabel="Units of y per unit of x")
    _style.whole_numbers(ax)
    return ax


def _pair(
    spectrum: Moments | Analysis,
    fit: Fit | None,
    name: str,
    pair: tuple[Any, Any],
    unit: str,
    at: At,
    ax: Axes | None,
    **style: Any,
) -> Axes:
    """Draw a field of the fit, or of `Coherence`, for one y variable and one x variable."""
    if isinstance(spectrum, Analysis):
        y, y_name = _labelled.variable(spectrum, "y", pair[0])
        x, x_name = _labelled.variable(spectrum, "x", pair[1])
        fit = None if name == "squared" else _own_fit(spectrum, fit)
        label, (spectrum, unit) = f"{y_name} on {x_name}", _labelled.spectrum(spectrum)
    else:
        frequencies_of(spectrum, "This plot")
        y, x = (0 if index is None else index for index in pair)
        y = _style.position("y", y, (spectrum.y or spectrum.x).n_variables)
        x = _style.position("x", x, spectrum.x.n_variables)
        label = f"y {y + 1}, x {x + 1}"
    batch = spectrum.batch_shape[:-1]
    if fit is not None:
        batch = np.broadcast_shapes(*outer_batches(spectrum, fit, "This plot"))
    values = _pick(batch, at, getattr(fit or coherence_of(spectrum), name), 3)[:, y, x]
    frequencies = _pick(batch, at, spectrum.frequencies)
    edges = spectrum.estimation and _pick(batch, at, spectrum.estimation.edges, 2)

    ax = _style.canvas(ax)
    style |= {"color": _style.color(len(ax.lines)), "label": _style.entry(label)}
    _curve(ax, frequencies, edges, values, **style)
    _style.frequency_axis(ax, frequencies, unit)
    _style.plain_legend(ax)
    return ax


def _own_fit(result: Analysis, fit: Any) -> Fit:
    if fit is not None:
        raise ValueError("An Analysis has its own fit. Pass the other arguments by name.")
    return result.fit


def _pick(batch: Shape, at: At, values: Any, axes: int = 1) -> np.ndarray:
    return _style.element(np.broadcast_to(values, batch + values.shape[-axes:]), batch, at)


def _curve(ax: Axes, frequencies: np.ndarray, edges: Any, values: np.ndarray, **style: Any) -> None:
    """A line through the frequencies, or a bar across each band if there are only a few."""
    if edges is not None and len(edges) <= FEW_BANDS:
        points = np.column_stack([edges, np.full(len(edges), np.nan)]).ravel()
        style["linestyle"] = style.get("linestyle") or "-"
        ax.plot(points, np.repeat(values, 3), **style)
    else:
        order = np.argsort(frequencies)
        ax.plot(frequencies[order], values[order], **style)
