"""QR with derivatives, also of columns of which some may be missing."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.basics import (
    epsilon,
    keep_columns,
    precise,
    unit_columns,
)
from jaxra._core.linalg.derivatives import differentiate_as


@jax.custom_jvp
def qr(a: Array) -> tuple[Array, Array]:
    """The thin QR of real, independent columns. JAX's own derivative can fall to TF32."""
    q, r = jnp.linalg.qr(a)
    return q, r


@qr.defjvp
@precise
def _qr_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    q, r = qr(*primals)
    change = lax.linalg.triangular_solve(r, *tangents)  # da r⁻¹
    # Within q's span, the change splits into a turn of q and an upper triangle for r.
    within = q.mT @ change
    stretch = jnp.triu(within) + jnp.tril(within, -1).mT
    return (q, r), (change - q @ stretch, stretch @ r)


def orthonormalize(a: Array, exists: Array) -> tuple[Array, Array]:
    """Return q and r⁻¹ of a = q r, for columns that are independent where they exist.

    The others are zero in both.
    """
    a = keep_columns(a, exists)
    # By way of this rule, JAX's derivative of QR is kept from falling to TF32.
    return differentiate_as(_householder, _householder(lax.stop_gradient(a), exists), a, exists)


def repeats(a: Array) -> Array:
    """Which columns are not zero, but lie in the span of those before them."""
    a = unit_columns(lax.stop_gradient(a))
    stand_ins = jnp.diag(~a.any(0)).astype(a.dtype)
    r = jnp.linalg.qr(jnp.concatenate([a, stand_ins]), mode="r")
    return jnp.abs(jnp.diag(r)) < epsilon(a) ** 0.75


def _householder(a: Array, exists: Array) -> tuple[Array, Array]:
    # A unit vector in a row of its own stands in for each missing column, since JAX's
    # derivative needs full rank.
    q, r = jnp.linalg.qr(jnp.concatenate([a, jnp.diag(~exists).astype(a.dtype)]))
    sign = jnp.diag(lax.stop_gradient(jnp.sign(jnp.diag(r).real)) * exists).astype(a.dtype)
    return q[: len(a)] * jnp.diag(sign)[None, :], jax.scipy.linalg.solve_triangular(r, sign)
