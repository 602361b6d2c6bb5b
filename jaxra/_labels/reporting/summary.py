"""What was fitted, and how far to trust it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np

from jaxra._core import checks
from jaxra._core.block import Block
from jaxra._core.fit import Fit
from jaxra._extras import pd
from jaxra._inference.validation.segments import band_power, chance_share
from jaxra._labels.fitting import structure
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.fitting.bare import BareStudy
from jaxra._labels.fitting.contiguous import SpectralStudy
from jaxra._labels.fitting.study import Study
from jaxra._labels.fitting.unseen import Unseen
from jaxra._labels.names import quoted, some
from jaxra._labels.reading.data import Data, LabelledBlock
from jaxra._labels.reporting import adequacy
from jaxra._labels.reporting.inertia import Inertia, adjusted_r_squared, regresses
from jaxra._labels.reporting.report import Report
from jaxra._sources import stationarity

MOST_ROWS = 8  # By frequency, more than this are pooled into octaves.
CROWDED = 0.75  # of the degrees of freedom
BARE = (
    "without its training data. It takes new samples, but has no test, bootstrap, validation, "
    "ordination scores, inertia or selection, nor results for the fitted samples"
)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary(Report):
    """The result of `Analysis.summary`, for printing or for a notebook.

    Attributes
    ----------
    title, facts
        What was fitted, in words.
    table
        A DataFrame with `explained_y` and `held_out` for each number of components, or by frequency
        for each band.
    """


def headline(study: Study) -> str:
    data = study.data
    title = study.title + " by frequency" * (study.estimator is not None)
    if data.y is None:
        return f"{title} of {_count(data.x, 'variable')}"
    responses = _count(data.y, "response")
    if data.classes is not None:
        responses = f"{len(data.classes)} classes"
    elif data.distances is not None and not data.distances.has_species:
        responses = "a table of distances"
    return f"{title} of {responses} on {_count(data.x, 'predictor')}"


def summarize(study: Study, fit: Fit) -> Summary:
    fit = jax.device_get(fit)
    if isinstance(study, BareStudy):
        digest = study.digest
        table = _by_component(study, fit, digest.held_out, digest.figures.get("accuracy"))
        return Summary(headline(study), digest.facts | {"Saved": BARE}, table)
    facts, accuracy = dict(_facts(study, fit)), None
    try:
        held_out = study.held_out
        facts["Held out"] = study.described_folds() + nesting(study)
        if study.data.classes is not None:
            accuracy = Unseen.of(study, "accuracy").accuracy
            commonest = np.average(study.data.responses.values, 0, study.data.counts).max()
            facts["Commonest class"] = f"alone has an accuracy of {commonest:.4f}"
        if (baseline := study.baseline()) is not None:
            means = ", with the members' means" * (study.dependence.member is not None)
            facts["Trend and season"] = f"alone predict {baseline:.4f}{means}"
    except ValueError as error:  # The fit stands, even if there is too little data to check it.
        held_out = np.full(fit.batch_shape or fit.eigenvalues.shape, np.nan)
        facts["Held out"] = f"none. {error}"
    if isinstance(study, SpectralStudy):
        return Summary(headline(study), facts, _by_band(study, fit, held_out))
    return Summary(headline(study), facts, _by_component(study, fit, held_out, accuracy))


def first_pair(data: Data) -> str:
    """Which season goes with which rests on their stamps, whose meaning only the user knows."""
    return f"x at {quoted(data.x.labels[0])}, and y at {quoted(data.responses.labels[0])}"


def nesting(study: Study) -> str:
    if study.tuned:
        return ", with α tuned again without each"
    chosen = "terms" if study.selector else "components" if study.offered_components else None
    return f", with the {chosen} chosen again without each" if chosen else ""


def _count(block: LabelledBlock, noun: str) -> str:
    return f"{block.width} {block.layout.noun(noun)}{'s' * (block.width > 1)}"


def _facts(study: Study, fit: Fit) -> Iterator[tuple[str, str]]:
    data, model = study.data, study.model
    left_out = f" ({data.left_out} left out)" * bool(data.left_out)
    yield "Samples", _samples(study) + left_out
    if data.sample_weight is not None:
        yield "Sample weights", f"{data.sample_weight.min():.3g} to {data.sample_weight.max():.3g}"
    if data.distances is not None:
        eigenvalues = data.distances.embedding.eigenvalues
        negative = -eigenvalues.clip(max=0).sum() / (eigenvalues.sum() or 1)
        note = f", whose negative eigenvalues take off {negative:.1%} of the total" * bool(negative)
        yield "Distance", data.distances.name + note
    if study.selector is not None:
        offered = study.selector.candidates.data.x.layout.terms.nunique()
        yield (
            "Selected",
            f"{some(data.x.layout.terms.unique())}, of {offered} terms. That flatters R²",
        )
    if data.lag:
        note = ", which by frequency only turns the phase" * (study.estimator is not None)
        yield "Lag", f"x {'leads' if data.lag > 0 else 'follows'} y by {abs(data.lag)}{note}"
        if data.step and data.step.offset:
            yield "First pair", first_pair(data)
    if data.calendar is not None:
        yield "Removed", f"the {' and the '.join(data.calendar.parts)}. Shares are of the anomalies"
    if (given := data.given) is not None:
        is_table = given.layout.kind == "table"
        yield "Given", some(given.layout.terms.unique()) if is_table else _count(given, "variable")
    for name, block in [("x", data.x), ("y", data.y)]:
        if block is not None:
            steps = [block.transform, name in model.standardize and "standardised"]
            if done := list(filter(None, [*steps, block.weights is not None and "weighted"])):
                yield name, ", ".join(map(str, done))
    if model.has_free_alpha:
        how = ", relative" * model.relative + ", chosen by cross-validation" * study.tuned
        yield "α", f"{model.alpha:.4g}{how}"
    if isinstance(study, AutoregressiveStudy):
        yield from _autoregression(study)
    elif study.estimator is not None:
        dof = np.median(np.asarray(study.moments.dof))
        segments = study.moments.estimation.segments  # type: ignore[union-attr]
        count = len(segments.starts)
        unused = max((length - segments.length) % segments.step for length in segments.trials)
        made = f"{study.estimator.name}, {count} segment{'s' * (count > 1)} of {segments.length}"
        rest = f". The last {unused} samples are not used" * bool(unused)
        yield "Spectrum", f"{made}, worth {dof:.1f} independent ones{rest}"

    low, high = np.min(fit.x_rank), np.max(fit.x_rank)
    rank = f"{low}" if low == high else f"{low} to {high}"
    yield "Rank of x used", f"{rank} of {data.x.width}" + ", truncated" * (model.x_rank is not None)
    axes = min(high, model.y_rank or data.n_dimensions)
    if study.offered_components:
        rule = f"of up to {study.offered_components}, by the one-standard-error rule"
        note = ". None is clearly better than y's mean" * (not model.n_components)
        yield "Components", f"{model.n_components} {rule}{note}"
    elif model.alpha == 0 and model.n_components < axes:
        yield "Components", f"{model.n_components} of up to {axes}"
    if model.y_rank is not None:
        yield "Rank of y used", f"at most {model.y_rank} of {data.responses.width}"
    if not np.all(fit.converged):
        yield "Converged", "no"
    for name, block in [("x", data.x), ("y", data.y)]:
        if block is not None and (constant := _constant(block, getattr(study.moments, name))):
            yield f"Constant in {name}", constant
    # In a wide table, nearly every column is a combination of the others.
    is_tall = data.x.width + (given.width if given else 0) < len(data.order) - 1
    is_closed = model.kind.of_profiles and data.y is None  # Shares always add up to 1.
    if is_tall and not is_closed and (low < data.x.width) and (aliased := data.aliased()):
        yield "Aliased", some(aliased)
    if regresses(study) and study.estimator is None:
        yield from _regression(study, fit, int(high))


def _autoregression(study: AutoregressiveStudy) -> Iterator[tuple[str, str]]:
    assert study.estimator is not None
    refit, is_chosen = study.refit, study.estimator.options.get("order") is None
    how = ", chosen from the data" * is_chosen
    yield "Spectrum", f"of an autoregression of order {refit.autoregression.order}{how}"
    parts = np.split(refit.z, [refit.n_y], axis=1)
    for name, reduction, z in zip("yx", refit.autoregression.reductions, parts, strict=True):
        if reduction is not None:
            kept, rest = z.var(0, ddof=1).sum(), reduction.left_out @ study.multipliers[name] ** 2
            share = kept / (kept + rest or 1)
            note = f". {name}_rank= keeps more" * (getattr(study.model, f"{name}_rank") is None)
            yield (
                f"Modelled of {name}",
                f"{z.shape[1]} components, with {share:.0%} of its variance{note}",
            )
    for doubt in stationarity.doubts(*refit[:3]).values():
        yield "Caution", f"the series may not be stationary: {doubt}"
    yield "Residuals", adequacy.check(study, checks.seeded(0)).verdict


def _regression(study: Study, fit: Fit, rank: int) -> Iterator[tuple[str, str]]:
    """What all of x's directions explain, and how much of that is bound to be chance."""
    data, model = study.data, study.model
    inertia, room = Inertia.of(study, fit), data.degrees_of_freedom
    yield "R²", f"{inertia.constrained / (inertia.total or 1):.4f}, with all of x"
    if rank < room and not (data.are_times or model.x_rank or model.y_rank or data.fold_scatters):
        yield "Adjusted R²", f"{adjusted_r_squared(study):.4f}, with all of x"
    if rank >= CROWDED * room:
        yield (
            "Caution",
            f"x has {rank} directions for {data.n_samples} samples, so it would explain "
            f"{min(1, rank / room):.0%} of any noise. The predictors come first, where vegan has "
            "the responses. If x is right, use x_rank= or PLS",
        )


