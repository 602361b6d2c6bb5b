"""Between an analysis and the document that `schema` describes. Only this knows both."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxra._core.fit import Fit
from jaxra._core.scatter import Scatter
from jaxra._core.tables import Preprocessing
from jaxra._labels.fitting.bare import FIGURES, BareStudy, Digest
from jaxra._labels.fitting.kinds import study_of
from jaxra._labels.fitting.model import ESTIMATORS, Estimator, Model
from jaxra._labels.fitting.study import Study
from jaxra._labels.reading.data import Data, LabelledBlock
from jaxra._labels.reading.design import Coding, Design
from jaxra._labels.reading.distances import Dissimilarities
from jaxra._labels.reading.field import Grid
from jaxra._labels.reading.seasons import Calendar
from jaxra._labels.reading.steps import Step
from jaxra._labels.reporting.selection import ForwardRule
from jaxra._labels.storing.schema import SCHEMA, VALUE, Labels, Maybe, Numbers
from jaxra._methods.catalogue import METHODS

RULES = ("key", "n_permutations", "level", "bounded")


class Parts(NamedTuple):
    """Those of an `Analysis`."""

    fit: Fit
    study: Study
    frequencies: np.ndarray | None


def map_values(function: Callable[[Any], Any], document: Any, kind: Any = SCHEMA) -> Any:
    """Encode or decode all that JSON has no type for."""
    if document is None or kind is VALUE or isinstance(kind, Numbers | Labels):
        return function(document)
    if isinstance(kind, Maybe):
        return map_values(function, document, kind.kind)
    if isinstance(kind, dict):
        return {name: map_values(function, document[name], each) for name, each in kind.items()}
    if isinstance(kind, list):
        return [map_values(function, each, kind[0]) for each in document]
    return kind(document)


def described(parts: Parts) -> dict[str, Any]:
    fit, study, frequencies = parts
    data, model, estimator = study.data, study.model, study.estimator
    return {
        "method": {
            "name": model.method,
            "n_components": model.n_components,
            "options": model.options,
            "x_rank": model.x_rank,
            "y_rank": model.y_rank,
            "standardized_blocks": model.standardize,
            "alpha_was_tuned": study.tuned,
            "x_ranks_tried": study.offered_ranks,
            "components_tried": study.offered_components,
        },
        "spectrum": estimator
        and {
            "estimator": estimator.name,
            "options": estimator.options,
            "time_unit": estimator.unit,
            "frequencies": frequencies,
            "n_folds": study.n_folds,
        },
        "x": _block_of(data.x),
        "y": data.y and _block_of(data.y),
        "given": data.given and _block_of(data.given),
        "given_are_columns_of_x": data.given_in_x,
        "calendar": data.calendar and data.calendar._asdict(),
        "distances": data.distances
        and {
            "name": data.distances.name,
            "values": data.distances.values,
            "y_is_species": data.distances.has_species,
        },
        "selection": _selection_of(study.selector) if study.selector else None,
        "digest": _digest_of(study) if isinstance(study, BareStudy) else None,
        "samples": {
            "original_order": data.order,
            "are_times": data.are_times,
            "lag": data.lag,
            "step": data.step
            and {
                "size": data.step.size,
                "unit": data.step.kind,
                "offset_in_months": data.step.offset,
            },
            "n_left_out": data.left_out,
            "groups": data.groups,
            "weights": data.sample_weight,
            "factors": _factors_of(data),
            "folds": study.splits and [{"train": a, "test": b} for a, b in study.splits],
            "fold_sums": [*map(_sums_of, data.fold_scatters)] if data.fold_scatters else None,
        },
        "fit": {
            "eigenvalues": fit.eigenvalues,
            "correlations": fit.correlations,
            "rank": fit.rank,
            "x_rank": fit.x_rank,
            "stability_ratio": fit.stability_ratio,
            "converged": fit.converged,
            "score_weights": fit._score_weights,
            "x": _results_of(
                fit.x_weights, fit.x_patterns, fit.explained_x, fit._basis, fit._x_preprocessing
            ),
            "y": _results_of(
                fit.y_weights, fit.y_patterns, fit.explained_y, fit._loadings, fit._y_preprocessing
            ),
        },
    }


def _factors_of(data: Data) -> list[dict[str, Any]]:
    return [{"column": name, "codes": codes} for name, codes in data.factors.items()]


def _selection_of(rule: Any) -> dict[str, Any]:
    return {
        "candidates": _block_of(rule.candidates.data.x),
        "factors": _factors_of(rule.candidates.data),
        "n_components": rule.candidates.model.n_components,
        **{name: getattr(rule, name) for name in RULES},
    }


def _digest_of(study: BareStudy) -> dict[str, Any]:
    digest = study.digest
    return {
        "n_samples": study.data.n_samples,
        "title": digest.title,
        "facts": [{"name": name, "text": text} for name, text in digest.facts.items()],
        "held_out": digest.held_out,
        **{name: digest.figures.get(name) for name in FIGURES},
    }


def _block_of(block: LabelledBlock) -> dict[str, Any]:
    layout, table, field = block.layout, None, None
    if isinstance(layout, Grid):
        field = {
            "masks": layout.masks,
            "sample_dimension": layout.dim,
            "is_dataset": layout.is_dataset,
        }
    else:
        products = [
            [{"column": a, "contrasts": b} for a, b in each] for each in layout.products or ()
        ]
        table = {
            "variables": layout.variables,
            "terms": layout.terms,
            "factors": [{"column": k, "levels": levels} for k, levels in layout.levels.items()],
            "products": products if layout.products else None,
            "is_series": layout.is_series,
        }
    return {
        "table": table,
        "field": field,
        "sample_labels": block.labels,
        "values": block.values,
        "float_bytes": block.precision,
        "weights": block.weights,
        "transform": block.transform,
        "slopes_on_calendar": block.climatology,
    }


def _sums_of(scatter: Scatter) -> dict[str, Any]:
    return {
        "n_samples": int(scatter.n_rows),
        "origin": scatter.origin,
        "mean_less_origin": scatter.offset,
        "root_of_squares": scatter.factor,
        "epsilon": scatter.rounding,
    }


def _results_of(
    weights: Any, patterns: Any, explained: Any, factor: Any, preprocessing: Preprocessing
) -> dict:
    return {
        "weights": weights,
        "patterns": patterns,
        "explained": explained,
        "coefficient_factor": factor,
        "mean": preprocessing.mean,
        "scale": preprocessing.scale,
        "mean_of_conditions": preprocessing.given_mean,
        "slopes_on_conditions": preprocessing.given_slopes,
        "mean_of_recording": preprocessing.level,
    }


def restored(document: dict[str, Any]) -> Parts:
    """Raises `ValueError` for what the schema cannot see: parts whose values contradict."""
    method, spectrum, samples = (document[name] for name in ("method", "spectrum", "samples"))
    if method["name"] not in METHODS or (spectrum and spectrum["estimator"] not in ESTIMATORS):
        raise ValueError("it names no method or estimator of jaxra's")
    step, folds, sums = samples["step"], samples["folds"], samples["fold_sums"]
    digest = document["digest"]
    data = Data(
        x=_block(document["x"]),
        y=document["y"] and _block(document["y"]),
        given=document["given"] and _block(document["given"]),
        given_in_x=document["given_are_columns_of_x"],
        factors=_factors(samples),
        groups=samples["groups"],
        order=samples["original_order"],
        are_times=samples["are_times"],
        lag=samples["lag"],
        step=step and Step(step["size"], step["unit"], step["offset_in_months"]),
        left_out=samples["n_left_out"],
        fold_scatters=sums and [*map(_scatter, sums)],
        sample_weight=samples["weights"],
        n_unsaved=digest["n_samples"] if digest else 0,
        calendar=document["calendar"] and Calendar(**document["calendar"]),
    )
    if apart := document["distances"]:
        distances = Dissimilarities(
            apart["name"], apart["values"], apart["y_is_species"], data.counts
        )
        data = dataclasses.replace(data, distances=distances)
    splits = folds and [(each["train"], each["test"]) for each in folds]
    for rows in () if digest else (data.order, *(part for split in splits or () for part in split)):
        if not len(rows) or rows.min() < 0 or rows.max() >= len(data.order):
            raise ValueError("its folds or its order have samples that it lacks")
    model = Model(
        method=method["name"],
        n_components=method["n_components"],
        options=method["options"],
        x_rank=method["x_rank"],
        y_rank=method["y_rank"],
        standardize=method["standardized_blocks"],
        has_y=data.y is not None,
    )
    if digest:
        return Parts(_fit(document["fit"]), BareStudy(data, model, digest=_digest(digest)), None)
    study = study_of(
        data=data,
        model=model,
        estimator=spectrum
        and Estimator(spectrum["estimator"], spectrum["options"], spectrum["time_unit"]),
        chosen_splits=splits,
        n_folds=spectrum and spectrum["n_folds"],
        tuned=method["alpha_was_tuned"],
        offered_ranks=method["x_ranks_tried"],
        offered_components=method["components_tried"],
    )
    if document["selection"]:
        study = dataclasses.replace(study, selector=_rule(study, document["selection"]))
    return Parts(_fit(document["fit"]), study, spectrum and spectrum["frequencies"])


def _factors(entry: dict[str, Any]) -> dict[Any, np.ndarray]:
    return {each["column"]: each["codes"] for each in entry["factors"]}


def _rule(chosen: Any, entry: dict[str, Any]) -> ForwardRule:
    data = dataclasses.replace(chosen.data, x=_block(entry["candidates"]), factors=_factors(entry))
    whole = dataclasses.replace(
        chosen, data=data, model=chosen.model.keeping(entry["n_components"])
    )
    return ForwardRule(whole, *(entry[name] for name in RULES))


def _digest(entry: dict[str, Any]) -> Digest:
    facts = {each["name"]: each["text"] for each in entry["facts"]}
    figures = {name: entry[name] for name in FIGURES if entry[name] is not None}
    return Digest(entry["title"], facts, entry["held_out"], figures)


def _block(entry: dict[str, Any]) -> LabelledBlock:
    layout: Design | Grid
    if field := entry["field"]:
        layout = Grid(field["masks"], field["sample_dimension"], field["is_dataset"])
        width = sum(layout.sizes)
    else:
        table = entry["table"]
        levels = {each["column"]: each["levels"] for each in table["factors"]}
        products = table["products"] and [
            [Coding(part["column"], part["contrasts"]) for part in each]
            for each in table["products"]
        ]
        for column, contrasts in (part for each in products or () for part in each):
            if contrasts is not None and len(contrasts) != len(levels[column]):
                raise ValueError(f"the contrasts of {column!r} do not match its levels")
        layout = Design(levels, products, table["variables"], table["terms"], table["is_series"])
        width = layout.width
    if width != entry["values"].shape[1]:
        raise ValueError(f"it describes {width} variables, and holds {entry['values'].shape[1]}")
    return LabelledBlock(
        layout=layout,
        labels=entry["sample_labels"],
        values=entry["values"],
        precision=entry["float_bytes"],
        weights=entry["weights"],
        transform=entry["transform"],
        climatology=entry["slopes_on_calendar"],
    )


def _scatter(sums: dict[str, Any]) -> Scatter:
    return Scatter(
        n_rows=sums["epsilon"].dtype.type(sums["n_samples"]),
        origin=sums["origin"],
        offset=sums["mean_less_origin"],
        factor=sums["root_of_squares"],
        rounding=sums["epsilon"],
    )


def _fit(fit: dict[str, Any]) -> Fit:
    x, y = fit["x"], fit["y"]
    return Fit(
        eigenvalues=fit["eigenvalues"],
        x_weights=x["weights"],
        y_weights=y["weights"],
        x_patterns=x["patterns"],
        y_patterns=y["patterns"],
        explained_x=x["explained"],
        explained_y=y["explained"],
        correlations=fit["correlations"],
        rank=fit["rank"],
        x_rank=fit["x_rank"],
        stability_ratio=fit["stability_ratio"],
        converged=fit["converged"],
        _score_weights=fit["score_weights"],
        _basis=x["coefficient_factor"],
        _loadings=y["coefficient_factor"],
        _x_preprocessing=_preprocessing(x),
        _y_preprocessing=_preprocessing(y),
    )


def _preprocessing(results: dict[str, Any]) -> Preprocessing:
    return Preprocessing(
        mean=results["mean"],
        scale=results["scale"],
        given_mean=results["mean_of_conditions"],
        given_slopes=results["slopes_on_conditions"],
        level=results["mean_of_recording"],
    )
