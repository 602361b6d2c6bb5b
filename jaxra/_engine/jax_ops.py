"""`ops` on JAX. `numpy_ops` has the same names, with the meanings that are given here."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np
from jax import Array, lax

from jaxra._engine import memory

P = ParamSpec("P")
T = TypeVar("T")

vmap, map, scan = jax.vmap, lax.map, lax.scan
cond, switch, while_loop, fori_loop = lax.cond, lax.switch, lax.while_loop, lax.fori_loop
platform_dependent, optimization_barrier = lax.platform_dependent, lax.optimization_barrier
stop_gradient = lax.stop_gradient
custom_linear_solve, custom_root = lax.custom_linear_solve, lax.custom_root
complex, cummax, rsqrt, dynamic_slice = lax.complex, lax.cummax, lax.rsqrt, lax.dynamic_slice_in_dim
sigmoid, ndtri = jax.nn.sigmoid, jax.scipy.special.ndtri
block_diag, solve_triangular = jax.scipy.linalg.block_diag, jax.scipy.linalg.solve_triangular
random = jax.random

# How many to take through a chain of steps at a time, so as to stay in the cache.
BLOCK_ENTRIES = sys.maxsize
# A problem with a side shorter than this is solved at no cost to speak of, whatever the route.
NEGLIGIBLE_SIDE = 128
HAS_SYRK = False  # Whether a real aᵀa takes only half the work of another product.
UNTHREADED = 0  # A batch of products of fewer multiplications each is better left unjoined.
UNROLLED = 8  # Along an axis this short, arithmetic that is written out beats a library's.


def precise(function: Callable[P, T]) -> Callable[P, T]:
    """Keep float32 products from falling to TF32. Derivative rules need this as well."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return wrapped


def surely(flags: Any) -> bool:
    """Whether all are known to be true, so that masking by them can be skipped."""
    return False


def with_rules(function: Callable[P, T]) -> Callable[P, T]:
    """A `custom_jvp` or `custom_vmap` function. NumPy calls it without its rules."""
    return function


def scan_with_rules(step: Callable, state: Any, inputs: Any) -> tuple[Any, Any]:
    """`scan`, for a step that has derivative rules. Reverse mode runs it again, to save memory.

    In reverse mode, JAX 0.9 drops those rules as it hoists constants out of the loop, so that
    `jax.hessian` is wrong. It does not look into a `cond` on the loop's counter.
    """
    if jax.__version_info__ >= (0, 10):
        return lax.scan(jax.checkpoint(step), state, inputs)
    step = jax.jit(step)  # So that it is traced once.

    def blank(*args: Any) -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(step, *args))

    @jax.checkpoint
    def guarded(state: Any, each: tuple) -> Any:
        return lax.cond((each[0] >= 0) | True, step, blank, state, each[1])

    return lax.scan(guarded, state, (np.arange(len(jax.tree.leaves(inputs)[0])), inputs))


