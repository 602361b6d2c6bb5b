"""A few components from products with the blocks, which need no block's axes and no rank.

Each route takes one problem. It says whether its components have kept their digits and stand well
above rounding error. If not, the caller decomposes the blocks in full.
"""

from typing import Any, NamedTuple

from jax import Array

from jaxra._core.block import Block
from jaxra._engine import ops, xp
from jaxra._linalg import tolerances
from jaxra._linalg.basics import abs2, adjoint, is_moderate, norm, outside, reciprocal, unit_columns
from jaxra._linalg.jacobi import graded
from jaxra._linalg.lanczos import has_room
from jaxra._linalg.partial import partial_svd, product
from jaxra._linalg.tall import Matrix, Product, apply, apply_adjoint, formed, inverse_root
from jaxra._methods.components import Components, Loadings
from jaxra._methods.sphering import Sphered, as_it_is, reach_of_noise


class Candidate(NamedTuple):
    components: Components
    loadings: Loadings
    is_sound: Array


def principal(x: Block, y: Block | None, count: int) -> Candidate:
    """PCA. If there is a y, each component's weights for it follow its covariances."""
    u, s, latent, converged = partial_svd(x.factor, count)
    u = _sharpened(x, x.factor, u, latent / s[None, :])
    weights, patterns = u / s[None, :], u * s[None, :]
    is_sound = converged & _has_digits(s) & (_noise(x, weights) < 1).all()
    is_sound = is_sound & _is_unmoved(norm(x.noise, 0) / s, latent)
    if y is None:
        on_y, y_weights, y_latent, correlations = patterns, u, latent, xp.ones_like(s)
    else:
        is_sound = is_sound & y.is_finite
        y_weights = unit_columns(on_y := apply(y.factor, latent))
        y_latent = apply_adjoint(y.factor, y_weights)
        correlations = norm(on_y, 0) * reciprocal(norm(y_latent, 0))
    weights = x.unfiltered(weights)
    loadings = Loadings(weights, weights, patterns, on_y, patterns, on_y, correlations)
    return Candidate(Components(s**2, u, y_weights, latent, y_latent), loadings, is_sound)


def paired(x: Block, y: Block, new_x: Sphered, new_y: Sphered, count: int) -> Candidate:
    """By the SVD of the cross-covariance of the whitened blocks."""
    u, s, v, converged = partial_svd(_cross(new_x.factor, new_y.factor), count)
    x_latent, y_latent = apply_adjoint(new_x.factor, u), apply_adjoint(new_y.factor, v)
    u = _sharpened(x, new_x.factor, u, y_latent / s[None, :])
    v = _sharpened(y, new_y.factor, v, x_latent / s[None, :])
    found = Components(s**2, new_x.restored(u), new_y.restored(v), x_latent, y_latent)

    gram = adjoint(x_latent) @ x_latent
    sizes, (mixing, is_collinear) = xp.sqrt(xp.diag(gram).real), inverse_root(gram)
    on_x, on_y = apply(x.factor, x_latent), apply(y.factor, x_latent)
    weights = x.unfiltered(found.x_weights)
    loadings = Loadings(
        weights=weights / sizes[None, :],
        basis=apply(weights, mixing),
        x_patterns=on_x / sizes[None, :],
        y_patterns=on_y / sizes[None, :],
        x=apply(on_x, mixing),
        y=apply(on_y, mixing),
        correlations=s / (sizes * norm(y_latent, 0)),
    )
    is_sound = converged & new_x.is_sound & new_y.is_sound & _has_digits(s) & ~is_collinear
    moved = (new_x.noise * norm(y_latent, 0) + new_y.noise * sizes) / s
    is_sound = is_sound & _is_unmoved(moved, x_latent) & _are_real(x, y, found, loadings)
    return Candidate(found, loadings, is_sound)


