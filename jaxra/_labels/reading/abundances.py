"""Transformations of a table of species, by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxra._extras import pd
from jaxra._labels.names import quoted, some
from jaxra._sources.abundances import chord, hellinger

TRANSFORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "hellinger": hellinger,
    "chord": chord,
    "log1p": np.log1p,
    "presence": np.sign,
}
PROFILES = "shares of each row"  # The step that correspondence analysis adds to any of those.
THEN = ", then "


def transformed(
    values: np.ndarray, steps: str, name: str, layout: Any, labels: pd.Index
) -> np.ndarray:
    """`steps` has one name, or several joined by `THEN`."""
    for step in steps.split(THEN):
        if step != "chord":
            user = "Correspondence analysis" if step == PROFILES else f"transform={step!r}"
            require_abundances(user, values, name, layout, labels)
        if step == PROFILES:
            require_occupied("Correspondence analysis", values, name, labels)
            values = values / values.sum(1, keepdims=True, dtype=float)
        else:
            values = np.asarray(TRANSFORMS[step](values.astype(float)))
    return values


def require_abundances(
    user: str, values: np.ndarray, name: str, layout: Any, labels: pd.Index
) -> None:
    if np.iscomplexobj(values):
        raise ValueError(f"{user} needs abundances, but {name} is complex.")
    if (negative := np.argwhere(values < 0)).size:
        row, column = negative[0]
        raise ValueError(
            f"{user} needs abundances, but {name} is negative in {layout.noun('column')} "
            f"{some(layout.names(np.array([column])))} of row {quoted(labels[row])}."
        )


def require_occupied(user: str, values: np.ndarray, name: str, labels: pd.Index) -> None:
    if len(empty := labels[~values.any(1)]):
        raise ValueError(
            f"{user} compares compositions, but {name} is all zero in row {some(empty)}. Remove "
            "those samples from every table."
        )
