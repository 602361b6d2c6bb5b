"""The matrix of the elastic net, and solving with it on some of the variables."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from jaxra._core.linalg.basics import abs2, epsilon


class Gram(NamedTuple):
    """G = factor factorᵀ + diag(ridge), never formed beyond the active variables."""

    factor: Array
    ridge: Array
    room: int  # The most variables that can be active.

    @classmethod
    def of(cls, factor: Array, ridge: Array, room: int) -> "Gram":
        # A smaller ridge would be lost in S's rounding, and leave collinear variables unresolved.
        least = epsilon(factor) ** (2 / 3) * abs2(factor).sum(1)
        return cls(factor, jnp.where(least == 0, 1, jnp.where(ridge < least, least, ridge)), room)

    @property
    def identity(self) -> Array:
        """`cholesky` where no variable is active."""
        return jnp.eye(min(self.room, self.factor.shape[1]), dtype=self.factor.dtype)

    def apply(self, b: Array) -> Array:
        return self.factor @ (self.factor.T @ b) + self.ridge[:, None] * b

    def cholesky(self, active: Array) -> Array:
        """Of G's active block, or of its counterpart over the factor's columns if that is less."""
        if self._through_columns:
            scaled = self.factor * (active / jnp.sqrt(self.ridge))[:, None]
            return jnp.linalg.cholesky(scaled.T @ scaled + self.identity)
        chosen = self._indices(active)
        rows = self.factor.at[chosen].get(mode="fill", fill_value=0)
        ridge = self.ridge.at[chosen].get(mode="fill", fill_value=1)
        return jnp.linalg.cholesky(rows @ rows.T + jnp.diag(ridge))

    def solve(self, active: Array, cholesky: Array, rhs: Array) -> Array:
        """G b = rhs on the active variables, and b = 0 on the others."""
        b = jnp.zeros_like(rhs)
        if not self._through_columns:
            chosen = self._indices(active)
            solved = cho_solve((cholesky, True), rhs.at[chosen].get(mode="fill", fill_value=0))
            return b.at[chosen].set(solved, mode="drop")
        inverse = (active / self.ridge)[:, None]
        for _ in range(3):  # Woodbury's identity loses digits to a small ridge. Refine them.
            step = inverse * (rhs - self.apply(b))
            b += step - inverse * (self.factor @ cho_solve((cholesky, True), self.factor.T @ step))
        return b

    @property
    def _through_columns(self) -> bool:
        return self.room > self.factor.shape[1]

    def _indices(self, active: Array) -> Array:
        return jnp.nonzero(active, size=self.room, fill_value=len(active))[0]
