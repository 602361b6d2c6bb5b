"""The square-root Kalman filter, a step at a time or by doubling.

Both are built from stretches of time, which join associatively (Särkkä and García-Fernández, 2021).
In a complete record all stretches of one length have the same matrices, so about log₂ n
factorisations do the work of n.

A matrix [A | b] stands for the functions A s + bⱼ of the state s before a stretch, with a column
of b for each stretch. Rotations are frozen where a factor may have lost rank. What they leave out
is zero, and is carried along for its derivatives, which are then exact to second order.
"""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg.qr import qr

# Stretches, and the steps of each. Shapes are fixed, so each doubling costs as much as the first.
SIDE_BY_SIDE, LONGEST = 120, 16


class Stretch(NamedTuple):
    """Given s, its data have the density exp(log_density − ‖misfit‖² / 2), but for powers of 2π."""

    mean: Array  # [A | b]: that of the state at its end, given s and the data
    root: Array  # of that state's covariance
    misfit: Array  # [A | b]
    log_density: Array  # (stretches,)
    excess: Array  # Zero. It belongs to the covariance.
    slope: Array  # [A | b], and zero: the gradient in s of a further term of the log density

    @classmethod
    def before(cls, root: Array, excess: Array) -> "Stretch":
        """No time at all, which ends with a state of mean zero, and depends on none."""
        nothing = xp.zeros((0, 1), root.dtype)
        mean = xp.zeros((len(root), 1), root.dtype)
        return _compressed(cls(mean, root, nothing, xp.zeros(1, root.dtype), excess, nothing))

    @property
    def covariance(self) -> Array:
        return self.root @ self.root.T + self.excess


class System(NamedTuple):
    transition: Array
    noise_input: Array
    observe: Array
    noise_std: Array


def by_steps(system: System, start: Stretch, data: Array) -> Stretch:
    """An entry that is NaN is replaced by one that says nothing of the state."""

    def step(known: Stretch, row: Array) -> tuple[Stretch, None]:
        seen = ~xp.isnan(row)
        own = system._replace(
            observe=xp.where(seen[:, None], system.observe, 0),
            noise_std=xp.where(seen, system.noise_std, 1),
        )
        return _step(own, known, xp.where(seen, row, 0)[:, None]), None

    return ops.scan(step, start, data)[0]


