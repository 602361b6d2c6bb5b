"""How much of what a fit explains at each frequency is real."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._core.block import Block, svd_of
from jaxra._core.estimation import Estimation, noise_share
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, require_moments, responses
from jaxra._engine import entry, host_entry, ops, program, user_function, xp
from jaxra._engine.trees import all_finite, map_batch, nan_unless
from jaxra._inference.validation.scoring import HeldOut, errors_of_fit
from jaxra._linalg.basics import abs2, reciprocal
from jaxra._methods.spectral.band import band_edges

FOLDS = 5
MORE_SEGMENTS = "Use a shorter segment_length, or more trials."


@entry
def chance_share(spectrum: Moments) -> Array:
    """The share of y's power that regression on x is expected to explain if they are unrelated.

    It is about `x_rank` / `dof`, or more in a band whose power is uneven. Fewer components, or
    α > 0, explain less, so for those fits it is an upper bound.
    """
    estimation, y = _estimation(spectrum, "chance_share"), responses(spectrum, "chance_share")
    return _chance(spectrum.x, y, estimation, svd_of(spectrum.x).w)


@program()
def _chance(x: Block, y: Block, estimation: Estimation, basis: Array) -> Array:
    def chance(x: Block, y: Block, estimation: Estimation, basis: Array) -> Array:
        # Counting x's axes would not do: its leading ones lie where overlapping segments agree,
        # and so does the noise.
        kept = abs2(y.factor).sum() * reciprocal(y.variance.sum())
        return nan_unless(all_finite((x, y)), kept * noise_share(estimation, basis, y.factor))

    return map_batch(chance, (x, y, estimation, basis), [x.batch_shape] * 4)


@entry
def held_out_share(
    spectrum: Moments, method: Callable[[Moments], Fit], *, folds: int | None = None
) -> Array:
    """The share of y's power that a method predicts, at each frequency, in segments it never saw.

    The segments are split into contiguous folds. Each is predicted by a fit to the segments that
    share no sample with it. The share is 1 − squared error / power, and negative where the method
    does worse than predicting nothing. For a partial spectrum it is what x adds to the conditions.

    Parameters
    ----------
    method
        Fits the training spectrum, as `lambda m: jaxra.rda(m.truncated(5), 2)` does. Truncate or
        standardise in it, so that those too are learned without the fold.
    folds
        By default 5, or one for each segment if there are fewer.
    """
    segments = _estimation(spectrum, "held_out_share").segments
    if segments.merged:
        raise ValueError(
            "A spectrum from chunks has merged its segments, so none can be held out. Fit one "
            "stretch, and judge its lag_filter on another."
        )
    if not callable(method):
        raise ValueError(
            f"method must be a function, such as lambda m: jaxra.rda(m, 2), "
            f"but got {type(method).__name__}. It is called for each fold."
        )
    errors = xp.stack(
        [_errors(spectrum, method, *masks) for masks in segment_folds(spectrum, folds)]
    )
    return _share(spectrum, errors.sum(0))


def _errors(
    spectrum: Moments, method: Callable[[Moments], Fit], test: np.ndarray, train: np.ndarray
) -> Array:
    training, held_out = split_spectrum(spectrum, test, train)
    try:
        fit = user_function(method)(training)
    except ValueError as error:
        note = f"with {train.sum()} of the {len(train)} segments to train on"
        raise ValueError(f"The method failed {note}: {error}") from error
    if not isinstance(fit, Fit):
        raise ValueError(f"method returned {type(fit).__name__}. It must return a Fit.")
    fitted = *fit._x_preprocessing.given_slopes.shape[-2:], fit.y_patterns.shape[-2]
    if fitted != (widths := tuple(t.shape[-1] for t in (held_out.x, held_out.given, held_out.y))):
        raise ValueError(
            f"method's fit has {fitted} variables of x, given and y, and the spectrum {widths}. "
            "It must fit the moments that it is given."
        )
    return errors_of_fit(fit, held_out)


@program()
def _share(spectrum: Moments, errors: Array) -> Array:
    total = band_power(spectrum)
    total, gained = xp.broadcast_arrays(total, errors[..., 0] - errors[..., -1])
    return gained * reciprocal(total)


@entry
def band_power(spectrum: Moments) -> Array:
    """y's at each frequency, in the units of a fold's errors, which can be added over them."""
    return (spectrum.y or spectrum.x).variance.sum(-1) * _widths(spectrum)


def _widths(spectrum: Moments) -> Array:
    """Relative to the widest. A model's one frequency has none, and counts as 1."""
    widths = ops.stop_gradient(xp.diff(band_edges(spectrum))[..., 0])
    return xp.where(widths.any(), widths * reciprocal(widths.max()), 1)


