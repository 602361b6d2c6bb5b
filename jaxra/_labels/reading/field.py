"""A DataArray or a Dataset, as input, and the grid that its results go back on."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from jaxra._core.checks import may_have_gaps
from jaxra._extras import pd, xr
from jaxra._labels.labelling import Axis
from jaxra._labels.names import SHOWN, are_names, quoted, some, suggestion
from jaxra._labels.reading import constants, conventions, times
from jaxra._labels.reading.conventions import Clock
from jaxra._labels.reading.design import float_size
from jaxra._labels.reading.rows import checked_labels
from jaxra._labels.reading.weights import cell_weights

RESERVED = ("component", "frequency")
STACKED = "stacked samples"


@dataclasses.dataclass(frozen=True)
class Grid:
    """The cells that were analysed, in the order of the variables."""

    masks: list[xr.DataArray]  # They carry each variable's name, units and coordinates.
    dim: Hashable  # of the samples, or a tuple of those that were stacked
    is_dataset: bool

    kind: ClassVar = "field"
    levels: ClassVar[dict[Hashable, pd.Index]] = {}  # It has no factors.

    @property
    def terms(self) -> pd.Index:
        """All the cells are one term."""
        return pd.Index(["x"]).repeat(sum(self.sizes))

    def outermost(self) -> pd.Index:
        return self.terms.unique()

    @property
    def sizes(self) -> list[int]:
        return [int(mask.values.sum()) for mask in self.masks]

    @property
    def quantities(self) -> np.ndarray:
        """A number for each cell, shared by those of one variable, even after `to_dataarray`."""
        numbers, first = [], 0
        for mask in self.masks:
            own = np.zeros(mask.shape, int)
            if "variable" in mask.coords:
                names = mask["variable"].variable.set_dims(dict(mask.sizes)).values
                own = pd.factorize(names.ravel(), use_na_sentinel=False)[0].reshape(mask.shape)
            numbers.append(first + own[mask.values])
            first += own.max(initial=0) + 1
        return np.concatenate(numbers)

    def names(self, variables: np.ndarray) -> list[str]:
        """Where those cells are, such as "lat=80.0, lon=5.0"."""
        if not len(variables):
            return []
        cells = [(mask, cell) for mask in self.masks for cell in np.argwhere(mask.values)]
        return [
            ", ".join(
                [str(mask.name)] * (self.is_dataset or not mask.ndim)
                + [f"{d}={mask.get_index(d)[i]}" for d, i in zip(mask.dims, cell, strict=True)]
            )
            for mask, cell in (cells[k] for k in variables)
        ]

    def axis(self, dim: str) -> Axis:
        return Axis(None, dim, masks=self.masks, is_dataset=self.is_dataset)

    def sample_axis(self, labels: pd.Index) -> Axis:
        if isinstance(self.dim, tuple):
            return Axis(labels, STACKED, unstacks=labels.nlevels > 1)
        return Axis(labels if labels.nlevels > 1 else labels.rename(self.dim), self.dim)

    def noun(self, role: str) -> str:
        return "cell" if self.masks[0].ndim else role

    def in_own_units(self, patterns: Any, scale: Any, weights: np.ndarray | None) -> Any:
        return patterns * scale[..., None]

    def like_input(self, prediction: Any) -> Any:
        return prediction if self.is_dataset else prediction.rename(self.masks[0].name)

    def are_rounding(self, name: str, values: np.ndarray) -> np.ndarray:
        def place(cell: int) -> str:
            return f"{name}'s cell at {self.names(np.array([cell]))[0]}"

        return constants.are_rounding(values, self.quantities, place)

    def are_negligible(self, sizes: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        return constants.are_negligible(self.quantities, sizes, spreads)


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    arrays: list[xr.DataArray]  # with the samples first
    labels: pd.Index
    is_dataset: bool
    clock: Clock
    weights: list[np.ndarray] | None = None  # for each cell of each array

    kind: ClassVar = "field"

    @classmethod
    def checked(
        cls, name: str, value: xr.DataArray | xr.Dataset, dim: Hashable | None, dates: bool
    ) -> Field:
        if isinstance(dim, tuple):
            value, dim = _stacked(name, value, dim)
        if dim in value.coords and not value[dim].ndim:  # A single time.
            value = value.expand_dims([dim])
        dim = _sample_dimension(name, value, dim)
        is_dataset = isinstance(value, xr.Dataset)
        arrays = conventions.measurements(value, dim) if isinstance(value, xr.Dataset) else [value]
        if not arrays:
            raise ValueError(f"{name} has no data variable along {quoted(dim)}.")
        for array in arrays:
            if array.dtype.kind not in "biufc":
                raise ValueError(
                    f"{name}'s variable {quoted(array.name)} has type {array.dtype}. Select the "
                    "variables that are numbers."
                )
            if taken := [each for each in RESERVED if each in (*array.dims, *array.coords)]:
                raise ValueError(f"{name} has {some(taken)}, which results need. Rename it.")
        clock = Clock.of(value, dim)
        labels = checked_labels(name, clock.labels, dates=dates)
        labels = labels if labels.nlevels > 1 else labels.rename(dim)
        return cls(name, [array.transpose(dim, ...) for array in arrays], labels, is_dataset, clock)

    @property
    def dim(self) -> Hashable:
        return self.arrays[0].dims[0]

    def take(self, rows: np.ndarray) -> Field:
        is_run = len(rows) and (np.diff(rows) == 1).all()
        chosen = slice(rows[0], rows[-1] + 1) if is_run else rows
        if is_run and len(rows) == len(self.labels):
            return self
        arrays = [array.isel({self.dim: chosen}) for array in self.arrays]
        return dataclasses.replace(self, arrays=arrays, labels=self.labels[chosen])

    def relabelled(self, labels: pd.Index) -> Field:
        return dataclasses.replace(self, labels=labels)

    def loaded(self) -> Field:
        """From its file, or from dask."""
        return dataclasses.replace(self, arrays=[array.compute() for array in self.arrays])

    def with_roles(
        self, formula: str | None, given: Any, roles: dict[str, Hashable], y: Any
    ) -> dict[str, Field]:
        if formula is not None or are_names(given) or roles:
            raise ValueError(
                "x is a field, so it has no columns for formula, given, groups or sample_weight to "
                "name."
            )
        return {"x": self}

    def weighted(self, weights: Any) -> Field:
        """A weight of zero leaves a cell out, as land is."""
        cells = [array.isel({self.dim: 0}, drop=True) for array in self.arrays]
        if (found := cell_weights(self.name, cells, weights)) is None:
            return self
        arrays = [
            array.copy(data=np.where(each == 0, np.nan, array.data)) if (each == 0).any() else array
            for array, each in zip(self.arrays, found, strict=True)
        ]
        return dataclasses.replace(self, arrays=arrays, weights=found)

    def variable_weights(self, grid: Grid) -> np.ndarray:
        pairs = zip(self.weights or (), grid.masks, strict=True)
        return np.concatenate([each[mask.values].ravel() for each, mask in pairs])

    def factor_codes(self, grid: Grid) -> dict[Hashable, np.ndarray]:
        return {}

    def fitted_part(self, grid: Grid) -> Field:
        """`read` finds the cells, and checks only those."""
        return self

    def gaps(self) -> tuple[np.ndarray, str]:
        """The samples that lack a cell which others have, and where to look."""
        rows, places, count = np.zeros(len(self.labels), bool), [], 0
        for array in self.arrays:
            missing, present = np.isnan(array.data), _present(array)
            if np.count_nonzero(missing) == len(missing) * np.count_nonzero(~present):
                continue
            missing = missing & present
            each = np.asarray(missing.sum(tuple(range(1, array.ndim))))
            for row in np.flatnonzero(each)[:SHOWN]:
                first = np.asarray(missing[row]).argmax()
                places.append(self.place(array, row * array[0].size + first))
            rows, count = rows | (each > 0), count + each.sum()
        where = f"in cells that are not always missing: {count} values at {rows.sum()} times"
        return rows, f"{where}, such as {'; '.join(places[:3])}"

    def place(self, array: xr.DataArray, flat: int) -> str:
        row, *cell = np.unravel_index(flat, array.shape)
        labels = [array.get_index(dim)[i] for dim, i in zip(array.dims[1:], cell, strict=True)]
        pairs = zip(array.dims, [self.labels[row], *labels], strict=True)
        return f"{array.name} at " * self.is_dataset + ", ".join(
            f"{d}={quoted(v)}" for d, v in pairs
        )

    def without_patchy_cells(self) -> Field:
        """A time that has no values at all does not count against the cells."""

        def whole(array: xr.DataArray) -> xr.DataArray:
            missing = array.isnull()
            is_patchy = (missing & ~missing.all(array.dims[1:])).any([self.dim]) & _present(array)
            if not is_patchy.any():
                return array
            if not _present(kept := array.where(~is_patchy)).any():
                raise ValueError(
                    f"Every cell of {self.name} has a gap, so none would be left. Fill them, or "
                    "first select the times or the cells that have few."
                )
            return kept

        return dataclasses.replace(self, arrays=[*map(whole, self.arrays)])

    def may_have_lost_a_level(self) -> bool:
        return False

    def layout(self, factors: bool = False, classes: bool = False) -> Grid:
        masks = []
        for array in self.arrays:
            along = [name for name, each in array.coords.items() if self.dim in each.dims]
            cells = array.drop_vars(along).isel({self.dim: 0})
            mask = cells.copy(data=_present(array))
            masks.append(_with_units_only(mask))
        if not any(mask.values.any() for mask in masks):
            raise ValueError(f"{self.name} has no values, or none with a weight above zero.")
        return Grid(
            masks, (*self.labels.names,) if self.dim == STACKED else self.dim, self.is_dataset
        )

    def read(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The numbers in the grid's cells, and the precision that each came in."""
        arrays, parts = self.arrays, []
        if grid.is_dataset and (self.is_dataset or len(grid.masks) > 1):
            named = {array.name: array for array in self.arrays}
            if absent := [mask.name for mask in grid.masks if mask.name not in named]:
                raise ValueError(
                    f"{self.name} has no variable {some(absent)}. {suggestion(absent[0], named)}"
                )
            arrays = [named[mask.name] for mask in grid.masks]
        elif len(arrays) > 1:
            raise ValueError(f"{self.name} has {len(arrays)} variables. Select the fitted one.")
        for array, mask in zip(arrays, grid.masks, strict=True):
            if set(array.dims[1:]) != set(mask.dims):
                raise ValueError(
                    f"{self.name} has the dimensions {array.dims[1:]}, "
                    f"but was fitted on {mask.dims}."
                )
            array = conventions.on_grid(self.name, array, mask).transpose(self.dim, *mask.dims)
            values, used = array.values, mask.values.ravel()
            part = values.reshape(len(values), mask.size)
            part = part if used.all() else part.take(np.flatnonzero(used), axis=1)
            if may_have_gaps(part) and not np.isfinite(part).all():
                bad = np.flatnonzero(~np.isfinite(values) & mask.values)
                raise ValueError(
                    f"{self.name} has {bad.size} values that are missing or infinite in cells that "
                    f"the fit uses, the first at {self.place(array, bad[0])}. Fill them."
                )
            parts.append(part)
        precision = np.repeat([float_size(array.dtype) for array in arrays], grid.sizes)
        numbers = np.hstack(parts) if len(parts) > 1 else parts[0]
        inexact = numbers.astype(numbers.dtype.newbyteorder("="), copy=False)
        return inexact if numbers.dtype.kind in "fc" else numbers.astype(float), precision.astype(
            np.int8
        )


