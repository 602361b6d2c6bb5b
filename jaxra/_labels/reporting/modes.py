"""A test for each mode of PCA or PLS. RDA's and CCA's axes have their F tests."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxra._core import checks
from jaxra._extras import pd
from jaxra._inference.dependence import basis_of, group_means, residuals
from jaxra._labels.fitting.study import Study
from jaxra._labels.reporting.designs import PermutationDesign
from jaxra._labels.reporting.statistics import Outcome, principal

MOST_COMPONENTS = 32  # of each block, among which coupled modes are sought
MOST_VARIABLES = 64  # that are drawn from a wider block, for parallel analysis


def coupled_designs(study: Study, design: PermutationDesign) -> Iterator[PermutationDesign]:
    """For each mode, the blocks without the earlier singular vectors of their covariance."""
    count, most = study.model.n_columns, max(MOST_COMPONENTS, 2 * study.model.n_columns)
    x = principal(design.x, design, min(most, study.model.x_rank or most))
    y = principal(design.y, design, min(most, study.model.y_rank or most))
    u, _, vt = np.linalg.svd(x.T @ (y * study.data.counts[:, None]))
    for k in range(min(count, x.shape[1], y.shape[1])):
        left, right = design.x.of_numbers(x @ u[:, k:]), design.y.of_numbers(y @ vt[k:].T)
        yield dataclasses.replace(design, x=left, y=right)


def in_sequence(outcomes: list[Outcome]) -> Outcome:
    """A mode counts only if those before it do."""
    table = pd.concat([each.table for each in outcomes])
    table = table.assign(p_value=table["p_value"].cummax())
    table.index = pd.RangeIndex(1, len(table) + 1, name="component")
    return outcomes[0]._replace(statistic="What is left of the link at each mode", table=table)


def parallel_analysis(
    study: Study, scheme: str | None, options: dict[str, Any]
) -> tuple[Outcome, str]:
    """Horn's (1965) test: each eigenvalue against those of variables that are moved apart.

    Shifting each by its own amount keeps its memory. Its means over groups or members move whole.
    """
    data = study.data
    scheme = scheme or ("shift" if data.are_times or data.groups is not None else "free")
    checks.option("scheme", scheme, ("free", "shift"))
    total = checks.count("n_permutations", options["n_permutations"])
    rng = np.random.default_rng(np.asarray(jax.random.key_data(checks.random_key(options["key"]))))
    drawn = rng.permutation(data.x.width)[: max(MOST_VARIABLES, 4 * study.model.n_columns)]
    table = data.x.values[:, drawn] * study.multipliers["x"][drawn]
    order, given = study.sequence(), data.fold_given
    known = basis_of([table[:, :0], *([given.values] if given else [])])[order]
    series = np.ascontiguousarray(residuals(table[order], [known]).T)
    groups = study.dependence.member if data.are_times else None
    groups = data.groups if groups is None else groups
    groups = np.zeros(len(table), int) if groups is None else groups[order]
    means = group_means(series.T, groups).T
    within = series - means[:, groups]
    windows = np.lib.stride_tricks.sliding_window_view(np.tile(within, 2), len(table), axis=1)

    def shares(series: np.ndarray) -> np.ndarray:
        series = series - series @ known.conj() @ known.T  # It has as little room as the data had.
        values = np.linalg.eigvalsh(series @ series.conj().T)[::-1]
        return values[: study.model.n_columns] / (values.sum() or 1)

    def moved() -> np.ndarray:
        if scheme == "free":
            return rng.permuted(series, axis=1)
        shifted = windows[np.arange(len(series)), rng.integers(len(table), size=len(series))]
        if not groups.any():
            return shifted
        return shifted + (rng.permuted(means, axis=1) - group_means(shifted.T, groups).T)[:, groups]

    found, null = shares(series), np.array([shares(moved()) for _ in range(total)])
    p = np.maximum.accumulate((1 + (null >= found * (1 - 1e-9)).sum(0)) / (1 + total))
    index = pd.RangeIndex(1, len(p) + 1, name="component")
    some = f", among {len(drawn)} of the variables" * (len(drawn) < data.x.width)
    noun = "permutations" if scheme == "free" else "cyclic shifts"
    outcome = Outcome(
        f"Each principal component's share{some}",
        f"{total} {noun} of each variable on its own",
        pd.DataFrame({"statistic": found, "p_value": p}, index),
        1 / (1 + total),
    )
    return outcome, scheme
