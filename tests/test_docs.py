"""The code in the README and the docs runs, one page at a time."""

import numpy as np
import pytest
from matplotlib import pyplot

import jaxra
from docs.build import ROOT, reference, run
from experiments import pacific
from tests.helpers import assert_close, least_squares

PAGES = sorted(p.name for p in ROOT.glob("docs/*.md") if "```python" in p.read_text("utf-8"))


@pytest.fixture(autouse=True)
def _no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_the_readme():
    names = run("README.md")
    assert names["swept"].shape == (100, 20, 3)
    assert_close(names["slope"], -0.6297622663195364, 1e-6)
    x, y, fit = names["x"], np.asarray(names["y"]), names["fit"]
    assert_close(fit.predict(x), least_squares(np.asarray(fit.transform(x)), y))


@pytest.mark.parametrize("page", PAGES)
def test_the_manual(page):
    """The pages make their own assertions."""
    run(f"docs/{page}")


def test_the_api_reference_is_current():
    """`make docs` rebuilds it."""
    assert (ROOT / "docs/api.md").read_text("utf-8") == reference()


def test_the_tropics_predict_a_third_of_the_north_pacific():
    x, y = (region.table() for region in pacific.regions())
    skill = jaxra.cross_validate(x, y, 3, alphas=pacific.ALPHAS).score[:, -1]
    assert 0.3 < skill.max() < 0.35
    assert skill.max() > max(skill[0], skill[-1])
