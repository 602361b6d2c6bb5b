"""The correlation of each variable with each latent variable, and which of those to believe."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxra._labels.fitting.study import Study
from jaxra._labels.reading.data import column_runs
from jaxra._labels.reporting import export
from jaxra._labels.reporting.report import Report

FEWEST = 1.0  # degrees of freedom


class CorrelationMap(NamedTuple):
    """Each field has a value for each variable and component.

    Attributes
    ----------
    correlation
        With the latent variable, after any conditions. It is NaN for a constant.
    p_value
        By Student's t, with Bartlett's effective number of samples. It takes the latent variable as
        given, though the data chose it.
    adjusted_p_value
        Benjamini and Hochberg's, over the map, and never below the mode's own p-value.
    significant
        Whether that is within the false discovery rate.
    """

    correlation: Any
    p_value: Any
    adjusted_p_value: Any
    significant: Any


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CorrelationMaps(Report):
    """The result of `Analysis.correlation_maps`. Each map is a `CorrelationMap`.

    Attributes
    ----------
    x_homogeneous, y_homogeneous
        Each block with its own latent variables.
    x_heterogeneous, y_heterogeneous
        Each block with the other's. With no y, all but `x_homogeneous` are None.
    table
        Each mode's p-value, and the share of each map that is significant.
    """

    _study: Study
    x_homogeneous: CorrelationMap
    x_heterogeneous: CorrelationMap | None = None
    y_homogeneous: CorrelationMap | None = None
    y_heterogeneous: CorrelationMap | None = None

    def to_xarray(self) -> Any:
        """A DataTree with a group for each map, for `to_netcdf` or `to_zarr`."""
        groups = {
            f"/{k}": v._asdict() for k, v in vars(self).items() if isinstance(v, CorrelationMap)
        }
        return export.tree(
            {"/": {"mode_p_value": self.table["p_value"]}} | groups, self._study, self.facts
        )


def correlations(
    study: Study, table: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """And their two-sided p-values, each of shape (variables, scores)."""
    from scipy import special  # It is slow to import.

    data, order = study.data, study.sequence()
    roots = np.sqrt(data.counts)[order, None]
    basis = data.weighted_basis(table[:, :0])[order]

    def unit(columns: np.ndarray) -> np.ndarray:
        columns = roots * (columns[order] - columns[:1].astype(float))
        before = np.linalg.norm(columns, axis=0)
        columns -= basis @ (basis.T @ columns)
        sizes = np.linalg.norm(columns, axis=0)
        return columns / np.where(sizes > 1e-10 * before, sizes, np.nan)

    latent, is_dependent = unit(scores), data.are_times or data.groups is not None
    found, dof = np.empty((2, table.shape[1], scores.shape[1]))
    dof[:] = data.degrees_of_freedom - 1
    for part in column_runs(table):
        columns = unit(table[:, part])
        found[part] = (columns.T @ latent).clip(-1, 1)
        if is_dependent:
            dof[part] = np.minimum(dof[part], effective_samples(columns, latent) - 2)
    dof = (dof + 2) * data.evenness - 2
    return found, special.betainc(dof.clip(FEWEST) / 2, 0.5, 1 - found**2)


def effective_samples(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """n / Σ ρa(τ) ρb(τ) for centred columns of unit length (Bartlett, 1935).

    The sum is over all cyclic lags, so it also counts cycles, and what members have in common.
    """
    count = len(a)
    sides = np.where(np.arange(count // 2 + 1) == count / 2, 1, 2)
    power_a, power_b = (abs(np.fft.rfft(each, axis=0)) ** 2 for each in (a, b))
    return count**2 / (power_a.T @ (sides[:, None] * power_b))


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """Down each column. NaN is no test."""
    order = np.argsort(p, axis=0)
    ranks = np.arange(1, len(p) + 1)[:, None]
    scaled = np.take_along_axis(p, order, 0) * np.isfinite(p).sum(0) / ranks
    adjusted = np.empty_like(p)
    np.put_along_axis(adjusted, order, np.fmin.accumulate(scaled[::-1])[::-1], 0)
    return adjusted
