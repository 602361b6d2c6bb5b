"""Dissimilarities between the samples: by SciPy's names, or from a square table."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxra._extras import pd
from jaxra._labels.names import plain, quoted, some
from jaxra._labels.reading.abundances import require_abundances, require_occupied
from jaxra._labels.reading.columns import as_numbers
from jaxra._labels.reading.table import Table
from jaxra._linalg import tolerances
from jaxra._methods.coordinates import Embedding, are_distances

OF_PRESENCE = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
OF_VALUES = (
    *("braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "euclidean"),
    *("hamming", "jensenshannon", "mahalanobis", "minkowski", "seuclidean", "sqeuclidean"),
)
OTHER_NAMES = {"bray": "braycurtis", "manhattan": "cityblock", "sorensen": "dice"}
PRECOMPUTED = "precomputed"


@dataclasses.dataclass(frozen=True)
class Dissimilarities:
    name: str
    values: np.ndarray  # (samples, samples)
    has_species: bool  # If not, y is this table again.
    counts: np.ndarray  # How many times each sample counts.

    @classmethod
    def among(cls, y: Any, name: str, counts: np.ndarray) -> Dissimilarities:
        """Between the rows of a `LabelledBlock`."""
        from scipy.spatial import distance  # It is slow to import.

        values, user = y.values, f"distance={name!r}"
        if name in (*OF_PRESENCE, "braycurtis", "jensenshannon") or np.iscomplexobj(values):
            require_abundances(user, values, "y", y.layout, y.labels)
        with np.errstate(all="ignore"):
            found = distance.pdist(values > 0 if name in OF_PRESENCE else values * 1.0, name)
        if not np.isfinite(found).all():
            require_occupied(user, values, "y", y.labels)
            raise ValueError(f"{user} is undefined for y. Remove any constant rows or columns.")
        return cls(name, distance.squareform(found), True, counts)

    def take(self, rows: np.ndarray) -> Dissimilarities:
        values = self.values[np.ix_(rows, rows)]
        return dataclasses.replace(self, values=values, counts=self.counts[rows])

    @functools.cached_property
    def embedding(self) -> Embedding:
        return Embedding.of(self.values, self.counts)


def require_name(name: str) -> None:
    if name not in OF_VALUES + OF_PRESENCE:
        known = OTHER_NAMES.get(plain(name), plain(name).replace("-", ""))
        remedy = f"Pass one of {', '.join(sorted(OF_VALUES + OF_PRESENCE))}, or a square DataFrame."
        remedy = f"Did you mean {known!r}?" if known in OF_VALUES + OF_PRESENCE else remedy
        raise ValueError(f"distance={name!r} is not among SciPy's names. {remedy}")


def square_table(value: Any, dates: bool) -> tuple[np.ndarray, Table]:
    """The matrix, and the number of each label's row in it. One triangle may be blank."""
    if not isinstance(value, pd.DataFrame):
        raise ValueError(
            f"distance is a {type(value).__name__}. Pass a name, such as 'braycurtis', or a square "
            "DataFrame with the samples' labels on its rows and its columns."
        )
    table = Table.checked("distance", value, dates)
    rows = value.index if len(value) == len(table.labels) else table.labels
    order = _places(rows, table.frame.columns)
    if sorted(order) != list(range(table.frame.shape[1])):
        raise ValueError(
            f"distance needs the same labels on its rows and its columns, but has {some(rows)} "
            f"against {some(table.frame.columns)}."
        )
    values = as_numbers("distance", table.frame)[:, order].real
    values = np.where(np.isnan(values), values.T, values)
    np.fill_diagonal(values, np.nan_to_num(values.diagonal()))
    is_rounding = tolerances.MEANT_EQUAL(values) * np.nanmax(abs(values))
    for fault, places in [
        ("is missing", np.isnan(values)),
        ("is negative", values < -is_rounding),
        ("is not zero, as a similarity would not be,", np.diag(values.diagonal() > is_rounding)),
        ("is not symmetric", abs(values - values.T) > is_rounding),
    ]:
        if places.any():
            first, second = map(quoted, rows[np.argwhere(places)[0]])
            raise ValueError(f"distance {fault} between {first} and {second}. Correct that.")
    places = pd.DataFrame({"row": np.arange(len(values))}, table.labels)
    return (values + values.T) / 2, Table("distance", places, False)


def require_no_distances(y: Any) -> None:
    is_square = isinstance(y, pd.DataFrame) and len(y) == y.shape[1]
    if is_square and min(order := _places(y.index, y.columns)) >= 0:
        table = y.iloc[:, order].select_dtypes("number")
        if are_distances(table.to_numpy(na_value=np.nan)):
            raise ValueError(f'y looks like distances already. Pass distance="{PRECOMPUTED}".')


def _places(rows: pd.Index, columns: pd.Index) -> list[int]:
    """Of the rows' labels in a header, which is read as text even if they are numbers or dates."""
    if rows.dtype.kind in "iuf":
        columns = pd.to_numeric(columns.to_flat_index(), errors="coerce")
    places: dict[Any, int] = {}
    for spelled in (plain, str):  # An exact spelling goes before a near one.
        places |= {spelled(name): k for k, name in enumerate(columns)}
    return [places.get(str(k), places.get(plain(k), places.get(quoted(k), -1))) for k in rows]
