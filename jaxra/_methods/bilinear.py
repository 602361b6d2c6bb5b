"""A real fit read as chemometricians' model, X = T Pᵀ + E and Y = T Qᵀ + F. It is plain NumPy."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxra._core.fit import Fit, Predictor
from jaxra._core.tables import Preprocessing


class Factors(NamedTuple):
    """Among the variables as analysed. A component that does not exist has columns of zeros."""

    weights: np.ndarray  # W, of unit length, for x as it is deflated
    rotations: np.ndarray  # They give T from x itself.
    x_loadings: np.ndarray  # P
    y_loadings: np.ndarray  # Q
    spreads: np.ndarray  # T's standard deviations


class Bilinear(NamedTuple):
    """The parts of a `Fit` that this needs. Its methods take one batch element."""

    predictor: Predictor
    score_weights: np.ndarray
    x_patterns: np.ndarray
    y_patterns: np.ndarray

    @classmethod
    def of(cls, fit: Fit) -> "Bilinear":
        parts: Any = Predictor.of(fit), fit._score_weights, fit.x_patterns, fit.y_patterns
        return jax.tree.map(np.asarray, cls(*parts))

    def leading(self, count: int) -> "Bilinear":
        if count == self.score_weights.shape[1]:
            return self
        return Bilinear(self.predictor.leading(count), *(each[:, :count] for each in self[1:]))

    @property
    def precision(self) -> np.ndarray:
        """Of the latent variables, which some methods leave correlated."""
        return np.linalg.pinv(self.score_weights.T @ self.x_patterns)

    def factors(self, deflates: bool) -> Factors:
        weights, rotations = weights_and_rotations(self.score_weights, deflates)
        spreads = np.linalg.norm(rotations, axis=0) * _inverse_sizes(self.score_weights)
        slopes = self.precision * _inverse_sizes(spreads[None, :])
        return Factors(
            weights, rotations, self.x_patterns @ slopes, self.y_patterns @ slopes, spreads
        )

    def distances(self, x: np.ndarray, given: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's Hotelling's T² within the components, and its squared distance Q from them."""
        table = as_analysed(self.predictor.x_preprocessing, x, given)
        scores = table @ self.score_weights
        whitened = scores @ self.precision
        left = table - whitened @ self.x_patterns.T
        q, size = (np.einsum("ij,ij->i", each, each) for each in (left, table))
        # With as many components as directions, what is left is rounding error.
        return (scores * whitened).sum(1), q * (q > np.finfo(q.dtype).eps * size)


def as_analysed(preprocessing: Preprocessing, table: Any, given: Any) -> np.ndarray:
    baseline = preprocessing.baseline(table[:, :0] if given is None else given)
    return (table - baseline) / preprocessing.scale


def weights_and_rotations(directions: np.ndarray, deflates: bool) -> tuple[np.ndarray, np.ndarray]:
    """From vectors that give the latent variables of the undeflated block, at any length.

    Deflation leaves nothing along the earlier weights, so the later ones are orthogonal to them.
    """
    unit = directions * _inverse_sizes(directions)
    if not deflates:
        return unit, unit
    q, r = np.linalg.qr(unit)
    return q * np.sign(r.diagonal()), unit * _inverse_sizes(r.diagonal()[None, :])


def y_side(
    factors: Factors, y_weights: np.ndarray, y: np.ndarray, x_scores: np.ndarray, variant: str
) -> tuple[np.ndarray, np.ndarray]:
    """y's weights and its scores U, from the fit's unit `y_weights` and y as analysed.

    PLS2 takes x's earlier scores off y. The other variants treat y as they treat x.
    """
    if variant != "pls2":
        weights, rotations = weights_and_rotations(y_weights, variant != "svd")
        return weights, y @ rotations
    q = factors.y_loadings
    return q, (y @ q - x_scores @ np.triu(q.T @ q, 1)) * _inverse_sizes(q) ** 2


def importance(weights: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """VIP: squared weights, averaged over the components by what each adds to y's share."""
    gains = np.diff(explained, prepend=0)
    return np.sqrt(len(weights) * weights**2 @ gains / (gains.sum() or 1))


def _inverse_sizes(columns: np.ndarray) -> np.ndarray:
    sizes = np.linalg.norm(columns, axis=0)
    return np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
