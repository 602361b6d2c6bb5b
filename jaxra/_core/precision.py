"""How far each column's digits can be trusted, from the type that it came in."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._engine import ops, xp
from jaxra._engine.trees import is_traced

LAST_SINGLE_BIT = 2**29  # in the significand of a double


def column_rounding(value: Any, table: Array | np.ndarray) -> Any:
    """The ε of each column. A data frame's columns may be coarser than the array made of it."""
    types = column_types(value, table.dtype)
    each = {dtype: checks.rounding(dtype) for dtype in set(types)}
    found = np.maximum([each[dtype] for dtype in types], checks.rounding(table.dtype))
    return found + were_single(table) * np.maximum(checks.rounding(np.dtype("f4")) - found, 0)


def were_single(table: Array | np.ndarray) -> Any:
    """Which columns of doubles are copies of singles, as after `astype(float)`.

    Their digits end just where a single's do. Whole numbers and eighths are taken as exact.
    """
    if table.dtype != np.float64 or not isinstance(table, np.ndarray | Array):
        return np.zeros(table.shape[-1], bool)
    rows: Any = table if isinstance(table, np.ndarray) else ops.stop_gradient(table)
    if not is_traced(rows) and rows.size < checks.FEW_VALUES:
        rows = np.asarray(rows)
    rows = rows.reshape(-1, table.shape[-1])
    first = checks.known(rows[:8])
    if first is not None and (first.view(np.int64) % LAST_SINGLE_BIT).any(0).all():
        return np.zeros(table.shape[-1], bool)  # The usual case, settled by a few rows.
    tails = rows.view(np.int64) & (2 * LAST_SINGLE_BIT - 1)
    is_rounded = (tails == LAST_SINGLE_BIT) & (
        (8 * rows != (8 * rows).round()) | (abs(rows) > 2**31)
    )
    found = is_rounded.any(0) & ~(tails & (LAST_SINGLE_BIT - 1)).any(0)
    return found if is_traced(found) else np.asarray(found)


def column_types(value: Any, otherwise: np.dtype) -> list[np.dtype]:
    """One for each column of a data frame, or else one for all."""
    if hasattr(type(value), "schema"):  # polars and Arrow, whose types are their own
        names = getattr(value, "column_names", value.columns)
        return [np.asarray(value[name][:1]).dtype for name in names]
    types: Any = getattr(value, "dtypes", otherwise)
    types = list(types) if np.ndim(types) else [types]
    return [getattr(each, "numpy_dtype", getattr(each, "subtype", each)) for each in types]


@dataclasses.dataclass(frozen=True)
class Widened:
    """A table in one type, which remembers those that its columns came in."""

    values: np.ndarray
    dtypes: list[np.dtype]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.values, dtype, copy=copy)


def quantization(rounding: Any, spread: Array, offset: Array) -> Array:
    """The error of each column's values, from their types' ε.

    One rounding leaves at most 0.29 ε of their size, as a root mean square. Among hundreds of
    columns many may be copies, whose errors add up. Far fewer can share the error of a row's sum,
    as proportions do, or of its mean. Allowing for that never takes much of a column's spread.
    """
    root, size = len(rounding) ** 0.5, xp.hypot(spread, offset)
    stored = rounding * size * min(1, max(1 / 4, root / 16))
    shared = rounding * (size + 3 * spread) * min(1, root / 6)
    return xp.maximum(stored, xp.minimum(shared, spread / 32))


def warn_if_dropped(name: str, table: Any, rounding: np.ndarray, variance: Any) -> None:
    """Of columns that vary, but by so little of their size that they count as constant."""
    variance = checks.known(variance)
    if variance is None or variance.all():
        return
    places = np.nonzero(variance == 0)
    values = checks.known(table) if table.size < checks.FEW_VALUES else table
    if values is None or (columns := checks.known(values.mT[places])) is None:
        return
    columns = columns * 1.0
    spread = abs(columns - columns[:, :1]).max(1)
    # In double precision, a few units in the last place are left by any arithmetic.
    jitter = np.where(rounding[places[-1]] > 1e-10, 0, 4 * rounding[places[-1]])
    if (dropped := np.unique(places[-1][spread > jitter * abs(columns[:, 0])])).size:
        others = f", as do {len(dropped) - 1} more" * (len(dropped) > 1)
        warnings.warn(
            f"{name}'s column {dropped[0]}, from 0, varies by no more than the rounding error of "
            f"its values{others}. It counts as constant. Subtract its offset before it is rounded, "
            "or keep it in float64.",
            checks.RankWarning,
            stacklevel=6,
        )