def _samples(study: Study) -> str:
    data, labels = study.data, study.data.x.labels
    groups = "" if data.groups is None else f"in {data.groups.max() + 1} groups"
    if not data.are_times:
        if groups and np.array_equal(data.groups, structure.replicates(data)):  # type: ignore[arg-type]
            groups += ", each with one y and nearly one x"
        return f"{data.n_samples} {groups or 'independent'}"
    time, member = study.dependence.time, study.dependence.member
    assert time is not None
    span = f"{quoted(labels[time.argmin()])} to {quoted(labels[time.argmax()])}"
    if member is None:
        found = f"{data.n_samples} times, {span}" + f", {groups}" * bool(groups)
    else:
        found = f"{data.n_samples}, from {member.max() + 1} series at {time.max() + 1} times"
    if structure.is_inferred_series(data):
        remedy = "if they are no series, pass times=False, and any replicates as groups="
        return f"{found}. Both blocks are serially dependent; {remedy}"
    return found


def _constant(block: LabelledBlock, moments: Block) -> str:
    """The variables that count for nothing, as they vary by no more than their rounding error."""
    places = np.flatnonzero(~np.asarray(moments.variance).reshape(-1, block.width).any(0))
    return some(block.layout.names(places))


def _by_component(
    study: Study, fit: Fit, held_out: np.ndarray, accuracy: np.ndarray | None
) -> pd.DataFrame:
    has_y = study.data.y is not None
    explained = {"explained_y": fit.explained_y} if has_y else {"explained_x": fit.explained_x}
    columns = {"eigenvalue": fit.eigenvalues, **explained, "held_out": held_out}
    if accuracy is not None:
        columns["held_out_accuracy"] = accuracy
    if has_y:
        columns |= {"explained_x": fit.explained_x, "correlation": fit.correlations}
    index = pd.RangeIndex(1, len(held_out) + 1, name="component")
    return pd.DataFrame({name: np.asarray(each) for name, each in columns.items()}, index)


