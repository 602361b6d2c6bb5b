"""The SVD of a factor, truncated where rounding error takes over. This decides every rank."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxra._engine import ops, precise, xp
from jaxra._linalg.basics import (
    SHORT,
    abs2,
    adjoint,
    epsilon,
    fall_back,
    keep_columns,
    keep_rows,
    norm,
    outside,
    reciprocal,
)
from jaxra._linalg.derivatives import differentiate_as, eigenvectors, solve_diagonal, vanishing
from jaxra._linalg.svd import accurate_svd, plain_svd
from jaxra._linalg.tall import (
    Matrix,
    Product,
    arithmetic_error,
    as_product,
    formed,
    tall_qr,
    tall_r,
    times,
    triangular_r,
)

MARGIN = 4  # How many times its rounding error a variable or direction must be, to count.
ROW_GROWTH = 32  # How many times a row's rounding error one plain SVD may add to it.
PROBES = 8  # The chance that these find under a quarter of an error's size is 1e-4.
UNEVEN = 1e3  # Rows whose errors differ by more are kept apart by pivoting.
MAX_PASSES = 24  # One is usual. Each further pass separates another 16 orders of magnitude.


class TruncatedSVD(NamedTuple):
    """factor = u core wᴴ, with as many axes as the factor's shorter side.

    Columns of u and w past the rank are zero. The value of `core` is diagonal: the singular
    values, then ones. Its derivative is a full matrix, because u and w follow the factor's range
    but do not turn within it. That is what makes ties between singular values harmless.
    """

    u: Matrix
    core: Array
    w: Array
    rank: Array
    accuracy: Array  # The angle by which rounding may have turned the weakest axis.

    @property
    def live(self) -> Array:
        return xp.arange(len(self.core)) < self.rank

    @property
    def singular_values(self) -> Array:
        """Without derivatives; `principal` has them."""
        return ops.stop_gradient(xp.where(self.live, xp.diag(self.core).real, 0))

    def normalized(self, midway: Array | bool = False) -> tuple["TruncatedSVD", Array]:
        """The SVD of the factor divided by its largest singular value, and that divisor.

        With `midway` it is the geometric mean of the largest and the smallest, so that all their
        squares have room.
        """
        size = ops.stop_gradient(self.core[0, 0].real)
        if not ops.surely(xp.logical_not(midway)):  # Otherwise a batch of α shares the division.
            smallest = xp.where(self.live, self.singular_values, size).min()
            size = xp.where(midway, xp.sqrt(size) * xp.sqrt(smallest), size)
        return self._replace(core=self.core / xp.where(self.live, size, 1)[:, None]), size

    def solve(self, b: Array) -> Array:
        """core⁻¹ b."""
        return solve_diagonal(lambda z: self.core @ z, xp.diag(self.core), b)

    def solve_adjoint(self, b: Array) -> Array:
        """core⁻ᴴ b."""
        return solve_diagonal(lambda z: adjoint(self.core) @ z, xp.diag(self.core), b)

    def principal(self, count: int) -> tuple[Array, Array]:
        """The leading principal variances, and their directions as combinations of u's columns."""
        variances = self.singular_values**2
        directions = xp.diag(self.live).astype(self.core.dtype)

        def smooth(core: Array, variances: Array, directions: Array) -> tuple[Array, Array]:
            z = eigenvectors(lambda z: core @ (adjoint(core) @ z), variances, directions, count)
            return abs2(adjoint(core) @ z).sum(0), z

        leading = variances[:count], directions[:, :count]
        return differentiate_as(smooth, leading, self.core, variances, directions)


def varies(variance: Array, noise: Array) -> Array:
    """Whether a variable is more than its own rounding error."""
    return variance > (MARGIN * noise) ** 2


def decompose(
    factor: Array, noise: Array, metric: Array | None = None, *, lazy: bool = False
) -> TruncatedSVD:
    """Find the axes of a (variables, columns) factor whose rows have rounding errors `noise`.

    Given a lower-triangular `metric` L, they are the axes of L⁻¹ factor, of the same rank.
    Rows with NaN are left out, so the caller must check for them. If `lazy`, a long u may be a
    `Product`, and then the factor gets no derivatives.
    """
    frozen, noise = ops.stop_gradient((factor, noise))
    counts = varies(ops.squares(frozen, 1), noise)
    if metric is not None:
        svd = _row_wise_svd(frozen, noise, counts, ops.stop_gradient(metric))
        return _follow(ops.solve_triangular(metric, factor, lower=True), svd)
    if min(factor.shape) <= 2 * SHORT:
        return _follow(factor, _row_wise_svd(frozen, noise, counts))
    svd, unstable = _by_one_svd(frozen, noise, counts)
    lazy = lazy and isinstance(svd.u, Product)

    def again(needed: Array) -> TruncatedSVD:
        found = _row_wise_svd(frozen, noise * needed, counts & needed)
        return found._replace(u=as_product(found.u)) if lazy else found

    if lazy:
        return fall_back(svd, unstable, again)
    u = keep_rows(formed(svd.u), counts)
    return _follow(factor, fall_back(svd._replace(u=u), unstable, again))


