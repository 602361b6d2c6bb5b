"""Labels for points, which keep clear of each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text

GAPS = (3, 9, 16, 24, 34)  # Between a point and its label, in points.
FAR_GAPS = (*GAPS, 46, 60, 76, 94, 114, 136)  # for those that must be shown
TURNS = np.radians([0, 30, -30, 60, -60, 90, -90, 130, -130, 180])


class LabelPlacer(Artist):
    """It draws nothing, but moves the labels before each drawing, when their sizes are known.

    Each takes the nearest free place, outwards from the origin if it can. One that finds none is
    hidden, unless it is required, so the first have priority.
    """

    def __init__(self, ax: Axes, markers: np.ndarray) -> None:
        super().__init__()
        self._markers = markers
        self._texts: list[tuple[Any, bool]] = []
        self.set(zorder=-1, in_layout=False)
        ax.add_artist(self)

    def add(
        self, points: np.ndarray, names: Sequence[Any], required: bool = False, **style: Any
    ) -> None:
        assert isinstance(self.axes, Axes)
        line = {"arrowstyle": "-", "color": style["color"], "lw": 0.4, "shrinkA": 0, "shrinkB": 2}
        for point, name in zip(points, names, strict=True):
            text = self.axes.annotate(
                str(name),
                point,
                (0, 0),
                textcoords="offset points",
                arrowprops=line,
                ha="center",
                va="center",
                parse_math=False,
                in_layout=False,
                bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0},
                **style,
            )
            self._texts.append((text, required))

    def draw(self, renderer: Any) -> None:
        assert isinstance(self.axes, Axes)
        ax, point = self.axes, renderer.points_to_pixels(1)
        # Boxes are rows of (left, bottom, right, top), in pixels.
        dots = ax.transData.transform(self._markers)
        taken = np.hstack([dots - 2 * point, dots + 2 * point])
        if legend := ax.get_legend():
            taken = np.vstack([taken, legend.get_window_extent(renderer).extents])
        for text, required in self._texts:
            text.set(visible=True, position=(0, 0))
            text.arrow_patch.set_visible(False)
            text.update_positions(renderer)
            half = np.add(Text.get_window_extent(text, renderer).size, point) / 2
            anchor, origin = ax.transData.transform([text.xy, (0, 0)])
            gaps = point * np.array(FAR_GAPS if required else GAPS)
            offsets = _offsets(np.arctan2(*(anchor - origin)[::-1]), half, gaps)
            boxes = np.hstack([anchor + offsets - half, anchor + offsets + half])
            inside = (boxes[:, :2] > ax.bbox.min).all(1) & (boxes[:, 2:] < ax.bbox.max).all(1)
            apart = (boxes[:, None, :2] > taken[:, 2:]) | (boxes[:, None, 2:] < taken[:, :2])
            clashes = np.asarray(~apart.any(2))
            # At worst a label covers markers, and only then other labels.
            costs = clashes.sum(1) + len(dots) * (clashes[:, len(dots) :].sum(1) + 9 * ~inside)
            best = costs.argmin()
            text.set(visible=bool(required or not costs[best]), position=offsets[best] / point)
            text.arrow_patch.set_visible(best >= len(TURNS))
            if text.get_visible():
                taken = np.vstack([taken, boxes[best]])


def _offsets(outwards: float, half: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """From a point to the middle of its label, for each gap and then each direction."""
    directions = np.column_stack([np.cos(outwards + TURNS), np.sin(outwards + TURNS)])
    to_corner = directions / abs(directions).max(1, keepdims=True)
    return np.vstack([to_corner * (half + gap) for gap in gaps])
