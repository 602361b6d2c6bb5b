"""The linear network of `neural_rda`, its loss, and training it in stages or jointly.

With x whitened to z, the hidden units are h = Wᴴz and the output is ŷ = Cᴴ W h, where C = E[z yᴴ].
So W is the only parameter, and the output layer follows from it (the paper's equation 3).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxra._linalg.basics import (
    abs2,
    adjoint,
    epsilon,
    keep_columns,
    norm,
    outside,
    reciprocal,
    root,
    unit_columns,
)
from jaxra._linalg.derivatives import ties
from jaxra._linalg.qr import orthonormalize
from jaxra._linalg.svd import accurate_svd


class Network(NamedTuple):
    """What one stage of training holds fixed."""

    cross: Array  # C, of shape (inputs, outputs)
    earlier: Array  # The unit weights of the stages before, padded with zeros.
    length_penalty: Array
    orthogonality_penalty: Array

    def loss(self, weights: Array, inputs: Array | None = None) -> Array:
        """The squared residual plus the squared penalties, on some rows of z or on all.

        The targets are the part of y that z can predict. The rest adds only a constant to the
        loss of the whole sample, and to a batch's gradient only noise.
        """
        errors = self.cross - weights @ (adjoint(weights) @ self.cross)
        # Over all rows E[z zᴴ] = I, so they need not be visited.
        residual = abs2(errors).sum() if inputs is None else abs2(inputs @ errors).sum(1).mean()
        lengths = abs2(weights).sum(0)
        overlaps = (
            abs2(adjoint(self.earlier) @ weights).sum()
            + 2 * abs2(jnp.triu(adjoint(weights) @ weights, 1)).sum()
        )
        return (
            residual
            + self.length_penalty * ((lengths - 1) ** 2).sum()
            + self.orthogonality_penalty * overlaps
        )

    def rescaled(self) -> Network:
        """With a predictable variance of 1, so that the same settings suit any units and stage."""
        return self._replace(cross=self.cross * reciprocal(root(abs2(self.cross).sum())))


def without_patterns(cross: Array, patterns: Array) -> Array:
    """Remove from y what earlier units predict.

    Taken on y's side, an error in a large component leaves a trace only in proportion to the
    components that remain. On x's side it would leave one in proportion to itself.
    """
    return adjoint(outside(unit_columns(patterns), adjoint(cross), passes=3))


if TYPE_CHECKING:
    import optax

T = TypeVar("T")

MAX_RECORDS = 1000


def checked_optimizer(optimizer: object) -> optax.GradientTransformation | None:
    import optax  # It would be a third of jaxra's import.

    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise ValueError(f"optimizer={optimizer!r} is not optax's. Pass, say, optax.adam(0.01).")
    return optimizer


class Schedule(NamedTuple):
    """The options that fix the compiled loop."""

    steps: int
    batch_size: int | None
    optimizer: optax.GradientTransformation | None

    @property
    def stride(self) -> int:
        return -(-self.steps // MAX_RECORDS)

    @property
    def recorded_steps(self) -> Array:
        return jnp.arange(0, self.steps + self.stride, self.stride).clip(max=self.steps)


class Trainer(NamedTuple):
    schedule: Schedule
    rows: Array  # The samples of whitened x.
    learning_rate: Array | None = None

    @property
    def optimizer(self) -> optax.GradientTransformationExtraArgs:
        import optax

        if self.schedule.optimizer is not None:
            return optax.with_extra_args_support(self.schedule.optimizer)
        if (rate := self.learning_rate) is None:
            # First-order methods stall where two eigenvalues are close.
            return optax.lbfgs()
        decay = optax.cosine_decay_schedule(1.0, self.schedule.steps)
        return optax.adam(lambda step: rate * decay(step))

    def train(
        self, network: Network, start: Array, key: Array, observe: Callable[[Array], T]
    ) -> tuple[Array, T]:
        """Return the trained weights, and what `observe` saw of them at each recorded step."""
        optimizer, size = self.optimizer, self.schedule.batch_size
        # Batches go round and round one shuffled order, so their noise cancels over each epoch.
        rows = self.rows if size is None else jax.random.permutation(key, self.rows)

        def update(state: tuple) -> tuple:
            step, weights, memory = state
            inputs = None if size is None else rows[(step * size + jnp.arange(size)) % len(rows)]

            def loss(weights: Array) -> Array:
                return network.loss(weights, inputs)

            value, slope = jax.value_and_grad(loss)(weights)
            slope = slope.conj()  # JAX's gradient is the conjugate of the steepest ascent.
            change, memory = optimizer.update(
                slope, memory, weights, value=value, grad=slope, value_fn=loss
            )
            return step + 1, (weights + change).astype(weights.dtype), memory

        def advance(state: tuple, until: Array) -> tuple[tuple, T]:
            # At a slope of rounding error there is nothing to gain, and at NaN nothing to save.
            moving = abs2(jax.grad(network.loss)(state[1])).sum() > (32 * epsilon(start)) ** 2
            state = lax.while_loop(lambda state: moving & (state[0] < until), update, state)
            return state, observe(state[1])

        state = 0, start, optimizer.init(start)
        (_, weights, _), seen = lax.scan(advance, state, self.schedule.recorded_steps)
        return weights, seen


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
    directions, sigma, _ = accurate_svd(cross, rank)
    return directions, ties(sigma**2, count)


def _angles(weights: Array, target: Array) -> Array:
    """In degrees, from each column to a subspace."""
    off, along = norm(outside(target, weights, passes=1), 0), norm(adjoint(target) @ weights, 0)
    return jnp.degrees(jnp.arctan2(off, along))
