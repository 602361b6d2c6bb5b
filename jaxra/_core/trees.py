"""Immutable records that are pytrees, and mapping over their leading batch axes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

T = TypeVar("T")
Shape = tuple[int, ...]


@dataclass_transform(frozen_default=True, eq_default=False)
def record(cls: type[T]) -> type[T]:
    """A frozen dataclass and pytree. JAX rebuilds it without running its `__init__`."""
    cls = dataclasses.dataclass(frozen=True, eq=False)(cls)
    names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]

    def flatten(self: T) -> tuple[list, None]:
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names], None

    def unflatten(_: None, children: Any) -> T:
        self = object.__new__(cls)
        vars(self).update(zip(names, children, strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def map_batch(function: Callable[..., T], args: Sequence[Any], batches: Sequence[Shape]) -> T:
    """Apply `function` to each element of the arguments' batch axes, which broadcast.

    An argument is never copied along an axis that it lacks, so work that depends on it alone
    is done once.
    """
    shape = np.broadcast_shapes(*batches)
    if not shape:
        return function(*args)
    has_axis = [len(batch) == len(shape) for batch in batches]
    mapped = [has and batch[0] == shape[0] for has, batch in zip(has_axis, batches, strict=True)]
    args = [
        jax.tree.map(lambda leaf: leaf[0], arg) if has and not is_mapped else arg
        for arg, has, is_mapped in zip(args, has_axis, mapped, strict=True)
    ]
    inner = [batch[1:] if has else batch for has, batch in zip(has_axis, batches, strict=True)]
    in_axes = [0 if is_mapped else None for is_mapped in mapped]
    return jax.vmap(lambda *each: map_batch(function, each, inner), in_axes)(*args)


def all_finite(tree: Any) -> Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def nan_unless(valid: Array, tree: T) -> T:
    """Mark a bad batch element: NaN in every number and derivative, and −1 in every count."""

    def mark(leaf: Array) -> Array:
        ok = jnp.expand_dims(valid, range(jnp.ndim(valid), leaf.ndim))
        if jnp.issubdtype(leaf.dtype, jnp.integer):
            return jnp.where(ok, leaf, -1)
        return leaf * jnp.where(ok, 1, jnp.nan).astype(leaf.real.dtype)

    return jax.tree.map(mark, tree)
