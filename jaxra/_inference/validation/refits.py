"""Held-out skill of any method, by fitting it again for each fold."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxra._core.fit import Fit
from jaxra._core.linalg.basics import precise, reciprocal
from jaxra._core.moments import Moments
from jaxra._core.samples import Rows, Sample
from jaxra._inference.validation.errors import squared_departures, squared_errors
from jaxra._inference.validation.folds import Folds


def held_out_gains(
    sample: Sample, folds: Folds, method: Callable[[Moments], Fit], weights: Array | np.ndarray
) -> Array:
    """`explained_y` on held-out rows: what the first 1, 2, … components add to the conditions.

    Each response's errors are multiplied by its entry of `weights`.
    """
    parts = []
    for number in range(folds.size):
        train, test = (Rows(rows.index[number], rows.used[number]) for rows in folds)
        # At the length of the whole sample, a fold reuses the programs of the fit to all of it.
        whole = Rows(*(np.pad(part, (0, max(0, sample.n_rows - len(part)))) for part in train))
        fit = method(Moments(*sample.blocks_of(whole)))
        parts.append(_fold(fit, sample, train, test, weights))
    return _pool(parts)


@jax.jit
@precise
def _fold(fit: Fit, sample: Sample, train: Rows, test: Rows, weights: Array) -> tuple[Array, Array]:
    errors = squared_errors(fit, sample, test) @ weights**2
    return errors[0] - errors[1:], squared_departures(sample, train, test) @ weights**2


@jax.jit
def _pool(parts: list[tuple[Array, Array]]) -> Array:
    gains, departures = (jnp.stack(each).sum(0) for each in zip(*parts, strict=True))
    return gains * reciprocal(departures)
