"""What each part of the reproduction returns, and what they share."""

from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike
from matplotlib.axes import Axes
from matplotlib.figure import Figure

SECTORS = np.arange(1, 16)
FLUIDS = ("Atmosphere", "Ocean")
BLOCKS = ("y", "x")
FREQUENCIES = np.arange(1001) / 10_000  # To 0.1 cycles a step, in steps fine enough for the peaks.


class Claim(NamedTuple):
    place: str
    quantity: str
    stated: str
    computed: str


class Chapter(NamedTuple):
    figures: dict[str, Figure]
    claims: list[Claim]


def listed(values: ArrayLike, digits: int) -> str:
    return ", ".join(f"{value:.{digits}f}" for value in np.ravel(values))


def as_table(claims: list[Claim]) -> str:
    rows = [("Where", "Quantity", "Thesis", "jaxra"), ("---",) * 4, *claims]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def by_sector(ax: Axes, ylabel: str, title: str = "") -> None:
    ax.set(xlabel="Sector", xticks=[1, 5, 10, 15], ylabel=ylabel, title=title)


def lowest(curve: ArrayLike, between: tuple[float, float]) -> int:
    """The index of the least value within a range of FREQUENCIES."""
    inside = (between[0] <= FREQUENCIES) & (between[1] >= FREQUENCIES)
    return int(np.where(inside, curve, np.inf).argmin())
