"""The tables that a test is made on, and the ways in which their rows may move."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxra._inference.dependence import (
    FEW_TIMES,
    Dependence,
    group_means,
    numbered,
    residuals,
    share_within,
)
from jaxra._inference.innovations import calendar, innovations
from jaxra._inference.permutation.schemes import Exchangeability, Panel
from jaxra._labels.reading.data import LabelledBlock

NOUNS = {"free": "permutations", "shift": "cyclic shifts", "phase": "phase surrogates"}
CALENDAR_ONLY = 1e-3  # of a standard deviation
FEWEST_TIMES = 8  # that can be permuted, once their trend and memory have been fitted
EXACT = 1e-12  # of a variance: what rounding leaves within a group
MOST_KINDS = 200  # rows, beyond which hardly any design has few distinct arrangements


@dataclasses.dataclass(frozen=True)
class PermutationDesign:
    x: LabelledBlock
    y: LabelledBlock
    given: LabelledBlock | None
    scheme: str
    strata: np.ndarray | None = None
    panel: Panel | None = None
    manner: str = ""  # in which the rows move, in words
    sample_weight: np.ndarray | None = None

    @property
    def tables(self) -> dict[str, Any]:
        return {"x": self.x, "y": self.y, "given": self.given}

    def within(self, groups: np.ndarray | None) -> PermutationDesign:
        if groups is None:
            return self
        return dataclasses.replace(self, strata=groups, manner=f" within {groups.max() + 1} strata")

    def between(self, groups: np.ndarray) -> PermutationDesign:
        """Moving whole groups is moving their means, whatever their sizes.

        The means are unweighted, so that what is balanced within the groups stays constant.
        """
        weights = self.sample_weight
        x, y, given = (
            block and _derived(block, group_means(block.values, groups))
            for block in self.tables.values()
        )
        manner = f" of {groups.max() + 1} groups' means"
        weights = None if weights is None else group_means(weights[:, None], groups)[:, 0]
        return PermutationDesign(x, y, given, "free", manner=manner, sample_weight=weights)

    def in_time(self, dependence: Dependence, by_term: bool) -> PermutationDesign:
        """Of the innovations, so that a trend, a season or a long memory is no evidence."""
        values = {name: block.values for name, block in self.tables.items() if block is not None}
        if any(map(np.iscomplexobj, values.values())):
            raise ValueError("test takes real tables, but got complex ones.")
        time, member, scheme, panel = dependence.time, dependence.member, self.scheme, None
        assert time is not None
        manner, moves_members = " of the innovations", False
        if member is not None:
            if len(time) == dependence.n_times:  # No two members share a time.
                order, depth = dependence.in_sequence()
                time = depth[np.argsort(order)]
            if time.max() + 1 < FEW_TIMES:
                scheme, moves_members = (
                    "free",
                    _moves_members(dependence._replace(time=time), values["x"]),
                )
            panel = Panel.of(member, time, moves_members)
            manner = (
                f" of {member.max() + 1} whole series" if moves_members else f"{manner}, in step"
            )
        elif (np.diff(time) < 0).any():
            panel = Panel.of(dependence.series, time, False)
        if moves_members:  # Whole members keep their memory, and share the times' means.
            found = {k: v - group_means(v, member)[member] for k, v in values.items()}  # type: ignore[arg-type]
            found["calendar"] = np.eye(time.max() + 1)[time]
        else:
            values |= {name: _beyond_calendar(name, values[name], dependence) for name in "xy"}
            found = innovations(values, dependence, ["given", *["x"] * by_term])
        known = found["calendar"]
        given = self.x.of_numbers(known).beside(self.given and _derived(self.given, found["given"]))
        x, y = _derived(self.x, found["x"]), _derived(self.y, found["y"])
        return PermutationDesign(x, y, given, scheme, None, panel, manner, self.sample_weight)

    def without_calendar(self, dependence: Dependence) -> PermutationDesign:
        """Less the trends and cycles, if both blocks have more of them than noise would."""
        known = calendar(dependence)
        left = {k: residuals(block.values, [known]) for k, block in self.tables.items() if block}
        chance = 3 * (known.shape[1] + 2) / len(known)
        for name in "xy":
            before = self.tables[name].values.var(0)
            if not (before - left[name].var(0) > chance * before).any():
                return self
        changed: Any = {name: _derived(self.tables[name], each) for name, each in left.items()}
        return dataclasses.replace(self, **changed, manner=", less trends and cycles")

    def exchangeability(self, moved: LabelledBlock) -> Exchangeability:
        """Rows that are equal in the `moved` table are interchangeable."""
        kinds, rows = None, len(self.x.values)
        if self.panel is None and rows <= MOST_KINDS:
            equal = np.hstack([block.values.real for block in (moved, self.given) if block])
            kinds = numbered(equal) if len(np.unique(equal[:, 0])) < rows else None
        return Exchangeability(self.scheme, self.strata, self.panel, kinds)

    def words(self, result: Any, options: dict[str, Any]) -> str:
        """What a result was compared with."""
        count = result.null.shape[-1]
        is_complete = count < options["n_permutations"] and "permutations" not in options
        return f"{f'all {count + 1}' if is_complete else count} {NOUNS[self.scheme]}{self.manner}"


def _moves_members(dependence: Dependence, x: np.ndarray) -> bool:
    """With too few times to shift, whether to permute the members, and not the times."""
    assert dependence.time is not None
    members, times = dependence.series.max() + 1, dependence.n_times
    if times >= FEWEST_TIMES:
        return dependence.is_short_panel and not dependence.is_shared(x)
    if dependence.is_short_panel and (share_within(x, dependence.time) > EXACT).any():
        return True
    raise ValueError(
        f"The samples are {members} series of only {times} steps: too few times to move, and too "
        'few series that differ in x. If they are independent, pass scheme="free".'
    )


def _beyond_calendar(name: str, table: np.ndarray, dependence: Dependence) -> np.ndarray:
    """With zeros for a variable such as the date, in which only leap days would be left."""
    spread = table.std(0, dtype=float)
    kept = residuals(table * 1.0, [calendar(dependence)]).std(0) > CALENDAR_ONLY * spread
    if spread.any() and not kept.any():
        raise ValueError(
            f"{name} holds nothing beyond a trend and cycles, which are no evidence of a link. To "
            "test a trend, use jaxra.gls. If the samples are independent, pass times=False."
        )
    return table * kept


def _derived(block: LabelledBlock, values: np.ndarray) -> LabelledBlock:
    """An offset of the original size keeps its rounding error, by which rank is judged."""
    size = np.sqrt(np.mean(abs(block.values * 1.0) ** 2, axis=0, dtype=float))
    return block.holding(values - values.mean(0) + 2 * size)
