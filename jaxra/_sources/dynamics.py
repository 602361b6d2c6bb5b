"""What one state-space model does. Where it must be stable, `count` comes from `doublings`."""

import dataclasses
from typing import Protocol

from jax import Array

from jaxra._core.block import Block
from jaxra._core.moments import Moments
from jaxra._engine import ops, xp
from jaxra._engine.trees import map_batch, nan_unless
from jaxra._linalg.basics import adjoint, norm
from jaxra._linalg.roots import symmetric_root
from jaxra._linalg.tall import arithmetic_error
from jaxra._sources.autoregression import Autoregression, Reduction
from jaxra._sources.lyapunov import stationary_factor
from jaxra._sources.transfer import transfer_function


class LinearSystem(Protocol):
    """The matrices of one `StateSpace` model."""

    @property
    def transition(self) -> Array: ...
    @property
    def noise_input(self) -> Array: ...
    @property
    def observe_x(self) -> Array: ...
    @property
    def observe_y(self) -> Array: ...
    @property
    def x_noise_std(self) -> Array | None: ...
    @property
    def y_noise_std(self) -> Array | None: ...
    @property
    def x_mean(self) -> Array | None: ...
    @property
    def y_mean(self) -> Array | None: ...
    @property
    def autoregression(self) -> Autoregression | None: ...


def reductions(model: LinearSystem) -> tuple[Reduction | None, Reduction | None]:
    """y's and x's, if the model was fitted to their leading components."""
    return (None, None) if model.autoregression is None else model.autoregression.reductions


def mean(model: LinearSystem) -> Array:
    return _stacked(model, model.y_mean, model.x_mean)


def noise_std(model: LinearSystem) -> Array:
    return _stacked(model, model.y_noise_std, model.x_noise_std)


def left_out(model: LinearSystem, frequency: Array | None = None) -> Array:
    """The variance that reduction missed, or its two-sided density as a first-order process."""

    def power(part: Reduction) -> Array:
        if frequency is None:
            return part.left_out
        r, cosine = part.memory, xp.cos(2 * xp.pi * frequency)
        return part.left_out * (1 - r**2) / (1 - 2 * r * cosine + r**2)

    return _stacked(model, *(part and power(part) for part in reductions(model)))


def _stacked(model: LinearSystem, y: Array | None, x: Array | None) -> Array:
    """A number for each variable of [y, x], with zeros for None."""
    blocks = [(model.observe_y, y), (model.observe_x, x)]
    return xp.concatenate([xp.zeros(len(h), h.dtype) if a is None else a for h, a in blocks])


def _observation(model: LinearSystem) -> tuple[Array, Array]:
    """The matrices that take the state, and the observations' own unit noise, to [y, x]."""
    blocks = [(model.observe_y, model.y_noise_std), (model.observe_x, model.x_noise_std)]
    noise = [observe[:, :0] if std is None else xp.diag(std) for observe, std in blocks]
    return xp.concatenate([model.observe_y, model.observe_x]), ops.block_diag(*noise)


def _observe(
    model: LinearSystem,
    state: Array,
    error: Array,
    scale: Array | float = 1,
    frequency: Array | None = None,
) -> Moments:
    """Moments from a factor of the state, whose rows have rounding errors `error`."""
    observe, noise_input = _observation(model)
    factor = scale * xp.concatenate([observe @ state, noise_input], axis=1)
    relative = arithmetic_error(factor)
    noise = scale * xp.abs(observe) @ (error + relative * norm(state, 1))
    noise = noise + scale * relative * norm(noise_input, 1)

    def block(rows: slice) -> Block:
        found = Block.from_factor(factor[rows], noise[rows])
        if any(reductions(model)):  # As after any truncation, shares are of the whole variance.
            rest = scale**2 * left_out(model, frequency)[rows]
            found = found._replace(variance=found.variance + rest)
        if model.x_mean is None and model.y_mean is None:
            return found
        place = {"mean" if frequency is None else "level": mean(model)[rows]}
        return found._replace(preprocessing=found.preprocessing._replace(**place))

    n_y = len(model.observe_y)
    return Moments(block(slice(n_y, None)), block(slice(n_y)) if n_y else None)


def moments(model: LinearSystem, count: Array) -> Moments:
    return _observe(model, *stationary_factor(model.transition, model.noise_input, count))


def spectrum(
    model: LinearSystem, _: Array, frequencies: Array, fs: Array, valid: Array, chunk: int
) -> Moments:
    shape, real = frequencies.shape, model.transition.real.dtype
    per_step, fs = (frequencies / fs).astype(real).ravel(), fs.astype(real)

    def density(transfer: Array, error: Array, frequency: Array, valid: Array) -> Moments:
        found = _observe(model, transfer, error, xp.sqrt(2 / fs), frequency / fs)
        return nan_unless(valid, dataclasses.replace(found, frequencies=frequency, fs=fs))

    solved = transfer_function(model.transition, model.noise_input, per_step, chunk)
    transfer, error = (
        part.swapaxes(0, 1).reshape(*shape, len(part), *part.shape[2:]) for part in solved
    )
    return map_batch(density, (transfer, error, frequencies.astype(real), valid), [shape] * 4)


def autocovariance(model: LinearSystem, count: Array, lags: Array, bits: int) -> Array:
    factor, _ = stationary_factor(model.transition, model.noise_input, count)
    observe, noise_input = _observation(model)

    def at(lag: Array) -> Array:
        def next_bit(state: tuple, bit: Array) -> tuple[tuple, None]:
            power, later = state
            is_set = (xp.abs(lag) >> bit) % 2 == 1
            return (power @ power, xp.where(is_set, power @ later, later)), None

        (_, later), _ = ops.scan(next_bit, (model.transition, factor), xp.arange(bits))
        covariance = observe @ later @ adjoint(observe @ factor)
        covariance = covariance + (lag == 0) * (noise_input @ adjoint(noise_input))
        return xp.where(lag < 0, adjoint(covariance), covariance)

    return map_batch(at, [lags.astype(int)], [lags.shape])


def simulate_stationary(
    model: LinearSystem, count: Array, key: Array, n_steps: int
) -> tuple[Array, Array]:
    factor, _ = stationary_factor(model.transition, model.noise_input, count)
    draw = ops.random.normal(ops.random.split(key, 3)[0], factor.shape[:1], factor.dtype)
    return simulate(model, key, symmetric_root(factor) @ draw, n_steps)


def simulate(model: LinearSystem, key: Array, state: Array, n_steps: int) -> tuple[Array, Array]:
    _, state_key, observation_key = ops.random.split(key, 3)

    def noise(key: Array, inputs: Array) -> Array:
        return ops.random.normal(key, (n_steps, inputs.shape[1]), state.dtype) @ inputs.T

    _, states = ops.scan(
        lambda state, forcing: (model.transition @ state + forcing, state),
        state,
        noise(state_key, model.noise_input),
    )
    observe, noise_input = _observation(model)
    series = states @ observe.T + noise(observation_key, noise_input) + mean(model)[None, :]
    y, x = xp.split(series, [len(model.observe_y)], axis=1)
    return x, y
