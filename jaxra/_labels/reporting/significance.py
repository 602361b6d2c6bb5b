"""Choosing the permutation test that suits the samples: between groups, within them, or in time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._extras import pd
from jaxra._inference.dependence import FEW_MEMBERS, share_within
from jaxra._labels.fitting import structure
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.fitting.study import Study
from jaxra._labels.names import quoted, some
from jaxra._labels.reporting import modes, simulated
from jaxra._labels.reporting.designs import EXACT, NOUNS, PermutationDesign
from jaxra._labels.reporting.report import Report
from jaxra._labels.reporting.statistics import Outcome, by_frequency, by_refitting, of_variance

REPLICATE = 0.01  # of the variance, within groups
MOST_CHOSEN = 10  # components, among which each rearrangement chooses after n_components="cv"
SELECTED = "y chose the terms, so no test of those alone is valid. This is of all the candidates"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Significance(Report):
    """The result of `Analysis.test`. It prints as its `table`.

    Attributes
    ----------
    statistic, p_value
        Numbers for the whole model, and otherwise a Series over the axes, terms or frequencies.
    scheme
        How the samples were rearranged.
    table
        Those, with the variances, degrees of freedom and a last row for the residual, or by
        frequency with `adjusted_p_value`.
    """

    statistic: Any
    p_value: Any
    scheme: str


def test(
    study: Study, fit: Fit, by: str, scheme: str | None, strata: Any, options: dict[str, Any]
) -> Significance:
    note = {}
    if study.selector is not None:
        study = study.selector.candidates
        fit, note = study.fit(), {"Selected": SELECTED}
    elif study.offered_components:  # How many were chosen depends on y, so it must not enter.
        model = study.model.keeping(min(study.offered_components, MOST_CHOSEN))
        study = dataclasses.replace(study, model=model)
    data, model = study.data, study.model
    checks.option("by", by, ("model", "axis", "terms", "margin"))
    checks.option("scheme", scheme, (None, *NOUNS))
    data.require_samples("test")
    if data.y is None:
        return _of_one_block(study, by, scheme, strata, options)
    by_mode = by == "axis" and not study.estimator and bool(model.alpha or study.tuned)
    is_whole = study.estimator or model.alpha or study.tuned or not model.kind.needs_y
    if by != "model" and is_whole and not by_mode:
        which = "by frequency" if study.estimator else f"of {model.kind.title}"
        raise ValueError(f"A test {which} is of the whole model, so by={by!r} does not apply.")
    if by == "axis" and not by_mode and model.alpha != 0 and "y" not in model.kind.inverts:
        raise ValueError(
            f"by='axis' tests the axes of RDA, CCA or PLS, and not {model.kind.title}'s."
        )
    if by in ("terms", "margin") and data.x.layout.kind == "field":
        raise ValueError(f"by={by!r} tests a table's terms, but x is a field.")

    design = _design_of(study, scheme)
    if study.estimator is not None:
        if strata is not None:
            raise ValueError("A test by frequency takes no strata. Leave them out.")
        plain = design.without_calendar(study.dependence)
        if isinstance(study, AutoregressiveStudy):
            linked = simulated.link_test(study, design.scheme, plain is not design, **options)
            title, facts, table = linked
        else:
            title, facts, table = by_frequency(study, plain, options)
        return Significance(
            title, facts, table, table["statistic"], table["p_value"], design.scheme
        )
    if not model.kind.needs_y:  # x alone chose the components, so they are predictors like others.
        scores = np.asarray(fit.transform(data.blocks[0], data.blocks[2]))
        x = dataclasses.replace(data.x, values=scores, precision=np.full(scores.shape[1], 8))
        design = dataclasses.replace(design, x=x)

    def run(design: PermutationDesign) -> Outcome:
        if model.alpha or study.tuned:
            return by_refitting(study, design, options)
        return of_variance(study, fit, design, by, options)

    named = None if strata is None else data.groups_of("strata", strata)[0]
    terms = data.x.layout.terms if model.kind.needs_y else pd.Index(["x"] * design.x.width)
    if by_mode:
        outcome, facts, used = _by_mode(study, design, named, options)
    else:
        outcome, facts, used = _in_strata(study, design, terms, named, by, run)
    table, facts = outcome.table, note | series_note(study) | facts
    if outcome.least > 0.05:
        facts["Caution"] = f"so few rearrangements cannot give a p below {outcome.least:.2g}"
    if by == "margin":
        # Beside its interaction, what a term adds depends on which level is first.
        table = table[table.index.isin(data.x.layout.outermost())]
    found = [table[k].item() if by == "model" else table[k] for k in ("statistic", "p_value")]
    if outcome.residual is not None:
        last = pd.DataFrame([outcome.residual], ["residual"])
        table = pd.concat([table, last]).rename_axis(table.index.name)
    title = f"{outcome.statistic}, against {outcome.against}"
    return Significance(title, facts, table, *found, used)  # type: ignore[call-arg]


def _by_mode(
    study: Study, design: PermutationDesign, strata: np.ndarray | None, options: dict[str, Any]
) -> tuple[Outcome, dict[str, str], str]:
    """Whether x and y have a first, a second, … coupled mode. That does not depend on α."""
    if np.iscomplexobj(design.x.values) or np.iscomplexobj(design.y.values):
        raise ValueError("test takes real tables, but got complex ones.")
    first = dataclasses.replace(
        study.model, method="pls", n_components=1, options={}, x_rank=None, y_rank=None
    )
    plain = dataclasses.replace(study, model=first, tuned=False, chosen_splits=study.splits)

    def run(design: PermutationDesign) -> Outcome:
        return by_refitting(plain, design, options)

    found = [
        _in_strata(study, each, pd.Index(["x"] * each.x.width), strata, "model", run)
        for each in modes.coupled_designs(study, design)
    ]
    return modes.in_sequence([each[0] for each in found]), *found[0][1:]


def _of_one_block(
    study: Study, by: str, scheme: str | None, strata: Any, options: dict[str, Any]
) -> Significance:
    if by != "axis" or study.estimator or study.model.kind.of_profiles or strata is not None:
        raise ValueError(
            "The test is of a link between x and y, but there is no y. For the modes of PCA in "
            'time, pass by="axis", with no strata.'
        )
    outcome, used = modes.parallel_analysis(study, scheme, options)
    title, table = f"{outcome.statistic}, against {outcome.against}", outcome.table
    return Significance(title, {}, table, table["statistic"], table["p_value"], used)


def test_variables(
    study: Study, tested: np.ndarray, held: np.ndarray, options: dict[str, Any]
) -> Outcome:
    """RDA's F test of some terms of x, with others among the conditions. Both are masks."""
    design = _design_of(study, None)
    given = design.x.only(held).beside(design.given) if held.any() else design.given
    design = dataclasses.replace(design, x=design.x.only(tested), given=given)

    def run(design: PermutationDesign) -> Outcome:
        return of_variance(study, None, design, "model", options)

    return _in_strata(study, design, design.x.layout.terms, None, "model", run)[0]


