"""Predicting winter SST in the North Pacific from the tropics, on winters that were held out."""

from pathlib import Path

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

import jaxra
from experiments.fields import Field, sea_surface_temperature
from experiments.output import COLORS

COMPONENTS = 3
FOLDS = 5
ALPHAS = np.concatenate([np.geomspace(1e-4, 0.5, 25), 1 - np.geomspace(0.4, 1e-3, 20)])


def regions() -> tuple[Field, Field]:
    sst = sea_surface_temperature()
    return sst.between(-20, 20), sst.between(20, 90)


def draw_skill(fitted: np.ndarray, held_out: np.ndarray) -> Figure:
    """Both are (alphas, components)."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    ax = figure.subplots()
    for k, color in enumerate(COLORS[:COMPONENTS]):
        ax.plot(ALPHAS, held_out[:, k], color=color, label=f"{k + 1}, held out")
        ax.plot(ALPHAS, fitted[:, k], color=color, linestyle="--", label=f"{k + 1}, fitted")
    ax.axhline(0, color="grey", linewidth=0.5)
    ax.set(xscale="logit", xlabel="α, from RDA at 0 to PLS at 1")
    ticks = [1e-4, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999]
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set(ylabel="Share of variance explained", title="North Pacific winter SST from the tropics")
    figure.legend(title="Components", loc="outside right center")
    return figure


def draw_patterns(fit: jaxra.Fit, tropics: Field, north: Field, alpha: float) -> Figure:
    figure = Figure(figsize=(11, 3.1), layout="constrained")
    axes = figure.subplots(1, COMPONENTS, sharey=True)
    maps = np.array(
        [
            np.concatenate([tropics.as_map(x), north.as_map(y)])
            for x, y in zip(np.transpose(fit.x_patterns), np.transpose(fit.y_patterns), strict=True)
        ]
    )
    latitude = np.concatenate([tropics.latitude, north.latitude])
    scale = CenteredNorm(halfrange=np.nanmax(abs(maps)))
    for k, (ax, values) in enumerate(zip(axes, maps, strict=True)):
        mesh = ax.pcolormesh(tropics.longitude, latitude, values, cmap="RdBu_r", norm=scale)
        ax.axhline(20, color="black", linewidth=0.8)
        ax.set(facecolor="0.7", xlabel="Longitude (°E)", title=f"Component {k + 1}")
    axes[0].set_ylabel("Latitude (°N)")
    figure.colorbar(mesh, ax=axes, label="°C per standard deviation")
    figure.suptitle(f"Tropical patterns, and what they predict north of 20°N (α = {alpha:.2g})")
    return figure


def run(folder: Path) -> None:
    tropics, north = regions()
    x, y = tropics.table(), north.table()
    moments = jaxra.Moments.from_data(x, y)
    fitted = np.asarray(jaxra.sweep(moments, COMPONENTS, alphas=ALPHAS).explained_y)
    held_out = np.asarray(jaxra.cross_validate(x, y, COMPONENTS, alphas=ALPHAS, folds=FOLDS).score)

    print(f"Pacific SST, {len(x)} winters: {y.shape[1]} northern cells from {x.shape[1]} tropical")
    print(f"The share of variance that {COMPONENTS} components explain, with {FOLDS} folds\n")
    print(f"{'':10}{'α':>8}{'fitted':>9}{'held out':>10}")
    best = int(held_out[:, -1].argmax())
    for name, i in [("near RDA", 0), ("best", best), ("near PLS", -1)]:
        print(f"{name:10}{ALPHAS[i]:8.3g}{fitted[i, -1]:9.3f}{held_out[i, -1]:10.3f}")

    draw_skill(fitted, held_out).savefig(folder / "pacific_skill.png", dpi=130)
    fit = jaxra.crpls(moments, COMPONENTS, alpha=ALPHAS[best])
    figure = draw_patterns(fit, tropics, north, ALPHAS[best])
    figure.savefig(folder / "pacific_patterns.png", dpi=130)