def by_doubling(system: System, start: Stretch, data: Array) -> Stretch:
    """Short stretches are filtered side by side, and then neighbours join in pairs."""
    length = min(max(1, len(data) // SIDE_BY_SIDE), LONGEST)
    count, spare = divmod(len(data), length)

    def level(state: tuple[Stretch, Stretch], is_odd: Array) -> tuple[tuple, None]:
        """One that has no partner is the earliest, and joins what is known."""
        known, every = state
        known = ops.cond(is_odd == 1, lambda: _joined(known, _some(every, slice(1))), lambda: known)
        places = is_odd + np.arange(count - count % 2)
        first, second = (_some(every, places[k::2] % count) for k in (0, 1))
        return (known, _padded(_joined(first, second), count)), None

    same = xp.eye(len(start.root), len(start.root) + count, dtype=data.dtype)
    zeros, nothing = xp.zeros_like(same), xp.zeros_like(start.root)
    unmoved = Stretch(same, nothing, zeros, xp.zeros(count, data.dtype), nothing, zeros)
    columns = xp.moveaxis(data[spare:].reshape(count, length, -1), 0, -1)
    every = ops.scan(lambda known, each: (_step(system, known, each), None), unmoved, columns)[0]
    start = by_steps(system, start, data[:spare]) if spare else start
    bits = (count >> np.arange(count.bit_length())) % 2
    return ops.scan(level, (start, every), xp.asarray(bits))[0][0]


def _step(system: System, known: Stretch, data: Array) -> Stretch:
    moves = xp.pad(system.transition, [(0, 0), (0, data.shape[1])])
    known = _predicted(known, moves, system.noise_input, 0)
    misfit = xp.concatenate([-system.observe, data], axis=1)
    return _compressed(_updated(known, misfit, xp.diag(system.noise_std)))


def _joined(first: Stretch, second: Stretch) -> Stretch:
    both = _updated(first, second.misfit, xp.eye(len(second.misfit), dtype=first.root.dtype))
    both = both._replace(log_density=both.log_density + second.log_density)
    both = _with(both, ops.for_derivatives(lambda: _tilt(both, second.slope), _terms(both)))
    return _compressed(_predicted(both, second.mean, second.root, second.excess))


def _predicted(known: Stretch, moves: Array, noise: Array, excess: Array | int) -> Stretch:
    transition = moves[:, : len(moves)]
    return known._replace(
        mean=_after(moves, known.mean),
        root=xp.concatenate([transition @ known.root, noise], axis=1),
        excess=excess
        + ops.for_derivatives(lambda: transition @ known.excess @ transition.T, known.excess),
    )


def _updated(known: Stretch, misfit: Array, noise: Array) -> Stretch:
    """Given that this misfit, a function of the state at the end, is noise with that factor."""
    states, width = known.root.shape
    observe, before = -misfit[:, :states], len(known.slope)
    q, r = qr(xp.concatenate([observe @ known.root, noise], axis=1).T)
    innovations = ops.solve_triangular(r.T, _after(misfit, known.mean), lower=True)
    gain = known.root @ q[:width]
    found = known._replace(
        mean=known.mean + gain @ innovations,
        root=xp.pad(known.root, [(0, 0), (0, len(noise))]) - gain @ q.T,  # Joseph's form
        misfit=xp.concatenate([known.misfit, innovations]),
        log_density=known.log_density - xp.log(abs(xp.diag(r))).sum(),
    )

    def through_excess() -> _Terms:
        whitened = ops.solve_triangular(r.T, observe, lower=True)
        scores, kept = whitened.T @ innovations, xp.eye(states, dtype=r.dtype) - gain @ whitened
        shift = known.excess @ scores
        spread = (whitened @ known.excess * whitened).sum()
        return _Terms(
            mean=kept @ shift,
            log_density=((scores * shift).sum(0)[before:] - spread) / 2,
            excess=kept @ known.excess @ kept.T - known.excess,
            slope=scores[:, :before].T @ shift,
        )

    return _with(found, ops.for_derivatives(through_excess, _terms(found)))


def _compressed(known: Stretch) -> Stretch:
    """With a square root, and as many rows of misfit as the state before it has entries."""
    before = len(known.slope)
    root, lost = _rotated(known.root.T, len(known.root))
    misfit, rest = _rotated(known.misfit, before)
    found = known._replace(
        root=xp.pad(root, [(0, len(known.root) - len(root)), (0, 0)]).T,
        misfit=misfit,
        log_density=known.log_density - ops.squares(rest[:, before:], 0) / 2,
    )

    def left_out() -> _Terms:
        slope = -rest[:, :before].T @ rest
        return jax.tree.map(xp.zeros_like, _terms(found))._replace(
            excess=lost.T @ lost, slope=slope
        )

    return _with(found, ops.for_derivatives(left_out, _terms(found)))


def _rotated(a: Array, count: int) -> tuple[Array, Array]:
    """Its coordinates in the span of its first columns, and what is outside that."""
    if not count:
        return a[:0], a
    basis = xp.linalg.qr(ops.stop_gradient(a[:, :count]))[0]
    return (inside := basis.T @ a), a - basis @ inside


class _Terms(NamedTuple):
    """Zeros to add to a stretch's fields, for their derivatives."""

    mean: Array
    log_density: Array
    excess: Array
    slope: Array


def _tilt(known: Stretch, slope: Array) -> _Terms:
    """From a term in the log density that has this gradient in the state at the end."""
    states, before, covariance = len(slope), len(known.slope), known.root @ known.root.T
    curvature, at_zero, at_mean = slope[:, :states], slope[:, states:], _after(slope, known.mean)
    shift = covariance @ at_mean
    terms = (at_zero + at_mean[:, before:]) * known.mean[:, before:] + at_zero * shift[:, before:]
    return _Terms(
        mean=shift,
        log_density=(terms.sum(0) + (curvature * covariance).sum()) / 2,
        excess=covariance @ curvature @ covariance,
        slope=known.mean[:, :before].T @ at_mean,
    )


def _terms(known: Stretch) -> _Terms:
    return _Terms(*(getattr(known, name) for name in _Terms._fields))


def _with(known: Stretch, terms: _Terms) -> Stretch:
    return known._replace(**jax.tree.map(xp.add, _terms(known), terms)._asdict())


def _after(outer: Array, inner: Array) -> Array:
    """The composition of two functions [A | b]."""
    offsets = outer[:, len(inner) :]
    room = [(0, 0), (inner.shape[1] - offsets.shape[1], 0)]
    return outer[:, : len(inner)] @ inner + xp.pad(offsets, room)


def _some(every: Stretch, chosen: Array | slice) -> Stretch:
    before = len(every.slope)

    def columns(a: Array) -> Array:
        return xp.concatenate([a[:, :before], a[:, before:][:, chosen]], axis=1)

    return every._replace(
        log_density=every.log_density[chosen],
        **{name: columns(getattr(every, name)) for name in ("mean", "misfit", "slope")},
    )


def _padded(every: Stretch, count: int) -> Stretch:
    """With room for that many, so that each level has the same shapes."""
    room = (0, count - len(every.log_density))
    return every._replace(
        log_density=xp.pad(every.log_density, [room]),
        **{k: xp.pad(getattr(every, k), [(0, 0), room]) for k in ("mean", "misfit", "slope")},
    )
