"""Labels that sort rows into groups, or columns into terms."""

from typing import Any

import numpy as np

from jaxra._core import checks


def codes(name: str, labels: Any, count: int, of: str = "rows") -> np.ndarray:
    """Number the labels from 0, in the order in which they first appear."""
    if (shape := checks.constant(name, labels).shape) != (count,):
        raise ValueError(f"{name} has shape {shape}. Pass a label for each of the {count} {of}.")
    # As objects, or a NaN among strings would become the text "nan".
    values = np.asarray(labels, dtype=object)
    for place, label in enumerate(values):
        # NaN, NaT and pandas's NA are not equal to themselves.
        if label is None or str(label == label) != "True":
            raise ValueError(f"{name} has no label at index {place}. Give it one, or drop it.")
    numbers = {label: number for number, label in enumerate(dict.fromkeys(values))}
    return np.array([numbers[label] for label in values])
