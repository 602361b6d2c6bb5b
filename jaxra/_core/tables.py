"""Reading tables of samples, whose rows match by position.

Labels that contradict their positions are an error.
"""

import re
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._engine import xp

TIME_NAME = re.compile(
    r"t|(.*[ _.])?(time|timestamp|datetime|date|year|yr|quarter|month|mon|week|day|doy|hour|minute"
    r"|second|(time|t)?step|yyyymm(dd)?|yrmon)s?([ _.(\[].*)?"
)
SPACE = re.compile(r"[xy]|[nr]?(lat|lon)(itude|gitude)?", re.IGNORECASE)
STRETCH = 64  # steps, over which the rounding of labels cancels and a change of rate does not


def as_table(name: str, value: Any, *, borrow: bool = False) -> Array | np.ndarray:
    """(..., samples, variables), from that or from the samples of one variable."""
    require_samples_down_rows(name, value)
    return shaped_as_table(name, checks.numbers(name, value, borrow=borrow))


def as_series(name: str, value: Any, remedy: str) -> Array | np.ndarray:
    """A real table whose rows are even steps in time. `remedy` says what to do about a gap."""
    require_samples_down_rows(name, value)
    table = shaped_as_table(name, checks.numbers(name, value, real=True, remedy=remedy))
    require_even_steps(name, value, remedy)
    return table


def shaped_as_table(name: str, table: Array | np.ndarray) -> Array | np.ndarray:
    """The same, for numbers that have been checked."""
    if table.ndim == 0 or table.size == 0:
        raise ValueError(f"{name} has shape {table.shape}. Pass a (samples, variables) table.")
    return table[:, None] if table.ndim == 1 else table


def squarable(table: Array, dtype: np.dtype | str) -> Array:
    """Whether sums of squares of each column have room in the type, at either end."""
    wide = xp.asarray(table, xp.promote_types(table.dtype, dtype))
    # XLA would make a copy for the absolute values.
    peak = abs(wide).max(0) if xp.iscomplexobj(wide) else xp.maximum(wide.max(0), -wide.min(0))
    return peaks_have_room(peak, dtype)


def peaks_have_room(peak: Any, dtype: np.dtype | str) -> Any:
    limits = jnp.finfo(dtype)
    return ((peak > 10 * limits.tiny**0.5) & (peak < limits.max**0.5 / 10) | (peak == 0)).all()


def require_in_range(name: str, in_range: Array, dtype: np.dtype | str) -> None:
    problem = f"{name} has a column too large or too small to square in {dtype}"
    checks.require(in_range, problem, "Change its units.")


def require_same_rows(tables: dict[str, Array | np.ndarray], passed: dict[str, Any]) -> None:
    """`passed` has the tables as they came, with any labels."""
    rows = {name: table.shape[-2] for name, table in tables.items()}
    if len(set(rows.values())) > 1:
        listed = ", ".join(f"{name} has {count} rows" for name, count in rows.items())
        raise ValueError(f"{listed}. Each table needs one row for each sample, in the same order.")
    require_same_labels(passed)


class Preprocessing(NamedTuple):
    """How a table maps to the variables that were analysed: (table − baseline) / scale."""

    mean: Array  # (..., variables)
    scale: Array  # (..., variables)
    given_mean: Array  # (..., conditions)
    given_slopes: Array  # (..., variables, conditions)
    level: Array | None = None  # (..., variables): the mean that a recording's spectrum leaves out

    @classmethod
    def identity(cls, factor: Array) -> "Preprocessing":
        zeros = xp.zeros(factor.shape[:-1], factor.dtype)
        return cls(zeros, xp.ones_like(zeros.real), zeros[..., :0], factor[..., :0])

    def baseline(self, given: Array) -> Array:
        """What is expected of each row from the conditions alone. With none, one row serves all."""
        if not given.shape[1]:
            return self.mean[None, :]
        departure = given - self.given_mean[None, :]
        return self.mean[None, :] + departure @ self.given_slopes.T


def labels_of(value: Any) -> Any:
    """pandas's or xarray's index of the rows, or None."""
    if hasattr(value, "indexes") and getattr(value, "ndim", 0) > 0:
        return value.indexes.get(value.dims[-2:][0])
    return value.index if hasattr(value, "iloc") else None


def require_samples_down_rows(name: str, value: Any) -> None:
    """A (time, lat, lon) field would be read as a batch of tables whose samples are latitudes."""
    if not hasattr(value, "indexes") or getattr(value, "ndim", 0) < 2:
        return

    def is_time(dim: Any) -> bool:
        return bool(TIME_NAME.fullmatch(str(dim).lower())) or hasattr(
            value.indexes.get(dim), "strftime"
        )

    rows = value.dims[-2]
    is_map = value.ndim > 2 and SPACE.fullmatch(str(rows))
    if not is_time(rows) and (is_map or any(map(is_time, value.dims))):
        raise ValueError(
            f"{name} has the dimensions {value.dims}, so {rows!r} would be read as its samples. "
            "Pass a field to jaxra.analyze. For (..., samples, variables), pass .to_numpy()."
        )


def require_same_labels(passed: dict[str, Any]) -> None:
    """Of tables that have equally many rows."""
    found = {name: each for name, value in passed.items() if (each := labels_of(value)) is not None}
    for name, labels in found.items():
        first, known = next(iter(found.items()))
        if not labels.equals(known) and len(labels) == len(known):
            row = checks.first_failure([a == b for a, b in zip(labels, known, strict=True)])
            if row is not None:
                raise ValueError(
                    f"{first} and {name} have different indexes: row {row[0]} is {known[row[0]]!r} "
                    f"in one and {labels[row[0]]!r} in the other. jaxra.analyze matches rows by "
                    "label. To pair them by position, pass .to_numpy()."
                )


def require_even_steps(name: str, value: Any, remedy: str) -> None:
    """Rows that were dropped or shuffled, or a change of rate, show only in the index."""
    if (labels := labels_of(value)) is None:
        return
    places = np.asarray(labels.asi8 if hasattr(labels, "strftime") else labels)
    if places.dtype.kind not in "iufm" or len(places) < 2:
        return
    steps = np.diff(places).astype(float)
    usual, remedy = np.median(steps), f"{remedy} If its steps are even, pass .to_numpy()."
    # Calendar months differ by a tenth, and count as even.
    if index := checks.first_failure((steps > usual / 1.5) & (steps < usual * 1.5)):
        raise ValueError(
            f"{name}'s index goes from {labels[index[0]]} to {labels[index[0] + 1]}, so rows "
            f"are missing or out of order. {remedy}"
        )
    drift, span = np.append(0, np.cumsum(steps / steps.mean() - 1)), min(STRETCH, len(places) // 2)
    if index := checks.first_failure(abs(drift[span:] - drift[:-span]) < 0.6):
        raise ValueError(
            f"{name}'s index has uneven steps: those from {labels[index[0]]} to "
            f"{labels[index[0] + span]} differ from the rest. Resample it. {remedy}"
        )
