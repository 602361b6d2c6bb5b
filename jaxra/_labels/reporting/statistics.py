"""Each method's statistic, tested on one design's tables."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations
from jaxra._engine import host_entry
from jaxra._extras import pd
from jaxra._inference.permutation.anova import f_test
from jaxra._inference.permutation.frequency import frequency_test
from jaxra._inference.permutation.pls import refitting_test
from jaxra._inference.validation.folds import splits_of_units
from jaxra._inference.validation.search import coarse_alphas
from jaxra._labels.fitting import folds
from jaxra._labels.fitting.contiguous import TUNING_STEPS, SpectralStudy
from jaxra._labels.fitting.study import Study
from jaxra._labels.reporting.designs import PermutationDesign
from jaxra._methods.components import most_components
from jaxra._methods.pca import pca

MOST_AXES = 10  # to test, unless more were fitted
MOST_RESPONSES = 32  # principal components of y, to which PLS is refitted
NARROW = 4  # rows for each predictor


class Outcome(NamedTuple):
    statistic: str
    against: str
    table: pd.DataFrame  # with a row for each test
    least: float  # p-value that is possible
    residual: dict[str, Any] | None = None
    is_still: Any = False  # For each test, whether no rearrangement changes a statistic above 0.


def _table(result: Any, names: str, index: Any) -> pd.DataFrame:
    columns = {name: np.array(getattr(result, name), ndmin=1) for name in names.split()}
    return pd.DataFrame(columns, index)


def by_frequency(
    study: Study, design: PermutationDesign, options: dict[str, Any]
) -> tuple[str, dict[str, str], pd.DataFrame]:
    model, estimator = study.model, study.estimator
    assert estimator is not None and isinstance(study, SpectralStudy)  # noqa: PT018
    # As in time, RDA's test is of all its components.
    is_regression = model.alpha == 0 and model.y_rank is None
    choice: dict[str, Any] = {"x_rank": model.x_rank} if is_regression else {"method": model.fit}
    if study.tuned:
        choice = {"method": study.retuned_fit}
    options = (
        options
        | estimator.arguments(study.data.x.labels, design.tables)
        | {"scheme": design.scheme}
    )
    result = frequency_test(estimator=estimator.function, **choice, **options)
    index = pd.Index(np.asarray(result.frequencies), name="frequency")
    table = _table(result, "statistic p_value adjusted_p_value", index)
    title = f"The share of power explained, against {design.words(result, options)}"
    facts = {"Anywhere in the band": f"p = {result.band_p_value:.3g}"}
    return title, facts, table


def by_refitting(study: Study, design: PermutationDesign, options: dict[str, Any]) -> Outcome:
    model = study.model
    x, y, given = design.tables.values()
    if np.iscomplexobj(x.values) or np.iscomplexobj(y.values):
        raise ValueError("test takes real tables, but got complex ones.")
    (rows, width), scale, weights = design.x.values.shape, 1.0, design.sample_weight
    if width > rows and "penalty" not in model.options:
        x, scale = principal(x, design, None), rows / width
    kept = model.y_rank or max(MOST_RESPONSES, 2 * model.n_components)
    responses = principal(y, design, kept)
    observations = Observations.checked(x, responses, given, sample_weight=weights)

    splits, ranks = study.splits, study.offered_ranks if study.tuned else model.x_rank
    # Narrow x cannot fit much noise, and its fitted share is the more sensitive.
    is_narrow = not study.tuned and NARROW * (model.x_rank or width) <= rows
    if is_narrow:
        splits = [(np.arange(rows), np.arange(rows))]
    elif splits is None or rows < study.data.n_samples or len(splits) > folds.USUAL:
        units = folds.by_content([design.x.values])
        splits = splits_of_units(min(folds.USUAL, rows), units, gap=0, shuffle=True)
    if study.tuned:
        moments = Moments(*host_entry(observations.blocks)())
        alphas = np.append(0, coarse_alphas(moments, True, TUNING_STEPS))
    else:
        alphas = np.array([model.alpha_among(scale)])
    widths = min(observations.tables["x"].shape[1], rows), responses.shape[1]
    most = most_components(*widths, model.variant)
    result = refitting_test(
        observations,
        alphas,
        splits,
        n_components=min(model.n_components, most),
        relative=model.relative,
        x_rank=None if ranks is None else np.minimum(ranks, observations.tables["x"].shape[1]),
        **model.continuum_options,
        exchange=design.exchangeability(y),
        **options,
    )
    name = (
        "The fitted share" if is_narrow else "The held-out share" + " at the best α" * study.tuned
    )
    name += f" of y's {kept} leading components" * (kept < min(y.values.shape))
    table = _table(result, "statistic p_value", ["model"])
    return Outcome(name, design.words(result, options), table, 1 / (1 + len(result.null)))


def of_variance(
    study: Study, fit: Fit | None, design: PermutationDesign, by: str, options: dict[str, Any]
) -> Outcome:
    """Each of these methods is RDA of some tables."""
    data, model = study.data, study.model
    options, tables, index = dict(options), design.tables, pd.Index(["model"])
    if model.kind.needs_y and model.x_rank is not None:
        options["x_rank"] = min(model.x_rank, design.x.width)
    if (inverts_y := "y" in model.kind.inverts) or model.y_rank is not None:
        tables["y"] = principal(design.y, design, model.y_rank, whiten=inverts_y)
    if by == "axis":
        assert fit is not None
        axes = min(int(fit.x_rank), model.y_rank or design.y.width, len(design.x.values))
        options.setdefault("n_components", max(1, min(axes, max(MOST_AXES, model.n_components))))
        index = pd.RangeIndex(1, options["n_components"] + 1, name="component")
    elif by != "model":
        options["terms"], index = pd.factorize(data.x.layout.terms)
    scaled, weights = options.pop("standardize", False), design.sample_weight
    observations = Observations.checked(**tables, standardize=scaled, sample_weight=weights)
    result = f_test(observations, design.exchangeability(design.x), by=by, **options)
    residual = {"df": int(result.residual_df), "variance": float(result.residual_variance)}
    table = _table(result, "df variance statistic p_value", index)
    if study.shift:
        _unshift(table, residual, _shift_of(study, design))
    null, found = np.atleast_2d(result.null), np.atleast_1d(result.statistic)[:, None]
    is_still = np.isclose(null, found, rtol=1e-6, atol=0).all(1) & (found[:, 0] > 0)
    return Outcome(
        "F", design.words(result, options), table, 1 / (1 + null.shape[1]), residual, is_still
    )


def _shift_of(study: Any, design: PermutationDesign) -> float:
    """The embedding's shift, in tables whose rows may be groups' means or innovations."""
    moments = Moments.from_data(design.y.values, sample_weight=design.sample_weight)
    return (
        np.asarray(moments.x.variance) @ (1 - study.embedding.genuine) / (len(design.y.values) - 1)
    )


def _unshift(table: pd.DataFrame, residual: dict[str, Any], shift: float) -> None:
    """The p-values stand: F with the shift is an increasing function of F without it."""
    variance, left = (
        table["variance"] - shift * table["df"],
        residual["variance"] - shift * residual["df"],
    )
    table["statistic"] *= (variance / table["variance"]).fillna(0) * residual["variance"] / left
    table["variance"], residual["variance"] = variance, left


def principal(
    table: Any, design: PermutationDesign, rank: int | None, whiten: bool = False
) -> np.ndarray:
    """The coordinates of its residual on the conditions, along the leading principal axes."""
    count, given = min(rank or table.width, *table.values.shape), design.tables["given"]
    fit = pca(Moments.from_data(table, given=given, sample_weight=design.sample_weight), count)
    scores = np.asarray(fit.transform(table, given))
    return scores if whiten else scores * np.sqrt(np.asarray(fit.eigenvalues))
