"""Linear state-space models, whose moments and spectra are exact."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxra._core import checks
from jaxra._core.block import Block, arithmetic_error
from jaxra._core.linalg.basics import adjoint, norm, precise
from jaxra._core.moments import Moments
from jaxra._core.trees import Shape, all_finite, map_batch, nan_unless, record, zero_unless
from jaxra._sources.lyapunov import doublings, stationary_factor

T = TypeVar("T")

SOLVE_ENTRIES = 2**21  # Matrix entries that a spectrum holds at once.


@record
class StateSpace:
    """The model s[t] = A s[t − 1] + M ξ[t], observed as x = Hx s and y = Hy s.

    ξ is white noise of unit variance. Leading axes of the arguments are a batch of models, and
    broadcast.

    Parameters
    ----------
    transition
        A, of shape (..., states, states).
    noise_input
        M, of shape (..., states, inputs).
    observe_x, observe_y
        Hx and Hy, of shape (..., variables, states).
    x_noise_std, y_noise_std
        The standard deviation of independent white noise on each observation: one number, or
        an array of shape (..., variables).
    dtype
        float32 for single precision. The default is float64.
    """

    transition: Array
    noise_input: Array
    observe_x: Array
    observe_y: Array
    x_noise_std: Array | None
    y_noise_std: Array | None

    def __init__(
        self,
        transition: ArrayLike,
        noise_input: ArrayLike,
        observe_x: ArrayLike,
        observe_y: ArrayLike,
        x_noise_std: ArrayLike | None = None,
        y_noise_std: ArrayLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        arrays = {"transition": checks.matrix("transition", transition, square=True)}
        states = arrays["transition"].shape[-1]
        for name, value, axis in [
            ("noise_input", noise_input, -2),
            ("observe_x", observe_x, -1),
            ("observe_y", observe_y, -1),
        ]:
            arrays[name] = checks.matrix(name, value)
            if arrays[name].shape[axis] != states:
                raise ValueError(
                    f"{name} has shape {arrays[name].shape}, but needs a "
                    f"{'row' if axis == -2 else 'column'} for each of the {states} states."
                )
        shapes = {name: (a.shape[:-2], a.shape[-2:]) for name, a in arrays.items()}
        for block, std in [("x", x_noise_std), ("y", y_noise_std)]:
            if std is not None:
                name, variables = f"{block}_noise_std", arrays[f"observe_{block}"].shape[-2]
                arrays[name] = checks.numbers(name, std, real=True)
                if arrays[name].shape[-1:] not in [(), (1,), (variables,)]:
                    raise ValueError(
                        f"{name} has shape {arrays[name].shape}. "
                        f"Pass one number, or one for each of the {variables} variables."
                    )
                shapes[name] = arrays[name].shape[:-1], (variables,)

        batch = checks.common_batch({name: shape[0] for name, shape in shapes.items()})
        dtype = checks.working_type(dtype, *arrays.values())
        vars(self).update(x_noise_std=None, y_noise_std=None)
        for name, array in arrays.items():
            vars(self)[name] = jnp.broadcast_to(jnp.asarray(array, dtype), batch + shapes[name][1])

    @property
    def batch_shape(self) -> Shape:
        return self.transition.shape[:-2]

    def moments(self) -> Moments:
        """The stationary covariances."""
        return self._stationary(_moments)

    def spectrum(self, frequencies: ArrayLike) -> Moments:
        """Cross-spectral densities, with batch shape (*models, *frequencies).

        Frequencies are in cycles per step. Densities are one-sided: their real parts integrate
        to the covariance over [0, 1/2].
        """
        frequencies = checks.numbers("frequencies", frequencies, real=True)
        if frequencies.size == 0:
            raise ValueError("frequencies is empty. Pass at least one.")
        entries = math.prod(self.transition.shape)
        return self._stationary(_spectrum, frequencies, static=(max(1, SOLVE_ENTRIES // entries),))

    def autocovariance(self, lags: ArrayLike) -> Array:
        """E[z[t] z[t − lag]ᴴ] for z = [y, x], of shape (*models, *lags, variables, variables)."""
        lags = checks.numbers("lags", lags)
        if not jnp.issubdtype(lags.dtype, jnp.integer):
            raise ValueError(f"lags has type {lags.dtype}. Pass whole numbers of steps, as integers.")
        values = checks.known(lags)
        bits = 32 if values is None else int(np.abs(values).max(initial=1)).bit_length()
        return self._stationary(_autocovariance, lags, static=(bits,))

    def simulate(
        self, key: Array, n_steps: int, initial_state: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Draw x and y, each of shape (*models, n_steps, variables).

        The first row observes `initial_state`, by default a draw from the stationary
        distribution. All models in a batch get the same noise, so that they differ by their
        parameters alone.
        """
        n_steps = checks.count("n_steps", n_steps)
        if initial_state is None:
            return self._stationary(_simulate_stationary, key, static=(n_steps,))
        state = checks.numbers(
            "initial_state", initial_state, real=not jnp.iscomplexobj(self.transition)
        )
        states = self.transition.shape[-1]
        if state.shape[-1:] != (states,):
            raise ValueError(f"initial_state has shape {state.shape}. Pass all {states} states.")
        checks.common_batch({"the model": self.batch_shape, "initial_state": state.shape[:-1]})
        return _simulate_from(self, key, state, n_steps)

    def _stationary(self, function: Callable[..., T], *args: Any, static: tuple = ()) -> T:
        result, stable = _if_stable(function, self, args, static)
        checks.require(
            stable,
            "The model is unstable: transition has an eigenvalue of modulus 1 or more",
            "It has no stationary distribution. Add damping, or simulate from an initial_state.",
        )
        return result


