"""Users' labels in messages, and finding the one that they meant."""

import difflib
import itertools
import unicodedata
from collections.abc import Hashable, Iterable, Sized
from typing import Any

import numpy as np

SHOWN = 5


def are_names(value: Any) -> bool:
    """Columns of x, as opposed to data."""
    return isinstance(value, str | int | list)


def quoted(label: Any) -> str:
    """Text in quotes, so that '1' differs from 1 and stray spaces show."""
    if isinstance(label, str):
        return repr(str(label))
    if isinstance(label, tuple):
        return f"({', '.join(map(quoted, label))})"
    return str(label).removesuffix(" 00:00:00")


def some(labels: Iterable) -> str:
    """The first few."""
    labels = labels if isinstance(labels, Sized) else list(labels)
    rest = len(labels) - SHOWN
    listed = ", ".join(map(quoted, itertools.islice(labels, SHOWN)))
    return f"{listed} and {rest} more" if rest > 0 else listed


def plain(label: Any) -> str:
    """What is left without case, stray spaces, invisible characters or type."""
    if type(label) is str and label.isascii() and label.isalnum():  # Tables can have thousands.
        return label.lower()
    if isinstance(label, tuple):
        return "\n".join(map(plain, label))
    if isinstance(label, float | np.floating) and label.is_integer():
        label = int(label)
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    return text if text.isprintable() else "".join(filter(str.isprintable, text)).strip()


def suggestion(label: Any, known: Iterable[Hashable]) -> str:
    originals = {plain(each): each for each in known}
    if near := difflib.get_close_matches(plain(label), originals, n=1):
        return f"Did you mean {quoted(originals[near[0]])}?"
    return f"There are {some(originals.values())}."
