"""Checking derivatives against finite differences."""

import jax
import numpy as np

STEP = 1e-3


def difference(f, step=STEP):
    """The slope of f at zero, to sixth order."""
    samples = [f(k * step) for k in (1, -1, 2, -2, 3, -3)]

    def combine(a, b, c, d, e, f):
        return (45 * (a - b) - 9 * (c - d) + (e - f)) / (60 * step)

    return jax.tree.map(combine, *jax.device_get(samples))


def assert_slopes(actual, expected, values, tolerance=1e-6):
    """To a share of the slope, or to what rounding in the values leaves of a flat one."""
    for name, slope in expected.items():
        allowed = tolerance * abs(slope).max() + 1e-9 * abs(values[name]).max()
        np.testing.assert_allclose(
            actual[name], slope, rtol=0, atol=allowed, equal_nan=False, err_msg=name
        )


def to_second_order(f):
    """(t, *args) ↦ f, f′ and f″, as one program."""

    def first(t, *args):
        return jax.jvp(lambda t: f(t, *args), (t,), (1.0,))

    @jax.jit
    def both(t, *args):
        (value, slope), (_, curvature) = jax.jvp(lambda t: first(t, *args), (t,), (1.0,))
        return value, slope, curvature

    return both


def check(derivatives, *args, names=None, step=STEP):
    values, slope, curvature = derivatives(0.0, *args)
    expected = difference(lambda t: derivatives(t, *args)[:2], step)
    expected = [{name: part[name] for name in names or part} for part in expected]
    assert_slopes(slope, expected[0], values)
    assert_slopes(curvature, expected[1], values)


def check_gradient(f, *args, step=STEP):
    """Reverse mode, for a scalar f(t, *args)."""
    both = jax.jit(jax.value_and_grad(f))
    expected = difference(lambda t: both(t, *args)[0], step)
    assert abs(expected) > 1e-6
    np.testing.assert_allclose(both(0.0, *args)[1], expected, rtol=1e-6, equal_nan=False)
