"""The reproduction of the thesis, and the experiment on real fields."""

import io
import re
from pathlib import Path

import numpy as np

from experiments import el_nino
from experiments.thesis import __main__ as thesis
from experiments.thesis import selection
from experiments.thesis.report import as_table
from tests.helpers import assert_relative, needs_pacific, pacific

PAGE = (Path(__file__).parents[1] / "docs/thesis.md").read_text("utf-8")


def test_the_page_has_every_figure_and_todays_numbers():
    chapters = thesis.chapters()
    assert as_table([claim for chapter in chapters for claim in chapter.claims]) in PAGE
    figures = {name: figure for chapter in chapters for name, figure in chapter.figures.items()}
    expected = ["2_2", "2_3", "2_4", "2_5", "4_1", *(f"6_{n}" for n in range(1, 15))]
    assert list(figures) == re.findall(r"\(thesis/(\w+)\.png\)", PAGE) == expected
    for figure in figures.values():
        figure.savefig(io.BytesIO(), dpi=20)


def test_figure_4_1_follows_its_formula():
    alphas, variances = np.array([[1], [0.5], [0]]), selection.VARIANCES
    expected = (selection.SCALES * variances) ** 2 / (alphas + (1 - alphas) * variances)
    assert_relative(selection.criteria(), expected)


@needs_pacific
def test_sst_predicts_pressure_best_in_the_el_nino_band():
    fields = pacific(el_nino.YEARS)
    slower, band, faster = el_nino.analyse(*fields, [*el_nino.BANDS.values()][:3]).held_out
    assert band > 0.5 > 0.3 > max(slower, faster)
