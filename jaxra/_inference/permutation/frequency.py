"""A test at each frequency, against surrogates that keep the series' heteroscedasticity.

Two unrelated series that are loud at the same times rest on few segments, and look coherent beside
surrogates whose loudness is spread evenly or has moved.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._batching.chunks import Chunks, chunk_length
from jaxra._core import checks
from jaxra._core.block import Block, svd_of
from jaxra._core.estimation import exceeds, require_estimates
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, responses
from jaxra._engine import entry, memory, ops, program, user_function, xp
from jaxra._engine.devices import Task
from jaxra._engine.trees import all_finite, describe, map_batch, nan_unless, record
from jaxra._inference.permutation.schemes import Exchangeability, Scheme, p_value
from jaxra._inference.spans import Span
from jaxra._linalg import tolerances
from jaxra._linalg.basics import abs2, epsilon, reciprocal, root
from jaxra._linalg.truncated import TruncatedSVD
from jaxra._sources.spectra.estimators import Series, multitaper, welch

MOST_BINS = 32  # on each side, over which the periodogram is smoothed
REACH = 8  # steps on each side, over which the power is
NEIGHBOURS = 1  # frequencies on each side, over which a segment's power is


@record
class FrequencyTest:
    """Each of the first four has shape (..., frequencies).

    Attributes
    ----------
    frequencies
        Those of the estimator.
    statistic
        The share of y's power that is explained.
    p_value
        For a frequency that was chosen beforehand.
    adjusted_p_value
        For a search of the whole band: where x and y are unrelated, the chance that any of these
        falls below 0.05 is 0.05. It is NaN outside the band.
    band_p_value
        The least of those, for whether they are related anywhere in the band.
    null
        The share explained in each surrogate, on a further last axis.
    """

    frequencies: Array
    statistic: Array
    p_value: Array
    adjusted_p_value: Array
    band_p_value: Array
    null: Array

    def __repr__(self) -> str:
        return describe(self, "band_p_value")


@entry
def frequency_test(
    x: Series,
    y: Series,
    *,
    key: Array,
    method: Callable[[Moments], Fit] | None = None,
    x_rank: int | None = None,
    low: ArrayLike = 0,
    high: ArrayLike | None = None,
    scheme: Literal["phase", "shift"] = "phase",
    n_permutations: int = 999,
    estimator: Callable[..., Moments] = welch,
    chunk_size: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> FrequencyTest:
    """Test, at each frequency, whether x explains more of y's power than chance would.

    Each surrogate of y goes through the same estimator and fit, so the test allows for overlap,
    tapers, bands and regularisation. It is loud where y is, and each trial gets its own. With
    `given`, the surrogates are of x, so that y keeps its link to the conditions.

    Parameters
    ----------
    method
        Fits a spectrum, as `lambda m: jaxra.crpls(m, 2, alpha=0.5, relative=True)` does. The
        default, which is much the fastest, is regression.
    x_rank
        Keep this many of x's principal components at each frequency.
    low, high
        The band over which `adjusted_p_value` is controlled. The default is all frequencies.
    scheme, n_permutations, chunk_size, progress
        As in `permutation_test`.
    estimator, options
        `welch` or `multitaper`, and its options, such as `fs` and `given`.
    """
    checks.option("scheme", scheme, ("phase", "shift"))
    rearranger = Scheme(scheme, checks.single("key", checks.random_key(key)))
    total = checks.count("n_permutations", n_permutations)
    estimate = user_function(estimator, **options)
    spectrum = estimate(x, y)
    factor, estimation = responses(spectrum, "frequency_test").factor, spectrum.estimation
    if estimation is None or spectrum.frequencies is None:
        raise ValueError("estimator did not give a spectrum. Pass jaxra.welch or jaxra.multitaper.")
    in_band = _band(spectrum.frequencies, low, high)
    tables: dict[str, Any] = {"x": x, "y": y}
    name = "y" if estimation.conditions is None else "x"
    share = _statistic(spectrum, method, x_rank, moved=name)
    observed = share(spectrum)
    moved = tables[name]
    # Trials of different lengths come as a list.
    listed = isinstance(moved, list | tuple) and len(estimation.segments.trials) == len(moved)
    pieces = [checks.numbers(name, part) for part in (moved if listed else [moved])]
    parts = modulated(ops.stop_gradient([xp.asarray(piece, float) for piece in pieces]), True)
    shapes = tuple(piece.shape for piece in pieces)
    first, *others = estimation.segments.trials
    if not others:  # One series may have few enough shifts to make them all.
        rearranger, total = Scheme.checked(Exchangeability(scheme), key, first, total)
    conditions = estimation.conditions and Span.of(estimation.conditions)

    def one(number: Array) -> Array:
        drawn = surrogates(rearranger, number, parts, shapes)
        both = tables | {name: drawn if listed else drawn[0]}
        if name == "y" and estimator in (welch, multitaper):  # x's coefficients are as they were.
            sizes = jax.tree.map(xp.shape, spectrum.y)
            block = jax.tree.map(xp.broadcast_to, estimate(both["y"]).x, sizes)
            found = dataclasses.replace(spectrum, y=block)
        else:
            found = estimate(*both.values())
        return share(_matched(found, spectrum, conditions, name))

    with Chunks((spectrum, rearranger), total, "surrogate", progress) as chunks:
        task = Task(lambda numbers: ops.stop_gradient(ops.vmap(one)(numbers)), (), ())
        # Moved or fitted anew, x is decomposed for each surrogate, and that takes several copies.
        anew = [spectrum.x.factor] * (2 if name == "x" or method is not None else 0)
        each = 4 * memory.size_of([factor, *anew])
        null = chunks.share(task, total, chunk_length(chunk_size, each))
    return FrequencyTest(spectrum.frequencies, observed, *_conclude(observed, null, in_band))


def concluded(observed: Array, null: Array, frequencies: Array, low: Any, high: Any) -> tuple:
    """A `FrequencyTest`'s p-values and its null, from shares that were simulated in another way."""
    return _conclude(observed, null, _band(frequencies, low, high))


