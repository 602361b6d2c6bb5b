"""`neural_rda` with an encoder: train that, and then find the components of its features."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import blocks_to_scale
from jaxra._engine import program
from jaxra._engine.trees import describe, record
from jaxra._linalg.basics import reciprocal
from jaxra._methods.components import sign_rule
from jaxra._methods.continuum import rda
from jaxra._methods.neural import encoder as encoding
from jaxra._methods.neural import windows
from jaxra._methods.neural.encoder import STRIDE, Course, Encoder, Examples, Learning, Leaves
from jaxra._methods.neural.training import checked_optimizer
from jaxra._methods.neural.windows import STOP, TEST, TRAIN, Stream

USUAL_STEPS, USUAL_RATE, WEIGHT_DECAY = 20_000, 0.01, 0.7
SMALLEST_BATCH, ROWS_A_FEATURE = 256, 4
MOST_KNOWN = 2**12  # rows that each look at the held-out loss reads, for fitting and for testing
SHORT_OF_RDA = 1e-4  # of y's variance
MOST_WINDOWS = 2**10  # of a stream that the components are fitted to. It may never end.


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
        return _features(self._encoder, self._leaves, rows)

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


class _Units(NamedTuple):
    """What the encoder gets is x as it came, unless that is to be standardised."""

    x_mean: Any
    x_scale: Any
    y_mean: Any
    y_scale: Any  # It gives y a total variance of 1.

    @classmethod
    def of(cls, rows: Examples, standardize: str) -> _Units:
        x_scale, y_scale = (
            _deviations(a, name in standardize) for name, a in zip("xy", rows, strict=True)
        )
        total = (rows.y / y_scale).var(0).sum() ** 0.5
        x_mean = rows.x.mean(0, keepdims=True) * ("x" in standardize)
        return cls(x_mean, x_scale, rows.y.mean(0, keepdims=True), y_scale * (total + (total == 0)))

    def __call__(self, rows: Examples) -> Examples:
        return Examples(
            (rows.x - self.x_mean) / self.x_scale, (rows.y - self.y_mean) / self.y_scale
        )


def _deviations(table: Any, is_wanted: bool) -> Any:
    found = (table - table[:1]).std(0, keepdims=True, ddof=1) * is_wanted
    return found + (found == 0)


class Regimen(NamedTuple):
    """`neural_rda`'s options for the encoder."""

    key: Array
    standardize: str
    groups: Any
    optimizer: Any
    learning_rate: Any
    steps: int
    batch_size: int | None
    dtype: np.dtype

    @classmethod
    def checked(
        cls,
        key: Any,
        standardize: Any,
        groups: Any,
        optimizer: Any,
        rate: Any,
        steps: Any,
        batch_size: Any,
        dtype: Any,
    ) -> Regimen:
        rate = checks.positive("learning_rate", USUAL_RATE if rate is None else rate)
        steps = checks.count("steps", USUAL_STEPS if steps is None else steps)
        return cls(
            checks.single("key", checks.random_key(key)),
            blocks_to_scale(standardize, has_y=True),
            groups,
            checked_optimizer(optimizer),
            checks.single("learning_rate", rate),
            -(-steps // STRIDE) * STRIDE,
            None if batch_size is None else checks.count("batch_size", batch_size),
            checks.working_type(dtype),
        )


def encoded_rda(
    x: Any,
    y: Any,
    count: int,
    start: tuple[Encoder, Leaves],
    regimen: Regimen,
    components: Callable[[Moments], tuple[Fit, Any]],
) -> tuple[EncodedFit, EncoderHistory]:
    raw, stream, rest = _first_rows(x, y, regimen)
    roles, units = windows.roles(raw, regimen.groups), _Units.of(raw, regimen.standardize)
    rows, (encoder, leaves) = units(raw), start
    course = _course(encoder, leaves, rows, roles, count, regimen)
    trainer = _Tutor(course, *lax.stop_gradient((leaves, rows)), roles, regimen)
    state = trainer.on_stream(stream.epochs(raw, rest), units) if stream else trainer.on_rows()
    untested, leaves, is_linear = trainer.finished(state)

    fitted, tested = _some(rows, roles != TEST), _some(rows, roles == TEST)
    encoded = (each._replace(x=_features(encoder, untested, each.x)) for each in (fitted, tested))
    skills = _skill(count, *encoded), _skill(count, fitted, tested)

    def pair(window: Examples) -> tuple[Array, Array]:
        return _features(encoder, leaves, units(window).x), window.y

    options: Any = {"standardize": "y" in regimen.standardize and "y", "dtype": regimen.dtype}
    if stream and stream.can_repeat:
        pairs = map(pair, itertools.islice(stream.windows(), MOST_WINDOWS))
        head, history = components(Moments.from_chunks(pairs, **options))
    else:
        head, history = components(Moments.from_data(*pair(raw), **options))
    head, patterns = _signed(head, head.transform(pair(raw)[0]), rows.x)
    has_settled, history = _history(state, history)
    if checks.known(is_linear):  # Its goal is known.
        whole = rows._replace(x=_features(encoder, leaves, rows.x))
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


class _Tutor(NamedTuple):
    course: Course
    start: Leaves
    rows: Examples  # All of them, or a stream's first window.
    roles: np.ndarray
    regimen: Regimen

    def on_rows(self) -> Learning:
        """Weight decay helps most networks and cripples some, so the held-out loss decides."""
        decays = (0.0,) if self.regimen.optimizer else (0.0, WEIGHT_DECAY)
        allowed, steps = self.roles == TRAIN, self.course.steps
        each = (self._train(None, self.rows, allowed, steps, decay) for decay in decays)
        return functools.reduce(encoding.better, each)

    def on_stream(self, epochs: Iterator[Examples], units: _Units) -> Learning:
        """A held-out row is known by its contents, in whatever place it comes again."""
        first, size, steps = next(epochs), len(self.roles), self.course.steps
        prints = windows.fingerprints(*first)
        is_discrete = 2 * len(np.unique(prints)) < size and not windows.are_replicated(first)
        held = prints[(self.roles != TRAIN) & (not is_discrete)]
        state = self._train(None, self.rows, self.roles == TRAIN, 0, 0.0)
        for window in itertools.chain([first], epochs):
            allowed = ~np.isin(windows.fingerprints(*window), held)
            if allowed.any():
                until = min(int(state.step) + int(allowed.sum()) // self.course.batch_size, steps)
                full = Examples._make(np.resize(a, (size, *a.shape[1:])) for a in units(window))
                state = self._train(
                    state, full, np.pad(allowed, (0, size - len(allowed))), until, 0.0
                )
            if state.step > steps or state.has_stopped:
                break
        return state

    def finished(self, state: Learning) -> tuple[Leaves, Leaves, Array]:
        """The parameters that have not seen the test rows, the last, and if they are linear."""
        probes = _some(self.rows, self.roles == TRAIN, MOST_KNOWN).x
        is_linear = encoding.is_linear(self.course.encoder, state, probes)
        if (known := checks.known(is_linear)) is not None and not known:
            return state.best, state.best, is_linear
        fitted = _some(self.rows, self.roles != TEST)
        untested = encoding.polished(self.course, state.best, fitted, is_linear)
        return untested, encoding.polished(self.course, untested, self.rows, is_linear), is_linear

    def _train(
        self, state: Learning | None, rows: Examples, allowed: Any, until: Any, decay: float
    ) -> Learning:
        course, regimen = self.course, self.regimen
        rates = lax.stop_gradient(jnp.array([regimen.learning_rate, decay], regimen.dtype))
        state = state or Learning.start(course, self.start, rates)
        known, held_out = (_some(self.rows, self.roles == k, MOST_KNOWN) for k in (TRAIN, STOP))
        return encoding.train(
            course, state, rows, allowed, known, held_out, until, rates, regimen.key
        )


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


def _course(
    encoder: Encoder,
    leaves: Leaves,
    rows: Examples,
    roles: np.ndarray,
    count: int,
    regimen: Regimen,
) -> Course:
    first = _features(encoder, leaves, rows.x[:SMALLEST_BATCH])
    checks.numbers("The encoder's output", first, remedy="Check its parameters, or standardise x.")
    width, known = first.shape[1], min(MOST_KNOWN, int((roles == TRAIN).sum()))
    meaning = "the number of features or of y's variables, whichever is less"
    checks.count_at_most("n_components", count, min(width, rows.y.shape[1]), meaning)
    size = regimen.batch_size or max(SMALLEST_BATCH, ROWS_A_FEATURE * width)
    for name, have in [("Training has", known), ("A batch has", size)]:
        if have <= width + 1:
            raise ValueError(
                f"{name} {have} rows, so the encoder's {width} features would fit any noise. "
                "Give it fewer outputs, or more rows."
            )
    return Course(encoder, int(count), regimen.steps, size, regimen.optimizer)


def _some(rows: Examples, chosen: np.ndarray, most: int | None = None) -> Examples:
    """At most so many of them, evenly spread."""
    places = np.flatnonzero(chosen)
    if most and len(places) > most:
        places = places[np.arange(most) * len(places) // most]
    return jax.tree.map(lambda table: table[places], rows)


@program(0)
def _features(encoder: Encoder, leaves: Leaves, x: Array) -> Array:
    return encoder.features(leaves, x)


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
