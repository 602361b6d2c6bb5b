"""QR with derivatives, also of columns of which some may be missing."""

import jax
from jax import Array, lax

from jaxra._engine import ops, precise, xp
from jaxra._linalg import tolerances
from jaxra._linalg.basics import adjoint, keep_columns, norm, reciprocal, unit_columns
from jaxra._linalg.derivatives import differentiate_as
from jaxra._linalg.tall import BATCHED_QR

FEW_COLUMNS = 64  # More make each QR large enough to keep a card busy by itself.


def qr(a: Array) -> tuple[Array, Array]:
    """The thin QR of real, independent columns. JAX's own derivative can fall to TF32."""
    return ops.with_rules(_qr)(a)


@jax.custom_jvp
def _qr(a: Array) -> tuple[Array, Array]:
    q, r = xp.linalg.qr(a)
    return q, r


@_qr.defjvp
@precise
def _qr_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    q, r = qr(*primals)
    change = lax.linalg.triangular_solve(r, *tangents)  # da r⁻¹
    # Within q's span, the change splits into a turn of q and an upper triangle for r.
    within = q.mT @ change
    stretch = xp.triu(within) + xp.tril(within, -1).mT
    return (q, r), (change - q @ stretch, stretch @ r)


def orthonormalize(a: Array, exists: Array) -> tuple[Array, Array]:
    """Return q and r⁻¹ of a = q r, for columns that are independent where they exist.

    The others are zero in both.
    """
    a = keep_columns(a, exists)
    # By way of this rule, JAX's derivative of QR is kept from falling to TF32.
    return differentiate_as(_orthonormal, _orthonormal(ops.stop_gradient(a), exists), a, exists)


def repeats(a: Array) -> Array:
    """Which columns are not zero, but lie in the span of those before them."""
    a = unit_columns(ops.stop_gradient(a))
    stand_ins = xp.diag(~a.any(0)).astype(a.dtype)
    r = xp.linalg.qr(xp.concatenate([a, stand_ins]), mode="r")
    return xp.abs(xp.diag(r)) < tolerances.IN_SPAN(a)


def _orthonormal(a: Array, exists: Array) -> tuple[Array, Array]:
    """cuSOLVER forms the Q of each long matrix of a batch in turn, but takes products whole."""
    if sum(a.shape) <= BATCHED_QR or a.shape[1] > FEW_COLUMNS:
        return _householder(a, exists)
    return ops.platform_dependent(a, exists, cuda=gram_schmidt_qr, default=_householder)


def gram_schmidt_qr(a: Array, _: Array) -> tuple[Array, Array]:
    """The same by the classical Gram–Schmidt process, with reorthogonalisation."""
    rows, count = a.shape

    def add(found: Array, each: tuple[Array, Array]) -> tuple[Array, None]:
        """The rows below q's hold r⁻¹, and so go through the same steps."""
        place, column = each
        for _ in range(2):
            column = column - found @ (adjoint(found[:rows]) @ column[:rows])
        return ops.put(found, place, column * reciprocal(norm(column[:rows], 0)), 1), None

    both = xp.concatenate([a, xp.eye(count, dtype=a.dtype)])
    found = ops.scan(add, xp.zeros_like(both), (xp.arange(count), both.T))[0]
    return found[:rows], found[rows:]


def _householder(a: Array, exists: Array) -> tuple[Array, Array]:
    # A unit vector in a row of its own stands in for each missing column, since JAX's
    # derivative needs full rank.
    q, r = xp.linalg.qr(xp.concatenate([a, xp.diag(~exists).astype(a.dtype)]))
    sign = xp.diag(ops.stop_gradient(xp.sign(xp.diag(r).real)) * exists).astype(a.dtype)
    return q[: len(a)] * xp.diag(sign)[None, :], ops.solve_triangular(r, sign)
