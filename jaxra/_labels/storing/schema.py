"""What a saved analysis holds, and checking a document against that without reading its arrays.

This is the format. It is in users' terms, and names nothing of the code's. To change it, raise
`VERSION` and add a step to `migrations`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

VERSION = 3


class Numbers(NamedTuple):
    """An array, of one of NumPy's kinds. Axes of one name have one length, and "-" has any."""

    kinds: str
    axes: str = ""


class Labels(NamedTuple):
    """A pandas index, as `encoding` writes it."""

    axis: str


class Maybe(NamedTuple):
    """That, or null."""

    kind: Any


VALUE = object()  # Anything that `encoding` writes, such as a label or an option.


def _block(name: str) -> dict[str, Any]:
    table = {
        "variables": Labels(name),
        "terms": Labels(name),
        "factors": [{"column": VALUE, "levels": Labels("-")}],
        "products": Maybe([[{"column": VALUE, "contrasts": Maybe(Numbers("f", "- -"))}]]),
        "is_series": bool,
    }
    field = {"masks": [VALUE], "sample_dimension": VALUE, "is_dataset": bool}
    return {
        "table": Maybe(table),
        "field": Maybe(field),
        "sample_labels": Labels("samples"),
        "values": Numbers("fc", f"samples {name}"),
        "float_bytes": Numbers("i", name),
        "weights": Maybe(Numbers("iuf", name)),
        "transform": Maybe(str),
        "slopes_on_calendar": Maybe(Numbers("fc", f"calendar {name}")),
    }


def _results(variables: str) -> dict[str, Any]:
    """For one block. The axis of frequencies is absent from a fit in time."""
    return {
        "weights": Numbers("fc", f"frequencies {variables} components"),
        "patterns": Numbers("fc", f"frequencies {variables} components"),
        "explained": Numbers("f", "frequencies components"),
        # The coefficients are y's of these times the adjoint of x's.
        "coefficient_factor": Numbers("fc", f"frequencies {variables} directions"),
        "mean": Numbers("fc", f"frequencies {variables}"),
        "scale": Numbers("f", f"frequencies {variables}"),
        "mean_of_conditions": Numbers("fc", "frequencies given"),
        "slopes_on_conditions": Numbers("fc", f"frequencies {variables} given"),
        "mean_of_recording": Maybe(Numbers("f", f"frequencies {variables}")),
    }


_FACTORS = [{"column": VALUE, "codes": Numbers("i", "samples")}]

