"""CR-PLS for every batch element and every α."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._batching import stacked
from jaxra._batching.chunks import Chunks
from jaxra._batching.tiling import Tiling, checked_alphas, working_bytes
from jaxra._core import checks
from jaxra._core.axes import BatchAxes
from jaxra._core.moments import Moments, compacted, responses
from jaxra._engine import compiled_if, entry, memory, ops, program, xp
from jaxra._engine.devices import Task
from jaxra._engine.trees import Shape, is_transformed, record
from jaxra._extras import xr
from jaxra._methods.problem import Problem, require_range
from jaxra._methods.ridge import penalty_root
from jaxra._methods.solver import Solver, Variant

ROOM_FOR_GRADIENTS = 6  # A chunk's backward pass takes about this many times the memory.
COMPILED_FITS = 2**15  # Sweeps of tiny problems are three times as fast once compiled.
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
    axes: BatchAxes | None = None

    def to_xarray(self) -> Any:
        """A Dataset along "frequency", "alpha", "component" and the parameters' own dimensions.

        Batch axes that have no names are "batch_0" and so on.
        """
        *batch, _, count = self.eigenvalues.shape
        dims: list[Any] = [f"batch_{k}" for k in range(len(batch))]
        coords: dict[Any, Any] = {
            "alpha": np.asarray(self.alphas),
            "component": np.arange(1, count + 1),
        }
        if self.frequencies is not None and batch:
            frequencies = np.broadcast_to(self.frequencies, batch).reshape(-1, batch[-1])
            if (frequencies == frequencies[0]).all():
                dims[-1], coords["frequency"] = "frequency", frequencies[0]
        if (axes := self.axes) and [*map(len, axes.labels)] == batch[
            : len(batch) - ("frequency" in coords)
        ]:
            if taken := [name for name in axes.names if name in coords]:
                raise ValueError(
                    f"A parameter has the dimension {taken[0]!r}, as results do. Rename it."
                )
            dims[: len(axes.names)] = axes.names
            coords = coords | dict(zip(axes.names, map(list, axes.labels), strict=True))
        fields = {name: np.array(getattr(self, name)) for name in _FIELDS + _SCALAR_FIELDS}
        dims = [*dims, "alpha", "component"]
        return xr.Dataset({name: (dims[: a.ndim], a) for name, a in fields.items()}, coords)


@entry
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
    solver = Solver.checked("sweep", moments, n_components, variant, relative)
    alphas = checked_alphas(alphas)
    metric = penalty_root(penalty, moments)
    batch = checks.common_batch(
        {"moments": moments.batch_shape, "penalty": () if metric is None else metric.shape[:-2]}
    )
    axes = moments.axes if batch == moments.batch_shape else None
    fields = _swept(solver, compacted(moments), metric, alphas, batch, chunk_size, progress)
    if batch:
        fields = {name: value.reshape(batch + value.shape[1:]) for name, value in fields.items()}
    # NaN is also how a sweep marks RDA on too few segments.
    failed = (fields["rank"] < 0) & xp.broadcast_to(
        (alphas > 0) | (moments.estimation is None), fields["rank"].shape
    )
    require_range(failed.any(-1), moments.x, responses(moments, "sweep"))
    return Sweep(**fields, alphas=xp.asarray(alphas), frequencies=moments.frequencies, axes=axes)


def _is_large(
    solver: Solver, moments: Moments, metric: Array | None, alphas: Array, batch: Shape, *_: Any
) -> bool:
    """Larger problems spend their time in LAPACK, which compiling does not speed up."""
    is_tiny = stacked.suits(solver, moments.x, moments.y, metric)
    return is_tiny and math.prod(batch) * len(alphas) >= COMPILED_FITS


@compiled_if(_is_large)
def _swept(
    solver: Solver,
    moments: Moments,
    metric: Array | None,
    alphas: Array | np.ndarray,
    batch: Shape,
    chunk_size: int | None,
    progress: bool | None,
) -> dict[str, Array]:
    x, y = moments.x, responses(moments, "sweep")
    estimate = stacked.working_bytes if stacked.suits(solver, x, y, metric) else working_bytes
    element, fit_bytes = estimate(x, y, solver)
    room = ROOM_FOR_GRADIENTS if is_transformed((moments, metric, alphas)) else 1
    tiling = Tiling.of(
        math.prod(batch), len(alphas), (room * element, room * fit_bytes), chunk_size
    )
    each = (len(_FIELDS) * solver.n_components + 2) * moments.x.variance.itemsize
    memory.require(tiling.size * each, f"{tiling.size:,} fits", "Sweep fewer at a time.")

    with Chunks((moments, metric, alphas), tiling.size, "fit", progress) as chunks:
        prepare, fit = (
            Task(_prepare, (batch,), (moments, metric)),
            Task(_fit, (solver,), (alphas,)),
        )
        return tiling.map(chunks, prepare, fit, axis=1 if batch else 0)


def _prepare(batch: Shape, moments: Moments, metric: Array | None, indices: Array) -> Problem:
    return Problem.of(*(_take(moments, metric, indices, batch) if batch else (moments, metric)))


@program(3)
def _take(
    moments: Moments, metric: Array | None, indices: Array, batch: Shape
) -> tuple[Moments, Array | None]:
    """Elements of the flattened batch, without broadcasting all of it first."""

    def take(leaf: Array, own_batch: Shape) -> Array:
        size = math.prod(own_batch)
        positions = xp.broadcast_to(xp.arange(size).reshape(own_batch), batch).ravel()
        return leaf.reshape(size, *leaf.shape[len(own_batch) :])[positions[indices]]

    return (
        jax.tree.map(lambda leaf: take(leaf, moments.batch_shape), moments),
        None if metric is None else take(metric, metric.shape[:-2]),
    )


@program(0)
def _fit(solver: Solver, alphas: Array, problem: Problem, chosen: Array) -> dict[str, Array]:
    if stacked.suits(solver, problem.x, problem.y, problem.metric):
        return stacked.sweep_fields(solver, problem, alphas[chosen])

    def over_alphas(problem: Problem) -> dict[str, Array]:
        fit = ops.vmap(solver.fit, (None, 0))(problem, alphas[chosen])
        return {name: getattr(fit, name) for name in _FIELDS + _SCALAR_FIELDS}

    return problem.map(over_alphas)
