"""Wide blocks as square ones with the same inner products between samples, for many refits.

PLS and PCA see a block through those alone, so the cost of a fold no longer grows with the grid.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxra._labels.fitting.rowwise import RowStudy
from jaxra._labels.reading.data import LabelledBlock, column_runs

WIDE = 1.5  # variables a sample
JITTER = 2.0**-50  # of the trace. It makes the Gram matrix definite, within its own rounding error.
WEAKEST = 1e-5  # of the first eigenvalue. A weaker component would lose digits by the squaring.


class Square(NamedTuple):
    """The block is `factor` times orthonormal rows, once it is centred and weighted."""

    block: LabelledBlock
    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, block: LabelledBlock) -> Square | None:
        count, mean = len(block.values), block.values.mean(0, dtype=float)
        gram = np.zeros((count, count))
        for part in column_runs(block.values, 8):
            centred = block.values[:, part] - mean[part]
            centred *= 1 if block.weights is None else block.weights[part]
            gram += centred @ centred.T
        gram.flat[:: count + 1] += JITTER * gram.trace()
        try:
            return cls(block, mean, np.linalg.cholesky(gram))
        except np.linalg.LinAlgError:
            return None

    def expanded(self, rows: np.ndarray) -> np.ndarray:
        """Combinations of the factor's rows, as the same ones of the centred block's."""
        weights = np.linalg.solve(self.factor.T, rows.T).T
        found = weights @ self.block.values
        found -= weights.sum(1, keepdims=True) * self.mean
        return found


def compressed(study: RowStudy) -> tuple[RowStudy, Square | None]:
    """And what became of y, if anything did."""
    data, model = study.data, study.model
    squares = {
        name: square
        for name, block in [("x", data.x), ("y", data.responses)]
        if name not in model.standardize and block.width > WIDE * data.n_samples
        if (square := Square.of(block))
    }
    if not squares:
        return study, None
    blocks: dict = {name: data.x.of_numbers(each.factor) for name, each in squares.items()}
    data = dataclasses.replace(data, **blocks)
    return dataclasses.replace(study, data=data, chosen_splits=study.splits), squares.get("y")
