"""Blocks of numbers with their layouts, and `Data`, in which their rows correspond."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jaxra._core.precision import were_single
from jaxra._core.scatter import Scatter
from jaxra._extras import pd, xr
from jaxra._inference import dependence
from jaxra._inference.regression import variance_inflation
from jaxra._labels.names import are_names, some
from jaxra._labels.reading.abundances import transformed
from jaxra._labels.reading.design import Design
from jaxra._labels.reading.distances import Dissimilarities
from jaxra._labels.reading.field import Field, Grid
from jaxra._labels.reading.rows import match
from jaxra._labels.reading.seasons import Calendar
from jaxra._labels.reading.steps import Step
from jaxra._labels.reading.table import READ_AS_MISSING, Table, as_row

ROUNDINGS = 4  # units in the last place, within which a variable is its own climatology
AT_ONCE = 2**17  # values, so that a field needs no temporary of its own size

Source = Table | Field
Layout = Design | Grid


def source_of(name: str, value: Any, dim: Hashable | None, dates: bool) -> Source:
    if isinstance(value, pd.DataFrame | pd.Series):
        return Table.checked(name, value, dates)
    # Without xarray installed, a mistake must not read as a missing extra.
    if hasattr(value, "coords") and isinstance(value, xr.DataArray | xr.Dataset):
        return Field.checked(name, value, dim, dates)
    raise ValueError(
        f"{name} must be a pandas DataFrame or Series, or an xarray DataArray or Dataset, but is "
        f"{type(value).__name__}. For plain arrays, use jaxra.Moments.from_data."
    )


@dataclasses.dataclass(frozen=True)
class LabelledBlock:
    """The layers below take it for an array, whose `dtypes` tell how far to trust each column."""

    layout: Layout
    labels: pd.Index
    values: np.ndarray  # (samples, variables), in the data's own units
    precision: np.ndarray  # The bytes of the floats that each variable came in.
    weights: np.ndarray | None = None
    transform: str | None = None
    # Slopes on the calendar's columns, if it was removed. The values keep their mean.
    climatology: np.ndarray | None = None

    @classmethod
    def of(
        cls, source: Any, layout: Layout, weights: np.ndarray | None, transform: str | None
    ) -> LabelledBlock:
        values, precision = source.read(layout)
        precision = np.where(were_single(values), np.minimum(precision, 4), precision)
        if transform is not None:
            values = transformed(values, transform, source.name, layout, source.labels)
        # A copy, since the user may go on to change the input.
        return cls(layout, source.labels, np.array(values), precision, weights, transform)

    def like(self, name: str, value: Any, dates: bool) -> LabelledBlock:
        """New samples of the same variables, which are found by name."""
        layout: Any = self.layout
        source = source_of(name, as_row(value, layout), layout.dim, dates).loaded()
        if source.kind != layout.kind:
            raise ValueError(
                f"{name} is a {type(value).__name__}, but was fitted as a {layout.kind}."
            )
        return LabelledBlock.of(source.fitted_part(layout), layout, self.weights, self.transform)

    def patterns(self, fit: Any, which: str, get: Callable = lambda array: array) -> Any:
        """A fit's patterns in the data's units, or for a standardised table as correlations."""
        values = getattr(fit, f"{which}_patterns")
        scale = getattr(fit, f"_{which}_preprocessing").scale
        return self.layout.in_own_units(get(values), get(scale), self.weights)

    def less_calendar(self, columns: np.ndarray, counts: np.ndarray) -> LabelledBlock:
        """Less its regression on those, which are centred and orthonormal with those weights."""
        values = np.empty(self.values.shape, np.result_type(self.values, float))
        slopes = np.empty((columns.shape[1], self.width), values.dtype)
        rounding = ROUNDINGS * np.where(self.precision < 8, 2.0**-23, 2.0**-52 * len(values) ** 0.5)
        for part in column_runs(self.values):
            left = self.values[:, part].astype(values.dtype)
            left -= (mean := counts / counts.sum() @ left)
            slopes[:, part] = columns.T * counts @ left
            left -= columns @ slopes[:, part]
            # What is all season, as sunlight is, must not leave rounding error to standardise.
            size = np.hypot(np.linalg.norm(slopes[:, part], axis=0), abs(mean) * len(left) ** 0.5)
            squares = np.einsum("ij,ij->j", left, left.conj()).real
            left[:, squares <= (rounding[part] * size) ** 2] = 0
            np.add(left, mean, out=values[:, part])
        return dataclasses.replace(self, values=values, climatology=slopes)

    def holding(self, values: Any) -> LabelledBlock:
        return dataclasses.replace(self, values=np.asarray(values))

    def take(self, rows: np.ndarray) -> LabelledBlock:
        return dataclasses.replace(self, labels=self.labels[rows], values=self.values[rows])

    def only(self, kept: np.ndarray) -> LabelledBlock:
        """A table's variables in some whole terms."""
        assert isinstance(self.layout, Design)
        return dataclasses.replace(
            self,
            layout=self.layout.only(kept),
            values=self.values[:, kept],
            precision=self.precision[kept],
            weights=None if self.weights is None else self.weights[kept],
            climatology=None if self.climatology is None else self.climatology[:, kept],
        )

    def of_numbers(self, values: np.ndarray) -> LabelledBlock:
        """Other variables of these samples, which were computed in double precision."""
        names = pd.RangeIndex(values.shape[1])
        return LabelledBlock(
            Design({}, None, names, names, False), self.labels, values, np.full(len(names), 8)
        )

    def beside(self, other: LabelledBlock | None) -> LabelledBlock:
        """With the variables of both, and no names for them."""
        if other is None:
            return self
        both = self.of_numbers(np.hstack([other.values, self.values]))
        return dataclasses.replace(both, precision=np.append(other.precision, self.precision))

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def dtypes(self) -> Any:
        types = {size: np.dtype(f"f{size}") for size in np.unique(self.precision)}
        return [types[size] for size in self.precision] if len(types) > 1 else types.popitem()[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.values, dtype, copy=copy)


