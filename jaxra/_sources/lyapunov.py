"""The stationary covariance of s ← A s + M ξ, as a factor, by Smith's doubling iteration.

If F is the factor after n steps from rest, [F, AⁿF] is the factor after 2n. That takes only
products and QR, which every device has, and it keeps the small eigenvalues.
"""

import jax.numpy as jnp
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg.basics import adjoint, epsilon, norm, pad_columns, reciprocal
from jaxra._linalg.derivatives import differentiate_as, vanishing
from jaxra._linalg.roots import absorb
from jaxra._linalg.svd import plain_svd


def _max_doublings(transition: Array) -> int:
    # Few enough that rounding cannot make an eigenvalue of 1 look as if it decayed.
    return min(39, jnp.finfo(transition.dtype).nmant - 3)


def doublings(transition: Array) -> tuple[Array, Array]:
    """How many squarings make the transition matrix vanish, and whether they did."""

    def remembers(power: Array) -> Array:
        return ~(xp.abs(power).max() <= epsilon(power))

    power, count = ops.while_loop(
        lambda state: remembers(state[0]) & (state[1] < _max_doublings(transition)),
        lambda state: (state[0] @ state[0], state[1] + 1),
        (ops.stop_gradient(transition), xp.int32(0)),
    )
    return count, ~remembers(power)


def stationary_factor(transition: Array, noise_input: Array, count: Array) -> tuple[Array, Array]:
    """The factor after `count` doublings, and the rounding error of each of its rows."""
    factor = doubled(*ops.stop_gradient((transition, noise_input)), count)[0]
    # Each step's rounding error is remembered, like the noise, for about 2^count steps.
    error = epsilon(factor) * 2 ** (1 + count.astype(factor.real.dtype) / 2) * norm(factor, 1)
    return differentiate_as(_smooth_factor, factor, transition, noise_input, count, error), error


def doubled(transition: Array, noise_input: Array, count: Array) -> tuple[Array, Array]:
    """Return F and a vanishing E whose F Fᴴ + E is the covariance, derivatives included.

    Each QR's rotation is frozen, which is exact to first order. E collects what it leaves out.
    """

    def double(power: Array, factor: Array, excess: Array) -> tuple[Array, Array, Array]:
        both = xp.concatenate([factor, power @ factor], axis=1)
        rotation, _ = xp.linalg.qr(adjoint(ops.stop_gradient(both)))
        rotation = pad_columns(rotation, factor.shape[1])
        factor = both @ rotation
        lost = vanishing(both - factor @ adjoint(rotation))
        excess = excess + power @ excess @ adjoint(power) + lost @ adjoint(lost)
        return power @ power, factor, excess

    def step(state: tuple, index: Array) -> tuple[tuple, None]:
        # A power can vanish before its derivatives do. Two more doublings see to those.
        return ops.cond(index < count + 2, double, lambda *state: state, *state), None

    width = max(noise_input.shape)
    start = transition, pad_columns(noise_input, width), xp.zeros_like(transition)
    (_, factor, excess), _ = ops.scan(step, start, xp.arange(_max_doublings(transition) + 2))
    return factor, excess


def _smooth_factor(transition: Array, noise_input: Array, count: Array, error: Array) -> Array:
    factor, excess = doubled(transition, noise_input, count)
    weight = reciprocal(error)
    u, s, vh = plain_svd(ops.stop_gradient(factor) * weight[:, None])
    inverse = adjoint(u * xp.where(s > 1, reciprocal(s), 0)[None, :] @ vh) * weight[None, :]
    return absorb(factor, inverse, excess)
