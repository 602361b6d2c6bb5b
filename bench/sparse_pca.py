"""Sparse PCA of Pacific SST, against both of scikit-learn's solvers.

jaxra gets the count of non-zeros that scikit-learn finds for each component. They minimise
different things, so the check is that jaxra's components explain no less by regression.
"""

import functools

import numpy as np

from bench.harness import Case, repeated

COMPONENTS = 4


def field_and_counts(penalty: float, repeats: int) -> tuple[np.ndarray, float, np.ndarray]:
    from experiments import fields

    x = repeated(fields.sea_surface_temperature().table(), repeats, 1)
    x = x / x.var(0).mean() ** 0.5
    return x, penalty, np.count_nonzero(with_scikit_learn("lars", x, penalty), axis=0)


def with_jaxra(x: np.ndarray, _: float, counts: np.ndarray) -> np.ndarray:
    import jaxra

    fit = jaxra.sparse_pca(jaxra.Moments.from_data(x), COMPONENTS, n_nonzero=counts)
    return np.asarray(fit.x_weights)


def with_scikit_learn(solver: str, x: np.ndarray, penalty: float, _: object = None) -> np.ndarray:
    from sklearn.decomposition import SparsePCA

    return SparsePCA(COMPONENTS, alpha=penalty, method=solver, random_state=0).fit(x).components_.T


def shortfall(data: tuple, ours: np.ndarray, theirs: np.ndarray) -> float:
    x, _, counts = data
    x = x - x.mean(0)
    mine, other = (((np.linalg.qr(x @ v)[0].T @ x) ** 2).sum() for v in (ours, theirs))
    return max(0.0, 1 - mine / other) if (np.count_nonzero(ours, axis=0) == counts).all() else 1.0


def case(penalty: float = 2, repeats: int = 1) -> Case:
    return Case(
        f"Sparse PCA, 50 samples × {450 * repeats:,}, at scikit-learn's penalty of {penalty}",
        functools.partial(field_and_counts, penalty, repeats),
        with_jaxra,
        {f"scikit-learn, {k}": functools.partial(with_scikit_learn, k) for k in ("lars", "cd")},
        difference=shortfall,
    )
