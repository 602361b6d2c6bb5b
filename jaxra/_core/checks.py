"""Turning what users pass into arrays, or into errors that name the cause.

Values can be checked only where they are concrete. Under tracing these checks pass, and the
compiled code marks the bad batch elements with NaN.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxra._engine import ops, xp
from jaxra._engine.trees import Shape, is_traced

A = TypeVar("A", bound=Array | np.ndarray)

FEW_VALUES = 2**16  # Fewer are copied from a device sooner than a program for them is compiled.


class ConvergenceWarning(UserWarning):
    """An iteration stopped short of its answer. The result's `converged` says where."""


class RankWarning(UserWarning):
    """Variation was left out of a fit, since rounding error could account for it."""


class StationarityWarning(UserWarning):
    """A stationary model was fitted to series that may have a trend, a season or a random walk."""


def known(value: Any) -> np.ndarray | None:
    """The value in NumPy if it is concrete, as it also is under a plain `grad`."""
    if is_traced(value):
        value = ops.stop_gradient(value)
    return None if is_traced(value) else np.asarray(value)


def first_failure(ok: Any) -> Shape | None:
    """The index of the first entry that is known to be false."""
    ok = known(ok)
    if ok is None or ok.all():
        return None
    return tuple(int(i) for i in np.unravel_index(ok.argmin(), ok.shape))


def require(ok: Any, problem: str, remedy: str) -> None:
    """Raise if a condition on each batch element is known to fail."""
    if (index := first_failure(ok)) is not None:
        place = f" in batch element {list(index)}" if index else ""
        raise ValueError(f"{problem}{place}. {remedy}")


def warn_unless(converged: Any, problem: str, remedy: str) -> None:
    """Warn, from the public function's caller, if an iteration is known to have failed."""
    if (index := first_failure(converged)) is not None:
        flags = np.asarray(known(converged))
        place = f" in {(~flags).sum()} of {flags.size} cases, first at {list(index)}" * bool(index)
        warnings.warn(f"{problem}{place}. {remedy}", ConvergenceWarning, stacklevel=4)


def numbers(
    name: str,
    value: Any,
    *,
    real: bool = False,
    remedy: str = "Drop or fill those values.",
    borrow: bool = False,
) -> Array | np.ndarray:
    """An array of finite numbers. What came from the host stays there, in its own type.

    To `borrow` is to promise that it will have been read by the time the call returns.
    """
    if value is None:
        raise ValueError(f"{name} is None. Pass numbers.")
    traced = is_traced(value) or isinstance(value, Array)
    array = xp.asarray(value) if traced else _from_host(name, value, remedy)
    if not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype == bool) or (
        array.dtype.kind == "m"
    ):
        raise ValueError(
            f"{name} must hold only numbers, but has type {array.dtype}. "
            "Encode text and dates as numbers, and drop or fill missing entries."
        )
    if real and np.iscomplexobj(array):
        raise ValueError(f"{name} must be real, but has type {array.dtype}.")
    if may_have_gaps(array):
        values = np.asarray(known(array))
        finite = np.isfinite(values)
        if (index := first_failure(finite)) is not None:
            cause = "NaN" if np.isnan(values[index]) else "infinity"
            place = f" at index {list(index)}" if index else ""
            raise ValueError(
                f"{name} has {cause}{place} ({finite.size - finite.sum()} of {finite.size} values "
                f"are not finite). {remedy}"
            )
    return array if traced or borrow else ops.detached(array)


