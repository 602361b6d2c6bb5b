"""The few patterns in one set of variables that predict another, in time and at each frequency.

Importing jaxra turns on JAX's 64-bit mode, unless JAX_ENABLE_X64 is set in the environment.
"""

import importlib
import os
from typing import Any

import jax

from jaxra import bases, plot
from jaxra._batching.sparse_path import SparsePath, sparse_pca_path
from jaxra._batching.sweep import Sweep, sweep
from jaxra._core.checks import ConvergenceWarning, RankWarning, StationarityWarning
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._engine import use_engine
from jaxra._inference.bootstrap.resampling import bootstrap
from jaxra._inference.bootstrap.summary import Bootstrap, Estimate
from jaxra._inference.likelihood import Calibrated, calibrate
from jaxra._inference.permutation.anova import PermutationTest, permutation_test
from jaxra._inference.permutation.frequency import FrequencyTest, frequency_test
from jaxra._inference.permutation.pls import TraceTest, trace_test
from jaxra._inference.regression import (
    Partition,
    adjusted_r_squared,
    variance_inflation,
)
from jaxra._inference.residuals import ResidualTest, durbin_watson, ljung_box, moran
from jaxra._inference.validation.cross import Validation, cross_validate
from jaxra._inference.validation.segments import chance_share, held_out_share
from jaxra._inference.validation.tuning import Tuned, tune_alpha
from jaxra._labels.analysis import Analysis, load
from jaxra._labels.analyze import analyze
from jaxra._labels.reporting.adequacy import ResidualCheck
from jaxra._labels.reporting.fractions import Fractions
from jaxra._labels.reporting.hindcast import Forecasts, Hindcast
from jaxra._labels.reporting.intervals import Intervals
from jaxra._labels.reporting.maps import CorrelationMap, CorrelationMaps
from jaxra._labels.reporting.ordination import Ordination
from jaxra._labels.reporting.selection import Selection
from jaxra._labels.reporting.significance import Significance
from jaxra._labels.reporting.simulated import SpectralIntervals
from jaxra._labels.reporting.summary import Summary
from jaxra._labels.results.calibration import PredictionInterval
from jaxra._labels.results.climate import BandMaps
from jaxra._labels.results.models import Outlook
from jaxra._labels.series import anomalies, embed, hilbert
from jaxra._labels.variation import partition_variation
from jaxra._methods.cca import cca
from jaxra._methods.continuum import crpls, pls, rda, regression
from jaxra._methods.covariances import rotated_mca
from jaxra._methods.gls.correlation import AR1, Exponential
from jaxra._methods.gls.fitting import GLSFit, gls
from jaxra._methods.neural.encoded import EncodedFit, EncoderHistory
from jaxra._methods.neural.rda import History, neural_rda
from jaxra._methods.pca import pca
from jaxra._methods.redundancy import Redundancy, redundancy_index
from jaxra._methods.sparse.pca import SparseFit, sparse_pca
from jaxra._methods.spectral.alignment import align
from jaxra._methods.spectral.band import Band, band_summary
from jaxra._methods.spectral.coherence import Coherence, coherence, multiple_coherence
from jaxra._methods.spectral.lags import LagFilter, lag_filter
from jaxra._methods.varimax import varimax
from jaxra._sources.abundances import chord, hellinger
from jaxra._sources.autoregression import Autoregression
from jaxra._sources.coupled import coupled_model
from jaxra._sources.filtering import ModelForecast
from jaxra._sources.spectra.estimators import multitaper, welch
from jaxra._sources.spectra.tapers import dpss
from jaxra._sources.state_space import StateSpace

# Otherwise JAX silently rounds NumPy input to float32, and these problems are ill-conditioned.
if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)


def __getattr__(name: str) -> Any:
    """`jaxra.sklearn` needs an extra, so it is imported when it is first used."""
    if name == "sklearn":
        return importlib.import_module("jaxra.sklearn")
    raise AttributeError(f"module 'jaxra' has no attribute {name!r}")


__all__ = [
    "AR1",
    "Analysis",
    "Autoregression",
    "Band",
    "BandMaps",
    "Bootstrap",
    "Calibrated",
    "Coherence",
    "ConvergenceWarning",
    "CorrelationMap",
    "CorrelationMaps",
    "EncodedFit",
    "EncoderHistory",
    "Estimate",
    "Exponential",
    "Fit",
    "Forecasts",
    "Fractions",
    "FrequencyTest",
    "GLSFit",
    "Hindcast",
    "History",
    "Intervals",
    "LagFilter",
    "ModelForecast",
    "Moments",
    "Ordination",
    "Outlook",
    "Partition",
    "PermutationTest",
    "PredictionInterval",
    "RankWarning",
    "Redundancy",
    "ResidualCheck",
    "ResidualTest",
    "Selection",
    "Significance",
    "SparseFit",
    "SparsePath",
    "SpectralIntervals",
    "StateSpace",
    "StationarityWarning",
    "Summary",
    "Sweep",
    "TraceTest",
    "Tuned",
    "Validation",
    "adjusted_r_squared",
    "align",
    "analyze",
    "anomalies",
    "band_summary",
    "bases",
    "bootstrap",
    "calibrate",
    "cca",
    "chance_share",
    "chord",
    "coherence",
    "coupled_model",
    "cross_validate",
    "crpls",
    "dpss",
    "durbin_watson",
    "embed",
    "frequency_test",
    "gls",
    "held_out_share",
    "hellinger",
    "hilbert",
    "lag_filter",
    "ljung_box",
    "load",
    "moran",
    "multiple_coherence",
    "multitaper",
    "neural_rda",
    "partition_variation",
    "pca",
    "permutation_test",
    "plot",
    "pls",
    "rda",
    "redundancy_index",
    "regression",
    "rotated_mca",
    "sparse_pca",
    "sparse_pca_path",
    "sweep",
    "trace_test",
    "tune_alpha",
    "use_engine",
    "variance_inflation",
    "varimax",
    "welch",
]
