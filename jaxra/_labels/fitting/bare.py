"""A study that was saved without its samples, with what had been learned from them."""

from __future__ import annotations

import dataclasses
from typing import Any, NoReturn

import numpy as np

from jaxra._extras import pd
from jaxra._labels.fitting.study import Study
from jaxra._labels.reading import times
from jaxra._labels.reading.data import Data, LabelledBlock

FIGURES = ("rmse", "accuracy", "residual_limits", "distance_limits")


@dataclasses.dataclass(frozen=True)
class Digest:
    title: str
    facts: dict[str, str]  # of the summary
    held_out: np.ndarray
    figures: dict[str, np.ndarray]  # Those of the `FIGURES` that `Unseen` could give.


@dataclasses.dataclass(frozen=True, kw_only=True)
class BareStudy(Study):
    digest: Digest

    @classmethod
    def of(cls, study: Study, digest: Digest) -> BareStudy:
        data = study.data
        labels = pd.DatetimeIndex([]) if times.are_dates(data.x.labels) else pd.Index([], int)

        def emptied(block: LabelledBlock | None) -> Any:
            return block and dataclasses.replace(block, labels=labels, values=block.values[:0])

        x, y, given = map(emptied, data.blocks)
        bare = Data(
            x,
            y,
            given,
            given_in_x=data.given_in_x,
            factors={},
            groups=None,
            order=data.order[:0],
            are_times=data.are_times,
            lag=data.lag,
            step=data.step,
            left_out=data.left_out,
            n_unsaved=data.n_samples,
            calendar=data.calendar,
        )
        return cls(bare, study.model, digest=digest)

    @property
    def title(self) -> str:
        return self.digest.title

    @property
    def held_out(self) -> np.ndarray:
        return self.digest.held_out

    def _refuse(self, alphas: Any = None) -> NoReturn:
        self.data.require_samples("That call")
        raise AssertionError

    baseline = described_folds = require_alpha = _refuse
    _estimate = _folds = _total = _errors_at = _best = _press = _refuse
