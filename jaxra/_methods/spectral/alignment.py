"""Following components from one frequency to the next."""

import dataclasses
from typing import Any, TypeVar

from jax import Array

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.deferred import fields_of
from jaxra._engine.trees import map_batch
from jaxra._linalg.basics import abs2, adjoint, reciprocal, unit_columns
from jaxra._linalg.qr import orthonormalize
from jaxra._methods.components import best_order
from jaxra._methods.spectral.arguments import require_fit_by_frequency

F = TypeVar("F", bound=Fit)

_TURNED = ("x_weights", "y_weights", "x_patterns", "y_patterns", "_score_weights")
_SHARED = (
    "_basis",
    "_loadings",
    "_x_preprocessing",
    "_y_preprocessing",
    "explained_x",
    "explained_y",
)


@entry
def align(fit: F, *, reorder: bool = False, anchor: int | None = None) -> F:
    """Turn each component's phase so that it changes as little as possible along frequency.

    Each x pattern gets a real, positive inner product with the one before it on the last batch
    axis. A frequency where the component is missing, or NaN, is passed over. Predictions and
    coefficients stay as they were.

    Parameters
    ----------
    reorder
        Also keep each component in its place where eigenvalues cross, by matching the x and y
        patterns of neighbouring frequencies. The shares explained then add up in the new order.
    anchor
        The index of the frequency that keeps its phases and order. By default it is the one
        with the largest first eigenvalue.
    """
    require_fit_by_frequency(fit, "align")
    checks.option("reorder", reorder, (False, True))
    count = fit.batch_shape[-1]
    if anchor is not None and checks.count("anchor", anchor, least=0) >= count:
        raise ValueError(f"anchor={anchor} is past the {count} frequencies. Pass an index.")
    return _align(fit, anchor, bool(reorder))


@program(2)
def _align(fit: F, anchor: Array | None, reorder: bool) -> F:
    def align(fit: F) -> F:
        start = xp.nanargmax(fit.eigenvalues[:, 0]) if anchor is None else anchor
        if reorder:
            orders = _orders(*ops.stop_gradient((fit.x_patterns, fit.y_patterns)))
            fit = ops.vmap(_reordered)(
                fit, ops.take(orders, xp.argsort(ops.take(orders, start)), 1)
            )
        phases = _phases(fit.x_patterns)
        phases = (phases * ops.take(phases, start).conj()[None, :])[:, None, :]
        return dataclasses.replace(fit, **{name: getattr(fit, name) * phases for name in _TURNED})

    return map_batch(align, [fit], [fit.batch_shape[:-1]])


def _directions(patterns: Array) -> Array:
    """Unit columns at each frequency, or zeros where there are none."""
    return ops.vmap(unit_columns)(xp.where(xp.isfinite(patterns), patterns, 0))


def _latest(current: Array, previous: Array) -> Array:
    return xp.where(current.any(0, keepdims=True), current, previous)


def _phases(patterns: Array) -> Array:
    def step(previous: Array, current: Array) -> tuple[Array, Array]:
        overlap = (current.conj() * previous).sum(0)
        phase = xp.where(overlap == 0, 1, unit_columns(overlap[None, :])[0])
        return _latest(current * phase[None, :], previous), phase

    return ops.scan(step, xp.zeros_like(patterns[0]), _directions(patterns))[1]


def _orders(x_patterns: Array, y_patterns: Array) -> Array:
    """For each frequency, the component that takes each place."""

    def step(previous: list[Array], current: list[Array]) -> tuple[list[Array], Array]:
        likeness = sum(abs2(adjoint(a) @ b) for a, b in zip(previous, current, strict=True))
        order = best_order(xp.asarray(likeness))
        return [
            _latest(ops.take(b, order, 1), a) for a, b in zip(previous, current, strict=True)
        ], order

    directions = [_directions(x_patterns), _directions(y_patterns)]
    return ops.scan(step, [xp.zeros_like(each[0]) for each in directions], directions)[1]


def _reordered(fit: F, order: Array) -> F:
    moved: dict[str, Any] = {
        name: ops.take(value, order, -1)
        for name, value in fields_of(fit).items()
        if name not in _SHARED and value.ndim
    }
    # Latent variables may be correlated, so what each adds depends on those before it.
    latent = adjoint(fit._basis) @ moved["x_patterns"]
    _, mixing = orthonormalize(latent, moved["x_patterns"].any(0))
    for block in "xy":
        parts = abs2(moved[f"{block}_patterns"] @ mixing).sum(0)
        total = getattr(fit, f"explained_{block}")[-1]
        moved[f"explained_{block}"] = xp.cumsum(parts) * reciprocal(parts.sum()) * total
    return dataclasses.replace(fit, **moved)
