"""What the experiments share in how they report."""

import argparse
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from jaxra.plot import COLORS

__all__ = ["COLORS", "panels", "parser", "picture_folder", "save"]


def parser(description: str | None, *files: str) -> argparse.ArgumentParser:
    """For the paths of these files, and then of a folder for the pictures."""
    parser = argparse.ArgumentParser(description=description)
    for name in files:
        parser.add_argument(name, type=Path)
    parser.add_argument("folder", nargs="?", type=Path, default="figures", help="for the pictures")
    return parser


def picture_folder(description: str | None) -> Path:
    """The folder named on the command line."""
    folder = parser(description).parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def panels(
    rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def save(figures: dict[str, Figure], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=100)
    print(f"\nThe pictures are in {folder}/.")
