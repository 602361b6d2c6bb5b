"""Training a user's encoder, so that a few components of its features explain the most of y.

The layers after the encoder are solved for in each batch, which is variable projection. So only
the encoder's parameters take steps, and the scale of its features does not matter.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxra._engine import ops, program
from jaxra._engine.trees import record, select
from jaxra._linalg import tolerances
from jaxra._linalg.basics import norm, reciprocal, root

if TYPE_CHECKING:
    import optax

STRIDE = 25  # steps between looks at the held-out loss
PATIENCE = 1000  # steps with no gain, or half as many again as it took to get there
GAIN = 1e-3  # of y's variance
BATCH_RIDGE = 1e-3  # on the features' correlations. Without it, a batch's weakest ones fit noise.
AVERAGING = 0.05  # The weight of each step in the mean of the parameters, which has less noise.
MOST_POLISH, MOST_JACOBIAN = 5000, 2**25  # steps, and entries


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Encoder:
    """A function and all of its parameters that are not arrays, as an Equinox module has."""

    apply: Callable[[Any, Array], Array]
    structure: Any
    constants: tuple

    @classmethod
    def of(cls, apply: Any, parameters: Any) -> tuple[Encoder, Leaves]:
        if not callable(apply):
            raise ValueError(
                f"encoder must be a function (parameters, x) → features, but is "
                f"{type(apply).__name__}. For Flax, pass model.apply."
            )
        leaves, structure = jax.tree.flatten(parameters)
        arrays = [jnp.array(a) if isinstance(a, Array | np.ndarray) else None for a in leaves]
        is_float = [a is not None and jnp.issubdtype(a.dtype, jnp.floating) for a in arrays]
        if not any(is_float):
            raise ValueError(
                "parameters has no arrays of floats. Pass the encoder's, to start from."
            )
        weights = Leaves(
            [a if flag else None for a, flag in zip(arrays, is_float, strict=True)],
            [None if flag else a for a, flag in zip(arrays, is_float, strict=True)],
        )
        constants = tuple(
            leaf if a is None else None for leaf, a in zip(leaves, arrays, strict=True)
        )
        return cls(apply, structure, constants), weights

    def parameters(self, weights: Leaves) -> Any:
        choices = zip(*weights, self.constants, strict=True)
        return self.structure.unflatten(next(a for a in each if a is not None) for each in choices)

    def features(self, weights: Leaves, x: Array) -> Array:
        found = self.apply(self.parameters(weights), x)
        if jnp.shape(found)[:1] != x.shape[:1] or jnp.iscomplexobj(found):
            raise ValueError(
                f"encoder gave shape {jnp.shape(found)} for x of shape {x.shape}. It must give a "
                "row of real features for each row. For a function of one row, use jax.vmap."
            )
        return found.reshape(len(x), -1).astype(x.dtype)


class Leaves(NamedTuple):
    """The parameters' leaves, each with None in the places of the other kinds."""

    trained: list
    fixed: list


class Examples(NamedTuple):
    x: Array
    y: Array


@program(0)
def encoded_features(encoder: Encoder, leaves: Leaves, x: Array) -> Array:
    return encoder.features(leaves, x)


