"""Whether a lag that an autoregression leaves out would predict its residuals.

This is the score test of Breusch and Godfrey, a lag at a time. Unlike a test of each variable's own
memory, it sees one variable that follows another.
"""

import numpy as np

from jaxra._inference.dependence import basis_of, standardized

MOST_ROWS = 2**13
NOTHING = 1e-6  # of a column: what the lags in the model leave of one that they determine


def omitted_lags(
    z: np.ndarray, errors: np.ndarray, depth: np.ndarray, lags: np.ndarray
) -> np.ndarray:
    """A p-value for each of the lags, which start just after the model's last."""
    from scipy.special import chdtrc  # It takes longer to import than most calls.

    rows = np.flatnonzero(depth >= lags[0] - 1)[:MOST_ROWS]
    z, white = standardized(z), basis_of([errors[:MOST_ROWS]])
    past = basis_of([z[rows - lag] for lag in range(1, lags[0])])

    def beyond_past(table: np.ndarray) -> np.ndarray:
        table = standardized(table)
        left = table - past @ (past.T @ table)
        axes, sizes, _ = np.linalg.svd(left, full_matrices=False)
        return axes[:, sizes > NOTHING]

    # With equal lengths, rows that are loud at the same times are no evidence.
    lengths = np.linalg.norm(white, axis=1, keepdims=True)
    signs, found = beyond_past(white / np.where(lengths > 0, lengths, 1)), []
    for lag in lags:
        earlier = beyond_past(np.where(depth[rows, None] >= lag, z[(rows - lag).clip(0)], 0))
        cosines = signs.T @ earlier
        statistic = (len(rows) - past.shape[1] - 1) * np.square(cosines).sum()
        found.append(chdtrc(cosines.size, statistic) if cosines.size else 1.0)
    return np.array(found)
