"""Sparse PCA of Pacific SST against scikit-learn, with the same number of non-zeros.

scikit-learn runs first, at each of its penalties and with the faster of its two solvers. jaxra then
gets each component's count of non-zeros. Both start from the table, in float64.
"""

import argparse

import jax
import numpy as np
import sklearn
from sklearn.decomposition import SparsePCA

import jaxra
from bench.timing import best_of
from experiments import fields

COMPONENTS = 4
# With the field at unit mean variance, these leave from about half to a tenth of the weights.
PENALTIES = (1, 2, 4)


def with_jaxra(x: np.ndarray, counts: np.ndarray) -> np.ndarray:
    fit = jaxra.sparse_pca(jaxra.Moments.from_data(x), COMPONENTS, n_nonzero=counts)
    return np.asarray(fit.x_weights)


def with_scikit_learn(x: np.ndarray, penalty: float, solver: str) -> np.ndarray:
    return SparsePCA(COMPONENTS, alpha=penalty, method=solver, random_state=0).fit(x).components_.T


def shares(x: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Of the variance: by regression on the scores, and adjusted."""
    x = x - x.mean(0)
    q, r = np.linalg.qr(x @ (weights / np.linalg.norm(weights, axis=0)))
    return ((q.T @ x) ** 2).sum() / (x**2).sum(), (np.diag(r) ** 2).sum() / (x**2).sum()


def main() -> None:
    choices = {"sst": fields.sea_surface_temperature, "height": fields.geopotential_height}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--field", choices=choices, default="sst")
    x = choices[parser.parse_args().field]().table()
    x = x / x.var(0).mean() ** 0.5

    first_call, _ = best_of(1, with_jaxra, x, np.full(COMPONENTS, 50))
    print(f"JAX {jax.__version__}, scikit-learn {sklearn.__version__}, a table of {x.shape}")
    print(f"jaxra's first call, with compiling: {first_call:.1f} s")
    for penalty in PENALTIES:
        timings = [best_of(2, with_scikit_learn, x, penalty, solver) for solver in ("lars", "cd")]
        their_time, theirs = min(timings, key=lambda timing: timing[0])
        counts = np.count_nonzero(theirs, axis=0)
        our_time, ours = best_of(10, with_jaxra, x, counts)
        if (np.count_nonzero(ours, axis=0) != counts).any():
            raise SystemExit(f"jaxra did not give {counts} non-zeros")

        print(f"\nNon-zeros {counts}: jaxra is {their_time / our_time:.0f}× as fast")
        for name, seconds, weights in [
            ("jaxra", our_time, ours),
            ("scikit-learn", their_time, theirs),
        ]:
            explained, adjusted = shares(x, weights)
            print(f"{name:13}{seconds:7.3f} s, explains {explained:.4f}, adjusted {adjusted:.4f}")


if __name__ == "__main__":
    main()