def map_with_rules(function: Callable, inputs: Any, *, batch_size: int | None = None) -> Any:
    """The same for `map`. A last batch that is short is filled with copies."""
    if batch_size is None:
        return scan_with_rules(lambda _, each: (None, function(each)), None, inputs)[1]
    count = len(jax.tree.leaves(inputs)[0])
    batches = -(-count // batch_size)
    places = np.arange(count + -count % batches).clip(max=count - 1).reshape(batches, -1)
    found = map_with_rules(vmap(function), jax.tree.map(lambda a: take(a, places), inputs))
    return jax.tree.map(lambda a: lax.collapse(a, 0, 2)[:count], found)


def for_derivatives(vanishing: Callable[[], T], like: Any) -> T:
    """Zeros of `like`'s shapes that carry derivatives, which NumPy need not work out."""
    return vanishing()


def detached(array: Any) -> np.ndarray:
    """Safe from its owner's later changes, since JAX may read it after the call has returned."""
    return memory.aligned_copy(array)


def key(key: Any) -> Array:
    """A typed key, in the form that `random` takes."""
    return key


def squares(a: Array, axis: int) -> Array:
    """The sum of the squared moduli."""
    return (a.real**2 + a.imag**2 if jnp.iscomplexobj(a) else a**2).sum(axis)


def column_sums(table: Array) -> Array:
    return table.sum(0)


def shifted(table: Array, shift: Array, scale: Any, *, overwrite: bool = False) -> Array:
    """Each row less `shift`, times `scale`. To `overwrite` is to give up the table's memory."""
    return (table - shift[None, :]) * scale


def room(rows: int, columns: int, dtype: Any) -> Array:
    """A matrix to `extend`, up to that many columns. Any that it has beyond those put are zero."""
    return jnp.zeros((rows, columns), dtype)


def extend(a: Array, start: Any, columns: Array) -> Array:
    """With these after the `start` columns that it holds. Only the result may be extended again."""
    return lax.dynamic_update_slice_in_dim(a, columns, start, 1)


def thin_product(a: Array, b: Array) -> Array:
    """a @ b, for a b of few columns."""
    return a @ b


def joined(parts: Iterable[T], length: int, axis: int = 0) -> T:
    """Trees, concatenated along an axis to that length."""
    return jax.tree.map(lambda *each: jnp.concatenate(each, axis), *parts)


def one_at_a_time(function: Callable[P, T]) -> Callable[P, T]:
    """For a function whose loop extends a matrix by more in some batch elements than in others."""
    return function


def take(a: Any, index: Any, axis: int = 0) -> Array:
    """Indexing along an axis, for an index that may differ across a batch."""
    return jnp.asarray(a)[(slice(None),) * (axis % a.ndim) + (index,)]


def put(a: Array, index: Any, values: Any, axis: int = 0) -> Array:
    """A copy with those entries replaced."""
    return a.at[(slice(None),) * (axis % a.ndim) + (index,)].set(values)


def lu_solver(matrix: Array) -> Callable[[Array], Array]:
    return functools.partial(jax.scipy.linalg.lu_solve, jax.scipy.linalg.lu_factor(matrix))


def assignment(cost: Array) -> Array:
    """The column for each row of a square matrix that makes the total cost least."""
    from optax.assignment import hungarian_algorithm  # It would slow jaxra's import.

    rows, columns = hungarian_algorithm(cost)
    return columns[jnp.argsort(rows)]


def _unbatched_on_cpu(routine: Callable[[Array], T]) -> Callable[[Array], T]:
    """jaxlib 0.9 shares a batch of SVDs among the threads of the pool that runs the call.

    If each thread is in such a call, none is left to do the work, and the program hangs.
    """
    if jax.__version_info__ >= (0, 10):
        return routine

    @jax.custom_batching.custom_vmap
    def each(a: Array) -> T:
        def loop(a: Array) -> T:
            found = lax.map(routine, a.reshape(-1, *a.shape[-2:]))
            return jax.tree.map(lambda leaf: leaf.reshape(a.shape[:-2] + leaf.shape[1:]), found)

        return routine(a) if a.ndim == 2 else lax.platform_dependent(a, cpu=loop, default=routine)

    @each.def_vmap
    def _(size: int, batched: list[bool], a: Array) -> tuple[T, Any]:
        return (found := each(a)), jax.tree.map(lambda _: True, found)

    return each


def _of_finite(routine: Callable[[Array], T]) -> Callable[[Array], T]:
    """A matrix that is not finite gets NaN. Given one, cuSOLVER may fail the whole batch."""

    def guarded(a: Array) -> T:
        is_finite = jnp.isfinite(a).all()
        found = routine(jnp.where(is_finite, a, 0))
        return jax.tree.map(lambda part: jnp.where(is_finite, part, jnp.nan), found)

    return guarded


def _thin_svd(a: Array, algorithm: Any = None) -> tuple:
    return tuple(lax.linalg.svd(a, full_matrices=False, algorithm=algorithm))


svd = _of_finite(_unbatched_on_cpu(_thin_svd))
svdvals = _of_finite(_unbatched_on_cpu(lambda a: jnp.linalg.svdvals(a)))
# By QR iteration, where `svd` divides and conquers.
svd_by_qr = _of_finite(functools.partial(_thin_svd, algorithm=lax.linalg.SvdAlgorithm.QR))