def _band(frequencies: Array, low: ArrayLike, high: ArrayLike | None) -> Array:
    low = checks.single("low", checks.numbers("low", low, real=True))
    top = np.inf if high is None else checks.single("high", checks.numbers("high", high, real=True))
    slack = 8 * epsilon(frequencies)
    inside = (frequencies >= low * (1 - slack)) & (frequencies <= top * (1 + slack))
    checks.require(
        inside.any(), "No frequency lies from low to high", "Widen the band, or check fs."
    )
    return inside


def _statistic(
    spectrum: Moments, method: Callable[[Moments], Fit] | None, x_rank: int | None, moved: str
) -> Callable[[Moments], Array]:
    if method is None:
        x = spectrum.truncated(x_rank).x
        svd = svd_of(x)
        remedies = "pass x_rank=", "pass a method= that has alpha > 0"
        require_estimates(spectrum.estimation, svd.rank, "regression", "x_rank", *remedies)
        allowed = exceeds(spectrum.estimation, svd.rank)

        def regression(each: Moments) -> Array:
            y = responses(each, "frequency_test")
            if moved == "y":
                return _regression(x, y, svd, allowed)
            own = each.truncated(x_rank).x
            return _regression(own, y, svd_of(own), allowed)

        return regression
    if not callable(method):
        raise ValueError("method must be a function, such as lambda m: jaxra.rda(m, 2).")
    explained = user_function(method, lambda fit: fit.explained_y)
    return lambda each: explained(each.truncated(x_rank))[..., -1]


@program()
def _regression(x: Block, y: Block, svd: TruncatedSVD, allowed: Array) -> Array:
    def share(x: Block, y: Block, svd: TruncatedSVD, allowed: Array) -> Array:
        return nan_unless(allowed & all_finite((x, y)), y.share_along(svd))

    return map_batch(share, (x, y, svd, allowed), [x.batch_shape] * 4)


