"""The matrix P = aI + b Sxx, whose inverse sets a method's place between RDA and PLS."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxra._core.linalg.axes import Axes
from jaxra._core.linalg.basics import adjoint, outside, pad_columns, reciprocal
from jaxra._core.linalg.derivatives import solve_diagonal, vanishing


class Ridge(NamedTuple):
    """Ridge regression on x's axes. Its value is diagonal, so a new α costs no decomposition.

    The factor X is u core wᴴ + rest, where `rest` is zero but carries the derivatives that
    would raise its rank. At a = 0 the inverse is the pseudo-inverse, and ignores them.
    """

    axes: Axes
    a: Array
    b: Array
    rest: Array | None = None

    @property
    def diagonal(self) -> Array:
        """P's eigenvalues along the axes."""
        return self.a + self.b * jnp.diag(self.axes.core).real ** 2

    def regress(self, target: Array) -> tuple[Array, Array]:
        """The weights v = P⁻¹ X target, and their latent variables Xᴴv."""
        u, core, w = self.axes.u, self.axes.core, self.axes.w
        coordinates = self._solve(core, core @ (adjoint(w) @ target))
        weights, latent = u @ coordinates, w @ (adjoint(core) @ coordinates)
        if self.rest is None:
            return weights, latent
        extra = self.rest @ target * reciprocal(self.a)
        return weights + extra, latent + adjoint(self.rest) @ extra

    def dual(self, latent: Array) -> Array:
        """(aI + b XᴴX)⁻¹ applied to latent variables of x."""
        w = self.axes.w
        inside = w @ self._solve(adjoint(self.axes.core), adjoint(w) @ latent)
        if self.rest is None:
            return inside
        can_grow = self.axes.rank < min(self.rest.shape)
        return inside + vanishing(outside(w, latent)) * (can_grow * reciprocal(self.a))

    def stability_ratio(self) -> Array:
        """P's largest eigenvalue over its smallest."""
        variances, _ = self.axes.principal(len(self.axes.core))
        smallest = pad_columns(variances, len(self.axes.u))[-1]
        top, bottom = self.a + self.b * variances[0], self.a + self.b * smallest
        return jnp.where(bottom > 0, top * reciprocal(bottom), jnp.inf)

    def _solve(self, root: Array, rhs: Array) -> Array:
        def apply(z: Array) -> Array:
            return self.a * z + self.b * (root @ (adjoint(root) @ z))

        return solve_diagonal(apply, self.diagonal, rhs)


def unregularized(axes: Axes) -> Ridge:
    """P = Sxx."""
    dtype = axes.accuracy.dtype
    return Ridge(axes, jnp.zeros((), dtype), jnp.ones((), dtype))
