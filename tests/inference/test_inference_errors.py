"""Bad options for cross-validation, tests and the bootstrap."""

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import jaxra
from tests.helpers import delayed, linked

X, Y = linked(0, 20)
KEY = jax.random.key(0)
ROWS = np.arange(20)


def validate(y=Y, **options):
    return jaxra.cross_validate(X, y, 2, **{"alphas": [0.5]} | options)


def permute(x=X, y=Y, **options):
    return jaxra.permutation_test(x, y, **{"key": KEY} | options)


def resample(**options):
    return jaxra.bootstrap(X, Y, 2, key=KEY, **options)


def by_frequency(samples=2048, **options):
    return jaxra.frequency_test(*delayed(0, samples), key=KEY, **options)


CASES = {
    "cross_validate needs y": lambda: validate(None),
    "alphas=2 is outside": lambda: validate(alphas=[2]),
    "folds=21 must be from 2 to 20, the number of rows": lambda: validate(folds=21),
    "folds=5 must be from 2 to 2, the number of groups": lambda: validate(groups=ROWS % 2),
    "folds='loo' must be a positive integer": lambda: validate(folds="loo"),
    "For a label on each row, pass groups=": lambda: validate(folds=ROWS % 2),
    "indices into the 20 rows": lambda: validate(folds=[(ROWS + 1, [0])]),
    "row 3 in both parts": lambda: validate(folds=[(ROWS[3:], ROWS[:4])]),
    "folds has no splits": lambda: validate(folds=[]),
    "Fold 1 has 0 rows to train on": lambda: validate(gap=12),
    "shuffle='yes' is not a random key": lambda: validate(shuffle="yes"),
    "gap is for series": lambda: validate(shuffle=KEY, gap=1),
    "Shuffle in the splitter": lambda: validate(folds=KFold(), shuffle=KEY),
    r"groups has shape \(19,\)": lambda: validate(groups=ROWS[1:]),
    "groups has no label at index 19": lambda: validate(groups=[*"ab" * 9, "c", np.nan]),
    "x_rank=6 exceeds 5": lambda: validate(x_rank=[2, 6]),
    "Pass one matrix": lambda: validate(penalty=np.stack([np.eye(5)] * 2)),
    "nested choice needs other folds": lambda: jaxra.tune_alpha(X, Y, 2, folds=2, nested=True),
    "key=None is not a random key": lambda: permute(key=None),
    "permutation_test needs y": lambda: permute(y=None),
    "takes real tables": lambda: permute(X * 1j),
    "19 directions in 20 rows.* x_rank=": lambda: permute(*linked(0, 20, 40, 30)),
    "by='axes' must be one of": lambda: permute(by="axes"),
    "scheme='block' must be one of": lambda: permute(scheme="block"),
    "terms does not apply to by='model'": lambda: permute(terms=range(5)),
    "a label for each of the 5 columns": lambda: permute(by="terms", terms=[0, 1]),
    "n_components=5 exceeds 4": lambda: permute(by="axis", n_components=5),
    "strata has no label at index 0": lambda: permute(
        strata=pd.Series([None, *ROWS[1:]], dtype="Int64")
    ),
    "no two can be exchanged": lambda: permute(strata=ROWS),
    "needs one unbroken series": lambda: permute(scheme="phase", strata=ROWS % 2),
    "from R, subtract 1": lambda: permute(permutations=[ROWS + 1]),
    "permutations replaces": lambda: permute(permutations=[ROWS], scheme="shift"),
    "regression would fit .* pass x_rank=": lambda: by_frequency(512),
    "No frequency lies": lambda: by_frequency(low=8, high=12),
    "scheme='free' must be one of": lambda: by_frequency(scheme="free"),
    "two to four tables, but got ndarray": lambda: jaxra.partition_variation(X, Y),
    r"tables\[1\] has 19 rows": lambda: jaxra.partition_variation([X, X[1:]], Y),
    "fit any y perfectly": lambda: jaxra.adjusted_r_squared(*linked(0, 20, 40, 30)),
    "method='regression' must be one of": lambda: resample(method="regression"),
    r"confidence=95 is outside \(0, 1\)": lambda: resample(confidence=95),
    "block_length=11 is over half": lambda: resample(block_length=11),
    "do not suit method='crpls'.* 'alpha'": lambda: resample(method="crpls"),
    "groups has no use": lambda: validate(folds=[(ROWS[3:], ROWS[:3])], groups=ROWS),
    "The options give a batch": lambda: resample(method="crpls", alpha=[0.1, 0.2]),
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        CASES[message]()
