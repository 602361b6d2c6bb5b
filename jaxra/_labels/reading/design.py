"""The design matrix of a table: its formula's terms, its factors' levels and their contrasts."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxra._core.points import orthonormal_polynomials
from jaxra._extras import formulaic, pd
from jaxra._labels.labelling import Axis
from jaxra._labels.names import quoted, some, suggestion
from jaxra._labels.reading.columns import as_numbers, doubtful, levels_of, types_of
from jaxra._labels.reading.formula import Term

MOST_PRODUCTS = 20_000


class Coding(NamedTuple):
    """A column's part in a term."""

    column: Hashable
    contrasts: np.ndarray | None  # (levels, variables), or None for numbers


@dataclasses.dataclass(frozen=True)
class Design:
    """The layout of a table, as `Grid` is that of a field.

    It holds all that new rows need, so their numbers do not depend on formulaic's version.
    """

    levels: dict[Hashable, pd.Index]
    products: list[list[Coding]] | None  # None if the variables are simply the columns
    variables: pd.Index
    terms: pd.Index  # that of each variable
    is_series: bool

    kind: ClassVar = "table"
    dim: ClassVar = None  # Its samples are rows, and not a dimension.

    @classmethod
    def of(
        cls, table: str, frame: pd.DataFrame, terms: Sequence[Term] | None, is_series: bool
    ) -> Design:
        """With no `terms`, each column is one."""
        found = {column.name: levels_of(table, column) for column in doubtful(frame)}
        levels = {name: each for name, each in found.items() if each is not None}
        if not levels and terms is None:
            return cls.of_numbers(frame, is_series)
        terms = terms or [(name,) for name in frame.columns]
        _require_few(table, terms, levels)
        products, variables = [], []
        owners: list[Hashable] = []
        for term, parts in zip(terms, _expansions(terms, levels), strict=True):
            for part in parts:
                codings, names = zip(
                    *(_coding(frame[name], levels.get(name), reduced) for name, reduced in part),
                    strict=True,
                )
                products.append(list(codings))
                variables += functools.reduce(_paired_names, names)
            owners += [_joined(term)] * (len(variables) - len(owners))
        index = pd.Index(variables, tupleize_cols=False)
        if index.has_duplicates:
            raise ValueError(
                f"{table}'s contrasts would repeat the names {some(index[index.duplicated()])}. "
                "Rename those columns."
            )
        return cls(levels, products, index, pd.Index(owners, tupleize_cols=False), is_series)

    @classmethod
    def of_numbers(cls, frame: pd.DataFrame, is_series: bool) -> Design:
        return cls({}, None, frame.columns, frame.columns.to_flat_index(), is_series)

    @classmethod
    def of_classes(cls, table: str, column: pd.Series, is_series: bool) -> Design:
        """A variable for each class, which marks its rows."""
        name, levels = column.name, levels_of(table, column)
        assert levels is not None
        if len(levels) < 2:
            raise ValueError(f"{table} has only the class {some(levels)}, and needs two or more.")
        terms = pd.Index([name] * len(levels), tupleize_cols=False)
        return cls({name: levels}, [[Coding(name, np.eye(len(levels)))]], levels, terms, is_series)

    def only(self, kept: np.ndarray) -> Design:
        """With the variables of some whole terms."""
        products = self.products
        if products is not None:
            starts = np.cumsum([0, *map(_width, products[:-1])])
            products = list(itertools.compress(products, kept[starts]))
        found = Design({}, products, self.variables[kept], self.terms[kept], self.is_series)
        used = set(found.columns)
        return dataclasses.replace(
            found, levels={k: v for k, v in self.levels.items() if k in used}
        )

    @property
    def width(self) -> int:
        """How many variables its columns give."""
        return len(self.variables) if self.products is None else sum(1 for _ in self._sources())

    @property
    def columns(self) -> list[Hashable]:
        """Those that it reads."""
        if self.products is None:
            return self.variables.tolist()
        return list(dict.fromkeys(part.column for product in self.products for part in product))

    def axis(self, dim: str) -> Axis:
        return Axis(self.variables, dim)

    def sample_axis(self, labels: pd.Index) -> Axis:
        return Axis(labels, "sample")

    def names(self, variables: np.ndarray) -> list[Hashable]:
        return list(self.variables[variables])

    def noun(self, role: str) -> str:
        return role

    def in_own_units(self, patterns: Any, scale: Any, weights: np.ndarray | None) -> Any:
        """Without the weights. Standardising stays, which leaves correlations."""
        if weights is None:
            return patterns
        return patterns / np.broadcast_to(weights[:, None], patterns.shape)

    def like_input(self, prediction: pd.DataFrame) -> Any:
        return prediction.iloc[:, 0] if self.is_series and prediction.shape[1] == 1 else prediction

    def are_rounding(self, name: str, values: np.ndarray) -> np.ndarray:
        """None is: each column has a unit of its own, so the others say nothing of it."""
        return np.zeros(values.shape[1], bool)

    def are_negligible(self, sizes: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        return np.zeros(len(sizes), bool)

    def numbers(self, table: str, frame: pd.DataFrame) -> np.ndarray:
        if self.products is None:
            is_whole = frame.columns.equals(self.variables)
            return as_numbers(table, frame if is_whole else frame[self.columns])
        codes = self.codes(table, frame)

        def coded(part: Coding) -> np.ndarray:
            if part.contrasts is None:
                return as_numbers(table, frame[[part.column]])
            return part.contrasts[codes[part.column]]

        return np.hstack([functools.reduce(_paired, map(coded, each)) for each in self.products])

    def codes(self, table: str, frame: pd.DataFrame) -> dict[Hashable, np.ndarray]:
        """The number of each row's level, for each factor."""
        codes = {}
        for name, levels in self.levels.items():
            numbers = {level: number for number, level in enumerate(levels)}
            values = frame[name].astype(object)
            if unseen := [level for level in values.unique() if level not in numbers]:
                raise ValueError(
                    f"{table}'s column {quoted(name)} has {some(unseen)}, which the fit has not "
                    f"seen. {suggestion(unseen[0], levels)}"
                )
            codes[name] = np.array([numbers[level] for level in values])
        return codes

    def precision(self, frame: pd.DataFrame) -> np.ndarray:
        """The bytes of the coarsest floats that went into each variable."""
        if len(every := set(map(float_size, types_of(frame)))) == 1:
            return np.full(self.width, every.pop(), np.int8)
        sizes = {name: float_size(dtype) for name, dtype in frame.dtypes.items()}
        if self.products is None:
            return np.array([sizes[name] for name in self.variables], np.int8)
        return np.array([min(map(sizes.__getitem__, each)) for each in self._sources()], np.int8)

    def columns_by_term(self) -> dict[Hashable, set[Hashable]]:
        if self.products is None:
            return {term: {term} for term in self.terms}
        columns: dict[Hashable, set] = {term: set() for term in self.terms}
        for term, sources in zip(self.terms, self._sources(), strict=True):
            columns[term] |= sources
        return columns

    def outermost(self) -> pd.Index:
        """The terms that are part of no interaction."""
        if self.products is None:
            return self.terms
        columns = self.columns_by_term()
        inner = [term for term, own in columns.items() if any(own < c for c in columns.values())]
        return self.terms.unique().drop(inner)

    def _sources(self) -> Iterator[set[Hashable]]:
        """The columns that go into each variable."""
        for product in self.products or []:
            yield from [{part.column for part in product}] * _width(product)


def _width(product: list[Coding]) -> int:
    return math.prod(part.contrasts.shape[1] for part in product if part.contrasts is not None)


def float_size(dtype: np.dtype) -> int:
    dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return min(np.finfo(dtype).bits // 8, 8) if dtype.kind in "fc" else 8


def _require_few(table: str, terms: Sequence[Term], levels: dict[Hashable, pd.Index]) -> None:
    """A factor keeps all its levels in a term whose margins are not among the others."""
    spared = _is_hierarchical(terms, levels)
    widths = {name: max(len(each), 2) - spared for name, each in levels.items()}
    count = sum(math.prod(widths.get(name, 1) for name in term) for term in terms if len(term) > 1)
    if count > MOST_PRODUCTS:
        raise ValueError(
            f"{table}'s interactions would make {count:,} variables, and the limit is "
            f"{MOST_PRODUCTS:,}. Name the few that matter, or merge levels."
        )


def _expansions(
    terms: Sequence[Term], levels: dict[Hashable, pd.Index]
) -> list[list[list[tuple[Hashable, bool]]]]:
    """For each term, products of columns, and whether each loses a level to the terms before it."""
    if _is_hierarchical(terms, levels):  # Importing formulaic takes longer than most analyses.
        return [[[(name, True) for name in term]] for term in terms]
    # Formulaic evaluates its formula as Python, so it sees stand-ins, and no text of the user's.
    names = list(dict.fromkeys(name for term in terms for name in term))
    aliases = {name: f"v{number}" for number, name in enumerate(names)}
    example = {aliases[k]: pd.Categorical(["a", "b"]) if k in levels else [0.0, 1.0] for k in names}
    formula = " + ".join(":".join(aliases[name] for name in term) for term in terms)
    structure = formulaic.model_matrix(
        formula, pd.DataFrame(example), context={}
    ).model_spec.structure
    return [
        [
            [(names[int(each.factor.expr[1:])], each.reduced) for each in product.factors]
            for product in term.scoped_terms
        ]
        for term in structure[1:]  # The first is the intercept.
    ]


def _is_hierarchical(terms: Sequence[Term], levels: dict[Hashable, pd.Index]) -> bool:
    """Whether each term comes after all that it would be without one of its factors."""
    places = {frozenset(term): place for place, term in enumerate([(), *terms])}
    return all(
        places.get(term - {name}, place) < place
        for term, place in places.items()
        for name in term
        if name in levels
    )


def _coding(column: pd.Series, levels: pd.Index | None, reduced: bool) -> tuple[Coding, list]:
    """As in R: differences from the first level, or polynomials for an ordered factor."""
    if levels is None:
        return Coding(column.name, None), [column.name]
    # A single level stays, as a constant, so that it is named among the aliased variables.
    reduced = reduced and len(levels) > 1
    count, name = len(levels), column.name
    if reduced and getattr(column.dtype, "ordered", False):
        degrees = [".L", ".Q", ".C", *(f"^{k}" for k in range(4, count))][: count - 1]
        matrix = orthonormal_polynomials(np.arange(count) - (count - 1) / 2, count)[1:].T
        return Coding(name, matrix), [f"{name}{degree}" for degree in degrees]
    kept = slice(int(reduced), None)
    return Coding(name, np.eye(count)[:, kept]), [f"{name}[{level}]" for level in levels[kept]]


def _paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (second[:, :, None] * first[:, None, :]).reshape(len(first), -1)


def _paired_names(first: list, second: list) -> list:
    return [f"{a}:{b}" for b in second for a in first]


def _joined(term: Term) -> Hashable:
    return term[0] if len(term) == 1 else ":".join(map(str, term))