def series_note(study: Study) -> dict[str, str]:
    if not structure.is_inferred_series(study.data):
        return {}
    return {"Series": "Both blocks are serially dependent. For free permutations, pass times=False"}


def _design_of(study: Study, scheme: str | None) -> PermutationDesign:
    usual = "phase" if study.estimator else "shift" if study.data.are_times else "free"
    weights = study.data.sample_weight
    return PermutationDesign(**study.tables(), scheme=scheme or usual, sample_weight=weights)


def _in_strata(
    study: Study,
    design: PermutationDesign,
    terms: pd.Index,
    strata: np.ndarray | None,
    by: str,
    run: Callable[[PermutationDesign], Outcome],
) -> tuple[Outcome, dict[str, str], str]:
    """As in a split-plot design, what is constant within groups is tested between them."""
    data = study.data
    is_series = data.are_times and design.scheme != "free"
    if is_series:
        if (text := structure.unordered_text(data)) is not None:
            raise ValueError(
                f"The samples are times, but text such as {quoted(text)} does not give their "
                "order. Label them with dates or numbers. If they are independent, pass "
                'scheme="free".'
            )
        dependence = study.dependence if strata is None else structure.describe(data, strata)
        groups = dependence.member
    else:
        groups = data.groups if strata is None else strata

    fixed = terms[:0]
    if groups is not None:
        x_within, y_within = (share_within(block.values, groups) for block in (design.x, design.y))
        if not (x_within > EXACT).any() or not (y_within > EXACT).any():
            return run(design.between(groups)), {}, "free"
        fixed = terms[x_within <= EXACT].unique().difference(terms[x_within > EXACT], sort=False)
        # Repeated measurements differ by their errors alone, and the link is between specimens.
        are_repeats = min(np.nanmean(x_within), np.nanmean(y_within)) < REPLICATE
        fixed = terms.unique() if are_repeats and by == "model" and not is_series else fixed

    if is_series:
        inner = design.in_time(dependence, by_term=by in ("terms", "margin"))
    else:
        inner = design.within(groups)
    outcome, facts = run(inner), {}
    table = outcome.table
    if is_series and by != "axis" and "df" in table:
        empty = table.index[(table["df"] == 0) & ~table.index.isin(fixed)]
        if len(empty):
            table.loc[empty, ["statistic", "p_value"]] = np.nan
            facts["Not tested"] = f"{some(empty)}: nothing beyond trends, cycles and other terms"
    if len(still := table.index[outcome.is_still & ~table.index.isin(fixed)] if is_series else []):
        table.loc[still, "p_value"] = np.nan
        facts["Cannot move"] = f"{some(still)}: it is the same however the times are rearranged"
    if len(fixed):
        assert groups is not None
        facts["Between groups"] = _add_between(table, design.between(groups), terms, fixed, by, run)
    return outcome, facts, inner.scheme


def _add_between(
    table: pd.DataFrame,
    means: PermutationDesign,
    terms: pd.Index,
    fixed: pd.Index,
    by: str,
    run: Callable[[PermutationDesign], Outcome],
) -> str:
    """Put into the table the tests of the terms that are `fixed` within groups, and say how."""
    if by == "axis":
        raise ValueError(
            f"{some(fixed)} is constant within groups and the rest of x is not, so an axis can be "
            'tested neither within them nor between them. Use by="terms" or "margin".'
        )
    if by == "model":
        kept = terms.isin(fixed)
        x = dataclasses.replace(
            means.x, values=means.x.values[:, kept], precision=means.x.precision[kept]
        )
        means = dataclasses.replace(means, x=x)
    else:
        table.loc[fixed, ["statistic", "p_value"]] = np.nan
    try:
        between = run(means) if by != "model" or len(means.x.values) >= FEW_MEMBERS else None
    except ValueError:  # The terms use up the groups' degrees of freedom.
        between = None
    if between is None:
        return f"{some(fixed)} not tested: {len(means.x.values)} groups are too few"
    if by != "model":
        columns = ["df", "statistic", "p_value"]
        table.loc[fixed, columns] = between.table.loc[fixed, columns]
        return f"{some(fixed)}, against {between.against}"
    within, among = table["p_value"].item(), between.table["p_value"].item()
    table["p_value"] = 1 - (1 - np.fmin(within, among)) ** 2
    return (
        f"p = {among:.3g} for {some(fixed)}, against {between.against}. Within them p = "
        f"{within:.3g}, and the table has the lesser, with Šidák's correction"
    )
