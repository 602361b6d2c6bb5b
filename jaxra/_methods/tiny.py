"""What a sweep reports of CR-PLS, for many problems that have only a few axes each.

A product of 5 × 5 matrices costs a library far more in overhead than in arithmetic. Here matrices
are (rows, columns, elements, alphas) and products are written out, so that each step is one vector
instruction for many fits. Nothing grows with the number of variables.

Along x's axes, the latent variables t solve G (a + b G)⁻¹ KᴴK t = λ t, where G is XᴴX and K is y.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.block import Block
from jaxra._core.linalg.axes import beyond
from jaxra._core.linalg.basics import SHORT, abs2, adjoint, reciprocal, root
from jaxra._core.linalg.derivatives import differentiate_as, ties, vanishing
from jaxra._core.linalg.jacobi import places, rotate
from jaxra._core.moments import Moments, responses
from jaxra._core.trees import nan_unless
from jaxra._methods.pair import Pair
from jaxra._methods.problem import Prepared, Problem, ridge_at


class _Reduced(NamedTuple):
    """One problem at size 1, in coordinates along each block's axes."""

    x_core: Array
    y_core: Array
    k: Array  # y, along x's axes
    # What a rise in rank would add to KKᴴ through x, and to KᴴK: zero but for second derivatives.
    x_excess: Array
    y_excess: Array


class _Solution(NamedTuple):
    eigenvalues: Array
    latent: Array  # t
    image: Array  # K t
    extension: Array  # to K, for the part of t that a rise in x's rank would put outside its axes


def suits(problem: Problem, x: Block, y: Any, metric: Array | None) -> bool:
    axes = max(min(block.factor.shape[-2:]) for block in (x, y))
    return problem.variant == "svd" and metric is None and axes <= SHORT


def working_bytes(moments: Moments) -> tuple[int, int]:
    """Roughly the memory that decomposing one element takes, and that each of its fits adds."""
    factors = [moments.x.factor, responses(moments, "sweep").factor]
    entries = sum(math.prod(factor.shape[-2:]) for factor in factors)
    axes = math.prod(min(factor.shape[-2:]) for factor in factors)
    return 4 * entries * factors[0].itemsize, 3 * axes * factors[0].itemsize


def summaries(problem: Problem, prepared: Prepared, alphas: Array) -> dict[str, Array]:
    """The fields of `Sweep`, for one problem or for a batch with one axis."""
    if not prepared.x.batch_shape:
        batch = jax.tree.map(lambda leaf: leaf[None], prepared)
        return jax.tree.map(lambda leaf: leaf[0], summaries(problem, batch, alphas))

    reduced, each = jax.vmap(functools.partial(_reduce, problem.relative, alphas))(prepared)
    reduced = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1)[..., None], reduced)
    rank = jnp.broadcast_to(prepared.link.rank[:, None], each["a"].shape)
    found = _solve(
        reduced,
        each["a"],
        each["b"],
        rank,
        prepared.y_axes.rank,
        min(problem.n_components, *reduced.k.shape[:2]),
    )
    x_parts, y_parts, correlations = _describe(reduced, found)

    def full(values: Array) -> Array:
        missing = [(0, problem.n_components - len(values)), (0, 0), (0, 0)]
        return jnp.moveaxis(jnp.pad(values, missing), 0, -1)

    def running(parts: Array) -> Array:
        earlier = jnp.tri(problem.n_components, len(parts), dtype=bool)[..., None, None]
        return jnp.moveaxis(jnp.where(earlier, parts[None], 0).sum(1), 0, -1)

    fields = {
        "eigenvalues": full(found.eigenvalues * each["scale"][None]),
        "explained_x": running(x_parts * each["x_share"][None]),
        "explained_y": running(y_parts * each["y_share"][None]),
        "correlations": full(correlations),
        "rank": jnp.minimum(rank, problem.n_components),
        "x_rank": jnp.broadcast_to(prepared.x_axes.rank[:, None], rank.shape),
        "stability_ratio": each["stability"],
    }
    return nan_unless(each["valid"] & ~jnp.isnan(found.eigenvalues[0]), fields)


