"""Permutation tests of redundancy analysis."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._batching.chunks import Chunks
from jaxra._core import checks
from jaxra._core.block import Block, svd_of
from jaxra._core.moments import Moments, checked_rank, truncate_each
from jaxra._core.observations import Observations
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.devices import Task
from jaxra._engine.trees import all_finite, describe, nan_unless, record
from jaxra._inference.dependence import codes
from jaxra._inference.permutation import hypotheses
from jaxra._inference.permutation.hypotheses import Hypothesis
from jaxra._inference.permutation.schemes import Exchangeability, Scheme, SchemeName, p_value
from jaxra._inference.spans import Span, joined, real_blocks, residual_df
from jaxra._linalg.basics import abs2, outside, reciprocal
from jaxra._methods.continuum import rda


@record
class PermutationTest:
    """For the whole model each is one number. Otherwise there is a last axis of axes or terms.

    Attributes
    ----------
    statistic
        F: the variance explained over the residual variance, each per degree of freedom.
    p_value
        The share of the rearrangements, the data's own included, whose F is at least as large.
    variance, df
        What is explained, and by how many directions. An aliased term has none, F = 0 and p = 1.
    residual_variance, residual_df
        Of the whole model.
    null
        F for each rearrangement, on a further last axis.
    """

    statistic: Array
    p_value: Array
    variance: Array
    df: Array
    residual_variance: Array
    residual_df: Array
    null: Array

    def __repr__(self) -> str:
        return describe(self, "statistic p_value variance df residual_variance residual_df")


@entry
def permutation_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    given: ArrayLike | None = None,
    n_permutations: int = 999,
    by: Literal["model", "axis", "terms", "margin"] = "model",
    terms: ArrayLike | None = None,
    n_components: int | None = None,
    scheme: SchemeName = "free",
    strata: ArrayLike | None = None,
    permutations: ArrayLike | None = None,
    standardize: bool | Literal["x", "y"] = False,
    x_rank: int | None = None,
    chunk_size: int | None = None,
    progress: bool | None = None,
) -> PermutationTest:
    """Test whether x explains more of y than chance would, with the F of vegan's `anova.cca`.

    Parameters
    ----------
    given
        Conditions. The test is of what x adds to them.
    n_permutations
        If there are no more rearrangements than this, each is made once, and p is exact.
    by
        "model" tests all of x. "axis" tests each of RDA's components after those before it, "terms"
        each term after those before it, and "margin" each term after all the others.
    terms
        A label for each column of x, so that a factor's dummies are tested together. Terms come in
        the order in which they first appear. By default each column is one.
    n_components
        How many axes to test. The default is all.
    scheme
        "free" permutes the rows, which must be independent. For series, "shift" moves x round in
        time, and "phase" gives each of its frequencies a random phase.
    strata
        A label for each row. Rows move only within their stratum.
    permutations
        Your own, as (permutations, rows) indices from 0, in place of a key and a scheme. Each is
        an order for y's rows.
    standardize, x_rank
        As in `Moments.from_data` and `Moments.truncated`. Wide x needs `x_rank`.
    chunk_size, progress
        As in `sweep`. The result does not depend on them.
    """
    return f_test(
        Observations.checked(x, y, given, standardize=standardize),
        Exchangeability(scheme, strata),
        key=key,
        n_permutations=n_permutations,
        by=by,
        terms=terms,
        n_components=n_components,
        permutations=permutations,
        x_rank=x_rank,
        chunk_size=chunk_size,
        progress=progress,
    )


@entry
def f_test(
    observations: Observations,
    exchange: Exchangeability,
    *,
    key: Array | None,
    n_permutations: int,
    by: str,
    terms: ArrayLike | None = None,
    n_components: int | None = None,
    permutations: ArrayLike | None = None,
    x_rank: int | None = None,
    chunk_size: int | None = None,
    progress: bool | None = None,
) -> PermutationTest:
    """`permutation_test`, also for the designs that only labels can describe."""
    checks.option("by", by, ("model", "axis", "terms", "margin"))
    by_term = by in ("terms", "margin")
    for name, value, allowed in [
        ("terms", terms, by_term),
        ("n_components", n_components, by == "axis"),
        ("x_rank", x_rank, not by_term),
    ]:
        if value is not None and not allowed:
            raise ValueError(f"{name} does not apply to by={by!r}. Leave it out, or change by.")
    rearranger, total = Scheme.checked(
        exchange, key, observations.n_rows, n_permutations, permutations
    )
    width = observations.tables["x"].shape[-1]
    owners = (
        np.arange(width) * by_term if terms is None else codes("terms", terms, width, "columns")
    )

    def test(observations: Observations) -> PermutationTest:
        model = _FullModel.of(real_blocks(observations, "permutation_test"), x_rank)
        left = residual_df(
            observations.n_rows, model.rank, "Keep x's leading components, with x_rank=."
        )
        if by == "axis":
            count, pose, scale = model.by_axis(n_components, left)
        else:
            count, pose, scale = *model.by_term(owners, by, raw=rearranger.name == "free"), left

        with Chunks((observations, rearranger), count * total, "permutation", progress) as chunks:

            def one(number: Array, _: int) -> tuple[Array, Array, Array]:
                hypothesis = pose(number[0])
                arguments = hypothesis, rearranger, observations.sample_weight
                task = Task(hypotheses.null_ratios, (), arguments)
                at_once = hypotheses.chunk_of_orders(chunk_size, hypothesis.columns, model.table)
                null = chunks.share(task, total, at_once)
                return hypothesis.variance[None], hypothesis.df[None], null[None]

            found = chunks.map(one, count, 1)
        return _conclude(*found, model.residual, left, scale, by)

    return observations.map(test)


class _FullModel(NamedTuple):
    x: Block
    y: Block
    given: Span | None
    added: Span  # x, less the conditions
    table: Array  # y, for the null
    residual: Array  # Its variance, which is NaN if the input was bad.
    rank: Array  # of x and the conditions together

    @classmethod
    def of(cls, blocks: dict[str, Block], x_rank: int | None) -> "_FullModel":
        x, y = blocks["x"], blocks["y"]
        given = Span.of(blocks["given"]) if "given" in blocks else None
        added = x if given is None else _removed(given, x)
        if x_rank is not None:
            x = added = truncate_each(added, checked_rank("x_rank", x_rank, x))
        span = Span.of(added)
        return cls(x, y, given, span, *_residual(y, given, span))

    def by_axis(self, n_components: int | None, left: Array) -> tuple[int, Callable, Array]:
        """How many tests there are, a function that poses each, and their residual df."""
        most = min(self.x.n_variables, *self.y.factor.shape)
        wanted = most if n_components is None else n_components
        meaning = "the most axes that these tables can have"
        count = checks.count_at_most("n_components", wanted, most, meaning)
        y = self.y if self.given is None else _removed(self.given, self.y)
        fit = rda(Moments(self.added.block, y), most)
        # After the first axis, vegan counts only the axes that remain as predictors.
        places = xp.arange(count)
        scale = left + xp.where(places > 0, self.added.svd.rank - fit.rank + places, 0)
        return (
            count,
            lambda k: hypotheses.of_axis(k, fit, self.added, self.given, self.table),
            scale,
        )

    def by_term(self, owners: np.ndarray, by: str, raw: bool) -> tuple[int, Callable]:
        if not owners.any():
            return 1, lambda _: hypotheses.of_model(self.x, self.given, self.y, self.table, raw)
        every = self.x if self.given is None else joined(self.given.block, self.x)
        owners = np.pad(owners, (every.n_variables - len(owners), 0), constant_values=-1)
        width, whole = (
            int(np.bincount(owners[owners >= 0]).max()),
            ops.stop_gradient(svd_of(every).w),
        )

        def pose_term(number: Array) -> Hypothesis:
            term, earlier, rest = _split(every, owners, number, width)
            conditions = Span.of(rest if by == "margin" else earlier)
            return hypotheses.of_term(term, conditions, whole, self.y, self.table)

        return owners.max() + 1, pose_term


_removed = program()(Span.removed_from)


@program()
def _residual(y: Block, given: Span | None, added: Span) -> tuple[Array, Array, Array]:
    spans = [added] if given is None else [given, added]
    left = outside(xp.concatenate([span.svd.w for span in spans], 1), y.factor.T)
    valid = all_finite((y, [span.block for span in spans]))
    rank = sum(span.svd.rank for span in spans)
    return (
        hypotheses.samples_by_variables(y),
        nan_unless(valid, abs2(left).sum()),
        xp.asarray(rank),
    )


@program(3)
def _split(every: Block, owners: Array, number: Array, width: int) -> tuple[Block, Block, Block]:
    """A term, what comes before it, and all the rest, in shapes that do not depend on the term."""
    own, places = xp.argsort(owners != number)[:width], xp.arange(len(owners))
    chosen = (own, owners[own] == number), (places, owners < number), (places, owners != number)
    term, earlier, rest = (every.rows(*choice) for choice in chosen)
    return term, earlier, rest


@program(6)
def _conclude(
    variance: Array, df: Array, ratios: Array, residual: Array, left: Array, scale: Any, by: str
) -> PermutationTest:
    per_df = scale * reciprocal(df.astype(ratios.dtype))
    perfect = (residual == 0) & (variance > 0)
    statistic = xp.where(perfect, xp.inf, variance * reciprocal(residual) * per_df)
    null = xp.where(per_df[:, None] == 0, 0, ratios * per_df[:, None])
    p = p_value(statistic, null)
    # An axis can be significant only if all before it are.
    tests = statistic, ops.cummax(p) if by == "axis" else p, variance, df, null
    *found, null = (part[0] for part in tests) if by == "model" else tests
    result = PermutationTest(*found, residual, xp.nan_to_num(left).astype(df.dtype), null)  # type: ignore[call-arg]
    return nan_unless(~xp.isnan(residual + left), result)
