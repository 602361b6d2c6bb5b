"""Principal coordinates of dissimilarities, and the spatial eigenvectors that are a case of them.

How many there are depends on the values, so this is plain NumPy and cannot be traced.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxra._core.points import as_points
from jaxra._core.weighting import frequencies
from jaxra._engine import host_entry
from jaxra._linalg import tolerances
from jaxra._linalg.basics import epsilon

FAR = 4  # times the threshold: the distance that points beyond it get
MOST_POINTS = 20_000  # Their matrix takes 3 GB, and its eigenvectors some minutes.


def gower_eigenpairs(distances: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of −½ D², doubly centred and weighted, in descending order and without the constant.

    Eigenvalues within rounding error are zero. Each vector's largest entry is positive.
    """
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    gower = distances**2 / -2
    gower = gower - (shares @ gower)[None, :]
    gower = (gower - (gower @ shares)[:, None]) * np.outer(roots, roots)
    # Lifted above the rest, the constant cannot mix with other vectors whose eigenvalue is zero.
    size = np.linalg.norm(gower) or 1
    values, vectors = np.linalg.eigh(gower + 2 * size / weights.sum() * np.outer(roots, roots))
    values, vectors = values[-2::-1], vectors[:, -2::-1]
    largest = (abs(vectors) > 0.999 * abs(vectors).max(0)).argmax(0)
    signs = np.sign(vectors[largest, np.arange(len(values))])
    return values * (abs(values) > tolerances.IN_SPAN(values) * size), vectors * signs


class Embedding(NamedTuple):
    """Euclidean coordinates for any dissimilarities, by Lingoes's correction.

    That adds one `shift` to the variance in every direction among the samples. So RDA has the same
    axes as if the negative eigenvalues had been kept, and each sum of squares is too high by the
    shift times its degrees of freedom.
    """

    coordinates: np.ndarray  # (samples, dimensions)
    eigenvalues: np.ndarray  # Their variances, less the shift.
    shift: float

    @classmethod
    def of(cls, distances: np.ndarray, weights: np.ndarray) -> "Embedding":
        """In the units of vegan's `dbrda`. With no shift, the last dimensions may be zero."""
        weights = host_entry(frequencies)(weights)
        values, vectors = gower_eigenpairs(distances, weights)
        # vegan's inertia is a sum of squares for indices such as Bray–Curtis, and else a variance.
        divisor = weights.sum() - 1
        values = values / divisor if distances.max() >= 4 else values
        shift = -2 * min(values[-1], 0)
        variances = values + shift
        coordinates = vectors * np.sqrt(variances * divisor / weights[:, None])
        return cls(coordinates, values, float(shift))

    @property
    def total(self) -> float:
        return float(self.eigenvalues.sum())

    @property
    def genuine(self) -> np.ndarray:
        """Each dimension's share of its variance that is not the shift. It may be negative."""
        variances = self.eigenvalues + self.shift
        return self.eigenvalues / np.where(variances > 0, variances, 1)


def are_distances(table: np.ndarray) -> bool:
    """As a table of samples and variables never is by chance."""
    if not len(table) == table.shape[1] > 3 or table.diagonal().any() or not table.any():
        return False
    return np.allclose(table, table.T, atol=0) and bool((table.real >= 0).all())


def spatial_eigenvectors(points: Any, threshold: float | None, autocorrelated: bool) -> np.ndarray:
    from scipy.cluster.hierarchy import linkage  # They are slow to import.
    from scipy.spatial.distance import pdist, squareform

    points = np.asarray(as_points("points", points))
    if not 3 <= len(points) <= MOST_POINTS:
        raise ValueError(f"points has {len(points)} rows, and must have 3 to {MOST_POINTS:,}.")
    apart = squareform(points, checks=False) if are_distances(points) else pdist(points)
    if not apart.any():
        raise ValueError("The points are all in one place, so they have no spatial patterns.")
    # The last step of single linkage is the longest edge of the minimum spanning tree.
    reach = linkage(apart, "single")[-1, 2] if threshold is None else threshold
    # On a grid many neighbours are that far, and rounding must not choose among them.
    rounding = tolerances.MEANT_EQUAL(points) + 4 * epsilon(points) * abs(points).max() / reach
    truncated = squareform(np.where(apart / reach > 1 + rounding, FAR, apart / reach))
    values, vectors = gower_eigenpairs(truncated, np.ones(len(points)))
    # Moran's I follows the eigenvalue, and is zero where that is FAR² / 2.
    least = FAR**2 / 2 if autocorrelated else 0
    return vectors[:, values > least + tolerances.MEANT_EQUAL(values) * values[0]]
