"""`calibrate`: maximum likelihood for the parameters of a function that builds a model.

Physical parameters differ in size by orders of magnitude. So the search runs in coordinates that
the Hessian has whitened, and starts again from a new Hessian until a Newton step gains nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._engine import ops, program
from jaxra._engine.trees import describe, is_transformed, nan_unless, record, select
from jaxra._linalg import tolerances
from jaxra._linalg.basics import epsilon
from jaxra._methods.neural.training import checked_optimizer
from jaxra._sources import filtering
from jaxra._sources.filtering import Record
from jaxra._sources.state_space import StateSpace

if TYPE_CHECKING:
    import optax

NEAR = 4e-3  # standard errors from the maximum, within which a last Newton step all but reaches it
FIRST_ROWS = 4  # on which the starting model is checked
AT_ONCE = 128  # fits, on an accelerator
ROUND = 20  # steps of L-BFGS from one Hessian


@record
class Calibrated:
    """The result of `calibrate`. Each array starts with the batch axes of the series.

    Attributes
    ----------
    parameters, standard_errors
        In the form of the starting values. Only the parameters have derivatives.
    covariance
        The inverse of minus the Hessian, in the order of `jax.flatten_util.ravel_pytree`. Where
        the search has not converged, it and the errors are NaN.
    log_likelihood
        At those parameters.
    converged
        Whether they are a maximum at which the data tell all of them apart.
    steps
        That the optimiser took.
    """

    parameters: Any
    standard_errors: Any
    covariance: Array
    log_likelihood: Array
    converged: Array
    steps: Array

    def __repr__(self) -> str:
        return describe(self, "parameters standard_errors log_likelihood converged")


def calibrate(
    build: Callable[[Any], StateSpace],
    parameters: Any,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 200,
) -> Calibrated:
    """The parameters under which a record is likeliest, with standard errors from the Hessian.

    Parameters
    ----------
    build
        A JAX function from the parameters to one `StateSpace`. Each new one is compiled anew, and
        as under `jit`, what it reads from outside is fixed then.
    parameters
        Where to start: a number, an array, or a dict or other pytree of them. Their model must be
        stable. The search steps back from any that is not.
    x, y
        As in `StateSpace.log_likelihood`. Each element of their batch gets a fit of its own.
    optimizer
        Any of optax's. It sees the parameters in units of about a standard error. The default is
        L-BFGS.
    steps
        The most that it may take.
    """
    if not callable(build):
        raise ValueError(
            f"build must be a function from the parameters to a StateSpace, but is "
            f"{type(build).__name__}."
        )
    start = jax.tree.map(_checked_parameter, parameters)
    if not sum(leaf.size for leaf in jax.tree.leaves(start)):
        raise ValueError("parameters is empty. Pass the values to start from.")
    model = build(start)
    if not isinstance(model, StateSpace) or model.batch_shape:
        found = "a batch" if isinstance(model, StateSpace) else type(model).__name__
        raise ValueError(f"build must return one StateSpace, but returned {found}.")
    series = Record.checked(model, x, y)
    if is_plain := not is_transformed((model, series)):
        _require_sound(model, series)
    search = _Maximizer(checked_optimizer(optimizer), checks.count("steps", steps))
    result = _calibrate(build, search, series.has_gaps, is_plain, start, series)
    checks.warn_unless(
        result.converged,
        "calibrate found no maximum of the likelihood",
        "The data may not tell some parameters apart, or the best may be at a limit, such as a "
        "noise of zero. Hold those fixed, start elsewhere, or allow more steps.",
    )
    return result


def _checked_parameter(value: Any) -> Array:
    return checks.numbers("parameters", value, real=True).astype(checks.working_type(None))  # type: ignore[return-value]


def _require_sound(model: StateSpace, series: Record) -> None:
    """Before the compiling, which takes long."""
    y, x = (np.asarray(table)[(0,) * (table.ndim - 2)][:FIRST_ROWS] for table in series)
    try:
        model.log_likelihood(x, y if y.size else None)
    except ValueError as error:
        raise ValueError(f"The starting parameters will not do. {error}") from error


class _Point(NamedTuple):
    place: Array
    loss: Array
    slope: Array
    whitening: Array  # W, with W Wᵀ the inverse Hessian if that is positive definite
    is_curved: Array  # Whether it is.

    @property
    def is_maximum(self) -> Array:
        distance = jnp.square(self.whitening.T @ self.slope).sum()
        return self.is_curved & (distance <= _small_distance(self.loss))

    def short_of_zero(self, shift: Array, change: Array) -> Array:
        """How much of a step to take, so that no parameter leaps over zero before it is near it.

        The sign of a noise's size makes no difference, and should stay as it was given.
        """
        place, move = self.place + self.whitening @ shift, self.whitening @ change
        leaps = (abs(place) > abs(self.place) / 50) & (move * place < -0.9 * place**2)
        return jnp.where(leaps, -0.9 * place / move, 1).min()


def _small_distance(loss: Array) -> Array:
    """Squared, in standard errors. A gain within the loss's rounding error cannot be seen."""
    return NEAR**2 + 64 * epsilon(loss) * abs(loss)