def _by_one_svd(factor: Array, noise: Array, counts: Array) -> tuple[TruncatedSVD, Array]:
    """From one SVD, which serves for rows in similar units.

    Also whether it failed: by leaving the rank in doubt, or by not being row-wise backward stable.
    """
    kept, tall = keep_rows(factor, counts), len(factor) > factor.shape[1]
    split = tall_qr(kept if tall else adjoint(kept))
    left, s, right = plain_svd(split.r)

    # In units of each row's own error, every singular value would lie between these.
    least = s / xp.where(counts, noise, 0).max()
    most = s / xp.where(counts, noise, xp.inf).min()
    floor = _floor(factor, most[0])
    live = least > floor
    certain = (live | (most <= _floor(factor, least[0]))).all()
    accurate = epsilon(factor) * most[0] <= ROW_GROWTH
    long, short = times(split.q, keep_columns(left, live)), keep_columns(adjoint(right), live)
    svd = TruncatedSVD(
        u=long if tall else short,
        core=xp.diag(xp.where(live, s, 1)).astype(factor.dtype),
        w=short if tall else formed(long),
        rank=live.sum(dtype=xp.int32),
        accuracy=floor / xp.where(live, least, xp.inf).min(),
    )
    if isinstance(svd.u, Product):
        # Products spread the SVD's error over the rows by their size, so most get far less.
        accurate = ops.cond(accurate, lambda: True, lambda: _reproduces(svd, kept, noise))
    return svd, ~(certain & accurate)


def _reproduces(svd: TruncatedSVD, factor: Array, noise: Array) -> Array:
    """Whether the axes give back each row, as measured along a few random directions."""
    probes = np.random.default_rng(0).normal(size=(factor.shape[1], PROBES)).astype(factor.dtype)
    errors = factor @ probes - svd.u @ (svd.core @ (adjoint(svd.w) @ probes))
    return (abs2(errors).mean(1) <= (ROW_GROWTH / 4 * noise) ** 2).all()


def _row_wise_svd(
    factor: Array, noise: Array, counts: Array, metric: Array | None = None
) -> TruncatedSVD:
    """Row-wise backward stable: each row keeps its own digits, whatever the others' units."""
    w, rank, accuracy = _significant_span(keep_rows(factor / noise[:, None], counts))
    spanned = keep_rows(factor @ w, counts)
    noise = noise * counts
    if metric is not None:
        spanned = ops.solve_triangular(metric, spanned, lower=True)
        noise = xp.maximum(noise / xp.diag(metric).real, epsilon(noise) * norm(spanned, 1))

    def separated(needed: Array) -> tuple[Array, Array]:
        triangle, q = pivoted_lq(spanned * needed, MARGIN * noise, rank)
        return triangle, w @ q

    uneven = noise.max() > UNEVEN * xp.where(noise > 0, noise, xp.inf).min()
    spanned, w = fall_back((spanned, w), uneven, separated)
    rank = spanned.any(0).sum(dtype=xp.int32)
    _, s, rotation = accurate_svd(triangular_r(spanned), rank, pivoted=uneven)
    u = _left_vectors(spanned, rotation, s, uneven)
    return TruncatedSVD(
        u, xp.diag(xp.where(s == 0, 1, s)).astype(u.dtype), w @ rotation, rank, accuracy
    )


def noise_floor(variables: int, columns: int) -> float:
    """The singular value that the rows' errors can reach, with each row in units of its own."""
    # They add up: along every direction if they are independent, and along one if the rows are
    # copies.
    return max(MARGIN * (1 + max(1, variables / columns) ** 0.5) / 2, variables**0.5 / 4)


def _floor(factor: Array, largest: Array) -> Array:
    """With the SVD's own errors, which rows that repeat take to over half of this."""
    return xp.maximum(noise_floor(*factor.shape), 3 * arithmetic_error(factor) * largest)


def _significant_span(scaled: Array) -> tuple[Array, Array, Array]:
    """The row space of a factor whose rows are in units of their own rounding error."""
    variables, columns = scaled.shape
    if variables > columns:
        _, signal, wh = plain_svd(tall_r(scaled))
        w = adjoint(wh)
    else:
        split = tall_qr(adjoint(scaled))
        rotation, signal, _ = plain_svd(split.r)
        w = split.q @ rotation
    floor = _floor(scaled, signal[0])
    live = signal > floor
    accuracy = floor / xp.where(live, signal, xp.inf).min()
    return w * live[None, :], live.sum(dtype=xp.int32), accuracy


