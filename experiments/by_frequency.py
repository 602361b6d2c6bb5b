"""RDA and CR-PLS at each frequency of the coupled model, and their slopes in α."""

import numpy as np
from matplotlib.figure import Figure

import jaxra
from experiments import coupled
from experiments.coupled import COMPONENTS, FREQUENCIES
from experiments.output import panels, picture_folder, save

# Relative, so that each means the same at every frequency, though the power falls a millionfold.
METHODS = {"RDA": 0.0, "CR-PLS, relative α = 0.001": 1e-3, "PLS": 1.0}
BANDS = {"below the ocean's peak": (5e-4, 0.003), "the ocean's peak": (0.003, 0.012)}
BANDS |= {"the atmosphere's peak": (0.012, 0.04), "above both": (0.04, 0.5)}


def draw_shares(spectrum: jaxra.Moments, fits: jaxra.Fit) -> Figure:
    figure, axes = panels(2, len(METHODS), (11, 5.6), sharex=True, sharey=True)
    for k, (name, (air, sea)) in enumerate(zip(METHODS, axes.T, strict=True)):
        jaxra.plot.explained_power(spectrum, fits, share=True, unit="step", at=k, ax=air)
        jaxra.plot.explained_power(spectrum, fits, block="x", share=True, unit="step", at=k, ax=sea)
        for ax, fluid in [(air, "atmosphere"), (sea, "ocean")]:
            ax.set_ylabel(f"Share of the {fluid}'s power")
            ax.get_legend().remove()
            ax.label_outer()
        air.set_title(name)
    figure.legend(*air.get_legend_handles_labels(), loc="outside lower center", ncols=COMPONENTS)
    return figure


def draw_alignment(fits: jaxra.Fit) -> Figure:
    """CR-PLS's first pattern in the atmosphere, as it comes and once it is aligned."""
    figure, axes = panels(1, 2, (10, 3.6), sharey=True)
    versions = {"Each frequency's own phase": fits, "Aligned": jaxra.align(fits)}
    for ax, (title, version) in zip(axes, versions.items(), strict=True):
        angles = np.angle(np.asarray(version.y_patterns)[1, :, :, 0])
        style = {"cmap": "twilight", "vmin": -np.pi, "vmax": np.pi}
        mesh = ax.pcolormesh(FREQUENCIES, np.arange(1, 16), angles.T, **style)
        ax.set(xscale="log", xlabel="Frequency (cycles per step)", title=title)
    axes[0].set(ylabel="Sector", yticks=[1, 5, 10, 15])
    figure.colorbar(mesh, ax=axes, label="Phase (radians)")
    figure.suptitle("The atmosphere's first pattern in CR-PLS")
    return figure


def print_bands(spectrum: jaxra.Moments, fits: jaxra.Fit) -> None:
    print(f"The share of the atmosphere's power that 1 and {COMPONENTS} components explain\n")
    print(f"{'Cycles per step':42}{'power':>6}" + "".join(f"{name[:6]:>14}" for name in METHODS))
    for name, (low, high) in BANDS.items():
        band = jaxra.band_summary(spectrum, fits, low, high)
        shares = "".join(
            f"{one:8.3f}{every:6.3f}" for one, *_, every in np.asarray(band.explained_y)
        )
        print(f"{f'{low:g} to {high:g}, {name}':42}{band.power[0]:6.1f}{shares}")


def main() -> None:
    folder, spectrum = picture_folder(__doc__), jaxra.coupled_model().spectrum(FREQUENCIES)
    alphas = np.array([*METHODS.values()])[:, None]
    fits = jaxra.crpls(spectrum, COMPONENTS, alpha=alphas, relative=True)
    print_bands(spectrum, fits)
    _, slope = coupled.sweep_with_slope(spectrum)
    figures = {
        "by_frequency": draw_shares(spectrum, fits),
        "aligned": draw_alignment(fits),
        "slope": coupled.draw_plane(slope, coupled.SLOPE, signed=True),
    }
    save(figures, folder)


if __name__ == "__main__":
    main()
