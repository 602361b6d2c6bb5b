"""Varimax rotation of principal components."""

import dataclasses

from jax import Array

from jaxra._core import checks
from jaxra._core.block import svd_of
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, require_moments
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.trees import map_batch
from jaxra._linalg import tolerances
from jaxra._linalg.basics import abs2, adjoint, norm, reciprocal
from jaxra._linalg.derivatives import differentiate_as
from jaxra._linalg.frames import stationary_frame
from jaxra._linalg.qr import orthonormalize
from jaxra._linalg.truncated import TruncatedSVD
from jaxra._methods.components import checked_count
from jaxra._methods.pca import fit_from_x


@entry
def varimax(
    moments: Moments, n_components: int, *, normalize: bool = True, max_iterations: int = 1000
) -> Fit:
    """PCA, rotated so that each pattern is large on a few variables and small on the rest.

    The rotation maximises the variance of the squared `x_patterns` (Kaiser, 1958). The latent
    variables stay uncorrelated, and together explain what PCA's do. Each of the `eigenvalues` is
    the variance that one explains, in descending order.

    Parameters
    ----------
    normalize
        Kaiser's normalisation, which gives every variable the same say in the rotation.
    max_iterations
        The most sweeps over all pairs of components.
    """
    require_moments(moments, "varimax")
    count = checked_count(n_components, moments.x.n_variables)
    checks.option("normalize", normalize, (True, False))
    limit = checks.count("max_iterations", max_iterations)
    fit = _varimax(moments, svd_of(moments.x), count, bool(normalize), limit)
    checks.warn_unless(fit.converged, "varimax did not converge", "Raise max_iterations.")
    return fit


@program(2, 3)
def _varimax(moments: Moments, svd: TruncatedSVD, count: int, normalize: bool, limit: Array) -> Fit:
    def fit(moments: Moments, svd: TruncatedSVD) -> Fit:
        variances, directions = svd.principal(min(count, len(svd.core)))
        # Through QR the latent variables stay orthonormal, derivatives included, at a tie.
        latent, mixing = orthonormalize(adjoint(svd.core) @ directions, variances > 0)
        patterns = svd.u @ (svd.core @ latent)

        size = norm(patterns, 1)
        # A variable that the components leave out has only rounding error to normalise.
        counts = size > tolerances.IN_SPAN(size) * norm(moments.x.factor, 1)
        scale = reciprocal(size * counts) if normalize else reciprocal(size.max(keepdims=True))
        rotation, converged = varimax_rotation(patterns * scale[:, None], limit)

        explained = abs2(patterns @ rotation).sum(0)
        order = xp.argsort(-explained)
        rotation, explained = ops.take(rotation, order, 1), ops.take(explained, order)
        weights, latent = svd.u @ (directions @ mixing @ rotation), svd.w @ (latent @ rotation)
        result = fit_from_x(moments, svd, explained, weights, latent, count)
        return dataclasses.replace(result, converged=result.converged & converged)

    return map_batch(fit, (moments, svd), [moments.batch_shape] * 2)


def varimax_rotation(patterns: Array, limit: Array) -> tuple[Array, Array]:
    """Turn one pair of columns at a time to its best angle.

    Unlike a gradient method, this leaves the stationary point where symmetric designs start.
    """
    frozen, count = ops.stop_gradient(patterns), patterns.shape[1]
    live = frozen.any(0)

    def turn(state: tuple[Array, Array], pair: Array) -> tuple[tuple[Array, Array], Array]:
        plane, moves = _best_turn(state[0][:, pair], live[pair].all())
        turned, rotation = (ops.put(a, pair, a[:, pair] @ plane, 1) for a in state)
        return (turned, rotation), moves

    def sweep(state: tuple) -> tuple:
        matrices, moves = ops.scan(turn, state[0], xp.stack(xp.triu_indices(count, 1), axis=1))
        return matrices, xp.any(moves), state[2] + 1

    start = (frozen, xp.diag(live).astype(frozen.dtype)), xp.array(True), 0
    (_, rotation), moving, _ = ops.while_loop(lambda s: s[1] & (s[2] < limit), sweep, start)
    return differentiate_as(_following, rotation, patterns, rotation), ~moving


def _best_turn(pair: Array, allowed: Array) -> tuple[Array, Array]:
    """The best unitary 2 × 2 matrix for two columns, and whether it is worth applying.

    Mixing the columns rotates each variable's point (|a|² − |b|², 2 Re a̅b, 2 Im a̅b). The
    criterion is the variance of the first coordinate, so that must become the principal axis.
    """
    a, b = pair.T
    product = 2 * a.conj() * b
    points = xp.stack([abs2(a) - abs2(b), product.real, product.imag])
    points = points if xp.iscomplexobj(pair) else points[:2]
    centred = points - points.mean(1, keepdims=True)
    scatter = centred @ centred.T
    values, vectors = xp.linalg.eigh(scatter)
    least = tolerances.WORTH_ROTATING(scatter) * (points**2).sum()
    moves = allowed & (values[-1] - scatter[0, 0] + norm(scatter[0, 1:], 0) > least)

    axis = xp.where(vectors[0, -1] < 0, -vectors[:, -1], vectors[:, -1])
    cos = xp.sqrt((1 + axis[0]) / 2)
    sin = (ops.complex(axis[1], -axis[2]) if xp.iscomplexobj(pair) else axis[1]) / (2 * cos)
    plane = xp.stack([cos, -sin.conj(), sin, cos]).reshape(2, 2)
    return xp.where(moves, plane, xp.eye(2, dtype=pair.dtype)), moves


def _following(patterns: Array, rotation: Array) -> Array:
    def ascent(rotation: Array) -> Array:
        turned = patterns @ rotation
        # Any multiple of the rotation may be added. This one keeps the equations regular where
        # a pattern is as flat as it can be.
        squares = abs2(turned) - abs2(turned).mean(0, keepdims=True)
        return adjoint(patterns) @ (turned * squares) + rotation

    return stationary_frame(ascent, rotation)
