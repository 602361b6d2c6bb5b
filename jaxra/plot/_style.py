"""What the pictures share: colours, axes, and picking what to draw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxra._core import checks
from jaxra._engine.trees import Shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Which = Literal["x", "y"]
At = int | tuple[int, ...]
Components = int | Sequence[int] | None

# Okabe and Ito's, which stay distinct under colour blindness.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
MARKERS = "os^Dv"


def color(k: int) -> str:
    return COLORS[k % len(COLORS)]


def canvas(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It is slow to import, and most programs draw nothing.

    return pyplot.subplots(layout="constrained")[1]


def require(value: Any, kind: type, user: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"plot.{user} takes a {kind.__name__}, but got {type(value).__name__}.")


def field(result: Any, template: str, block: Which) -> Any:
    checks.option("block", block, ("x", "y"))
    return getattr(result, template.format(block))


def element(values: Any, batch: Shape, at: Any) -> np.ndarray:
    """One element of the leading `batch` axes."""
    index = at if isinstance(at, tuple) else (at,)
    if len(index) != len(batch) or not all(
        isinstance(i, int | np.integer) and -n <= i < n for i, n in zip(index, batch, strict=True)
    ):
        raise ValueError(
            f"at={at!r} does not pick one element of the batch, which has shape {batch}. "
            "Pass an index for each of its axes."
        )
    return np.asarray(values)[index]


def chosen(components: Components, count: int) -> list[int]:
    """Indices of components, by default as many as there are colours."""
    if components is None:
        return list(range(min(count, len(COLORS))))
    return [position("components", k, count) for k in np.atleast_1d(components).tolist()]


def position(name: str, index: Any, count: int) -> int:
    if not isinstance(index, int | np.integer) or not -count <= index < count:
        raise ValueError(f"{name} has {index!r}, but there are {count}. Pass an index from 0.")
    return int(index) % count


def pair(components: Any) -> list[int]:
    """The indices of two components, which count from 1."""
    if np.shape(components) != (2,):
        raise ValueError(f"components={components!r} must be a pair, such as (1, 2).")
    return [checks.count("components", each) - 1 for each in components]


def cross_hairs(ax: Axes) -> None:
    ax.axhline(0, color="0.85", linewidth=0.7, zorder=0)
    ax.axvline(0, color="0.85", linewidth=0.7, zorder=0)


def frequency_axis(ax: Axes, frequencies: np.ndarray, unit: str) -> None:
    """Logarithmic if the frequencies were spaced that way."""
    steps = abs(np.diff(frequencies))
    if frequencies.min() > 0 and len(steps) and steps.max() > 10 * steps.min():
        ax.set_xscale("log")
    ax.set_xlabel(f"Frequency (cycles per {unit})", parse_math=False)
    ax.margins(x=0)


def whole_numbers(ax: Axes) -> None:
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)


def entry(name: Any) -> str:
    """A legend passes over labels that start with an underscore."""
    return f" {name}" if str(name).startswith("_") else str(name)


def plain_legend(ax: Axes, **style: Any) -> None:
    for text in ax.legend(**style).get_texts():
        text.set_parse_math(False)
