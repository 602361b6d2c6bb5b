"""What each column of a table holds, or why it cannot be used."""

from __future__ import annotations

import numbers
import re
from collections.abc import Hashable

import numpy as np

from jaxra._core.checks import may_have_gaps
from jaxra._extras import pd
from jaxra._labels.names import plain, quoted, some

NUMBER_LIKE = re.compile(r"[<>≤≥~=$€£ ]*[-+−]?[.,]?\d[\d.,'’ ]*(e[-+]?\d+)? ?[%‰°$€£]?")
UNNAMED = re.compile(r"unnamed: \d+")
IDENTIFIER = re.compile(
    r"unnamed: \d+|index|(.*[ _.])?id|(site|sample|plot|station|quadrat|subject)[ _.]?(id|no)?"
)


def cleaned(column: pd.Series) -> pd.Series:
    """With blank text as missing, and numbers or booleans that were held as objects unwrapped."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        blank = [c for c in column.cat.categories if isinstance(c, str) and not c.strip()]
        return column.cat.remove_categories(blank)
    if column.dtype.kind in "biufcmM":
        return column
    values = column.astype(object)
    values = values.mask(values.map(lambda each: isinstance(each, str) and not each.strip()))
    known = values.dropna()
    if len(known) and all(isinstance(each, bool | np.bool_) for each in known):
        return values.astype("boolean")
    if all(isinstance(each, numbers.Number) for each in known):
        return values.where(values.notna(), np.nan).astype(float)
    return values


def types_of(frame: pd.DataFrame) -> set:
    return set(frame.dtypes.tolist())


def doubtful(frame: pd.DataFrame, *, by_values: bool = False) -> list[pd.Series]:
    """The columns that may be factors or identifiers. Taking out each of thousands is slow."""
    if any(dtype.kind not in "iuf" for dtype in types_of(frame)):
        return [column for _, column in frame.items()]
    found = np.array([bool(IDENTIFIER.fullmatch(plain(name))) for name in frame.columns.tolist()])
    if by_values:
        found |= _span_the_rows(frame.to_numpy(float))
    return [frame.iloc[:, place] for place in np.flatnonzero(found)]


def levels_of(table: str, column: pd.Series) -> pd.Index | None:
    """Those that occur, with the reference first, or None for numbers."""
    where = f"{table}'s column {quoted(column.name)}"
    if column.dtype.kind in "iufc":
        require_no_identifier(table, column)
        return None
    if column.dtype.kind in "mM" or pd.api.types.infer_dtype(column) in ("date", "period"):
        raise ValueError(f"{where} holds times. Make it the index, or convert it to numbers.")
    if column.dtype.kind == "b":
        return pd.Index(sorted(set(column.astype(bool))))

    declared = isinstance(column.dtype, pd.CategoricalDtype)
    counts = column.value_counts(sort=False)
    counts = counts[counts > 0]
    if not declared:
        _require_words(where, counts)
    spellings: dict[str, Hashable] = {}
    for level in counts.index:
        if (first := spellings.setdefault(plain(level), level)) != level:
            raise ValueError(
                f"{where} has the levels {quoted(first)} and {quoted(level)}, which differ only in "
                "case or spaces. Write them alike or, if they really differ, rename one."
            )
    lonely = (counts == 1).mean() * len(counts) / len(column)
    if len(column) > 2 and lonely > (0.99 if declared else 0.5):
        raise ValueError(_identifier(f"{where}, with values such as {some(counts.index[:3])},"))
    return pd.Index(list(counts.index) if declared else sorted(counts.index, key=plain))


def require_no_identifier(table: str, column: pd.Series, *, by_values: bool = False) -> None:
    """Whole numbers that never repeat are one under a name such as "id".

    With `by_values` they are also one if they count the rows, as no response does.
    """
    by_name = IDENTIFIER.fullmatch(plain(column.name))
    if (by_name or by_values) and column.dtype.kind in "iuf":
        values = column.to_numpy(float)
        if (
            (by_name or _span_the_rows(values[:, None])[0])
            and column.is_unique
            and not (values % 1).any()
        ):
            raise ValueError(_identifier(f"{table}'s column {quoted(column.name)}"))


def _span_the_rows(values: np.ndarray) -> np.ndarray:
    """Which columns start with a whole number, and have the range of a count of the rows."""
    found = np.isfinite(values[0]) & (values[0] == values[0].round()) & (len(values) > 9)
    found[found] = np.ptp(values[:, found], axis=0) == len(values) - 1
    return found


def _identifier(where: str) -> str:
    return (
        f"{where} looks like a row identifier. Make it the index, with set_index or index_col, or "
        "drop it. If it is a measurement, rename it, or change its units."
    )


def _require_words(where: str, counts: pd.Series) -> None:
    """One cell such as "<0.1" makes a reader take the whole column for text."""
    numeric = np.array([bool(NUMBER_LIKE.fullmatch(plain(level))) for level in counts.index])
    if 2 * numeric.sum() >= len(counts) or 2 * counts[numeric].sum() >= counts.sum():
        odd = counts.index[pd.to_numeric(counts.index, errors="coerce").isna()]
        examples = some(odd if len(odd) else counts.index)
        raise ValueError(
            f"{where} is text, but looks like numbers: it has {examples}. "
            'Convert it to numbers or, if these are classes, with astype("category").'
        )


def as_numbers(table: str, frame: pd.DataFrame) -> np.ndarray:
    kinds = {dtype.kind for dtype in types_of(frame)}
    for name, dtype in frame.dtypes.items() if kinds - set("biufc") else ():
        if dtype.kind not in "biufc":
            levels_of(table, frame[name])
            raise ValueError(
                f"{table}'s column {quoted(name)} must be numbers, but has "
                f"{some(frame[name].unique())}. Drop it, or encode it with pandas.get_dummies."
            )
    values = frame.to_numpy(complex if "c" in kinds else float)
    if may_have_gaps(values) and (infinite := np.argwhere(np.isinf(values))).size:
        row, column = infinite[0]
        raise ValueError(
            f"{table}'s column {quoted(frame.columns[column])} is infinite in row "
            f"{quoted(frame.index[row])}. Replace that value."
        )
    return values
