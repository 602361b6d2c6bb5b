"""Rebuild the API reference from the docstrings, and the tutorials' pictures from their code."""

import contextlib
import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib import pyplot

import jaxra

ROOT = Path(__file__).parents[1]
TUTORIALS = ("ecology", "climate", "signals")


def run(page: str) -> dict[str, Any]:
    """Run a page's Python blocks from the root of the clone, and return what they define."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks, f"{page} has no code."
    names: dict[str, Any] = {}
    with contextlib.chdir(ROOT):
        exec(compile("\n".join(blocks), page, "exec"), names)
    return names


def reference() -> str:
    parts = ["# API reference", "`make docs` builds this page from the docstrings."]
    for module in (jaxra, jaxra.bases, jaxra.plot, jaxra.sklearn):
        found = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        found = {name: each for name, each in found.items() if callable(each)}
        links = (f"[{name}](#{_anchor(module.__name__, name)})" for name in found)
        parts += [f"## {module.__name__}", _prose(module), " ·\n".join(links)]
        for name, each in found.items():
            parts += _entry(f"{module.__name__}.{name}", each)
    return "\n\n".join(filter(None, parts)) + "\n"


def _anchor(module: str, name: str) -> str:
    """A class may differ from a function only in case, so the anchors are explicit."""
    return f"{module}.{name}".replace(".", "-") + "-class" * name[0].isupper()


def _entry(path: str, value: Any) -> Iterator[str]:
    yield f'### <a id="{_anchor(*path.rsplit(".", 1))}"></a>{path}'
    if not inspect.isclass(value) or _is_built_by_users(value):
        yield f"`{_call(path.rsplit('.', 1)[1], value)}`"
    yield _prose(value)
    for name, member in _members(value):
        is_property = isinstance(inspect.getattr_static(value, name), property)
        yield f"#### `.{name if is_property else _call(name, member)}`"
        yield _prose(member)


def _is_built_by_users(kind: type) -> bool:
    """Results are not, and their fields are listed as attributes."""
    if dataclasses.is_dataclass(kind):
        return "Parameters" in (kind.__doc__ or "")
    return kind.__module__ == "jaxra.sklearn"


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    if inspect.isclass(value):
        ours = (kind for kind in value.__mro__ if kind.__module__.startswith("jaxra"))
        names = dict.fromkeys(name for kind in ours for name in vars(kind) if name[0] != "_")
        for name in names:
            member = getattr(value, name, None)
            function = member.fget if isinstance(member, property) else member
            if getattr(function, "__module__", "").startswith("jaxra") and function.__doc__:
                yield name, member


def _call(name: str, function: Any) -> str:
    """Without the annotations, which print differently from one version of JAX to the next."""
    signature = inspect.signature(function)
    parameters = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    text = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", text)


def _prose(value: Any) -> str:
    """NumPy's sections of names and indented descriptions, as Markdown lists."""
    text, *sections = re.split(r"\n\n(\w+)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""))
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        items = re.sub(r"^(\S.*)\n {4}", r"- `\1`: ", body, flags=re.MULTILINE)
        text += f"\n\n{title}:\n\n" + items.replace("\n    ", "\n  ")
    return text


def main() -> None:
    (ROOT / "docs/api.md").write_text(reference(), "utf-8")
    for name in TUTORIALS:
        run(f"docs/{name}.md")
        pyplot.savefig(ROOT / f"docs/{name}.png", dpi=100)
        pyplot.close("all")


if __name__ == "__main__":
    main()