def _reduce(relative: bool, alphas: Array, prepared: Prepared) -> tuple[_Reduced, dict[str, Array]]:
    """What all values of α share, and the numbers that differ among them."""
    x, y, _, x_axes, y_axes, link, _ = prepared
    pair, x_size, y_size = Pair(x.factor, y.factor, x_axes, y_axes, link).normalized()
    coordinates = pair.y_axes.core @ adjoint(y_axes.w)
    through_x = beyond(pair.x, pair.x_axes) @ adjoint(coordinates)
    through_y = beyond(pair.y, pair.y_axes) @ x_axes.w
    reduced = _Reduced(
        pair.x_axes.core,
        pair.y_axes.core,
        coordinates @ x_axes.w,
        adjoint(through_x) @ through_x,
        adjoint(through_y) @ through_y,
    )

    def at(alpha: Array) -> dict[str, Array]:
        ridge = ridge_at(x, x_axes, alpha, relative)._replace(rest=beyond(x.factor, x_axes))
        size = lax.stop_gradient(ridge.a + ridge.b * x_size**2)
        return {
            "a": ridge.a / size,
            "b": ridge.b * x_size**2 / size,
            "scale": x_size**2 / size * y_size**2,
            "x_share": x_size**2 * reciprocal(x.variance.sum()),
            "y_share": y_size**2 * reciprocal(y.variance.sum()),
            "stability": ridge.stability_ratio(),
            "valid": prepared.allows(alpha),
        }

    return reduced, jax.vmap(at)(alphas)


def _solve(
    reduced: _Reduced, a: Array, b: Array, rank: Array, y_rank: Array, count: int
) -> _Solution:
    """From the SVD of the whitened cross-covariance, as in `pair.simultaneous`."""
    frozen, diagonal = lax.stop_gradient(reduced), _diagonal(lax.stop_gradient(reduced.x_core)).real
    divisor = lax.stop_gradient(a[None] + b[None] * diagonal**2)[:, None]
    scale = diagonal[:, None] * lax.rsqrt(divisor)
    columns = frozen.k.conj() * scale.swapaxes(0, 1)
    z, values, u = _svd(columns, rank, y_rank)
    inverse = reciprocal(root(values))[None]
    none = vanishing(frozen.k * scale.swapaxes(0, 1))
    whole = _Solution(values, scale * z * inverse, u * root(values)[None], none)
    leading = _Solution(values[:count], whole.latent[:, :count], whole.image[:, :count], none)
    return differentiate_as(
        functools.partial(_smooth, count),
        leading,
        reduced,
        a,
        b,
        whole,
        z * inverse / scale,
        divisor,
    )


