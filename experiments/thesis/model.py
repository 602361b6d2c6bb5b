"""Chapter 2: the coupled model's response, covariances and spectra."""

import jax
import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

import jaxra
from experiments.output import COLORS, panels
from experiments.thesis.report import (
    FLUIDS,
    FREQUENCIES,
    SECTORS,
    Chapter,
    Claim,
    by_sector,
    lowest,
)


def draw_run(fluids: list[np.ndarray], title: str) -> Figure:
    figure, axes = panels(2, 2, (10, 5.6), sharex=True)
    for (field, series), name, values in zip(axes, FLUIDS, fluids, strict=True):
        steps = np.arange(len(values))
        mesh = field.pcolormesh(steps, SECTORS, values.T, cmap="RdBu_r", norm=CenteredNorm())
        field.set(ylabel="Sector", yticks=[1, 5, 10, 15], title=name)
        figure.colorbar(mesh, ax=field, label="State (model units)")
        series.plot(values[:, 0], color=COLORS[0], label="Sector 1")
        series.plot(values[:, 9], "--", color=COLORS[1], label="Sector 10")
        series.set(ylabel="State (model units)", title=name)
    axes[0, 1].legend(loc="upper right", ncols=2)
    axes[0, 1].margins(y=0.2)
    for ax in axes[1]:
        ax.set_xlabel("Time (steps)")
    figure.suptitle(title)
    return figure


def draw_covariances(deviations: np.ndarray, correlations: np.ndarray) -> Figure:
    figure, axes = panels(2, 2, (9, 5.6))
    for (left, right), name, *values in zip(axes, FLUIDS, deviations, correlations, strict=True):
        left.plot(SECTORS, values[0], "o-", color=COLORS[0])
        left.set_ylim(0, 2.4)
        by_sector(left, "Standard deviation (model units)", name)
        right.plot(SECTORS, values[1], "o-", color=COLORS[0])
        right.set_ylim(-1.08, 1.08)
        right.axhline(0, color="grey", linewidth=0.5)
        by_sector(right, "Correlation with the air\nin sector 5", name)
    axes[0, 0].axvspan(6.5, 13.5, color="0.9", zorder=0, label="Radiating sectors")
    axes[0, 0].legend(loc="lower left")
    return figure


def draw_spectra(spectrum: jaxra.Moments, powers: list[np.ndarray]) -> Figure:
    figure, axes = panels(2, 2, (10, 6))
    for ax, name, power in zip(axes[:, 0], FLUIDS, powers, strict=True):
        ax.semilogy(FREQUENCIES, power, color=COLORS[0])
        ax.set(xlabel="Frequency (cycles per step)", xlim=(0, 0.1), title=f"{name}, sector 1")
        ax.set_ylabel("Power (units² per cycle/step)")
    jaxra.plot.coherence(spectrum, unit="step", ax=axes[0, 1]).set(yscale="log", ylim=(1e-4, 1))
    jaxra.plot.phase(spectrum, unit="step", ax=axes[1, 1]).set_ylabel("Air's lead (radians)")
    for ax in axes[:, 1]:
        ax.set_title("Atmosphere and ocean, sector 1")
        ax.get_legend().remove()
    return figure


def reproduce() -> Chapter:
    model, key = jaxra.coupled_model(), jax.random.key(0)
    warm_half = np.arange(30) < 7
    decay = jaxra.coupled_model(noise_std=(0, 0)).simulate(key, 201, initial_state=warm_half)
    forced = model.simulate(key, 501, initial_state=np.zeros(30))
    decay_by_fluid, forced_by_fluid = ([np.asarray(y), np.asarray(x)] for x, y in (decay, forced))

    covariance = np.asarray(model.moments().joint().sxx)
    deviations = np.sqrt(np.diag(covariance))
    correlations = (covariance[4] / deviations / deviations[4]).reshape(2, 15)
    spectrum = model.spectrum(FREQUENCIES)
    powers = [np.asarray(block)[:, 0, 0].real for block in (spectrum.syy, spectrum.sxx)]
    coherence = np.asarray(jaxra.coherence(spectrum).squared)[:, 0, 0]

    # Each curve is highest at zero, so the peaks that the thesis means are local ones.
    air, sea, coherent = (FREQUENCIES[lowest(-c, (0.003, 0.1))] for c in (*powers, coherence))
    ranks = [np.linalg.matrix_rank(rows) for rows in np.split(np.asarray(model.noise_input), 2)]
    left = abs(decay_by_fluid[0][150:, [0, 9]]).max()
    claims = [
        ("§2.3", "Ranks of the forcing: atmosphere, ocean", "3, 2", f"{ranks[0]}, {ranks[1]}"),
        ("Fig. 2.2", "Atmosphere after step 150, at most", "close to 0", f"{left:.3f}"),
        ("Fig. 2.4", "Largest correlation with sector 5", "1", f"{correlations.max():.3f}"),
        ("Fig. 2.5", "Period of the atmosphere's peak", "50", f"{1 / air:.1f}"),
        ("§2.3", "Period of the ocean's peak", "150", f"{1 / sea:.1f}"),
        ("Fig. 2.5", "Frequency of the ocean's peak", "0.007", f"{sea:.4f}"),
        ("Fig. 2.5", "Frequency of the coherence's peak", "0.0071", f"{coherent:.4f}"),
        ("Fig. 2.5", "Squared coherence at 0.1", "almost 0", f"{coherence[-1]:.4f}"),
    ]
    figures = {
        "2_2": draw_run(decay_by_fluid, "No noise, after warming the air in sectors 1 to 7"),
        "2_3": draw_run(forced_by_fluid, "One realisation of the noise, from rest"),
        "2_4": draw_covariances(deviations.reshape(2, 15), correlations),
        "2_5": draw_spectra(spectrum, powers),
    }
    return Chapter(figures, [Claim(*claim) for claim in claims])
