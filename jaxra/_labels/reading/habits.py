"""What people bring from R and other libraries, and what to write here instead."""

import re

OPTIONS = {
    "scale": 'Pass standardize=True to scale both blocks to unit variance, or standardize="x" or '
    '"y" for one. vegan\'s scale is "y", R\'s plsr has "x", and scikit-learn\'s is True.',
    **dict.fromkeys(["ncomp", "n_modes", "k"], 'Pass n_components, which may be "cv".'),
    **dict.fromkeys(["cv", "validation", "segments"], "Pass folds=, and read held_out and rmse."),
    **dict.fromkeys(["condition", "conditions", "covariates"], "Pass conditions as given=."),
    **dict.fromkeys(["metric", "dist"], "Pass distance=, as in distance='braycurtis'."),
    "data": "Pass that table as x, which comes first, and choose its columns with formula=.",
    "use_coslat": 'Pass weights="coslat".',
}

CALL = re.compile(r"(?P<function>[\w.]+)\s*\(\s*(?P<argument>[^(),]*).*")
FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt")


def formula_remedy(name: str, formula: str) -> str | None:
    """For a part of a formula that is not a column."""
    if "~" in name or name == ".":
        right = formula.rpartition("~")[2].strip()
        if right.split()[:1] == ["."]:
            return "To use all of x's columns, leave formula out. The responses are passed as y."
        return f"Write only the right side, as formula={right!r}. The responses are passed as y."
    if not (call := CALL.fullmatch(name)):
        return "To leave a column out, drop it from x." if re.search(r"(^|\s)-", name) else None
    function, argument = call["function"].removeprefix("np."), call["argument"].strip()
    if function == "Condition":
        inner = re.search(r"Condition\s*\(([^()]*)\)", formula)
        return f"Take it out of the formula, and pass given={inner[1] if inner else argument!r}."
    if function in ("factor", "as.factor", "C", "ordered"):
        return f'To treat it as classes, pass x.astype({{{argument!r}: "category"}}).'
    if function == "scale":
        return 'To scale the predictors, pass standardize="x".'
    if function in FUNCTIONS:
        column = f"x[{argument!r}]"
        return f"Nothing is evaluated, so transform it first: {column} = np.{function}({column})."
    if function in ("I", "poly", "exp"):
        return "Nothing is evaluated, so add that to x as a column of its own, and name it."
    return None
