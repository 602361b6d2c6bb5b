"""64 values of α × 5 folds × 5 components on Pacific fields, against refitting cca-zoo.

Given the files of `experiments.el_nino`, SST predicts pressure in 588 months. Otherwise tropical
SST predicts the rest of the Pacific's, in the 50 winters that the eofs package ships. cca-zoo's
RidgeCCA with shrinkage [α, 1] is CR-PLS. Only its fits are timed, and not their scoring.
"""

import argparse
from importlib.metadata import version
from pathlib import Path

import numpy as np
from cca_zoo.linear import RidgeCCA

import jaxra
from bench.timing import best_of
from experiments import fields, pacific

ALPHAS = np.geomspace(1e-6, 1, 64)
COMPONENTS, FOLDS = 5, 5
TOLERANCE = 1e-6


def with_jaxra(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    result = jaxra.cross_validate(x, y, COMPONENTS, alphas=ALPHAS, folds=FOLDS, progress=False)
    return np.asarray(result.score)[:, -1]


def with_cca_zoo(x: np.ndarray, y: np.ndarray, trains: list[np.ndarray]) -> list[list[np.ndarray]]:
    """x's weights, for each fold and α."""
    return [
        [RidgeCCA(COMPONENTS, shrinkage=[a, 1]).fit([x[rows], y[rows]]).weights_[0] for a in ALPHAS]
        for rows in trains
    ]


def scores(x: np.ndarray, y: np.ndarray, trains: list[np.ndarray], weights: list) -> np.ndarray:
    error, spread = np.zeros(len(ALPHAS)), 0
    for train, each in zip(trains, weights, strict=True):
        a, b = x - x[train].mean(0), y - y[train].mean(0)
        spread += (b[~train] ** 2).sum()
        for i, v in enumerate(each):
            predicted = a[~train] @ v @ np.linalg.lstsq(a[train] @ v, b[train])[0]
            error[i] += ((predicted - b[~train]) ** 2).sum()
    return 1 - error / spread


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs=2, type=Path, metavar=("SST", "SLP"))
    files = parser.parse_args().files
    pair = (
        fields.tropical_pacific(files[0], files[1], range(1950, 1999))
        if files
        else pacific.regions()
    )
    x, y = (field.table() for field in pair)
    rows = np.arange(len(x))
    trains = [~np.isin(rows, test) for test in np.array_split(rows, FOLDS)]

    first, _ = best_of(1, with_jaxra, x, y)
    best, ours = best_of(5, with_jaxra, x, y)
    seconds, weights = best_of(2, with_cca_zoo, x, y, trains)
    difference = abs(scores(x, y, trains, weights) - ours).max()
    if not difference < TOLERANCE:
        raise SystemExit(f"cca-zoo's scores differ from jaxra's by {difference:.1e}")
    print(f"JAX {version('jax')}, cca-zoo {version('cca-zoo')}, x of {x.shape}, y of {y.shape}")
    print(f"jaxra   {best:6.2f} s, after {first - best:.1f} s of compiling")
    print(
        f"cca-zoo {seconds:6.2f} s: jaxra is {seconds / best:.0f}× as fast, "
        f"and the scores agree to {difference:.0e}"
    )


if __name__ == "__main__":
    main()
