"""One CR-PLS problem in two stages: what all values of α share, then the fit at one."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxra._core import checks
from jaxra._core.block import Block
from jaxra._core.fit import Fit
from jaxra._core.linalg.basics import abs2, adjoint
from jaxra._core.moments import Moments, responses
from jaxra._core.trees import all_finite, nan_unless, zero_unless
from jaxra._methods.components import Components, assemble, component_count
from jaxra._methods.deflation import sequential
from jaxra._methods.pair import Pair, pair_up, simultaneous
from jaxra._methods.ridge import Ridge

Variant = Literal["svd", "w2a", "pls2"]

_SOLVERS: dict[str, Callable[..., Components]] = {
    "svd": simultaneous,
    "w2a": functools.partial(sequential, deflate_y=True),
    "pls2": functools.partial(sequential, deflate_y=False),
}


class Prepared(NamedTuple):
    """One batch element, ready for any α."""

    x: Block
    y: Block
    metric: Array | None
    pair: Pair
    valid: Array


class Problem(NamedTuple):
    """The options that fix the compiled program."""

    n_components: int
    variant: str
    relative: bool

    @classmethod
    def checked(
        cls,
        user: str,
        moments: Moments,
        n_components: int,
        variant: str = "svd",
        relative: bool = False,
    ) -> "Problem":
        n_y, n_x = responses(moments, user).factor.shape[-2], moments.x.factor.shape[-2]
        checks.option("variant", variant, tuple(_SOLVERS))
        checks.option("relative", relative, (False, True))
        if variant == "pls2":
            count = component_count(n_components, n_x, "the number of x variables")
        else:
            count = component_count(
                n_components,
                min(n_x, n_y),
                "the number of variables in the smaller block",
                f', or use variant="pls2" of pls or crpls, which gives up to {n_x}',
            )
        return cls(count, variant, bool(relative))

    def fit(self, prepared: Prepared, alpha: Array) -> Fit:
        x, y, metric, pair, valid = prepared
        valid = valid & (alpha >= 0) & (alpha <= 1)
        alpha = alpha.astype(x.variance.dtype)
        unit = abs2(x.factor).sum() / len(x.factor) if self.relative else 1
        a, b = alpha * jnp.where(unit > 0, unit, 1), 1 - alpha
        a, b = jnp.where(valid, a, 1), jnp.where(valid, b, 0)

        found = _SOLVERS[self.variant](pair, a, b, self.n_components)
        if metric is not None:
            weights = jax.scipy.linalg.solve_triangular(adjoint(metric), found.x_weights)
            found = found._replace(x_weights=weights)
        stability = Ridge(pair.x_axes, a, b).stability_ratio()
        fit = assemble(x, y, found, self.n_components, pair.x_axes.rank, stability)
        return nan_unless(valid & all_finite(fit.eigenvalues), fit)


def prepare(moments: Moments, metric: Array | None) -> Prepared:
    """Decompose both blocks. With a penalty K = L Lᴴ, the problem is that of L⁻¹x."""
    valid = all_finite((moments.x, moments.y, metric))
    x, y = zero_unless(valid, (moments.x, responses(moments, "prepare")))
    factor = x.factor
    if metric is not None:
        metric = jnp.where(valid, metric, jnp.eye(len(metric), dtype=metric.dtype))
        factor = jax.scipy.linalg.solve_triangular(metric, factor, lower=True)
    return Prepared(x, y, metric, pair_up(factor, y.factor, x.axes(metric), y.axes()), valid)
