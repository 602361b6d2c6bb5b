"""Blocks of some of the samples, from work that all such subsets share.

They start from centred blocks with a column for each sample. Each says whether it has kept its
digits, which it has not if the samples left out held most of some variance.
"""

import dataclasses
from typing import Any, NamedTuple

from jax import Array

from jaxra._core.block import Block
from jaxra._core.observations import Rows
from jaxra._core.scatter import split_by_table
from jaxra._engine import ops, xp
from jaxra._engine.trees import record
from jaxra._linalg.basics import abs2, adjoint, keep_rows
from jaxra._linalg.tall import apply, cholesky_qr, formed

LEAST_SHARE = 1 / 64  # of a variance, that a subset must keep


class SharedQR(NamedTuple):
    """For tall tables: the QR of all their columns side by side.

    A subset's scatter matrix is rᴴ (I − the part of qᴴq that it leaves out) r. The middle factor is
    well conditioned however ill conditioned the tables are, so its Cholesky factor loses nothing.
    """

    blocks: dict[str, Block]  # with r's columns for their factors
    q: Array

    @classmethod
    def of(cls, blocks: dict[str, Block]) -> "SharedQR":
        q, r = cholesky_qr(adjoint(xp.concatenate([block.factor for block in blocks.values()])))
        parts = split_by_table(adjoint(r), {k: b.n_variables for k, b in blocks.items()}, axis=0)
        return cls({k: block._replace(factor=parts[k]) for k, block in blocks.items()}, formed(q))

    def without(self, left_out: Rows) -> tuple[dict[str, Block], Array]:
        samples, width = self.q.shape
        outside = keep_rows(ops.take(self.q, left_out.index), left_out.used)
        count = samples - left_out.used.sum(dtype=self.q.real.dtype)
        mean = -outside.sum(0, keepdims=True) / count  # All the rows sum to zero.
        lost = adjoint(outside) @ outside + count * adjoint(mean) * mean
        identity = xp.eye(width, dtype=lost.dtype)
        is_sound = xp.isfinite(xp.linalg.cholesky((1 - LEAST_SHARE) * identity - lost)).all()
        root = xp.linalg.cholesky(identity - lost)

        def subset(block: Block) -> Block:
            factor, shift = block.factor @ root, (block.factor @ adjoint(mean))[:, 0]
            moved = _moved(block, ops.squares(factor, 1), shift, samples, count)
            return moved._replace(factor=factor * _growth(samples, count))

        return {name: subset(block) for name, block in self.blocks.items()}, is_sound


@record
class Masked:
    """A factor's `used` columns less their mean, with its rows scaled, left unformed."""

    whole: Array
    used: Array  # (columns, 1), of ones and zeros
    scale: Array  # (variables, 1)
    is_transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole.shape[::-1] if self.is_transposed else self.whole.shape

    @property
    def mT(self) -> "Masked":
        return dataclasses.replace(self, is_transposed=not self.is_transposed)

    def __matmul__(self, few: Array) -> Array:
        if self.is_transposed:
            return self._centred(apply(self.whole.T, self.scale * few))
        return self.scale * apply(self.whole, self._centred(few))

    def formed(self) -> Array:
        return self.scale * self._centred(self.whole.T).T

    def _centred(self, columns: Array) -> Array:
        return (columns - self.used.T @ columns / self.used.sum()) * self.used


def masked(block: Block, used: Array, standardize: bool) -> tuple[Block, Array]:
    """With a `Masked` factor, so that a batch of subsets makes one product with the whole."""
    used = used.astype(block.variance.dtype)[:, None]
    samples, count = len(used), used.sum()
    shift = (block.factor @ used)[:, 0] / count
    squares = (abs2(block.factor) @ used)[:, 0] - count * abs2(shift)
    spare = squares - LEAST_SHARE * block.variance
    is_sound = (spare.min() if standardize else spare.sum()) >= 0
    moved = _moved(block, squares, shift, samples, count)
    spread = xp.sqrt(xp.where(standardize & (squares > 0), moved.variance, 1))
    factor: Any = Masked(block.factor, used, (_growth(samples, count) / spread)[:, None])
    return moved.divided_by(spread)._replace(factor=factor), is_sound


def _moved(block: Block, squares: Array, shift: Array, samples: int, count: Array) -> Block:
    """All but the factor, from the subset's mean and sums of squares in the whole one's units."""
    growth, (mean, scale, *_) = _growth(samples, count), block.preprocessing
    preprocessing = block.preprocessing._replace(mean=mean + shift * scale * (samples - 1) ** 0.5)
    return Block(block.factor[:, :0], squares * growth**2, block.noise * growth, preprocessing)


def _growth(samples: int, count: Array) -> Array:
    """A covariance divides by one less than its own count."""
    return xp.sqrt((samples - 1) / (count - 1))
