"""Choosing the number of components from their held-out errors."""

import numpy as np

from jaxra._linalg import tolerances


def one_standard_error(errors: np.ndarray, sizes: np.ndarray) -> tuple[int, float]:
    """The fewest components whose mean squared error is within a standard error of the least.

    Also that limit. `errors` are sums of squares, as (folds, 0 to all components), and `sizes` the
    folds' numbers of rows. The standard error is between the folds, so it allows for whatever
    dependence they were made for.
    """
    means = errors.sum(0) / sizes.sum()
    best = means.argmin()
    variance = np.average((errors[:, best] / sizes - means[best]) ** 2, weights=sizes)
    error = np.sqrt(variance / max(len(sizes) - 1, 1))
    limit = means[best] + max(error, tolerances.PERFECT_FIT(means) * means[0])
    return int((means <= limit).argmax()), float(limit)
