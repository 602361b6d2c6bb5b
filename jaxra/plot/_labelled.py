"""What the pictures of arrays need from an `Analysis`, whose parts are chosen by label."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxra._core.moments import Moments
from jaxra._labels.analysis import Analysis
from jaxra._labels.labelling import labelled
from jaxra._labels.names import quoted, some, suggestion
from jaxra._labels.reading.conventions import coordinate
from jaxra._labels.reading.design import Design
from jaxra.plot._style import COLORS, MARKERS, Components, entry

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FOR_SAMPLES = [COLORS[k] for k in (2, 1, 3, 5)]  # A triplot's other layers have the rest.
NUMBERED = re.compile(r"(?P<before>\D*)(?P<number>\d+([.,]\d+)?)(?P<after>\D*|\s*cm-1)")


def indices(result: Analysis, components: Components) -> list[int] | None:
    if components is None:
        return None
    count, labels = result.fit.eigenvalues.shape[-1], np.atleast_1d(components).tolist()
    if not all(isinstance(label, int) and 1 <= label <= count for label in labels):
        raise ValueError(f"{components!r} is not among this result's components, 1 to {count}.")
    return [label - 1 for label in labels]


def nearest(result: Analysis, frequency: Any) -> tuple[int, ...]:
    """The batch index of the fit to show."""
    asked = frequency is not None and not isinstance(frequency, tuple)
    if result.frequencies is None:
        if asked:
            raise ValueError(f"at={frequency!r} picks a frequency, but this fit is in time.")
        return ()
    frequencies = np.asarray(result.frequencies)
    if not asked or not 0 <= frequency <= 2 * frequencies.max():
        raise ValueError(
            f"This fit is by frequency. Pick one with at=, from {frequencies.min():.4g} to "
            f"{frequencies.max():.4g} cycles per {result.time_unit}."
        )
    return (int(abs(frequencies - frequency).argmin()),)


def spectrum(result: Analysis) -> tuple[Moments, str]:
    if result.time_unit is None:
        raise ValueError(
            "This plot needs a result by frequency. Pass by_frequency=True to analyze."
        )
    return result.moments, result.time_unit


def variable(result: Analysis, which: str, label: Hashable | dict | None) -> tuple[int, str]:
    """The index and the name of a column, or of the cell that is nearest to some coordinates."""
    block = result._block(which)
    if isinstance(block.layout, Design):
        names = list(block.layout.variables)
        if label is not None and label not in names:
            raise ValueError(f"{which} has no variable {quoted(label)}. {suggestion(label, names)}")
        number = 0 if label is None else names.index(label)
        return number, str(names[number])

    cells = labelled(
        np.arange(block.width, dtype=float), [block.layout.axis(which)], which, as_field=True
    )
    wanted = dict(label) if isinstance(label, dict) else {}
    if block.layout.is_dataset:
        cells = cells[wanted.pop("variable", block.layout.masks[0].name)]
    if label is not None and not isinstance(label, dict) and cells.ndim == 1:
        wanted = {cells.dims[0]: label}
    for dim, place in wanted.items():
        cells = _at(cells, dim, place, which)
    if cells.size != 1 or cells.isnull().any():
        problem = f"has the dimensions {cells.dims}" if cells.size > 1 else "has no values there"
        raise ValueError(f"{which} {problem}. Pick a cell, as in {which}={{'lat': 0, 'lon': 180}}.")
    place = ", ".join(f"{dim} {cells[dim].item()}" for dim in wanted)
    return int(cells.item()), place or str(cells.name)


def draw_samples(ax: Axes, result: Analysis, points: np.ndarray, color_by: Any) -> None:
    """The points are in the order that the samples came in. Classes are coloured by default."""
    data = result._study.data
    if color_by is not None:
        groups, levels = data.groups_of("color_by", color_by)
    elif data.classes is not None:
        groups, levels = data.responses.values.argmax(1), data.classes
    else:
        ax.plot(*points.T, "o", color="0.55", markersize=4, label="Samples")
        return
    if len(levels) > len(FOR_SAMPLES) + len(MARKERS) and levels.dtype.kind in "iuf":
        values = np.asarray(levels[groups[data.order]])
        dots = ax.scatter(points[:, 0], points[:, 1], 20, values, label="Samples")
        bar = ax.figure.colorbar(dots, ax=ax, location="bottom", shrink=0.6)
        bar.set_label(str(getattr(color_by, "name", color_by) or ""), parse_math=False)
        return
    for number, level in enumerate(levels):
        marker, color = MARKERS[number % len(MARKERS)], class_color(number)
        own = points[groups[data.order] == number]
        ax.plot(*own.T, marker, color=color, markersize=5, label=entry(level))


def class_color(number: int) -> str:
    return FOR_SAMPLES[number % len(FOR_SAMPLES)]


def places_along(labels: Any) -> tuple[np.ndarray, str] | None:
    """The numbers in labels such as 900, "900.5", "nm900" or "900 nm", and the text around them."""
    found = [NUMBERED.fullmatch(str(label)) for label in labels]
    texts = {match and (match["before"], match["after"]) for match in found}
    if len(texts) > 1 or None in texts:
        return None
    numbers = np.array([float(match["number"].replace(",", ".")) for match in found if match])
    steps = np.diff(numbers)
    if not ((steps > 0).all() or (steps < 0).all()):
        return None
    return numbers, "".join(texts.pop() or ()).strip(" _.").removeprefix("X")


def _at(cells: Any, dim: Hashable, place: Any, which: str) -> Any:
    if dim not in cells.dims:
        raise ValueError(f"{which} has no dimension {quoted(dim)}. {suggestion(dim, cells.dims)}")
    labels = cells.get_index(dim)
    if labels.dtype.kind == "f":
        distance, east = np.asarray(labels) - place, coordinate(cells, "longitude")
        if east is not None and east.name == dim:
            distance = (distance + 180) % 360 - 180
        if abs(distance).min() <= np.median(np.diff(np.sort(labels), prepend=labels.min())):
            place = labels[abs(distance).argmin()]
    if place not in labels:
        raise ValueError(f"{which} has no {dim} at {quoted(place)}. There are {some(labels)}.")
    return cells.sel({dim: place})