class _Walk(NamedTuple):
    shift: Array  # from the last `_Point`, in its whitened coordinates
    loss: Array
    change: Array  # to try next
    memory: Any  # the optimiser's
    taken: Array
    is_far: Array


class _Maximizer(NamedTuple):
    optimizer: optax.GradientTransformation | None
    steps: int

    def minimize(self, loss: Callable[[Array], Array], start: Array) -> tuple[_Point, Array]:
        def again(state: tuple[_Point, Array, Array]) -> tuple[_Point, Array, Array]:
            point, taken, _ = state
            place, more = self._descend(loss, point, self.steps - taken)
            found = _survey(loss, place)
            return found, taken + more, ~(found.loss < point.loss) & jnp.isfinite(point.loss)

        def is_unfinished(state: tuple[_Point, Array, Array]) -> Array:
            point, taken, is_stuck = state
            return ~(point.is_maximum | is_stuck | jnp.isnan(point.loss)) & (taken < self.steps)

        # With no slope the first round only surveys the start, and so that is compiled once.
        nothing = jnp.zeros_like(start)
        endless = jnp.full((), jnp.inf, jax.eval_shape(loss, start).dtype)
        blank = _Point(start, endless, nothing, jnp.diag(nothing), jnp.array(False))
        return lax.while_loop(is_unfinished, again, (blank, jnp.int32(0), jnp.array(False)))[:2]

    def _descend(self, loss: Callable, point: _Point, most: Array) -> tuple[Array, Array]:
        """A step is shortened until its model is stable and, for L-BFGS, until it gains."""
        import optax  # It would be a third of jaxra's import.

        lbfgs = optax.lbfgs(1.0, scale_init_precond=False, linesearch=None)
        optimizer = optax.with_extra_args_support(self.optimizer or lbfgs)

        def whitened(shift: Array) -> Array:
            return loss(point.place + point.whitening @ shift)

        def at(shift: Array, value: Array, slope: Array, memory: Any, taken: Array) -> _Walk:
            change, memory = optimizer.update(
                slope, memory, shift, value=value, grad=slope, value_fn=whitened
            )
            is_far = jnp.square(slope).sum() > _small_distance(value) / 4
            change = change * point.short_of_zero(shift, change)
            return _Walk(shift, value, change, memory, taken, is_far)

        def step(walk: _Walk) -> _Walk:
            value, slope = jax.value_and_grad(whitened)(shift := walk.shift + walk.change)
            is_sound = jnp.isfinite(value + slope.sum())
            is_sound = is_sound & ((value < walk.loss) | (self.optimizer is not None))
            is_far = jnp.square(walk.change).sum() > _small_distance(walk.loss) / 4
            shorter = walk._replace(change=walk.change / 4, is_far=is_far)
            return select(is_sound, at(shift, value, slope, walk.memory, walk.taken + 1), shorter)

        most = most if self.optimizer else jnp.minimum(most, ROUND)
        zero, slope = jnp.zeros_like(point.place), point.whitening.T @ point.slope
        start = at(zero, point.loss, slope, optimizer.init(zero), jnp.int32(0))
        end = lax.while_loop(
            lambda walk: walk.is_far & (walk.taken < most) & jnp.isfinite(walk.change).all(),
            step,
            start,
        )
        return point.place + point.whitening @ end.shift, end.taken


