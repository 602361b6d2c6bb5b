"""The fast paths of the linear algebra, against the plain ones."""

import jax
import numpy as np
import pytest

import jaxra
from jaxra._core.linalg import svd, tall
from jaxra._sources import transfer
from tests.helpers import assert_close, assert_relative, draw, least_squares

ROWS, COLUMNS = 2048, 20


def with_spectrum(values, rows=ROWS, dtype=float, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (
        np.linalg.qr(draw(rng, n, len(values), dtype=dtype))[0] for n in (rows, len(values))
    )
    return left * values @ right


def dummies():
    return np.eye(COLUMNS)[np.arange(ROWS) % COLUMNS] - 1 / COLUMNS


# Each with whether products alone should do.
LONG = {
    "plain": (lambda: with_spectrum(np.linspace(1, 2, COLUMNS)), True),
    "complex": (lambda: with_spectrum(np.geomspace(1, 1e-6, COLUMNS), dtype=complex), True),
    "units": (lambda: with_spectrum(np.geomspace(1, 1e-3, COLUMNS)) * 1e3 ** np.arange(20), True),
    "zero columns": (lambda: with_spectrum(np.ones(COLUMNS)) * (np.arange(COLUMNS) % 3 > 0), True),
    "one null": (lambda: with_spectrum(np.append(np.geomspace(1, 1e-3, 19), 0)), True),
    "past half the digits": (lambda: with_spectrum(np.geomspace(1, 1e-14, COLUMNS)), None),
    "dummies": (dummies, None),
    "copies": (lambda: np.tile(with_spectrum(np.ones(2)), 10), None),
    "zeros": (lambda: np.zeros((ROWS, COLUMNS)), True),
}


@pytest.mark.parametrize("kind", LONG)
def test_long_columns_are_split_as_accurately_as_by_reflections(kind):
    make, by_products = LONG[kind]
    a = make()
    split = jax.jit(tall.tall_qr)(a)
    assert not by_products or not jax.jit(tall._products)(a)[1]
    sizes = np.linalg.norm(a, axis=0) + ~a.any(0)
    np.testing.assert_allclose(np.asarray(split.q_times(split.r)) / sizes, a / sizes, atol=1e-15)
    left, values, _ = np.linalg.svd(np.asarray(split.r) / sizes)
    np.testing.assert_allclose(
        values, np.linalg.svdvals(a / sizes), atol=4e-15 * values[0], rtol=1e-14
    )
    basis = np.asarray(split.q_times(left))[:, values > 1e-13]
    np.testing.assert_allclose(basis.conj().T @ basis, np.eye(basis.shape[1]), atol=1e-12)


def test_tall_ill_conditioned_regression_keeps_its_digits_and_its_rank():
    x = with_spectrum(np.geomspace(1, 1e-6, COLUMNS))
    x[:, -1] = x[:, 0] + x[:, 1]
    y = x @ np.ones((COLUMNS, 2)) + draw(np.random.default_rng(1), ROWS, 2) * 1e-3
    fit = jaxra.regression(jaxra.Moments.from_data(x * 10.0 ** np.arange(COLUMNS), y))
    assert fit.x_rank == COLUMNS - 1
    assert_close(fit.predict(x * 10.0 ** np.arange(COLUMNS)), least_squares(x[:, :-1], y), 1e-9)


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_svd_for_batches_on_cuda_equals_lapack(dtype):
    spectra = [np.geomspace(1, 1e-12, 33), np.ones(33), np.arange(33.0) // 20, np.zeros(33)]
    batch = np.stack([with_spectrum(values, 40, dtype) for values in spectra])
    for a in (batch, batch.mT):
        u, s, vh = map(np.asarray, jax.jit(jax.vmap(svd.svd_by_eigh))(a))
        assert_close(s, np.linalg.svdvals(a), 1e-14)
        assert_close(u * s[:, None] @ vh, a, 1e-14)
        assert_close(u[0].conj().T @ u[0], np.eye(33), 1e-13)


def test_a_batch_of_large_fits_has_no_svd_that_cuda_would_loop_over():
    def fit(x):
        return jaxra.crpls(jaxra.Moments.from_data(x, x**2), 2, alpha=0.5).explained_y

    text = jax.jit(fit).trace(np.ones((8, 50, 40))).lower(lowering_platforms=("cuda",)).as_text()
    assert "cusolver_syevd" in text
    assert "gesvd" not in text


@pytest.mark.parametrize("defective", [False, True])
def test_many_frequencies_equal_a_solve_for_each(defective):
    rng, frequencies = np.random.default_rng(0), np.linspace(0, 0.5, transfer.MANY)
    transition = np.eye(6) * 0.9 + np.eye(6, k=1) if defective else draw(rng, 6, 6) / 4
    inputs, delays = draw(rng, 6, 2), np.exp(-2j * np.pi * frequencies)

    def power(transition):
        model = jaxra.StateSpace(transition, inputs, np.eye(6)[:3], np.eye(6)[3:])
        return model.spectrum(frequencies).x.variance

    def by_hand(transition):
        solved = np.linalg.solve(np.eye(6) - delays[:, None, None] * transition, inputs)
        return 2 * (abs(solved[:, :3]) ** 2).sum(-1)

    found, pull_back = jax.vjp(power, transition)
    assert_relative(found, by_hand(transition), 1e-12)
    step = 1e-7 * np.triu(draw(rng, 6, 6))
    change = (by_hand(transition + step) - by_hand(transition - step)).sum() / 2
    assert_relative((pull_back(np.ones(found.shape))[0] * step).sum(), change, 1e-6)
    rhs = np.repeat(inputs[:, None] + 0j, len(delays), 1)
    assert jax.jit(transfer._by_modes)(transition, delays, rhs)[1] == defective
