"""Spatial eigenvectors, with the labels of the points."""

from __future__ import annotations

import re
from typing import Any

import jax
import numpy as np

from jaxra._core import checks
from jaxra._extras import pd
from jaxra._labels.names import plain
from jaxra._labels.reading.design import Design
from jaxra._labels.reading.table import Table
from jaxra._methods.coordinates import are_distances, spatial_eigenvectors
from jaxra._methods.gls.bases import on_sphere

DEGREES = re.compile(r"(decimal)?(?P<kind>lat|lon|lng)(g|itude|gitude)?([ _.(].*)?")


def dbmem(points: Any, *, threshold: float | None = None, autocorrelated: bool = False) -> Any:
    """Distance-based Moran's eigenvector maps, as vegan's `pcnm`: waves in space, broad to fine.

    They are orthonormal columns, of shape (points, eigenvectors), to use as predictors or as
    conditions. Their number depends on the points, so this cannot be traced.

    Parameters
    ----------
    points
        Of shape (points,) or (points, dimensions), or their square matrix of distances. pandas
        gives a DataFrame with the same index, and the columns "MEM1", "MEM2" and so on. Two columns
        named as latitude and longitude are put on the sphere, in km.
    threshold
        The distance within which points are neighbours. By default it is the least that connects
        them all.
    autocorrelated
        Keep only those with a positive Moran's I, and not all with a positive eigenvalue.
    """
    if threshold is not None:
        threshold = checks.scalar("threshold", checks.positive("threshold", threshold))
    checks.option("autocorrelated", autocorrelated, (False, True))
    if not hasattr(points, "iloc"):
        found = spatial_eigenvectors(checks.constant("points", points), threshold, autocorrelated)
        return jax.device_put(found)
    table = Table.checked("points", points, dates=False)
    design = Design.of_numbers(table.frame, False)
    values = _in_space(table.fitted_part(design), design)
    # In an order of their own, so that the signs and any ties do not depend on the rows' order.
    order = np.arange(len(values)) if are_distances(values) else np.lexsort(values.T)
    found = spatial_eigenvectors(values[order], threshold, autocorrelated)[np.argsort(order)]
    return pd.DataFrame(found, table.labels, [f"MEM{k + 1}" for k in range(found.shape[1])])


def _in_space(table: Table, design: Design) -> np.ndarray:
    values = table.read(design)[0]
    names = (DEGREES.fullmatch(plain(name)) for name in design.variables)
    kinds = [name and name["kind"] == "lat" for name in names]
    if kinds not in ([True, False], [False, True]):
        return values
    latitude, longitude = values.T if kinds[0] else values.T[::-1]
    is_projected = abs(latitude).max() > 90 or abs(longitude).max() > 360
    return values if is_projected else np.asarray(on_sphere(latitude, longitude))
