"""The matrix that `penalty=` puts in place of I."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.linalg.basics import adjoint, epsilon, precise
from jaxra._core.moments import Moments
from jaxra._core.trees import nan_unless


def penalty_root(penalty: ArrayLike | None, moments: Moments) -> Array | None:
    """The Cholesky factor of the penalty."""
    if penalty is None:
        return None
    factor = moments.x.factor
    matrix = checks.matrix("penalty", penalty, square=True)
    if matrix.shape[-1] != factor.shape[-2]:
        raise ValueError(
            f"penalty has shape {matrix.shape}, but x has {factor.shape[-2]} variables. "
            "It needs a row and a column for each."
        )
    if jnp.iscomplexobj(matrix) and not jnp.iscomplexobj(factor):
        raise ValueError("penalty is complex, but the moments are real. Pass a real penalty.")
    root, symmetric, definite = _cholesky(matrix.astype(factor.dtype))
    checks.require(symmetric, "penalty is not symmetric (Hermitian)", "Pass (K + Kᴴ) / 2.")
    checks.require(definite, "penalty is not positive definite", "Add a small multiple of I.")
    return root


@jax.jit
@precise
def _cholesky(matrix: Array) -> tuple[Array, Array, Array]:
    scale = jnp.sqrt(jnp.abs(jnp.linalg.diagonal(matrix)))
    allowed = epsilon(matrix) ** 0.5 * scale[..., :, None] * scale[..., None, :]
    symmetric = (jnp.abs(matrix - adjoint(matrix)) <= allowed).all((-2, -1))
    root = jnp.linalg.cholesky(matrix)
    # Rounding can leave a singular matrix, such as a plain roughness penalty, a tiny pivot.
    pivots = jnp.linalg.diagonal(root).real / scale
    definite = (pivots**2 > 4 * matrix.shape[-1] * epsilon(matrix)).all(-1)
    return nan_unless(symmetric & definite, root), symmetric, definite
