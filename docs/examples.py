"""Run the code on the manual's pages. As a script, it redraws the tutorials' pictures."""

import contextlib
import re
from pathlib import Path
from typing import Any

from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
TUTORIALS = ("ecology", "gasoline", "climate", "signals", "models", "layer")


def run(page: str) -> dict[str, Any]:
    """Run a page's Python blocks from the root of the clone, and return what they define."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks, f"{page} has no code."
    names: dict[str, Any] = {}
    with contextlib.chdir(ROOT):
        exec(compile("\n".join(blocks), page, "exec"), names)
    return names


def main() -> None:
    for name in TUTORIALS:
        run(f"docs/{name}.md")
        pyplot.gcf().savefig(ROOT / f"docs/{name}.png", dpi=100)
        pyplot.close("all")


if __name__ == "__main__":
    main()