@dataclasses.dataclass(frozen=True)
class Data:
    """The samples are in the order of their labels."""

    x: LabelledBlock
    y: LabelledBlock | None
    given: LabelledBlock | None
    given_in_x: bool  # Whether the conditions were named among x's columns.
    factors: dict[Hashable, np.ndarray]  # The number of each row's level, for x's factors.
    groups: np.ndarray | None
    order: np.ndarray  # It puts the samples back as they came.
    are_times: bool
    lag: int
    step: Step | None  # of x, if there is a lag
    left_out: int
    # Of each fold, for tall fields from dask. The blocks then keep their first and last samples.
    fold_scatters: list[Scatter] | None = None
    sample_weight: np.ndarray | None = None
    distances: Dissimilarities | None = None  # between y's rows, to analyse in their place
    n_unsaved: int = 0  # The samples of a fit that was saved without them.
    calendar: Calendar | None = None  # that was removed from each block, by x's times

    def less_calendar(self, calendar: Calendar) -> Data:
        columns = calendar.columns(self.x.labels)
        x, y, given = (block and block.less_calendar(columns, self.counts) for block in self.blocks)
        return dataclasses.replace(self, x=x, y=y, given=given, calendar=calendar)

    def normals(self, block: LabelledBlock, labels: pd.Index) -> Any:
        """What was removed from the block, for these times of x."""
        return 0.0 if self.calendar is None else self.calendar.columns(labels) @ block.climatology

    @property
    def fold_given(self) -> LabelledBlock | None:
        """With the calendar among the conditions, a fold learns it from its own training rows."""
        if self.calendar is None or not self.calendar.width:
            return self.given
        return self.x.of_numbers(self.calendar.columns(self.x.labels)).beside(self.given)

    def take(self, rows: np.ndarray) -> Data:
        """Some of the samples, in their order."""
        x, y, given = (block and block.take(rows) for block in self.blocks)
        return dataclasses.replace(
            self,
            x=x,
            y=y,
            given=given,
            factors={name: codes[rows] for name, codes in self.factors.items()},
            groups=None if self.groups is None else dependence.numbered(self.groups[rows]),
            order=np.argsort(np.argsort(self.order)[rows]),
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            distances=self.distances and self.distances.take(rows),
        )

    def with_predictors(self, kept: np.ndarray) -> Data:
        x = self.x.only(kept)
        return dataclasses.replace(self, x=x, factors={k: self.factors[k] for k in x.layout.levels})

    @property
    def conditions(self) -> np.ndarray | None:
        return None if self.given is None else self.given.values

    @property
    def classes(self) -> pd.Index | None:
        """If y was a column of labels, for which each has a variable."""
        return next(iter(self.y.layout.levels.values()), None) if self.y else None

    @property
    def n_dimensions(self) -> int:
        """How many the responses have room for."""
        return self.responses.width if self.distances is None else self.n_samples - 1

    @property
    def counts(self) -> np.ndarray:
        """How many times each sample counts."""
        return np.ones(len(self.order)) if self.sample_weight is None else self.sample_weight

    @property
    def evenness(self) -> float:
        """Kish's effective share of the samples, which is 1 if their weights are equal."""
        return self.counts.mean() ** 2 / (self.counts**2).mean()

    def weighted_basis(self, regressors: np.ndarray) -> np.ndarray:
        """Orthonormal, for a constant, these and any conditions, each times the counts' roots."""
        known = dependence.basis_of([regressors, *([self.given.values] if self.given else [])])
        design = np.column_stack([np.ones(len(known)), known])
        return np.linalg.qr(np.sqrt(self.counts)[:, None] * design)[0]

    @property
    def responses(self) -> LabelledBlock:
        """With no y, x stands in for it, as in `pca`."""
        return self.y or self.x

    @property
    def blocks(self) -> tuple[Any, Any, Any]:
        """x, y and the conditions, for the functions of arrays."""
        return self.x, self.y, self.given

    @property
    def n_samples(self) -> int:
        return (
            int(sum(each.n_rows for each in self.fold_scatters))
            if self.fold_scatters
            else self.n_unsaved or len(self.order)
        )

    @property
    def degrees_of_freedom(self) -> int:
        """Those that the mean, the calendar and any conditions leave."""
        left = self.n_samples - 1 - (0 if self.calendar is None else self.calendar.width)
        if self.given is None:
            return left
        used = (
            self.given.width
            if self.fold_scatters
            else np.linalg.matrix_rank(dependence.standardized(self.given.values))
        )
        return left - int(used)

    @property
    def widths(self) -> dict[str, int]:
        blocks = {"x": self.x, "y": self.y, "given": self.given}
        return {name: block.width for name, block in blocks.items() if block is not None}

    def require_no_calendar(self, user: str) -> None:
        if self.calendar is not None:
            raise ValueError(
                f"{user} counts degrees of freedom, and does not take remove=. Pass the season or "
                "the time among the conditions, as given=."
            )

    def require_samples(self, user: str) -> None:
        if self.n_unsaved:
            raise ValueError(
                f"{user} needs the training data, but this fit was saved with data=False. Analyse "
                "them again, or load a file that was saved with them."
            )
        if self.fold_scatters:
            raise ValueError(
                f"{user} needs the samples, but these were too many to keep. "
                "Analyse a part of them that you have loaded."
            )

    @property
    def has_fields(self) -> bool:
        return "field" in (self.x.layout.kind, self.responses.layout.kind)

    def aliased(self) -> list[Hashable]:
        if self.x.layout.kind == "field":
            return []
        self.require_samples("aliased")
        x, _, given = self.blocks
        inflation = np.asarray(variance_inflation(x, given=given))[-x.width :]
        return x.layout.names(np.flatnonzero(np.isinf(inflation)))

    def groups_of(self, name: str, value: Any) -> tuple[np.ndarray, pd.Index]:
        """Each sample's group number, and their names: by x's factor or level, or a Series."""
        if are_names(value) and value in list(self.factors):
            return self.factors[value], self.x.layout.levels[value]
        if isinstance(value, str) and value in self.x.labels.names:
            return pd.factorize(self.x.labels.get_level_values(value))
        if isinstance(value, str) and self.given and self.given.layout.kind == "table":
            columns = self.given.values[:, self.given.layout.terms.isin([value])]
            if columns.size:
                return pd.factorize(pd.Index(dependence.numbered(columns)))
        if are_names(value):
            raise ValueError(f"{name}={value!r} is not a factor of the fit. Pass it as a Series.")
        source = group_source(name, value, self.are_times)
        found = match({"x": self.x.labels, name: source.labels}, common=True)
        if len(absent := self.x.labels.delete(found["x"])):
            raise ValueError(f"{name} has no label for the samples {some(absent)}.")
        source = source.take(found[name])
        return numbered(source.take(complete_samples({name: source}, drop=False)))


