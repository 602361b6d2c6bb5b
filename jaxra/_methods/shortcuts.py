"""Trying `routes` on a batch, before the blocks are decomposed in full."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxra._core.block import Block, svd_of
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._engine import ops, program, resumed
from jaxra._engine.deferred import deferred
from jaxra._engine.trees import map_batch
from jaxra._linalg.truncated import TruncatedSVD
from jaxra._methods.components import described
from jaxra._methods.ridge import ridge_at
from jaxra._methods.routes import Route

RDA = np.zeros(())  # The α whose P is Sxx, which is also CCA's and PCA's.


def attempt(
    routes: Sequence[Route],
    moments: Moments,
    count: int,
    in_full: Callable[[Moments], Fit],
    alpha: Any = RDA,
    relative: bool = False,
) -> Fit:
    """The fit by the first route that is sound for it, or else `in_full`."""
    x, y = moments.x, moments.y
    for route in routes:
        fields, is_sound = _fields(route, count, x, y, alpha)
        failed = ~np.asarray(is_sound)
        if failed.mean() < 0.5:
            if failed.any():  # As in a spectrum that has a few strong lines.
                again = in_full(jax.tree.map(operator.itemgetter(failed), moments))
                fields = _replaced(fields, failed, {name: getattr(again, name) for name in fields})
            return deferred(Fit, fields, resumed(lambda _: _diagnostics(x, alpha, relative)))
    return in_full(moments)


@program(0, 1)
def _fields(
    route: Route, count: int, x: Block, y: Block | None, alpha: Array
) -> tuple[dict, Array]:
    def fit(blocks: tuple[Block, Block | None]) -> tuple[dict, Array]:
        x, y = blocks
        found, loadings, is_sound = route(x, y, alpha, count)
        return described(x, y or x, found, loadings, count), is_sound

    if not (batch := x.batch_shape):
        return fit((x, y))
    size = math.prod(batch)
    flat = jax.tree.map(lambda leaf: leaf.reshape(size, *leaf.shape[len(batch) :]), (x, y))
    entries = sum(block.factor.size for block in flat if block) // size
    at_once = max(1, min(size, ops.BLOCK_ENTRIES // entries))  # Later passes read the cache.
    found = ops.map(fit, flat, batch_size=at_once)
    return jax.tree.map(lambda leaf: leaf.reshape(batch + leaf.shape[1:]), found)


def _replaced(tree: Any, chosen: np.ndarray, values: Any) -> Any:
    def replace(leaf: Array, new: Array) -> Array:
        flat = leaf.reshape(chosen.size, *new.shape[1:])
        return ops.put(flat, np.flatnonzero(chosen), new).reshape(leaf.shape)

    return jax.tree.map(replace, tree, values)


def _diagnostics(x: Block, alpha: Array, relative: bool) -> dict[str, Array]:
    svd = svd_of(x, lazy=True)
    return {"x_rank": svd.rank, "stability_ratio": _stability(x, svd, alpha, relative)}


@program(3)
def _stability(x: Block, svd: TruncatedSVD, alpha: Array, relative: bool) -> Array:
    def ratio(x: Block, svd: TruncatedSVD) -> Array:
        return ridge_at(x, svd, alpha, relative).stability_ratio()

    return map_batch(ratio, (x, svd), [x.batch_shape] * 2)
