"""One set of variables: its rows of the factor, and what is known about them."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxra._core.precision import quantization
from jaxra._core.tables import Preprocessing
from jaxra._core.weighting import frequencies
from jaxra._engine import ops, program, xp
from jaxra._engine.trees import Shape, all_finite, is_transformed, map_batch
from jaxra._linalg.basics import (
    abs2,
    adjoint,
    keep_columns,
    keep_rows,
    norm,
    outside,
    reciprocal,
    root,
    sum_of_squares,
)
from jaxra._linalg.derivatives import zero_unless
from jaxra._linalg.tall import arithmetic_error, is_long
from jaxra._linalg.truncated import MARGIN, TruncatedSVD, decompose, varies


class Prefilter(NamedTuple):
    """Truncation replaced x by (left rightᴴ + diag(passed)) x, and new data must follow."""

    left: Array
    right: Array
    passed: Array

    @classmethod
    def identity(cls, factor: Array) -> "Prefilter":
        return cls(factor[:, :0], factor[:, :0], xp.ones(len(factor), factor.real.dtype))

    def divided_by(self, scale: Array) -> "Prefilter":
        return self._replace(left=self.left / scale, right=self.right * scale)


class Block(NamedTuple):
    """The methods below take a single block; `map_batch` carries them over batch axes."""

    factor: Array  # (..., variables, columns)
    variance: Array  # (..., variables), before conditioning or truncation
    noise: Array  # (..., variables): each row's rounding error, which decides the rank
    preprocessing: Preprocessing
    prefilter: Prefilter | None = None

    @classmethod
    def from_factor(cls, factor: Array, noise: Array) -> "Block":
        return cls(
            factor,
            ops.squares(factor, -1),
            ops.stop_gradient(noise),
            Preprocessing.identity(factor),
        )

    @classmethod
    def from_measured(
        cls, factor: Array, error: Callable[[Array], Array], arithmetic: float | None = None
    ) -> "Block":
        """`error` gives the rows' rounding errors from their sizes. Rows within it become zero.

        `arithmetic` is the relative error of decomposing, by default that for the factor's shape.
        """
        arithmetic = arithmetic_error(factor) if arithmetic is None else arithmetic
        variance = sum_of_squares(factor, 1)
        size = xp.sqrt(ops.stop_gradient(variance))
        noise = ops.stop_gradient(error(size) + arithmetic * size).astype(size.dtype)
        counts = varies(variance, noise)
        factor, variance = zero_unless(counts[:, None], factor), zero_unless(counts, variance)
        return cls(factor, variance, noise, Preprocessing.identity(factor))

    @classmethod
    def from_table(
        cls, table: Array, rounding: Array, center: bool, dtype: jnp.dtype, used: Array | None
    ) -> "Block":
        """Rows that are not `used` count for nothing, and give columns of zeros."""

        def kept(table: Array) -> Array:
            return table if used is None else keep_rows(table, used)

        # Centre before narrowing the type: an offset would take the digits.
        table = kept(xp.asarray(table, xp.promote_types(table.dtype, dtype)))
        samples = len(table) if used is None else used.sum(dtype=table.real.dtype)
        scale = (samples - 1) ** -0.5
        # The mean of 4 √n rows is well within a standard deviation of the whole one.
        some = table[:: max(1, math.isqrt(len(table)) // 4)] if used is None else table
        count = len(some) if used is None else samples
        mean = ops.column_sums(some) / count if center else xp.zeros_like(table[0])
        table = kept(ops.shifted(table, mean, 1))
        # A second pass removes the rest, with no error from the offset.
        shift = ops.column_sums(table) / samples if center else mean
        table, mean = kept(ops.shifted(table, shift, scale, overwrite=True)), mean + shift
        factor = xp.asarray(table.T, dtype)
        return cls.from_centred(factor, mean, samples, rounding)

    @classmethod
    def from_weighted(
        cls, table: Array, rounding: Array, center: bool, dtype: jnp.dtype, weights: Array
    ) -> "Block":
        """Each row counts as often as its weight says."""
        table = keep_rows(xp.asarray(table, xp.promote_types(table.dtype, dtype)), weights != 0)
        weights = frequencies(weights).astype(table.real.dtype)
        samples, mean = weights.sum(), xp.zeros_like(table[0])
        for _ in range(2 * center):
            shift = weights / samples @ table
            table, mean = table - shift[None, :], mean + shift
        factor = xp.asarray((table * root(weights / (samples - 1))[:, None]).T, dtype)
        return cls.from_centred(factor, mean, samples, rounding)

    @classmethod
    def from_centred(
        cls, factor: Array, mean: Array, samples: Any, rounding: Array, arithmetic: Any = None
    ) -> "Block":
        """From the factor of a table less its mean, which was stored with the ε in `rounding`."""
        offset = xp.abs(ops.stop_gradient(mean)) * (samples / (samples - 1)) ** 0.5
        error = functools.partial(quantization, rounding, offset=offset)
        block = cls.from_measured(factor, error, arithmetic)
        return block._replace(preprocessing=block.preprocessing._replace(mean=mean))

    @property
    def batch_shape(self) -> Shape:
        return self.factor.shape[:-2]

    @property
    def n_variables(self) -> int:
        return self.factor.shape[-2]

    @property
    def is_finite(self) -> Array:
        """A bad factor has bad variances, which are far fewer to read."""
        return all_finite((self.variance, self.noise, self.preprocessing, self.prefilter))

    def rows(self, index: Array, used: Array) -> "Block":
        """Some of the variables, for their span alone. Those that are not `used` are zero."""
        return Block.from_factor(keep_rows(self.factor[index], used), self.noise[index])

    def given(self, conditions: "Block", svd: TruncatedSVD) -> "Block":
        """What is left after regression on the conditions, whose SVD is given."""
        slopes = adjoint(svd.u @ svd.solve_adjoint(adjoint(self.factor @ svd.w)))
        noise = ops.stop_gradient(self.noise + norm(slopes * conditions.noise[None, :], 1))
        left = adjoint(outside(svd.w, adjoint(self.factor)))
        is_explained = ops.squares(ops.stop_gradient(left), 1) <= (MARGIN * noise) ** 2
        return self._replace(
            factor=zero_unless(~is_explained[:, None], left),
            noise=noise,
            preprocessing=self.preprocessing._replace(
                given_mean=conditions.preprocessing.mean, given_slopes=slopes
            ),
        )

    def share_along(self, svd: TruncatedSVD) -> Array:
        """R²: the share of the variance that regression on another block's axes explains."""
        return abs2(self.factor @ svd.w).sum() * reciprocal(self.variance.sum())

    def standardized(self) -> "Block":
        return self.divided_by(xp.where(varies(self.variance, self.noise), root(self.variance), 1))

    def divided_by(self, scale: Array) -> "Block":
        column = scale[:, None]
        return Block(
            self.factor / column,
            self.variance / scale**2,
            ops.stop_gradient(self.noise / scale),
            self.preprocessing._replace(scale=self.preprocessing.scale * scale),
            self.prefilter and self.prefilter.divided_by(column),
        )

    def truncated(self, rank: Array, rtol: Array | float) -> "Block":
        svd = decompose(self.factor, self.noise)
        s = svd.singular_values
        _, directions = svd.principal(len(s))
        directions = keep_columns(directions, (xp.arange(len(s)) < rank) & (s > rtol * s[0]))
        left = svd.u @ directions
        return self._replace(
            factor=left @ (adjoint(directions) @ svd.core @ adjoint(svd.w)),
            prefilter=Prefilter(left, self.unfiltered(left), xp.zeros_like(self.noise)),
        )

    def unfiltered(self, weights: Array) -> Array:
        """Weights that give the same latent variables from data that was not truncated."""
        if self.prefilter is None:
            return weights
        left, right, passed = self.prefilter
        return right @ (adjoint(left) @ weights) + passed[:, None] * weights