def column_runs(table: np.ndarray, longer: int = 1) -> list[slice]:
    width = max(1, longer * AT_ONCE // max(1, len(table)))
    return [slice(start, start + width) for start in range(0, table.shape[1], width)]


def numbered(source: Any) -> tuple[np.ndarray, pd.Index]:
    return pd.factorize(source.frame.iloc[:, 0])


def group_source(name: str, value: Any, dates: bool) -> Table:
    series = value.to_series() if hasattr(value, "to_series") and value.ndim == 1 else value
    if not isinstance(series, pd.Series) or isinstance(value, pd.Index):
        raise ValueError(
            f"{name} must be a column's name, or a Series with the samples' labels, but is "
            f"{type(value).__name__}."
        )
    return Table.checked(name, series, dates)


def complete_samples(sources: dict[str, Source], drop: bool) -> np.ndarray:
    """The samples that have all their values."""
    gaps = {name: source.gaps() for name, source in sources.items()}
    complete = np.flatnonzero(~np.any([rows for rows, _ in gaps.values()], axis=0))
    found = ". ".join(
        f"{k} has missing values {at}" for k, (rows, at) in gaps.items() if rows.any()
    )
    if found and not drop:
        if any(source.may_have_lost_a_level() for source in sources.values()):
            raise ValueError(
                f"{found}. {READ_AS_MISSING} If they are really unknown, fill them, or see the "
                "option `missing`."
            )
        has_cells = any(rows.any() and sources[k].kind == "field" for k, (rows, _) in gaps.items())
        cells = ' With missing="drop_cells", the cells are left out instead.' * has_cells
        raise ValueError(
            f'{found}. Fill them, or pass missing="drop" to leave those samples out.{cells}'
        )
    if len(complete) < 3:
        raise ValueError(
            f"{len(complete)} complete samples are too few to analyse. {found}".strip()
        )
    return complete
