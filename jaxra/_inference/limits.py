"""Limits that a new sample's squared residual or distance stays below. It is plain NumPy."""

from statistics import NormalDist

import numpy as np

from jaxra._core import checks

CONFIDENCES = (0.5, 0.6, 0.68, 0.75, 0.8, 0.85, 0.9, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999)


def checked_confidence(value: float) -> float:
    low, high = CONFIDENCES[0], CONFIDENCES[-1]
    fault = f"is outside [{low}, {high}]"
    inside = checks.within("confidence", value, lambda c: (c >= low) & (c <= high), fault)
    return checks.scalar("confidence", inside)


def conformal_limits(squares: np.ndarray, units: int) -> np.ndarray:
    """For each of the `CONFIDENCES` and each column, from held-out rows in independent `units`.

    A new value is as likely to take any rank among theirs, whatever the distribution. Where they
    are too few to have so high a rank, a scaled χ² takes over.
    """
    shares = np.array(CONFIDENCES) * (units + 1) / units
    ranks = np.ceil(shares.clip(max=1) * len(squares) - 1e-9).astype(int)
    found = np.sort(squares, axis=0)[ranks - 1]
    beyond = shares > 1 + 1e-9
    found[beyond] = np.maximum(found, box_limits(squares, units))[beyond]
    return found


def box_limits(squares: np.ndarray, units: int | None = None) -> np.ndarray:
    """By Box's scaled χ², with their mean and variance. An F allows for estimating the mean."""
    from scipy import special  # It is slow to import.

    mean = squares.mean(0)
    relative = squares / np.where(mean > 0, mean, 1)
    df = 2 / relative.var(0).clip(1e-6)
    levels = np.array(CONFIDENCES)[:, None]
    if units is None:
        return mean * special.chdtri(df, 1 - levels) / df
    return mean * special.fdtri(df, np.minimum(df, 1) * max(units - 1, 1), levels)


def hotelling_limits(components: int, samples: int) -> np.ndarray:
    """For T² of the fitted samples, which follows a beta distribution if the scores are normal."""
    from scipy import special

    left = max(samples - components - 1, 1e-6)
    shares = special.betaincinv(components / 2, left / 2, CONFIDENCES)
    return (samples - 1) ** 2 / samples * shares


def limit_at(limits: np.ndarray, confidence: float) -> np.ndarray:
    """Between the `CONFIDENCES`, the limits' roots are about linear in the normal quantile."""
    wanted, *known = (NormalDist().inv_cdf((1 + c) / 2) for c in (confidence, *CONFIDENCES))
    place = np.interp(wanted, known, np.arange(len(known)))
    below, above = np.sqrt(limits[[int(place), int(np.ceil(place))]])
    return (below + place % 1 * (above - below)) ** 2
