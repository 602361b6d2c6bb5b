"""The way in for pandas and xarray."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import blocks_to_scale
from jaxra._inference.validation.folds import Splitter
from jaxra._labels.analysis import Analysis
from jaxra._labels.fitting import structure
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.fitting.folds import count_of, splits
from jaxra._labels.fitting.kinds import study_of
from jaxra._labels.fitting.model import (
    ESTIMATORS,
    Estimator,
    Model,
    options_of,
    split_options,
)
from jaxra._labels.fitting.rowwise import RowStudy
from jaxra._labels.fitting.study import Study
from jaxra._labels.reading import habits
from jaxra._labels.reading.data import Data
from jaxra._labels.reading.distances import PRECOMPUTED
from jaxra._labels.reading.inputs import as_profiles, read
from jaxra._labels.reading.seasons import Calendar, checked_parts
from jaxra._methods.catalogue import METHODS
from jaxra._methods.pca import pca


def analyze(
    x: Any,
    y: Any = None,
    method: str | None = None,
    n_components: int | Literal["cv"] | None = None,
    *,
    given: Any = None,
    formula: str | None = None,
    transform: Literal["hellinger", "chord", "log1p", "presence"] | None = None,
    distance: Any = None,
    standardize: bool | Literal["x", "y"] = False,
    weights: Any = None,
    sample_weight: Any = None,
    remove: Literal["season", "trend"] | Sequence[str] | None = None,
    x_rank: int | Sequence[int] | None = None,
    y_rank: int | None = None,
    lag: int = 0,
    by_frequency: bool | Literal["welch", "multitaper", "model"] = False,
    rows: Literal["same", "common"] = "same",
    missing: Literal["raise", "drop", "drop_cells"] = "raise",
    dim: Hashable | list[Hashable] | None = None,
    times: bool | None = None,
    folds: int | Splitter | None = None,
    gap: int = 0,
    groups: Any = None,
    shuffle: Array | int | None = None,
    **options: Any,
) -> Analysis:
    """Fit a method to labelled data, and label the results. Samples are matched by label.

    Parameters
    ----------
    x, y
        Predictors and responses: each a DataFrame, Series, DataArray or Dataset. Text, categorical
        and boolean columns of x become contrasts. One column of text or categories as y is classes,
        as in PLS-DA. The kinds of PCA, and plain correspondence analysis, need no y.
    method, options
        "rda", "pls", "crpls", "cca", "regression", "neural_rda", "pca", "sparse_pca", "varimax"
        or "rotated_mca", and that function's own options.
        For "crpls", `alpha="cv"` tunes the relative α.
        "correspondence" is vegan's `cca`.
    n_components
        By default 3, or as many as there can be. "cv" takes the fewest whose held-out error is
        within one standard error of the least.
    given
        Conditions to regress out: more labelled data, or x's columns by name or in a formula.
    formula
        Which of x's columns to use, and their interactions, as in "A1 + Use*Manure".
    transform
        Applied to each row of y, or of x if there is no y.
    distance
        For distance-based "rda": a name of SciPy's, such as "braycurtis", or a square DataFrame,
        with which y may be None. "precomputed" says that y is that DataFrame.
    standardize
        Which blocks to scale to unit variance, before any weights.
    weights
        Each variable is multiplied by its own. "coslat" is √cos(latitude). A dict with the keys
        "x" and "y" gives each block its own.
    sample_weight
        How many times each sample counts in the fit: a column of x, a Series, or an array in x's
        order. Folds, tests and the bootstrap still take it as one sample.
    remove
        "season", "trend" or a list of both, to analyse anomalies. Each fold learns its own. New
        data get the fitted ones, and predictions have them put back.
    x_rank, y_rank
        How many principal components of each block to keep. `alpha="cv"` searches a list for x.
    lag
        By how many steps x, and any conditions, lead y. It is not for a fit by frequency. If y
        is another season of each year, 1 is the next.
    by_frequency
        Fit at each frequency of this estimator, whose options may follow. True is "welch".
        "model" is the spectrum of `StateSpace.fit`, which suits short records. It takes `order`
        and any `frequencies`, and `x_rank` and `y_rank` are those of that fit.
    rows
        "common" uses the samples that all inputs have. Otherwise labels that differ are an error.
    missing
        "drop" leaves out the samples that lack a value. "drop_cells" first leaves out a field's
        cells that have gaps. Otherwise they are an error.
    dim
        The dimension of a field's samples. By default it is the one that holds times. A list, such
        as ["member", "time"], is for ensembles and trials.
    times
        Whether the samples are a series, which decides the folds, the tests and the bootstrap. By
        default they are if their labels say so, or if both blocks are serially dependent.
    folds, gap, groups, shuffle
        For held-out skill and tuning, as in `cross_validate`. By default times are held out in five
        runs, and other samples one at a time or, if there are over 50, in five random folds.
        `groups` is a column or an index level of x, or a Series. It is for tests too.
    """
    if isinstance(y, str):
        raise ValueError(f"y={y!r} is not data. With no y, pass the method as method={y!r}.")
    if method == "gls":
        raise ValueError("GLS has no components to label. Pass arrays to jaxra.gls.")
    habits.require_known("method", method, tuple(METHODS))
    checks.option("by_frequency", by_frequency, (False, True, *ESTIMATORS))
    assert method is not None
    estimator = by_frequency if isinstance(by_frequency, str) else "welch" if by_frequency else None
    own, spectral = split_options(copy.deepcopy(options), method, estimator, options_of(analyze))

    if estimator is not None and lag:
        raise ValueError(
            "By frequency, a lag only turns the phase, and the fit would be no forecast. Leave it "
            "out and read the delay from the result's phase, or for a forecast fit in time."
        )
    by_cv, kind = isinstance(n_components, str), METHODS[method]
    if distance is not None and method != "rda":
        raise ValueError(f'distance is for method="rda", and not {method!r}.')
    if isinstance(distance, str) and distance == PRECOMPUTED and y is not None:
        y, distance = None, y
    of_rows = {
        "sample_weight": sample_weight is not None,
        "distance": distance is not None,
        'n_components="cv"': by_cv,
        'method="correspondence"': kind.of_profiles,
    }
    if estimator is not None and any(of_rows.values()):
        raise ValueError(f"{max(of_rows, key=of_rows.__getitem__)} is not for a fit by frequency.")
    shuffle = None if shuffle is False else checks.seeded(shuffle, "shuffle")
    is_plain = estimator is None and not gap and groups is None and shuffle is None
    may_stream = is_plain and not hasattr(folds, "split") and not any(of_rows.values())
    removed = checked_parts(remove)
    may_stream = may_stream and not removed and missing != "drop_cells"
    if isinstance(dim, list | tuple):
        dim, may_stream = (dim[0], may_stream) if len(dim) == 1 else (tuple(dim), False)
    data = read(
        x,
        y,
        given,
        groups,
        formula=formula,
        transform=transform,
        weights=weights,
        sample_weight=sample_weight,
        distance=distance,
        lag=lag,
        dim=dim,
        times=times,
        rows=rows,
        missing=missing,
        streamed_folds=count_of(folds) if may_stream else None,
    )
    if distance is not None or kind.of_profiles:
        _require_own_metric(data, standardize, y_rank)
    if removed:
        if distance is not None or kind.of_profiles or data.classes is not None:
            raise ValueError(
                "remove is for measured values, and not for classes, distances or correspondence "
                "analysis. Pass the season or the time among the conditions, as given=."
            )
        if times is False:
            raise ValueError("remove takes the samples for times, but times=False. Leave one out.")
        data = data.less_calendar(Calendar.of(data.x.labels, removed, data.counts))
        data = dataclasses.replace(data, are_times=True)
    data = as_profiles(data) if kind.of_profiles else data
    if groups is None and estimator is None and not data.are_times:
        data = dataclasses.replace(data, groups=structure.replicates(data))
    if times is None and not data.are_times and structure.are_serial(data):
        data = dataclasses.replace(data, are_times=True)
    model = Model.checked(
        data, method, n_components, own, copy.deepcopy((x_rank, y_rank)), standardize
    )
    if estimator is None:
        study = study_of(data, model)
        if data.groups is not None and data.are_times and data.y is not None:
            structure.require_own_responses(data, study.dependence)
        is_costly = model.is_costly or by_cv
        if not data.fold_scatters and (is_costly or folds is not None or not is_plain):
            found = splits(data, study.dependence, folds, gap, shuffle, is_costly)
            study = dataclasses.replace(study, chosen_splits=found)
        if by_cv:
            assert isinstance(study, RowStudy)
            study = study.choose_components()
    elif data.classes is not None:
        raise ValueError("y is classes, which have no spectrum. Fit in time.")
    elif gap or groups is not None or shuffle is not None:
        raise ValueError(
            "By frequency the folds are runs of segments, with no gap, groups or shuffle."
        )
    else:
        count = None if folds is None else count_of(folds)
        data = dataclasses.replace(data, are_times=True)
        study = study_of(data, model, Estimator.checked(estimator, data, spectral), n_folds=count)
        if isinstance(study, AutoregressiveStudy):
            study.require_stationary()

    if model.has_free_alpha and isinstance(own["alpha"], str):
        checks.option("alpha", own["alpha"], ("cv",))
        if not own.get("relative", True):
            raise ValueError('alpha="cv" tunes the relative α. Leave out relative=False.')
        study = study.tune()
    moments = study.moments
    fit = study.fit()
    if fit.batch_shape != moments.batch_shape:
        raise ValueError(f"The options {list(own)} make a batch of fits. Pass one value for each.")
    _require_meaning(study, fit)
    # What only some methods report, such as sparse PCA's penalties, has no labels to take.
    if type(fit) is not Fit:
        fit = Fit(**{field.name: getattr(fit, field.name) for field in dataclasses.fields(Fit)})
    frequencies = None if estimator is None else np.asarray(moments.frequencies)
    if (trained := study.model.trained()) is not study.model:
        study = dataclasses.replace(study, model=trained)
    return Analysis(fit, study, frequencies)


def _require_own_metric(data: Data, standardize: Any, y_rank: Any) -> None:
    """A distance, or the χ² of correspondence analysis, already says how to scale the species."""
    user = "Correspondence analysis" if data.distances is None else "distance"
    is_scaled = "xy"[data.y is not None] in blocks_to_scale(standardize, data.y is not None)
    if is_scaled or data.responses.weights is not None or y_rank is not None:
        raise ValueError(
            f"{user} has its own measure of the species, so they take no standardize, weights or "
            'y_rank. To scale the predictors alone, pass standardize="x".'
        )


def _require_meaning(study: Study, fit: Fit) -> None:
    """Refuse a fit that would come out the same for any noise."""
    data, model, moments = study.data, study.model, study.moments
    inverts_y = "y" in model.kind.inverts
    if data.y is None or (study.estimator is None and not inverts_y):
        return
    if isinstance(study, AutoregressiveStudy):  # Its fit has refused too few times.
        return
    if study.estimator is None and sum(data.widths.values()) < data.n_samples:
        return
    used = np.asarray(fit.x_rank if model.alpha == 0 or model.kind.inverts else fit.rank)
    if inverts_y:
        y = moments.truncated(y_rank=model.y_rank).y
        used = used + np.asarray(pca(Moments(y, None), 1).x_rank)  # type: ignore[arg-type]
    if study.estimator is not None:
        if (used >= (dof := np.asarray(moments.dof)) - 0.5).any():
            raise ValueError(
                f"The spectrum is worth {dof.min():.1f} independent segments, so a fit of "
                f"{used.max()} directions would explain any noise. Use a shorter segment_length, "
                "bands=, fewer components, or a lower x_rank."
            )
    elif used > (room := data.degrees_of_freedom):
        raise ValueError(
            f"x and y have {used} directions between them, in samples that have room for {room}. "
            "So canonical correlations of 1 follow for any data, with arbitrary axes. Keep the "
            'leading components with x_rank= and y_rank=, or use method="pls".'
        )
