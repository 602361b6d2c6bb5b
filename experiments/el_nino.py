"""Tropical Pacific pressure from sea surface temperature, in the El Niño band and beside it.

The files are the Kaplan SST anomalies, monthly from 1856, and HadSLP pressure, monthly from 1871,
as NetCDF-4 with the variables sst or slp (time, lat, lon), lat and lon.
"""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

import jaxra
from experiments.fields import Field, tropical_pacific
from experiments.output import COLORS, panels, parser, save

YEARS = range(1871, 1999)
SEGMENT = 192  # Sixteen years.
COMPONENTS, ALPHA = 2, 0.9
# In cycles per year.
BANDS = {
    "Over 7 years": (0, 1 / 7),
    "El Niño, 2 to 7 years": (1 / 7, 1 / 2),
    "1 to 2 years": (1 / 2, 1),
    "Under a year": (1, 6),
}


class Analysis(NamedTuple):
    spectrum: jaxra.Moments
    fit: jaxra.Fit
    held_out: np.ndarray


def method(spectrum: jaxra.Moments) -> jaxra.Fit:
    return jaxra.crpls(spectrum, COMPONENTS, alpha=ALPHA, relative=True)


def analyse(sst: Field, slp: Field, bands: list[tuple[float, float]] | None = None) -> Analysis:
    spectrum = jaxra.welch(sst.table(), slp.table(), 12, SEGMENT, detrend="linear", bands=bands)
    return Analysis(spectrum, method(spectrum), np.asarray(jaxra.held_out_share(spectrum, method)))


def draw_shares(each: Analysis, banded: Analysis) -> Figure:
    figure, ax = panels(1, 1, (9, 4))
    frequencies = np.asarray(each.spectrum.frequencies)[1:]
    ax.axvspan(*BANDS["El Niño, 2 to 7 years"], color="0.92", label="El Niño band")
    ax.plot(frequencies, each.fit.explained_y[1:, -1], "--", color=COLORS[1], label="Fitted")
    ax.plot(frequencies, each.held_out[1:], color=COLORS[0], label="Held out")
    low, high = np.transpose([*BANDS.values()]).clip(frequencies[0])
    ax.hlines(banded.held_out, low, high, "black", label="Held out, one fit for each band")
    ax.axhline(0, color="grey", linewidth=0.5)
    ax.set(xscale="log", xlabel="Frequency (cycles per year)", xlim=frequencies[[0, -1]])
    ax.set_xticks([0.1, 0.2, 0.5, 1, 2, 5], ["0.1", "0.2", "0.5", "1", "2", "5"])
    ax.set(ylabel="Share of the pressure's power", title=f"Pressure from {COMPONENTS} SST patterns")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def draw_patterns(banded: Analysis, sst: Field, slp: Field) -> Figure:
    figure, axes = panels(2, len(BANDS), (13, 4.6), sharex=True, sharey=True)
    blocks = [
        (sst, banded.fit.x_patterns, "SST (°C)"),
        (slp, banded.fit.y_patterns, "Pressure (hPa)"),
    ]
    for row, (field, patterns, label) in zip(axes, blocks, strict=True):
        # A density times the band's width is a variance.
        amplitudes = np.asarray(patterns)[:, :, 0].real * np.diff([*BANDS.values()]) ** 0.5
        maps = np.array([field.as_map(amplitude) for amplitude in amplitudes])
        scale = CenteredNorm(halfrange=np.nanmax(abs(maps)))
        for ax, values in zip(row, maps, strict=True):
            mesh = ax.pcolormesh(
                field.longitude % 360, field.latitude, values, cmap="RdBu_r", norm=scale
            )
            ax.set(facecolor="0.7", xlabel="Longitude (°E)", ylabel="Latitude (°N)")
            ax.label_outer()
        figure.colorbar(mesh, ax=row, label=label)
    for ax, name in zip(axes[0], BANDS, strict=True):
        ax.set_title(name)
    figure.suptitle(
        "Each band's first pattern, in phase with its strongest SST, per standard deviation"
    )
    return figure


def print_bands(each: Analysis, banded: Analysis) -> None:
    low, high = np.transpose([*BANDS.values()])
    summary = jaxra.band_summary(each.spectrum, each.fit, low, high)
    columns = {
        "of variance": summary.power / summary.power.sum(),
        "dof": banded.spectrum.dof,
        "fitted": banded.fit.explained_y[:, -1],
        "held out": banded.held_out,
    }
    print(
        f"Pressure from {COMPONENTS} SST patterns, {YEARS[0]}–{YEARS[-1]}, relative α = {ALPHA}\n"
    )
    print(f"{'':22}" + "".join(f"{name:>13}" for name in columns))
    for name, *values in zip(BANDS, *map(np.asarray, columns.values()), strict=True):
        print(f"{name:22}" + "".join(f"{value:13.2f}" for value in values))


def main() -> None:
    options = parser(__doc__, "sst", "slp").parse_args()
    sst, slp = tropical_pacific(options.sst, options.slp, YEARS)
    each, banded = analyse(sst, slp), analyse(sst, slp, [*BANDS.values()])
    print_bands(each, banded)
    figures = {
        "el_nino": draw_shares(each, banded),
        "el_nino_maps": draw_patterns(banded, sst, slp),
    }
    save(figures, options.folder)


if __name__ == "__main__":
    main()
