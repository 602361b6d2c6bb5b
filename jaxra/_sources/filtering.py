"""What a record says under one stable model: its likelihood, and what comes next."""

import math
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._core.tables import (
    require_even_steps,
    require_same_rows,
    require_samples_down_rows,
    shaped_as_table,
)
from jaxra._engine import compiled_if, entry, memory, ops, program, xp
from jaxra._engine.trees import all_finite, describe, map_batch, nan_unless, record
from jaxra._linalg import tolerances
from jaxra._linalg.basics import norm, reciprocal, root
from jaxra._linalg.derivatives import zero_unless
from jaxra._sources import dynamics, kalman
from jaxra._sources.dynamics import LinearSystem
from jaxra._sources.lyapunov import doubled, doublings

COMPILED_STEPS = 2**13  # Python takes as long to filter this many as compiling the filter does.
ANY_ANGLE = 1.1  # radians a step. A model has full rank at almost all frequencies, or at none.


@record
class ModelForecast:
    """The result of `StateSpace.forecast`. Its first row is the step after the record's last.

    Attributes
    ----------
    x, y
        The means, each of shape (..., steps, variables).
    x_std, y_std
        The standard deviations of their errors, if the model is right.
    """

    x: Array
    y: Array
    x_std: Array
    y_std: Array
    _state_covariance: Array  # (..., steps, states, states)
    _observe: Array
    _own_variance: Array  # of each variable, beside what the state gives it

    @property
    @entry
    def mean(self) -> Array:
        """Of z = [y, x], with shape (..., steps, variables)."""
        return xp.concatenate([self.y, self.x], axis=-1)

    @property
    @entry
    @program()
    def covariance(self) -> Array:
        """Of z's errors at each step, with shape (..., steps, variables, variables)."""
        observe, width = self._observe[..., None, :, :], self._observe.shape[-2]
        size = math.prod(self.x.shape[:-1]) * width**2 * observe.itemsize
        memory.require(size, "The forecast's covariance", "See x_std and y_std.")
        own = xp.broadcast_to(xp.eye(width, dtype=observe.dtype), (*observe.shape[:-1], width))
        return (
            observe @ self._state_covariance @ observe.mT
            + own * self._own_variance[..., None, None, :]
        )

    def __repr__(self) -> str:
        return describe(self, "y y_std")


class Record(NamedTuple):
    """Series in which NaN is a missing value."""

    y: Any
    x: Any

    @classmethod
    def checked(cls, model: LinearSystem, x: Any, y: Any) -> "Record":
        if xp.iscomplexobj(model.transition):
            raise ValueError("Likelihoods and forecasts need a real model, but this is complex.")
        widths = {"y": model.observe_y.shape[-2], "x": model.observe_x.shape[-2]}
        passed = {name: value for name, value in [("x", x), ("y", y)] if value is not None}
        if (y is None) == bool(widths["y"]) or x is None:
            wanted = "x and y" if widths["y"] else "x alone"
            raise ValueError(
                f"The model observes {wanted}. Pass that, with NaN for what is unknown."
            )
        tables = {name: _with_gaps(name, value, widths[name]) for name, value in passed.items()}
        require_same_rows(tables, passed)
        batches = {name: table.shape[:-2] for name, table in tables.items()}
        checks.common_batch({"the model": model.transition.shape[:-2]} | batches)
        for name, reduction in zip("yx", dynamics.reductions(model), strict=True):
            if reduction is not None:
                gaps = xp.isnan(tables[name])
                checks.require(
                    (gaps.any(-1) == gaps.all(-1)).all(-1),
                    f"The model knows {name} by its leading components, but a row of {name} is "
                    "partly missing",
                    "Fill the row, or set all of it to NaN.",
                )
        # They stay on the host, so that even under jit it is known whether they have gaps.
        return cls(tables.get("y", tables["x"][..., :0]), tables["x"])

    @property
    def has_gaps(self) -> bool | None:
        """None if the values are traced."""
        values: Any = [checks.known(table) for table in self]
        return None if any(v is None for v in values) else any(np.isnan(v).any() for v in values)

    @property
    def batches(self) -> list[tuple[int, ...]]:
        return [table.shape[:-2] for table in self]


def _with_gaps(name: str, value: Any, width: int) -> Array | np.ndarray:
    require_samples_down_rows(name, value)
    table = shaped_as_table(name, checks.numbers_or_gaps(name, value))
    require_even_steps(name, value, "Put in rows of NaN for the missing times.")
    if table.shape[-1] != width:
        raise ValueError(
            f"{name} has {table.shape[-1]} columns, but the model observes {width}. Pass a "
            f"series of shape (samples, {width}); a 1-D array is one column."
        )
    return table


class Verdict(NamedTuple):
    is_stable: Array
    has_density: Array


def _is_long(_: LinearSystem, series: Record, has_gaps: bool | None, *__: int) -> bool:
    return bool(has_gaps) and series.x.shape[-2] >= COMPILED_STEPS


@compiled_if(_is_long)
@program(2)
def log_likelihood(
    model: LinearSystem, series: Record, has_gaps: bool | None
) -> tuple[Array, Verdict]:
    def each(model: LinearSystem, filtered: _Filtered) -> Array:
        constant = filtered.n_values.astype(model.transition.dtype) * math.log(2 * math.pi) / 2
        return nan_unless(filtered.verdict.has_density, filtered.known.log_density[0] - constant)

    return _over_batch(each, model, series, has_gaps)


