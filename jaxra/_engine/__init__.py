"""The two engines that run the numerical source: NumPy at once, or JAX by compiling it.

The source names neither. It calls `xp`, which is `numpy` or `jax.numpy`, and `ops`, which has
control flow, batching, random numbers and the other things in which they differ.
"""

from jaxra._engine.choice import (
    compiled_if,
    entry,
    host_entry,
    resumed,
    use_engine,
    user_function,
    user_items,
)
from jaxra._engine.current import on_numpy, ops, xp
from jaxra._engine.jax_ops import precise
from jaxra._engine.programs import program

__all__ = [
    "compiled_if",
    "entry",
    "host_entry",
    "on_numpy",
    "ops",
    "precise",
    "program",
    "resumed",
    "use_engine",
    "user_function",
    "user_items",
    "xp",
]
