"""Comparing each resample with the fit, and the intervals that follow."""

from typing import NamedTuple

from jax import Array

from jaxra._core.fit import Fit, Predictor, coefficients_of
from jaxra._core.observations import Observations, Rows
from jaxra._engine import ops, program, xp
from jaxra._engine.trees import describe, record
from jaxra._inference.validation.scoring import HeldOut, errors_of, skill, squared_departures
from jaxra._linalg import tolerances
from jaxra._linalg.basics import abs2, adjoint, reciprocal, root, unit_columns
from jaxra._methods.components import best_order

MOST_KURTOSIS = 6  # A normal distribution has 3.
MOST_SKEW, SMALL = 0.2, 100  # L-skewness, in up to this many rows. It may grow with their root.
LEVELS = 5
MOST_COEFFICIENTS = 2**18  # For more, forming them would take longer than the fits.


@record
class Estimate:
    """A quantity and its uncertainty. The limits are NaN where no interval can be trusted."""

    value: Array
    standard_error: Array
    lower: Array
    upper: Array


@record
class Bootstrap:
    """Components are on the last axis, in the order and with the signs of `fit`.

    There are no intervals where a resample can be fitted all but perfectly: for RDA whose x and
    conditions have more directions than half the rows, or CCA with that many in all. Nor are there
    from the first latent variable that has a kurtosis above 6, or for the share from the first
    that is too skewed for so few rows.

    Attributes
    ----------
    fit
        To all the rows.
    x_patterns, y_patterns
        The fit's, with an interval for each entry.
    explained_y
        The share that the first 1, 2, … components would explain in endless data, corrected for
        the upward bias of the fitted share. For PLS and CR-PLS no interval covers it reliably, so
        read `out_of_bag`.
    out_of_bag
        The skill of each resample's fit on the rows that it left out, scored as in
        `cross_validate`. It is low, since a resample holds only 63 % of the rows.
    congruence
        The mean cosine between a resample's patterns and the fit's. Below about 0.9, a component
        is mixed up with others. A high value is no evidence of a link.
    coefficients
        The fit's, with an interval for each. They are for what this many components would give in
        endless data. None with no y, or for more than 262,144 coefficients.
    eigenvalues
        The fit's, with an interval for each.
    """

    fit: Fit
    x_patterns: Estimate
    y_patterns: Estimate
    explained_y: Estimate
    out_of_bag: Array
    congruence: Array
    coefficients: Estimate | None
    eigenvalues: Estimate

    def __repr__(self) -> str:
        return describe(self, "explained_y out_of_bag congruence")


class Trust(NamedTuple):
    """Which intervals simulation finds to cover the truth, for this method on this many rows."""

    patterns: Array
    share: bool


class Refit(NamedTuple):
    """What is compared of a resample's fit. x's rank, which is costly, stays unread."""

    x_patterns: Array
    y_patterns: Array
    explained_y: Array
    predictor: Predictor
    eigenvalues: Array


class Sums(NamedTuple):
    """What each resample adds. Shifts from the fit have a first axis for them and their squares."""

    x_patterns: Array
    y_patterns: Array
    explained_y: Array  # on the scale of `_stretched`
    congruence: Array
    errors: Array
    departures: Array
    coefficients: Array | None
    eigenvalues: Array  # as logarithms of ratios


def n_coefficients(fit: Fit, observations: Observations) -> int:
    """How many get an interval."""
    count = len(fit.x_patterns) * len(fit.y_patterns)
    return count if "y" in observations.tables and count <= MOST_COEFFICIENTS else 0


def _stretched(share: Array) -> Array:
    """−log(1 − share), on which the bias of a fitted share hardly depends on the share."""
    return -xp.log(xp.maximum(1 - share, tolerances.PERFECT_FIT(share)))


@program()
def compare(
    fit: Fit,
    refits: Refit,
    observations: Observations,
    drawn: Rows,
    left_out: Rows,
    weights: Array | None,
) -> Sums:
    """For a batch of resamples."""
    return ops.vmap(_compare, (None, 0, None, 0, 0, None))(
        fit, refits, observations, drawn, left_out, weights
    )


def _compare(
    fit: Fit,
    refit: Refit,
    observations: Observations,
    drawn: Rows,
    left_out: Rows,
    weights: Array | None,
) -> Sums:
    pairs = [(fit.x_patterns, refit.x_patterns), (fit.y_patterns, refit.y_patterns)]
    # A pattern of one variable always looks the same.
    telling = [pair for pair in pairs if len(pair[0]) > 1] or pairs
    cosines = xp.stack([adjoint(unit_columns(a)) @ unit_columns(b) for a, b in telling]).mean(0)
    order = best_order(abs2(ops.stop_gradient(cosines)))
    matched = xp.take_along_axis(cosines, order[:, None], axis=1)[:, 0]
    signs = xp.where(matched < 0, -1, 1).astype(matched.dtype)[None, :]
    shifts = [ops.take(new, order, 1) * signs - old for old, new in pairs]
    shifts.append(_stretched(refit.explained_y) - _stretched(fit.explained_y))
    x_patterns, y_patterns, explained = (xp.stack([shift, shift**2]) for shift in shifts)
    squares = xp.ones(len(fit.y_patterns), signs.dtype) if weights is None else weights**2
    held_out = HeldOut.of(observations, left_out, weights)
    errors = errors_of(refit.predictor, len(order), False, held_out)[1:]
    departures = squared_departures(observations, drawn, left_out) @ squares
    coefficients = None
    if n_coefficients(fit, observations):
        shift = coefficients_of(refit.predictor) - fit.coefficients
        coefficients = xp.stack([shift, shift**2])
    ratios = ops.take(refit.eigenvalues, order) * reciprocal(fit.eigenvalues)
    logs = xp.log(xp.where(ratios > 0, ratios, 1))
    return Sums(
        x_patterns,
        y_patterns,
        explained,
        xp.abs(matched),
        errors,
        departures,
        coefficients,
        xp.stack([logs, logs**2]),
    )


