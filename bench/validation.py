"""Cross-validation of α on Pacific fields, against refitting cca-zoo.

SST predicts pressure in 588 months if JAXRA_TEST_DATA names the folder of those files, as for the
tests. Otherwise tropical SST predicts the rest of the Pacific's, in the 50 winters that eofs ships.
cca-zoo's RidgeCCA with shrinkage [α, 1] is CR-PLS. Only its fits are timed, and not their scoring.
"""

import functools
import os
from pathlib import Path

import numpy as np

from bench.harness import Case, alone, repeated

COMPONENTS, FOLDS = 5, 5


def pacific_tables() -> list[np.ndarray]:
    from experiments import fields, pacific

    if "JAXRA_TEST_DATA" not in os.environ:
        return [field.table() for field in pacific.regions()]
    folder = Path(os.environ["JAXRA_TEST_DATA"], "data/climate")
    files = folder / "kaplan_sst_anom_tropac.nc", folder / "hadslp_tropac.nc"
    return [field.table() for field in fields.tropical_pacific(*files, range(1950, 1999))]


def problem(alphas: int, repeats: int) -> tuple[np.ndarray, ...]:
    x, y = (repeated(table, repeats, 0) for table in pacific_tables())
    return x, y, np.geomspace(1e-6, 1, alphas)


def training_rows(count: int) -> list[np.ndarray]:
    rows = np.arange(count)
    return [~np.isin(rows, test) for test in np.array_split(rows, FOLDS)]


def with_jaxra(x: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    import jaxra

    result = jaxra.cross_validate(x, y, COMPONENTS, alphas=alphas, folds=FOLDS, progress=False)
    return np.asarray(result.score)[:, -1]


def with_cca_zoo(x: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> list[list[np.ndarray]]:
    """x's weights, for each fold and α."""
    from cca_zoo.linear import RidgeCCA

    return [
        [RidgeCCA(COMPONENTS, shrinkage=[a, 1]).fit([x[rows], y[rows]]).weights_[0] for a in alphas]
        for rows in training_rows(len(x))
    ]


def score_difference(data: tuple, ours: np.ndarray, weights: list) -> float:
    x, y, alphas = data
    error, spread = np.zeros(len(alphas)), 0
    for train, each in zip(training_rows(len(x)), weights, strict=True):
        a, b = x - x[train].mean(0), y - y[train].mean(0)
        spread += (b[~train] ** 2).sum()
        for i, v in enumerate(each):
            predicted = a[~train] @ v @ np.linalg.lstsq(a[train] @ v, b[train])[0]
            error[i] += ((predicted - b[~train]) ** 2).sum()
    return float(abs(1 - error / spread - ours).max())


def case(alphas: int = 64, repeats: int = 1) -> Case:
    (samples, p), (_, q) = (table.shape for table in alone(pacific_tables))
    samples *= repeats
    small = min(samples, p) * min(samples, q)
    return Case(
        f"Cross-validation, {alphas} α × {FOLDS} folds, {samples} samples × {p} and {q}",
        functools.partial(problem, alphas, repeats),
        with_jaxra,
        {"cca-zoo": with_cca_zoo},
        flops=FOLDS * (samples * (p + q) * min(samples, p + q) + alphas * 4 * small * COMPONENTS),
        difference=score_difference,
        tolerance=1e-6,
    )
