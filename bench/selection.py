"""Forward selection in RDA, against vegan's ordiR2step.

Both start from the tables, and make 499 permutations for each step. jaxra also tests all the terms
first, and fits the chosen model.
"""

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import Case, Timed, rscript

SCRIPT = """
read <- function(name) t(matrix(readBin(name, "double", file.size(name) / 8), ncol = {samples}))
x <- as.data.frame(read("x")); y <- read("y")
time <- system.time(model <- ordiR2step(rda(y ~ 1, x), rda(y ~ ., x), trace = FALSE))
cat(time[["elapsed"]], sprintf("%.17g", sum(model$anova$R2.adj)))
"""


def tables(samples: int, terms: int, species: int) -> tuple:
    """A third of the terms matter, and a sixth too weakly to be chosen."""
    rng = np.random.default_rng(0)
    sizes = np.zeros(terms)
    sizes[: terms // 2] = 0.5 / samples**0.5
    sizes[: terms // 3] = np.linspace(0.8, 0.5, terms // 3)
    x, slopes = rng.normal(size=(samples, terms)), rng.normal(size=(terms, species))
    return x, x * sizes @ slopes + rng.normal(size=(samples, species))


def with_jaxra(x: np.ndarray, y: np.ndarray) -> Timed:
    import pandas as pd

    import jaxra

    def select(*frames: Any) -> float:
        found = jaxra.analyze(frames[0], frames[1], "rda").forward_select(n_permutations=499)
        return found.table["adjusted_r_squared"].sum()

    return Timed.of(select, pd.DataFrame(x), pd.DataFrame(y))


def with_vegan(x: np.ndarray, y: np.ndarray) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        x.tofile(Path(folder, "x"))
        y.tofile(Path(folder, "y"))
        return Timed(*rscript(SCRIPT.format(samples=len(x)), folder))


def case(samples: int = 200, terms: int = 30, species: int = 100) -> Case:
    return Case(
        f"Forward selection, {samples} sites × {terms} terms and {species} species",
        functools.partial(tables, samples, terms, species),
        with_jaxra,
        {"vegan": with_vegan},
    )
