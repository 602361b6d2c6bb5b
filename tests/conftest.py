import gc
import os

import jax

# The tests run side by side, and OpenBLAS's threads spin when the cores are busy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Otherwise the first of them takes most of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Nearly all the tests' time goes to compiling. `XLA_FLAGS= make test` optimises as usual.
QUICK = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
if jax.__version_info__ < (0, 10):
    QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK)

# Tracing makes millions of objects that live on, and records a deep stack for each operation.
gc.set_threshold(200_000, 50, 1000)
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_include_full_tracebacks_in_locations", False)

jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_addoption(parser):
    parser.addoption("--brief", action="store_true", help="run only the first case of each test")


def pytest_collection_modifyitems(config, items):
    """Lowering for CUDA is where versions of JAX differ most, so it keeps all its cases."""
    if config.getoption("--brief"):
        first = {(item.path, item.originalname): item for item in reversed(items)}
        kept = {*first.values(), *(item for item in items if "cuda" in item.originalname)}
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = [item for item in items if item in kept]
