"""Linear state-space models, whose moments and spectra are exact."""

import dataclasses
import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxra._core import checks
from jaxra._core.axes import BatchAxes, crossed
from jaxra._core.moments import Moments
from jaxra._engine import compiled_if, entry, memory, program, xp
from jaxra._engine.devices import Task, map_ensemble
from jaxra._engine.trees import Shape, all_finite, map_batch, nan_unless, record
from jaxra._linalg.derivatives import zero_unless
from jaxra._sources import autoregression, dynamics, filtering, stationarity
from jaxra._sources.autoregression import Autoregression
from jaxra._sources.lyapunov import doublings

T = TypeVar("T")

SOLVE_ENTRIES = 2**21  # Matrix entries that a spectrum holds at once.
COMPILED_STEPS = 2**17  # A loop over this many takes Python as long as compiling it does.


def _is_long(*args: Any, n_steps: Any = None, **_: Any) -> bool:
    steps = args[2] if len(args) > 2 else n_steps
    return isinstance(steps, Integral) and int(steps) >= COMPILED_STEPS


@record
class StateSpace:
    """The model s[t] = A s[t − 1] + M ξ[t], observed as x = Hx s and y = Hy s.

    ξ is white noise of unit variance. Leading axes of the arguments are a batch of models, and
    broadcast. Those of DataArrays line up by name, and label a `sweep`.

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
    x_mean, y_mean
        What is added to the observations, in the same forms.
    fs
        The steps per unit time.
    dtype
        float32 for single precision. The default is float64.

    Attributes
    ----------
    autoregression
        If the model came from `fit`, its `Autoregression`. Otherwise None.
    """

    transition: Array
    noise_input: Array
    observe_x: Array
    observe_y: Array
    x_noise_std: Array | None
    y_noise_std: Array | None
    x_mean: Array | None
    y_mean: Array | None
    fs: float
    autoregression: Autoregression | None
    axes: BatchAxes | None

    def __init__(
        self,
        transition: ArrayLike,
        noise_input: ArrayLike,
        observe_x: ArrayLike,
        observe_y: ArrayLike,
        x_noise_std: ArrayLike | None = None,
        y_noise_std: ArrayLike | None = None,
        *,
        x_mean: ArrayLike | None = None,
        y_mean: ArrayLike | None = None,
        fs: float = 1.0,
        dtype: DTypeLike | None = None,
    ) -> None:
        matrices = {"transition": transition, "noise_input": noise_input}
        matrices |= {"observe_x": observe_x, "observe_y": observe_y}
        vectors: dict[str, Any] = {"x_noise_std": x_noise_std, "y_noise_std": y_noise_std}
        vectors.update(x_mean=x_mean, y_mean=y_mean)
        own_axes = dict.fromkeys(matrices, 2) | dict.fromkeys(vectors, 1)
        passed, axes = crossed(matrices | vectors, own_axes)
        arrays = {"transition": checks.matrix("transition", passed["transition"], square=True)}
        states = arrays["transition"].shape[-1]
        for name, axis in [("noise_input", -2), ("observe_x", -1), ("observe_y", -1)]:
            arrays[name] = checks.matrix(name, passed[name])
            if arrays[name].shape[axis] != states:
                raise ValueError(
                    f"{name} has shape {arrays[name].shape}, but needs a "
                    f"{'row' if axis == -2 else 'column'} for each of the {states} states."
                )
        shapes = {name: (a.shape[:-2], a.shape[-2:]) for name, a in arrays.items()}
        for name in vectors:
            if passed[name] is not None:
                variables = arrays[f"observe_{name[0]}"].shape[-2]
                arrays[name] = _for_each_variable(name, passed[name], variables)
                shapes[name] = arrays[name].shape[:-1], (variables,)

        batch = checks.common_batch({name: shape[0] for name, shape in shapes.items()})
        dtype = checks.working_type(dtype, *arrays.values())
        arrays = {k: _broadcast(v, dtype, batch + shapes[k][1]) for k, v in arrays.items()}
        vars(self).update(dict.fromkeys(_FIELDS), **arrays, fs=_rate(fs), axes=axes)

    @classmethod
    @entry
    def fit(
        cls,
        x: ArrayLike,
        y: ArrayLike | None = None,
        *,
        order: int | None = None,
        x_rank: int | None = None,
        y_rank: int | None = None,
        fs: float = 1.0,
        dtype: DTypeLike | None = None,
    ) -> "StateSpace":
        """A vector autoregression of z = [y, x] with an intercept, by least squares.

        Order 1 is the linear inverse model. The state is z and its past, less their means. A fit
        that is unstable is an error, and one that may be of nonstationary series gets a
        `StationarityWarning`.

        Parameters
        ----------
        x, y
            Real series of shape (..., times, variables), at even steps and with no gaps.
        order
            How many past steps predict the next. By default an information criterion chooses
            one for the whole batch, which it cannot do under `jit` or `vmap`.
        x_rank, y_rank
            How many principal components of each block to model. By default it is all the
            variables, if there are at most 100 and ten times for each. Otherwise a block keeps
            one for every 40 times, from 3 to 30.
        """
        blocks = autoregression.checked(x, y, x_rank, y_rank)
        depth, rate = np.arange(blocks[1].table.shape[-2]), _rate(fs)
        found, z = autoregression.fit(blocks, depth, order, checks.working_type(dtype).name)
        model = fitted_model(found, blocks[0].rank or blocks[0].table.shape[-1], rate)
        return nan_unless(stationarity.review(model, z, depth), model)

    @property
    def batch_shape(self) -> Shape:
        return self.transition.shape[:-2]

    @entry
    def moments(self) -> Moments:
        """The stationary covariances."""
        return self._stationary(dynamics.moments)

    @entry
    def spectrum(self, frequencies: ArrayLike, fs: ArrayLike | None = None) -> Moments:
        """Cross-spectral densities, with batch shape (*models, *frequencies).

        `fs` is the steps per unit time, by default the model's own. Frequencies are in cycles per
        that unit. Densities are one-sided: their real parts integrate to the covariance over
        [0, fs / 2].
        """
        frequencies = checks.numbers("frequencies", frequencies, real=True)
        if frequencies.size == 0:
            raise ValueError("frequencies is empty. Pass at least one.")
        rate = checks.single("fs", checks.positive("fs", self.fs if fs is None else fs))
        rate = rate.astype(float)
        slack = 1 + 4 * checks.rounding(frequencies.dtype)
        valid = (xp.abs(frequencies) <= slack * rate / 2) & (rate > 0)
        if (index := checks.first_failure(valid)) is not None:
            raise ValueError(
                f"frequencies has {np.asarray(checks.known(frequencies))[index]:g}, which passes "
                f"the Nyquist frequency, {checks.known(rate):g} / 2. If it is not in cycles per "
                "step, pass the steps per unit time as fs=."
            )
        entries = math.prod(self.transition.shape)
        self._require_room(2 * frequencies.size * self._n_sources)
        return self._stationary(
            dynamics.spectrum, frequencies, rate, valid, static=(max(1, SOLVE_ENTRIES // entries),)
        )

    @entry
    def autocovariance(self, lags: ArrayLike) -> Array:
        """E[z[t] z[t − lag]ᴴ] for z = [y, x], of shape (*models, *lags, variables, variables)."""
        lags = checks.numbers("lags", lags)
        if not jnp.issubdtype(lags.dtype, jnp.integer):
            raise ValueError(
                f"lags has type {lags.dtype}. Pass whole numbers of steps, as integers."
            )
        self._require_room(lags.size * self._n_observed)
        values = checks.known(lags)
        bits = jnp.iinfo(lags.dtype).bits
        if values is not None:
            bits = int(np.abs(values.astype(int)).max(initial=1)).bit_length()
        return self._stationary(dynamics.autocovariance, lags, static=(bits,))

    @compiled_if(_is_long)
    def simulate(
        self, key: Array, n_steps: int, initial_state: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Draw x and y, each of shape (*models, n_steps, variables).

        The first row observes `initial_state`, by default a draw from the stationary
        distribution. All models in a batch get the same noise, so that they differ by their
        parameters alone.
        """
        n_steps = checks.count("n_steps", n_steps)
        key = checks.single("key", checks.random_key(key))
        self._require_room(n_steps)
        if initial_state is None:
            return self._stationary(dynamics.simulate_stationary, key, static=(n_steps,))
        state = checks.numbers(
            "initial_state", initial_state, real=not xp.iscomplexobj(self.transition)
        )
        states = self.transition.shape[-1]
        if state.shape[-1:] != (states,):
            raise ValueError(f"initial_state has shape {state.shape}. Pass all {states} states.")
        batch = checks.common_batch(
            {"the model": self.batch_shape, "initial_state": state.shape[:-1]}
        )
        self._require_room(n_steps * math.prod(batch) // math.prod(self.batch_shape))
        return _simulate_from(self, key, state, n_steps)

    @entry
    def log_likelihood(self, x: ArrayLike, y: ArrayLike | None = None) -> Array:
        """The exact log density of a record that starts from the stationary distribution.

        x and y have shape (..., times, variables), and their batch axes broadcast against the
        models'. Values that are NaN or masked are passed over.
        """
        series = filtering.Record.checked(self, x, y)
        if any(dynamics.reductions(self)):
            raise ValueError(
                "The data have no density under a model of their leading components alone. Fit "
                "with x_rank= and y_rank= as large as the blocks, or to the components themselves."
            )
        found, verdict = filtering.log_likelihood(self, series, series.has_gaps)
        self._require_stable(verdict.is_stable)
        checks.require(
            verdict.has_density,
            "The data have no density, since the model's noise is singular: some combination of "
            "the observations follows exactly from their past",
            "Add x_noise_std= and y_noise_std=, or leave out variables that repeat others.",
        )
        return found

    @entry
    def forecast(
        self, x: ArrayLike, y: ArrayLike | None = None, steps: int = 1
    ) -> filtering.ModelForecast:
        """The means and covariances of the next `steps` times, from a record that may have gaps."""
        series, steps = filtering.Record.checked(self, x, y), checks.count("steps", steps)
        self._require_room(2 * steps)
        found, verdict = filtering.forecast(self, series, series.has_gaps, steps)
        self._require_stable(verdict.is_stable)
        return found

    @property
    def _n_observed(self) -> int:
        return self.observe_x.shape[-2] + self.observe_y.shape[-2]

    @property
    def _n_sources(self) -> int:
        """Of noise, in the state and in the observations."""
        stds = self.x_noise_std, self.y_noise_std
        return self.noise_input.shape[-1] + sum(std.shape[-1] for std in stds if std is not None)

    def _require_room(self, count: int) -> None:
        """For this many numbers for each observed variable of each model."""
        size = math.prod(self.batch_shape) * self._n_observed * count * self.transition.itemsize
        memory.require(
            size, "The models' results", "Ask for fewer models, frequencies or steps at a time."
        )

    def _stationary(self, function: Callable[..., T], *args: Any, static: tuple = ()) -> T:
        task = Task(_if_stable, (function, static), (args,))
        result, stable = map_ensemble(task, self, self.batch_shape)
        self._require_stable(stable)
        if self.axes is not None and isinstance(result, Moments):
            result = dataclasses.replace(result, axes=self.axes)
        return result

    def _require_stable(self, stable: Array) -> None:
        checks.require(
            stable,
            "The model is unstable: transition has an eigenvalue of modulus 1 or more, "
            f"or too near 1 for {self.transition.real.dtype}",
            "It has no stationary distribution. Add damping, or simulate from an initial_state.",
        )


_FIELDS = [field.name for field in dataclasses.fields(StateSpace)]


def fitted_model(found: Autoregression, n_y: int, fs: float) -> StateSpace:
    """The first `n_y` of its variables are y's. It may have none, and may be unstable."""
    model, matrices = object.__new__(StateSpace), autoregression.matrices(found, n_y)
    vars(model).update(dict.fromkeys(_FIELDS), **matrices, fs=fs, autoregression=found)
    return model


@program()
def spectrum_if_unstable_too(model: StateSpace, frequencies: Array) -> Moments:
    """A refit to a persistent series may be just unstable, and still has a transfer function."""
    chunk = max(1, SOLVE_ENTRIES // math.prod(model.transition.shape))
    rest = xp.zeros(()), frequencies, xp.asarray(model.fs), xp.ones(frequencies.shape, bool), chunk
    return map_batch(lambda each: dynamics.spectrum(each, *rest), [model], [model.batch_shape])


def _rate(fs: Any) -> float:
    return float(checks.scalar("fs", checks.positive("fs", fs)))


def _for_each_variable(name: str, value: Any, variables: int) -> Array | np.ndarray:
    array = checks.numbers(name, value, real=True)
    if name.endswith("std"):
        checks.require(~(array < 0).any(), f"{name} is negative", "Pass 0 or more.")
    if array.shape[-1:] not in [(), (1,), (variables,)]:
        raise ValueError(
            f"{name} has shape {array.shape}. "
            f"Pass one number, or one for each of the {variables} variables."
        )
    return array


@entry
def _broadcast(array: ArrayLike, dtype: np.dtype, shape: Shape) -> Array:
    return xp.broadcast_to(xp.asarray(array, dtype), shape)


@program(0, 1)
def _if_stable(function: Callable, static: tuple, args: tuple, model: StateSpace) -> tuple:
    def each(model: StateSpace) -> tuple:
        count, stable = doublings(model.transition)
        valid = stable & all_finite(model)
        # Zeros keep a bad model's overflows away from LAPACK.
        result = function(zero_unless(valid, model), count, *args, *static)
        return nan_unless(valid, result), stable

    return map_batch(each, [model], [model.batch_shape])


@program(3)
def _simulate_from(
    model: StateSpace, key: Array, state: Array, n_steps: int
) -> tuple[Array, Array]:
    return map_batch(
        lambda model, state: dynamics.simulate(
            model, key, state.astype(model.transition.dtype), n_steps
        ),
        (model, state),
        (model.batch_shape, state.shape[:-1]),
    )
