"""Predicting the coupled model's atmosphere from its ocean, in time and at each frequency."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

import jaxra

COMPONENTS = 3
FREQUENCIES = np.geomspace(5e-4, 0.5, 256)
ALPHAS = np.geomspace(1e-10, 1, 81)
SLOPE = "d(share explained) / d(log₁₀ α)"


def compare_methods(moments: jaxra.Moments) -> dict[str, jaxra.Fit]:
    return {
        "RDA": jaxra.rda(moments, COMPONENTS),
        "CR-PLS, α = 1e-8": jaxra.crpls(moments, COMPONENTS, alpha=1e-8),
        "CR-PLS, α = 1e-5": jaxra.crpls(moments, COMPONENTS, alpha=1e-5),
        "PLS-SVD": jaxra.pls(moments, COMPONENTS),
        "PLS-W2A": jaxra.pls(moments, COMPONENTS, variant="w2a"),
        "PLS2": jaxra.pls(moments, COMPONENTS, variant="pls2"),
        "CCA": jaxra.cca(moments, COMPONENTS),
        "PCA of the ocean": jaxra.pca(moments, COMPONENTS),
    }


def print_table(fits: dict[str, jaxra.Fit], r_squared: float) -> None:
    counts = "".join(f"{k + 1:7}" for k in range(COMPONENTS))
    print("Coupled model: the share of variance that the ocean's latent variables explain\n")
    print(f"{'':18}{'atmosphere':>21}   {'ocean':>21}")
    print(f"{'components':18}{counts}   {counts}")
    for name, fit in fits.items():
        y, x = ("".join(f"{v:7.3f}" for v in part) for part in (fit.explained_y, fit.explained_x))
        print(f"{name:18}{y}   {x}")
    print(f"\nRegression on the whole ocean gives R² = {r_squared:.6f}.")


def draw_methods(fits: dict[str, jaxra.Fit], r_squared: float) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    air, sea = figure.subplots(1, 2, sharey=True)
    for ax, field, fluid in [(air, "explained_y", "atmosphere"), (sea, "explained_x", "ocean")]:
        for k, color in reversed(list(enumerate(["#08306b", "#4292c6", "#c6dbef"]))):
            shares = [getattr(fit, field)[k] for fit in fits.values()]
            ax.barh(list(fits), shares, color=color, label=str(k + 1))
        ax.set(xlim=(0, 1), xlabel=f"Share of the {fluid}'s variance explained")
    air.axvline(r_squared, color="black", linestyle=":")
    air.annotate(" full regression", (r_squared, 0), va="center")
    air.invert_yaxis()
    air.legend(title="Components", reverse=True, loc="lower right")
    return figure


def sweep_with_slope(spectrum: jaxra.Moments) -> tuple[jaxra.Sweep, jaxra.Sweep]:
    """Each fit depends on its own α alone, so one forward pass gives every slope in log₁₀ α."""

    def run(log_alphas: jax.Array) -> jaxra.Sweep:
        return jaxra.sweep(spectrum, COMPONENTS, alphas=10**log_alphas)

    return jax.jvp(run, (jnp.log10(ALPHAS),), (jnp.ones(len(ALPHAS)),))


def label_plane(ax: Axes, title: str) -> None:
    ax.set(xscale="log", yscale="log", xlabel="Frequency (cycles per step)", title=title)
    if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        ax.set_ylabel("α, from RDA at 0 to PLS at 1")


def draw_plane(result: jaxra.Sweep, label: str, *, signed: bool) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    blocks = {"Atmosphere": result.explained_y[..., -1], "Ocean": result.explained_x[..., -1]}
    largest = max(float(abs(values).max()) for values in blocks.values())
    style = (
        {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=largest)}
        if signed
        else {"cmap": "viridis", "vmin": 0, "vmax": 1}
    )
    for ax, (fluid, values) in zip(axes, blocks.items(), strict=True):
        mesh = ax.pcolormesh(FREQUENCIES, ALPHAS, values.T, shading="gouraud", **style)
        label_plane(ax, f"{fluid}, from {COMPONENTS} ocean patterns")
    figure.colorbar(mesh, ax=axes, label=label)
    return figure


def run(folder: Path) -> None:
    model = jaxra.coupled_model()
    moments = model.moments()
    fits, r_squared = compare_methods(moments), float(jaxra.regression(moments).explained_y[-1])
    print_table(fits, r_squared)
    draw_methods(fits, r_squared).savefig(folder / "methods.png", dpi=130)

    result, slope = sweep_with_slope(model.spectrum(FREQUENCIES))
    print(f"Swept {len(FREQUENCIES)} frequencies × {len(ALPHAS)} values of α, with slopes in α.")
    figure = draw_plane(result, "Share of power explained", signed=False)
    figure.savefig(folder / "sweep.png", dpi=130)
    figure = draw_plane(slope, SLOPE, signed=True)
    figure.savefig(folder / "slope.png", dpi=130)
