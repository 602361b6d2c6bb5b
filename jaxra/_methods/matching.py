"""Pairing the components of one fit with those of another."""

import jax.numpy as jnp
from jax import Array
from optax.assignment import hungarian_algorithm


def best_order(likeness: Array) -> Array:
    """The column for each row of a square matrix that makes the total likeness largest."""
    # Where nothing else decides, a component stays in its place. NaN would never end the search.
    cost = -jnp.nan_to_num(likeness) - 1e-5 * jnp.eye(len(likeness))
    rows, columns = hungarian_algorithm(cost)
    return columns[jnp.argsort(rows)]
