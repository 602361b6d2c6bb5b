import os

# The tests run side by side, and OpenBLAS's threads spin when the cores are busy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax

jax.config.update("jax_numpy_rank_promotion", "raise")
