"""Patterns on their grid."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxra._core import checks
from jaxra._extras import require, xr
from jaxra._labels.analysis import Analysis
from jaxra._labels.names import quoted, suggestion
from jaxra._labels.reading.conventions import coordinate
from jaxra.plot import _labelled, _style
from jaxra.plot._style import Which

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Part = Literal["real", "imaginary", "amplitude", "phase"]
PARTS: dict[str, Any] = {
    "real": np.real,
    "imaginary": np.imag,
    "amplitude": np.abs,
    "phase": np.angle,
}


def pattern_map(
    result: Analysis,
    component: int = 1,
    *,
    block: Which = "x",
    weights: bool = False,
    variable: Any = None,
    select: dict | None = None,
    part: Part | None = None,
    at: float | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A field's pattern, or its weights, in colour. Cells that were left out are grey.

    Parameters
    ----------
    variable, select
        Which variable of a Dataset, and the labels along any further dimensions, such as depth.
    part, at
        By frequency: which part of the complex pattern, by default "amplitude", and the frequency.
        A phase fades where the amplitude is small.
    style
        For matplotlib's `pcolormesh`, such as `cmap`. On cartopy's axes, the coordinates are
        taken for longitude and latitude.
    """
    _style.require(result, Analysis, "pattern_map")
    values = _style.field(result, "{}_weights" if weights else "{}_patterns", block)
    title = f"Component {component} of {block}"
    values, variable = one_variable(values, variable, block)
    if variable is None:
        variable = result._block(block).layout.masks[0].name  # type: ignore[union-attr]
    index, where = _labelled.indices(result, component), _labelled.nearest(result, at)
    values = values.isel({"component": index} | dict(zip(["frequency"], where, strict=False)))
    if where:
        title += f", at {values.frequency.item():.3g} cycles per {result.time_unit}"
    values = values.sel(select or {}).squeeze()

    part = part or ("amplitude" if np.iscomplexobj(values) else "real")
    checks.option("part", part, tuple(PARTS))
    units = "radians" if part == "phase" else values.attrs.get("units")
    label = [variable, "weight" if weights else "pattern", np.iscomplexobj(values) and part]
    style = colours(PARTS[part](values.values), part) | style
    shown = values.copy(data=PARTS[part](values.values))
    return draw_map(ax, shown, title, label, units, style, abs(values) if part == "phase" else None)


def one_variable(values: Any, variable: Any, block: str) -> tuple[xr.DataArray, Any]:
    """That of a Dataset, with its name."""
    if not hasattr(values, "coords"):
        raise ValueError(
            f"{block} is a table, which has no map. Use plot.patterns or plot.triplot."
        )
    if not isinstance(values, xr.Dataset):
        return values, None
    variable = next(iter(values)) if variable is None and len(values) == 1 else variable
    if variable not in values:
        raise ValueError(f"variable={variable!r} is not in {block}. {suggestion(variable, values)}")
    return values[variable], variable


def draw_map(
    ax: Axes | None,
    values: xr.DataArray,
    title: str,
    label: list[Any],
    units: str | None,
    style: dict[str, Any],
    amplitude: xr.DataArray | None = None,
    marked: xr.DataArray | None = None,
) -> Axes:
    """Colours fade with the `amplitude`, and `marked` cells get a dot."""
    ax = _style.canvas(ax)
    if hasattr(ax, "projection") and "transform" not in style:
        style = style | {"transform": require("cartopy.crs", "maps").PlateCarree()}
    mesh = _draw(ax, values, style, amplitude, marked)
    ax.set_facecolor("0.75" if amplitude is None else "0.6")
    ax.set_title(title, parse_math=False)
    # An inset has the map's own height, whatever its aspect.
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.035, 1)))
    bar.set_label(
        " ".join(map(str, filter(None, label))) + f" ({units})" * bool(units), parse_math=False
    )
    return ax


def colours(values: np.ndarray, part: str) -> dict[str, Any]:
    top = np.pi if part == "phase" else np.nanmax(abs(values), initial=0) or 1
    cmap = {"amplitude": "viridis", "phase": "twilight"}.get(part, "RdBu_r")
    return {"cmap": cmap, "vmin": 0 if part == "amplitude" else -top, "vmax": top}


def _draw(
    ax: Axes, values: xr.DataArray, style: dict[str, Any], amplitude: Any, marked: Any
) -> Any:
    def finished(mesh: Any, east: Any, north: Any, arranged: Callable[[Any], np.ndarray]) -> Any:
        if amplitude is not None and "alpha" not in style:
            sizes = np.nan_to_num(arranged(amplitude))
            mesh.set_alpha(sizes / (sizes.max() or 1))
        if marked is not None:
            dots, where = arranged(marked), {k: style[k] for k in style.keys() & {"transform"}}
            ax.scatter(east[dots], north[dots], 2, "black", linewidths=0, **where)
        return mesh

    north, east = coordinate(values, "latitude"), coordinate(values, "longitude")
    if values.ndim == 1 and north is not None and east is not None and north.ndim and east.ndim:
        _name_axes(ax, east, north)
        points = _unwrapped(east.values), north.values
        return finished(
            ax.scatter(*points, c=values, edgecolors="0.3", **style), *points, np.asarray
        )
    if values.ndim != 2:
        raise ValueError(
            f"A map needs two dimensions, but the pattern has {quoted(values.dims)}. "
            + ("Choose among the others with select=." if values.ndim else "Use plot.patterns.")
        )
    if (north is not None and north.dims == values.dims[1:]) or (
        east is not None and east.dims == values.dims[:1]
    ):
        values = values.transpose()
    up, across = (values[dim] for dim in values.dims)
    is_longitude = east is not None and east.dims == across.dims
    places = [
        each.values if each.dtype.kind in "iuf" else np.arange(each.size) for each in (up, across)
    ]
    places[1] = _unwrapped(places[1]) if is_longitude else places[1]
    rows, columns = map(np.argsort, places)
    for axis, each, place in zip((ax.yaxis, ax.xaxis), (up, across), places, strict=True):
        if each.dtype.kind not in "iuf":
            axis.set_ticks(place, [str(label) for label in each.values], parse_math=False)
    _name_axes(ax, across, up)
    if is_longitude and north is not None and north.dims == up.dims:
        ax.set_aspect("equal")

    def arranged(field: xr.DataArray) -> np.ndarray:
        return field.transpose(*values.dims).values[rows][:, columns]

    centres = places[1][columns], places[0][rows]
    mesh = ax.pcolormesh(*centres, arranged(values), shading="nearest", **style)
    x, y = np.meshgrid(*centres)
    return finished(mesh, x, y, arranged)


def _unwrapped(longitudes: np.ndarray) -> np.ndarray:
    """A region that crosses the end of the coordinate's range is put in one piece."""
    ordered = np.unique(longitudes)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if not 0 < 1.5 * gaps[-1] < gaps.max():
        return longitudes
    return np.where(longitudes <= ordered[gaps.argmax()], longitudes + 360, longitudes)


def _name_axes(ax: Axes, across: xr.DataArray, up: xr.DataArray) -> None:
    for axis, each in [(ax.xaxis, across), (ax.yaxis, up)]:
        units = (
            each.attrs.get("units", "").replace("degrees_north", "°N").replace("degrees_east", "°E")
        )
        name = each.attrs.get("long_name", each.name)
        axis.set_label_text(f"{name} ({units})" if units else str(name), parse_math=False)
