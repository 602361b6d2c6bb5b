"""What people bring from R and other libraries, and what to write here instead."""

import re
from typing import Any

from jaxra._core import checks

OPTIONS = {
    "scale": 'Pass standardize=True to scale both blocks to unit variance, or standardize="x" or '
    '"y" for one. vegan\'s scale is "y", R\'s plsr has "x", and scikit-learn\'s is True.',
    **dict.fromkeys(["ncomp", "n_modes", "k"], 'Pass n_components, which may be "cv".'),
    **dict.fromkeys(["cv", "validation", "segments"], "Pass folds=, and read held_out and rmse."),
    **dict.fromkeys(["condition", "conditions", "covariates"], "Pass conditions as given=."),
    **dict.fromkeys(["metric", "dist"], "Pass distance=, as in distance='braycurtis'."),
    **dict.fromkeys(["permutations", "strata"], "It is for result.test. Blocks are groups=."),
    "data": "Pass that table as x, which comes first, and choose its columns with formula=.",
    "use_coslat": 'Pass weights="coslat".',
}

VALUES = {
    "dbrda": 'Pass method="rda" with a distance=.',
    **dict.fromkeys(["ca", "CA"], 'Pass method="correspondence".'),
    **dict.fromkeys(["plsda", "pls-da"], 'Pass method="pls", with classes as y.'),
    **dict.fromkeys(["plsr", "mca"], 'Pass method="pls".'),
    **dict.fromkeys(["pcr", "eof"], 'Pass method="pca".'),
    "pa": 'Pass transform="presence".',
    "normalize": 'Pass transform="chord".',
}

CALL = re.compile(r"(?P<function>[\w.]+)\s*\(\s*(?P<argument>[^(),]*).*")
FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt")


def require_known(name: str, value: Any, choices: tuple) -> None:
    if isinstance(value, str) and value not in choices and value in VALUES:
        raise ValueError(f"{name}={value!r} has another name here. {VALUES[value]}")
    checks.option(name, value, choices)


def formula_remedy(name: str, formula: str) -> str | None:
    """For a part of a formula that is not a column."""
    found = re.search(r"Condition\s*\(([^()]*)\)", formula)
    condition = f"Take Condition() out, and pass given={found[1]!r}." if found else ""
    if "~" in name or name == ".":
        right = formula.rpartition("~")[2].strip()
        remedy = f"Write only the right side, as formula={right!r}. The responses are passed as y."
        if right.startswith("."):
            remedy = "To use all of x's columns, leave formula out. The responses are passed as y."
        if right == "1":
            remedy = 'With no predictors, pass the responses alone, and method="pca".'
        return f"{remedy} {condition}".strip()
    if not (call := CALL.fullmatch(name)):
        return "To leave a column out, drop it from x." if re.search(r"(^|\s)-", name) else None
    function, argument = call["function"].removeprefix("np."), call["argument"].strip()
    if function == "Condition":
        return condition
    if function in ("factor", "as.factor", "C", "ordered"):
        return f'To treat it as classes, pass x.astype({{{argument!r}: "category"}}).'
    if function == "scale":
        return 'To scale the predictors, pass standardize="x".'
    if function == "log" and f"log({argument}+1)".replace(" ", "") in formula.replace(" ", ""):
        function = "log1p"
    elif not (function in FUNCTIONS and name.endswith(")") and "," not in name):
        is_known = function in (*FUNCTIONS, "I", "poly", "exp")
        return "So add that to x as a column of its own." if is_known else None
    column = f"x[{argument!r}]"
    return f"So transform it first: {column} = np.{function}({column})."
