"""From a new interpreter to the first fit of a small table."""

import functools
import subprocess
import sys

import numpy as np

from bench.harness import Case

TABLES = "import numpy as np; x, y = np.split(np.random.default_rng(0).random((24, 58)), [14], 1)"
JAXRA = "import jaxra; fit = jaxra.pls(jaxra.Moments.from_data(x, y), 2); v = fit.x_weights"
SCIKIT_LEARN = (
    "import sklearn.cross_decomposition as c; v = c.PLSSVD(scale=False).fit(x, y).x_weights_"
)


def in_a_new_interpreter(code: str) -> np.ndarray:
    program = f"{TABLES}; {code}; print(*abs(np.asarray(v)).ravel())"
    return np.array(subprocess.check_output([sys.executable, "-c", program]).split(), float)


def case() -> Case:
    return Case(
        "Import and first fit, 24 samples × 14 and 44",
        tuple,
        functools.partial(in_a_new_interpreter, JAXRA),
        {"scikit-learn": functools.partial(in_a_new_interpreter, SCIKIT_LEARN)},
    )
