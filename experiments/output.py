"""What the experiments share in how they report."""

import argparse
from pathlib import Path

# Okabe and Ito's, which stay distinct under colour blindness.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")


def picture_folder(description: str | None) -> Path:
    """The folder named on the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", type=Path, default="figures", help="for the pictures")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    return folder