SCHEMA = {
    "method": {
        "name": str,
        "n_components": int,
        "options": VALUE,
        "x_rank": VALUE,
        "y_rank": VALUE,
        "standardized_blocks": str,
        "alpha_was_tuned": bool,
        "x_ranks_tried": VALUE,
        "components_tried": Maybe(int),
    },
    "spectrum": Maybe(
        {
            "estimator": str,
            "options": VALUE,
            "time_unit": str,
            "frequencies": Numbers("f", "frequencies"),
            "n_folds": Maybe(int),
        }
    ),
    "x": _block("x"),
    "y": Maybe(_block("y")),
    "given": Maybe(_block("given")),
    "given_are_columns_of_x": bool,
    # What was removed from every block. Its columns are (regressors − mean) × mixing.
    "calendar": Maybe(
        {
            "parts": [str],
            "is_dated": bool,
            "is_monthly": bool,
            "n_harmonics": int,
            "months": Numbers("i", "-"),
            "members": Maybe(Labels("-")),
            "mean": Numbers("f", "regressors"),
            "mixing": Numbers("f", "regressors calendar"),
        }
    ),
    "distances": Maybe(
        {"name": str, "values": Numbers("f", "samples samples"), "y_is_species": bool}
    ),
    # The predictors from which x was selected.
    "selection": Maybe(
        {
            "candidates": _block("candidates"),
            "factors": _FACTORS,
            "n_components": int,
            "key": VALUE,
            "n_permutations": int,
            "level": float,
            "bounded": bool,
        }
    ),
    # In place of the samples, if they were not saved. Limits are for squares, by confidence.
    "digest": Maybe(
        {
            "n_samples": int,
            "title": str,
            "facts": [{"name": str, "text": str}],
            "held_out": Numbers("f", "components"),
            "rmse": Maybe(Numbers("f", "- y")),
            "accuracy": Maybe(Numbers("f", "components")),
            "residual_limits": Maybe(Numbers("f", "confidences y")),
            "distance_limits": Maybe(Numbers("f", "confidences -")),
        }
    ),
    "samples": {
        "original_order": Numbers("i", "samples"),
        "are_times": bool,
        "lag": int,
        "step": Maybe({"size": float, "unit": str, "offset_in_months": int}),
        "n_left_out": int,
        "groups": Maybe(Numbers("i", "samples")),
        "weights": Maybe(Numbers("f", "samples")),
        "factors": _FACTORS,
        "folds": Maybe([{"train": Numbers("i", "-"), "test": Numbers("i", "-")}]),
        # In place of samples that were too many to keep, over x, y and the conditions together.
        "fold_sums": Maybe(
            [
                {
                    "n_samples": VALUE,
                    "origin": Numbers("fc", "all"),
                    "mean_less_origin": Numbers("fc", "all"),
                    "root_of_squares": Numbers("fc", "all all"),
                    "epsilon": Numbers("f", "all"),
                }
            ]
        ),
    },
    "fit": {
        "eigenvalues": Numbers("f", "frequencies components"),
        "correlations": Numbers("f", "frequencies components"),
        "rank": Numbers("i", "frequencies"),
        "x_rank": Numbers("i", "frequencies"),
        "stability_ratio": Numbers("f", "frequencies"),
        "converged": Numbers("b", "frequencies"),
        "score_weights": Numbers("fc", "frequencies x components"),
        "x": _results("x"),
        "y": _results("y"),
    },
}


class Declared(NamedTuple):
    """What an array's header says of it."""

    dtype: np.dtype
    shape: tuple[int, ...]


def check(document: Any, arrays: Mapping[int, Declared]) -> None:
    """Raise `ValueError` at the first place that departs from the schema."""
    lengths: dict[str, int] = {"given": 0} if document["given"] is None else {}
    # With no y, x stands in for it.
    aliases = {"y": "x"} if document["y"] is None else {}
    absent = {"frequencies"} if document["spectrum"] is None else set()

    def require(holds: bool, place: str, fault: str) -> None:
        if not holds:
            raise ValueError(f"{place} {fault}")

    def has_length(place: str, axis: str, length: int) -> None:
        expected = length if axis == "-" else lengths.setdefault(aliases.get(axis, axis), length)
        require(length == expected, place, f"has {length} along {axis}, and not {expected}")

    def visit(place: str, kind: Any, value: Any) -> None:
        match kind:
            case Maybe(inner):
                if value is not None:
                    visit(place, inner, value)
            case Numbers(kinds, axes):
                dtype, shape = arrays[value["array"]]
                names = [name for name in axes.split() if name not in absent]
                fits = dtype.kind in kinds and len(shape) == len(names)
                require(fits, place, f"is an array of {dtype} with shape {shape}")
                for name, length in zip(names, shape, strict=True):
                    has_length(place, name, length)
            case Labels(axis):
                for part in _entries(value):
                    length = len(part) if isinstance(part, list) else arrays[part["array"]].shape[0]
                    has_length(place, axis, length)
            case dict():
                require(value.keys() == kind.keys(), place, f"has the entries {sorted(value)}")
                for name, inner in kind.items():
                    visit(f"{place}.{name}", inner, value[name])
            case list([inner]):
                require(isinstance(value, list), place, "is not a list")
                for number, each in enumerate(value):
                    visit(f"{place}[{number}]", inner, each)
            case type():
                require(type(value) is kind, place, f"is not of type {kind.__name__}")

    visit("analysis", SCHEMA, document)
    if "all" in lengths:
        has_length("analysis", "all", sum(lengths.get(name, 0) for name in ("x", "y", "given")))


def _entries(index: dict[str, list]) -> list:
    """The lists or arrays of an encoded index that have an entry for each label."""
    [(tag, parts)] = index.items()
    return {"multi_index": parts[1], "categorical_index": parts[1:2]}.get(tag, parts[:1])
