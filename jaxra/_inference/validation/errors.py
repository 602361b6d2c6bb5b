"""A fit's errors on rows that it has not seen."""

import jax.numpy as jnp
from jax import Array

from jaxra._core.fit import Fit
from jaxra._core.linalg.basics import abs2, adjoint, pad_columns
from jaxra._core.samples import Rows, Sample


def _chosen(sample: Sample, name: str, rows: Rows) -> Array:
    """With no y, x stands in for it, as in `pca`."""
    table = sample.tables.get(name, sample.tables["x"][:, : None if name == "y" else 0])
    return table[rows.index].astype(jnp.promote_types(table.dtype, sample.dtype))


def squared_errors(fit: Fit, sample: Sample, rows: Rows) -> Array:
    """Summed over the rows, for each y variable, with 0, 1, 2, … components on the first axis."""
    x, y, given = (_chosen(sample, name, rows) for name in ("x", "y", "given"))
    x, y = (
        jnp.where(rows.used[:, None], table - frame.baseline(given), 0).astype(sample.dtype)
        for table, frame in [(x, fit._x_frame), (y, fit._y_frame)]
    )
    scores = x / fit._x_frame.scale[None, :] @ fit._basis.conj()
    loadings = fit._loadings * fit._y_frame.scale[:, None]
    # Each component adds its score times its loadings, so the errors follow from small products.
    gram = adjoint(scores) @ scores
    left = y.T @ scores.conj() - loadings @ (jnp.tril(gram) - jnp.diag(jnp.diag(gram)) / 2).T
    gains = pad_columns(2 * (loadings.conj() * left).real, len(fit.eigenvalues))
    gained = jnp.cumsum(jnp.pad(gains.T, [(1, 0), (0, 0)]), axis=0)
    return jnp.maximum(abs2(y).sum(0)[None, :] - gained, 0)


def squared_departures(sample: Sample, train: Rows, test: Rows) -> Array:
    """Of each y variable from its training mean, summed over the test rows."""
    known, new = _chosen(sample, "y", train), _chosen(sample, "y", test)
    for _ in range(2):  # The second pass removes the first one's error.
        mean = known.mean(0, where=train.used[:, None], keepdims=True)
        known, new = known - mean, new - mean
    return abs2(new.astype(sample.dtype)).sum(0, where=test.used[:, None])


def skill(errors: Array, departures: Array) -> Array:
    """1 − errors / departures, or zero if there was nothing to predict."""
    errors, departures = jnp.broadcast_arrays(errors, departures)
    return jnp.where(departures == 0, 0, 1 - errors / jnp.where(departures == 0, 1, departures))
