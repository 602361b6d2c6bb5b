"""Variation partitioning among named sets of a table's terms."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._core.observations import Observations
from jaxra._engine import host_entry
from jaxra._extras import pd
from jaxra._inference.regression import Subset, partitioned
from jaxra._labels.fitting.study import Study
from jaxra._labels.names import quoted, suggestion
from jaxra._labels.reading.formula import terms_of
from jaxra._labels.reporting.inertia import dilution
from jaxra._labels.reporting.report import Report
from jaxra._labels.reporting.significance import Significance, series_note, test_variables


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fractions(Report):
    """A `Partition` with labels and tests. It prints as its `table`, and `plot.venn` draws it.

    Attributes
    ----------
    names
        Those of the sets of predictors.
    fractions, residual, r_squared, adjusted_r_squared, df
        As in `Partition`, by the sets' positions, and beyond any conditions.
    table
        Each fraction by name.
    """

    names: list[Hashable]
    fractions: dict[Subset, float]
    residual: float
    r_squared: dict[Subset, float]
    adjusted_r_squared: dict[Subset, float]
    df: dict[Subset, int]
    _study: Study
    _masks: np.ndarray  # (sets, x variables)

    def test(self, *, key: Array | int = 0, n_permutations: int = 999) -> Significance:
        """Test all the sets, each one, and what is unique to each, as `Analysis.test` would.

        A shared fraction is a difference of shares, and has no test.
        """
        if self._study.selector is not None:
            raise ValueError(
                "y chose these terms, so tests of their fractions would be too kind. Partition the "
                "fit that has all the candidates, and test that."
            )
        options = {"key": checks.seeded(key), "n_permutations": n_permutations}
        every, none = tuple(range(len(self.names))), np.zeros_like(self._masks[0])
        tests: dict[str, Any] = {"all": (self.adjusted_r_squared[every], self._masks.any(0), none)}
        for k, name in enumerate(self.names):
            tests[f"{name} in all"] = self.adjusted_r_squared[k,], self._masks[k], none
        for k, name in enumerate(self.names):
            others = np.delete(self._masks, k, 0).any(0)
            tests[f"{name} only"] = self.fractions[k,], self._masks[k], others
        outcomes = [test_variables(self._study, a, b, options) for _, a, b in tests.values()]
        table = pd.concat([each.table for each in outcomes]).set_axis(list(tests))
        table.insert(0, "adjusted_r_squared", [share for share, *_ in tests.values()])
        scheme = "shift" if self._study.data.are_times else "free"
        title = f"F, against {outcomes[0].against}"
        return Significance(
            title, series_note(self._study), table, table["statistic"], table["p_value"], scheme
        )


def fractions(study: Study, sets: Mapping[Hashable, Any]) -> Fractions:
    if not isinstance(sets, Mapping) or not 2 <= len(sets) <= 4:
        raise ValueError(
            "sets must be a dict of two to four names, each with its terms, as in "
            "{'soil': ['A1', 'Moisture'], 'use': 'Management + Use'}."
        )
    study.data.require_no_calendar("Variation partitioning")
    tables, names = study.tables(), list(sets)
    masks = np.array([_mask(study, name, terms) for name, terms in sets.items()])
    first, *rest = (tables["x"].only(mask) for mask in masks)
    others: Any = {f"set {k}": table for k, table in enumerate(rest, 1)}
    observations = Observations.checked(
        first, tables["y"], tables["given"], sample_weight=study.data.sample_weight, **others
    )
    found, scale = host_entry(partitioned)(observations, ["x", *others]), dilution(study)
    per_df = (scale - 1) / (study.data.n_samples - 1)  # An embedding's shift, over the total.
    shares = {subset: share * scale for subset, share in found.fractions.items()}
    residual = 1 - (1 - found.residual) * scale

    labels = [
        " & ".join(str(names[k]) for k in each) + " only" * (len(each) == 1) for each in shares
    ]
    rows = dict(zip(labels, shares.values(), strict=True))
    if study.data.given is not None:
        rows["conditions"] = 1 - residual - sum(shares.values())
    return Fractions(
        "Variation partitioning",
        {
            str(name): f"{found.df[k,]} degree{'s' * int(found.df[k,] != 1)} of freedom"
            for k, name in enumerate(names)
        },
        pd.DataFrame({"adjusted_r_squared": rows | {"residual": residual}}),
        names,
        shares,
        residual,
        {k: share * scale - per_df * found.df[k] for k, share in found.r_squared.items()},
        {k: share * scale for k, share in found.adjusted_r_squared.items()},
        {k: int(df) for k, df in found.df.items()},
        study,
        masks,
    )


def _mask(study: Study, name: Hashable, wanted: Any) -> np.ndarray:
    """Of x's variables, from a term, a list of them, or a formula."""
    layout: Any = study.data.x.layout
    known = layout.columns_by_term()
    if isinstance(wanted, str) and wanted not in known:
        by_columns = {frozenset(columns): term for term, columns in known.items()}
        terms = terms_of(wanted, layout.columns, f"The set {quoted(name)}")
        wanted = [by_columns.get(frozenset(term), ":".join(map(str, term))) for term in terms]
    wanted = [wanted] if isinstance(wanted, Hashable) and wanted in known else list(wanted)
    if absent := [term for term in wanted if term not in known]:
        raise ValueError(
            f"The set {quoted(name)} has {quoted(absent[0])}, which is not a term of the fit. "
            + suggestion(absent[0], known)
        )
    if not wanted:
        raise ValueError(f"The set {quoted(name)} has no terms. Name some, or leave it out.")
    return layout.terms.isin(wanted)