@program()
def summarize(
    fit: Fit,
    x: Array,
    scores: Array,
    sums: Sums,
    total: Array,
    level: Array,
    blocks: Array,
    trust: Trust,
) -> Bootstrap:
    """`scores` are the fit's latent variables on its own rows."""
    z = ops.ndtri((1 + level) / 2)
    # Few rows or blocks understate the spread, and leave it uncertain: this is Student's t.
    z = (z + (z**3 + z) / (4 * (blocks - 1))).astype(scores.dtype)
    # So do heavy tails, whose largest values a sample tends to lack.
    kurtosis = (scores**4).mean(0) * reciprocal((scores**2).mean(0) ** 2)
    kurtosis = ops.stop_gradient(kurtosis).clip(3)
    # Coefficients follow each component as far as it explains y, so late ones' tails hardly count.
    gains = ops.stop_gradient(xp.diff(xp.pad(fit.explained_y, (1, 0))))
    overall = (kurtosis @ gains * reciprocal(gains.sum())).clip(3)
    overall_z, kurtosis = z * xp.sqrt(overall / 3), ops.cummax(kurtosis)
    z, trusted = z * xp.sqrt(kurtosis / 3), trust.patterns & (kurtosis <= MOST_KURTOSIS)
    congruence = sums.congruence / total

    def moments(shifts: Array) -> tuple[Array, Array]:
        bias, square = shifts / total
        return bias, root(xp.maximum(square - bias**2, 0) * blocks / (blocks - 1))

    def pattern(value: Array, shifts: Array) -> Estimate:
        bias, error = moments(shifts)
        # Matching picks the nearest component, which hides part of the spread of a weak one.
        reach = root(error**2 + bias**2) * (z * reciprocal(congruence))[None, :]
        return Estimate(value, error, *_only(trusted[None, :], value - reach, value + reach))

    def coefficients(shifts: Array) -> Estimate:
        value, (bias, error) = fit.coefficients, moments(shifts)
        reach = root(error**2 + bias**2) * overall_z
        return Estimate(
            value,
            error,
            *_only(trust.patterns & (overall <= MOST_KURTOSIS), value - reach, value + reach),
        )

    def eigenvalues(shifts: Array) -> Estimate:
        value, (bias, error) = fit.eigenvalues, moments(shifts)
        factor = xp.exp(root(error**2 + bias**2) * z)
        return Estimate(value, value * error, *_only(trusted, value / factor, value * factor))

    bias, error = moments(sums.explained_y)
    centre = _stretched(fit.explained_y) - bias
    # The bias is itself an estimate, made where the link is stronger than the true one.
    reach = z * error + xp.abs(bias) / 3
    value, *limits = (-xp.expm1(-xp.maximum(centre + step, 0)) for step in (0, -reach, reach))
    corrected = _only(trust.patterns, value, error * (1 - value))
    return Bootstrap(
        fit,
        pattern(fit.x_patterns, sums.x_patterns),
        pattern(fit.y_patterns, sums.y_patterns),
        Estimate(*corrected, *_only(trusted & trust.share & _are_symmetric(scores, x), *limits)),
        xp.where(sums.departures > 0, skill(sums.errors, sums.departures), xp.nan),
        congruence,
        None if sums.coefficients is None else coefficients(sums.coefficients),
        eigenvalues(sums.eigenvalues),
    )


def _are_symmetric(scores: Array, x: Array) -> Array:
    """A small sample of a skewed variable mostly lacks its tail, and so understates the share.

    Its kurtosis is then low as well, but its L-skewness (Hosking, 1990) still tells. Latent
    variables can mix skewed ones into symmetry, so those that they follow count too.
    """
    scores, x = ops.stop_gradient((scores, x.astype(scores.dtype)))
    places = (xp.arange(len(x), dtype=x.dtype) + 0.5) / len(x)

    def skewness(ordered: Array) -> Array:
        third, second = 6 * places * (places - 1) + 1, 2 * places - 1
        return abs(third @ ordered) * reciprocal(second @ ordered)

    x = unit_columns(x - x.mean(0, keepdims=True))
    ordered, shares = xp.sort(x, axis=0), abs2(x.T @ scores)
    # A variable with a few levels, such as a factor's contrast, has no tail to lack.
    has_tail = (xp.diff(ordered, axis=0) > tolerances.MEANT_EQUAL(x)).sum(0) >= LEVELS
    shares = shares * has_tail[:, None] * reciprocal(shares.sum(0))[None, :]
    own = skewness(xp.sort(scores, axis=0)) * shares.sum(0)
    worst = ops.cummax(xp.maximum(own, skewness(ordered) @ shares))
    return worst <= MOST_SKEW * max(1, len(x) / SMALL) ** 0.5


def _only(trusted: Array, *values: Array) -> list[Array]:
    return [xp.where(trusted, value, xp.nan) for value in values]