@functools.partial(jax.jit, static_argnums=(0, 3))
@precise
def _if_stable(function: Callable, model: StateSpace, args: tuple, static: tuple) -> tuple:
    def each(model: StateSpace) -> tuple:
        count, stable = doublings(model.transition)
        valid = stable & all_finite(model)
        result = function(zero_unless(valid, model), count, *args, *static)
        return nan_unless(valid, result), stable

    return map_batch(each, [model], [model.batch_shape])


def _observation(model: StateSpace) -> tuple[Array, Array]:
    """The matrices that take the state, and the observations' own unit noise, to [y, x]."""
    blocks = [(model.observe_y, model.y_noise_std), (model.observe_x, model.x_noise_std)]
    noise = [observe[:, :0] if std is None else jnp.diag(std) for observe, std in blocks]
    return jnp.concatenate([model.observe_y, model.observe_x]), jax.scipy.linalg.block_diag(*noise)


def _observe(model: StateSpace, state: Array, error: Array, scale: float = 1) -> Moments:
    """Moments from a factor of the state, whose rows have rounding errors `error`."""
    observe, noise_input = _observation(model)
    factor = scale * jnp.concatenate([observe @ state, noise_input], axis=1)
    relative = arithmetic_error(factor)
    noise = scale * jnp.abs(observe) @ (error + relative * norm(state, 1))
    noise = noise + scale * relative * norm(noise_input, 1)
    n_y = len(model.observe_y)
    y, x = (Block.from_factor(factor[rows], noise[rows]) for rows in (slice(n_y), slice(n_y, None)))
    return Moments(x, y)


def _moments(model: StateSpace, count: Array) -> Moments:
    return _observe(model, *stationary_factor(model.transition, model.noise_input, count))


def _spectrum(model: StateSpace, _: Array, frequencies: Array, chunk: int) -> Moments:
    transition = model.transition

    def at(frequency: Array) -> Moments:
        system = jnp.eye(len(transition), dtype=transition.dtype)
        system = system - jnp.exp(-2j * jnp.pi * frequency) * transition
        lu = jax.scipy.linalg.lu_factor(lax.stop_gradient(system))
        inputs = model.noise_input.astype(system.dtype)
        transfer = lax.custom_linear_solve(
            lambda z: system @ z,
            inputs,
            lambda _, b: jax.scipy.linalg.lu_solve(lu, b),
            lambda _, b: jax.scipy.linalg.lu_solve(lu, b, trans=1),
        )
        # The residual is all rounding, so solving for it shows how far rounding is amplified.
        error = jax.scipy.linalg.lu_solve(lu, lax.stop_gradient(inputs - system @ transfer))
        moments = _observe(model, transfer, 2 * norm(error, 1), scale=2**0.5)
        return Moments(moments.x, moments.y, frequency)

    flat = frequencies.ravel().astype(transition.real.dtype)
    moments = jax.vmap(at)(flat) if len(flat) <= chunk else lax.map(at, flat, batch_size=chunk)
    return jax.tree.map(lambda leaf: leaf.reshape(frequencies.shape + leaf.shape[1:]), moments)


def _autocovariance(model: StateSpace, count: Array, lags: Array, bits: int) -> Array:
    factor, _ = stationary_factor(model.transition, model.noise_input, count)
    observe, noise_input = _observation(model)

    def at(lag: Array) -> Array:
        def next_bit(state: tuple, bit: Array) -> tuple[tuple, None]:
            power, later = state
            is_set = (jnp.abs(lag) >> bit) % 2 == 1
            return (power @ power, jnp.where(is_set, power @ later, later)), None

        (_, later), _ = lax.scan(next_bit, (model.transition, factor), jnp.arange(bits))
        covariance = observe @ later @ adjoint(observe @ factor)
        covariance = covariance + (lag == 0) * (noise_input @ adjoint(noise_input))
        return jnp.where(lag < 0, adjoint(covariance), covariance)

    return map_batch(at, [lags.astype(int)], [lags.shape])


def _simulate_stationary(
    model: StateSpace, count: Array, key: Array, n_steps: int
) -> tuple[Array, Array]:
    factor, _ = stationary_factor(model.transition, model.noise_input, count)
    draw = jax.random.normal(jax.random.split(key, 3)[0], factor.shape[1:], factor.dtype)
    return _simulate(model, key, factor @ draw, n_steps)


@functools.partial(jax.jit, static_argnums=3)
@precise
def _simulate_from(model: StateSpace, key: Array, state: Array, n_steps: int) -> tuple[Array, Array]:
    return map_batch(
        lambda model, state: _simulate(model, key, state.astype(model.transition.dtype), n_steps),
        (model, state),
        (model.batch_shape, state.shape[:-1]),
    )


def _simulate(model: StateSpace, key: Array, state: Array, n_steps: int) -> tuple[Array, Array]:
    _, state_key, observation_key = jax.random.split(key, 3)

    def noise(key: Array, inputs: Array) -> Array:
        return jax.random.normal(key, (n_steps, inputs.shape[1]), state.dtype) @ inputs.T

    _, states = lax.scan(
        lambda state, forcing: (model.transition @ state + forcing, state),
        state,
        noise(state_key, model.noise_input),
    )
    observe, noise_input = _observation(model)
    y, x = jnp.split(
        states @ observe.T + noise(observation_key, noise_input), [len(model.observe_y)], axis=1
    )
    return x, y