def _svd(columns: Array, rank: Array, y_rank: Array) -> tuple[Array, Array, Array]:
    """The left vectors times σ, σ², and the right vectors. Columns past y's rank are zero."""
    count, rows = columns.shape[:2]
    wanted = jnp.arange(min(count, rows))[:, None, None]

    def of_first(width: int, columns: Array) -> tuple[Array, Array, Array]:
        columns = jnp.pad(columns[:width], [(0, max(0, width - count)), (0, 0), (0, 0), (0, 0)])
        identity = jnp.eye(width, min(width, count), dtype=columns.dtype)[..., None, None]
        z, u, converged = rotate(columns, jnp.tile(identity, (1, 1, *rank.shape)), rank)
        values = abs2(z).sum(1)
        chosen = (places(values)[:, None] == wanted[None]) & (wanted < rank[None])[None]
        z, u = (jnp.where(chosen[:, None], each[:, :, None], 0).sum(0) for each in (z, u))
        u = jnp.pad(u, [(0, count - len(u)), (0, 0), (0, 0), (0, 0)])
        underflows = (wanted < rank[None]) & (_squares(z) < jnp.finfo(z.dtype).tiny)
        return z, jnp.where((converged & ~underflows.any(0))[None], _squares(z), jnp.nan), u

    # The work grows as the cube of the width, so the columns that are zero stay out of it.
    branches = [functools.partial(of_first, width) for width in range(3, max(count, 3) + 2, 2)]
    return lax.switch(y_rank.max() // 2 - 1, branches, columns)


def _smooth(
    count: int,
    reduced: _Reduced,
    a: Array,
    b: Array,
    whole: _Solution,
    duals: Array,
    divisor: Array,
) -> _Solution:
    """The same from its equations. `duals` are the left eigenvectors, with dualsᴴ latent = I.

    As in `derivatives.singular_vectors`, both sides are solved for at once, which keeps the digits
    of small components.
    """
    (values, latent, images, _), duals, divisor = lax.stop_gradient((whole, duals, divisor))
    start, leading, sigma = (
        (latent[:, :count], images[:, :count]),
        values[None, :count],
        root(values),
    )
    a, b, gram = a[None, None], b[None, None], _product(_adjoint(reduced.x_core), reduced.x_core)
    u, tied = images * reciprocal(sigma)[None], ties(values, count)
    through_x = _product(reduced.x_excess, start[1]) * reciprocal(a) * reciprocal(leading)
    through_y = _product(reduced.y_excess, start[0])

    def divide(_: Any, rhs: Array) -> Array:
        return rhs / divisor

    def regress(image: Array) -> tuple[Array, Array]:
        """t λ, and the λ in it, which is a matrix where values tie."""
        # The product's own value has lost the digits of its entries on x's large axes.
        target = leading * duals[:, :count] + vanishing(_product(_adjoint(reduced.k), image))
        rhs = _product(gram, target + through_y)
        fitted = lax.custom_linear_solve(
            lambda s: a * s + b * _product(gram, s), rhs, divide, divide
        )
        return fitted, tied[:count] * _product(_adjoint(duals[:, :count]), fitted)

    def residual(both: tuple[Array, Array]) -> tuple[Array, Array]:
        (t, image), (fitted, eigenvalues) = both, regress(both[1])
        return fitted - _product(t, eigenvalues), image - _product(reduced.k, t) - through_x

    other = jnp.where(tied, 0, sigma[:, None])
    inverse_gaps = reciprocal(other**2 - leading)

    def solve(_: Any, rhs: tuple[Array, Array]) -> tuple[Array, Array]:
        (q, t_rest), (p, image_rest) = _split(latent, duals, rhs[0]), _split(u, u, rhs[1])
        along_t, along_u = q - other * p, sigma[:, None] * q - leading * p
        return (
            _product(latent, inverse_gaps * along_t) - t_rest * reciprocal(leading),
            _product(u, inverse_gaps * along_u) + image_rest,
        )

    def solve_transposed(_: Any, rhs: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.linear_transpose(functools.partial(solve, None), rhs)(rhs)[0]

    t, image = lax.custom_root(
        residual,
        start,
        lambda _, known: known,
        lambda jacobian, rhs: lax.custom_linear_solve(jacobian, rhs, solve, solve_transposed),
    )
    extension = _product(through_x, _adjoint(duals[:, :count]))
    return _Solution(_diagonal(regress(image)[1]).real, t, image, extension)


def _split(basis: Array, duals: Array, a: Array) -> tuple[Array, Array]:
    """a's coordinates in the basis, and the rest. A second pass removes the first one's error."""
    coordinates = _product(_adjoint(duals), a)
    rest = a - _product(basis, coordinates)
    return coordinates, rest - _product(basis, _product(_adjoint(duals), rest))


def _describe(reduced: _Reduced, found: _Solution) -> tuple[Array, Array, Array]:
    """The variance of x and of y that each component adds, and its correlation."""

    def y_variance(t: Array, image: Array) -> Array:
        excess = vanishing(_product(reduced.y_excess, t))
        return _squares(image) + (t.conj() * excess).real.sum(0)

    _, latent, image, extension = found
    # One length at a time, since their product could underflow.
    to_unit = reciprocal(root(_squares(image)))
    y_size = root(_squares(_product(_adjoint(reduced.y_core), image * to_unit[None])))
    covariance = y_variance(latent, image) * to_unit * reciprocal(root(_squares(latent)))
    basis = _orthonormal(latent)
    return (
        _squares(_product(reduced.x_core, basis)),
        y_variance(basis, _product(reduced.k + extension, basis)),
        covariance * reciprocal(y_size),
    )


def _orthonormal(columns: Array) -> Array:
    """By Gram-Schmidt. Twice is enough, even for nearly parallel columns."""
    places = jnp.arange(columns.shape[1])[:, None, None]

    def remove(columns: Array, k: Array) -> tuple[Array, None]:
        column = lax.dynamic_slice_in_dim(columns, k, 1, axis=1)
        overlaps = (column.conj() * columns).sum(0) * reciprocal(_squares(column)) * (places > k)
        return columns - overlaps[None] * column, None

    columns = lax.scan(remove, columns, jnp.tile(places.ravel()[:-1], 2))[0]
    return columns * reciprocal(root(_squares(columns)))[None]


def _product(a: Array, b: Array) -> Array:
    return (a[:, :, None] * b[None]).sum(1)


def _squares(a: Array) -> Array:
    return abs2(a).sum(0)


def _adjoint(a: Array) -> Array:
    return a.swapaxes(0, 1).conj()


def _diagonal(a: Array) -> Array:
    return jnp.where(jnp.eye(len(a), dtype=bool)[..., None, None], a, 0).sum(0)
