"""Immutable records that are pytrees, and mapping over their leading batch axes."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxra._engine import on_numpy, ops, xp
from jaxra._engine.batched import Batched
from jaxra._engine.choice import in_transformation
from jaxra._engine.deferred import Deferring, Slot

T = TypeVar("T")
Shape = tuple[int, ...]


@dataclass_transform(frozen_default=True, eq_default=False)
def record(cls: type[T]) -> type[T]:
    """A frozen dataclass and pytree. JAX rebuilds it without running its `__init__`.

    Fields of type `str`, `bool` or `float` are options, which are never traced.
    """
    cls = dataclasses.dataclass(frozen=True, eq=False)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    options = [field.name for field in fields if field.type in (str, bool, float)]
    names = [field.name for field in fields if field.name not in options]

    def flatten(self: T) -> tuple[list, tuple]:
        return [getattr(self, name) for name in names], tuple(getattr(self, k) for k in options)

    def flatten_with_keys(self: T) -> tuple[list, tuple]:
        children, chosen = flatten(self)
        return [*zip(map(jax.tree_util.GetAttrKey, names), children, strict=True)], chosen

    def unflatten(chosen: tuple, children: Any) -> T:
        self = object.__new__(cls)
        vars(self).update(zip(names + options, (*children, *chosen), strict=True))
        return self

    for name in names if issubclass(cls, Deferring) else ():
        setattr(cls, name, Slot(name))
    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls


def describe(result: Any, names: str) -> str:
    """A repr that shows only the small fields."""
    lines = "".join(f"    {name}={getattr(result, name)},\n" for name in names.split())
    return f"{type(result).__name__}(\n{lines})"


def is_traced(tree: Any) -> bool:
    """Whether some leaf has no one value: it is JAX's tracer, or an element of NumPy's `vmap`."""
    return any(isinstance(leaf, jax.core.Tracer | Batched) for leaf in jax.tree.leaves(tree))


def is_transformed(tree: Any) -> bool:
    """Whether work on these would be traced. Under jit it is, even if they are constants."""
    return not on_numpy() and in_transformation() and is_traced((tree, xp.zeros(())))


def pairwise(merge: Callable[[T, T], T], items: Iterable[T]) -> T:
    """Merge in a balanced tree, so that rounding errors grow only as the logarithm of the count."""
    stack: list[T] = []
    for number, item in enumerate(items, 1):
        for _ in range((number & -number).bit_length() - 1):
            item = merge(stack.pop(), item)
        stack.append(item)
    return functools.reduce(lambda later, earlier: merge(earlier, later), reversed(stack))


def map_batch(function: Callable[..., T], args: Sequence[Any], batches: Sequence[Shape]) -> T:
    """Apply `function` to each element of the arguments' batch axes, which broadcast.

    An argument is never copied along an axis that it lacks, so work that depends on it alone
    is done once.
    """
    if not any(batches):
        return function(*args)
    shape = np.broadcast_shapes(*batches)
    has_axis = [len(batch) == len(shape) for batch in batches]
    mapped = [has and batch[0] == shape[0] for has, batch in zip(has_axis, batches, strict=True)]
    args = [
        jax.tree.map(lambda leaf: leaf[0], arg) if has and not is_mapped else arg
        for arg, has, is_mapped in zip(args, has_axis, mapped, strict=True)
    ]
    inner = [batch[1:] if has else batch for has, batch in zip(has_axis, batches, strict=True)]
    in_axes = [0 if is_mapped else None for is_mapped in mapped]
    return ops.vmap(lambda *each: map_batch(function, each, inner), in_axes)(*args)


def select(condition: Array, first: T, otherwise: T) -> T:
    return jax.tree.map(lambda a, b: xp.where(condition, a, b), first, otherwise)


def all_finite(tree: Any) -> Array:
    flags = [xp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]
    return functools.reduce(operator.and_, flags)


def nan_unless(valid: Array, tree: T) -> T:
    """Mark a bad batch element: NaN in numbers and derivatives, −1 in counts, False in flags."""

    if ops.surely(valid):
        return tree

    def mark(leaf: Array) -> Array:
        ok = xp.expand_dims(valid, tuple(range(xp.ndim(valid), leaf.ndim)))
        if leaf.dtype == bool:
            return ok & leaf
        if jnp.issubdtype(leaf.dtype, jnp.integer):
            return xp.where(ok, leaf, -1)
        return leaf * xp.where(ok, 1, xp.nan).astype(leaf.real.dtype)

    return jax.tree.map(mark, tree)
