"""Intervals and a test at each frequency, from refits of an autoregression."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._engine import host_entry
from jaxra._extras import pd
from jaxra._inference.bootstrap.summary import Estimate
from jaxra._inference.dependence import basis_of, residuals
from jaxra._inference.innovations import calendar
from jaxra._inference.permutation.frequency import concluded
from jaxra._inference.simulation import Refitting
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.reporting.designs import NOUNS
from jaxra._labels.reporting.report import Report
from jaxra._linalg import tolerances
from jaxra._sources.autoregression import Reduction
from jaxra._sources.order import best_order

MOST_NUMBERS = 2**24  # of one kind, over all the simulations


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SpectralIntervals(Report):
    """The result of `Analysis.bootstrap` with `by_frequency="model"`.

    Each field has a `value`, a `standard_error`, and `lower` and `upper` limits at each frequency.

    Attributes
    ----------
    explained_y
        Corrected for the upward bias of fitting.
    eigenvalues, gain, phase
        The fit's. The limits of a phase may pass ±π.
    x_patterns, y_patterns
        The moduli of the fit's. They, the gain and the phase are None if a block was reduced, or
        if the simulations would hold over 16 million of them.
    table
        The share with all the components.
    """

    explained_y: Estimate
    eigenvalues: Estimate
    x_patterns: Estimate | None
    y_patterns: Estimate | None
    gain: Estimate | None
    phase: Estimate | None


def intervals(
    study: AutoregressiveStudy,
    fit: Fit,
    label: Callable[[Any, str], Any],
    *,
    n_resamples: int,
    confidence: float,
    **options: Any,
) -> SpectralIntervals:
    total, data = checks.count("n_resamples", n_resamples), study.data
    checks.confidence(confidence)
    entries = total * len(study.frequencies) * data.x.width * data.responses.width
    is_small = entries <= MOST_NUMBERS and not any(study.ranks)

    def fields(fit: Fit) -> dict[str, Any]:
        found = {"explained_y": fit.explained_y, "eigenvalues": fit.eigenvalues}
        if is_small:
            found |= {"gain": fit.gain, "phase": fit.phase}
            for name, block in [("x", data.x), ("y", data.responses)]:
                found[f"{name}_patterns"] = abs(block.patterns(fit, name))
        return found

    draws = _refitting(study, fields).simulations(total=total, **options)
    tails = (1 + np.array([-confidence, confidence])) / 2
    found = {
        name: _estimate(name, value, draws[name], tails)
        for name, value in host_entry(fields)(fit).items()
    }
    share, _, lower, upper = (part[:, -1] for part in found["explained_y"])
    columns = {"corrected_share": share, "lower": lower, "upper": upper}
    held = "order" + " and components" * any(study.ranks) + " and α" * study.tuned
    labelled: Any = dict.fromkeys(["x_patterns", "y_patterns", "gain", "phase"])
    labelled |= {k: Estimate(*(label(part, k) for part in parts)) for k, parts in found.items()}
    return SpectralIntervals(
        f"{100 * confidence:g} % intervals, from {total} simulations of the model",
        {"Held fixed": f"its {held}. The intervals are right only if the model is"},
        pd.DataFrame(columns, pd.Index(study.frequencies, name="frequency")),
        **labelled,
    )


def _estimate(name: str, value: np.ndarray, draws: np.ndarray, tails: np.ndarray) -> list:
    """Percentile limits, but for the share, whose bias calls for the basic bootstrap."""
    if name == "phase":
        draws = value + np.angle(np.exp(1j * (draws - value)))
    if name != "explained_y":
        return [value, draws.std(0), *np.quantile(draws, tails, axis=0)]
    # A share's spread is steady in Fisher's z, and its bias adds to −log(1 − share) = 2 log cosh z.
    most = 1 - tolerances.PERFECT_FIT(draws)
    z, spread = (np.arctanh(np.sqrt(each.clip(0, most))) for each in (value, draws))
    quantiles = np.quantile(spread, [0.5, *tails], axis=0)
    uncorrected = np.cosh((z + quantiles[0] - quantiles).clip(0))
    middle, upper, lower = 1 - (uncorrected * np.cosh(z) / np.cosh(quantiles[0])).clip(1) ** -2
    return [middle, draws.std(0), lower, upper]


def link_test(
    study: AutoregressiveStudy,
    scheme: str,
    has_calendar: bool,
    *,
    n_permutations: int,
    low: float = 0,
    high: float | None = None,
    **options: Any,
) -> tuple[str, dict[str, str], pd.DataFrame]:
    """As `frequency_test`, with the model fitted to each surrogate, beyond any calendar."""
    if study.tuned:
        raise ValueError(
            'A test of a model takes a fixed α. Pass alpha= as a number, and not "cv".'
        )
    checks.option("scheme", scheme, ("phase", "shift"))
    total = checks.count("n_permutations", n_permutations)
    refitting = _refitting(study, lambda each: each.explained_y[..., -1])
    known = calendar(study.dependence)[study.sequence()]
    removed = basis_of([known if has_calendar else known[:, :0]])
    z = residuals(study.refit.z, [removed])
    if has_calendar and study.estimator and study.estimator.options.get("order") is None:
        # A trend calls for many lags, which the rest does not need.
        rounding = np.full(z.shape[1], checks.rounding(z.dtype))
        refitting = refitting._replace(order=best_order(z, rounding, refitting.depth))
    shares = refitting.observed(z)
    null = refitting.without_link(z, removed, scheme, total=total, **options)
    p, adjusted, anywhere, _ = host_entry(concluded)(shares, null, study.frequencies, low, high)
    columns = {"statistic": shares, "p_value": p, "adjusted_p_value": adjusted}
    return (
        f"The share of power explained, against {total} {NOUNS[scheme]}"
        + ", less trends and cycles" * has_calendar,
        {"Anywhere in the band": f"p = {anywhere:.3g}"},
        pd.DataFrame(columns, pd.Index(study.frequencies, name="frequency")),
    )


def _refitting(study: AutoregressiveStudy, part: Callable[[Fit], Any]) -> Refitting:
    """A method that no rotation of a block changes is fitted to its components, to save time."""
    refit, model, multipliers = study.refit, study.model, dict(study.multipliers)
    fitted = refit.autoregression
    if not model.kind.is_costly and "penalty" not in model.options:
        small = [
            each and _on_its_axes(each, multipliers.pop(name))
            for name, each in zip("yx", fitted.reductions, strict=True)
        ]
        fitted = dataclasses.replace(fitted, _y=small[0], _x=small[1])
        if model.has_free_alpha and (rank := study.ranks[1]):
            model = model.at(model.alpha_among(rank / study.data.x.width), model.relative)
    weights = {name: each for name, each in multipliers.items() if (each != 1).any()}

    def statistic(spectrum: Moments) -> Any:
        return part(model.fit(spectrum.weighted(**weights)))

    return Refitting(
        fitted, fitted.order, refit.n_y, refit.depth, study.frequencies, refit.model.fs, statistic
    )


def _on_its_axes(reduction: Reduction, multipliers: np.ndarray) -> Reduction:
    """With the same total of what is left out."""
    same = np.eye(reduction.weights.shape[1])
    left_out = np.full(len(same), reduction.left_out @ multipliers**2 / len(same))
    return Reduction(0 * left_out, same, same, left_out, reduction.memory)  # type: ignore[arg-type]
