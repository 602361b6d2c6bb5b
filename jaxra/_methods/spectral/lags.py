"""From coefficients at each frequency to a filter in time."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.linalg.basics import epsilon, precise
from jaxra._core.moments import Moments
from jaxra._core.tables import Frame, as_series
from jaxra._core.trees import Shape, all_finite, map_batch, nan_unless, record
from jaxra._methods.spectral.arguments import frequencies_of, outer_batches


@record
class LagFilter:
    """ŷ[t] = y_mean + Σ coefficients[lag] (x[t − lag] − x_mean), in the data's own units.

    Negative lags are x's future, so this reconstructs y and does not forecast it.

    Attributes
    ----------
    coefficients
        Of shape (..., lags, y variables, x variables).
    x_mean, y_mean
        Of the recording that was fitted, or zero for a model.
    """

    coefficients: Array
    x_mean: Array
    y_mean: Array

    @property
    def batch_shape(self) -> Shape:
        return self.coefficients.shape[:-3]

    @property
    def lags(self) -> np.ndarray:
        """In samples, from −max_lag to max_lag. At a positive one, y follows x."""
        count = self.coefficients.shape[-3]
        return np.arange(count) - count // 2

    def predict(self, x: ArrayLike) -> Array:
        """Predict y from a (..., samples, variables) series at the fitted sampling rate.

        Beyond its ends x is taken to be at its mean, so rows within max_lag of an end are
        predicted from less.
        """
        series = as_series("x", x, "Fill the gaps, or predict each unbroken stretch alone.")
        width = self.coefficients.shape[-1]
        if series.shape[-1] != width:
            raise ValueError(
                f"x has {series.shape[-1]} columns, but was fitted with {width}. "
                f"Pass a series of shape (samples, {width}); a 1-D array is one column."
            )
        checks.common_batch({"the filter": self.batch_shape, "x": series.shape[:-2]})
        return _predict(self, series)

    def __repr__(self) -> str:
        return f"LagFilter(coefficients of shape {np.shape(self.coefficients)})"


def lag_filter(spectrum: Moments, fit: Fit, *, max_lag: int | None = None) -> LagFilter:
    """The filter over past and future lags whose transfer function is the fit's coefficients.

    The spectrum needs every Fourier frequency: an estimate without `bands=`, or a model's at
    `numpy.linspace(0, 0.5, n)`. Lags reach half a segment, and longer delays wrap round.

    Parameters
    ----------
    max_lag
        Drop the lags beyond this many samples. Where the true filter is short, that removes noise.
    """
    outer_batches(spectrum, fit, "lag_filter")
    frequencies, sampling = frequencies_of(spectrum, "lag_filter"), spectrum.sampling
    count = frequencies.shape[-1]
    length = 2 * (count - 1) if sampling is None else sampling.segments.length
    remedy = "Estimate it without bands=, or take a model's at numpy.linspace(0, 0.5, n)."
    if count < 2 or count != length // 2 + 1:
        raise ValueError(f"The spectrum lacks some Fourier frequencies. {remedy}")
    spacing = 1 / length if sampling is None else frequencies[..., 1:2]
    bins = jnp.broadcast_to(jnp.arange(count), frequencies.shape)
    complete = ~(jnp.abs(frequencies / spacing - bins) > 8 * count * epsilon(frequencies)).any()
    checks.require(complete, "The spectrum is not on a grid of Fourier frequencies", remedy)

    reach = length // 2 if max_lag is None else checks.count("max_lag", max_lag, least=0)
    if reach > length // 2:
        raise ValueError(
            f"max_lag={reach} exceeds {length // 2}, which is half a segment. "
            "Lower it, or use longer segments or more frequencies."
        )
    result, real = _invert(fit, complete, length, reach)
    checks.require(real, "The spectrum is of complex series", "A filter needs a real model.")
    return result


@functools.partial(jax.jit, static_argnums=(2, 3))
@precise
def _invert(fit: Fit, valid: Array, length: int, reach: int) -> tuple[LagFilter, Array]:
    def mean(frame: Frame) -> Array:
        return frame.mean[0].real if frame.level is None else frame.level[0]

    def invert(fit: Fit) -> tuple[LagFilter, Array]:
        transfer = fit.coefficients
        real = ~(jnp.abs(transfer[0].imag).max() > 1e-2 * jnp.abs(transfer).max())
        # Detrending without a taper leaves nothing at zero frequency, which is not a gain of zero.
        transfer = transfer.at[0].set(jnp.where(fit.x_rank[0] == 0, transfer[1].real, transfer[0]))
        lags = np.arange(-reach, reach + 1)
        # Half a segment ahead and half a segment behind are one lag, and they share it.
        shares = np.where(2 * abs(lags) == length, 0.5, 1).astype(transfer.real.dtype)
        coefficients = jnp.fft.irfft(transfer, length, axis=0)[lags] * shares[:, None, None]
        result = LagFilter(coefficients, mean(fit._x_frame), mean(fit._y_frame))
        return nan_unless(valid & real & all_finite(result), result), real

    return map_batch(invert, [fit], [fit.batch_shape[:-1]])


@jax.jit
@precise
def _predict(fitted: LagFilter, x: Array) -> Array:
    def predict(fitted: LagFilter, x: Array) -> Array:
        departure = (x - fitted.x_mean[None, :]).astype(fitted.coefficients.dtype)
        prediction = fitted.y_mean[None, :] + _convolve(fitted.coefficients, departure)
        return prediction.astype(departure.dtype)

    return map_batch(predict, (fitted, x), (fitted.batch_shape, x.shape[:-2]))


def _convolve(kernel: Array, series: Array) -> Array:
    """Centred, by overlap and add, so that the kernel's transform does not grow with the series."""
    block = 1 << (len(kernel) - 1).bit_length()
    padded = jnp.pad(series, [(0, -len(series) % block), (0, 0)])
    blocks = jnp.fft.rfft(padded.reshape(-1, block, series.shape[1]), 2 * block, axis=1)
    product = jnp.einsum("fyx,bfx->bfy", jnp.fft.rfft(kernel, 2 * block, axis=0), blocks)
    halves = jnp.split(jnp.fft.irfft(product, axis=1), 2, axis=1)
    own, spilled = (half.reshape(len(padded), -1) for half in halves)
    full = jnp.pad(own, [(0, block), (0, 0)]) + jnp.pad(spilled, [(block, 0), (0, 0)])
    return full[len(kernel) // 2 :][: len(series)]
