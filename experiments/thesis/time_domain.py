"""Sections 6.1 to 6.5: each method on the coupled model's covariances."""

from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jaxra
from experiments.output import COLORS, panels
from experiments.thesis.report import BLOCKS, FLUIDS, SECTORS, Chapter, Claim, by_sector, listed
from jaxra import plot

SHOWN_ALPHAS = (1e-10, 1e-5, 1e-1, 1)
ALPHAS = np.concatenate([[0], np.geomspace(1e-12, 1, 97)])


def draw_scree(fit: jaxra.Fit, title: str, at: Any = (), bound: float | None = None) -> Figure:
    figure, ax = panels(1, 1, (6.5, 3.8))
    plot.scree(fit, at=at, ax=ax).set_title(title)
    if bound is not None:
        mark_regression(ax, bound)
        ax.legend()
    return figure


def mark_regression(ax: Axes, r_squared: float) -> None:
    ax.axhline(r_squared, color="#882255", linestyle=":", label="Full regression")


def draw_columns(weights: list[np.ndarray], title: str) -> Figure:
    """A column for each component, with the atmosphere above the ocean."""
    count = weights[0].shape[1]
    figure, axes = panels(2, count, (max(9, 1.5 * count), 4.4), sharex=True, sharey=True)
    for row, fluid, block in zip(axes, FLUIDS, weights, strict=True):
        for k, ax in enumerate(row):
            ax.axhline(0, color="grey", linewidth=0.5)
            ax.plot(SECTORS, block[:, k].real, "o-", color=COLORS[0], ms=3, label="Real")
            if np.iscomplexobj(block):
                ax.plot(SECTORS, block[:, k].imag, "s--", color=COLORS[1], ms=3, label="Imaginary")
            by_sector(ax, f"{fluid}'s weight", f"Component {k + 1}" if block is weights[0] else "")
            ax.label_outer()
    if np.iscomplexobj(weights[0]):
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.suptitle(title)
    return figure


def leading_weights(fit: jaxra.Fit) -> list[np.ndarray]:
    return [np.asarray(weights)[:, :3] for weights in (fit.y_weights, fit.x_weights)]


def draw_fit(
    fit: jaxra.Fit, count: int, weight_axes: Any, share_axes: Any, r_squared: float
) -> None:
    """The first weights, and the shares explained, of each fluid."""
    block: Any
    for block, fluid, weights, shares in zip(BLOCKS, FLUIDS, weight_axes, share_axes, strict=True):
        plot.patterns(fit, list(range(count)), block=block, weights=True, ax=weights)
        by_sector(weights, "Weight", fluid)
        plot.scree(fit, block=block, ax=shares)
        shares.set(title=fluid, xlabel="Ocean latent variables", ylabel="Share explained")
        weights.get_legend().remove()
        shares.get_legend().remove()
    mark_regression(share_axes[0], r_squared)


def with_legend(figure: Figure, weights: Axes, shares: Axes) -> Figure:
    lines, numbers = weights.get_legend_handles_labels()
    marks, labels = shares.get_legend_handles_labels()
    labels = [f"Component {number}" for number in numbers] + labels
    figure.legend(lines + marks, labels, loc="outside lower center", ncols=len(labels))
    return figure


def draw_method(fit: jaxra.Fit, r_squared: float, title: str) -> Figure:
    figure, axes = panels(2, 2, (9.5, 6))
    draw_fit(fit, 3, axes[:, 0], axes[:, 1], r_squared)
    figure.suptitle(title)
    return with_legend(figure, *axes[0])


def draw_continuum(fits: list[jaxra.Fit], r_squared: float) -> Figure:
    figure, axes = panels(len(fits), 4, (12, 9))
    for row, alpha, fit in zip(axes, SHOWN_ALPHAS, fits, strict=True):
        draw_fit(fit, 2, row[:2], row[2:], r_squared)
        for ax in row:
            ax.set_title(f"{ax.get_title()}, α = {alpha:g}")
    return with_legend(figure, axes[0, 0], axes[0, 2])


def draw_path(sweep: jaxra.Sweep, r_squared: float) -> Figure:
    figure, axes = panels(2, 1, (8.5, 6), sharex=True)
    block: Any
    for ax, block, fluid in zip(axes, BLOCKS, FLUIDS, strict=True):
        plot.alpha_path(sweep, [0, 1, 2, 4, 6, 9], block=block, ax=ax).set_title(fluid)
        ax.get_legend().remove()
        ax.label_outer()
    mark_regression(axes[0], r_squared)
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, title="Latent variables", loc="outside right center")
    return figure


def draw_correlations(cca: jaxra.Fit) -> Figure:
    figure, ax = panels(1, 1, (6.5, 3.6))
    ax.plot(SECTORS, cca.correlations, "o-", color=COLORS[0])
    ax.set(xlabel="Pair of canonical variates", ylabel="Canonical correlation", xticks=SECTORS)
    return figure


def reproduce() -> Chapter:
    moments = jaxra.coupled_model().moments()
    pca, cca = jaxra.pca(moments.joint().standardized(), 30), jaxra.cca(moments, 15)
    r_squared = float(jaxra.regression(moments).explained_y[-1])
    rda, pls = jaxra.rda(moments, 15), jaxra.pls(moments, 15)
    hybrids = [jaxra.crpls(moments, 15, alpha=alpha) for alpha in SHOWN_ALPHAS]
    sweep = jaxra.sweep(moments, 15, alphas=ALPHAS, progress=False)
    pca, cca, rda, pls = jax.device_get((pca, cca, rda, pls))

    figures = {
        "6_1": draw_scree(pca, "PCA of the correlation matrix of both fluids"),
        "6_2": draw_columns(np.split(pca.x_weights[:, :8], 2), "PCA of the correlation matrix"),
        "6_3": draw_correlations(cca),
        "6_4": draw_columns(leading_weights(cca), "CCA"),
        "6_5": draw_scree(rda, "RDA of the atmosphere on the ocean", bound=r_squared),
        "6_6": draw_columns(leading_weights(rda), "RDA"),
        "6_7": draw_method(pls, r_squared, "PLS-SVD"),
        "6_8": draw_method(rda, r_squared, "RDA"),
        "6_9": draw_path(sweep, r_squared),
        "6_10": draw_continuum(hybrids, r_squared),
    }
    claims = [
        ("Fig. 6.1", "Variance in six PCs", "almost all", pca.explained_x[5], 4),
        ("Fig. 6.3", "First three canonical correlations", "very near 1", cca.correlations[:3], 5),
        ("Fig. 6.3", "Last canonical correlation", "almost 0", cca.correlations[-1], 4),
        (
            "Table 6.1",
            "Atmosphere from 1, 2, 3 variates",
            "0.12, 0.45, 0.46",
            cca.explained_y[:3],
            3,
        ),
        ("Table 6.1", "Ocean from 1, 2, 3 variates", "0.01, 0.01, 0.02", cca.explained_x[:3], 3),
        ("§6.3", "R² of full regression", "0.65", r_squared, 4),
        ("§6.3", "Redundancy index of three components", "about 0.65", rda.explained_y[2], 4),
        ("Fig. 6.7", "Atmosphere from PLS's first component", "poor", pls.explained_y[0], 4),
        ("Fig. 6.7", "Ocean from PLS's first three", "almost all", pls.explained_x[2], 5),
    ]
    return Chapter(figures, [Claim(a, b, c, listed(ours, n)) for a, b, c, ours, n in claims])
