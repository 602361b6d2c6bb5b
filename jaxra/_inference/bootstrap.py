"""How far a fit would move in another sample."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri
from jax.typing import ArrayLike, DTypeLike

from jaxra._batching.chunks import Chunks, chunk_length
from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.linalg.basics import (
    abs2,
    adjoint,
    epsilon,
    precise,
    reciprocal,
    root,
    unit_columns,
)
from jaxra._core.moments import Moments
from jaxra._core.samples import Rows, Sample
from jaxra._core.trees import describe, record
from jaxra._inference.validation.errors import skill, squared_departures, squared_errors
from jaxra._methods.cca import cca
from jaxra._methods.continuum import crpls, pls, rda
from jaxra._methods.matching import best_order
from jaxra._methods.pca import pca
from jaxra._methods.sparse.pca import sparse_pca
from jaxra._methods.varimax import varimax

_METHODS: dict[str, Callable[..., Fit]] = {
    method.__name__: method for method in (rda, pls, crpls, cca, pca, sparse_pca, varimax)
}


@record
class Estimate:
    """A quantity and its uncertainty. The limits are NaN where no interval can be trusted."""

    value: Array
    standard_error: Array
    lower: Array
    upper: Array


@record
class Bootstrap:
    """Components are on the last axis, in the order and with the signs of `fit`.

    RDA with more directions in x than half the rows gets no intervals and no corrected share,
    since it fits a resample all but perfectly. Nor does CCA with that many in both blocks together.

    Attributes
    ----------
    fit
        To all the rows.
    x_patterns, y_patterns
        The fit's, with an interval for each entry.
    explained_y
        The share that the first 1, 2, … components would explain in endless data, corrected for
        the upward bias of the fitted share. Only RDA, CCA and PCA get an interval for it. For the
        other methods none covers reliably, so read `out_of_bag`.
    out_of_bag
        The skill of each resample's fit on the rows that it left out, scored as in
        `cross_validate`. It is a little low, since a resample holds 63 % of the rows.
    congruence
        The mean cosine between a resample's patterns and the fit's. Below about 0.9, a component
        is mixed up with others or is noise.
    """

    fit: Fit
    x_patterns: Estimate
    y_patterns: Estimate
    explained_y: Estimate
    out_of_bag: Array
    congruence: Array

    def __repr__(self) -> str:
        return describe(self, "explained_y out_of_bag congruence")


class _Trust(NamedTuple):
    """Where simulation finds that the intervals cover the truth."""

    roomy: Array  # Whether a resample has clearly more distinct rows than the method can fit.
    bounded: bool  # Whether the explained share gets an interval.

    @classmethod
    def of(cls, method: str, fit: Fit, y_rank: int | None, rows: int) -> "_Trust":
        free = {"rda": fit.x_rank, "cca": fit.x_rank + (y_rank or len(fit.y_patterns))}
        return cls(jnp.asarray(2 * free.get(method, 0) <= rows), method in ("rda", "cca", "pca"))


class _Sums(NamedTuple):
    """What each resample adds. Shifts from the fit have a first axis for them and their squares."""

    x_patterns: Array
    y_patterns: Array
    explained_y: Array  # on the scale of `_stretched`
    congruence: Array
    errors: Array
    departures: Array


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
    chunk_size: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Bootstrap:
    """Refit a method to resampled rows, and summarise how its patterns and its skill vary.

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
    checks.option("method", method, tuple(_METHODS))
    sample = Sample.checked(x, y, given, center, standardize, dtype)
    if "complex" in sample.dtype:
        raise ValueError("bootstrap takes real tables, but got complex ones.")
    key = checks.single("key", checks.random_key(key))
    level = checks.within(
        "confidence", confidence, lambda c: (c > 0) & (c < 1), "is outside (0, 1)"
    )
    total, length = (
        checks.count("n_resamples", n_resamples),
        checks.count("block_length", block_length),
    )
    if total < 2:
        raise ValueError("n_resamples=1 gives no spread. Use some hundreds.")
    if 2 * length > sample.n_rows:
        raise ValueError(
            f"block_length={length} is over half of the {sample.n_rows} rows. Lower it."
        )

    def refit(moments: Moments) -> Fit:
        return _METHODS[method](moments.truncated(x_rank, y_rank), n_components, **options)

    def resample(sample: Sample) -> Bootstrap:
        fit = refit(Moments(*sample.blocks()))
        if fit.batch_shape:
            raise ValueError(
                f"The options give a batch of fits, {fit.batch_shape}. Use vmap for that."
            )

        def some(numbers: Array) -> _Sums:
            drawn, left_out = _draw(key, numbers, sample.n_rows, length)
            return _compare(fit, refit(Moments(*sample.blocks_of(drawn))), sample, drawn, left_out)

        at_once = chunk_length(chunk_size, 48 * sum(table.size for table in sample.tables.values()))
        with Chunks((fit, key), total, "resample", progress) as chunks:
            sums = chunks.sum(some, total, at_once)
        trust = _Trust.of(method, fit, y_rank, sample.n_rows)
        blocks = sample.n_rows / length
        return _summarize(fit, sums, trust, total, checks.single("confidence", level), blocks)

    return sample.map(resample)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _draw(key: Array, numbers: Array, rows: int, length: int) -> tuple[Rows, Rows]:
    """Circular blocks (Politis and Romano, 1992), and the rows that are well clear of them."""

    def draw(number: Array) -> tuple[Rows, Rows]:
        starts = jax.random.randint(
            jax.random.fold_in(key, number), (-(-rows // length), 1), 0, rows
        )
        drawn = (starts + jnp.arange(length)[None, :]).ravel()[:rows] % rows
        # Next to a block, a series is partly known.
        near = (starts + jnp.arange(-(length // 2), length + length // 2)[None, :]) % rows
        every = jnp.ones(rows, bool)
        return Rows(drawn, every), Rows(jnp.arange(rows), every.at[near].set(False))

    return jax.vmap(draw)(numbers)


def _stretched(share: Array) -> Array:
    """−log(1 − share), on which the bias of a fitted share hardly depends on the share."""
    return -jnp.log(jnp.maximum(1 - share, epsilon(share) ** 0.75))


@jax.jit
@precise
@functools.partial(jax.vmap, in_axes=(None, 0, None, 0, 0))
def _compare(fit: Fit, refit: Fit, sample: Sample, drawn: Rows, left_out: Rows) -> _Sums:
    pairs = [(fit.x_patterns, refit.x_patterns), (fit.y_patterns, refit.y_patterns)]
    cosines = jnp.stack([adjoint(unit_columns(a)) @ unit_columns(b) for a, b in pairs]).mean(0)
    order = best_order(abs2(lax.stop_gradient(cosines)))
    matched = cosines[jnp.arange(len(order)), order]
    signs = jnp.where(matched < 0, -1, 1)[None, :]
    shifts = [new[:, order] * signs - old for old, new in pairs]
    shifts.append(_stretched(refit.explained_y) - _stretched(fit.explained_y))
    x_patterns, y_patterns, explained = (jnp.stack([shift, shift**2]) for shift in shifts)
    errors = squared_errors(refit, sample, left_out).sum(1)
    departures = squared_departures(sample, drawn, left_out).sum()
    return _Sums(x_patterns, y_patterns, explained, jnp.abs(matched), errors, departures)


def _only(trusted: Array, *values: Array) -> list[Array]:
    return [jnp.where(trusted, value, jnp.nan) for value in values]


@jax.jit
def _summarize(
    fit: Fit, sums: _Sums, trust: _Trust, total: Array, level: Array, blocks: Array
) -> Bootstrap:
    z = ndtri((1 + level) / 2)
    # Few rows or blocks understate the spread, and leave it uncertain: this is Student's t.
    z = (z + (z**3 + z) / (4 * (blocks - 1))).astype(fit.explained_y.dtype)

    congruence, roomy = sums.congruence / total, trust.roomy

    def moments(shifts: Array) -> tuple[Array, Array]:
        bias, square = shifts / total
        return bias, root(jnp.maximum(square - bias**2, 0) * blocks / (blocks - 1))

    def pattern(value: Array, shifts: Array) -> Estimate:
        bias, error = moments(shifts)
        # Matching picks the nearest component, which hides part of the spread of a weak one.
        reach = z * root(error**2 + bias**2) * reciprocal(congruence)[None, :]
        return Estimate(value, error, *_only(roomy, value - reach, value + reach))

    bias, error = moments(sums.explained_y)
    centre = _stretched(fit.explained_y) - bias
    # The bias is itself an estimate, made where the link is stronger than the true one.
    reach = z * error + jnp.abs(bias) / 3
    value, lower, upper = (
        -jnp.expm1(-jnp.maximum(centre + step, 0)) for step in (0, -reach, reach)
    )
    return Bootstrap(
        fit,
        pattern(fit.x_patterns, sums.x_patterns),
        pattern(fit.y_patterns, sums.y_patterns),
        Estimate(
            *_only(roomy, value, error * (1 - value)), *_only(roomy & trust.bounded, lower, upper)
        ),
        skill(sums.errors, sums.departures),
        congruence,
    )