class _Head(NamedTuple):
    """Reduced-rank ridge regression."""

    feature_mean: Array
    y_mean: Array
    coefficients: Array
    explained: Array  # variance. Its derivative needs none of the axes', which are at a maximum.

    @classmethod
    def of(cls, features: Array, y: Array, count: int, ridge: float) -> _Head:
        feature_mean, y_mean = features.mean(0, keepdims=True), y.mean(0, keepdims=True)
        unit = reciprocal(root(jnp.square(features - feature_mean).sum(0, keepdims=True)))
        z = (features - feature_mean) * unit
        lower = jnp.linalg.cholesky(z.T @ z + ridge * jnp.eye(z.shape[1], dtype=z.dtype))
        cross = jax.scipy.linalg.solve_triangular(lower, z.T @ (y - y_mean), lower=True)
        frozen = lax.stop_gradient(cross)
        if len(cross) <= cross.shape[1]:
            axes = jnp.linalg.eigh(frozen @ frozen.T)[1][:, -count:]
            cross = axes @ (axes.T @ cross)
        else:
            axes = jnp.linalg.eigh(frozen.T @ frozen)[1][:, -count:]
            cross = cross @ axes @ axes.T
        slopes = unit.T * jax.scipy.linalg.solve_triangular(lower.T, cross)
        return cls(feature_mean, y_mean, slopes, jnp.square(cross).sum() / len(y))

    def loss(self, features: Array, y: Array) -> Array:
        errors = y - self.y_mean - (features - self.feature_mean) @ self.coefficients
        return jnp.square(errors).sum(1).mean()


class Course(NamedTuple):
    """The options that fix the compiled loop."""

    encoder: Encoder
    n_components: int
    steps: int
    batch_size: int
    optimizer: optax.GradientTransformation | None

    def optimizer_at(self, rates: Array) -> optax.GradientTransformationExtraArgs:
        """The rates are those of learning and of weight decay."""
        import optax

        return optax.with_extra_args_support(
            self.optimizer or optax.adamw(rates[0], weight_decay=rates[1])
        )

    def head(self, weights: Leaves, rows: Examples, ridge: float | None = None) -> _Head:
        features = self.encoder.features(weights, rows.x)
        ridge = ridge or tolerances.LEAST_RIDGE(features)
        return _Head.of(features, rows.y, self.n_components, ridge)


