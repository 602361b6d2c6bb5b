"""Chapter 4: which principal component of x each method takes first."""

import numpy as np
from matplotlib.figure import Figure

import jaxra
from experiments.output import COLORS
from experiments.thesis.report import Chapter, Claim

K = np.arange(1, 16)
VARIANCES = 0.01 * (16 - K) ** 2
SCALES = 0.01 * 3 ** ((K - 1) / 2)
METHODS = {"PLS": 1.0, "CR-PLS, α = 0.5": 0.5, "RDA": 0.0}


def criteria() -> np.ndarray:
    """Each method's eigenvalue for each principal component, where y = diag(SCALES) x + noise."""
    sxx, syx = np.diag(VARIANCES), np.diag(SCALES * VARIANCES)
    moments = jaxra.Moments.from_covariance(sxx, syx, np.diag(SCALES**2 * VARIANCES + 1))
    fit = jaxra.crpls(moments, len(K), alpha=np.array([*METHODS.values()]))
    # y's weights are its axes, in each method's own order. They stay orthonormal where two tie.
    return np.einsum("mvc,mc->mv", np.asarray(fit.y_weights) ** 2, fit.eigenvalues)


def reproduce() -> Chapter:
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    given, found = figure.subfigures(2, 1, squeeze=False)[:, 0]
    inputs = {"Variance λₖ of x's component": VARIANCES, "Scale sₖ of its effect on y": SCALES}
    for ax, (label, values) in zip(given.subplots(1, 2), inputs.items(), strict=True):
        ax.plot(K, values, "o-", color=COLORS[0])
        ax.set(xlabel="Principal component k", xticks=K[::2], ylabel=label)

    pls, hybrid, rda = criteria()
    curves = {"sₖλₖ": pls**0.5, "2 sₖ²λₖ² / (1 + λₖ)": hybrid, "sₖ²λₖ": rda}
    for ax, name, (label, values) in zip(
        found.subplots(1, 3), METHODS, curves.items(), strict=True
    ):
        best = values.argmax()
        ax.plot(K, values, "o-", color=COLORS[0])
        ax.plot(K[best], values[best], "*", color=COLORS[4], ms=16, label=f"First: {K[best]}")
        ax.set(xlabel="Principal component k", xticks=K[::2], ylabel=label, title=name)
        ax.legend(loc="upper left")

    claims = [
        Claim(
            "Fig. 4.1", f"Principal component that {name} takes first", stated, str(K[c.argmax()])
        )
        for name, stated, c in [("PLS", "11", pls), ("RDA", "14", rda)]
    ]
    return Chapter({"4_1": figure}, claims)
