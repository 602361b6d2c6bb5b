"""The bootstrap of an analysis, with the units that its samples come in."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._engine.devices import Task
from jaxra._extras import pd
from jaxra._inference.bootstrap.resampling import resampled
from jaxra._inference.bootstrap.summary import Estimate
from jaxra._inference.dependence import Dependence, group_means, lag_one, standardized
from jaxra._labels.fitting.study import Study
from jaxra._labels.reporting.report import Report

FEWEST = 8  # blocks or groups, below which no interval holds its level


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Intervals(Report):
    """The result of `Analysis.bootstrap`: the fields of a `Bootstrap`, with labels.

    Attributes
    ----------
    x_patterns, y_patterns, explained_y, eigenvalues
        Each has a `value`, a `standard_error`, and `lower` and `upper` limits. The patterns are in
        the units of the analysis's own.
    coefficients
        The same four, in the data's own units. None with no y, or for over 262,144 of them.
    out_of_bag, congruence
        For each component.
    table
        The share, corrected for the bias of fitting, with its limits and those two.
    """

    x_patterns: Estimate
    y_patterns: Estimate
    explained_y: Estimate
    out_of_bag: Any
    congruence: Any
    coefficients: Estimate | None
    eigenvalues: Estimate


def bootstrap(
    study: Study,
    fit: Fit,
    block_length: int | None,
    options: dict[str, Any],
    label: Callable[[Any, str], Any],
) -> Intervals:
    data, model = study.data, study.model
    data.require_samples("bootstrap")
    if study.estimator is not None:
        raise ValueError(
            'By frequency, bootstrap needs by_frequency="model", and no block_length. See test and '
            "held_out."
        )
    if data.distances is not None:
        raise ValueError("bootstrap needs y's own variables. For distances, see test and held_out.")
    study.require_components("bootstrap")
    units, noun = _units(study.dependence, data.x.values)
    count = int(units.max()) + 1
    if block_length is None:
        block_length = _block_length(study, fit, units) if noun == "times" else 1
    elif noun != "times" and block_length != 1:
        raise ValueError(f"block_length is for times, but these are resampled as {noun}.")
    is_enough = count >= FEWEST * block_length

    def refit(moments: Moments) -> Fit:
        return model.fit(study.weighted(moments))

    def patterns(found: Fit) -> tuple[Any, Any]:
        return data.x.patterns(found, "x"), data.responses.patterns(found, "y")

    multipliers = study.multipliers
    result = resampled(
        study.observations(),
        Task(refit, (), ()),
        model.kind,
        units,
        block_length if is_enough else max(1, min(block_length, count // 4)),
        model.y_rank,
        multipliers.get("y", multipliers["x"]),
        patterns,
        **options,
    )

    def estimate(name: str) -> list[np.ndarray]:
        value, error, *limits = map(np.asarray, vars(getattr(result, name)).values())
        return [value, error, *(limit if is_enough else limit * np.nan for limit in limits)]

    def with_labels(name: str) -> Estimate:
        return Estimate(*(label(part, name) for part in estimate(name)))

    names, others = ["x_patterns", "y_patterns", "explained_y"], ["out_of_bag", "congruence"]
    share, _, lower, upper = estimate("explained_y")
    columns = {"corrected_share": share, "lower": lower, "upper": upper}
    columns |= {name: np.asarray(getattr(result, name)) for name in others}
    facts = {"Resampled": f"{count} {noun}" + f", in blocks of {block_length}" * (noun == "times")}
    if study.tuned:
        facts["α"] = "held at its tuned value"
    if study.offered_components or study.selector:
        facts["Chosen"] = "terms and components are held fixed, which makes these too narrow"
    if not is_enough:
        facts["No limits"] = f"they need {FEWEST} independent parts"
        facts["No limits"] += ". Remove trends and cycles first" * (noun == "times")
    elif not model.kind.bounds_share:
        facts["No limits"] = f"for the share of {model.kind.title}. They would not cover it"
    elif np.isnan(lower).any():
        facts["No limits"] = (
            "for nearly perfect fits, or for skewed or heavy-tailed latent variables. They would "
            "not cover the share"
        )
    if is_enough and result.coefficients and np.isnan(result.coefficients.lower).any():
        facts["No limits for coefficients"] = (
            "a nearly perfect fit, or heavy tails, would defeat them"
        )
    x_patterns, y_patterns, explained_y = map(with_labels, names)
    return Intervals(
        f"{100 * options['confidence']:g} % intervals, from {options['n_resamples']} resamples",
        facts,
        pd.DataFrame(columns, pd.RangeIndex(1, len(share) + 1, name="component")),
        x_patterns,
        y_patterns,
        explained_y,
        label(columns["out_of_bag"], "out_of_bag"),
        label(columns["congruence"], "congruence"),
        result.coefficients and with_labels("coefficients"),
        with_labels("eigenvalues"),
    )


def _units(dependence: Dependence, x: np.ndarray) -> tuple[np.ndarray, str]:
    if dependence.time is not None:
        if dependence.is_short_panel and not dependence.is_shared(x):
            return dependence.series, "whole series"
        return dependence.time, "times"
    if dependence.groups is not None:
        return dependence.groups, "whole groups"
    return np.arange(len(x)), "samples"


def _block_length(study: Study, fit: Fit, time: np.ndarray) -> int:
    """The best length for the variance of an AR(1) mean, or up to twice that, which covers better.

    That is Carlstein's (1986) rule, for the square of the most persistent latent variable.
    """
    x, _, given = study.data.blocks
    order, depth = study.dependence.in_sequence()
    scores = np.asarray(fit.transform(x, given))
    scores = scores - group_means(scores, study.dependence.series)[study.dependence.series]
    memory = min(0.999, lag_one(standardized(scores[order]), depth > 0).max(initial=0) ** 2)
    best = (2 * memory / (1 - memory**2)) ** (2 / 3) * (1.5 * (time.max() + 1)) ** (1 / 3)
    return max(1, round(best), min(math.ceil(2 * best), (int(time.max()) + 1) // FEWEST))