@record
class Learning:
    step: Array
    latest: Leaves
    memory: Any  # the optimiser's
    averaged: Leaves
    best: Leaves
    last_gain: Array  # The step at which the held-out loss last fell clearly,
    last_loss: Array  # and to what.
    losses: Array  # (records, 2): on training rows and on held-out ones, or NaN for steps to come

    @classmethod
    @program(0, 1)
    def start(cls, course: Course, weights: Leaves, rates: Array) -> Learning:
        memory, zero = course.optimizer_at(rates).init(weights.trained), jnp.int32(0)
        losses = jnp.full((course.steps // STRIDE + 1, 2), jnp.nan, rates.dtype)
        return cls(zero, weights, memory, weights, weights, zero, rates[0] * jnp.inf, losses)

    @property
    def least_loss(self) -> Array:
        return jnp.nanmin(self.losses[:, 1], initial=jnp.inf)

    @property
    def has_stopped(self) -> Array:
        waited = self.step - self.last_gain
        return (waited > PATIENCE) & (2 * waited > self.last_gain)


@program(0)
def train(
    course: Course,
    progress: Learning,
    rows: Examples,
    allowed: Array,
    known: Examples,
    held_out: Examples,
    until: Array,
    rates: Array,
    key: Array,
) -> Learning:
    """On batches of the `allowed` rows. The head that is tested is fitted to the `known` ones."""
    import optax

    optimizer, usable = course.optimizer_at(rates), jnp.argsort(~allowed, stable=True)

    def update(step: Array, state: tuple) -> tuple:
        weights, memory, averaged = state
        draws = jax.random.randint(
            jax.random.fold_in(key, step), (course.batch_size,), 0, allowed.sum()
        )
        batch = jax.tree.map(lambda table: table[usable[draws]], rows)

        def loss(trained: list) -> Array:
            return -course.head(weights._replace(trained=trained), batch, BATCH_RIDGE).explained

        value, slope = jax.value_and_grad(loss)(weights.trained)
        change, memory = optimizer.update(
            slope, memory, weights.trained, value=value, grad=slope, value_fn=loss
        )
        trained = optax.apply_updates(weights.trained, change)
        mean = optax.incremental_update(trained, averaged.trained, AVERAGING)
        return weights._replace(trained=trained), memory, averaged._replace(trained=mean)

    def advance(now: Learning) -> Learning:
        head = course.head(now.averaged, known)
        loss = head.loss(course.encoder.features(now.averaged, held_out.x), held_out.y)
        both = jnp.stack([known.y.var(0).sum() - head.explained, loss])
        best = select(loss < now.least_loss, now.averaged, now.best)
        gain = select(loss < now.last_loss - GAIN, (now.step, loss), (now.last_gain, now.last_loss))
        state = now.latest, now.memory, now.averaged
        state = lax.fori_loop(now.step, now.step + STRIDE, update, state)
        losses = now.losses.at[now.step // STRIDE].set(both)
        return Learning(now.step + STRIDE, *state, best, *gain, losses)  # type: ignore[call-arg]

    return lax.while_loop(lambda now: (now.step <= until) & ~now.has_stopped, advance, progress)


@program()
def better(first: Learning, second: Learning) -> Learning:
    return select(second.least_loss < first.least_loss, second, first)


@program(0)
def is_linear(encoder: Encoder, progress: Learning, x: Array) -> Array:
    """Whether the features midway between two points are midway between theirs, best and latest.

    One of each pair is far from the data, where a network that is linear on them is not.
    """
    far = -8 * x[::-1]

    def holds(weights: Leaves) -> Array:
        a, b, middle = (encoder.features(weights, each) for each in (x, far, (x + far) / 2))
        return abs(a + b - 2 * middle).max() <= tolerances.MEANT_EQUAL(x) * abs(a).max()

    return holds(progress.best) & holds(progress.latest)


@program(0)
def polished(course: Course, weights: Leaves, rows: Examples, is_needed: Array) -> Leaves:
    """To the maximum on these rows, by L-BFGS. A linear encoder cannot overfit more than RDA."""
    import optax

    flat, shaped = ravel_pytree(weights.trained)
    start, optimizer = flat.astype(rows.y.dtype), optax.lbfgs()

    def at(place: Array) -> Leaves:
        return weights._replace(trained=shaped(place.astype(flat.dtype)))

    whiten = _whitening(lambda place: course.encoder.features(at(place), rows.x), start)

    def loss(shift: Array) -> Array:
        return -course.head(at(start + whiten(shift)), rows).explained

    def step(state: tuple) -> tuple:
        shift, memory, last, count, _ = state
        value, slope = jax.value_and_grad(loss)(shift)
        change, memory = optimizer.update(
            slope, memory, shift, value=value, grad=slope, value_fn=loss
        )
        gains = value < last
        return (
            jnp.where(gains, shift + change, shift),
            memory,
            value,
            count + 1,
            gains & (count < MOST_POLISH),
        )

    zero = jnp.zeros_like(start)
    state = zero, optimizer.init(zero), jnp.array(jnp.inf, start.dtype), 0, is_needed
    return at(start + whiten(lax.while_loop(lambda state: state[-1], step, state)[0]))


def _whitening(features: Callable[[Array], Array], place: Array) -> Callable[[Array], Array]:
    """Coordinates that all move the features equally far. Ill-conditioned x would stall others."""
    if (jax.eval_shape(features, place).size + place.size) * place.size > MOST_JACOBIAN:
        return lambda shift: shift
    slopes = jax.jacfwd(features)(place)
    unit = reciprocal(norm(slopes.reshape(-1, place.size), 0))
    slopes = (slopes - slopes.mean(0, keepdims=True)).reshape(-1, place.size) * unit[None, :]
    _, sizes, axes = ops.svd(jnp.linalg.qr(slopes, mode="r"))
    # A bias moves nothing but the mean, and only rounding error would be magnified.
    gains = jnp.where(sizes > tolerances.SINGULAR_ROOT(place), reciprocal(sizes), 0)
    length = root(features(place).var(0).sum() * len(features(place)))
    turn = unit[:, None] * axes.T * gains[None, :] * length
    return lambda shift: turn @ shift[: len(sizes)]