def numbers_or_gaps(name: str, value: Any) -> Array | np.ndarray:
    """Real numbers, with NaN for those that are missing or masked."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value * 1.0, np.nan)
    elif hasattr(value, "iloc") and np.asarray(value).dtype == object:  # It may hold NA.
        value = value.astype(object).where(value.notna(), np.nan)
    is_ours = is_traced(value) or isinstance(value, Array)
    array = xp.asarray(value) if is_ours else _from_host(name, value, "")
    if (values := known(array)) is not None:
        filled = np.where(values != values, 0, values) if values.dtype.kind == "f" else values
        numbers(name, filled, real=True, remedy="Mark a missing value with NaN.", borrow=True)
    return array if is_ours else ops.detached(array)


def may_have_gaps(array: Any) -> bool:
    """False if all values are finite, or are not known. A large array is read where it lies."""
    values = ops.stop_gradient(array) if is_traced(array) else array
    if is_traced(values):
        return False
    if isinstance(values, Array):
        with jax.core.eval_context():
            return values.size < FEW_VALUES or not jnp.isfinite(values).all()
    if values.dtype.char not in "fdFD" or not values.flags.forc:
        return True
    flat = values.ravel("K")
    return not np.isfinite(np.vdot(flat, flat))


def _from_host(name: str, value: Any, remedy: str) -> np.ndarray:
    try:
        masked = np.ma.asarray(value) if isinstance(value, list | tuple) else np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from error
    if (index := first_failure(~np.ma.getmask(masked))) is not None:
        raise ValueError(
            f"{name} has {np.ma.count_masked(masked)} masked values, the first at index "
            f"{list(index)}. {remedy}"
        )
    array = np.asarray(masked)
    # A table of mixed column types arrives as objects, and a NetCDF file may be big-endian.
    if array.dtype == object:
        array = np.array(array.tolist())
    if array.dtype in (np.longdouble, np.clongdouble):
        array = array.astype(complex if np.iscomplexobj(array) else float)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def matrix(name: str, value: Any, *, square: bool = False) -> Array | np.ndarray:
    array = numbers(name, value)
    if array.ndim < 2 or 0 in array.shape or (square and array.shape[-1] != array.shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise ValueError(f"{name} has shape {array.shape}. Pass {kind}, or a batch of them.")
    return array


def constant(name: str, value: Any) -> np.ndarray:
    if is_traced(value):
        raise ValueError(f"{name} sets a shape, so it cannot be traced. Mark it static under jit.")
    return np.asarray(value)


def count(name: str, value: Any, least: int = 1) -> int:
    """A Python integer, which is positive unless `least` is 0."""
    array = constant(name, value)
    if array.ndim or not np.issubdtype(array.dtype, np.integer) or value < least:
        raise ValueError(f"{name}={value!r} must be a positive integer{'' if least else ' or 0'}.")
    return int(value)


def count_at_most(name: str, value: Any, limit: int, meaning: str, remedy: str = "") -> int:
    if (found := count(name, value)) > limit:
        raise ValueError(f"{name}={found} exceeds {limit}, {meaning}. Ask for fewer{remedy}.")
    return found


def fraction(name: str, value: Any) -> Array | np.ndarray:
    """Real numbers from 0 to 1."""
    return within(name, value, lambda a: (a >= 0) & (a <= 1), "is outside [0, 1]")


def non_negative(name: str, value: Any) -> Array | np.ndarray:
    return within(name, value, lambda a: a >= 0, "is negative, and must be 0 or more")


def positive(name: str, value: Any) -> Array | np.ndarray:
    return within(name, value, lambda a: a > 0, "must be more than 0")


def confidence(value: Any) -> Array | np.ndarray:
    """One level of an interval."""
    level = within("confidence", value, lambda c: (c > 0) & (c < 1), "is outside (0, 1)")
    return single("confidence", level)


def within(
    name: str, value: Any, allowed: Callable[[np.ndarray], np.ndarray], fault: str
) -> Array | np.ndarray:
    """Real numbers in a range."""
    array = numbers(name, value, real=True)
    if array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}. Pass at least one value.")
    values = known(array)
    if values is not None and (index := first_failure(allowed(values))) is not None:
        raise ValueError(f"{name}={values[index]} {fault}. Choose a value in that range.")
    return array


def single(name: str, array: A) -> A:
    if array.ndim:
        raise ValueError(f"{name} has shape {array.shape}. Pass one number.")
    return array


def scalar(name: str, array: Array | np.ndarray) -> float:
    """One Python number, of the kind that was passed."""
    return constant(name, single(name, array)).item()


def random_key(value: Any, name: str = "key") -> Array:
    """One key or an array of them, of either of JAX's kinds."""
    if isinstance(value, Array | np.ndarray):  # On NumPy, the older kind comes as a view.
        if jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
            return ops.key(value)
        if value.dtype == np.uint32 and value.ndim:
            return ops.key(
                jax.random.wrap_key_data(
                    jax.device_put(value if is_traced(value) else np.array(value))
                )
            )
    raise ValueError(f"{name}={value!r} is not a random key. Pass jax.random.key(seed).")


def seeded(key: Any, name: str = "key") -> Any:
    """An integer as the key that has that seed. `jax.random.key` would compile."""
    if isinstance(key, bool) or not isinstance(key, int | np.integer):
        return key
    if not 0 <= key < 2**32:
        raise ValueError(f"{name}={key} must be from 0 to 2³² − 1. Or pass jax.random.key({key}).")
    with jax.ensure_compile_time_eval():
        words = jax.device_put(np.array([0, key], np.uint32))
        return jax.random.wrap_key_data(words, impl="threefry2x32")


def option(name: str, value: Any, choices: tuple) -> None:
    if np.ndim(value) or value not in choices:
        raise ValueError(f"{name}={value!r} must be one of {', '.join(map(repr, choices))}.")


def common_batch(batches: Mapping[str, Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        listed = ", ".join(f"{name} has {shape}" for name, shape in batches.items() if shape)
        raise ValueError(
            f"The batch shapes do not broadcast: {listed}. Add axes of length 1 to combine them."
        ) from None


def working_type(dtype: DTypeLike | None, *arrays: Array | np.ndarray) -> np.dtype:
    """The widest float that JAX allows, or the precision asked for; complex if any array is."""
    try:
        chosen = np.dtype(jax.dtypes.canonicalize_dtype(float) if dtype is None else dtype)
    except TypeError:
        raise ValueError(f"dtype={dtype!r} is not a type. Pass float32 or float64.") from None
    option("dtype", chosen.name, ("float32", "float64", "complex64", "complex128"))
    if chosen != jax.dtypes.canonicalize_dtype(chosen):
        raise ValueError(f"dtype={chosen} needs JAX's 64-bit mode. Set JAX_ENABLE_X64=1.")
    return np.promote_types(chosen, np.complex64) if any(map(np.iscomplexobj, arrays)) else chosen


def rounding(dtype: Any) -> float:
    """The ε of the type that numbers came in, or of JAX's type for them if that is coarser."""
    inexact = isinstance(dtype, np.dtype) and jnp.issubdtype(dtype, jnp.inexact)
    return float(jnp.finfo(jax.dtypes.canonicalize_dtype(dtype if inexact else float)).eps)
