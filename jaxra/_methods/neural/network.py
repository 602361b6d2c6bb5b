"""The network and its loss.

With x whitened to z, the hidden units are h = Wᴴz and the output is ŷ = Cᴴ W h, where C = E[z yᴴ].
So W is the only parameter, and the output layer follows from it (the paper's equation 3).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxra._core.linalg.basics import abs2, adjoint, outside, reciprocal, root, unit_columns


class Network(NamedTuple):
    """What one stage of training holds fixed."""

    cross: Array  # C, of shape (inputs, outputs)
    earlier: Array  # The unit weights of the stages before, padded with zeros.
    length_penalty: Array
    orthogonality_penalty: Array

    def loss(self, weights: Array, inputs: Array | None = None) -> Array:
        """The squared residual plus the squared penalties, on some rows of z or on all.

        The targets are the part of y that z can predict. The rest adds only a constant to the
        loss of the whole sample, and to a batch's gradient only noise.
        """
        errors = self.cross - weights @ (adjoint(weights) @ self.cross)
        # Over all rows E[z zᴴ] = I, so they need not be visited.
        residual = abs2(errors).sum() if inputs is None else abs2(inputs @ errors).sum(1).mean()
        lengths = abs2(weights).sum(0)
        overlaps = (
            abs2(adjoint(self.earlier) @ weights).sum()
            + 2 * abs2(jnp.triu(adjoint(weights) @ weights, 1)).sum()
        )
        return (
            residual
            + self.length_penalty * ((lengths - 1) ** 2).sum()
            + self.orthogonality_penalty * overlaps
        )

    def rescaled(self) -> "Network":
        """With a predictable variance of 1, so that the same settings suit any units and stage."""
        return self._replace(cross=self.cross * reciprocal(root(abs2(self.cross).sum())))


def without_patterns(cross: Array, patterns: Array) -> Array:
    """Remove from y what earlier units predict.

    Taken on y's side, an error in a large component leaves a trace only in proportion to the
    components that remain. On x's side it would leave one in proportion to itself.
    """
    return adjoint(outside(unit_columns(patterns), adjoint(cross), passes=3))
