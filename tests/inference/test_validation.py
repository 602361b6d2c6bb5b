"""Cross-validation and tuning, against plain refitting, R's pls and a fine grid."""

import jax
import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import jaxra
from jaxra import Moments
from jaxra._core.observations import Observations
from jaxra._inference.validation.folds import Folds
from tests.differences import check_gradient
from tests.helpers import (
    assert_close,
    assert_relative,
    assert_runs_on_cuda_alone,
    assert_same_fit,
    chemistry,
    draw,
    linked,
    needs_pacific,
    pacific,
    pacific_reference,
    reference,
    total,
)

X, Y = linked(0, 23)
ALPHAS = np.array([0, 0.2, 1])
ROWS = np.arange(23)
CONTIGUOUS = [(np.setdiff1d(ROWS, test), test) for test in np.array_split(ROWS, 5)]
GROUPS = np.array([*"cccbbbaaaaddeeeeffgghhh"])


def predict(x, y, new, alpha, count):
    """CR-PLS from its eigenproblem."""
    x, new, centred = x - x.mean(0), new - x.mean(0), y - y.mean(0)
    sxx, sxy = (x.conj().T @ a / (len(x) - 1) for a in (x, centred))
    ridge = alpha * np.eye(len(sxx)) + (1 - alpha) * sxx
    values, vectors = np.linalg.eig(np.linalg.solve(ridge, sxy @ sxy.conj().T))
    weights = vectors[:, np.argsort(-values.real)[:count]]
    return y.mean(0) + new @ weights @ np.linalg.lstsq(x @ weights, centred)[0]


def refitted(splits, x=X, y=Y):
    errors = [
        [
            [(abs(predict(x[a], y[a], x[b], alpha, k) - y[b]) ** 2).sum() for a, b in splits]
            for k in (1, 2)
        ]
        for alpha in ALPHAS
    ]
    spread = np.array([(abs(y[b] - y[a].mean(0)) ** 2).sum() for a, b in splits])
    return 1 - np.sum(errors, -1) / spread.sum(), 1 - errors / spread


def test_the_default_equals_refitting_on_contiguous_folds():
    result, (score, fold_scores) = (
        jaxra.cross_validate(X, Y, 2, alphas=ALPHAS),
        refitted(CONTIGUOUS),
    )
    assert_close(result.score, score)
    assert_close(result.fold_scores, fold_scores)
    assert_close(jaxra.cross_validate(X, Y, 2, alphas=ALPHAS, chunk_size=2).score, score)


def test_complex_tables():
    x, y = linked(1, 23, dtype=complex)
    assert_close(jaxra.cross_validate(x, y, 2, alphas=ALPHAS).score, refitted(CONTIGUOUS, x, y)[0])


def test_gaps_groups_shuffling_and_splitters():
    def held_out(tests):
        return [(np.setdiff1d(ROWS, test), test) for test in tests]

    key = jax.random.key(3)
    gapped = [(a[abs(a[:, None] - b).min(1) > 2], b) for a, b in CONTIGUOUS]
    grouped = held_out(
        np.flatnonzero(np.isin(GROUPS, [*run])) for run in ["cb", "ad", "ef", "g", "h"]
    )
    for options, splits in [
        ({"gap": 2}, gapped),
        ({"groups": GROUPS}, grouped),
        ({"shuffle": key}, held_out(np.array_split(np.array(jax.random.permutation(key, 23)), 5))),
        ({"folds": TimeSeriesSplit(5, test_size=2)}, [*TimeSeriesSplit(5, test_size=2).split(X)]),
        ({"folds": GroupKFold(5), "groups": GROUPS}, [*GroupKFold(5).split(X, Y, GROUPS)]),
        ({"folds": iter(gapped)}, gapped),
    ]:
        assert_close(
            jaxra.cross_validate(X, Y, 2, alphas=ALPHAS, **options).score, refitted(splits)[0]
        )


def test_everything_is_learned_on_the_training_rows():
    x, y, z = X * [1, 10, 100, 1, 1] + 50, Y * [1, 5, 1, 1], X[:, 0] + Y[:, 0] + ROWS
    method = {"variant": "pls2", "relative": True, "penalty": np.diag([1.0, 2, 3, 4, 5])}
    splits = [(ROWS[4:], ROWS[:4]), (ROWS[:19], ROWS[19:])]
    spread = sum(((y[b] - y[a].mean(0)) ** 2).sum() for a, b in splits)

    def score(rank):
        error = 0
        for a, b in splits:
            moments = Moments.from_data(x[a], y[a], standardize=True, given=z[a]).truncated(rank, 3)
            fit = jaxra.crpls(moments, 3, alpha=ALPHAS, **method)
            error += ((np.asarray(fit.predict(x[b], z[b])) - y[b]) ** 2).sum((1, 2))
        return 1 - error / spread

    options = {"standardize": True, "given": z, "x_rank": [2, 4], "y_rank": 3, "folds": splits}
    result = jaxra.cross_validate(x, y, 3, alphas=ALPHAS, **method, **options)
    assert_close(result.score[..., -1], [score(2), score(4)])
    lines = [np.polyfit(z[a], y[a], 1) for a, _ in splits]
    errors = [y[b] - np.vander(z[b], 2) @ line for line, (_, b) in zip(lines, splits, strict=True)]
    assert_close(result.baseline, 1 - np.square(errors).sum() / spread)