def svd_of(block: Block, metric: Array | None = None, *, lazy: bool = False) -> TruncatedSVD:
    """Decompose a batch. This is most of each method's program, so they all share it.

    `lazy` is for callers that only multiply by u. It saves forming that for wide data.
    """
    lazy = lazy and is_long(*block.factor.shape[-2:]) and not is_transformed((block, metric))
    return _decompose(block.factor, block.noise, metric, lazy)


@program(3)
def _decompose(factor: Array, noise: Array, metric: Array | None, lazy: bool) -> TruncatedSVD:
    batches = noise.shape[:-1], noise.shape[:-1], () if metric is None else metric.shape[:-2]
    return map_batch(functools.partial(decompose, lazy=lazy), (factor, noise, metric), batches)


def stack(top: Block, bottom: Block) -> Block:
    """Two blocks as one."""

    def rows(field: Callable[[Block], Any]) -> Array:
        return xp.concatenate([field(top), field(bottom)])

    preprocessing = top.preprocessing._replace(
        mean=rows(lambda block: block.preprocessing.mean),
        scale=rows(lambda block: block.preprocessing.scale),
        given_slopes=rows(lambda block: block.preprocessing.given_slopes),
        level=None
        if top.preprocessing.level is None
        else rows(lambda block: block.preprocessing.level),
    )
    prefilter = None
    if top.prefilter or bottom.prefilter:
        a, b = (block.prefilter or Prefilter.identity(block.factor) for block in (top, bottom))
        left, right = ops.block_diag(a.left, b.left), ops.block_diag(a.right, b.right)
        prefilter = Prefilter(left, right, xp.concatenate([a.passed, b.passed]))
    return Block(
        rows(lambda block: block.factor),
        rows(lambda block: block.variance),
        rows(lambda block: block.noise),
        preprocessing,
        prefilter,
    )
