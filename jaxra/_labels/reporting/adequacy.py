"""Whether a fitted autoregression has left white residuals, as a right one would."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxra._extras import pd
from jaxra._inference.dependence import basis_of, residuals
from jaxra._inference.permutation.frequency import frequency_test
from jaxra._inference.residuals import ljung_box
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.fitting.model import covering
from jaxra._labels.reporting.report import Report

LEVEL = 0.05
MOST_LAGS, TIMES_A_LAG = 26, 8
SURROGATES = 99
SEGMENTS_A_PREDICTOR = 3


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ResidualCheck(Report):
    """The result of `Analysis.check_residuals`. It prints as its `table`.

    Attributes
    ----------
    p_value
        For the model as a whole, by Bonferroni's rule over the two below.
    memory_p_value
        That any variable's residuals remember their own past: the least of `ljung_box`'s in the
        `table`, times their number.
    link_p_value
        That x's residuals still tell of y's at another time, by `frequency_test`. It is NaN if
        there is no y, or too short a record.
    """

    p_value: float
    memory_p_value: float
    link_p_value: float

    @property
    def verdict(self) -> str:
        if not self.p_value <= LEVEL:
            return f"are white, as far as these tests can tell (p = {self.p_value:.2g})"
        fault = "still link x and y" if self.link_p_value < self.memory_p_value else "have a memory"
        return (
            f"{fault} (p = {self.p_value:.2g}), so the model is wrong. Raise order=, remove trends "
            "and seasons, or use Welch's estimate"
        )


def check(study: AutoregressiveStudy, key: Any) -> ResidualCheck:
    refit, data = study.refit, study.data
    errors = refit.autoregression.residuals
    lags = min(
        len(errors) - 1,
        max(2 * refit.autoregression.order, min(MOST_LAGS, len(errors) // TIMES_A_LAG)),
    )
    # Enough simulations that the least p-value can pass the level, times their number.
    total = max(1000, round(4 * errors.shape[1] / LEVEL)) - 1
    own = ljung_box(refit.model, lags, key=key, n_simulations=total, progress=False)
    p = np.asarray(own.p_value)
    memory = min(1.0, np.nanmin(p, initial=1) * max(1, np.isfinite(p).sum()))
    link = _link(errors[:, : refit.n_y], errors[:, refit.n_y :], key)

    names = []
    for name, block, rank in zip("yx", (data.y, data.x), study.ranks, strict=True):
        if block is not None:
            labels = block.layout.names(np.arange(block.width)) if rank is None else None
            names += [(name, each) for each in labels or (f"PC{k + 1}" for k in range(rank or 0))]
    index = pd.MultiIndex.from_tuples(names, names=["block", "variable"])
    table = pd.DataFrame({"statistic": np.asarray(own.statistic), "p_value": p}, index)
    whole = memory if np.isnan(link) else min(1.0, 2 * min(memory, link))
    facts = {"Memory": f"p = {memory:.3g}, at lags up to {lags}"}
    facts |= {"Link": "not tested" if np.isnan(link) else f"p = {link:.3g}, at any frequency"}
    found = ResidualCheck("", facts, table, whole, memory, link)
    return dataclasses.replace(found, title=f"The residuals {found.verdict}")


def _link(y: Any, x: Any, key: Any) -> float:
    """What x explains at the same time is the model's own, and is taken off first."""
    options: Any = covering(len(x), 0)
    segments = 1 + (len(x) - options["segment_length"]) // (
        options["segment_length"] - options["overlap"]
    )
    x = basis_of([x]) if x.any() else x[:, :0]
    left = residuals(y, [x])
    left = left[:, np.linalg.norm(left, axis=0) > 1e-6 * np.linalg.norm(y, axis=0)]
    # Neighbouring frequencies are pooled until they hold enough estimates for all of x.
    bins = -(-SEGMENTS_A_PREDICTOR * x.shape[1] // max(1, segments))
    if not (x.size and left.size and segments > 1) or bins > options["segment_length"] // 4:
        return np.nan
    options |= {"bands": int(bins)} if bins > 1 else {}
    found = frequency_test(
        x, basis_of([left]), key=key, n_permutations=SURROGATES, progress=False, **options
    )
    return float(found.band_p_value)
