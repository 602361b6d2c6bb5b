"""Choosing an autoregression's order. It sets a shape, so this is plain NumPy."""

import numpy as np

from jaxra._linalg import tolerances
from jaxra._linalg.truncated import MARGIN

TIMES_A_STATE, MOST_STATES, MOST_ORDER = 4, 400, 30
MOST_ROWS = 2**15  # by which it is chosen


def best_order(z: np.ndarray, rounding: np.ndarray, depth: np.ndarray) -> int:
    """Hannan and Quinn's, with a correction for short records, over a whole batch.

    That can miss one late lag. So Akaike's is taken if a likelihood-ratio test is sure of it.
    """
    batch = [_independent(each, rounding) for each in z.reshape(-1, *z.shape[-2:])]
    width = max(1, *(each.shape[1] for each in batch))
    longest = min(MOST_ORDER, MOST_STATES // width, 12 * (len(depth) / 100) ** 0.25)  # Schwert's
    orders = np.arange(1, int(longest) + 1)
    counts = (depth[:, None] >= orders).sum(0)
    orders = orders[(counts >= TIMES_A_STATE * width * orders) & (2 * counts > len(depth))]
    if len(orders) < 2:
        return 1
    rows = np.flatnonzero(depth >= orders[-1])
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_ROWS)).astype(int)]
    logs = np.mean([_log_determinants(each, rows, orders) for each in batch], 0)
    room = len(rows) - (orders + 1) * width - 1
    weights = max(1, np.log(np.log(len(rows)))), 1
    few, many = (int(np.argmin(logs + k * 2 * orders * width**2 / room)) for k in weights)
    is_sure = room[many] * (logs[few] - logs[many]) > beyond_chance((many - few) * width**2)
    return 1 + (many if is_sure else few)


def beyond_chance(dof: int) -> float:
    """Laurent and Massart's bound, which a χ² passes less than once in a thousand times."""
    return dof + 2 * (7 * dof) ** 0.5 + 14


def _independent(z: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """Without copies and constants, and in units of what rounding could account for."""
    centred = z - z.mean(0, dtype=float)
    stored = MARGIN * rounding * abs(z).max(0)
    errors = stored + tolerances.SINGULAR_ROOT(z) * centred.std(0)
    scaled = centred / np.where(errors > 0, errors, 1)
    _, sizes, axes = np.linalg.svd(np.linalg.qr(scaled, mode="r"))
    return scaled @ axes[: np.sum(sizes**2 > len(z))].T


def _log_determinants(z: np.ndarray, rows: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Of the residuals' covariance at each order, from one QR of the past beside the present."""
    width, table = z.shape[1], z[rows[:, None] - np.append(orders, 0)].reshape(len(rows), -1)
    if not width:
        return np.zeros(len(orders))
    r = np.asarray(np.linalg.qr(table - table.mean(0), mode="r"))[:, -width:]
    # What is predicted exactly at one order must gain nothing from the rounding at the next.
    floor = len(rows) ** 0.5 * np.eye(width)
    each = (np.linalg.qr(np.vstack([r[order * width :], floor]), mode="r") for order in orders)
    return np.array([2 * np.log(abs(np.diag(triangle))).sum() for triangle in each])
