"""`neural_rda` with an encoder: train that, and then find the components of its features."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._engine import program
from jaxra._linalg.basics import reciprocal
from jaxra._methods.components import sign_rule
from jaxra._methods.continuum import rda
from jaxra._methods.neural import encoder as encoding
from jaxra._methods.neural import windows
from jaxra._methods.neural.encoded import EncodedFit, EncoderHistory
from jaxra._methods.neural.encoder import (
    STRIDE,
    Encoder,
    Examples,
    Learning,
    Leaves,
    encoded_features,
)
from jaxra._methods.neural.regimen import Regimen, Tutor, Units, course_for
from jaxra._methods.neural.windows import TEST, Stream, some_rows

SHORT_OF_RDA = 1e-4  # of y's variance
MOST_WINDOWS = 2**10  # of a stream that the components are fitted to. It may never end.


def encoded_rda(
    x: Any,
    y: Any,
    count: int,
    start: tuple[Encoder, Leaves],
    regimen: Regimen,
    components: Callable[[Moments], tuple[Fit, Any]],
) -> tuple[EncodedFit, EncoderHistory]:
    raw, stream, rest = _first_rows(x, y, regimen)
    roles, units = windows.roles(raw, regimen.groups), Units.of(raw, regimen.standardize)
    rows, (encoder, leaves) = units(raw), start
    course = course_for(encoder, leaves, rows, roles, count, regimen)
    trainer = Tutor(course, *lax.stop_gradient((leaves, rows)), roles, regimen)
    state = trainer.on_stream(stream.epochs(raw, rest), units) if stream else trainer.on_rows()
    untested, leaves, is_linear = trainer.finished(state)

    fitted, tested = some_rows(rows, roles != TEST), some_rows(rows, roles == TEST)
    encoded = (
        each._replace(x=encoded_features(encoder, untested, each.x)) for each in (fitted, tested)
    )
    skills = _skill(count, *encoded), _skill(count, fitted, tested)

    def pair(window: Examples) -> tuple[Array, Array]:
        return encoded_features(encoder, leaves, units(window).x), window.y

    options: Any = {"standardize": "y" in regimen.standardize and "y", "dtype": regimen.dtype}
    if stream and stream.can_repeat:
        pairs = map(pair, itertools.islice(stream.windows(), MOST_WINDOWS))
        head, history = components(Moments.from_chunks(pairs, **options))
    else:
        head, history = components(Moments.from_data(*pair(raw), **options))
    head, patterns = _signed(head, head.transform(pair(raw)[0]), rows.x)
    has_settled, history = _history(state, history)
    if checks.known(is_linear):  # Its goal is known.
        whole = rows._replace(x=encoded_features(encoder, leaves, rows.x))
        short = (_skill(count, rows, rows) - _skill(count, whole, whole))[-1]
        has_settled = short <= SHORT_OF_RDA
    checks.warn_unless(
        has_settled,
        "The encoder diverged, or its held-out loss was still falling, or it is linear and short "
        "of RDA",
        "See history.held_out_loss, and take more steps, change the learning rate, or whiten x.",
    )
    converged = has_settled & head.converged
    fit = EncodedFit(
        *skills, patterns, head, converged, encoder, leaves, units.x_mean, units.x_scale
    )
    return fit, history


def _first_rows(x: Any, y: Any, regimen: Regimen) -> tuple[Examples, Stream | None, Iterator]:
    """All the rows, or else a stream's first window, the stream, and the rest of its first pass."""
    if y is not None:
        return windows.checked_examples(x, y, regimen.dtype), None, iter(())
    if regimen.groups is not None:
        raise ValueError("groups is for tables. In a stream, put each group's rows together.")
    rest = (stream := Stream(x, regimen.dtype)).windows()
    if (first := next(rest, None)) is None:
        raise ValueError("x gave no batches. An iterator that has been read is empty.")
    if (second := next(rest, None)) is None:
        return first, None, rest
    return first, stream, itertools.chain([second], rest)


def _skill(count: int, fitted: Examples, tested: Examples) -> Array:
    """RDA's, with each number of components. x may have too few variables for the last."""
    x, new_x = (each.x.reshape(len(each.x), -1) for each in (fitted, tested))
    most = min(count, x.shape[1])
    fit = rda(Moments.from_data(x, fitted.y, dtype=x.dtype), most)
    predictions = [fit.predict(new_x, n_components=min(k, most)) for k in range(1, count + 1)]
    return _shares(predictions, tested.y)


@program()
def _shares(predictions: list[Array], y: Array) -> Array:
    """About the tested rows' own mean. If y drifts, knowing its latest level is then no skill."""
    errors = jnp.stack([jnp.square(y - each).sum() for each in predictions])
    total = jnp.square(y - y.mean(0, keepdims=True)).sum()
    return (total - errors) * reciprocal(total)


@program()
def _signed(head: Fit, latent: Array, x: Array) -> tuple[Fit, Array]:
    """With the signs that x's own patterns give, as in RDA."""
    x = x.reshape(len(x), -1)
    patterns = (x - x.mean(0, keepdims=True)).T @ latent / (len(x) - 1)
    signs = jnp.where(sign_rule(patterns) < 0, -1, 1)[None, :]
    names = "x_weights", "y_weights", "x_patterns", "y_patterns", "_score_weights"
    turned: Any = {name: getattr(head, name) * signs for name in names}
    return dataclasses.replace(head, **turned), patterns * signs


@program()
def _history(state: Learning, components: Any) -> tuple[Array, EncoderHistory]:
    """And whether the last tenth of the steps gained little."""
    loss, held_out = state.losses.T
    steps = STRIDE * jnp.arange(len(loss))
    earlier = jnp.nanmin(held_out, initial=jnp.inf, where=10 * steps <= 9 * (state.step - STRIDE))
    is_sound = jnp.isfinite(held_out[state.step // STRIDE - 1])
    history = EncoderHistory(steps, loss, held_out, steps[jnp.nanargmin(held_out)], components)
    return is_sound & (earlier - state.least_loss <= 5 * encoding.GAIN), history