def _left_vectors(a: Array, right: Array, s: Array, uneven: Array) -> Array:
    """a right / s, in which even the tiny entries have correct digits of their own.

    Those are for variables in large units, and a prediction multiplies them by those units. They
    come from taking each vector off the larger ones. Each pass starts again from a's columns, since
    an error outside their span would stay.
    """
    sizes = norm(a, 0)
    basis = a * reciprocal(sizes)[None, :]

    def improve(state: tuple) -> tuple:
        _, mixing, count, _ = state
        u = basis @ mixing
        overlaps = xp.triu(adjoint(u) @ u, 1)
        # An overlap is settled once it is the rounding error of its own terms.
        rounding = 16 * epsilon(u) * len(u) ** 0.5 * (abs(u).T @ abs(u))
        again = uneven & (abs(overlaps) > rounding).any() & (count < MAX_PASSES)
        return u - u @ overlaps, mixing - mixing @ overlaps, count + 1, again

    mixing = sizes[:, None] * right * reciprocal(s)[None, :]
    return ops.while_loop(lambda state: state[-1], improve, (basis, mixing, 0, True))[0]


def _follow(factor: Array, svd: TruncatedSVD) -> TruncatedSVD:
    u, core, w = ops.with_rules(_moving)(factor, ops.stop_gradient(svd))
    return svd._replace(u=u, core=core, w=w)


@jax.custom_jvp
def _moving(factor: Array, frozen: TruncatedSVD) -> tuple[Array, Array, Array]:
    return frozen.u, frozen.core, frozen.w


@_moving.defjvp
@precise
def _moving_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    (factor, frozen), (change, _) = primals, tangents
    svd = _follow(factor, frozen)
    u, w = svd.u, svd.w

    def turn_u(image: Array) -> Array:
        turned = adjoint(svd.solve_adjoint(adjoint(outside(u, image))))
        return xp.where(svd.rank < len(u), turned, 0)

    def turn_w(image: Array) -> Array:
        turned = adjoint(svd.solve(adjoint(outside(w, image))))
        return xp.where(svd.rank < len(w), turned, 0)

    image = change @ w
    du, dw = turn_u(image), turn_w(adjoint(change) @ u)
    # Nearby, the factor has gained a part outside these axes, which pulls on them too.
    rest = beyond(factor, svd)
    du, dw = du + turn_u(rest @ dw), dw + turn_w(adjoint(rest) @ du)
    return (u, svd.core, w), (du, adjoint(u) @ image, dw)


def beyond(factor: Array, svd: TruncatedSVD) -> Array:
    """The factor outside its axes: zero, with a derivative where the rank could rise."""

    def rest() -> Array:
        found = adjoint(outside(svd.w, adjoint(outside(svd.u, factor))))
        return xp.where(svd.rank < min(factor.shape), vanishing(found), 0)

    return ops.for_derivatives(rest, factor)


def pivoted_lq(a: Array, noise: Array, rank: Array) -> tuple[Array, Array]:
    """Householder LQ with row pivoting (Hough and Vavasis, 1997): l = a q, and the unitary q.

    Column j of l is as small as what j pivots leave of a. So no column holds anything of the larger
    rows before it, not even their rounding error, which could outweigh a row in small units. A row
    is used up once it is within its `noise`. Columns from `rank` on are zero, and stay so.
    """
    places = xp.arange(a.shape[1])

    def reflect(state: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], None]:
        scaled, q = state
        later = ((places >= j) & (places < rank))[None, :]
        left = norm(xp.where(later, scaled, 0), 1)
        counts = left >= 1
        pivot = xp.where(counts, left * noise, -1).argmax()

        # Householder's reflection takes what is left of the pivot's row to place j.
        row = xp.where(later[0], ops.take(scaled, pivot), 0)
        phase = xp.where(row[j] == 0, 1, row[j] * reciprocal(abs(row[j])))
        mirror = ops.put(row, j, row[j] + phase * ops.take(left, pivot))[None, :]
        mirror = mirror * (2**0.5 * reciprocal(norm(mirror, 1)))[:, None]
        scaled, q = (each - each @ adjoint(mirror) * mirror for each in (scaled, q))

        is_pivot = xp.arange(len(a)) == pivot
        used_up = later & (is_pivot[:, None] & (places > j)[None, :] | ~counts[:, None])
        return (xp.where(used_up, 0, scaled), q), None

    start = a * reciprocal(noise)[:, None], xp.eye(len(places), dtype=a.dtype)
    scaled, q = ops.scan(reflect, start, places)[0]
    return scaled * noise[:, None], q
