"""Refitting an autoregression to records like its own: simulations of it, or surrogates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxra._batching.chunks import Chunks, chunk_length
from jaxra._core import checks
from jaxra._core.moments import Moments
from jaxra._engine import host_entry, ops, program, xp
from jaxra._inference.permutation.frequency import modulated, surrogates
from jaxra._inference.permutation.schemes import Scheme
from jaxra._linalg.basics import outside
from jaxra._sources import autoregression, dynamics
from jaxra._sources.autoregression import Autoregression
from jaxra._sources.lyapunov import doublings
from jaxra._sources.state_space import StateSpace, fitted_model, spectrum_if_unstable_too


class Refitting(NamedTuple):
    """Each new fit keeps the reductions of this one, and gives a `statistic`."""

    fitted: Autoregression
    order: int
    n_y: int  # of its variables
    depth: np.ndarray
    frequencies: np.ndarray
    fs: float
    statistic: Callable[[Moments], Any]

    @host_entry
    def simulations(self, key: Array, total: int, **options: Any) -> Any:
        """The parametric bootstrap."""
        return self._map(_simulator(self.fitted, key, total, len(self.depth)), total, **options)

    @host_entry
    def without_link(
        self, z: Array, removed: Array, scheme: str, key: Array, total: int, **options: Any
    ) -> Any:
        """x as it is, beside surrogates of y. Unlike simulations, they need no right model.

        Each loses its part along the orthonormal columns that were `removed` from z.
        """
        rearranger = Scheme(scheme, checks.single("key", checks.random_key(key)))
        runs = xp.split(z[:, : self.n_y], np.flatnonzero(self.depth == 0)[1:])
        # A ramp would add power at the lowest frequencies, which a model spreads to all the others.
        parts, shapes = modulated(runs, False), tuple(run.shape for run in runs)

        def record(number: Array) -> Array:
            y = xp.concatenate(surrogates(rearranger, number, parts, shapes))
            return xp.concatenate([outside(removed, y, passes=1), z[:, self.n_y :]], axis=1)

        return self._map(ops.vmap(record), total, **options)

    @host_entry
    def observed(self, z: Array) -> Any:
        return self._map(lambda _: z[None], 1, progress=False)[0]

    def _map(
        self,
        records: Callable[[Any], Array],
        total: int,
        chunk_size: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        fitted, width = self.fitted, len(self.fitted.intercept)
        rows, dtype = autoregression.windows(self.depth, self.order), fitted.intercept.dtype
        rounding = np.full(width, checks.rounding(dtype))

        def some(chosen: Any, size: int) -> Any:
            found = autoregression.least_squares(
                records(chosen), rounding, rows, dtype.name, *fitted.reductions
            )
            spectrum = spectrum_if_unstable_too(
                fitted_model(found, self.n_y, self.fs), self.frequencies
            )
            return chunks.done(self.statistic(spectrum), size)

        states = width * rows.shape[1]
        observed = sum(len(each.mean) for each in fitted.reductions if each)
        numbers = len(rows) * states + len(self.frequencies) * width * (states + observed)
        with Chunks(fitted, total, "refit", progress) as chunks:
            return chunks.map(some, total, chunk_length(chunk_size, 16 * numbers))


@host_entry
def simulated_records(fitted: Autoregression, key: Array, count: int, n_steps: int) -> Array:
    return _simulator(fitted, key, count, n_steps)(np.arange(count))


def _simulator(fitted: Autoregression, key: Array, count: int, n_steps: int) -> Callable:
    """From the numbers of some of the records to those records of z."""
    keys = ops.random.split(checks.single("key", checks.random_key(key)), count)
    model = fitted_model(fitted.in_components(), 0, 1.0)
    return lambda chosen: _simulated(model, keys[chosen], n_steps)


@program(2)
def _simulated(model: StateSpace, keys: Array, n_steps: int) -> Array:
    count = doublings(model.transition)[0]
    return ops.vmap(lambda key: dynamics.simulate_stationary(model, count, key, n_steps)[0])(keys)
