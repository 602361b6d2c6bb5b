"""The transfer function (I − e^(−iω) A)⁻¹ M, at many frequencies.

Arrays are (states, frequencies, inputs), so that a product with A is one large one.
"""

import functools

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import lu_factor, lu_solve

from jaxra._core.linalg.basics import abs2, epsilon, fall_back, norm

Solved = tuple[Array, Array]  # The solution, and the rounding error of each state's row.

MANY = 64  # frequencies. An eigendecomposition costs about as much as twenty LU factorisations.


def transfer_function(transition: Array, inputs: Array, frequencies: Array, chunk: int) -> Solved:
    """`chunk` is how many frequencies may be factorised at once."""
    delays = jnp.exp(-2j * jnp.pi * frequencies)
    rhs = jnp.repeat(inputs.astype(delays.dtype)[:, None], len(delays), axis=1)
    frozen, frozen_delays = lax.stop_gradient((transition, delays))
    return lax.custom_linear_solve(
        functools.partial(_apply, transition, delays),
        rhs,
        lambda _, b: _solve(frozen, frozen_delays, b, chunk),
        lambda _, b: _solve(frozen.T, frozen_delays, b, chunk),
        has_aux=True,
    )


def _times(matrix: Array, z: Array) -> Array:
    if jnp.iscomplexobj(matrix):
        return jnp.tensordot(matrix, z, 1)
    return lax.complex(_real_times(matrix, z.real), _real_times(matrix, z.imag))


_real_times = functools.partial(jnp.tensordot, axes=1)


def _apply(transition: Array, delays: Array, z: Array) -> Array:
    return z - delays[None, :, None] * _times(transition, z)


def _solve(transition: Array, delays: Array, rhs: Array, chunk: int) -> Solved:
    def factorised(transition: Array = transition) -> Solved:
        return _by_factorising(transition, delays, rhs, chunk)

    def modal() -> Solved:
        found, failed = _by_modes(transition, delays, rhs)
        return fall_back(found, failed, lambda needed: factorised(transition * needed))

    # A GPU factorises a batch at once, but sends a general eigenproblem to the host.
    many = len(delays) >= MANY
    return lax.platform_dependent(cpu=modal, default=factorised) if many else factorised()


def _by_factorising(transition: Array, delays: Array, rhs: Array, chunk: int) -> Solved:
    def solve(each: tuple[Array, Array]) -> Solved:
        delay, b = each
        system = jnp.eye(len(transition), dtype=b.dtype) - delay * transition
        lu = lu_factor(system)
        z = lu_solve(lu, b)
        return z, _error(lu_solve(lu, b - system @ z))

    z, error = lax.map(solve, (delays, rhs.swapaxes(0, 1)), batch_size=min(chunk, len(delays)))
    return z.swapaxes(0, 1), error.T


def _by_modes(transition: Array, delays: Array, rhs: Array) -> tuple[Solved, Array]:
    """In A's eigenvectors, refined once. Also if that fell short, as where they are parallel."""
    values, vectors = jnp.linalg.eig(transition)
    inverse = jnp.linalg.inv(vectors)
    poles = 1 - values[:, None, None] * delays[None, :, None]
    gains = poles.conj() * (1 / abs2(poles))  # A complex division is much slower.

    def solve(b: Array) -> Array:
        return _times(vectors, gains * _times(inverse, b))

    z = solve(rhs)
    z += solve(rhs - _apply(transition, delays, z))
    residual, size = rhs - _apply(transition, delays, z), norm(z, -1)
    rounding = 16 * epsilon(z) * (size + jnp.abs(transition) @ size + norm(rhs, -1))
    return (z, _error(solve(residual))), ~(norm(residual, -1) <= rounding).all()


def _error(correction: Array) -> Array:
    """A residual is all rounding, so solving for it shows how far rounding is amplified."""
    return 2 * norm(correction, -1)