def _survey(loss: Callable[[Array], Array], place: Array) -> _Point:
    def along(direction: Array) -> tuple:
        return jax.jvp(jax.value_and_grad(loss), (place,), (direction,))

    directions = jnp.eye(len(place), dtype=place.dtype)
    (value, slope), (_, hessian) = jax.vmap(along, out_axes=(None, 0))(directions)
    sizes = jnp.sqrt(abs(jnp.diag(hessian)))
    sizes = jnp.where(sizes > 0, sizes, 1)
    curvatures, axes = jnp.linalg.eigh(hessian / jnp.outer(sizes, sizes))
    flat = tolerances.FLAT_CURVATURE(value)
    whitening = axes / jnp.outer(sizes, jnp.sqrt(jnp.maximum(abs(curvatures), flat)))
    return _Point(place, value, slope, whitening, curvatures[0] > flat)


@program(0, 1, 2, 3)
def _calibrate(
    build: Callable,
    search: _Maximizer,
    has_gaps: bool | None,
    is_plain: bool,
    start: Any,
    series: Record,
) -> Calibrated:
    flat, shaped = ravel_pytree(start)

    def fit(own: Record) -> Calibrated:
        @jax.jit
        def loss(place: Array) -> Array:
            return -filtering.log_likelihood(build(shaped(place)), own, has_gaps)[0]

        def solve(_: Callable, guess: Array) -> tuple[Array, tuple]:
            point, taken = search.minimize(loss, guess)
            covariance = point.whitening @ point.whitening.T
            # The last step is not tried, and along a flat ridge it could leave the stable models.
            newton = covariance @ point.slope
            is_short = (abs(newton) <= NEAR * jnp.maximum(abs(point.place), abs(guess))).all()
            place = point.place - jnp.where(point.is_maximum & is_short, newton, 0)
            # custom_root gives every auxiliary result a derivative, so all are floats.
            return place, (covariance, point.loss, point.is_maximum * 1.0, taken * 1.0)

        def solve_tangent(apply: Callable, b: Array) -> Array:
            return jnp.linalg.solve(jax.jacfwd(apply)(b), b)

        if is_plain:  # Tracing the rule for derivatives takes seconds.
            place, found = solve(loss, flat)
        else:
            place, found = lax.custom_root(jax.grad(loss), flat, solve, solve_tangent, has_aux=True)
        covariance, least, converged, taken = found
        covariance = nan_unless(converged > 0, covariance)
        errors = shaped(jnp.sqrt(jnp.diag(covariance)))
        place = nan_unless(jnp.isfinite(least), place)
        return Calibrated(
            shaped(place), errors, covariance, -least, converged > 0, taken.astype(jnp.int32)
        )

    batch = jnp.broadcast_shapes(*series.batches)
    if not batch:
        return fit(series)
    every = jax.tree.map(
        lambda a: lax.collapse(jnp.broadcast_to(a, batch + a.shape[-2:]), 0, len(batch)), series
    )
    # A CPU gains nothing from a batch, in which all fits would wait for the slowest.
    found = ops.map_with_rules(
        fit, every, batch_size=None if jax.default_backend() == "cpu" else AT_ONCE
    )
    return jax.tree.map(lambda a: a.reshape(batch + a.shape[1:]), found)