class ModulatedNoise(NamedTuple):
    """A (samples, variables) series as ramp + colour ∗ (envelope × noise), for even white noise."""

    ramp: Array  # It joins the two ends, so that the rest goes round without a jump.
    colour: Array  # (frequencies, 1)
    envelope: Array  # (samples, 1)
    noise: Array

    @classmethod
    def of(cls, series: Array, joins_ends: bool) -> "ModulatedNoise":
        count = len(series)
        steps = xp.linspace(0, 1, count)[:, None]
        ramp = steps * (series[-1:] - series[:1]) * joins_ends
        ramp = ramp + (series - ramp).mean(0, keepdims=True)
        transform = xp.fft.rfft(series - ramp, axis=0)
        power = abs2(transform).sum(1)
        logs = xp.log(power + epsilon(power) ** 2 * power.max() + (power.max() == 0))[1:]
        # The window narrows towards zero, where a red spectrum is steep.
        reach = np.minimum(MOST_BINS, np.arange(len(logs)) // 2 + 1)
        colour = xp.exp(_running_mean(logs, reach) / 2)
        colour = xp.concatenate([colour[:1], colour])[:, None]
        white = xp.fft.irfft(transform / colour, count, axis=0)
        envelope = root(_running_mean(abs2(white).sum(1), REACH))[:, None]
        return cls(ramp, colour, envelope, white * reciprocal(envelope))

    def with_noise(self, noise: Array) -> Array:
        coloured = xp.fft.rfft(self.envelope * noise, axis=0) * self.colour
        return self.ramp + xp.fft.irfft(coloured, len(noise), axis=0)


@program(1)
def modulated(series: list[Array], joins_ends: bool) -> list[ModulatedNoise]:
    """Each with one batch axis."""
    tables = (a.reshape(-1, *(a.shape[-2:] if a.ndim > 1 else (len(a), 1))) for a in series)
    return [ops.vmap(lambda one: ModulatedNoise.of(one, joins_ends))(each) for each in tables]


@program(3)
def surrogates(
    scheme: Scheme, number: Array, parts: list[ModulatedNoise], shapes: tuple
) -> list[Array]:
    keys = ops.random.split(ops.random.fold_in(scheme.key, number), len(parts))

    def surrogate(key: Array, place: Array, series: ModulatedNoise) -> Array:
        if scheme.is_complete:
            return series.with_noise(scheme.rearrange(number, series.noise))
        return series.with_noise(Scheme(scheme.name, key).rearrange(place, series.noise))

    return [
        ops.vmap(surrogate, (None, 0, 0))(key, xp.arange(len(series.noise)), series).reshape(shape)
        for key, series, shape in zip(keys, parts, shapes, strict=True)
    ]


@program(3)
def _matched(surrogate: Moments, spectrum: Moments, conditions: Span | None, name: str) -> Moments:
    """With the moved block as loud as the data's, in each segment and near each frequency."""
    estimation, blocks = spectrum.estimation, (getattr(surrogate, name), getattr(spectrum, name))
    assert estimation is not None
    if (count := len(estimation.segments.starts)) == 1:
        return surrogate
    louder = functools.partial(_as_loud_as, n_segments=count)
    block = map_batch(louder, blocks, [spectrum.batch_shape[:-1]] * 2)
    if conditions is not None:
        block = map_batch(Span.removed_from, (conditions, block), [spectrum.batch_shape] * 2)
    return dataclasses.replace(surrogate, **{name: block})  # type: ignore[arg-type]


@program()
def _conclude(observed: Array, null: Array, in_band: Array) -> tuple[Array, Array, Array, Array]:
    """By the largest standardised share in the band (Westfall and Young, 1993).

    The data count as one more surrogate in the standardising, so that all stay exchangeable.
    """
    shares = xp.concatenate([ops.stop_gradient(observed)[None], null])
    # Fisher's transformation gives frequencies with different dof about the same shape of tail.
    z = xp.arctanh(xp.sqrt(shares.clip(0, 1 - tolerances.PERFECT_FIT(shares))))
    z = (z - z.mean(0, keepdims=True)) / (z.std(0, keepdims=True) + tolerances.NO_SPREAD(z))
    in_band = xp.broadcast_to(in_band, observed.shape)
    largest = xp.where(in_band[None], z[1:], -xp.inf).max(-1)
    adjusted = p_value(z[0], xp.moveaxis(largest, 0, -1)[..., None, :])
    null = xp.moveaxis(null, 0, -1)
    pointwise = p_value(observed, null)
    adjusted = xp.maximum(adjusted, pointwise)
    anywhere = xp.where(in_band, adjusted, 1).min(-1)
    return pointwise, xp.where(in_band, adjusted, xp.nan), anywhere, null


def _as_loud_as(surrogate: Block, original: Block, n_segments: int) -> Block:
    """One spectrum's coefficients, with each segment's power near each frequency the original's."""

    def loudness(block: Block) -> Array:
        power = abs2(block.factor).sum(1).reshape(len(block.factor), n_segments, -1).sum(-1)
        return _running_mean(power * reciprocal(power.sum(1, keepdims=True)), NEIGHBOURS)

    gains = root(loudness(original) * reciprocal(loudness(surrogate)))
    gains = xp.repeat(gains, surrogate.factor.shape[-1] // n_segments, axis=1)
    factor = surrogate.factor * gains[:, None, :]
    return surrogate._replace(factor=factor, variance=abs2(factor).sum(-1))


def _running_mean(values: Array, reach: np.ndarray | int) -> Array:
    """Along the first axis, over fewer entries near its ends."""
    places = np.arange(len(values))
    first, last = np.maximum(places - reach, 0), np.minimum(places + reach + 1, len(values))
    sums = xp.cumsum(xp.concatenate([xp.zeros_like(values[:1]), values]), axis=0)
    counts = (last - first).reshape(-1, *[1] * (values.ndim - 1)).astype(values.dtype)
    return (ops.take(sums, last) - ops.take(sums, first)) / counts
