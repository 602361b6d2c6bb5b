"""An encoder's training from start to finish, on rows in memory or on a stream."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxra._core import checks
from jaxra._core.observations import blocks_to_scale
from jaxra._methods.neural import encoder as encoding
from jaxra._methods.neural import windows
from jaxra._methods.neural.encoder import (
    STRIDE,
    Course,
    Encoder,
    Examples,
    Learning,
    Leaves,
    encoded_features,
)
from jaxra._methods.neural.training import checked_optimizer
from jaxra._methods.neural.windows import STOP, TEST, TRAIN, some_rows

USUAL_STEPS, USUAL_RATE, WEIGHT_DECAY = 20_000, 0.01, 0.7
SMALLEST_BATCH, ROWS_A_FEATURE = 256, 4
MOST_KNOWN = 2**12  # rows that each look at the held-out loss reads, for fitting and for testing


class Units(NamedTuple):
    """What the encoder gets is x as it came, unless that is to be standardised."""

    x_mean: Any
    x_scale: Any
    y_mean: Any
    y_scale: Any  # It gives y a total variance of 1.

    @classmethod
    def of(cls, rows: Examples, standardize: str) -> Units:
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


def course_for(
    encoder: Encoder,
    leaves: Leaves,
    rows: Examples,
    roles: np.ndarray,
    count: int,
    regimen: Regimen,
) -> Course:
    first = encoded_features(encoder, leaves, rows.x[:SMALLEST_BATCH])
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


class Tutor(NamedTuple):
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

    def on_stream(self, epochs: Iterator[Examples], units: Units) -> Learning:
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
        probes = some_rows(self.rows, self.roles == TRAIN, MOST_KNOWN).x
        is_linear = encoding.is_linear(self.course.encoder, state, probes)
        if (known := checks.known(is_linear)) is not None and not known:
            return state.best, state.best, is_linear
        fitted = some_rows(self.rows, self.roles != TEST)
        untested = encoding.polished(self.course, state.best, fitted, is_linear)
        return untested, encoding.polished(self.course, untested, self.rows, is_linear), is_linear

    def _train(
        self, state: Learning | None, rows: Examples, allowed: Any, until: Any, decay: float
    ) -> Learning:
        course, regimen = self.course, self.regimen
        rates = lax.stop_gradient(jnp.array([regimen.learning_rate, decay], regimen.dtype))
        state = state or Learning.start(course, self.start, rates)
        known, held_out = (some_rows(self.rows, self.roles == k, MOST_KNOWN) for k in (TRAIN, STOP))
        return encoding.train(
            course, state, rows, allowed, known, held_out, until, rates, regimen.key
        )
