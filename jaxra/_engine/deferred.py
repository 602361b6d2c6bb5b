"""Records with fields that are worked out when they are first read.

Whatever reads all the fields, as JAX's transformations and `pickle` do, sees a whole record.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax

T = TypeVar("T")
Fields = dict[str, Any]


class Deferring:
    """The base of such a record."""

    def __getstate__(self) -> Fields:
        """What the deferred fields are made from may be the training data, and is left behind."""
        return fields_of(self)


@dataclasses.dataclass(frozen=True)
class Slot:
    """Stands on the class, where Python looks only if the instance has no value yet."""

    name: str

    def __get__(self, record: Any, _: type) -> Any:
        if record is None:
            return self
        state = vars(record)
        if (later := state.get("_later")) is not None:
            with jax.core.eval_context():  # If first read under jit, keep no tracers.
                state.update(later(self.name))
            if state.keys() >= record.__dataclass_fields__.keys():
                state.pop("_later", None)
        return state[self.name]


def fields_of(record: Any) -> Fields:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


def known_fields(record: Any) -> Fields:
    return {
        name: vars(record)[name] for name in record.__dataclass_fields__ if name in vars(record)
    }


def deferred(kind: type[T], known: Fields, later: Callable[[str], Fields]) -> T:
    """`later(name)` gives that field, with any others that come of the same work."""
    record = object.__new__(kind)
    vars(record).update(known, _later=later)
    return record


def map_known(function: Callable, tree: T) -> T:
    """As `jax.tree.map`, but a record's deferred fields stay so."""
    if not (isinstance(tree, Deferring) and "_later" in vars(tree)):
        return jax.tree.map(function, tree)

    def later(name: str) -> Fields:
        getattr(tree, name)
        return jax.tree.map(
            function, {k: v for k, v in known_fields(tree).items() if k not in known}
        )

    known = jax.tree.map(function, known_fields(tree))
    return deferred(type(tree), known, later)


def converted(convert: Callable, record: T) -> T:
    """A record that converts each of this one's fields only if that is read."""
    found = deferred(type(record), {}, lambda name: {name: convert(getattr(record, name))})
    vars(found)["_original"] = record
    return found


def original(value: T) -> T:
    """What a record was `converted` from. Anything else is returned as it is."""
    return vars(value).get("_original", value) if isinstance(value, Deferring) else value
