"""The scores of an ordination diagram, with labels."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._extras import pd
from jaxra._labels.fitting.study import Study
from jaxra._labels.labelling import Axis, labelled
from jaxra._labels.reading.data import Data
from jaxra._linalg import tolerances
from jaxra._methods.bilinear import Bilinear, as_analysed
from jaxra._methods.continuum import regression
from jaxra._methods.ordination import SCALINGS, Ordinated, ordination_scores


@dataclasses.dataclass(frozen=True, eq=False)
class Ordination:
    """Tables with a column for each axis, such as "RDA1". They equal vegan's, up to signs.

    Attributes
    ----------
    sites
        The samples, placed by their responses: vegan's "wa".
    constraints
        The samples, placed by their predictors: vegan's "lc".
    species
        The responses. For distances they are as from `sppscores`, if y was passed.
    biplot
        An arrow for each predictor, from its correlation with the axes.
    centroids
        The mean of `constraints` in each level of each factor.
    explained
        The share of y's variance that lies along each axis.
    """

    sites: pd.DataFrame
    constraints: pd.DataFrame
    species: Any
    biplot: Any
    centroids: pd.DataFrame
    explained: pd.Series


def ordinate(study: Study, fit: Fit, scaling: int, n_axes: int | None) -> Ordination:
    checks.option("scaling", scaling, tuple(SCALINGS))
    data, euclidean = study.data, study.euclidean
    data.require_samples("scores")
    if np.iscomplexobj(fit.x_patterns):
        raise ValueError("Ordination scores need a real fit, so not one by frequency.")
    count = _real_axes(fit, 0) if n_axes is None else checks.count("n_axes", n_axes)
    described = fit
    if study.model.alpha == 0 and count > study.model.n_components > 0:
        fit = regression(euclidean.fitted_moments)  # It has all of RDA's axes.
    elif euclidean is not study:
        fit = euclidean.fit()
    own = min(count, _real_axes(fit, study.shift))
    if count > (most := own + euclidean.data.responses.width):
        raise ValueError(f"n_axes={count} exceeds {most}, the most that there can be.")
    prefix = study.axis
    rest = "CA" if study.model.kind.of_profiles else "PC" if euclidean is study else "MDS"
    numbers = range(own, count) if prefix == rest else range(count - own)
    names = [f"{prefix}{k + 1}" for k in range(own)] + [f"{rest}{k + 1}" for k in numbers]

    (levels, members), (x, y, _) = _levels(data), euclidean.data.blocks
    tables = Ordinated(x.values, (y or x).values, data.conditions, members, data.counts)
    if study.model.kind.of_profiles:
        tables = tables._replace(masses=np.average(tables.y, 0, data.counts))
    if data.distances is not None:
        preprocessing = Bilinear.of(described).predictor.y_preprocessing
        species = as_analysed(preprocessing, data.responses.values, tables.given)
        tables = tables._replace(shift=study.shift, species=species)
    found = ordination_scores(fit, tables, scaling, (own, count - own))
    axes, samples = Axis(pd.Index(names), "axis"), Axis(data.x.labels[data.order], "sample")

    def table(values: Any, *rows: Axis) -> Any:
        return labelled(values, (*rows, axes), "scores", as_field=False)

    species = table(found.species, data.responses.layout.axis("variable"))
    return Ordination(
        sites=table(np.asarray(found.sites)[data.order], samples),
        constraints=table(np.asarray(found.constraints)[data.order], samples),
        species=species if data.distances is None or data.distances.has_species else species[:0],
        biplot=table(found.biplot, data.x.layout.axis("variable")),
        centroids=table(found.centroids, Axis(levels, "level")),
        explained=table(found.explained).rename("explained"),
    )


def _real_axes(fit: Fit, shift: float) -> int:
    """Those of dissimilarities' negative eigenvalues have no place in a diagram."""
    eigenvalues = np.asarray(fit.eigenvalues)
    if not shift and eigenvalues.min() >= 0:
        return int(fit.rank)
    return int((eigenvalues - shift > tolerances.IN_SPAN(eigenvalues) * eigenvalues.max()).sum())


def _levels(data: Data) -> tuple[pd.Index, np.ndarray]:
    """The names of all the factors' levels, and a column for each that marks its rows."""
    names, members = [], [np.zeros((data.n_samples, 0))]
    for factor, levels in data.x.layout.levels.items():
        names += [f"{factor}[{level}]" for level in levels]
        members.append(np.eye(len(levels))[data.factors[factor]])
    return pd.Index(names), np.hstack(members)
