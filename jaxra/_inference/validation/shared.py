"""Folds that share their work: a QR of tall tables, or each product with a wide one."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxra._batching.chunks import chunk_length
from jaxra._core.block import Block
from jaxra._core.fit import Predictor
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations, Rows, combine
from jaxra._core.subsets import SharedQR, masked
from jaxra._engine import ops, program, xp
from jaxra._engine.trees import is_traced, is_transformed
from jaxra._inference.validation.folds import Folds
from jaxra._inference.validation.scoring import HeldOut, squared_errors
from jaxra._linalg.partial import GRAM_SIDE
from jaxra._linalg.tall import cholesky_qr
from jaxra._methods.routes import Route, routes_for
from jaxra._methods.solver import Solver

Scored = tuple[Array, Array]  # Each fold's errors, and whether they are sound.

COPIES = 8  # of the rows that a fold reads, while it is fitted and scored
SAMPLES_PER_VARIABLE = 4  # from which a shared QR repays itself
FEWEST_ENTRIES = 2**14  # Smaller tables are copied for each fold at no cost.


class Training(NamedTuple):
    """Tables, and what their folds can share."""

    observations: Observations
    blocks: dict[str, Block] | None  # The tables centred, if those are concrete and not a batch.
    qr: SharedQR | None

    @classmethod
    def of(cls, observations: Observations, blocks: dict[str, Block]) -> "Training":
        is_batch = any(block.batch_shape for block in blocks.values())
        is_plain = observations.center and observations.sample_weight is None
        if is_batch or is_transformed(blocks) or is_traced(blocks) or not is_plain:
            return cls(observations, None, None)
        rows, width = observations.n_rows, sum(block.n_variables for block in blocks.values())
        is_tall = rows >= SAMPLES_PER_VARIABLE * width and rows * width >= FEWEST_ENTRIES
        return (
            cls(observations, None, _shared_qr(blocks))
            if is_tall and observations.may_shrink
            else cls(observations, blocks, None)
        )

    def moments(self, rows: Rows) -> Moments:
        """For a batch of choices of rows."""
        return self._from_qr(rows) or Moments(*self.observations.blocks_of(rows))

    def errors_by_products(
        self, folds: Folds, solver: Solver, alpha: Any, by_response: bool
    ) -> Array | None:
        """As (folds, 0 to all components, y variables or their sum), if every fold is sound."""
        blocks = self.blocks if self.qr is None else self.qr.blocks
        if blocks is None or is_traced(folds):
            return None
        whole = Moments(blocks["x"], blocks["y"])
        if not (routes := routes_for(solver, whole, alpha, may_decompose=False)):
            return None
        options, alpha = (routes[0], solver.n_components, by_response), np.asarray(alpha, float)
        used = self._masks(folds.train) if alpha == 1 and self._can_mask() else None
        if used is not None:
            errors, is_sound = _masked_errors(*options, self, used, folds.test, alpha)
            if np.all(is_sound):
                return errors
        parts, at_once = [], chunk_length(None, self._fold_bytes(folds))
        for start in range(0, folds.size, at_once):
            train, test = folds.take(np.arange(start, min(start + at_once, folds.size)))
            training = self.moments(train) if self.qr is None else self._from_qr(train)
            if training is None:
                return None
            errors, is_sound = _errors(*options, self.observations, training, test, alpha)
            if not np.all(is_sound):
                return None
            parts.append(errors)
        return xp.concatenate(parts)

    def _from_qr(self, rows: Rows) -> Moments | None:
        if self.qr is None or (used := self._masks(rows)) is None:
            return None
        blocks, is_sound = _without(self.qr, Rows.of([np.flatnonzero(~each) for each in used]))
        if is_traced(is_sound) or not np.all(is_sound):
            return None
        return Moments(*combine(blocks, self.observations.standardize, False))

    def _fold_bytes(self, folds: Folds) -> int:
        rows = self.observations.n_rows
        width = sum(table.shape[1] for table in self.observations.tables.values())
        if self.qr is not None:  # It reads the rows that it leaves out, and a square factor.
            rows = rows - int(folds.train.used.sum(1).min()) + width
        return COPIES * rows * width * np.dtype(self.observations.dtype).itemsize

    def _can_mask(self) -> bool:
        """Conditions are learned anew in each fold, and a wide y's products are its own."""
        blocks, rows = self.blocks, self.observations.n_rows
        return blocks is not None and "given" not in blocks and blocks["y"].n_variables < rows

    def _masks(self, rows: Rows) -> np.ndarray | None:
        """None if they are not known, or if a choice has some row twice."""
        if is_traced(rows):
            return None
        index, used = map(np.asarray, rows)
        masks = np.zeros((len(index), self.observations.n_rows), bool)
        masks[np.nonzero(used)[0], index[used]] = True
        return masks if masks.sum() == used.sum() else None


