"""Training the components one after another, or all at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.basics import adjoint, keep_columns, norm, outside, unit_columns
from jaxra._core.linalg.derivatives import ties
from jaxra._core.linalg.qr import orthonormalize
from jaxra._core.linalg.svd import svd
from jaxra._methods.neural.network import Network, without_patterns
from jaxra._methods.neural.training import Trainer


class Trained(NamedTuple):
    """Components are on the last axis. Those that do not exist are zero."""

    weights: Array  # of unit length
    patterns: Array  # The output layer: what each hidden unit predicts.
    loss: Array  # at each recorded step
    angle: Array


def sequential(
    trainer: Trainer, network: Network, start: Array, rank: Array, key: Array
) -> Trained:
    count = start.shape[1]
    optimum, tied = _optimum(network.cross, rank, count)

    def stage(state: tuple[Array, Array], j: Array) -> tuple[tuple, tuple]:
        earlier, patterns = state
        exists = j < rank
        cross = without_patterns(network.cross, patterns) * exists
        current = network._replace(cross=cross, earlier=earlier).rescaled()
        target = keep_columns(optimum, tied[:, j])

        def observe(weights: Array) -> tuple[Array, Array]:
            return current.loss(weights) * exists, _angles(weights, target)[0]

        first = start[:, j][:, None] * exists
        weights, seen = trainer.train(current, first, jax.random.fold_in(key, j), observe)
        weights = unit_columns(weights)[:, 0]
        return (
            earlier.at[:, j].set(weights),
            patterns.at[:, j].set(adjoint(cross) @ weights),
        ), seen

    empty = jnp.zeros_like(start), jnp.zeros((network.cross.shape[1], count), start.dtype)
    (weights, patterns), (loss, angle) = lax.scan(stage, empty, jnp.arange(count))
    return Trained(weights, patterns, loss.T, angle.T)


def joint(trainer: Trainer, network: Network, start: Array, rank: Array, key: Array) -> Trained:
    count = start.shape[1]
    exists = jnp.arange(count) < rank
    optimum, tied = _optimum(network.cross, rank, count)
    current, target = network.rescaled(), keep_columns(optimum, tied.any(1))
    absent = network.length_penalty * (~exists).sum()

    def observe(weights: Array) -> tuple[Array, Array]:
        # Otherwise units that had all found the same direction would pass.
        spanned, _ = orthonormalize(weights, exists)
        return (current.loss(weights) - absent) * exists, _angles(spanned, target)

    weights, (loss, angle) = trainer.train(current, keep_columns(start, exists), key, observe)
    weights = unit_columns(weights)
    return Trained(weights, adjoint(network.cross) @ weights, loss, angle)


def _optimum(cross: Array, rank: Array, count: int) -> tuple[Array, Array]:
    """RDA's directions and their ties: the yardstick of the history, which training never sees."""
    directions, sigma, _ = svd(cross, rank)
    return directions, ties(sigma**2, count)


def _angles(weights: Array, target: Array) -> Array:
    """In degrees, from each column to a subspace."""
    off, along = norm(outside(target, weights, passes=1), 0), norm(adjoint(target) @ weights, 0)
    return jnp.degrees(jnp.arctan2(off, along))