def kernel_pls(x: Block, y: Block, count: int) -> Candidate:
    """PLS2 by Dayal and MacGregor's kernel algorithm, which deflates the cross-covariance alone.

    The latent variables are reorthogonalised, without which the later ones lose their digits.
    """
    new_x, new_y = as_it_is(x, y), as_it_is(y, x)
    predictors, responses = new_x.factor, formed(new_y.factor)

    def step(state: tuple[Array, Array], number: Array) -> tuple[tuple[Array, Array], tuple]:
        cross, latent = state
        u, converged = _leading_direction(cross)
        direction = cross if len(u) == 1 else cross @ u
        scores = apply_adjoint(predictors, direction)
        unit = unit_columns(outside(latent, scores))
        on_x, on_y = predictors @ unit, responses @ unit
        state = cross - (on_y.conj() * on_x.T).T, ops.extend(latent, number, unit)
        return state, (converged, *(each[:, 0] for each in (direction, scores, on_x, on_y)))

    cross = apply(predictors, adjoint(responses))
    start = cross, ops.room(responses.shape[1], count, cross.dtype)
    (_, latent), (converged, *steps) = ops.scan(step, start, xp.arange(count))
    directions, scores, on_x, on_y = (each.T for each in steps)
    triangle, s = xp.triu(adjoint(latent) @ scores), norm(directions, 0)
    weights = apply(directions, ops.solve_triangular(triangle, xp.eye(count, dtype=cross.dtype)))
    y_latent = apply_adjoint(responses, on_y)
    correlations = ops.squares(on_y, 0) / norm(y_latent, 0)
    weights = new_x.restored(weights)
    # A QR mixes the variables, and so would cost those in small units their digits.
    on_x = on_x if new_x.weights is None else apply(x.factor, latent)
    on_y = on_y if new_y.weights is None else apply(y.factor, latent)
    found, basis = Components(s**2, weights, on_y, latent, y_latent), x.unfiltered(weights)
    loadings = Loadings(basis, basis, on_x, on_y, on_x, on_y, correlations)

    # Deflation leaves the rounding error of the first cross-covariance in all the later ones.
    size = xp.sqrt(x.variance.sum()) * xp.sqrt(y.variance.sum())
    has_digits = (s > tolerances.DEFLATED(s) * size).all() & is_moderate(s, s.dtype).all()
    # The share of y that noise can reach is what the earlier components have left of it.
    left = norm(y_latent - latent @ xp.triu(adjoint(latent) @ y_latent, 1), 0) / norm(on_y, 0)
    moved = (new_x.noise * left + new_y.noise * xp.diag(triangle).real / s) / s
    is_sound = has_digits & _is_unmoved(moved, latent) & _are_real(x, y, found, loadings)
    return Candidate(found, loadings, converged.all() & is_sound)


def _leading_direction(cross: Array) -> tuple[Array, Any]:
    """The first right singular vector, which loses nothing by squaring, and if it converged."""
    rows, columns = cross.shape
    if columns == 1:
        return xp.ones((1, 1), cross.dtype), True
    if columns <= rows and not has_room(columns, 1):
        return xp.linalg.eigh(adjoint(cross) @ cross)[1][:, -1:], True
    return partial_svd(cross, 1)[2:]


def _cross(x: Matrix, y: Matrix) -> Matrix:
    """x yᴴ, with any whitening applied last, to the small product."""
    if isinstance(x, Product):
        return x.left @ formed(_cross(x.right, y))
    if isinstance(y, Product):
        return formed(_cross(x, y.right)) @ adjoint(y.left)
    return product(x, adjoint(y))


def _sharpened(block: Block, factor: Matrix, vectors: Array, latent: Array) -> Array:
    """`vectors` are factor @ latent, from which small variables get digits of their own."""
    least = tolerances.SQUARABLE(vectors)

    def by_product() -> Array:
        is_small = abs2(vectors).max(1, keepdims=True) < least**2
        return xp.where(is_small, apply(factor, latent), vectors)

    is_uneven = block.variance.min() < least**2 * block.variance.max()
    return ops.cond(is_uneven, by_product, lambda: vectors)


def _has_digits(s: Array) -> Array:
    return ~graded(s[-1], s[0]) & is_moderate(s, s.dtype).all()


def _is_unmoved(bounds: Array, latent: Array) -> Array:
    """Whether it makes no difference that the directions within rounding error were not removed.

    The bounds are on each component's turn, for errors that line up with its latent variable. Over
    n columns, rounding does that by one part in √n.
    """
    return (bounds < tolerances.UNTRUNCATED(bounds) * len(latent) ** 0.5).all()


def _are_real(x: Block, y: Block, found: Components, loadings: Loadings) -> Array:
    """Whether no rounding error in either block could have made one of the correlations."""
    noise = _noise(x, found.x_weights) / norm(found.x_latent, 0)
    noise = noise + _noise(y, found.y_weights) / norm(found.y_latent, 0)
    return (loadings.correlations > noise + tolerances.SURE_CORRELATION(noise)).all()


def _noise(block: Block, weights: Array) -> Array:
    """How large rounding error alone could make each latent variable."""
    return reach_of_noise(block) * xp.sqrt(block.noise**2 @ abs2(weights))
