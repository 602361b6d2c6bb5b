"""`neural_rda`: from tables to the network, and from its weights to a `Fit`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations
from jaxra._engine import program
from jaxra._engine.trees import all_finite, describe, map_batch, nan_unless, record
from jaxra._linalg.basics import abs2, adjoint, norm, pad_columns, reciprocal, unit_columns
from jaxra._linalg.derivatives import differentiate_as
from jaxra._linalg.truncated import TruncatedSVD
from jaxra._methods.components import Components, assemble
from jaxra._methods.neural.encoder import Encoder
from jaxra._methods.neural.nonlinear import encoded_rda
from jaxra._methods.neural.regimen import Regimen
from jaxra._methods.neural.training import (
    Network,
    Schedule,
    Trainer,
    checked_optimizer,
    joint,
    sequential,
)
from jaxra._methods.neural.windows import is_stream
from jaxra._methods.problem import Problem
from jaxra._methods.ridge import unregularized
from jaxra._methods.solver import Solver

if TYPE_CHECKING:
    import optax

_STAGES = {"sequential": sequential, "joint": joint}


@record
class History:
    """How training went, at up to 1,001 of its steps. It has no derivatives.

    Attributes
    ----------
    steps
        The steps recorded, from 0. In sequential training each component counts its own.
    loss
        (records, components): the loss on the whole sample, in units of the variance that x
        could still predict when the component began. Joint training has one loss for all.
    angle
        (records, components): the angle in degrees between each latent variable and RDA's. Where
        eigenvalues tie, and in joint training, it is the angle to RDA's subspace.
    converged
        Whether every final angle is within the tolerance.
    """

    steps: Array
    loss: Array
    angle: Array
    converged: Array

    def __repr__(self) -> str:
        return describe(self, "converged")


class _Settings(NamedTuple):
    """The options that are arrays, and broadcast against the batch."""

    key: Array
    length_penalty: Array
    orthogonality_penalty: Array
    tolerance: Array
    learning_rate: Array | None


def neural_rda(
    x: ArrayLike | Moments | Iterable[Any] | Callable[[], Iterable[Any]],
    y: ArrayLike | None,
    n_components: int,
    *,
    key: Array,
    encoder: Callable[[Any, Array], Array] | None = None,
    parameters: Any = None,
    groups: ArrayLike | None = None,
    standardize: bool | Literal["x", "y"] = False,
    training: Literal["sequential", "joint"] = "sequential",
    optimizer: optax.GradientTransformation | None = None,
    learning_rate: ArrayLike | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    length_penalty: ArrayLike = 0.25,
    orthogonality_penalty: ArrayLike = 1.0,
    tolerance: ArrayLike = 0.05,
    center: bool = True,
    given: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Any, Any]:
    """Redundancy analysis by training a network: a linear one, or one behind your own encoder.

    With x whitened to z, the weights w of each component in turn minimise

        E‖y − E[y zᴴ] w wᴴz‖² + ξ_N (wᴴw − 1)² + ξ_O Σⱼ |wᴴwⱼ|²,

    where the wⱼ are the earlier components, and y has lost what they predict. Keys, penalties
    and learning rates may be arrays, which broadcast against the tables' batch axes.

    It returns a `Fit` and its `History`, or with an encoder an `EncodedFit` and its
    `EncoderHistory`.

    Parameters
    ----------
    x, y, standardize, center, given, dtype
        As in `Moments.from_data`. Or x is `Moments`, such as a spectrum, and y is None. Or y is
        None and x gives minibatches (x, y): it is an iterable, or a function that returns one.
    encoder, parameters
        `encoder(parameters, x)` gives a row of features for each row of x, and these take x's
        place. Its arrays of floats are trained until the loss on held-out rows stops falling.
        `optimizer`, `learning_rate`, `steps` and `batch_size` are then for that: by default Adam
        at a steady 0.01, for up to 20,000 steps of 256 rows, or four for each feature. Rows that
        fit in memory are tried with weight decay too.
    groups
        With an encoder, a label for each row. Rows with one label are held out together.
    training
        "joint" trains all components at once. That finds their subspace, and so RDA's
        predictions, but not the single components.
    optimizer
        Any optax optimiser. The default is L-BFGS, or Adam if there is a `batch_size` or a
        `learning_rate`.
    learning_rate
        Adam's first rate, which then falls to zero along a cosine.
    steps
        The most that each component may take. The default is 3,000; with batches, it is 30,000
        or 100 epochs, whichever is more.
    batch_size
        How many samples each step sees, down to 1. The default is all of them.
    length_penalty, orthogonality_penalty
        ξ_N and ξ_O, in units of the variance that x can still predict.
    tolerance
        The largest angle to RDA, in degrees, that counts as converged.
    """
    if optimizer is not None and learning_rate is not None:
        raise ValueError("learning_rate and optimizer were both passed. Give it to the optimiser.")
    checks.option("training", training, tuple(_STAGES))
    if y is None and not isinstance(x, Moments) and not is_stream(x):
        raise ValueError("y is None. Pass the responses.")
    if encoder is not None:
        if isinstance(x, Moments) or given is not None or not center:
            raise ValueError(
                "An encoder needs the samples themselves, as arrays or minibatches for "
                "jaxra.neural_rda. It takes no Moments, given or center=False."
            )
        regimen = Regimen.checked(
            key, standardize, groups, optimizer, learning_rate, steps, batch_size, dtype
        )
        components = functools.partial(
            neural_rda,
            y=None,
            n_components=n_components,
            key=key,
            training=training,
            length_penalty=length_penalty,
            orthogonality_penalty=orthogonality_penalty,
            tolerance=tolerance,
        )
        return encoded_rda(x, y, n_components, Encoder.of(encoder, parameters), regimen, components)
    if parameters is not None or groups is not None:
        raise ValueError(
            "parameters and groups are for an encoder. Pass encoder=, or leave them out."
        )

    if isinstance(x, Moments):
        if any(unused is not None for unused in (y, given, dtype)) or standardize or not center:
            raise ValueError("x is Moments, so y and the options of from_data have no use.")
        moments = x
    elif y is None:
        if given is not None or batch_size is not None:
            raise ValueError("A linear network takes a stream whole, with no given or batch_size.")
        chunks: Any = x() if callable(x) else x
        moments = Moments.from_chunks(chunks, center=center, standardize=standardize, dtype=dtype)
    else:
        observations = Observations.checked(x, y, given, center, standardize, dtype)
        moments = Moments(*observations.blocks(keep_samples=True))
    count = Solver.checked("neural_rda", moments, n_components).n_components
    schedule = _schedule(steps, batch_size, optimizer, moments.x.factor.shape[-1])
    if optimizer is None and learning_rate is None and schedule.batch_size:
        learning_rate = 0.01

    numbers = {
        "length_penalty": checks.non_negative("length_penalty", length_penalty),
        "orthogonality_penalty": checks.non_negative(
            "orthogonality_penalty", orthogonality_penalty
        ),
        "tolerance": checks.positive("tolerance", tolerance),
    }
    if learning_rate is not None:
        numbers["learning_rate"] = checks.positive("learning_rate", learning_rate)
    real = moments.x.variance.dtype
    arrays = {name: jnp.asarray(value, real) for name, value in numbers.items()}
    arrays["key"] = checks.random_key(key)
    checks.common_batch({"x and y": moments.batch_shape} | {k: v.shape for k, v in arrays.items()})
    settings = _Settings(*map(arrays.get, _Settings._fields))  # type: ignore[arg-type]

    problem = Problem.of(moments).require_estimates("neural_rda")
    found, history = _train(problem, settings, count, training, schedule)
    checks.warn_unless(
        history.converged,
        "neural_rda diverged, or did not come within the tolerance of RDA",
        "See history.angle, and take more steps or change the learning rate.",
    )
    return _fit(problem, found, history.converged), history


def _schedule(
    steps: int | None,
    batch_size: int | None,
    optimizer: optax.GradientTransformation | None,
    samples: int,
) -> Schedule:
    optimizer = checked_optimizer(optimizer)
    size = samples if batch_size is None else checks.count("batch_size", batch_size)
    if steps is None:
        steps = 3000 if size >= samples else max(30_000, 100 * samples // size)
    return Schedule(checks.count("steps", steps), size if size < samples else None, optimizer)


@program(2, 3, 4)
def _train(
    problem: Problem, settings: _Settings, count: int, training: str, schedule: Schedule
) -> tuple[Components, History]:
    def train(problem: Problem, *chosen: Array) -> tuple[Components, History]:
        key, length, orthogonality, tolerance, *learning_rate = chosen
        x_svd = problem.x_svd
        # The columns of w are the whitened x. The loss is the same on y's own axes as on y.
        y_svd, y_size = problem.y_svd.normalized()
        cross = adjoint(problem.cosines) * y_svd.singular_values[None, :]
        trainer = Trainer(schedule, x_svd.w * len(x_svd.w) ** 0.5, *learning_rate)

        start_key, order_key = jax.random.split(key)
        # Drawn for the variables, so that it does not depend on the signs of the axes.
        start = jax.random.normal(start_key, (len(x_svd.u), min(count, *cross.shape)), cross.dtype)
        start = unit_columns(adjoint(x_svd.u) @ start)
        network = Network(cross, start[:, :0], length, orthogonality)
        trained = _STAGES[training](trainer, network, start, problem.rank, order_key)

        valid = problem.valid & (length >= 0) & (orthogonality >= 0)
        weights, patterns, loss, angle = nan_unless(valid, [pad_columns(a, count) for a in trained])
        found = _components(x_svd, problem.y_svd, weights, patterns * y_size)
        return found, History(schedule.recorded_steps, loss, angle, (angle[-1] <= tolerance).all())

    problem, settings = lax.stop_gradient((problem, settings))
    return problem.map(train, *(setting for setting in settings if setting is not None))


def _components(
    x_svd: TruncatedSVD, y_svd: TruncatedSVD, weights: Array, patterns: Array
) -> Components:
    """From the network's two layers, which refer to the axes."""
    directions = unit_columns(patterns)
    return Components(
        eigenvalues=abs2(patterns).sum(0),
        x_weights=x_svd.u @ x_svd.solve_adjoint(weights),
        y_weights=y_svd.u @ directions,
        x_latent=x_svd.w @ weights,
        y_latent=y_svd.w @ (adjoint(y_svd.core) @ directions),
    )


