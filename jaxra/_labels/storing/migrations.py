"""From each older version's document to the next one's. They work on JSON, and read no array."""

from collections.abc import Callable
from typing import Any


def _renamed(record: Any, tag: str, **names: str) -> Any:
    """Some entries of version 1's {tag: entries}, under new names."""
    return record and {new: record[tag][old] for new, old in names.items()}


def _pairs(encoded: Any, key: str, value: str) -> list[dict]:
    return [{key: a, value: b} for a, b in zip(*encoded["dict"], strict=True)]


def _block_from_1(record: Any) -> Any:
    if record is None:
        return None
    side = record["side"]
    table = field = None
    if design := side["layout"].get("design"):
        products = design["products"] and [
            [each["coding"] for each in product] for product in design["products"]
        ]
        table = {name: design[name] for name in ("variables", "terms", "is_series")}
        table |= {"factors": _pairs(design["levels"], "column", "levels"), "products": products}
    else:
        names = {"masks": "masks", "sample_dimension": "dim", "is_dataset": "is_dataset"}
        field = _renamed(side["layout"], "grid", **names)
    return {
        "table": table,
        "field": field,
        "sample_labels": side["labels"],
        "float_bytes": side["precision"],
        **{name: side[name] for name in ("values", "weights", "transform")},
    }


def _results_from_1(fit: Any, block: str, factor: str) -> dict:
    frame = _renamed(
        fit[f"_{block}_frame"],
        "frame",
        mean="mean",
        scale="scale",
        mean_of_conditions="given_mean",
        slopes_on_conditions="given_slopes",
        mean_of_recording="level",
    )
    return frame | {
        "weights": fit[f"{block}_weights"],
        "patterns": fit[f"{block}_patterns"],
        "explained": fit[f"explained_{block}"],
        "coefficient_factor": fit[factor],
    }


def _from_1(content: Any) -> dict:
    """Version 1 held the code's own records, under the names that they had then."""
    parts = dict(zip(*content["dict"], strict=True))
    fit, study = parts["fit"]["fit"], parts["study"]["study"]
    data, model = study["data"]["data"], study["model"]["model"]
    spectrum = _renamed(
        study["estimator"], "estimator", estimator="name", options="options", time_unit="unit"
    )
    sums = {
        "n_samples": "n_rows",
        "origin": "origin",
        "mean_less_origin": "offset",
        "root_of_squares": "factor",
        "epsilon": "rounding",
    }
    tallies, splits = data.get("tallies"), study["splits"]
    kept = "eigenvalues", "correlations", "rank", "x_rank", "stability_ratio", "converged"
    return {
        "method": {
            "name": model["method"],
            **{name: model[name] for name in ("n_components", "options", "x_rank", "y_rank")},
            "standardized_blocks": model["standardize"],
            "alpha_was_tuned": study["tuned"],
            "x_ranks_tried": study["offered_ranks"],
        },
        "spectrum": spectrum
        and spectrum | {"frequencies": parts["frequencies"], "n_folds": study["n_folds"]},
        **{name: _block_from_1(data[name]) for name in ("x", "y", "given")},
        "given_are_columns_of_x": data["given_in_x"],
        "samples": {
            "original_order": data["order"],
            **{name: data[name] for name in ("are_times", "lag", "groups")},
            "step": _renamed(data["step"], "step", size="size", unit="kind"),
            "n_left_out": data["left_out"],
            "factors": _pairs(data["factors"], "column", "codes"),
            "folds": splits and [{"train": s["tuple"][0], "test": s["tuple"][1]} for s in splits],
            "fold_sums": tallies and [_renamed(each, "tally", **sums) for each in tallies],
        },
        "fit": {
            **{name: fit[name] for name in kept},
            "score_weights": fit["_score_weights"],
            "x": _results_from_1(fit, "x", "_basis"),
            "y": _results_from_1(fit, "y", "_loadings"),
        },
    }


def _from_2(content: Any) -> dict:
    """Version 3 only adds entries."""
    blocks = {
        k: content[k] and content[k] | {"slopes_on_calendar": None} for k in ("x", "y", "given")
    }
    step = content["samples"]["step"]
    return content | {
        **blocks,
        "method": content["method"] | {"components_tried": None},
        "samples": content["samples"]
        | {"weights": None, "step": step and step | {"offset_in_months": 0}},
        **dict.fromkeys(["calendar", "distances", "selection", "digest"]),
    }


# By the version that each one starts from.
MIGRATIONS: dict[int, Callable[[Any], dict]] = {1: _from_1, 2: _from_2}
