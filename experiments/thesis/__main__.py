"""Redraw the figures of Liu (2011), and print the numbers that it states beside jaxra's."""

from experiments.output import picture_folder, save
from experiments.thesis import frequency_domain, model, selection, time_domain
from experiments.thesis.report import Chapter, as_table


def chapters() -> list[Chapter]:
    return [part.reproduce() for part in (model, selection, time_domain, frequency_domain)]


def main() -> None:
    folder, results = picture_folder(__doc__), chapters()
    print(as_table([claim for chapter in results for claim in chapter.claims]))
    figures = {name: figure for chapter in results for name, figure in chapter.figures.items()}
    save(figures, folder / "thesis")


if __name__ == "__main__":
    main()
