"""The Venn diagram of a variation partitioning."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxra._inference.regression import Partition
from jaxra._labels.reporting.fractions import Fractions
from jaxra.plot import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each set's ellipse: its centre, semi-axes and tilt in degrees, and then where its name goes.
LAYOUTS: dict[int, list[tuple[float, ...]]] = {
    2: [(-0.5, 0, 1, 1, 0, -0.75, 1.12), (0.5, 0, 1, 1, 0, 0.75, 1.12)],
    3: [
        (-0.55, 0.32, 1, 1, 0, -0.85, 1.45),
        (0.55, 0.32, 1, 1, 0, 0.85, 1.45),
        (0, -0.63, 1, 1, 0, 0, -1.78),
    ],
    4: [
        (-0.6, -0.2, 1.45, 0.9, -40, -1.5, -1.45),
        (0, 0.2, 1.45, 0.9, -40, -0.85, 1.5),
        (0, 0.2, 1.45, 0.9, 40, 0.85, 1.5),
        (0.6, -0.2, 1.45, 0.9, 40, 1.5, -1.45),
    ],
}


def venn(partition: Fractions | Partition, *, ax: Axes | None = None) -> Axes:
    """Each adjusted share in its region, whose area means nothing. Negative ones are grey."""
    from matplotlib.patches import Ellipse  # It is slow to import.

    if not isinstance(partition, Fractions):
        _style.require(partition, Partition, "venn")
    if np.ndim(partition.residual):
        raise ValueError("plot.venn draws one partition, but this is a batch of them.")
    layout, ax = LAYOUTS[max(map(len, partition.fractions))], _style.canvas(ax)
    names = getattr(partition, "names", [f"X{k + 1}" for k in range(len(layout))])
    grid = np.add.outer(np.linspace(-2, 2, 161), 1j * np.linspace(-2, 2, 161)).ravel()
    depths = np.empty((len(layout), len(grid)))  # About how far each point is inside each set.
    for k, (x, y, a, b, tilt, left, up) in enumerate(layout):
        color = _style.color(k)
        ax.add_patch(Ellipse((x, y), 2 * a, 2 * b, angle=tilt, fc=(color, 0.18), ec=color))
        ax.text(left, up, str(names[k]), ha="center", va="center", weight="bold", parse_math=False)
        turned = (grid - complex(x, y)) * np.exp(-1j * np.radians(tilt))
        depths[k] = 1 - np.hypot(turned.real / a, turned.imag / b)
    for subset, share in partition.fractions.items():
        signs = np.where(np.isin(range(len(layout)), subset), 1, -1)
        middle = grid[(signs[:, None] * depths).min(0).argmax()]
        style = {"color": "0.5" if share < 0 else "black", "size": 10 if len(layout) < 4 else 8}
        ax.text(middle.real, middle.imag, _number(share), style, ha="center", va="center")
    residual = f"Residual {_number(partition.residual)}"
    rest = 1 - float(partition.residual) - sum(map(float, partition.fractions.values()))
    if abs(rest) > 1e-6:
        residual = f"Conditions {_number(rest)}\n{residual}"
    ax.text(1, 0, residual, ha="right", va="bottom", transform=ax.transAxes)
    ax.margins(0.12)
    ax.autoscale_view()
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def _number(share: Any) -> str:
    return f"{float(share):z.3f}".replace("-", "−")
