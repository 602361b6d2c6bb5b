"""Drawing rows or blocks, and refitting a method to them."""

import dataclasses
import inspect
import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxra._batching.chunks import Chunks, chunk_length
from jaxra._core import checks
from jaxra._core.fit import Fit, Predictor
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations, Rows
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.devices import Task
from jaxra._engine.trees import is_traced
from jaxra._inference.bootstrap.summary import (
    Bootstrap,
    Refit,
    Sums,
    Trust,
    compare,
    n_coefficients,
    summarize,
)
from jaxra._inference.dependence import rows_by_group
from jaxra._methods.catalogue import METHODS, Method

Patterns = Callable[[Fit], tuple[Array, Array]]  # x's and y's, in the units to report them in
OWN_PATTERNS: Patterns = operator.attrgetter("x_patterns", "y_patterns")


@entry
def bootstrap(
    x: ArrayLike,
    y: ArrayLike | None,
    n_components: int,
    method: str = "rda",
    *,
    key: Array,
    confidence: float = 0.95,
    n_resamples: int = 500,
    block_length: int = 1,
    x_rank: int | None = None,
    y_rank: int | None = None,
    center: bool = True,
    standardize: bool | Literal["x", "y"] = False,
    given: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    sample_weight: ArrayLike | None = None,
    chunk_size: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Bootstrap:
    """Refit a method to resampled rows, and summarise how its results vary.

    Each resample's components are matched to the fit's, in order and in sign, before they are
    summarised. The options not listed are those of `cross_validate`.

    Parameters
    ----------
    method, options
        "rda", "pls", "crpls", "cca", "pca", "sparse_pca" or "varimax", and its own options, such
        as `alpha`.
    block_length
        Resample runs of this many rows, which may wrap round the end. A series needs runs several
        times as long as its memory.
    """
    plain = (name for name, each in METHODS.items() if not (each.adapter or each.of_profiles))
    checks.option("method", method, tuple(plain))
    chosen = METHODS[method]
    try:
        inspect.signature(chosen.function).bind(None, n_components, **options)
    except TypeError as error:
        raise ValueError(f"The options do not suit method={method!r}: {error}.") from None
    observations = Observations.checked(
        x, y, given, center, standardize, dtype, sample_weight=sample_weight
    )
    arrays = {k: v for k, v in options.items() if k in ("alpha", "penalty", "l1") or is_traced(v)}
    arrays = {k: v if v is None else checks.numbers(k, v) for k, v in arrays.items()}
    fixed = tuple((k, _hashable(v)) for k, v in options.items() if k not in arrays)
    counts = _hashable((n_components, x_rank, y_rank))
    return resampled(
        observations,
        Task(_refit, (chosen.function, *counts, fixed), (arrays,)),
        chosen,
        np.arange(observations.n_rows),
        block_length,
        y_rank,
        key=key,
        confidence=confidence,
        n_resamples=n_resamples,
        chunk_size=chunk_size,
        progress=progress,
    )


@entry
def resampled(
    observations: Observations,
    refit: Task,
    method: Method,
    units: np.ndarray,
    block_length: int,
    y_rank: int | None,
    weights: np.ndarray | None = None,
    patterns: Patterns = OWN_PATTERNS,
    *,
    key: Array,
    confidence: float,
    n_resamples: int,
    chunk_size: int | None = None,
    progress: bool | None = None,
) -> Bootstrap:
    """Draw runs of numbered units, each with all its rows. `weights` are for y's errors."""
    if "complex" in observations.dtype:
        raise ValueError("bootstrap takes real tables, but got complex ones.")
    key = checks.single("key", checks.random_key(key))
    level = checks.confidence(confidence)
    total = checks.count("n_resamples", n_resamples)
    length, count = checks.count("block_length", block_length), int(units.max()) + 1
    if total < 2:
        raise ValueError("n_resamples=1 gives no spread. Use some hundreds.")
    if 2 * length > count:
        raise ValueError(f"block_length={length} is over half of the {count} rows. Lower it.")
    members = Rows.of(rows_by_group(units))

    def resample(observations: Observations) -> Bootstrap:
        fit = refit(Moments(*observations.blocks()))
        if fit.batch_shape:
            raise ValueError(
                f"The options give a batch of fits, {fit.batch_shape}. Use vmap for that."
            )

        x_patterns, y_patterns = patterns(fit)
        fit = dataclasses.replace(fit, x_patterns=x_patterns, y_patterns=y_patterns)
        size = members.index.size * sum(table.shape[1] for table in observations.tables.values())
        size = size + n_coefficients(fit, observations)
        task = Task(
            _resample, (length, patterns), (refit, fit, observations, members, units, weights, key)
        )
        with Chunks((fit, key), total, "resample", progress) as chunks:
            sums = chunks.sum(task, total, chunk_length(chunk_size, 48 * size))
        scores = fit.transform(observations.tables["x"], observations.tables.get("given"))
        trust = _trust(method, fit, y_rank, observations)
        return summarize(
            fit, observations.tables["x"], scores, sums, total, level, count / length, trust
        )

    return observations.map(resample)


def _trust(method: Method, fit: Fit, y_rank: int | None, observations: Observations) -> Trust:
    ranks: dict[str, Any] = {"x": fit.x_rank, "y": y_rank or len(fit.y_patterns)}
    conditions = observations.tables["given"].shape[-1] if "given" in observations.tables else 0
    free = conditions + sum(ranks[block] for block in method.inverts)
    return Trust(xp.asarray(2 * free <= observations.n_rows), method.bounds_share)


def _hashable(option: Any) -> Any:
    option = option.tolist() if hasattr(option, "tolist") else option
    return tuple(map(_hashable, option)) if isinstance(option, list | tuple) else option


def _refit(
    method: Callable,
    count: int,
    x_rank: Any,
    y_rank: Any,
    fixed: tuple,
    arrays: dict,
    moments: Moments,
) -> Fit:
    return method(moments.truncated(x_rank, y_rank), count, **dict(fixed), **arrays)


def _resample(
    length: int,
    patterns: Patterns,
    refit: Task,
    fit: Fit,
    observations: Observations,
    members: Rows,
    units: Array,
    weights: Array | None,
    key: Array,
    numbers: Array,
) -> Sums:
    drawn, left_out = _draw(key, numbers, members, units, length)
    fits = refit(Moments(*observations.blocks_of(drawn)))
    refits = Refit(*patterns(fits), fits.explained_y, Predictor.of(fits), fits.eigenvalues)
    return compare(fit, refits, observations, drawn, left_out, weights)


@program(4)
def _draw(
    key: Array, numbers: Array, members: Rows, units: Array, length: int
) -> tuple[Rows, Rows]:
    """Circular blocks (Politis and Romano, 1992), and the rows that are well clear of them."""
    count = len(members.index)

    def draw(number: Array) -> tuple[Rows, Rows]:
        shape = -(-count // length), 1
        starts = ops.random.randint(ops.random.fold_in(key, number), shape, 0, count)
        drawn = (starts + xp.arange(length)[None, :]).ravel()[:count] % count
        # Next to a block, a series is partly known.
        near = (starts + xp.arange(-(length // 2), length + length // 2)[None, :]) % count
        is_clear = ops.take(ops.put(xp.ones(count, bool), near, False), units)
        rows = Rows(*(ops.take(part, drawn).ravel() for part in members))
        return rows, Rows(xp.arange(len(units)), is_clear)

    return ops.vmap(draw)(numbers)
