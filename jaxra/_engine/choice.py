"""Choosing a call's engine, and carrying its arrays there and back."""

import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Literal, ParamSpec, TypeVar

import jax
import numpy as np
from jax.extend.core import take_current_trace

from jaxra._engine import batched, memory, threefry
from jaxra._engine.current import CURRENT, JAX, NUMPY, Engine, on_numpy
from jaxra._engine.deferred import Deferring, converted, map_known, original

P = ParamSpec("P")
T = TypeVar("T")
Views = dict[int, np.ndarray]  # NumPy's views of JAX arrays, by their ids.

NAMES = ("auto", "numpy", "jax")

_ENTRIES: weakref.WeakSet[Callable] = weakref.WeakSet()  # A bound method holds its data.
_forced: ContextVar[str | None] = ContextVar("forced", default=None)

with jax.core.eval_context(), take_current_trace() as _UNTRANSFORMED:
    pass


@contextlib.contextmanager
def use_engine(name: Literal["auto", "numpy", "jax"]) -> Iterator[None]:
    """Within a `with` block, run this thread's calls on NumPy, or compile them with JAX.

    It is for testing and timing: the results agree to rounding. "auto" is the default, unless
    `JAXRA_ENGINE` in the environment has another of the names. What NumPy cannot run is compiled
    regardless: calls under a transformation, and `neural_rda`.
    """
    token = _forced.set(_checked("engine", name))
    try:
        yield
    finally:
        _forced.reset(token)


def _checked(setting: str, name: str) -> str:
    if name not in NAMES:
        raise ValueError(f"{setting}={name!r} must be one of {', '.join(map(repr, NAMES))}.")
    return name


def in_transformation() -> bool:
    """Whether the caller is under `jit`, `grad`, `vmap` or the like."""
    with take_current_trace() as trace:
        return trace is not _UNTRANSFORMED


def _choose(outer: Engine | None, arguments: tuple, repays_compiling: bool) -> Engine:
    """A call within another keeps its engine, unless it is one that repays compiling."""
    if outer is not None and (outer is JAX or not repays_compiling or batched.DEPTH.get()):
        return outer
    name = _forced.get() or _checked("JAXRA_ENGINE", os.environ.get("JAXRA_ENGINE", "auto"))
    if in_transformation() or not all(map(threefry.can_imitate, arguments)):
        return JAX
    if name != "auto":
        return NUMPY if name == "numpy" else JAX
    has_mesh = not jax.sharding.get_abstract_mesh().empty
    has_devices = jax.default_backend() != "cpu" or jax.local_device_count() > 1
    return JAX if has_mesh or has_devices or repays_compiling else NUMPY


def entry(function: Callable[P, T]) -> Callable[P, T]:
    """A way into the numerics. It chooses the engine, which the calls within it keep.

    The result has JAX arrays, which share no memory with the caller's NumPy arrays.
    """
    return _entry(function)


def host_entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `entry` that returns NumPy arrays, for the label layer."""
    return _entry(function, on_host=True)


def compiled_if(repays: Callable[..., bool]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """An `entry` whose arguments tell if its work repays compiling, even within a call on NumPy."""
    return functools.partial(_entry, repays=repays)


def _entry(
    function: Callable[P, T], on_host: bool = False, repays: Callable[..., bool] | None = None
) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        outer = CURRENT.get()
        is_large = repays is not None and repays(*args, **options)
        engine = _choose(outer, (*args, *options.values()), is_large)
        views: Views = {}
        if engine is NUMPY:
            args = tuple(_viewed(value, views) for value in args)
            options = {name: _viewed(value, views) for name, value in options.items()}
        with _running_on(engine):
            result = function(*args, **options)
        if on_host or (outer is NUMPY and engine is JAX):
            return map_known(np.array, result)
        return _delivered(result, views) if outer is None and engine is NUMPY else result

    _ENTRIES.add(call)
    return call


@contextlib.contextmanager
def _running_on(engine: Engine) -> Iterator[None]:
    token = CURRENT.set(engine)
    try:
        with np.errstate(all="ignore"):  # As in JAX, a masked 1 / 0 is no fault.
            yield
    finally:
        CURRENT.reset(token)


def resumed(function: Callable[P, T]) -> Callable[P, T]:
    """For work that a call puts off. It runs as it would have, wherever it is asked for."""
    engine, is_wide = CURRENT.get(), jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def call(*args: P.args, **options: P.kwargs) -> T:
        with _between_calls(), _running_on(engine or JAX), jax.enable_x64(is_wide):
            return function(*args, **options)

    return call


def user_function(
    function: Callable[..., Any], part: Callable = lambda result: result, /, **options: Any
) -> Callable[..., Any]:
    """A user's function, to be called from the numerics as if from the user's own code.

    It gets JAX arrays, so NumPy's batches come to it an element at a time. jaxra's own functions
    need none of that. They are known by identity, since a wrapper copies their names. `part` picks
    what is wanted of the result.
    """
    is_entry = any(function is each for each in _ENTRIES)
    if is_entry or _is_ours(getattr(function, "__self__", None)):
        return lambda *args: part(function(*args, **options))

    def call(*args: Any) -> Any:
        with _between_calls():
            return part(function(*args, **options))

    def handed(leaf: Any) -> Any:
        """A data frame or a masked array is the user's own, and goes back as it came."""
        is_plain = type(leaf) is np.ndarray or isinstance(leaf, np.generic)
        is_plain = is_plain and leaf.dtype.isnative and leaf.dtype.kind in "biufc"
        return _delivered(leaf, {}) if is_plain else leaf

    def from_numpy(*args: Any) -> Any:
        return _viewed(call(*jax.tree.map(handed, args)), {})

    return batched.looped(from_numpy) if on_numpy() else call


def user_items(items: Iterable[T]) -> Iterator[T]:
    """The items of a user's generator, which may make calls of its own."""
    iterator, end = iter(items), object()
    while True:
        with _between_calls():
            item: Any = next(iterator, end)
        if item is end:
            return
        yield item


@contextlib.contextmanager
def _between_calls() -> Iterator[None]:
    engine, depth = CURRENT.set(None), batched.DEPTH.set(0)
    try:
        yield
    finally:
        CURRENT.reset(engine)
        batched.DEPTH.reset(depth)


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("jaxra.")


def _viewed(value: Any, views: Views) -> Any:
    """With NumPy's views of any JAX arrays, each of which is noted in `views`."""

    def view(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array) or threefry.is_key(leaf):
            return leaf
        found = np.asarray(leaf)
        views[id(found)] = found
        return found

    if (on_host := original(value)) is not value:
        return on_host
    # The user's own containers are read where they are checked.
    return map_known(view, value) if _is_ours(value) else view(value)


def _delivered(result: T, views: Views) -> T:
    """As JAX arrays. JAX may keep the memory that it is given, so no user may hold that.

    `Moments` and a `Fit` mostly go on to another call, so their fields are converted when read.
    """

    def owned(leaf: Any) -> np.ndarray:
        leaf = np.asarray(leaf)
        is_safe = id(leaf) in views or memory.is_own(leaf)
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype), copy=not is_safe)

    held = map_known(owned, result)
    return converted(_on_device, held) if isinstance(held, Deferring) else _on_device(held)


def _on_device(tree: T) -> T:
    with jax.enable_x64(True):  # The types are settled, and the mode may have changed since.
        return jax.device_put(tree)
