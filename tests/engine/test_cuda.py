"""What a GPU needs of the programs, as far as a CPU can check it."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxra
from bench import hlo
from jaxra._core import checks
from jaxra._engine import jax_ops
from jaxra._inference.permutation import frequency
from jaxra._linalg.qr import gram_schmidt_qr
from jaxra._linalg.svd import plain_svd
from tests.helpers import assert_close, draw


def lowered(function, *shapes):
    traced = jax.jit(function).trace(*(jax.ShapeDtypeStruct(shape, float) for shape in shapes))
    return traced.lower(lowering_platforms=("cuda",)).as_text()


def test_no_batch_of_long_matrices_has_its_q_formed():
    def swept(x, y):
        return jaxra.sweep(jaxra.welch(x, y, segment_length=16), 2, alphas=[0.2, 0.5]).explained_y

    calls = re.findall(
        r"cusolver_orgqr.*-> tensor<((?:\d+x)+)", lowered(swept, (4096, 9), (4096, 9))
    )
    assert calls
    assert max(int(shape.split("x")[-3]) for shape in calls) <= hlo.BATCHED_QR


def test_short_batch_axes_count_together():
    assert "gesvd" in lowered(jax.vmap(jax.vmap(plain_svd)), (2, 3, 40, 40))
    assert "gesvd" not in lowered(jax.vmap(jax.vmap(plain_svd)), (3, 3, 40, 40))


@pytest.mark.parametrize("dtype", [float, complex])
def test_gram_schmidt_serves_for_householder(dtype):
    rng = np.random.default_rng(0)
    a = draw(rng, 200, 5, dtype=dtype) * np.geomspace(1, 1e-9, 5) @ draw(rng, 5, 5)
    a = np.insert(a, 2, 0, axis=1)
    q, inverse = map(np.asarray, jax.jit(gram_schmidt_qr)(a, a.any(0)))
    assert_close(q.conj().T @ q, np.diag(a.any(0) * 1.0), 1e-14)
    assert_close(q @ np.triu(q.conj().T @ a), a, 1e-14)
    assert_close(a @ inverse, q, 1e-5)  # The condition number is over 1e9.


def test_an_svd_is_never_handed_nan():
    seen = []
    guarded = jax_ops._of_finite(lambda a: seen.append(a) or jnp.linalg.svdvals(a))
    assert np.isnan(guarded(jnp.array([[1, np.nan], [0, np.inf]]))).all()
    assert np.isfinite(seen).all()
    values = jax.vmap(jax_ops.svd_by_qr)(jnp.stack([jnp.eye(3), jnp.eye(3) * np.nan]))[1]
    np.testing.assert_array_equal(values, [[1] * 3, [np.nan] * 3])


def test_a_large_table_is_checked_on_its_device(monkeypatch):
    sizes, known = [], checks.known
    monkeypatch.setattr(checks, "known", lambda a: sizes.append(np.size(a)) or known(a))
    x = jnp.asarray(draw(np.random.default_rng(0), 2**14, 4)).at[:, 0].set(1)
    with jaxra.use_engine("jax"):
        jaxra.Moments.from_data(x)
        assert max(sizes) <= len(x)  # The constant column is fetched, to see if it needs a warning.
        with pytest.raises(ValueError, match=r"x has NaN at index \[5, 2\]"):
            jaxra.Moments.from_data(x.at[5, 2].set(np.nan))


def test_surrogates_of_x_are_chunked_by_its_size(monkeypatch):
    asked = []
    monkeypatch.setattr(frequency, "chunk_length", lambda _, each: asked.append(each) or 9)
    x, y, given = np.split(draw(np.random.default_rng(0), 512, 10), [8, 9], axis=1)
    options = {"given": given, "segment_length": 16}
    with jaxra.use_engine("numpy"):
        jaxra.frequency_test(x, y, key=jax.random.key(0), n_permutations=9, **options)
        assert asked[0] > 4 * jaxra.welch(x, **options).x.factor.nbytes


def test_the_census_of_a_compiled_program():
    text = """
%body (p: f64[10]) -> f64[10] {
  %p = f64[10]{0} parameter(0)
  ROOT %twice = f64[10]{0} fusion(%p, %p), kind=kLoop, calls=%fused
}
ENTRY %main (a: f64[10], b: c128[3,200,2]) -> f64[10] {
  %a = f64[10]{0} parameter(0)
  %b = c128[3,200,2]{1,2,0} parameter(1)
  %q = (c128[3,200,2]{1,2,0}, s8[99]{0}) custom-call(%b), custom_call_target="cusolver_orgqr_ffi"
  %known = f64[10]{0} while(%a), condition=%c, body=%body, config={"known_trip_count":{"n":"4"}}
  ROOT %open = f64[10]{0} while(%known), condition=%c, body=%body
}
"""
    assert hlo.census(text) == (2, 1, 2, 1, 3, 2 * 16 * 1200 + 4 * 240, 240)
