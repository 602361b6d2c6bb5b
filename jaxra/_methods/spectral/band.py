"""What a fit at each frequency amounts to over a band."""

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.block import Block, svd_of
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.trees import all_finite, describe, map_batch, nan_unless, record, select
from jaxra._linalg import tolerances
from jaxra._linalg.basics import adjoint, epsilon, norm, reciprocal, root, unit_columns
from jaxra._methods.components import sign_rule
from jaxra._methods.spectral.arguments import outer_batches, require_same_units


@record
class Band:
    """Powers are integrals of densities, and so variances, of the variables as analysed.

    Attributes
    ----------
    power
        Of all of y, in the band.
    explained_power, explained_y
        What the first 1, 2, … components explain of it, and that as a share.
    y_pattern
        The one pattern that holds most of the predicted power, whatever the components' phases
        and order. Its moduli are root-mean-square amplitudes. Its angles are the phases by which
        each variable leads.
    x_pattern
        What x does meanwhile: its covariance with that pattern's unit-variance amplitude. Its
        largest entry is real and positive.
    pattern_share
        The share of `power` that `y_pattern` holds. It is below `explained_y[0]` as far as the
        patterns change across the band.
    """

    power: Array
    explained_power: Array
    explained_y: Array
    x_pattern: Array
    y_pattern: Array
    pattern_share: Array

    def __repr__(self) -> str:
        return describe(self, "power explained_power explained_y pattern_share")


@entry
def band_summary(
    spectrum: Moments, fit: Fit, low: ArrayLike | None = None, high: ArrayLike | None = None
) -> Band:
    """Integrate a fit at each frequency from `low` to `high`, by default over all frequencies.

    Each frequency stands for those nearer to it than to its neighbours, and counts by how much
    of that range is in the band. Arrays of limits broadcast against the other batch axes.
    """
    batches = outer_batches(spectrum, fit, "band_summary")
    edges = band_edges(spectrum)
    low = edges.min((-2, -1)) if low is None else checks.numbers("low", low, real=True)
    high = edges.max((-2, -1)) if high is None else checks.numbers("high", high, real=True)
    limits = {"low": low.shape, "high": high.shape}
    checks.common_batch({"the spectrum": batches[0], "the fit": batches[1]} | limits)
    checks.require(~(low >= high), "low is not below high", "Pass the band's lower limit first.")

    band, covered = _summarize(spectrum, fit, edges, low, high)
    band = nan_unless(require_same_units(spectrum, fit), band)
    if (index := checks.first_failure(covered)) is not None:
        span = np.asarray(checks.known(edges))
        ends = [np.broadcast_to(np.asarray(checks.known(e)), covered.shape) for e in (low, high)]
        raise ValueError(
            f"The spectrum does not cover each frequency from {ends[0][index]:g} to "
            f"{ends[1][index]:g} exactly once. It spans {span.min():g} to {span.max():g}. Choose "
            "limits within that, and not across bands= that overlap or leave a gap."
        )
    return band


def band_edges(spectrum: Moments) -> Array:
    """The range that each frequency stands for. For a model this is the trapezoidal rule."""
    if spectrum.estimation is not None:
        return spectrum.estimation.edges
    f = xp.asarray(spectrum.frequencies)
    middles = (f[..., 1:] + f[..., :-1]) / 2
    bounds = xp.concatenate([f[..., :1], middles, f[..., -1:]], axis=-1)
    return xp.sort(xp.stack([bounds[..., :-1], bounds[..., 1:]], axis=-1))


@program()
def _summarize(
    spectrum: Moments, fit: Fit, edges: Array, low: Array, high: Array
) -> tuple[Band, Array]:
    def summarize(
        spectrum: Moments, fit: Fit, edges: Array, low: Array, high: Array
    ) -> tuple[Band, Array]:
        inside = edges.clip(low, high)
        widths = xp.diff(inside)[:, 0].astype(edges.dtype)
        # If the ranges tile the band, each one starts where another ends.
        starts, ends = xp.append(inside[:, 0], high), xp.append(inside[:, 1], low)
        mismatch = xp.abs(xp.sort(starts) - xp.sort(ends)).sum()
        covered = ~(mismatch > tolerances.MEANT_EQUAL(edges) * xp.abs(high))

        def clear(width: Array, *each: Moments | Fit) -> tuple:
            """A NaN outside the band must not spoil it."""
            return select(width > 0, each, jax.tree.map(xp.zeros_like, each))

        band = _integrate(widths, *ops.vmap(clear)(widths, spectrum, fit))
        return nan_unless(covered & (low < high) & all_finite((band, low, high)), band), covered

    own = spectrum.batch_shape[:-1]
    batches = own, fit.batch_shape[:-1], own, low.shape, high.shape
    return map_batch(summarize, (spectrum, fit, edges, low, high), batches)


def _integrate(widths: Array, spectrum: Moments, fit: Fit) -> Band:
    x, y = spectrum.x, spectrum.y or spectrum.x
    powers = widths * y.variance.sum(1)
    power, explained = powers.sum(), powers @ fit.explained_y

    def side_by_side(maps: Array) -> Array:
        return xp.swapaxes(maps * root(widths)[:, None, None], 0, 1).reshape(maps.shape[1], -1)

    # Covariances with orthonormal latent variables, which are independent across frequencies.
    # So y's are a factor of the band's predicted cross-spectrum, and PCA finds its pattern.
    x_maps = side_by_side(x.factor @ (adjoint(x.factor) @ fit._basis))
    y_maps = side_by_side(fit._loadings)
    svd = svd_of(Block.from_factor(y_maps, epsilon(y_maps) * norm(y_maps, 1)))
    variance, direction = svd.principal(1)
    amplitude = unit_columns(svd.w @ (adjoint(svd.core) @ direction))
    phase = sign_rule(x_maps @ amplitude)[0]
    return Band(
        power=power,
        explained_power=explained,
        explained_y=explained * reciprocal(power),
        x_pattern=x_maps @ amplitude[:, 0] * phase,
        y_pattern=y_maps @ amplitude[:, 0] * phase,
        pattern_share=variance[0] * reciprocal(power),
    )
