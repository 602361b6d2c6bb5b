"""The maximum of a smooth function of one variable."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.basics import epsilon

GRID = 25
MAX_STEPS = 60

Function = Callable[[Array], Array]


def maximize(function: Function, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Return the place, whether it is a peak inside the range, and whether it is the low end.

    A grid finds the highest hill. Its peak is then found as the slope's root, which gives all
    the digits where comparing heights would give half.
    """
    grid = jnp.linspace(low, high, GRID)
    heights = lax.map(function, grid)
    heights = jnp.where(jnp.isnan(heights), -jnp.inf, heights)
    best = heights.argmax()
    at_low = heights[0] >= heights[best] - epsilon(grid) ** 0.75 * (1 + jnp.abs(heights[best]))

    def slope(place: Array) -> Array:
        return jax.jvp(function, (place,), (jnp.ones_like(place),))[1]

    # The Illinois form of false position. `near` is the latest guess, and `far` is across the root.
    # The first two steps only measure the slope at the best place and at its uphill neighbour.
    def refine(state: tuple) -> tuple:
        near, near_slope, far, far_slope, steps = state
        uphill = grid[jnp.clip(best + jnp.where(near_slope > 0, 1, -1), 0, GRID - 1)]
        secant = near - near_slope * (near - far) / (near_slope - far_slope)
        guess = jnp.select([steps == 0, steps == 1], [near, uphill], secant)
        guess_slope = slope(guess)
        crossed = (guess_slope * near_slope < 0) | (steps < 2)
        far, far_slope = (
            jnp.where(crossed, near, far),
            jnp.where(crossed, near_slope, far_slope / 2),
        )
        return guess, guess_slope, far, far_slope, steps + 1

    def found(state: tuple) -> Array:
        near, near_slope, far, far_slope, steps = state
        step = jnp.abs(near_slope * (near - far) / (near_slope - far_slope))
        return (steps > 1) & (near_slope * far_slope <= 0) & ~(step > epsilon(grid) ** 0.75)

    def unfinished(state: tuple) -> Array:
        _, near_slope, _, far_slope, steps = state
        bracketed = (near_slope * far_slope < 0) & ~found(state) & (steps < MAX_STEPS)
        return ~at_low & ((steps < 2) | bracketed)

    zero = jnp.zeros_like(low)
    state = lax.while_loop(unfinished, refine, (grid[best], zero, grid[best], zero, 0))
    peak = found(state) & ~at_low
    return jnp.where(peak, state[0], grid[best * ~at_low]), peak, at_low & jnp.isfinite(heights[0])


def following_peak(function: Function, place: Array, peak: Array) -> Array:
    """Give derivatives to a known peak. A place at an end of the range stays there."""
    place = lax.stop_gradient(place)

    def slope(moved: Array) -> Array:
        return jnp.where(peak, jax.grad(function)(moved), moved - place)

    return lax.custom_root(
        slope, place, lambda _, known: known, lambda g, b: b / g(jnp.ones_like(b))
    )
