"""The parametric bootstrap of an autoregression: simulate it, refit it, and take its spectrum."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxra._batching.chunks import Chunks, chunk_length
from jaxra._core import checks
from jaxra._core.moments import Moments
from jaxra._engine import host_entry, ops, program, xp
from jaxra._sources import autoregression, dynamics
from jaxra._sources.autoregression import Autoregression
from jaxra._sources.lyapunov import doublings
from jaxra._sources.state_space import StateSpace, fitted_model, spectrum_if_unstable_too


class Simulation(NamedTuple):
    """Records like the one that `fitted` came from, whose reductions every new fit keeps."""

    fitted: Autoregression
    n_y: int  # of its variables
    depth: np.ndarray
    frequencies: np.ndarray
    fs: float

    @host_entry
    def run(
        self,
        sources: list[Autoregression],
        statistic: Callable[[Moments], Any],
        key: Array,
        total: int,
        chunk_size: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """The statistic of each new spectrum. The `sources` are independent, and side by side."""
        keys = ops.random.split(checks.single("key", checks.random_key(key)), total)
        models = [fitted_model(source.in_components(), 0, 1.0) for source in sources]
        rows = autoregression.windows(self.depth, self.fitted.order)
        rounding = np.full(len(self.fitted.intercept), checks.rounding(self.fitted.intercept.dtype))

        def some(chosen: Any, size: int) -> Any:
            z = _simulated(models, keys[chosen], len(self.depth))
            found = autoregression.least_squares(
                z, rounding, rows, z.dtype.name, *self.fitted.reductions
            )
            model = fitted_model(found, self.n_y, self.fs)
            return chunks.done(statistic(spectrum_if_unstable_too(model, self.frequencies)), size)

        with Chunks((self.fitted, keys), total, "simulation", progress) as chunks:
            return chunks.map(some, total, chunk_length(chunk_size, self._bytes))

    @property
    def _bytes(self) -> int:
        """About what one simulation takes."""
        width = len(self.fitted.intercept)
        states = width * (self.fitted.order + 1)
        observed = sum(len(each.mean) for each in self.fitted.reductions if each)
        return 16 * (len(self.depth) * states + len(self.frequencies) * width * (states + observed))


@program(2)
def _simulated(models: list[StateSpace], keys: Array, n_steps: int) -> Array:
    def each(key: Array) -> Array:
        own = zip(models, counts, ops.random.split(key, len(models)), strict=True)
        return xp.concatenate([dynamics.simulate_stationary(*one, n_steps)[0] for one in own], 1)

    counts, stable = zip(*(doublings(model.transition) for model in models), strict=True)
    return xp.where(xp.stack(stable).all(), ops.vmap(each)(keys), xp.nan)
