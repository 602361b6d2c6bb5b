"""The transfer function (I − e^(−iω) A)⁻¹ M, at many frequencies.

The matrix is formed as e^(−iω) (I − A) + (1 − e^(−iω)) I, whose terms keep a slow state's digits.
Arrays are (states, frequencies, inputs), so that a product with A is one large one.
"""

import functools

from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg import tolerances
from jaxra._linalg.basics import abs2, epsilon, fall_back, norm

Solved = tuple[Array, Array]  # The solution, and the rounding error of each state's row.

MANY = 64  # frequencies. An eigendecomposition costs about as much as twenty LU factorisations.


def transfer_function(transition: Array, inputs: Array, frequencies: Array, chunk: int) -> Solved:
    """`chunk` is how many frequencies may be factorised at once."""
    turns = -xp.expm1(-2j * xp.pi * frequencies)  # 1 − e^(−iω)
    rhs = xp.repeat(inputs.astype(turns.dtype)[:, None], len(turns), axis=1)
    frozen, frozen_turns = ops.stop_gradient((transition, turns))
    return ops.custom_linear_solve(
        functools.partial(_apply, transition, turns),
        rhs,
        lambda _, b: _solve(frozen, frozen_turns, b, chunk),
        lambda _, b: _solve(frozen.T, frozen_turns, b, chunk),
        has_aux=True,
    )


def _times(matrix: Array, z: Array) -> Array:
    def product(z: Array) -> Array:
        if len(z) * z[:, 0].size < ops.UNTHREADED:
            return (matrix @ z.swapaxes(0, 1)).swapaxes(0, 1)
        return (matrix @ z.reshape(len(z), -1)).reshape(z.shape)

    return product(z) if xp.iscomplexobj(matrix) else ops.complex(product(z.real), product(z.imag))


def _decay(transition: Array) -> Array:
    return xp.eye(len(transition), dtype=transition.dtype) - transition


def _apply(transition: Array, turns: Array, z: Array) -> Array:
    return turns[None, :, None] * z + (1 - turns)[None, :, None] * _times(_decay(transition), z)


def _solve(transition: Array, turns: Array, rhs: Array, chunk: int) -> Solved:
    def factorised(transition: Array = transition) -> Solved:
        return _by_factorising(transition, turns, rhs, chunk)

    def modal() -> Solved:
        found, failed = _by_modes(transition, turns, rhs)
        return fall_back(found, failed, lambda needed: factorised(transition * needed))

    # A GPU factorises a batch at once, but sends a general eigenproblem to the host.
    many = len(turns) >= MANY
    return ops.platform_dependent(cpu=modal, default=factorised) if many else factorised()


def _by_factorising(transition: Array, turns: Array, rhs: Array, chunk: int) -> Solved:
    def solve(each: tuple[Array, Array]) -> Solved:
        turn, b = each
        system = turn * xp.eye(len(transition), dtype=b.dtype) + (1 - turn) * _decay(transition)
        solver = ops.lu_solver(system)
        z = solver(b)
        return z, _error(solver(b - system @ z))

    z, error = ops.map(solve, (turns, rhs.swapaxes(0, 1)), batch_size=min(chunk, len(turns)))
    return z.swapaxes(0, 1), error.T


def _by_modes(transition: Array, turns: Array, rhs: Array) -> tuple[Solved, Array]:
    """In A's eigenvectors, refined once. Also if that fell short, as where they are parallel."""
    values, vectors = xp.linalg.eig(_decay(transition))
    inverse = xp.linalg.inv(vectors)
    poles = turns[None, :, None] + (1 - turns)[None, :, None] * values[:, None, None]
    gains = poles.conj() * (1 / abs2(poles))  # A complex division is much slower.

    def solve(b: Array) -> Array:
        return _times(vectors, gains * _times(inverse, b))

    z = solve(rhs)
    z = z + solve(rhs - _apply(transition, turns, z))
    residual, size = rhs - _apply(transition, turns, z), norm(z, -1)
    terms = abs(turns)[None, :] * size + abs(_decay(transition)) @ size + norm(rhs, -1)
    # A slow mode can magnify a residual that is mere rounding, so the error itself must be small.
    error = _error(solve(residual))
    sound = (norm(residual, -1) <= 16 * epsilon(z) * terms) & (
        error <= tolerances.MODAL_ERROR(z) * size
    )
    return (z, error), ~sound.all()


def _error(correction: Array) -> Array:
    """A residual is all rounding, so solving for it shows how far rounding is amplified."""
    return 2 * norm(correction, -1)
