"""Forward selection of terms, by Gram–Schmidt. Its shapes follow the values, so it is NumPy."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxra._core.block import Block
from jaxra._core.observations import Observations
from jaxra._engine import host_entry, use_engine
from jaxra._inference.dependence import rows_by_group
from jaxra._inference.permutation import hypotheses
from jaxra._inference.permutation.hypotheses import Conditioned
from jaxra._inference.permutation.schemes import Exchangeability, Scheme, p_value
from jaxra._inference.regression import left_by_chance
from jaxra._inference.spans import joined, real_blocks
from jaxra._linalg import tolerances
from jaxra._linalg.basics import epsilon, outside
from jaxra._linalg.truncated import MARGIN


class Remainder(NamedTuple):
    """What the predictors so far leave of the others, and of y. The rows are samples."""

    basis: np.ndarray
    x: np.ndarray  # Its columns started at unit length.
    errors: np.ndarray  # of rounding, in each of them
    y: np.ndarray

    @classmethod
    def of(cls, x: Block, y: Block) -> "Remainder":
        sizes: Any = np.sqrt(np.where(x.variance > 0, x.variance, np.inf))
        table = np.asarray(x.factor).T / sizes
        return cls(
            table[:, :0],
            table,
            np.asarray(x.noise) / sizes,
            np.asarray(hypotheses.samples_by_variables(y)),
        )

    def directions(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (terms, width) columns: what each adds, as unit or zero rows, and their errors."""
        errors = self.errors[columns][..., None]
        in_errors = self.x.T[columns] / np.where(errors > 0, errors, 1)
        _, sizes, rows = np.linalg.svd(in_errors, full_matrices=False)
        is_real = sizes > MARGIN * columns.shape[1] ** 0.5
        return rows * is_real[..., None], is_real / sizes.clip(1)

    def gains(self, terms: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The variance that each term would add, and its rank."""
        widths = np.array([len(columns) for columns in terms])
        variances, ranks = np.zeros(len(terms)), np.zeros(len(terms), int)
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            rows, errors = self.directions(np.array([terms[k] for k in alike.tolist()]))
            cross = (rows.reshape(-1, len(self.y)) @ self.y).reshape(len(alike), -1)
            variances[alike], ranks[alike] = (cross**2).sum(1), (errors > 0).sum(1)
        return variances, ranks

    def added_by(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        [rows], [errors] = self.directions(columns[None, :])
        return rows[errors > 0].T, errors[errors > 0]

    def adding(self, columns: np.ndarray) -> "Remainder":
        new, errors = self.added_by(columns)
        basis: Any = np.hstack([self.basis, new])
        errors = self.errors + np.linalg.norm(errors[:, None] * (new.T @ self.x), axis=0)
        x, y = (np.asarray(outside(basis, table)) for table in (self.x, self.y))  # type: ignore[arg-type]
        return Remainder(basis, x, errors, y)


class Addition(NamedTuple):
    """Some terms, as they would be added to the model so far."""

    terms: list[int]
    df: int
    variance: float
    residual_df: int
    residual_variance: float
    adjusted: float  # R² of the whole model then, beyond the conditions
    p_value: float = np.nan

    def f_of(self, variance: Any, left: Any, shift: float) -> Any:
        """F, for these degrees of freedom."""
        explained, error = variance / max(self.df, 1) - shift, left / self.residual_df - shift
        with np.errstate(all="ignore"):
            return np.where(error > 0, explained / error, np.inf) if self.df else 0.0

    def statistic(self, shift: float) -> float:
        return float(self.f_of(self.variance, self.residual_variance, shift))


class Path(NamedTuple):
    everything: Addition
    steps: list[Addition]
    refused: Addition | None  # the best term that was left, if one got that far
    stop: str  # "everything", "exhausted", "no gain", "bound", "insignificant" or "untestable"


TermTest = Callable[[list[int], list[int]], float]  # The p-value of some terms, given others.


def forward(
    observations: Observations,
    owners: np.ndarray,
    margins: Sequence[set[int]],
    test: TermTest | None,
    *,
    key: Any,
    n_permutations: int,
    level: float,
    bounded: bool,
    shift: float,
) -> Path:
    """Blanchet, Legendre and Borcard's (2008) rules, with the steps of vegan's `ordiR2step`.

    `owners` numbers each column's term, and a term waits for its `margins`. With no `test`, the
    samples are freely permuted. `shift` is that of an `Embedding`, if y is one.
    """
    search = _Search(observations, owners, key, n_permutations)
    chosen: list[int] = []
    steps: list[Addition] = []

    def tested(addition: Addition, state: Remainder) -> Addition:
        p = (
            search.free_test(addition, chosen, state, shift)
            if test is None
            else test(addition.terms, chosen)
        )
        return addition._replace(p_value=p)

    state = search.start
    [everything] = search.additions(state, [list(range(len(margins)))])
    if everything.residual_df < 1:
        raise ValueError(
            f"The terms together have {everything.df} directions, and fit any y in "
            f"{len(state.y)} samples, so they cannot be tested first. Offer fewer."
        )
    if not (everything := tested(everything, state)).p_value <= level:
        return Path(everything, steps, None, "everything")
    tie = tolerances.PERFECT_FIT(state.y)
    while waiting := [[k] for k, m in enumerate(margins) if k not in chosen and m <= {*chosen}]:
        offers = search.additions(state, waiting)
        highest = max(offer.adjusted for offer in offers)
        best = next(offer for offer in offers if offer.adjusted >= highest - tie)
        if best.adjusted <= (steps[-1].adjusted if steps else 0) + tie:
            return Path(everything, steps, best, "no gain")
        if bounded and best.adjusted > everything.adjusted + tie:
            return Path(everything, steps, best, "bound")
        if not (best := tested(best, state)).p_value <= level:
            return Path(
                everything, steps, best, "insignificant" if best.p_value > 0 else "untestable"
            )
        steps.append(best)
        chosen.extend(best.terms)
        state = state.adding(search.columns(best.terms))
    return Path(everything, steps, None, "exhausted")


class _Search:
    """What all the steps share."""

    def __init__(
        self, observations: Observations, owners: np.ndarray, key: Any, count: int
    ) -> None:
        self._observations, self._key, self._n_permutations = observations, key, count
        blocks = _on_host(real_blocks, observations, "forward_select")
        x, y = blocks["x"], blocks["y"]
        x = _on_host(joined, x, blocks["given"]) if "given" in blocks else x
        self._terms, self._raw = rows_by_group(owners), _on_host(Remainder.of, x, y)
        self._explained: dict[tuple, Any] = {(): 0.0}  # by those terms, in each rearrangement
        self._total = y.variance.sum()

        samples, weights = observations.n_rows, observations.sample_weight
        ranks = np.arange(min(x.n_variables, samples - 1) + 1)
        self._by_chance = 1 - ranks / (samples - 1)
        if weights is not None:
            self._by_chance = left_by_chance(self._raw.y, weights, ranks)
        conditions = np.arange(len(owners), x.n_variables)
        self.start = self._raw.adding(conditions) if len(conditions) else self._raw

    def columns(self, terms: list[int]) -> np.ndarray:
        return np.concatenate([self._terms[k] for k in terms])

    def additions(self, state: Remainder, choices: list[list[int]]) -> list[Addition]:
        variances, dfs = state.gains([*map(self.columns, choices)])
        left, ranks = (np.vdot(state.y, state.y) - variances).clip(0), state.basis.shape[1] + dfs
        before = self._unexplained(np.vdot(self.start.y, self.start.y), self.start.basis.shape[1])
        parts = (
            dfs,
            variances,
            len(state.y) - 1 - ranks,
            left,
            before - self._unexplained(left, ranks),
        )
        return [Addition(*each) for each in zip(choices, *parts, strict=True)]

    def free_test(
        self, addition: Addition, chosen: list[int], state: Remainder, shift: float
    ) -> float:
        """vegan's test of nested models, in which the chosen terms move along with the new ones.

        What they explain then counts as noise, so it errs towards stopping.
        """
        if not addition.variance:
            return 1.0
        before = self._explained[tuple(chosen)]
        if self.start.basis.size or self._observations.sample_weight is not None:
            columns = self.columns(chosen + addition.terms)
            added, raw = (each.added_by(columns)[0] for each in (self.start, self._raw))
            after = _on_host(self._null, raw if raw.shape == added.shape else added)
        else:  # Directions that are orthogonal stay so when they move, and their parts add up.
            after = before + _on_host(self._null, state.added_by(self.columns(addition.terms))[0])
        self._explained[(*chosen, *addition.terms)] = after
        left = np.vdot(self.start.y, self.start.y) * (1 - 64 * epsilon(after)) - after
        null = addition.f_of(after - before, left, shift)
        return float(_on_host(p_value, np.array(addition.statistic(shift)), null))

    def _null(self, columns: Any) -> Any:
        """The variance that they add to the conditions, in each rearrangement."""
        scheme, weights, start = self._scheme, self._observations.sample_weight, self.start
        parts: Any = start.basis if start.basis.size else None, start.y, np.vdot(start.y, start.y)
        rest, numbers = Conditioned(*parts), np.arange(len(scheme.orders))
        at_once = hypotheses.chunk_of_orders(None, columns, rest.y)
        chunks = np.split(numbers, numbers[at_once::at_once])
        return np.concatenate(
            [hypotheses.null_variances(columns, rest, scheme, weights, k) for k in chunks]
        )

    @functools.cached_property
    def _scheme(self) -> Scheme:
        rows = self._observations.n_rows
        scheme, total = Scheme.checked(
            Exchangeability("free"), self._key, rows, self._n_permutations
        )
        return scheme.drawn(total, rows)

    def _unexplained(self, left: Any, ranks: Any) -> Any:
        """1 − the adjusted R²."""
        with np.errstate(all="ignore"):
            return left / self._total / self._by_chance[ranks]


def _on_host(function: Callable, *args: Any) -> Any:
    """Compiling again for each step's shapes would take far longer than the work."""
    with use_engine("numpy"):
        return host_entry(function)(*args)
