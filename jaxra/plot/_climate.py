"""Pictures of hindcasts, correlation maps and bands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxra._core import checks
from jaxra._labels.names import some
from jaxra._labels.reporting.hindcast import MAPS, Forecasts, Hindcast
from jaxra._labels.reporting.maps import CorrelationMap
from jaxra._labels.results.climate import BandMaps
from jaxra.plot import _style
from jaxra.plot._maps import colours, draw_map, one_variable
from jaxra.plot._style import COLORS, Which

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIGNED = {"cmap": "RdBu_r", "vmin": -1, "vmax": 1}


def skill(hindcast: Hindcast, *, ax: Axes | None = None) -> Axes:
    """A hindcast's score against its lead, beside those of persistence and climatology."""
    _style.require(hindcast, Hindcast, "skill")
    table, ax = hindcast.table.sort_index(), _style.canvas(ax)
    ax.plot(table["score"], "o-", markersize=4, color=COLORS[0], label="Hindcast")
    ax.plot(table["persistence"], "s--", markersize=3, color=COLORS[1], label="Persistence")
    ax.axhline(0, color="0.55", linewidth=1, zorder=0, label="Climatology")
    ax.set(xlabel="Lead (steps)", ylabel="Mean squared error skill score")
    _style.whole_numbers(ax)
    ax.legend()
    return ax


def skill_map(
    hindcast: Forecasts,
    measure: Literal["skill", "correlation", "rmse"] = "skill",
    *,
    lag: int | None = None,
    variable: Any = None,
    select: dict | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """One of the maps of a hindcast, or of a baseline. The options are those of `pattern_map`."""
    _style.require(hindcast, Forecasts, "skill_map")
    checks.option("measure", measure, MAPS)
    values, variable = one_variable(getattr(hindcast, measure), variable, "y")
    lags = hindcast._lags or [hindcast._study.data.lag]
    lag = lags[0] if lag is None and len(lags) == 1 else lag
    if lag not in lags:
        raise ValueError(f"This hindcast has the lags {some(lags)}. Pick one with lag=.")
    values = (values.sel(lag=lag) if hindcast._lags else values).sel(select or {}).squeeze()
    style = (colours(values.values, "amplitude") if measure == "rmse" else SIGNED) | style
    title = f"Held-out {measure.replace('rmse', 'RMSE')}, at a lead of {lag}"
    return draw_map(ax, values, title, [variable, measure], values.attrs.get("units"), style)


def correlation_map(
    maps: CorrelationMap,
    component: int = 1,
    *,
    variable: Any = None,
    select: dict | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """One of the `correlation_maps`, such as its `y_heterogeneous`, stippled where significant."""
    _style.require(maps, CorrelationMap, "correlation_map")
    values, name = one_variable(maps.correlation, variable, "The block")
    if component not in values.component:
        raise ValueError(
            f"{component!r} is not among the components, 1 to {values.component.size}."
        )
    values, marked = (
        each.sel(component=component).sel(select or {}).squeeze()
        for each in (values, one_variable(maps.significant, variable, "The block")[0])
    )
    title = f"Component {component}, stippled where significant"
    return draw_map(ax, values, title, [name, "correlation"], None, SIGNED | style, marked=marked)


def band_map(
    band: BandMaps,
    part: Literal["amplitude", "phase"] = "amplitude",
    *,
    block: Which = "x",
    variable: Any = None,
    select: dict | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A band's root-mean-square amplitude, or its phase, which fades with the amplitude."""
    _style.require(band, BandMaps, "band_map")
    checks.option("part", part, ("amplitude", "phase"))
    (values, name), (amplitude, _) = (
        one_variable(_style.field(band, f"{{}}_{each}", block), variable, block)
        for each in (part, "amplitude")
    )
    values, amplitude = (each.sel(select or {}).squeeze() for each in (values, amplitude))
    units = "radians" if part == "phase" else values.attrs.get("units")
    style = colours(np.asarray(values), part) | style
    faded = amplitude if part == "phase" else None
    return draw_map(ax, values, f"The band's {part} in {block}", [name, part], units, style, faded)
