"""A formula's terms. It has column names, +, : and *, and nothing is evaluated."""

import itertools
import re
from collections.abc import Hashable, Sequence

from jaxra._labels.names import quoted, suggestion
from jaxra._labels.reading.habits import formula_remedy

Term = tuple[Hashable, ...]

MOST_CROSSED = 5000  # Twelve terms give 4,083.
TOKEN = re.compile(r"\s*(?:`(?P<exact>(?:[^`]|``)+)`\s*|(?P<bare>[^+:*]*))(?P<sign>[+:*]|\Z)")
ONLY_NAMES = "A formula has only column names, +, : and *."
GRAMMAR = (
    f"{ONLY_NAMES} Put a name that holds one of those signs in backticks, and pass conditions as "
    "given=."
)


def terms_of(formula: str, columns: Sequence[Hashable], argument: str = "formula") -> list[Term]:
    """Main effects first and then interactions, as in R."""
    if not isinstance(formula, str):
        raise ValueError(f"{argument} must be text, such as 'a + b*c'. {GRAMMAR}")
    # A sum of products of interactions.
    summands: list[list[list[Hashable]]] = [[[]]]
    for name, sign in _tokens(formula):
        summands[-1][-1].append(_column(name, columns, argument, formula))
        if sign == "*":
            summands[-1].append([])
        elif sign == "+":
            summands.append([[]])
    if sum(2 ** len(each) - 1 - len(each) for each in summands) > MOST_CROSSED:
        raise ValueError(
            f"{argument} crosses {max(map(len, summands))} terms with *, and may expand to at most "
            f"{MOST_CROSSED:,} interactions. Join them with +, and name the interactions with :."
        )
    terms: dict[frozenset, Term] = {}
    for term in itertools.chain.from_iterable(map(_crossed, summands)):
        terms.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return sorted(terms.values(), key=len)


def _tokens(formula: str) -> list[tuple[str, str]]:
    tokens = []
    for token in TOKEN.finditer(formula):
        name = token["exact"].replace("``", "`") if token["exact"] else token["bare"].strip()
        tokens.append((name, token["sign"]))
        if not token["sign"]:
            break
    return tokens


def _crossed(factors: list[list[Hashable]]) -> list[Term]:
    terms: list[Term] = []
    for factor in factors:
        terms += [tuple(factor), *[(*term, *factor) for term in terms]]
    return terms


def _column(name: str, columns: Sequence[Hashable], argument: str, formula: str) -> Hashable:
    where = f"{argument}={formula!r}"
    if not name:
        raise ValueError(f"{where} lacks a name. {GRAMMAR}")
    for spelled in (str, lambda column: str(column).strip()):
        if len(found := [column for column in columns if spelled(column) == name]) == 1:
            return found[0]
    remedy = f"{suggestion(name, columns)} {GRAMMAR}"
    if habit := formula_remedy(name, formula):
        remedy = f"{ONLY_NAMES} {habit}"
    raise ValueError(f"{where} has {quoted(name)}, which is not a column of x. {remedy}")