def _present(array: xr.DataArray) -> np.ndarray:
    in_first = np.asarray(~np.isnan(array.data[0]))
    return in_first if in_first.all() else np.asarray(~np.isnan(array.data).all(0))


def broadcast(fields: dict[str, Any], dims: tuple) -> dict[str, Any]:
    """What lacks the members' dimension, as observations or a forcing do, serves each of them."""
    for dim in dims:
        owners = [each for each in fields.values() if dim in getattr(each, "dims", ())]
        if not owners:
            known = getattr(fields["x"], "dims", ())
            raise ValueError(f"x has no dimension {quoted(dim)}. {suggestion(dim, known)}")
        labels = owners[0].get_index(dim)
        for name, each in fields.items():
            if hasattr(each, "coords") and dim not in each.dims and set(dims) & set(each.dims):
                repeated = each.drop_vars([dim], errors="ignore").expand_dims({dim: labels})
                fields = fields | {name: repeated}
    return fields


def _stacked(name: str, value: Any, dims: tuple) -> tuple[Any, Hashable]:
    """New data may be of one member, or of one time."""
    value = value.expand_dims([d for d in dims if d in value.coords and not value[d].ndim])
    present = [each for each in dims if each in value.dims] or [*dims[-1:]]
    if len(present) == 1:
        return value, present[0]
    if isinstance(value, xr.Dataset):
        value = xr.Dataset({a.name: a for a in conventions.measurements(value, present[-1])})
    return value.stack({STACKED: present}), STACKED


def _sample_dimension(name: str, value: xr.DataArray | xr.Dataset, dim: Hashable) -> Hashable:
    if dim is not None:
        if dim not in value.dims:
            raise ValueError(
                f"{name} has no dimension {quoted(dim)}. {suggestion(dim, value.dims)}"
            )
        return dim
    dims = list(value.dims)
    for found in (
        [each for each in dims if each == "time"],
        [each for each in dims if times.are_dates(value.get_index(each))],
        [each for each in dims if conventions.is_time(value[each])],
        [each for each in dims if times.are_times(pd.Index([], name=each))],
        dims,
    ):
        if len(found) == 1:
            return found[0]
    raise ValueError(
        f"Which of {name}'s dimensions, {some(dims)}, holds the samples? Pass it as dim=."
    )


def _with_units_only(mask: xr.DataArray) -> xr.DataArray:
    """A file's other attributes, such as its valid range, do not hold for results."""
    mask = mask.copy()
    for each in (mask.variable, *mask.coords.variables.values()):
        kept = (
            ("units",) if each is mask.variable else ("units", "long_name", "standard_name", "axis")
        )
        each.attrs = {key: str(each.attrs[key]) for key in kept if key in each.attrs}
        each.encoding = {}
    return mask
