"""jaxra's main job, on the coupled model and then on real sea surface temperature."""

import argparse
from pathlib import Path

from experiments import coupled, pacific


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="figures", help="for the pictures")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for experiment in (coupled, pacific):
        experiment.run(folder)
        print()
    print(f"The pictures are in {folder}/.")


if __name__ == "__main__":
    main()
