"""Forward selection of a table's terms, with the tests that suit its samples."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._core.observations import Observations
from jaxra._extras import pd
from jaxra._inference.selection import Addition, Path, forward
from jaxra._labels.fitting.rowwise import RowStudy
from jaxra._labels.fitting.study import Study
from jaxra._labels.names import quoted
from jaxra._labels.reporting.inertia import dilution
from jaxra._labels.reporting.report import Report
from jaxra._labels.reporting.significance import series_note, test_variables

STOPS = {
    "everything": "the terms together are not significant, so none is selected",
    "exhausted": "no term is left",
    "no gain": "{term} would not raise the adjusted R²",
    "bound": "{term} would take the adjusted R² to {adjusted:.4f}, past that of all the terms. "
    "bounded=False lifts that rule",
    "untestable": "{term} cannot be tested on samples like these",
    "insignificant": "{term} has p = {p:.3g}",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Selection(Report):
    """The result of `Analysis.forward_select`. It prints as its `table`.

    Attributes
    ----------
    terms
        Those that were selected, in order.
    table
        For each step, the adjusted R² so far, and the term's degrees of freedom, F and p-value.
        Those p-values only guide the steps, since each term was the best of several. The last row,
        for all the candidates together, has the one to report.
    analysis
        The `Analysis` with the selected terms, or None if there are none. Its `held_out` selects
        again without each fold, and its `test` is of all the candidates.
    """

    terms: list[Hashable]
    analysis: Any


@dataclasses.dataclass(frozen=True)
class ForwardRule:
    """A `Selector`."""

    candidates: RowStudy
    key: Any  # An integer, or a key's data.
    n_permutations: int
    level: float
    bounded: bool

    def path(self, study: Study) -> Path:
        data, (owners, _) = study.data, pd.factorize(study.data.x.layout.terms)
        options = {"key": checks.seeded(self.key), "n_permutations": self.n_permutations}
        columns = list(data.x.layout.columns_by_term().values())  # type: ignore[union-attr]
        margins = [
            {k for k, other in enumerate(columns) if other < own} if len(own) > 1 else set()
            for own in columns
        ]

        def by_design(terms: list[int], chosen: list[int]) -> float:
            try:
                outcome = test_variables(
                    study, np.isin(owners, terms), np.isin(owners, chosen), options
                )
            except ValueError:  # Such as a term that is only a trend.
                if len(terms) > 1:
                    raise
                return np.nan
            return outcome.table["p_value"].item()

        test = by_design if data.are_times or data.groups is not None else None
        data.require_no_calendar("Forward selection")
        observations = Observations.checked(**study.tables(), sample_weight=data.sample_weight)
        rules: Any = {"level": self.level, "bounded": self.bounded, "shift": study.shift}
        return forward(observations, owners, margins, test, **options, **rules)

    def choose(self, study: Study) -> np.ndarray:
        try:
            return _kept(study, self.path(study).steps)
        except ValueError as error:
            raise ValueError(f"Selection failed on a fold's part of the data: {error}") from error


def require_terms(study: Study, user: str) -> RowStudy:
    """The study, if it is RDA of a table whose terms can be taken apart."""
    model = study.model
    study.data.require_samples(user)
    if not isinstance(study, RowStudy) or model.kind.alpha != 0 or model.method == "neural_rda":
        raise ValueError(f'{user} is for "rda" and "correspondence" of y on x, in time.')
    if study.data.x.layout.kind != "table":
        raise ValueError(f"{user} works on a table's terms, but x is a field.")
    if model.x_rank is not None or model.y_rank is not None:
        raise ValueError(f"{user} needs all of both tables. Leave out x_rank and y_rank.")
    return study


def select(rule: ForwardRule, analysis: Callable[[Study], Any]) -> Selection:
    study = rule.candidates
    path, names = rule.path(study), study.data.x.layout.terms.unique()
    terms, scale = [names[step.terms[0]] for step in path.steps], dilution(study)

    def row(step: Addition) -> tuple:
        return step.adjusted * scale, step.df, step.statistic(study.shift), step.p_value

    table = pd.DataFrame(
        [*map(row, [*path.steps, path.everything])],
        pd.Index([*terms, "all terms"], name="term", tupleize_cols=False),
        ["adjusted_r_squared", "df", "statistic", "p_value"],
    )
    last = path.refused or path.everything
    details = {"term": quoted(names[last.terms[0]]), "adjusted": last.adjusted * scale}
    facts = {
        "Stopped": STOPS[path.stop].format(**details, p=last.p_value),
        "p-values": "report that of all the terms. A step's ignores that its term was the best",
    }
    facts |= series_note(study)
    if study.data.are_times or study.data.groups is not None:
        facts["Tests"] = (
            "as in test(), so each p allows for the groups or times, and its F does not"
        )
    chosen = dataclasses.replace(study.with_predictors(_kept(study, path.steps)), selector=rule)
    title = f"Forward selection of {len(terms)} of {len(names)} terms, at p ≤ {rule.level:g}"
    return Selection(title, facts, table, terms, analysis(chosen) if terms else None)


def _kept(study: Study, steps: list[Addition]) -> np.ndarray:
    owners, _ = pd.factorize(study.data.x.layout.terms)
    return np.isin(owners, [step.terms[0] for step in steps])
