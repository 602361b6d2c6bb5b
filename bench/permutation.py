"""999 permutations of 2,000 samples, 50 predictors and 500 responses, against vegan's anova.cca.

jaxra starts from the tables. vegan's time leaves out its own fit, and it gets all the cores.
Without Rscript and vegan on the PATH, only jaxra runs.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxra
from bench.timing import best_of

SAMPLES, PREDICTORS, RESPONSES, PERMUTATIONS = 2000, 50, 500, 999
SCRIPT = f"""
if (!suppressMessages(requireNamespace("vegan", quietly = TRUE))) quit()
read <- function(name) t(matrix(readBin(name, "double", file.size(name) / 8), ncol = {SAMPLES}))
model <- vegan::rda(read("y"), read("x"))
time <- system.time(
    test <- anova(model, permutations = {PERMUTATIONS}, parallel = {os.cpu_count()}))
cat(time[["elapsed"]], sprintf("%.17g", test$F[1]), test$Pr[1], format(packageVersion("vegan")))
"""


def with_jaxra(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    key = jax.random.key(0)
    result = jaxra.permutation_test(x, y, key=key, n_permutations=PERMUTATIONS, progress=False)
    return float(result.statistic), float(result.p_value)


def with_vegan(x: np.ndarray, y: np.ndarray) -> list[str]:
    """Seconds, F, p and its version, or nothing if it is not installed."""
    if not shutil.which("Rscript"):
        return []
    with tempfile.TemporaryDirectory() as folder:
        x.tofile(Path(folder, "x"))
        y.tofile(Path(folder, "y"))
        # Its workers each take a core, so threads within them would only get in the way.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        command = ["Rscript", "-e", SCRIPT]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def main() -> None:
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(SAMPLES, PREDICTORS)), rng.normal(size=(SAMPLES, RESPONSES))
    first, _ = best_of(1, with_jaxra, x, y)
    best, (statistic, p_value) = best_of(3, with_jaxra, x, y)
    print(f"jaxra on JAX {jax.__version__}: {best:.2f} s, after {first - best:.1f} s of compiling")
    if not (found := with_vegan(x, y)):
        print("vegan was skipped: it needs Rscript, and conda-forge's r-vegan or the like.")
        return
    seconds, their_statistic, their_p_value = map(float, found[:3])
    if not abs(their_statistic / statistic - 1) < 1e-8:
        raise SystemExit(f"vegan's F is {their_statistic}, and jaxra's {statistic}")
    print(f"vegan {found[3]}: {seconds:.1f} s, so jaxra is {seconds / best:.0f}× as fast")
    print(f"F = {statistic:.6f} in both. p = {p_value:.3f}, and {their_p_value:.3f} in vegan.")


if __name__ == "__main__":
    main()
