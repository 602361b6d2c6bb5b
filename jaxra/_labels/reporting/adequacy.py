"""Whether a fitted autoregression has left white residuals, as a right one would."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxra._extras import pd
from jaxra._inference.omitted import omitted_lags
from jaxra._inference.residuals import ljung_box
from jaxra._inference.simulation import simulated_records
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.reporting.report import Report

LEVEL = 0.05
RECORDS, MOST_ROWS = 8, 2**12  # that are simulated, and their length
TIMES_A_LAG, MOST_OWN_LAGS, MOST_LAGS = 8, 26, 64


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ResidualCheck(Report):
    """The result of `Analysis.check_residuals`. It prints as its `table`, which is `ljung_box`'s.

    Each p-value but the table's allows for the number of tests in it, by Bonferroni's rule.

    Attributes
    ----------
    p_value
        For the model as a whole, from the next two.
    memory_p_value
        That no variable's residuals remember their own past.
    lag_p_value, lag
        That no lag which the model leaves out predicts the residuals, and the likeliest to.
    """

    p_value: float
    memory_p_value: float
    lag_p_value: float
    lag: int

    @property
    def verdict(self) -> str:
        if self.p_value > LEVEL:
            return f"are white, as far as these tests can tell (p = {self.p_value:.2g})"
        fault, order = "have a memory", "a higher order"
        if self.lag_p_value < self.memory_p_value:
            fault, order = f"follow the series at lag {self.lag}", f"order={self.lag}"
        return (
            f"{fault} (p = {self.p_value:.2g}), so the model misses something. Compare held_out "
            f"with that of {order}, and of Welch's estimate"
        )


def check(study: AutoregressiveStudy, key: Any) -> ResidualCheck:
    refit, order = study.refit, study.refit.autoregression.order
    errors = np.asarray(refit.autoregression.residuals)
    reach = max(2 * order, min(MOST_LAGS, (refit.depth.max() + 1) // TIMES_A_LAG))
    own_lags = min(reach, max(2 * order, MOST_OWN_LAGS), len(errors) - 1)
    # Enough simulations that the least p-value can pass the level, times their number.
    total = max(1000, round(4 * errors.shape[1] / LEVEL)) - 1
    own = ljung_box(refit.model, own_lags, key=key, n_simulations=total, progress=False)
    columns = {name: np.asarray(getattr(own, name)) for name in ("statistic", "p_value")}

    lags = np.arange(order + 1, reach + 1)
    z, depth = refit.z[:MOST_ROWS], refit.depth[:MOST_ROWS]
    each = omitted_lags(
        z, simulated_records(refit.autoregression, key, RECORDS, len(z)), depth, lags
    )
    # The next lag is the likeliest to be missing, and has half of the level to itself.
    each = each * np.where(lags == lags[0], min(2, len(lags)), 2 * (len(lags) - 1))
    memory, lagged = _bonferroni(columns["p_value"]), min(1.0, float(each.min()))
    facts = {
        "Own memory": f"p = {memory:.3g}, at lags up to {own_lags}",
        "Lags left out": f"p = {lagged:.3g}, from {lags[0]} to {lags[-1]}",
    }
    table, whole = pd.DataFrame(columns, _names(study)), _bonferroni(np.array([memory, lagged]))
    found = ResidualCheck("", facts, table, whole, memory, lagged, int(lags[each.argmin()]))
    return dataclasses.replace(found, title=f"The residuals {found.verdict}")


def _bonferroni(p: np.ndarray) -> float:
    """A variable with no residuals has NaN."""
    return min(1.0, float(np.nanmin(p, initial=1) * max(1, np.isfinite(p).sum())))


def _names(study: AutoregressiveStudy) -> pd.MultiIndex:
    names = []
    for which, block, rank in zip("yx", (study.data.y, study.data.x), study.ranks, strict=True):
        if rank:
            names += [(which, f"PC{k + 1}") for k in range(rank)]
        elif block:
            names += [(which, str(each)) for each in block.layout.names(np.arange(block.width))]
    return pd.MultiIndex.from_tuples(names, names=["block", "variable"])