@program()
def _fit(problem: Problem, found: Components, converged: Array) -> Fit:
    def fit(problem: Problem, found: Components, converged: Array) -> Fit:
        x, y, svd = problem.x, problem.y, problem.x_svd
        found = differentiate_as(_following_rda, found, problem, found.x_latent)
        stability = unregularized(svd).stability_ratio()
        result = assemble(x, y, found, len(found.eigenvalues), svd.rank, stability)
        return nan_unless(all_finite(found), dataclasses.replace(result, converged=converged))

    batch = converged.shape
    return map_batch(fit, (problem, found, converged), (problem.x.batch_shape, batch, batch))


def _following_rda(problem: Problem, trained: Array) -> Components:
    """The trained latent variables as fixed combinations of RDA's, for their derivatives alone.

    The minimum moves as RDA does, so there is no need to differentiate the steps that led there.
    """
    y, ridge = problem.y, unregularized(problem.x_svd)
    rda = Solver(trained.shape[1]).components(problem, ridge.a, ridge.b)
    scale = reciprocal(norm(rda.x_latent, 0))[None, :]
    mixing = lax.stop_gradient(adjoint(rda.x_latent * scale) @ trained)
    latent = rda.x_latent * scale @ mixing
    patterns = y.factor @ latent
    y_weights = unit_columns(patterns)
    return Components(
        abs2(patterns).sum(0),
        rda.x_weights * scale @ mixing,
        y_weights,
        latent,
        adjoint(y.factor) @ y_weights,
    )