@compiled_if(_is_long)
@program(2, 3)
def forecast(
    model: LinearSystem, series: Record, has_gaps: bool | None, steps: int
) -> tuple[ModelForecast, Verdict]:
    def each(model: LinearSystem, filtered: _Filtered) -> ModelForecast:
        a, forcing = model.transition, model.noise_input @ model.noise_input.T
        observe = xp.concatenate([model.observe_y, model.observe_x])
        own = dynamics.noise_std(model) ** 2 + dynamics.left_out(model)

        def ahead(state: tuple[Array, Array], _: Array) -> tuple[tuple, tuple]:
            mean, covariance = a @ state[0], a @ state[1] @ a.T + forcing
            variance = xp.maximum((observe @ covariance * observe).sum(1), 0) + own
            return (mean, covariance), (observe @ mean + dynamics.mean(model), variance, covariance)

        now = filtered.known.mean[:, 0], filtered.known.covariance
        means, variances, covariances = ops.scan(ahead, now, xp.arange(steps))[1]
        (y, x), (y_std, x_std) = (
            xp.split(part, [len(model.observe_y)], axis=1) for part in (means, root(variances))
        )
        return ModelForecast(x, y, x_std, y_std, covariances, observe, own)

    return _over_batch(each, model, series, has_gaps)


class _Filtered(NamedTuple):
    known: kalman.Stretch
    n_values: Array
    verdict: Verdict


def _over_batch(
    function: Any, model: LinearSystem, series: Record, has_gaps: bool | None
) -> tuple[Any, Verdict]:
    def by(method: Any) -> tuple[Any, Verdict]:
        def each(model: LinearSystem, *tables: Array) -> tuple[Any, Verdict]:
            count, stable = doublings(model.transition)
            valid = stable & all_finite(model) & (dynamics.noise_std(model) >= 0).all()
            model = zero_unless(valid, model)  # That keeps overflows away from LAPACK.
            system, data = _as_observed(model, Record(*tables))
            seen = ~xp.isnan(data)
            system, has_density = _regular(system, seen.any(0))
            start = kalman.Stretch.before(*doubled(model.transition, model.noise_input, count))
            verdict = Verdict(stable, has_density)
            found = function(model, _Filtered(method(system, start, data), seen.sum(), verdict))
            return nan_unless(valid, found), verdict

        return map_batch(each, (model, *series), (model.transition.shape[:-2], *series.batches))

    if has_gaps is None:
        gaps = xp.isnan(series.x).any() | xp.isnan(series.y).any()
        return ops.cond(gaps, lambda: by(kalman.by_steps), lambda: by(kalman.by_doubling))
    return by(kalman.by_steps if has_gaps else kalman.by_doubling)


def _as_observed(model: LinearSystem, series: Record) -> tuple[kalman.System, Array]:
    """Less the means. A block that was reduced is observed by its components, without noise."""
    n_y, dtype = len(model.observe_y), model.transition.dtype
    means, stds = (xp.split(each(model), [n_y]) for each in (dynamics.mean, dynamics.noise_std))
    blocks = zip(
        (model.observe_y, model.observe_x),
        stds,
        series,
        means,
        dynamics.reductions(model),
        strict=True,
    )
    parts = []
    for observe, std, table, mean, reduction in blocks:
        table = (table - mean[None, :]).astype(dtype)
        if reduction is not None:
            weights, seen = reduction.weights, ~xp.isnan(table[:, :1])
            observe, std = weights.T @ observe, std[: weights.shape[1]]
            table = xp.where(seen, xp.where(seen, table, 0) @ weights, xp.nan)
        parts.append((observe, std, table.T))
    observe, std, data = map(xp.concatenate, zip(*parts, strict=True))
    return kalman.System(model.transition, model.noise_input, observe, std), data.T


def _regular(system: kalman.System, is_seen: Array) -> tuple[kalman.System, Array]:
    """With a trace of noise where the filter would divide by zero, and whether there is a density.

    Doubling conditions on the state one step back. That may fix some observations exactly, even
    where their own past does not.
    """
    a, inputs, observe, std = ops.stop_gradient(system)
    turned = xp.eye(len(a), dtype=a.dtype) - complex(np.exp(1j * ANY_ANGLE)) * a
    response = observe @ xp.linalg.solve(turned, inputs.astype(turned.dtype))
    sizes = xp.hypot(norm(response, 1), std)

    def weakest(response: Array) -> Array:
        rows = xp.concatenate([response, xp.diag(std)], axis=1) * reciprocal(sizes)[:, None]
        unseen = xp.diag(~is_seen).astype(a.dtype)
        return ops.svdvals(xp.concatenate([rows, unseen], axis=1))[-1]

    least = weakest(response)
    has_density, trace = least > tolerances.IN_SPAN(a), tolerances.TRACE_OF_NOISE(a) * least
    trace = xp.where(weakest(observe @ inputs) < trace, trace, 0)
    floor = xp.where(has_density, trace, tolerances.SINGULAR_ROOT(a)) * xp.where(sizes, sizes, 1)
    raised = root(system.noise_std**2 + floor**2)
    return system._replace(noise_std=xp.where(floor > 0, raised, system.noise_std)), has_density
