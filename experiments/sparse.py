"""PCA, rotated PCA, sparse PCA and plain thresholding, on SST and on 500 hPa height."""

from pathlib import Path

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

import jaxra
from experiments import fields
from experiments.output import COLORS, picture_folder

COMPONENTS = 4
SHARE_KEPT = 0.15


def thresholded(weights: np.ndarray, count: int) -> np.ndarray:
    return np.where(abs(weights) >= np.sort(abs(weights), axis=0)[-count], weights, 0)


def explained(x: np.ndarray, weights: np.ndarray) -> float:
    """The share of the variance, by regression on the scores."""
    fit = jaxra.regression(jaxra.Moments.from_data(x @ weights, x))
    return float(fit.explained_y[-1])


def four_ways(x: np.ndarray) -> dict[str, np.ndarray]:
    """The maps that users of each method read, as (cells, components)."""
    moments, count = jaxra.Moments.from_data(x), round(SHARE_KEPT * x.shape[1])
    plain = np.asarray(jaxra.pca(moments, COMPONENTS).x_weights)
    return {
        "PCA": plain,
        "Varimax": np.asarray(jaxra.varimax(moments, COMPONENTS).x_patterns),
        "Sparse PCA": np.asarray(jaxra.sparse_pca(moments, COMPONENTS, n_nonzero=count).x_weights),
        "Thresholded PCA": thresholded(plain, count),
    }


def draw_maps(name: str, field: fields.Field, maps: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(12, 7.6), layout="constrained")
    axes = figure.subplots(len(maps), COMPONENTS, sharex=True, sharey=True)
    for (method, weights), row in zip(maps.items(), axes, strict=True):
        for ax, column in zip(row, weights.T, strict=True):
            grid = np.full(field.present.shape, np.nan)
            grid[field.present] = column / abs(column).max()
            mesh = ax.pcolormesh(
                field.longitude, field.latitude, grid, cmap="RdBu_r", norm=CenteredNorm(halfrange=1)
            )
            ax.set_facecolor("0.7")
        row[0].set_ylabel(f"{method}: {explained(field.table(), weights):.1%}\nLatitude (°N)")
    for k in range(COMPONENTS):
        axes[0, k].set_title(f"Component {k + 1}")
        axes[-1, k].set_xlabel("Longitude (°E)")
    figure.colorbar(mesh, ax=axes, shrink=0.6, label="Area-weighted loading, over its largest")
    figure.suptitle(f"{name}, and the variance that each row explains")
    return figure


def draw_paths(tables: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(11, 4), layout="constrained")
    for ax, (name, x) in zip(figure.subplots(1, len(tables)), tables.items(), strict=True):
        moments = jaxra.Moments.from_data(x)
        counts = np.unique(np.geomspace(1, x.shape[1], 16).round().astype(int))
        by_count = jaxra.sparse_pca_path(moments, COMPONENTS, n_nonzero=counts)
        by_penalty = jaxra.sparse_pca_path(moments, COMPONENTS)
        plain = np.asarray(jaxra.pca(moments, COMPONENTS).x_weights)
        lines = {
            "Sparse PCA, by count": (counts, by_count.explained_x[:, -1]),
            "Sparse PCA, by penalty": (by_penalty.n_nonzero.mean(1), by_penalty.explained_x[:, -1]),
            "Thresholded PCA": (counts, [explained(x, thresholded(plain, n)) for n in counts]),
            "Sparse PCA by count, adjusted": (counts, by_count.adjusted_variance.sum(1)),
        }
        for (label, line), color, marker in zip(lines.items(), COLORS, "os^v", strict=False):
            ax.plot(*line, marker=marker, markersize=4, color=color, label=label)
        ax.set(xscale="log", xlabel="Non-zero weights in a component, on average", title=name)
        ax.set_ylabel(f"Share of variance, {COMPONENTS} components")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    return figure


def run(folder: Path) -> None:
    chosen = {
        "sst": ("Pacific winter SST", fields.sea_surface_temperature()),
        "height": ("North Atlantic 500 hPa height", fields.geopotential_height().between(0, 90)),
    }
    print(f"The share of variance that {COMPONENTS} components explain by regression")
    for file, (name, field) in chosen.items():
        maps = four_ways(field.table())
        print(f"\n{name}")
        for method, weights in maps.items():
            share, kept = explained(field.table(), weights), (weights != 0).mean()
            print(f"  {method:16}{share:7.3f}, with {kept:.0%} of the weights")
        draw_maps(name, field, maps).savefig(folder / f"sparse_{file}.png", dpi=100)
    tables = {name: field.table() for name, field in chosen.values()}
    draw_paths(tables).savefig(folder / "sparse_paths.png", dpi=110)


if __name__ == "__main__":
    run(picture_folder(__doc__))