_shared_qr = program()(SharedQR.of)


@program()
def _without(qr: SharedQR, left_out: Rows) -> tuple[dict[str, Block], Array]:
    return ops.vmap(qr.without)(left_out)


@program(0, 1, 2)
def _errors(
    route: Route,
    count: int,
    by_response: bool,
    observations: Observations,
    training: Moments,
    test: Rows,
    alpha: Array,
) -> Scored:
    def score(x: Block, y: Any, test: Rows) -> Scored:
        return _score(route, count, by_response, x, y, HeldOut.of(observations, test), alpha)

    return ops.vmap(score)(training.x, training.y, test)


@program(0, 1, 2)
def _masked_errors(
    route: Route,
    count: int,
    by_response: bool,
    training: Training,
    used: Array,
    test: Rows,
    alpha: Array,
) -> Scored:
    observations, blocks = training.observations, training.blocks
    assert blocks is not None
    whole, scaled = blocks["x"], observations.standardize
    variables, samples = whole.factor.shape
    if "x" not in scaled and samples < min(GRAM_SIDE, variables / 2):
        whole = _rotated(whole)
        tables = observations.tables | {"x": whole.factor.T * (samples - 1) ** 0.5}
        observations = dataclasses.replace(observations, tables=tables)

    def score(fold: tuple[Array, Rows]) -> Scored:
        x, x_has_digits = masked(whole, fold[0], "x" in scaled)
        y, y_has_digits = masked(blocks["y"], fold[0], "y" in scaled)
        y = y._replace(factor=y.factor.formed())  # type: ignore[attr-defined]
        held_out = HeldOut.of(observations, fold[1])
        errors, is_sound = _score(route, count, by_response, x, y, held_out, alpha)
        return errors, is_sound & x_has_digits & y_has_digits

    # A fold holds vectors for each of its components, responses and test rows.
    width = COPIES * count + COPIES // 2 * (blocks["y"].n_variables + test.index.shape[1])
    each = (whole.n_variables + samples) * width * whole.factor.itemsize
    at_once = min(len(used), chunk_length(None, each, COPIES * whole.factor.nbytes))
    return ops.map(score, (used, test), batch_size=at_once)


def _rotated(x: Block) -> Block:
    """With a variable for each sample. No rotation of the variables changes PLS's predictions."""
    r = cholesky_qr(x.factor).r
    return Block.from_factor(r, xp.full(len(r), x.noise.max() * (x.n_variables / len(r)) ** 0.5))


def _score(
    route: Route, count: int, by_response: bool, x: Block, y: Block, new: HeldOut, alpha: Array
) -> Scored:
    _, loadings, is_sound = route(x, y, alpha, count)
    predictor = Predictor(loadings.basis, loadings.y, x.preprocessing, y.preprocessing)
    errors = squared_errors(predictor, count, new, by_response)
    return errors, is_sound & xp.isfinite(errors).all()