@pytest.mark.parametrize("name", reference("plsr"))
def test_leave_one_out_equals_r(name):
    x, y = chemistry(name)
    expected = np.transpose(reference("plsr")[name]["rmsep_loo"])
    options = {"folds": len(x), "variant": "pls2", "standardize": name.endswith("scaled") and "x"}
    result = jaxra.cross_validate(x, y, len(expected) - 1, alphas=[1], by_response=True, **options)
    assert_relative(result.rmse[0], expected[1:])
    assert_relative(result.score[0], 1 - (expected[1:] ** 2).sum(1) / (expected[0] ** 2).sum())


@needs_pacific
def test_monthly_sst_and_pressure():
    (x, y), expected = (field.table() for field in pacific()), pacific_reference("cv")
    result = jaxra.cross_validate(x, y, 5, alphas=expected["alphas"])
    assert_relative(result.score, expected["score"])


def test_a_traced_batch_keeps_its_bad_element_apart():
    tables = np.stack([X, np.where(ROWS[:, None] == 3, np.nan, X)])
    score = jax.jit(lambda x: jaxra.cross_validate(x, Y, 2, alphas=ALPHAS).score)(tables)
    assert_close(score[0], refitted(CONTIGUOUS)[0])
    assert np.isnan(score[1]).all()


def test_the_gradient_in_the_data_and_in_alpha():
    def score(t):
        alphas = np.array([0.3]) + t
        return jaxra.cross_validate(X + t * X[::-1], Y, 2, alphas=alphas, folds=2).score.sum()

    check_gradient(score)


def ill_conditioned(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, 23, 5) * np.geomspace(1, 10.0 ** -rng.integers(4), 5) @ draw(rng, 5, 5)
    return x, rng.uniform(0, 2) * x @ draw(rng, 5, 4) + draw(rng, 23, 4)


def test_tuning_is_never_worse_than_a_fine_grid():
    steps = np.linspace(0, 1, 200)
    grids = np.concatenate([steps, 1e-10**steps, 1 / (1 + 1e8 ** (2 * steps - 1))])
    for seed in range(12):
        x, y = ill_conditioned(seed)
        tuned = jaxra.tune_alpha(x, y, 2)
        alphas = np.append(grids, tuned.alpha)
        *scores, own = jaxra.cross_validate(x, y, 2, alphas=alphas, relative=True).score[:, -1]
        assert tuned.score >= np.max(scores) - 1e-12
        assert abs(tuned.score - own) < 1e-12
    assert tuned.relative is True
    assert_same_fit(
        tuned.fit, jaxra.crpls(Moments.from_data(x, y), 2, alpha=tuned.alpha, relative=True)
    )


def test_an_alpha_that_makes_no_difference_is_that_of_pls():
    for seed in range(5):
        x, y = ill_conditioned(seed)
        assert jaxra.tune_alpha(x[:, :2], y, 2).alpha == 1


def test_rounding_hardly_moves_the_tuned_alpha():
    (x, y), rng = linked(0, 24), np.random.default_rng(0)
    nudged = (x * (1 + 2e-16 * rng.normal(size=x.shape)) for _ in range(6))
    assert np.ptp([jaxra.tune_alpha(each, y, 2).alpha for each in nudged]) < 3e-11


def test_the_tuned_alpha_does_not_depend_on_the_units():
    x, y = ill_conditioned(1)
    tuned, rescaled = jaxra.tune_alpha(x, y, 2), jaxra.tune_alpha(x * 1e-9, y * 1e4, 2)
    assert 0 < tuned.alpha < 1
    assert_relative(rescaled.alpha, tuned.alpha, 1e-5)


def test_the_nested_score_retunes_rank_and_alpha_without_each_fold():
    x, y = ill_conditioned(2)
    tuned = jaxra.tune_alpha(x, y, 2, nested=True, x_rank=[2, 5])
    alone = [jaxra.tune_alpha(x, y, 2, x_rank=rank).score for rank in (2, 5)]
    assert tuned.x_rank == (2, 5)[np.argmax(alone)]
    assert tuned.fit.x_rank == tuned.x_rank

    error = spread = 0
    for train, test in CONTIGUOUS:
        inner = [(np.setdiff1d(train, b), b) for _, b in CONTIGUOUS if b is not test]
        best = jaxra.tune_alpha(x, y, 2, folds=inner, x_rank=[2, 5])
        moments = Moments.from_data(x[train], y[train]).truncated(int(best.x_rank))
        fit = jaxra.crpls(moments, 2, alpha=best.alpha, relative=True)
        error += ((fit.predict(x[test]) - y[test]) ** 2).sum()
        spread += ((y[test] - y[train].mean(0)) ** 2).sum()
    assert_close(tuned.nested_score, 1 - error / spread, 1e-6)


def test_forward_folds_nest_within_the_earlier_ones():
    observations = Observations.checked(X, Y, None)
    kept, inner = Folds.checked(observations, TimeSeriesSplit(3), 0, None, None).nested()
    assert [*kept] == [1, 2]
    assert inner.test.used.any(-1).tolist() == [[True, False], [True, True]]


@pytest.mark.slow
def test_tuning_lowers_for_cuda_with_its_gradient():
    def run(x):
        return total(jaxra.tune_alpha(x, Y, 2, nested=True, dtype=np.float32))

    assert_runs_on_cuda_alone(run, X)


def test_tuning_tells_values_of_alpha_apart_beside_a_large_mean():
    x, y = (table + 1e6 for table in linked(0, 40, 4, 3))
    alphas = 1 / (1 + np.geomspace(1e-3, 1e18, 200))
    grid = jaxra.cross_validate(x, y, 3, alphas=alphas, relative=True, center=False).score[:, -1]
    assert jaxra.tune_alpha(x, y, 3, center=False).score >= grid.max() - 5e-4  # ε × 1e12
