"""Every kind of public call, for the tests that hold the engines to each other."""

import functools
from typing import NamedTuple

import jax
import numpy as np

import jaxra
from jaxra import Moments, bases
from tests.helpers import delayed, linked

KEY = jax.random.key(7)


class Inputs(NamedTuple):
    """Of a size that `extra` changes, in the precision to work in."""

    dtype: type = np.float64
    extra: int = 0

    @property
    def tables(self):
        return linked(0, 24 + self.extra)

    @property
    def series(self):
        return delayed(0, 400 + self.extra)

    @property
    def times(self):
        return np.arange(24.0 + self.extra)

    def moments(self, **options):
        return Moments.from_data(*self.tables, dtype=self.dtype, **options)

    def spectrum(self, **options):
        return jaxra.welch(*self.series, segment_length=16, dtype=self.dtype, **options)

    def model(self):
        return jaxra.coupled_model(3 + self.extra, radiation=[0.03, 0.04], dtype=self.dtype)

    def gls(self, covariance, **options):
        noise = np.cumsum(self.tables[1][:, :2], 0) / 3 + self.tables[0][:, :2]
        basis = bases.polynomial(self.times / 24, 1)
        return jaxra.gls(basis, noise, covariance, dtype=self.dtype, **options)


def _methods(given):
    m, (x, _) = given.moments(), given.tables
    fit = jaxra.crpls(m, 2, alpha=np.array([0.0, 0.4]), relative=True, penalty=np.eye(5) + 0.2)
    return (
        (jaxra.rda(m, 3), jaxra.cca(m, 2), jaxra.regression(m), jaxra.pca(m.joint(), 2)),
        (fit, fit.predict(x), fit.transform(x), fit.gain, jaxra.redundancy_index(m)),
    )


def _moments(given):
    x, y = given.tables
    m = given.moments(standardize=True, given=x[:, 0] ** 2).weighted(np.arange(1, 6)).truncated(3)
    again = Moments.from_covariance(*map(np.asarray, (m.sxx, m.syx, m.syy)), dtype=given.dtype)
    chunked = Moments.from_chunks([(x[:9], y[:9]), (x[9:], y[9:])], dtype=given.dtype)
    return [(each.sxx, each.syx) for each in (m, again.standardized(), chunked)]


def _models(given):
    model = given.model()
    spectra = model.spectrum(np.array([0.01, 0.1])), model.spectrum(np.linspace(0.01, 0.5, 64))
    series = model.simulate(KEY, 9), model.simulate(KEY, 9, np.ones(6 + 2 * given.extra))
    return [m.syx for m in (model.moments(), *spectra)], model.autocovariance([-1, 2]), series


def _fitted_models(given):
    (x, y), dtype = given.series, given.dtype
    fitted = jaxra.StateSpace.fit(x, y, x_rank=2, dtype=dtype)
    model = jaxra.coupled_model(2, x_noise_std=0.5, y_noise_std=0.5, dtype=dtype)
    gappy = np.where(y[:9] > 1, np.nan, y[:9])
    return (
        (fitted, fitted.spectrum(0.1).syx, fitted.forecast(x, y, 2).covariance),
        (model.log_likelihood(x[:, :2], y), model.forecast(x[:9, :2], gappy, 2).mean),
    )


def _by_frequency(given):
    spectrum = given.spectrum()
    fit = jaxra.crpls(spectrum, 2, alpha=0.2, relative=True)
    return (
        (jaxra.align(fit, reorder=True).x_patterns, jaxra.band_summary(spectrum, fit, 0.1, 0.3)),
        (jaxra.coherence(spectrum).squared, jaxra.multiple_coherence(spectrum)),
        jaxra.lag_filter(spectrum, fit).predict(given.series[0]),
    )


