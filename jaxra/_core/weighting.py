"""Weights of samples, which say how many times each row counts."""

from typing import Any

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._engine import xp
from jaxra._engine.trees import nan_unless


def checked_weights(value: Any, rows: int) -> Array | np.ndarray:
    weights = checks.non_negative("sample_weight", value)
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Pass one weight for each of the {rows} rows."
        )
    checks.require(
        (weights > 0).sum() > 1,
        "sample_weight is zero for all rows, or all but one",
        "A covariance needs two samples with a weight.",
    )
    return weights.astype(float)


def frequencies(weights: Any) -> Array:
    """Whole weights as they are. Smaller ones, such as shares of 1, are scaled to a mean of 1.

    A covariance divides by one less than their sum, which must therefore count the samples.
    """
    weights = nan_unless((weights >= 0).all(), weights)
    return weights / xp.minimum(1, weights.sum() / (weights > 0).sum(dtype=weights.dtype))
