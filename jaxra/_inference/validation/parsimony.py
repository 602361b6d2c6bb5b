"""Choosing the number of components from their held-out errors."""

import numpy as np

from jaxra._linalg import tolerances

CLEARLY = 1.5  # standard errors of a difference


def one_standard_error(errors: np.ndarray, sizes: np.ndarray) -> int:
    """The fewest components whose mean squared error is within a standard error of the least.

    `errors` are sums of squares, as (folds, 0 to all components), and `sizes` the folds' numbers of
    rows. The standard error is between the folds, so it allows for whatever dependence they were
    made for.
    """
    each, means = errors / sizes[:, None], errors.sum(0) / sizes.sum()
    best = means.argmin()

    def fewest(values: np.ndarray, times: float) -> int:
        departures = values - np.average(values, 0, sizes)
        error = np.sqrt(np.average(departures**2, 0, sizes) / max(len(sizes) - 1, 1))
        margin = np.maximum(times * error, tolerances.PERFECT_FIT(means) * means[0])
        return int((means <= means[best] + margin).argmax())

    # One wild y can put every model within that error, and so leave none. It adds much the same to
    # each, so their differences, fold by fold, get the last word on that.
    return fewest(each[:, [best]], 1) or fewest(each - each[:, [best]], CLEARLY)
