"""What an ecologist reads from an analysis."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import jax
import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._core.observations import Observations
from jaxra._extras import pd
from jaxra._inference.regression import inflation_of
from jaxra._labels.reporting import fractions, ordination, selection
from jaxra._labels.reporting.inertia import Inertia, adjusted_r_squared
from jaxra._labels.results.fields import LabelledFit


class EcologyResults(LabelledFit):
    @property
    def inertia(self) -> pd.Series:
        """y's total variance, and its conditional, constrained and residual parts.

        For RDA, the constrained part is that of all its axes, however few were fitted.
        """
        self._require_real("inertia")
        return pd.Series(Inertia.of(self._study, self.fit)._asdict(), name="inertia")

    @property
    def adjusted_r_squared(self) -> float:
        """R² with all of x, less what chance would explain if the samples are independent."""
        return adjusted_r_squared(selection.require_terms(self._study, "adjusted_r_squared"))

    @property
    def explained_by_response(self) -> Any:
        """The share of each response's own variance that the first 1, 2, … components explain."""
        moments, count = self._study.moments, self.fit.eigenvalues.shape[-1]
        squares = np.cumsum(abs(np.asarray(self.fit._loadings)) ** 2, axis=-1)
        # Regression's loadings go on past its components, and a table of low rank has fewer.
        places = np.append(np.arange(count - 1), squares.shape[-1]).clip(max=squares.shape[-1] - 1)
        variance = np.asarray((moments.y or moments.x).variance)[..., None]
        shares = squares[..., places] / np.where(variance > 0, variance, np.inf)
        return self._over_variables(shares, "y", "explained")

    @property
    def aliased(self) -> list[Hashable]:
        """A table's predictors that are constant, or follow from conditions and earlier ones."""
        return self._study.data.aliased()

    @property
    def vif(self) -> pd.Series:
        """The variance inflation factor of each condition and predictor. Aliased ones have ∞."""
        data = self._study.data
        data.require_samples("vif")
        blocks = [block for block in (data.given, data.x) if block is not None]
        if any(block.layout.kind == "field" for block in blocks):
            raise ValueError(
                "vif is for tables. A field's neighbouring cells are always collinear."
            )
        tables = Observations.checked(data.x, None, data.given, sample_weight=data.sample_weight)
        names = [name for block in blocks for name in block.layout.names(np.arange(block.width))]
        return pd.Series(
            np.array(inflation_of(tables)), pd.Index(names, tupleize_cols=False), name="vif"
        )

    def scores(
        self, scaling: Literal[1, 2, 3] = 2, n_axes: int | None = None
    ) -> ordination.Ordination:
        """The scores of an ordination diagram, in vegan's scalings.

        Parameters
        ----------
        scaling
            1 keeps the distances among sites, 2 the covariances among species, and 3 is between.
        n_axes
            By default the fit's components. After all of RDA's axes, or another method's fitted
            ones, come principal components of the residuals.
        """
        return ordination.ordinate(self._study, self.fit, scaling, n_axes)

    def forward_select(
        self,
        *,
        key: Array | int = 0,
        n_permutations: int = 999,
        level: float = 0.05,
        bounded: bool = True,
    ) -> selection.Selection:
        """Choose among x's terms, with the steps of vegan's `ordiR2step`.

        All the terms together are tested first, and unless they pass, none is chosen. Each step
        then adds the term that raises the adjusted R² most. An interaction waits for its main
        effects. For groups and times, each step has the partial test that `test` would make.

        Parameters
        ----------
        level
            Stop at a term whose p-value is above this.
        bounded
            Stop at one that would take the adjusted R² above that of all the terms.
        """
        study = selection.require_terms(self._study, "forward_select")
        if study.selector is not None or study.offered_components:
            raise ValueError('Select from a plain fit, before any selection or n_components="cv".')
        checks.option("bounded", bounded, (True, False))
        level = checks.scalar("level", checks.fraction("level", level))
        count = checks.count("n_permutations", n_permutations)
        if level * (count + 1) < 1:
            raise ValueError(f"n_permutations={count} cannot give p ≤ {level}. Ask for more.")
        rule = selection.ForwardRule(
            study, key if isinstance(key, int) else _words(key), count, float(level), bool(bounded)
        )
        return selection.select(rule, lambda chosen: type(self)(chosen.fit(), chosen, None))

    def partition(self, sets: Mapping[Hashable, Any]) -> fractions.Fractions:
        """Split y's variance among two to four sets of x's terms, as vegan's `varpart` does.

        Parameters
        ----------
        sets
            Each name has a term, a list of them, or a formula. Other terms are left out.
        """
        study = selection.require_terms(self._study, "partition")
        return fractions.fractions(study, sets)


def _words(key: Any) -> np.ndarray:
    """A key in the form that a file can hold."""
    return np.array(jax.random.key_data(checks.random_key(checks.seeded(key))))
