"""How often a calibration's 95 % limits and intervals hold, on simulated spectra of mixtures."""

import argparse
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jaxra

CONSTITUENTS, NEW = 4, 200


class Mixtures(NamedTuple):
    """Overlapping peaks and white noise. y is the first constituent's amount, with an error."""

    specimens: int
    wavelengths: int
    replicates: int = 1
    skew: bool = False  # Lognormal amounts, and errors in y with heavy tails.
    noise: float = 0.05
    components: Any = CONSTITUENTS

    @property
    def peaks(self) -> np.ndarray:
        places, centres = np.linspace(0, 1, self.wavelengths), np.linspace(0.2, 0.8, CONSTITUENTS)
        return np.exp(-(((places[None, :] - centres[:, None]) / 0.2) ** 2))

    def draw(self, rng: np.random.Generator, count: int, replicates: int) -> tuple:
        amounts = rng.normal(size=(count, CONSTITUENTS))
        errors = rng.standard_t(4, count) / 2**0.5 if self.skew else rng.normal(size=count)
        if self.skew:
            amounts = np.exp(amounts / 2) / np.sqrt(np.exp(0.5) - np.exp(0.25))
        # Replicates share half of the variance of their noise.
        specimen = np.repeat(np.arange(count), replicates)
        own, shared = (rng.normal(size=(n, self.wavelengths)) for n in (len(specimen), count))
        x = amounts[specimen] @ self.peaks + self.noise * (own + shared[specimen]) / 2**0.5
        y = (amounts[:, 0] + 0.1 * errors)[specimen]
        return pd.DataFrame(x), pd.Series(y), pd.Series(specimen) if replicates > 1 else None

    def true_coefficients(self, count: int) -> np.ndarray:
        sxx = self.peaks.T @ self.peaks + self.noise**2 * np.eye(self.wavelengths)
        moments = jaxra.Moments.from_covariance(sxx, self.peaks[:1], np.array([[1.01]]))
        return np.asarray(jaxra.pls(moments, count, variant="pls2").coefficients)

    def coverage(self, seed: int, bootstrap: bool = True) -> dict[str, float]:
        rng = np.random.default_rng(seed)
        x, y, groups = self.draw(rng, self.specimens, self.replicates)
        new_x, new_y, _ = self.draw(rng, NEW, 1)
        result = jaxra.analyze(x, y, "pls", self.components, groups=groups, times=False)
        found = {"Predictions": new_y.between(*result.predict_interval(new_x)).mean()}
        for name, table in [("fitted", result.outliers()), ("new", result.outliers(new_x))]:
            found[f"T², {name}"] = 1 - table["beyond_t2"].mean()
            found[f"Q, {name}"] = 1 - table["beyond_q"].mean()
        if bootstrap:
            interval: Any = result.bootstrap(n_resamples=100).coefficients
            truth = self.true_coefficients(result.n_components)
            holds = ((interval.lower <= truth) & (truth <= interval.upper)).to_numpy().mean()
            found["Coefficients"] = holds if interval.lower.notna().all(axis=None) else np.nan
        return found


DESIGNS = {
    "60 × 100": Mixtures(60, 100),
    '60 × 100, "cv"': Mixtures(60, 100, components="cv"),
    "60 × 100, 2 components": Mixtures(60, 100, components=2),
    "60 × 100, 8 components": Mixtures(60, 100, components=8),
    "60 × 100, ten times the noise": Mixtures(60, 100, noise=0.5),
    "60 × 100, skewed": Mixtures(60, 100, skew=True),
    "15 × 100": Mixtures(15, 100),
    "300 × 10": Mixtures(300, 10),
    "20 in triplicate × 100": Mixtures(20, 100, replicates=3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    for number, (name, design) in enumerate(DESIGNS.items()):
        found = pd.DataFrame([design.coverage(seed) for seed in range(runs)]).mean()
        if not number:
            print("| Specimens × wavelengths |", " | ".join(found.index), "|")
            print("|---" * (len(found) + 1) + "|")
        print(f"| {name} |", " | ".join(f"{share:.2f}" for share in found), "|", flush=True)


if __name__ == "__main__":
    main()
