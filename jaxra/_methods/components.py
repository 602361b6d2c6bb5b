"""From the latent variables that a method finds to everything that a `Fit` reports."""

import dataclasses
from typing import Any, NamedTuple

from jax import Array

from jaxra._core import checks
from jaxra._core.block import Block
from jaxra._core.fit import Fit
from jaxra._engine import entry, ops, xp
from jaxra._linalg.basics import (
    abs2,
    norm,
    pad_columns,
    reciprocal,
    root,
    sum_of_squares,
    unit_columns,
)
from jaxra._linalg.qr import orthonormalize


class Components(NamedTuple):
    """A method's answer for one problem. Weights have any length; what does not exist is zero.

    A latent variable vᴴx is held as the vector Xᴴv over the factor's columns, so that inner
    products are covariances. Methods supply it because that product would lose digits.
    """

    eigenvalues: Array
    x_weights: Array
    y_weights: Array
    x_latent: Array
    y_latent: Array


class Latent(NamedTuple):
    """x's latent variables at unit length, then made orthonormal in turn, each with its weights.

    Each orthonormal one adds its own part to what those before it explain.
    """

    unit: Array
    weights: Array
    orthonormal: Array
    basis: Array

    @classmethod
    def of(cls, x: Block, found: Components) -> "Latent":
        scale = reciprocal(root(sum_of_squares(found.x_latent, 0)))[None, :]
        unit, weights = found.x_latent * scale, x.unfiltered(found.x_weights * scale)
        orthonormal, mixing = orthonormalize(unit, scale[0] > 0)
        return cls(unit, weights, orthonormal, weights @ mixing)


def most_components(n_x: int, n_y: int | None = None, variant: str = "svd") -> int:
    """n_y is None if x alone chooses them. PLS2 goes on from residuals, so y does not limit it."""
    return n_x if n_y is None or variant == "pls2" else min(n_x, n_y)


def checked_count(
    n_components: Any, n_x: int, n_y: int | None = None, variant: str = "svd", remedy: str = ""
) -> int:
    by_x = n_y is None or variant == "pls2"
    meaning = f"the number of {'x variables' if by_x else 'variables in the smaller block'}"
    limit = most_components(n_x, n_y, variant)
    return checks.count_at_most("n_components", n_components, limit, meaning, remedy)


class Loadings(NamedTuple):
    """Each block's covariances with the unit latent variables, and with the orthonormal ones."""

    weights: Array
    basis: Array
    x_patterns: Array
    y_patterns: Array
    x: Array
    y: Array
    correlations: Array

    @classmethod
    def of(cls, x: Block, y: Block, found: Components) -> "Loadings":
        unit, weights, orthonormal, basis = Latent.of(x, found)
        both = xp.concatenate([unit, orthonormal], axis=1)  # Each factor is then read once.
        x_patterns, on_x = xp.split(x.factor @ both, 2, axis=1)
        y_patterns, on_y = (x_patterns, on_x) if y is x else xp.split(y.factor @ both, 2, axis=1)
        covariances = (found.y_latent.conj() * unit).sum(0).real
        correlations = covariances * reciprocal(root(sum_of_squares(found.y_latent, 0)))
        return cls(weights, basis, x_patterns, y_patterns, on_x, on_y, correlations)


def assemble(
    x: Block, y: Block, found: Components, count: int, x_rank: Array, stability_ratio: Array
) -> Fit:
    """Complete the components, padding them with zeros up to `count`."""
    fields = described(x, y, found, Loadings.of(x, y, found), count)
    return Fit(**fields, x_rank=x_rank, stability_ratio=stability_ratio)


def described(x: Block, y: Block, found: Components, loadings: Loadings, count: int) -> dict:
    """The fields of a `Fit` that do not take all of x's axes."""
    phase = sign_rule(loadings.x_patterns)[None, :]

    def full(a: Array) -> Array:
        return pad_columns(a, count)

    def explained(block: Block, on_block: Array) -> Array:
        return xp.cumsum(full(sum_of_squares(on_block, 0) * reciprocal(block.variance.sum())))

    def direction(weights: Array) -> Array:
        return full(weights * (phase * reciprocal(norm(weights, 0))[None, :]))

    return {
        "eigenvalues": full(found.eigenvalues),
        "x_weights": direction(loadings.weights),
        "y_weights": direction(found.y_weights),
        "x_patterns": full(loadings.x_patterns * phase),
        "y_patterns": full(loadings.y_patterns * phase),
        "explained_x": explained(x, loadings.x),
        "explained_y": explained(y, loadings.y),
        "correlations": full(loadings.correlations),
        "rank": found.x_latent.any(0).sum(dtype=xp.int32),
        "converged": xp.array(True),
        "_score_weights": full(loadings.weights * phase),
        "_basis": loadings.basis,
        "_loadings": loadings.y,
        "_x_preprocessing": x.preprocessing,
        "_y_preprocessing": y.preprocessing,
    }


@entry
def without_components(fit: Fit) -> Fit:
    """With all of them zero, so that it predicts y's mean."""
    kept = "x_rank", "stability_ratio", "converged", "_x_preprocessing", "_y_preprocessing"
    names = (field.name for field in dataclasses.fields(fit) if field.name not in kept)
    zeros: Any = {name: xp.zeros_like(getattr(fit, name)) for name in names}
    return dataclasses.replace(fit, **zeros)


def sign_rule(patterns: Array) -> Array:
    """The unit factors that make each column's largest entry real and positive."""
    size = ops.stop_gradient(abs2(patterns))
    # Symmetric designs have equal entries, and rounding must not choose between them.
    largest = xp.argmax(size >= 0.999**2 * size.max(0, keepdims=True), axis=0)
    return unit_columns(xp.take_along_axis(patterns, largest[None, :], axis=0))[0].conj()


def best_order(likeness: Array) -> Array:
    """The column for each row of a square matrix that makes the total likeness largest."""
    # Where nothing else decides, a component stays in its place. NaN would never end the search.
    return ops.assignment(-xp.nan_to_num(likeness) - 1e-5 * xp.eye(len(likeness)))
