"""The methods and the spectral estimators by name, with their options."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import blocks_to_scale
from jaxra._extras import pd
from jaxra._labels.names import some, suggestion
from jaxra._labels.reading import ensembles, habits
from jaxra._labels.reading.data import Data
from jaxra._labels.reading.steps import Step, require_unbroken
from jaxra._methods.catalogue import METHODS, Method
from jaxra._methods.components import without_components
from jaxra._sources.spectra.estimators import SEGMENT_LENGTH, multitaper, welch

USUAL_COMPONENTS = 3
SHORTEST_SEGMENT = 8

_SEGMENTED: dict[str, Callable[..., Moments]] = {"welch": welch, "multitaper": multitaper}

_NOT_OPTIONS = {"x", "y", "moments", "n_components", "given", "center", "dtype", "trials"}


def options_of(function: Callable) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in _NOT_OPTIONS]


# With their options.
ESTIMATORS = {name: options_of(each) for name, each in _SEGMENTED.items()}
ESTIMATORS["model"] = ["order", "frequencies", "fs"]


@dataclasses.dataclass(frozen=True)
class Model:
    method: str
    n_components: int  # Cross-validation may leave none. The fit then has one that is zero.
    options: dict[str, Any]
    x_rank: int | None
    y_rank: int | None
    standardize: str  # The names of the blocks to scale.
    has_y: bool

    @classmethod
    def checked(
        cls,
        data: Data,
        method: str,
        n_components: int | str | None,
        options: dict[str, Any],
        ranks: tuple[Any, Any],
        standardize: bool | str,
    ) -> Model:
        """For "cv" it has the most components that there can be."""
        has_y = data.y is not None
        chosen, blocks = _kind(method, has_y), blocks_to_scale(standardize, has_y)
        if data.y is None and chosen.needs_y:
            raise ValueError(f"method={method!r} needs y. Pass the predictors, then the responses.")
        for name, parameter in inspect.signature(chosen.function).parameters.items():
            required = (
                parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty
            )
            if required and name not in options:
                raise ValueError(
                    f"method={method!r} needs {name}=." + ' It may be "cv".' * (method == "crpls")
                )
        if np.ndim(options.get("alpha", 0)):
            raise ValueError('alpha must be one number, or "cv". For many, use result.validation.')

        if hasattr(options.get("penalty"), "to_numpy"):
            options = options | {"penalty": _in_order(options["penalty"], data)}

        # One response has one singular vector. PLS regression goes on from the residuals.
        wants_more = method == "pls" or (method == "crpls" and n_components not in (None, 1))
        is_calibration = data.classes is not None or (n_components == "cv" and not data.has_fields)
        if wants_more and (data.responses.width == 1 or is_calibration):
            options = {"variant": "pls2"} | options

        most = chosen.most_components(data.x.width, data.n_dimensions, options)
        if method == "regression":
            if n_components is not None:
                raise ValueError('Regression has all the components. For fewer, use method="rda".')
            n_components = min(most, data.n_samples)
        if isinstance(n_components, str):
            _require_choice(n_components, chosen, has_y, options)
            n_components = min(most, ranks[0] or most)
        count = min(USUAL_COMPONENTS, most) if n_components is None else n_components
        return cls(method, checks.count("n_components", count), options, *ranks, blocks, has_y)

    @property
    def kind(self) -> Method:
        return _kind(self.method, self.has_y)

    @property
    def n_columns(self) -> int:
        """Of the fit's fields."""
        return max(1, self.n_components)

    @property
    def variant(self) -> str:
        return self.options.get("variant", "svd")

    def keeping(self, count: int) -> Model:
        return dataclasses.replace(self, n_components=count)

    @property
    def has_free_alpha(self) -> bool:
        """Whether it is CR-PLS. Another method's option of that name means something else."""
        return self.method == "crpls"

    @property
    def alpha(self) -> float | None:
        return float(self.options["alpha"]) if self.has_free_alpha else self.kind.alpha

    @property
    def relative(self) -> bool:
        """RDA and PLS are the same either way."""
        return not self.has_free_alpha or bool(self.options.get("relative"))

    def alpha_among(self, share: float) -> float:
        """The α that acts as this one does, once x is rotated into that share of its columns.

        A relative α is in units of the mean variance, which fewer columns have raised.
        """
        alpha = self.alpha or 0
        odds = alpha * (share if self.relative else 1)
        return odds / (odds + (1 - alpha))

    @property
    def is_costly(self) -> bool:
        """Whether it is too slow for leave-one-out cross-validation."""
        is_tuned = self.has_free_alpha and isinstance(self.options["alpha"], str)
        return is_tuned or self.kind.is_costly

    def truncated(self, moments: Moments) -> Moments:
        return moments.truncated(self.x_rank, self.y_rank)

    def fit(self, moments: Moments) -> Fit:
        fit = self.kind.fit(self.truncated(moments), self.n_columns, **self.options)
        return fit if self.n_components else without_components(fit)

    def trained(self) -> Model:
        """A network is trained once. Folds and surrogates get the RDA that it converges to."""
        return dataclasses.replace(self, options={}) if self.method == "neural_rda" else self

    def at(self, alpha: Any, relative: bool) -> Model:
        options = self.continuum_options | {"alpha": alpha, "relative": relative}
        return dataclasses.replace(self, method="crpls", options=options)

    @property
    def continuum_options(self) -> dict[str, Any]:
        """Those that hold at every α."""
        return {name: self.options[name] for name in ("variant", "penalty") if name in self.options}


