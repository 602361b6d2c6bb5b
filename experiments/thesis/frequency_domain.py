"""Section 6.6: PCA and PLS at each frequency."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

import jaxra
from experiments.output import COLORS, panels
from experiments.thesis.report import BLOCKS, FLUIDS, FREQUENCIES, Chapter, Claim, listed, lowest
from experiments.thesis.time_domain import draw_columns, draw_scree

SHOWN = int(np.searchsorted(FREQUENCIES, 0.01))


def draw_first_share(share: np.ndarray) -> Figure:
    figure, ax = panels(1, 1, (7, 3.8))
    ax.plot(FREQUENCIES, share, color=COLORS[0])
    ax.set_xscale("symlog", linthresh=1e-3)
    ax.set(xlabel="Frequency (cycles per step)", ylabel="Share of power explained")
    ax.set(xlim=(0, 0.1), ylim=(0, 1), title="First principal component of the coherency matrix")
    return figure


def draw_power(spectrum: jaxra.Moments, pls: jaxra.Fit, bound: np.ndarray) -> Figure:
    figure, axes = panels(2, 1, (9, 6.5), sharex=True)
    block: Any
    for ax, block, fluid in zip(axes, BLOCKS, FLUIDS, strict=True):
        jaxra.plot.explained_power(spectrum, pls, block=block, unit="step", ax=ax)
        ax.set(title=f"{fluid}, from PLS-SVD", ylabel="Power (units² per cycle/step)")
        ax.label_outer()
    axes[0].plot(FREQUENCIES, bound, ":", color=COLORS[5], linewidth=2, label="Full regression")
    axes[0].legend()
    return figure


def reproduce() -> Chapter:
    spectrum = jaxra.coupled_model().spectrum(FREQUENCIES)
    pca, pls = jaxra.pca(spectrum.joint().standardized(), 10), jaxra.pls(spectrum, 3)
    coherence = np.asarray(jaxra.multiple_coherence(spectrum))
    bound = np.einsum("fv,fvv->f", coherence, spectrum.syy).real
    explained, weights = np.asarray(pca.explained_x), np.asarray(pca.x_weights)[SHOWN, :, :4]

    title = "PCA of the coherency matrix at 0.01 cycles per step"
    figures = {
        "6_11": draw_first_share(explained[:, 0]),
        "6_12": draw_scree(pca, title, SHOWN),
        "6_13": draw_columns(np.split(weights, 2), title),
        "6_14": draw_power(spectrum, pls, bound),
    }
    figures["6_12"].axes[0].set_ylabel("Share of power explained")
    least = FREQUENCIES[lowest(explained[:, 0], (0, 0.1))]
    claims = [
        (
            "Fig. 6.11",
            "First PC's share at the lowest frequencies",
            "almost 0.9",
            explained[0, 0],
            3,
        ),
        ("Fig. 6.11", "Frequency at which it is least", "about 0.0015", least, 4),
        ("Fig. 6.12", "Power in three PCs at 0.01", "almost all", explained[SHOWN, 2], 3),
        ("Fig. 6.14", "Multiple coherence, at its least", "1", coherence.min(), 6),
    ]
    return Chapter(figures, [Claim(a, b, c, listed(ours, n)) for a, b, c, ours, n in claims])
