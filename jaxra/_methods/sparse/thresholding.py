"""The elastic net with an infinite ridge, which is soft thresholding."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.basics import abs2, epsilon, reciprocal, root


class Thresholding(NamedTuple):
    """Shrinks the covariances c = S a towards zero, by `threshold` or until `nonzeros` are left.

    It is a `Solver` whose support is the mask of the variables that are kept.
    """

    threshold: Array | None
    nonzeros: Array | None
    relaxed: Array

    def start(self, c: Array) -> Array:
        return jnp.zeros(len(c), bool)

    def update(self, c: Array, kept: Array) -> tuple[Array, Array]:
        if self.nonzeros is None:
            assert self.threshold is not None
            return jnp.abs(c) > self.threshold, jnp.array(True)
        largest = _largest(jnp.abs(c), self.nonzeros, kept)
        return jnp.where(self.relaxed, kept, largest), jnp.array(True)

    def refreshed(self, kept: Array) -> Array:
        return kept

    def weights(self, c: Array, kept: Array) -> tuple[Array, Array]:
        size = root(abs2(c))
        threshold = self.threshold
        if threshold is None:
            # A variable that ties with the last one kept would shrink that one to nothing.
            below = size < jnp.where(kept, size, jnp.inf).min() * (1 - _tie(size))
            threshold = jnp.where(below & ~self.relaxed, size, 0).max()
        return jnp.where(kept, c * (1 - threshold * reciprocal(size)), 0), threshold


def _largest(size: Array, count: Array, guess: Array) -> Array:
    """The mask of the `count` largest that are not zero. Of those that tie, the first are taken.

    A sort would cost more than all the rest of an iteration. The last mask brackets the cut so
    closely that a few bisections find it.
    """
    weakest, rival = jnp.where(guess, size, jnp.inf).min(), jnp.where(guess, 0, size).max()
    usable = (guess.sum() == count) & (weakest > 0)
    holds = usable & (rival <= weakest * (1 + _tie(size)))
    lowest = jnp.where(usable, weakest, jnp.where(size > 0, size, jnp.inf).min())

    def bisect(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = jnp.sqrt(low) * jnp.sqrt(high)
        above = (size > middle).sum()
        return jnp.where(above >= count, middle, low), jnp.where(above <= count, middle, high)

    low, high = lax.while_loop(
        lambda bracket: bracket[1] > bracket[0] * (1 + _tie(size)),
        bisect,
        (lowest, jnp.where(usable, rival, size.max())),
    )
    above = size > high * (1 + _tie(size))
    tied = ~above & (size >= low * (1 - _tie(size)))
    return jnp.where(holds, guess, above | tied & (jnp.cumsum(tied) <= count - above.sum()))


def _tie(a: Array) -> float:
    return epsilon(a) ** 0.7
