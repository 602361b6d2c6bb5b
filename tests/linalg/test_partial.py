"""Leading singular triplets by each route, against matrices whose spectra are planted."""

import numpy as np
import pytest

from jaxra._engine import host_entry, program
from jaxra._linalg.lanczos import lanczos
from jaxra._linalg.partial import partial_svd
from jaxra._linalg.tall import Product
from tests.helpers import assert_close, draw

COUNT = 5
leading, by_lanczos = (host_entry(program(1)(each)) for each in (partial_svd, lanczos))
SPECTRA = {
    "falling": lambda k: 0.8**k,
    "slowly falling, so restarted": lambda k: 1 / (1 + k / 40),
    "five times tied": lambda k: np.where(k < 5, 1, 0.5 * 0.9**k),
    "graded": lambda k: 0.1 ** k.clip(0, 4) * 0.9**k,
    "of rank six": lambda k: (k < 6) / (1 + k),
}


def planted(rows, columns, spectrum, dtype):
    rng, side = np.random.default_rng(0), min(rows, columns)
    u, v = (np.linalg.qr(draw(rng, n, side, dtype=dtype))[0] for n in (rows, columns))
    s = SPECTRA[spectrum](np.arange(side))
    return u * s @ v.conj().T, s[:COUNT]


def assert_leading(found, a, expected):
    u, s, v, converged = found
    assert converged
    assert_close(s, expected, 1e-14)
    assert_close(a @ v, u * s, 1e-13)
    assert_close(a.conj().T @ u, v * s, 1e-13)
    for vectors in (u, v):
        assert_close(vectors.conj().T @ vectors, np.eye(COUNT), 1e-11)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((30, 8), float), ((20, 90), complex), ((260, 300), float)]
)
def test_each_route_finds_the_planted_triplets(shape, dtype, spectrum):
    a, expected = planted(*shape, spectrum, dtype)
    assert_leading(leading(a, COUNT), a, expected)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_lanczos_on_either_engine(spectrum, engine):
    a, expected = planted(340, 320, spectrum, complex)
    assert_leading(by_lanczos(a, COUNT), a, expected)


def test_lanczos_takes_a_product_that_is_not_formed():
    rng = np.random.default_rng(1)
    left, right = draw(rng, 300, 40) * 0.8 ** np.arange(40), draw(rng, 40, 250)
    expected = np.linalg.svdvals(left @ right)[:COUNT]
    assert_leading(by_lanczos(Product(left, right), COUNT), left @ right, expected)


def test_lanczos_says_when_it_has_given_up():
    a = np.diag(1 - np.arange(200) / 1e6)
    assert not by_lanczos(a, COUNT).converged
