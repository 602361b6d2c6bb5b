"""Pictures of fits, spectra and sweeps.

Each function draws on `ax`, by default in a new pyplot figure, and returns those axes. `at`
picks one element of a batch by its index. Names and units are drawn as plain text.

An `Analysis` can stand for a fit, a spectrum or a sweep. Its parts are then chosen by label:
components from 1, variables by name, and with `at` the nearest frequency.
"""

from jaxra.plot._calibration import outliers, predicted, rmse, scores, spectra
from jaxra.plot._climate import band_map, correlation_map, skill, skill_map
from jaxra.plot._components import patterns, scree
from jaxra.plot._frequency import (
    coherence,
    explained_power,
    gain,
    held_out_power,
    impulse_response,
    phase,
)
from jaxra.plot._maps import pattern_map
from jaxra.plot._style import COLORS
from jaxra.plot._sweeps import alpha_path, sweep_map, validation
from jaxra.plot._triplot import triplot
from jaxra.plot._venn import venn

__all__ = [
    "COLORS",
    "alpha_path",
    "band_map",
    "coherence",
    "correlation_map",
    "explained_power",
    "gain",
    "held_out_power",
    "impulse_response",
    "outliers",
    "pattern_map",
    "patterns",
    "phase",
    "predicted",
    "rmse",
    "scores",
    "scree",
    "skill",
    "skill_map",
    "spectra",
    "sweep_map",
    "triplot",
    "validation",
    "venn",
]
