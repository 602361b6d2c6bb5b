"""A DataFrame or a Series, as input."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from jaxra._extras import pd
from jaxra._labels.names import are_names, plain, quoted, some, suggestion
from jaxra._labels.reading import columns
from jaxra._labels.reading.design import Design
from jaxra._labels.reading.formula import Term, terms_of
from jaxra._labels.reading.rows import checked_labels, unlabelled
from jaxra._labels.reading.weights import ONE_BLOCK

READ_AS_MISSING = (
    'pandas reads the words "None", "NA" and "null" as missing. If one of them is a level, read '
    'the file again with keep_default_na=False, na_values=[""].'
)


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame
    is_series: bool
    terms: Sequence[Term] | None = None
    weights: Any = None  # as they were passed

    kind: ClassVar = "table"
    clock: ClassVar = None  # Only a field has conventions for its times,
    arrays: ClassVar = ()  # or arrays that dask may hold.

    @classmethod
    def checked(cls, name: str, value: pd.DataFrame | pd.Series, dates: bool) -> Table:
        is_series = isinstance(value, pd.Series)
        frame = value.to_frame(name if value.name is None else value.name) if is_series else value
        assert isinstance(frame, pd.DataFrame)
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()].unique()
            raise ValueError(f"{name} has more than one column named {some(twice)}. Rename them.")
        if any(dtype.kind not in "biufc" for dtype in columns.types_of(frame)):
            parts = [columns.cleaned(each).array for _, each in frame.items()]
            frame = pd.DataFrame(dict(enumerate(parts)), frame.index).set_axis(
                frame.columns, axis=1
            )
        frame = _without_padding(frame)
        if not len(frame.columns):
            raise ValueError(
                f"{name} has no columns. Check the separator that its file was read with."
            )
        return cls(name, frame.set_axis(checked_labels(name, frame.index, dates=dates)), is_series)

    @property
    def labels(self) -> pd.Index:
        return self.frame.index

    def take(self, rows: np.ndarray) -> Table:
        if np.array_equal(rows, np.arange(len(self.frame))):
            return self
        return dataclasses.replace(self, frame=self.frame.iloc[rows])

    def relabelled(self, labels: pd.Index) -> Table:
        if labels is self.labels:
            return self
        return dataclasses.replace(self, frame=self.frame.set_axis(labels))

    def loaded(self) -> Table:
        return self

    def only(self, names: Sequence[Hashable], terms: Sequence[Term] | None = None) -> Table:
        if absent := [name for name in names if name not in self.frame.columns]:
            raise ValueError(
                f"{self.name} has no column {some(absent)}. "
                + suggestion(absent[0], self.frame.columns)
            )
        return dataclasses.replace(self, frame=self.frame[list(names)], terms=terms)

    def using(self, terms: Sequence[Term]) -> Table:
        return self.only(list(dict.fromkeys(name for term in terms for name in term)), terms)

    def with_roles(
        self, formula: str | None, given: Any, roles: dict[str, Hashable], y: Any
    ) -> dict[str, Table]:
        """x's columns, shared out among the predictors, the conditions and other `roles`."""
        if y is not None and y.kind == self.kind:
            _require_no_shared_identifier(self, y)
        columns, taken, found = self.frame.columns.tolist(), [], {"x": self}
        if are_names(given):
            names = given if isinstance(given, list) else [given]
            is_formula = isinstance(given, str) and given not in columns
            terms = terms_of(given, columns, "given") if is_formula else [(k,) for k in names]
            if not terms:
                raise ValueError("given is an empty list. Name some columns of x, or pass None.")
            found["given"] = dataclasses.replace(self.using(terms), name="given")
            taken += list(found["given"].frame.columns)
        for role, column in roles.items():
            found[role] = dataclasses.replace(self.only([column]), name=role)
            taken.append(column)
        if formula is not None:
            found["x"] = self.using(terms_of(formula, columns))
        elif taken:
            if not (rest := [name for name in columns if name not in taken]):
                raise ValueError(
                    "given, groups and sample_weight take all of x, and leave no predictor."
                )
            found["x"] = self.only(rest)
        return found

    def weighted(self, weights: Any) -> Table:
        return dataclasses.replace(self, weights=weights)

    def factor_codes(self, design: Design) -> dict[Hashable, np.ndarray]:
        return design.codes(self.name, self.frame)

    def fitted_part(self, design: Design) -> Table:
        """Of new rows, the columns that a fit reads."""
        part = self.only(design.columns)
        if (gaps := part.gaps())[0].any():
            remedy = READ_AS_MISSING if part.may_have_lost_a_level() else "Fill or drop them."
            raise ValueError(f"{self.name} has missing values {gaps[1]}. {remedy}")
        return part

    def gaps(self) -> tuple[np.ndarray, str]:
        """The rows that lack a value, and where to look."""
        missing = self.frame.isna().to_numpy(bool)
        if not missing.any():
            return np.zeros(len(missing), bool), ""
        rows, names = missing.any(1), self.frame.columns[missing.any(0)]
        return rows, f"in column {some(names)}, at row {some(self.labels[rows])}"

    def may_have_lost_a_level(self) -> bool:
        """Whether a column of words has gaps."""
        has_gaps = self.frame.loc[:, self.frame.isna().any().to_numpy()]
        return any(
            pd.api.types.infer_dtype(column.astype(object)) == "string"
            for _, column in has_gaps.items()
        )

    @property
    def holds_classes(self) -> bool:
        return self.frame.shape[1] == 1 and self.frame.dtypes.iloc[0].kind not in "biufc"

    def layout(self, factors: bool, classes: bool = False) -> Design:
        labels = self.frame.columns
        is_plain = labels.dtype != object and not labels.hasnans
        if not is_plain and any(blank := [*map(_is_blank, labels)]):
            place = blank.index(True)
            raise ValueError(
                f"{self.name} has a column labelled {quoted(self.frame.columns[place])}, by which "
                "it could not be found again. Name it, or drop it."
            )
        if classes and self.holds_classes:
            return Design.of_classes(self.name, self.frame.iloc[:, 0], self.is_series)
        if factors:
            return Design.of(self.name, self.frame, self.terms, self.is_series)
        for column in columns.doubtful(self.frame, by_values=True):
            columns.require_no_identifier(self.name, column, by_values=True)
        return Design.of_numbers(self.frame, self.is_series)

    def read(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, and the precision that each variable came in."""
        return design.numbers(self.name, self.frame), design.precision(self.frame)

    def variable_weights(self, design: Design) -> np.ndarray:
        """One for each variable, from one for each column: by name in a Series, or in order."""
        weights = self.weights
        if not isinstance(weights, pd.Series):
            if np.shape(weights) != self.frame.columns.shape:
                raise ValueError(
                    f"weights has shape {np.shape(weights)}, but {self.name} has "
                    f"{len(self.frame.columns)} columns. {ONE_BLOCK}"
                )
            weights = pd.Series(np.asarray(weights), self.frame.columns)
        owners = design.variables if design.products is None else design.terms
        if len(absent := owners[~owners.isin(weights.index)].unique()):
            raise ValueError(f"weights has none for {self.name}'s {some(absent)}. {ONE_BLOCK}")
        return weights.reindex(owners).to_numpy(float, copy=True)


def as_row(value: Any, layout: Any) -> Any:
    """A Series that is labelled by the fit's columns is one sample, and otherwise one column."""
    if not isinstance(value, pd.Series) or layout.kind != "table":
        return value
    known = layout.columns
    if known == [value.name] or set(known).isdisjoint(value.index):
        return value
    return pd.DataFrame([value], [0 if value.name is None else value.name]).infer_objects()


def _is_blank(label: Any) -> bool:
    """NaN, NaT and NA, which do not equal themselves, and None, which pandas turns into NaN."""
    if isinstance(label, tuple):
        return any(map(_is_blank, label))
    return bool(pd.isna(label))


def _without_padding(frame: pd.DataFrame) -> pd.DataFrame:
    """Spreadsheets leave rows and columns that have neither a label nor a value."""
    if len(frame) and not (
        frame.head(1).isna().to_numpy(bool).any() or unlabelled(frame.index).any()
    ):
        return frame
    empty = frame.isna().to_numpy(bool)
    unnamed = np.array([bool(columns.UNNAMED.fullmatch(plain(name))) for name in frame], bool)
    rows, kept = ~(unlabelled(frame.index).all(1) & empty.all(1)), ~(unnamed & empty.all(0))
    if rows.all() and kept.all():
        return frame
    frame = frame.iloc[rows, kept]
    # The empty rows made the reader take whole numbers for floats.
    if not rows.all() and frame.index.dtype.kind == "f" and not (frame.index % 1).any():
        return frame.set_axis(frame.index.astype(np.int64))
    return frame


def _require_no_shared_identifier(x: Table, y: Table) -> None:
    """If the labels were read as a column, the rows would be matched by their position."""
    # x and y may be one table, with a lag.
    if x.labels.name is not None or x.labels.dtype.kind not in "iu" or x.frame.equals(y.frame):
        return
    theirs = set(y.frame.columns.tolist())
    for name in filter(theirs.__contains__, x.frame.columns.tolist()):
        first, second = x.frame[name].dropna(), y.frame[name].dropna()
        if first.is_unique and second.is_unique and 2 * first.isin(second).sum() > len(first):
            raise ValueError(
                f"x and y both have the column {quoted(name)}, which looks like a row identifier. "
                "Make it the index of both, with set_index or index_col, or drop it."
            )