def _kind(method: str, has_y: bool) -> Method:
    return METHODS[method] if has_y else METHODS[method].without_y or METHODS[method]


def _require_choice(value: str, kind: Method, has_y: bool, options: dict[str, Any]) -> None:
    if value != "cv":
        raise ValueError(f'n_components={value!r} must be a positive integer, or "cv".')
    if not has_y:
        raise ValueError(
            'n_components="cv" needs y: more components always rebuild a sample of x better.'
        )
    if kind.is_costly or kind.adapter:
        raise ValueError(
            f'n_components="cv" compares the first components of one fit, which does not suit '
            f"{kind.title}. Pass a number."
        )
    if isinstance(options.get("alpha"), str):
        raise ValueError('n_components and alpha cannot both be "cv". Give one of them a number.')


def _in_order(penalty: Any, data: Data) -> np.ndarray:
    if data.x.layout.kind == "field" or not isinstance(penalty, pd.DataFrame):
        raise ValueError("A labelled penalty must be a DataFrame, for a table. Pass a plain array.")
    names = data.x.layout.axis("variable").labels
    if len(absent := names[~(names.isin(penalty.index) & names.isin(penalty.columns))]):
        raise ValueError(f"penalty lacks a row or a column for {some(absent)}. Label it like x.")
    return penalty.loc[names, names].to_numpy()


@dataclasses.dataclass(frozen=True)
class Estimator:
    name: str
    options: dict[str, Any]
    unit: str  # of time

    @classmethod
    def checked(cls, name: str, data: Data, options: dict[str, Any]) -> Estimator:
        labels = data.x.labels
        step = Step.of(labels, "by_frequency")
        require_unbroken(labels, step, "by_frequency")
        rate, unit = step.rate
        shortest = min(map(len, ensembles.series_rows(labels).values()))
        is_open = "segment_length" not in options and not np.ndim(options.get("window", ""))
        if name == "welch" and is_open:
            options = _covering(shortest, round(rate) if unit == "year" else 0) | options
        if name == "model":
            options = _for_a_model(data, options)
        if "fs" not in options:
            return cls(name, options | {"fs": rate}, unit)
        if step.kind != "number":
            raise ValueError(
                f"fs has no use: the times give {rate:g} samples a {unit}. Leave it out."
            )
        return cls(name, options, unit)

    @property
    def function(self) -> Callable[..., Moments]:
        return _SEGMENTED[self.name]

    @property
    def band_names(self) -> list | None:
        return [*bands] if isinstance(bands := self.options.get("bands"), Mapping) else None

    def arguments(self, labels: pd.Index, tables: dict[str, Any]) -> dict[str, Any]:
        """For its function. Several members are its trials."""
        runs = ensembles.series_rows(labels).values()
        if len(runs) == 1:
            return tables | self.options
        trials = {name: block and [*map(block.take, runs)] for name, block in tables.items()}
        return trials | self.options | {"trials": True}


def _for_a_model(data: Data, options: dict[str, Any]) -> dict[str, Any]:
    if data.given is not None or any(np.iscomplexobj(b.values) for b in (data.x, data.responses)):
        raise ValueError(
            'by_frequency="model" is for real series with no given=. Put the conditions among the '
            "predictors, or use Welch's estimate."
        )
    if options.get("frequencies") is None:
        return options
    chosen = np.array(checks.non_negative("frequencies", options["frequencies"]), float, ndmin=1)
    if chosen.ndim > 1 or len(np.unique(chosen)) < len(chosen):
        raise ValueError("frequencies must be a list of distinct numbers.")
    return options | {"frequencies": np.sort(chosen)}


def _covering(samples: int, year: int) -> dict[str, int]:
    """Fifteen segments or more, which overlap by about half and end with the record.

    A whole number of years puts the seasons on a frequency of their own.
    """
    longest = max(SHORTEST_SEGMENT, min(SEGMENT_LENGTH, samples // 8))
    lengths = range(longest if longest == SEGMENT_LENGTH else longest * 3 // 4, longest + 1)
    *_, length, step = max(
        (-((samples - length) % step), length % (year or 2) == 0, length, step)
        for length in lengths
        for step in range(-(-length * 3 // 8), length // 2 + 1)
    )
    return {"segment_length": length, "overlap": length - step}


def split_options(
    options: dict[str, Any], method: str, estimator: str | None, others: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Into the method's and the estimator's. `others` are only for suggesting."""
    own = options_of(METHODS[method].function)
    spectral = ESTIMATORS[estimator] if estimator else []
    for name in options.keys() - {*own, *spectral}:
        owners = [
            f"method={k!r}" for k, each in METHODS.items() if name in options_of(each.function)
        ]
        owners += [f"by_frequency={k!r}" for k, each in ESTIMATORS.items() if name in each]
        remedy = habits.OPTIONS.get(name) or (
            f"It is for {' or '.join(owners)}."
            if owners
            else suggestion(name, own + spectral + others)
        )
        raise ValueError(f"{name} is not an option of this analysis. {remedy}")
    return (
        {name: value for name, value in options.items() if name in own},
        {name: value for name, value in options.items() if name in spectral},
    )
