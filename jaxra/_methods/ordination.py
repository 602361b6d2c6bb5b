"""The scores that an ordination diagram shows, in vegan's scalings."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._engine import host_entry, program, xp
from jaxra._linalg.basics import abs2, norm, reciprocal, root, unit_columns
from jaxra._methods.pca import pca

# The sites are scaled by this power of an axis's share of the variance, the species by ½ less it.
SCALINGS = {1: 0.5, 2: 0.0, 3: 0.25}


class Scores(NamedTuple):
    """Each has the axes on its last axis."""

    sites: Array
    constraints: Array
    species: Array
    biplot: Array
    centroids: Array
    explained: Array


class Ordinated(NamedTuple):
    """The tables that were fitted, and how to scale their scores."""

    x: Any
    y: Any
    given: Any
    members: Any  # A column for each level of a factor, which marks the rows that have it.
    weights: Any  # of the samples
    masses: Any = None  # For correspondence analysis, each species' mean share of the rows.
    shift: float = 0  # of an `Embedding`, if y is its coordinates
    species: Any = None  # To place in that case: centred, and less what any conditions predict.


@host_entry
def ordination_scores(fit: Fit, tables: Ordinated, scaling: int, counts: tuple[int, int]) -> Scores:
    """Along some of the fit's components, and then some principal components of its residuals."""
    (own, further), x, given = counts, tables.x, tables.given
    analysed, residuals, total = _analysed(fit, tables, fit.predict(x, given))
    found = _scores(fit.transform(x, given)[:, :own], analysed, tables, total, scaling)
    if not further:
        return found
    latent = pca(Moments.from_data(residuals, sample_weight=tables.weights), further)
    return _joined(found, _scores(latent.transform(residuals), residuals, tables, total, scaling))


@program()
def _analysed(fit: Fit, tables: Ordinated, fitted: Array) -> tuple[Array, Array, Array]:
    """y less the conditions, y less the whole fit, and its variance before either."""
    preprocessing, y, weights = fit._y_preprocessing, tables.y, tables.weights
    baseline = preprocessing.baseline(y[:, :0] if tables.given is None else tables.given)
    centred, partial, residuals = (
        (y - origin) / preprocessing.scale[None, :]
        for origin in (preprocessing.mean[None, :], baseline, fitted)
    )
    # A perfect fit leaves only rounding error, which has no principal components to show.
    noise = 1e3 * jnp.finfo(residuals.dtype).eps * norm(y / preprocessing.scale[None, :], 0)
    residuals = residuals * (norm(residuals, 0) > noise)[None, :]
    total = weights @ abs2(centred).sum(1) / (weights.sum() - 1)
    return partial, residuals, total - tables.shift * (len(y) - 1)


@program(4)
def _scores(latent: Array, y: Array, tables: Ordinated, total: Array, scaling: int) -> Scores:
    """For RDA, the fitted y over √(n − 1) is u s vᵀ. For other methods v need not be orthogonal."""
    weights, shift = tables.weights[:, None], tables.shift
    divisor = weights.sum() - 1
    u, y = latent / divisor**0.5, y / divisor**0.5
    patterns = y.T @ (weights * u)
    variances = xp.maximum(abs2(patterns).sum(0, keepdims=True) - shift, 0)
    sites = (y @ patterns - shift * u) * reciprocal(variances)
    v = unit_columns(patterns if tables.species is None else tables.species.T @ (weights * u))

    share = variances * reciprocal(total)
    if tables.masses is None:
        constant, sizes = root(root(divisor * total)), share
        v = v * constant
    else:
        constant, sizes = root(weights.sum()), variances
        v = v * reciprocal(root(tables.masses))[:, None]
    to_sites, to_species = sizes ** SCALINGS[scaling], sizes ** (0.5 - SCALINGS[scaling])
    x, members = tables.x - tables.x[:1], tables.members * weights
    x = unit_columns((x - weights.T @ x / weights.sum()) * root(weights))
    return Scores(
        sites=sites * constant * to_sites,
        constraints=u * constant * to_sites,
        species=v * to_species,
        biplot=x.T @ (root(weights) * u) * to_sites,
        centroids=members.T @ u / members.sum(0)[:, None] * constant * to_sites,
        explained=share[0],
    )


@program()
def _joined(first: Scores, second: Scores) -> Scores:
    return jax.tree.map(lambda a, b: xp.concatenate([a, b], -1), first, second)
