"""CR-PLS for every batch element and every α."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxra._batching.chunks import CHUNK_BYTES, Chunks
from jaxra._core import checks
from jaxra._core.linalg.basics import precise
from jaxra._core.moments import Moments, responses
from jaxra._core.trees import Shape, record
from jaxra._methods.penalty import penalty_root
from jaxra._methods.problem import Prepared, Problem, Variant

_FIELDS = ("eigenvalues", "explained_x", "explained_y", "correlations")
_SCALAR_FIELDS = ("rank", "x_rank", "stability_ratio")


@record
class Sweep:
    """The fields of `Fit` that do not grow with the number of variables.

    Attributes
    ----------
    eigenvalues, explained_x, explained_y, correlations
        Of shape (*batch, alphas, components).
    rank, x_rank, stability_ratio
        Of shape (*batch, alphas).
    alphas, frequencies
        The values swept, and the moments' frequencies if they have any.
    """

    eigenvalues: Array
    explained_x: Array
    explained_y: Array
    correlations: Array
    rank: Array
    x_rank: Array
    stability_ratio: Array
    alphas: Array
    frequencies: Array | None


def sweep(
    moments: Moments,
    n_components: int,
    *,
    alphas: ArrayLike,
    variant: Variant = "svd",
    relative: bool = False,
    penalty: ArrayLike | None = None,
    chunk_size: int | None = None,
    progress: bool | None = None,
) -> Sweep:
    """Fit `crpls` at each α to each batch element, which is decomposed only once.

    The batch may hold frequencies, model parameters or both. Where an estimated spectrum has too
    few segments for RDA, the results at α = 0 are NaN.

    Parameters
    ----------
    alphas
        A 1-D array of values from 0 to 1.
    variant, relative, penalty
        As in `crpls`.
    chunk_size
        How many fits to run at once, which bounds the memory. The default follows their size.
    progress
        Whether to show a progress bar. By default a terminal gets one after a second.
    """
    problem = Problem.checked("sweep", moments, n_components, variant, relative)
    alphas = checks.fraction("alphas", alphas).astype(float)
    if alphas.ndim != 1:
        raise ValueError(f"alphas has shape {alphas.shape}. Pass a 1-D array.")
    metric = penalty_root(penalty, moments)
    batch = checks.common_batch(
        {"moments": moments.batch_shape, "penalty": () if metric is None else metric.shape[:-2]}
    )
    elements, n_alphas = math.prod(batch), len(alphas)

    element_bytes, fit_bytes = _working_bytes(moments, problem)
    if chunk_size is None:
        n_fits = max(1, CHUNK_BYTES // fit_bytes)
        n_elements = max(1, CHUNK_BYTES // (element_bytes + n_alphas * fit_bytes))
    else:
        n_fits = checks.count("chunk_size", chunk_size)
        n_elements = max(1, n_fits // n_alphas)

    with Chunks((moments, metric, alphas), elements * n_alphas, "fit", progress) as chunks:

        def over_alphas(indices: Array, size: int) -> dict[str, Array]:
            chunk = _take(moments, metric, indices, batch) if batch else (moments, metric)
            prepared = Prepared.of(*chunk)

            def fit(chosen: Array, n_chosen: int) -> dict[str, Array]:
                return chunks.done(_fit(problem, prepared, alphas, chosen), size * n_chosen)

            return chunks.map(fit, n_alphas, n_fits, axis=1 if batch else 0)

        fields = chunks.map(over_alphas, elements, n_elements)
    if batch:
        fields = {name: value.reshape(batch + value.shape[1:]) for name, value in fields.items()}
    return Sweep(**fields, alphas=jnp.asarray(alphas), frequencies=moments.frequencies)


def _working_bytes(moments: Moments, problem: Problem) -> tuple[int, int]:
    """Roughly the memory that decomposing one element takes, and that each of its fits adds."""
    n_x, columns = moments.x.factor.shape[-2:]
    n_y = responses(moments, "sweep").n_variables
    axes = min(n_x, columns) + min(n_y, columns)
    element = 4 * (n_x + n_y) * columns
    fit = axes**2 + 2 * (n_x + n_y + columns) * problem.n_components
    if problem.variant != "svd":
        fit += (problem.n_components + 4) * min(n_y, columns) * (axes + columns)
    return element * moments.x.factor.itemsize, fit * moments.x.factor.itemsize


@functools.partial(jax.jit, static_argnums=3)
def _take(
    moments: Moments, metric: Array | None, indices: Array, batch: Shape
) -> tuple[Moments, Array | None]:
    """Elements of the flattened batch, without broadcasting all of it first."""

    def take(leaf: Array, own_batch: Shape) -> Array:
        size = math.prod(own_batch)
        positions = jnp.broadcast_to(jnp.arange(size).reshape(own_batch), batch).ravel()
        return leaf.reshape(size, *leaf.shape[len(own_batch) :])[positions[indices]]

    return (
        jax.tree.map(lambda leaf: take(leaf, moments.batch_shape), moments),
        None if metric is None else take(metric, metric.shape[:-2]),
    )


@functools.partial(jax.jit, static_argnums=0)
@precise
def _fit(problem: Problem, prepared: Prepared, alphas: Array, chosen: Array) -> dict[str, Array]:
    def over_alphas(prepared: Prepared) -> dict[str, Array]:
        fit = jax.vmap(problem.fit, (None, 0))(prepared, alphas[chosen])
        return {name: getattr(fit, name) for name in _FIELDS + _SCALAR_FIELDS}

    return prepared.map(over_alphas)
