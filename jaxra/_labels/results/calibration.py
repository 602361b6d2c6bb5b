"""What a chemometrician reads from an analysis."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxra._extras import pd
from jaxra._inference import limits
from jaxra._labels.fitting.bare import BareStudy
from jaxra._labels.fitting.unseen import Unseen, inflation
from jaxra._labels.labelling import Axis, labelled
from jaxra._labels.reporting.prediction import Inputs, like_y, predict
from jaxra._labels.results.fields import LabelledFit
from jaxra._methods import bilinear
from jaxra._methods.bilinear import Bilinear, Factors


class PredictionInterval(NamedTuple):
    """The result of `Analysis.predict_interval`. Each is labelled as a prediction is."""

    lower: Any
    upper: Any


class CalibrationResults(LabelledFit):
    @property
    def intercept(self) -> Any:
        """For each response, the prediction where x and any conditions are zero.

        After `remove=` it is for data less their season and trend, which keep their means.
        """
        self._require_real("intercept")
        axis = self._block("y").layout.axis("variable")
        return self._label(self.fit.intercept, "intercept", axis, as_field=False, units=True)

    @property
    def loading_weights(self) -> Any:
        """W: unit vectors for x as it is deflated. `x_weights` are for x itself."""
        return self._over_variables(
            self._factors("loading_weights").weights, "x", "loading_weights"
        )

    @property
    def x_loadings(self) -> Any:
        """P, for which x as analysed is `x_scores` Pᵀ and a residual."""
        return self._over_variables(self._factors("x_loadings").x_loadings, "x", "loadings")

    @property
    def y_loadings(self) -> Any:
        """Q, for which y as analysed is `x_scores` Qᵀ and a residual."""
        return self._over_variables(self._factors("y_loadings").y_loadings, "y", "loadings")

    @property
    def x_scores(self) -> Any:
        """T: the fitted samples' latent variables at the scale of the `loading_weights`."""
        return self._by_sample(self._x_scores("x_scores"), "x")

    @property
    def y_scores(self) -> Any:
        """U: y's latent variables. In PLS2 each is of what x's earlier ones leave of y."""
        return self._by_sample(self._y_scores(), "y")

    def _y_scores(self) -> np.ndarray:
        scores, data = self._x_scores("y_scores"), self._study.data
        if data.distances is not None:
            raise ValueError("Distances have no variables to combine. See the sites in scores().")
        preprocessing = self._bilinear.predictor.y_preprocessing
        y = bilinear.as_analysed(preprocessing, data.responses.values, data.conditions)
        parts = self._factors("y_scores"), np.asarray(self.fit.y_weights), y, scores
        return bilinear.y_side(*parts, self._study.model.variant)[1]

    @property
    def vip(self) -> Any:
        """Each predictor's importance in PLS's projection. The squares have a mean of 1."""
        if self._study.model.alpha != 1:
            raise ValueError(f"vip is for PLS. For {self._study.title}, see x_patterns.")
        values = bilinear.importance(self._factors("vip").weights, np.asarray(self.fit.explained_y))
        return self._label(values, "vip", self._block("x").layout.axis("variable"), as_field=False)

    @property
    def rmse(self) -> Any:
        """Each response's held-out root-mean-square error, in its units, by number of components.

        After `n_components="cv"` it has all those that were tried. It is what they were chosen by,
        so for the error of the chosen model, see `held_out`.
        """
        values, layout = self._figure("rmse", "rmse")[1:], self._block("y").layout
        counts = Axis(pd.RangeIndex(1, len(values) + 1, name="component"), "component")
        found = labelled(
            values, (counts, layout.axis("variable")), "rmse", as_field=False, units=True
        )
        return layout.like_input(found) if layout.kind == "table" else found

    @property
    def held_out_predictions(self) -> Any:
        """Each sample's, from the fold that left it out."""
        unseen, data = self._unseen("held_out_predictions"), self._study.data
        rows, places = np.unique(unseen.rows, return_index=True)
        order = np.argsort(np.argsort(data.order)[rows])
        normals = data.normals(data.responses, data.x.labels[rows[order]])
        return like_y(
            data, unseen.predictions[places[order]] + normals, data.responses.labels[rows[order]]
        )

    @property
    def accuracy(self) -> pd.Series:
        """For classes: the share of held-out samples put in their own, by number of components."""
        self._classes("accuracy")
        return self._label(
            self._figure("accuracy", "accuracy"), "accuracy", self._components, as_field=False
        )

    @property
    def confusion(self) -> pd.DataFrame:
        """For classes: how many held-out samples of each, in the rows, were put in each."""
        classes, unseen = self._classes("confusion"), self._unseen("confusion")
        truth = self._study.data.responses.values[unseen.rows].astype(int)
        counts = truth.T @ np.eye(len(classes), dtype=int)[unseen.predictions.argmax(1)]
        return pd.DataFrame(counts, classes.rename("class"), classes.rename("predicted"))

    def memberships(self, x: Any = None, given: Any = None) -> pd.DataFrame:
        """For classes: the predicted indicator of each. They add up to 1, but may be negative."""
        self._classes("memberships")
        return predict(self._study, self.fit, x, given, None, as_classes=False)

    def predict_interval(
        self, x: Any = None, given: Any = None, *, confidence: float = 0.95
    ) -> PredictionInterval:
        """Limits for a new sample's y, from the held-out residuals. They widen with its T²."""
        data, user = self._study.data, "predict_interval"
        if data.classes is not None:
            raise ValueError("Classes have no intervals. See memberships and confusion.")
        squares = limits.limit_at(
            self._figure("residual_limits", user), limits.checked_confidence(confidence)
        )
        inputs = Inputs.read(self._study, x, given)
        t2, _ = self._bilinear.distances(inputs.x, inputs.given)
        reach = np.sqrt(squares * inflation(t2[:, None], data.n_samples))
        middle = np.asarray(self.fit.predict(inputs.x, inputs.given))
        ends = (middle - reach, middle + reach)
        return PredictionInterval(*(inputs.responses(data, end) for end in ends))

    def outliers(
        self, x: Any = None, given: Any = None, *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Hotelling's T² and the residual Q of new samples, or by default of the fitted ones.

        T² is a sample's squared distance from the mean within the components, and Q that from the
        components. The columns are `t2` and `q`, their limits `t2_limit` and `q_limit`, and the
        flags `beyond_t2` and `beyond_q`. A fit lies closer to its own samples, so the limits for
        new ones come from held-out samples.
        """
        self._require_real("outliers")
        self._study.require_components("outliers")
        confidence, inputs = (
            limits.checked_confidence(confidence),
            Inputs.read(self._study, x, given),
        )
        t2, q = self._bilinear.distances(inputs.x, inputs.given)
        if x is None:
            table = limits.box_limits(np.column_stack([t2, q]))
            if self._study.data.sample_weight is None:
                table[:, 0] = limits.hotelling_limits(int(self.fit.rank), len(t2))
        else:
            table = self._figure("distance_limits", "outliers")
        t2_limit, q_limit = limits.limit_at(table, confidence)
        columns = {"t2": t2, "t2_limit": t2_limit, "q": q, "q_limit": q_limit}
        columns |= {"beyond_t2": t2 > t2_limit, "beyond_q": q > q_limit}
        return pd.DataFrame(columns, inputs.labels).iloc[inputs.order]

    @functools.cached_property
    def _bilinear(self) -> Bilinear:
        return Bilinear.of(self.fit)

    def _unseen(self, user: str) -> Unseen:
        """Kept, since it keeps what it works out."""
        return vars(self).setdefault("_folds", Unseen.of(self._study, user))

    def _figure(self, name: str, user: str) -> np.ndarray:
        """One of those that a file keeps in place of the samples."""
        if isinstance(self._study, BareStudy) and name in self._study.digest.figures:
            return self._study.digest.figures[name]
        return getattr(self._unseen(user), name)

    def _factors(self, user: str) -> Factors:
        self._require_real(user)
        self._study.require_components(user)
        return self._bilinear.factors(deflates=self._study.model.variant != "svd")

    def _x_scores(self, user: str) -> np.ndarray:
        spreads, data = self._factors(user).spreads, self._study.data
        data.require_samples(user)
        return np.asarray(self.fit.transform(data.x.values, data.conditions)) * spreads

    def _by_sample(self, values: np.ndarray, which: str, as_field: bool = False) -> Any:
        block, order = self._block(which), self._study.data.order
        axes = block.layout.sample_axis(block.labels[order]), self._components
        return labelled(
            values[order],
            axes,
            f"{which}_scores",
            as_field=as_field or block.layout.kind == "field",
        )

    def _classes(self, user: str) -> pd.Index:
        if (classes := self._study.data.classes) is None:
            raise ValueError(
                f"{user} is for classes, but y is numbers. If they stand for classes, pass "
                'y.astype("category").'
            )
        return classes