def _segments(given):
    x, y = given.series
    partial = given.spectrum(bands=2, given=np.roll(x[:, 0], 1), detrend="linear")
    tapered = jaxra.multitaper(iter([(x, y)]), segment_length=32, dtype=given.dtype)
    held_out = jaxra.held_out_share(partial, lambda m: jaxra.rda(m, 1), folds=2)
    return partial.syx, partial.dof, tapered.syx, jaxra.chance_share(partial), held_out


def _permutations(given):
    (x, y), strata = given.tables, given.times % 2
    test = functools.partial(jaxra.permutation_test, x[:, 1:], y, key=KEY, n_permutations=19)
    return (
        (test(by="axis"), test(by="terms", strata=strata), test(given=x[:, 0], scheme="phase")),
        (test(scheme="shift", strata=strata), jaxra.trace_test(x, y, key=KEY, alpha=0.5)),
    )


def _surrogates(given):
    options = {"key": KEY, "n_permutations": 9, "segment_length": 16, "dtype": given.dtype}
    test = functools.partial(jaxra.frequency_test, *given.series, **options)
    return test(), test(scheme="shift", method=lambda m: jaxra.pls(m, 1))


def _regressions(given):
    x, y = given.tables
    return (
        (jaxra.variance_inflation(x), jaxra.partition_variation([x[:, :2], x[:, 2:]], y)),
        (jaxra.adjusted_r_squared(x, y), jaxra.hellinger(abs(y)), jaxra.chord(y)),
    )


def _gls(given):
    models = None, jaxra.AR1(), jaxra.Exponential(given.times, 2.0), np.eye(len(given.times)) + 0.1
    return [(fit.coefficients, fit.covariance, fit.parameter) for fit in map(given.gls, models)]


def _residuals(given):
    fit, options = given.gls(jaxra.AR1(0.3)), {"key": KEY, "n_simulations": 19}
    return (
        jaxra.durbin_watson(given.gls(jaxra.AR1(), pooled=True), **options),
        (jaxra.ljung_box(fit, 3, **options), jaxra.moran(fit, given.times, **options)),
    )


def _bases(given):
    waves = bases.fourier(given.times, 2, period=12)
    form = bases.orthonormal(waves)
    return (
        (form, form.original_coefficients(np.ones(5)), bases.on_sphere(given.times, given.times)),
        bases.principal_components(given.tables[0], 2),
    )


def _sparse(given):
    m = given.moments()
    fits = jaxra.sparse_pca(m, 2, n_nonzero=3), jaxra.sparse_pca(m, 2, l1=0.3, ridge=np.inf)
    path = jaxra.sparse_pca_path(m, 2, l1=[0.2, 0.5], ridge=1.0)
    return [(fit.x_weights, fit.explained_x, fit.l1) for fit in (*fits, path)]


def _validation(given):
    options = {"folds": 3, "shuffle": KEY, "x_rank": [3, 5], "dtype": given.dtype}
    return jaxra.cross_validate(*given.tables, 2, alphas=[0, 0.5], **options)


CALLS = {
    "moments": _moments,
    "methods": _methods,
    "deflation": lambda given: [jaxra.pls(given.moments(), 3, variant=v) for v in ("w2a", "pls2")],
    "varimax": lambda given: jaxra.varimax(given.moments(), 3),
    "sparse": _sparse,
    "models": _models,
    "fitted models": _fitted_models,
    "by frequency": _by_frequency,
    "segments": _segments,
    "sweep": lambda given: jaxra.sweep(given.spectrum(), 2, alphas=[0, 0.1, 1]),
    "validation": _validation,
    "tuning": lambda given: jaxra.tune_alpha(*given.tables, 2, nested=True, dtype=given.dtype),
    "permutations": _permutations,
    "surrogates": _surrogates,
    "bootstrap": lambda given: jaxra.bootstrap(
        *given.tables, 2, key=KEY, n_resamples=20, block_length=2, dtype=given.dtype
    ),
    "regressions": _regressions,
    "gls": _gls,
    "residuals": _residuals,
    "bases": _bases,
}