def _by_band(study: SpectralStudy, fit: Fit, held_out: np.ndarray) -> pd.DataFrame:
    """With all the components. Each band is weighted by its power."""
    assert study.estimator is not None
    spectrum, frequencies = study.fitted_moments, np.asarray(study.moments.frequencies)
    columns = {"explained_y": np.asarray(fit.explained_y)[:, -1], "held_out": held_out}
    if study.model.alpha == 0 and spectrum.estimation:
        # It is regression's, and far above what PLS explains by chance.
        columns["chance_at_most"] = np.asarray(chance_share(spectrum))
    band = np.arange(len(frequencies))
    names = study.estimator.band_names
    if len(frequencies) > MOST_ROWS and not names:
        octaves = frequencies.max() / 2.0 ** np.arange(MOST_ROWS - 2, 0, -1)
        band = np.searchsorted(octaves, frequencies)
    bands = {_span(frequencies[band == k]): band == k for k in np.unique(band)}
    if names:
        bands = {f"{name} ({frequencies[k]:.4g})": band == k for k, name in enumerate(names)}
    bands["all"] = np.ones(len(band), bool)
    masks, power = np.array([*bands.values()]), np.asarray(band_power(spectrum))

    def pooled(name: str) -> np.ndarray:
        is_tested = name == "held_out" and np.isfinite(held_out).any()
        weights = masks * (study.tested_power() if is_tested else power)
        return weights @ columns[name] / np.where(weights.any(1), weights.sum(1), 1)

    values = np.column_stack([*map(pooled, columns)])
    return pd.DataFrame(
        values, pd.Index(bands, name=f"cycles per {study.estimator.unit}"), list(columns)
    )


def _span(frequencies: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{each:.4g}" for each in frequencies[[0, -1]]))
