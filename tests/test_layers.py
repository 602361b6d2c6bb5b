"""The rules of docs/architecture.md that a program can check."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import jaxra

PACKAGE = Path(jaxra.__file__).parent
LAYERS = [
    {"_engine", "_extras"},
    {"_linalg"},
    {"_core"},
    {"_sources"},
    {"_methods"},
    {"_batching"},
    {"_inference"},
    {"_labels", "bases", "plot", "sklearn"},
    {"__init__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
EXTRAS = {"cftime", "dask", "formulaic", "pandas", "sklearn", "xarray"}


def imports():
    """Each module's place in the package, and the dotted parts of each name that it imports."""
    for path in PACKAGE.rglob("*.py"):
        place = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((place, prefix + each.name.split(".")) for each in node.names)


def test_imports_point_down():
    ours = [(place, name) for place, name in imports() if name[0] == "jaxra"]
    assert len(ours) > 500
    assert [(place, name) for place, name in ours if LEVEL[name[1]] > LEVEL[place[0]]] == []


def test_imports_make_no_circle():
    modules = {path.relative_to(PACKAGE).with_suffix("").parts for path in PACKAGE.rglob("*.py")}
    needs = collections.defaultdict(set)
    for place, (package, *name) in imports():
        if package == "jaxra":
            needs[place] |= modules & {tuple(name), tuple(name[:-1])}
    assert sum(map(len, needs.values())) > 500
    graphlib.TopologicalSorter(needs).prepare()


def test_reading_knows_nothing_of_fitting_nor_fitting_of_reporting():
    order = ["reading", "fitting", "reporting", "storing", "results"]
    pairs = {
        (order.index(place[1]), order.index(name[2]))
        for place, name in imports()
        if place[0] == "_labels" and name[1:2] == ["_labels"] and {place[1], name[2]} <= {*order}
    }
    assert all(used <= user for user, used in pairs)
    assert len(pairs) > len(order)


def test_no_two_classes_share_a_name():
    texts = (path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    names = [name for text in texts for name in re.findall(r"^class _?(\w+)", text, re.MULTILINE)]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []


def test_every_fractional_power_of_epsilon_is_a_named_tolerance():
    bare = re.compile(r"(epsilon\(\w+\)|rounding|\.eps) ?\*\* ?[-(]*(0\.|\d ?/)")
    assert [path for path in PACKAGE.rglob("*.py") if bare.search(path.read_text("utf-8"))] == []


def test_the_spine_is_short_and_all_there():
    page = (PACKAGE.parent / "docs/architecture.md").read_text("utf-8")
    spine = re.findall(r"^\| \d+ \| `([\w/]+\.py)`", page, re.MULTILINE)
    assert 2000 < sum(len((PACKAGE / name).read_bytes().splitlines()) for name in spine) < 3300
    named = re.findall(r"`(_\w+/[\w/]+\.py)`", page)
    assert [name for name in named if not (PACKAGE / name).is_file()] == []


def test_only_two_modules_import_an_extra():
    assert {place for place, name in imports() if name[0] in EXTRAS} == {("_extras",), ("sklearn",)}


def test_the_numerical_source_changes_no_array_in_place():
    """`a += b` makes a new array in JAX, but in NumPy changes the one that the caller holds."""
    counters = {"count", "fit", "matrices", "samples"}  # of Python's own types
    numerical = [name for name, level in LEVEL.items() if level <= LEVEL["_inference"]]
    changed = {
        ast.unparse(node.target)
        for name in numerical
        for path in (PACKAGE / name).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.AugAssign) and "_engine" not in path.parts
    }
    assert changed == counters