band_widths = host_entry(_widths)


def _estimation(spectrum: Moments, user: str) -> Estimation:
    require_moments(spectrum, user)
    if spectrum.estimation is None:
        raise ValueError(
            f"{user} needs a spectrum estimated from series. Build it with welch or multitaper."
        )
    return spectrum.estimation


def segment_folds(spectrum: Moments, folds: int | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of the segments to test on and to train on."""
    segments = _estimation(spectrum, "held_out_share").segments
    starts, remedy = segments.starts, MORE_SEGMENTS
    count = min(FOLDS, len(starts)) if folds is None else checks.count("folds", folds)
    if len(starts) < 2:
        raise ValueError(f"The spectrum has one segment, so none can be held out. {remedy}")
    if not 2 <= count <= len(starts):
        raise ValueError(f"folds={count} must be from 2 to {len(starts)}, the number of segments.")
    masks = []
    for first, last in (fold[[0, -1]] for fold in np.array_split(starts, count)):
        train = (starts <= first - segments.length) | (starts >= last + segments.length)
        if not train.any():
            raise ValueError(f"All {len(starts)} segments overlap one of {count} folds. {remedy}")
        masks.append(((starts >= first) & (starts <= last), train))
    return masks


@entry
def split_spectrum(
    spectrum: Moments, test: np.ndarray, train: np.ndarray
) -> tuple[Moments, HeldOut]:
    if not train.any():
        raise ValueError(f"No segment is left to train on. {MORE_SEGMENTS}")
    return _split(spectrum, test, train)


@program()
def _split(spectrum: Moments, test: Array, train: Array) -> tuple[Moments, HeldOut]:
    """The training spectrum, and the test segments' Fourier coefficients as rows.

    Other segments are zeroed and not removed, so that all folds share one compiled program.
    """
    share = train.mean(dtype=spectrum.x.variance.dtype)

    def columns(chosen: Array) -> Array:
        factor = spectrum.x.factor
        each = xp.repeat(chosen, factor.shape[-1] // len(chosen))
        return xp.broadcast_to(each, (*factor.shape[:-2], len(each)))

    def training(block: Block) -> Block:
        factor = xp.where(columns(train)[..., None, :], block.factor, 0) / xp.sqrt(share)
        return block._replace(factor=factor, variance=abs2(factor).sum(-1))

    x, y, estimation = spectrum.x, spectrum.y, _estimation(spectrum, "held_out_share")
    conditions, given = estimation.conditions, x.factor.mT[..., :0]
    if conditions is not None:
        known = training(conditions)
        svd = svd_of(known)

        def relearned(block: Block) -> Block:
            """With the conditions' slopes from the training segments alone."""
            parts = map_batch(Block.given, (training(block), known, svd), [x.batch_shape] * 3)
            return block._replace(
                factor=block.factor - parts.preprocessing.given_slopes @ conditions.factor
            )

        x, y = relearned(x), y and relearned(y)
        estimation = estimation.less(svd.rank * (1 / share - 1))._replace(conditions=known)
        given = xp.zeros_like(conditions.factor.mT)  # They are out of the fold's tables already.
    estimation = estimation._replace(
        estimates=xp.round(estimation.estimates * share),
        dof=estimation.dof * share,
        kernel=None if estimation.kernel is None else estimation.kernel / share,
    )
    trained = dataclasses.replace(
        spectrum, x=training(x), y=y and training(y), estimation=estimation
    )
    x_rows, y_rows = ((b.factor * b.preprocessing.scale[..., None]).mT for b in (x, y or x))
    weights = xp.sqrt(_widths(spectrum))[..., None] / (y or x).preprocessing.scale
    return trained, HeldOut(x_rows, y_rows, given, columns(test), weights)
