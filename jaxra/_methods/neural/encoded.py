"""What `neural_rda` returns with an encoder."""

from __future__ import annotations

from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._engine.trees import describe, record
from jaxra._methods.neural.encoder import (
    Encoder,
    Leaves,
    encoded_features,
)


@record
class EncodedFit:
    """The result of `neural_rda` with an encoder. Components are on the last axis.

    Attributes
    ----------
    held_out, rda_held_out
        The R² of the first 1, 2, … components on rows that took no part in training or in
        stopping, and that of closed-form RDA of x itself on the same rows.
    eigenvalues, explained_y, y_weights, y_patterns
        As in `Fit`. `explained_y` is of the fitted rows, and flatters an encoder.
    x_patterns
        Each x variable's covariance with the latent variables. It shows only what is linear.
    head
        The `Fit` of y on the features.
    converged
        Whether the held-out loss had stopped falling, and the components had converged.
    """

    held_out: Array
    rda_held_out: Array
    x_patterns: Array
    head: Fit
    converged: Array
    _encoder: Encoder
    _leaves: Leaves
    _x_mean: Array
    _x_scale: Array

    eigenvalues = property(lambda self: self.head.eigenvalues)
    explained_y = property(lambda self: self.head.explained_y)
    y_weights = property(lambda self: self.head.y_weights)
    y_patterns = property(lambda self: self.head.y_patterns)

    @property
    def parameters(self) -> Any:
        """The encoder's trained ones, in the form that they came in."""
        return self._encoder.parameters(self._leaves)

    def features(self, x: ArrayLike) -> Array:
        """The encoder's output for these rows, after any standardising."""
        rows, shape = checks.numbers("x", x, real=True), self._x_mean.shape[1:]
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.shape[1:] != shape:
            raise ValueError(f"x has shape {rows.shape}, but each fitted row had shape {shape}.")
        rows = ((rows - self._x_mean) / self._x_scale).astype(self._x_mean.dtype)
        return encoded_features(self._encoder, self._leaves, rows)

    def predict(self, x: ArrayLike, *, n_components: int | None = None) -> Array:
        """y in its own units, from all the components or the first so many."""
        return self.head.predict(self.features(x), n_components=n_components)

    def transform(self, x: ArrayLike) -> Array:
        """The latent variables, each with unit variance on the fitted data."""
        return self.head.transform(self.features(x))

    def __repr__(self) -> str:
        return describe(self, "explained_y held_out rda_held_out converged")


@record
class EncoderHistory:
    """How an encoder's training went.

    Attributes
    ----------
    steps
        Those at which the losses were recorded.
    loss, held_out_loss
        The share of y's variance that is left, on training rows and on those that decide when to
        stop. They are NaN after that.
    best_step
        That of the least held-out loss, whose parameters were kept.
    components
        The `History` of the components, on the final features.
    """

    steps: Array
    loss: Array
    held_out_loss: Array
    best_step: Array
    components: Any

    def __repr__(self) -> str:
        return describe(self, "best_step")
