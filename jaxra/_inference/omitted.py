"""Whether a lag that an autoregression leaves out would predict its residuals.

This is the score test of Breusch and Godfrey, a lag at a time. Unlike a test of each variable's own
memory, it sees one variable that follows another.
"""

import numpy as np

from jaxra._inference.dependence import basis_of, standardized

NOTHING = 1e-6  # of a column: what the lags in the model leave of one that they determine


def omitted_lags(
    z: np.ndarray, simulated: np.ndarray, depth: np.ndarray, lags: np.ndarray
) -> np.ndarray:
    """A p-value for each of the lags, which start just after the model's last.

    With many variables, the bias of fitting shifts each χ². A few simulated records show how far.
    """
    from scipy.special import chdtrc  # It takes longer to import than most calls.

    statistic, dof = _scores(z, depth, lags)
    usual = np.mean([_scores(each, depth, lags)[0] for each in simulated], 0)
    # Where the χ² is exact for a few degrees of freedom, its own mean is the better estimate.
    shifted = dof + (statistic - np.maximum(usual, dof)) / (1 + 1 / len(simulated)) ** 0.5
    return np.where(dof > 0, chdtrc(dof.clip(1), shifted.clip(0)), 1)


def _scores(z: np.ndarray, depth: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """The statistics, and their degrees of freedom."""
    rows, z = np.flatnonzero(depth >= lags[0] - 1), standardized(z)
    past = basis_of([z[rows - lag] for lag in range(1, lags[0])])

    def beyond_past(table: np.ndarray) -> np.ndarray:
        """An orthonormal basis."""
        left = table - table.mean(0) - past @ (past.T @ table)
        squares, axes = np.linalg.eigh(left.T @ left)
        kept = squares > NOTHING**2
        return left @ (axes[:, kept] / np.sqrt(squares[kept]))

    # With equal lengths, rows that are loud at the same times are no evidence.
    white = beyond_past(z[rows])
    lengths = np.linalg.norm(white, axis=1, keepdims=True)
    signs, found = beyond_past(standardized(white / np.where(lengths > 0, lengths, 1))), []
    for lag in lags:
        earlier = np.where(depth[rows, None] >= lag, z[(rows - lag).clip(0)], 0)
        cosines = signs.T @ beyond_past(earlier)
        found.append([(len(rows) - past.shape[1] - 1) * np.square(cosines).sum(), cosines.size])
    return np.transpose(found)
