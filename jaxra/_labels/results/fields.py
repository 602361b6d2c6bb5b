"""A `Fit`'s fields, with labels."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._extras import pd
from jaxra._labels.fitting.study import Study
from jaxra._labels.labelling import Axis, labelled
from jaxra._labels.reading.data import LabelledBlock


def _by_component(name: str) -> Any:
    def get(self: LabelledFit) -> Any:
        return self._label(getattr(self.fit, name), name, self._components)

    return property(get)


def _by_fit(name: str) -> Any:
    return property(lambda self: self._label(getattr(self.fit, name), name))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LabelledFit:
    fit: Fit
    _study: Study
    _frequencies: np.ndarray | None

    eigenvalues = _by_component("eigenvalues")
    explained_x = _by_component("explained_x")
    explained_y = _by_component("explained_y")
    correlations = _by_component("correlations")
    rank = _by_fit("rank")
    x_rank = _by_fit("x_rank")
    stability_ratio = _by_fit("stability_ratio")
    converged = _by_fit("converged")
    x_weights = property(lambda self: self._by_variable("x", "weights"))
    y_weights = property(lambda self: self._by_variable("y", "weights"))
    x_patterns = property(lambda self: self._by_variable("x", "patterns"))
    y_patterns = property(lambda self: self._by_variable("y", "patterns"))
    coefficients = property(lambda self: self._by_pair("coefficients"))
    gain = property(lambda self: self._by_pair("gain"))
    phase = property(lambda self: self._by_pair("phase"))

    @property
    def frequencies(self) -> pd.Index | None:
        """In cycles per `time_unit`."""
        return None if self._frequencies is None else pd.Index(self._frequencies, name="frequency")

    @property
    def time_unit(self) -> str | None:
        """By frequency: "year", "day", "second", or "unit time" for labels that are numbers."""
        return None if self._study.estimator is None else self._study.estimator.unit

    @property
    def _components(self) -> Axis:
        count = self.fit.eigenvalues.shape[-1]
        return Axis(pd.RangeIndex(1, count + 1, name="component"), "component")

    def _block(self, which: str) -> LabelledBlock:
        checks.option("block", which, ("x", "y"))
        return self._study.data.x if which == "x" else self._study.data.responses

    def _label(self, values: Any, name: str, *axes: Axis, **options: Any) -> Any:
        if (estimator := self._study.estimator) is not None:
            units = f"cycles per {self.time_unit}"
            axes = Axis(self.frequencies, "frequency", units, bands=estimator.band_names), *axes
        return labelled(values, axes, name, **{"as_field": self._study.data.has_fields} | options)

    def _plain(self, which: str, kind: str) -> np.ndarray:
        """Weights, or patterns in the units that the class describes."""
        block = self._block(which)
        if kind == "patterns":
            return block.patterns(self.fit, which, np.asarray)
        return np.asarray(getattr(self.fit, f"{which}_{kind}"))

    def _by_variable(self, which: str, kind: str) -> Any:
        return self._over_variables(self._plain(which, kind), which, kind)

    def _over_variables(self, values: Any, which: str, kind: str, as_field: bool = False) -> Any:
        axes = self._block(which).layout.axis("variable"), self._components
        units: bool | str = kind == "patterns"
        if units and self._frequencies is not None:
            units = f"/ sqrt(cycles per {self.time_unit})"
        return self._label(values, f"{which}_{kind}", *axes, as_field=as_field, units=units)

    def _by_pair(self, name: str) -> Any:
        return self._over_pairs(getattr(self.fit, name), name)

    def _over_pairs(self, values: Any, name: str) -> Any:
        axes = (
            self._block("y").layout.axis("y_variable"),
            self._block("x").layout.axis("x_variable"),
        )
        return self._label(values, name, *axes)

    def _require_real(self, user: str) -> None:
        if np.iscomplexobj(self.fit.x_patterns):
            raise ValueError(f"{user} needs a real fit, so not one by frequency.")
