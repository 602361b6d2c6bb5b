"""`jax.jit` for steps that are often small, where compiling takes far longer than running."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from jaxra._core.trees import is_transformed

T = TypeVar("T")

SMALL = 4096  # entries in the largest argument
HASTY: dict[str, Any] = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 10):
    HASTY["xla_cpu_use_fusion_emitters"] = False


def program(*static: int) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Compile with these arguments static. For small arrays on a CPU, do not optimise the code."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        optimised = jax.jit(function, static_argnums=static)
        hasty = jax.jit(function, static_argnums=static, compiler_options=HASTY)

        @functools.wraps(function)
        def run(*args: Any) -> T:
            return (hasty if _is_small(args) else optimised)(*args)

        return run

    return decorate


def _is_small(args: tuple) -> bool:
    leaves = jax.tree.leaves(args)
    if jax.default_backend() != "cpu" or any(getattr(leaf, "size", 1) > SMALL for leaf in leaves):
        return False
    return not is_transformed(leaves)  # Only the outermost program may have options.
