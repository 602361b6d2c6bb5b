"""What only a fresh interpreter can show."""

import os
import subprocess
import sys

import pytest


def run(code, **environment):
    inherited = {k: v for k, v in os.environ.items() if k not in ("JAX_ENABLE_X64", "XLA_FLAGS")}
    done = subprocess.run(
        [sys.executable, "-c", code], env=inherited | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("environment", "dtype"), [({}, "float64"), ({"JAX_ENABLE_X64": "0"}, "float32")]
)
def test_the_environment_can_keep_64_bit_mode_off(environment, dtype):
    code = """
import jaxra
fit = jaxra.pca(jaxra.Moments.from_data([[1.0, 2], [2, 4], [3, 6]]), 1)
print(fit.eigenvalues.dtype, f"{fit.eigenvalues[0]:.4f}", fit.x_rank)
"""
    assert run(code, **environment) == [dtype, "5.0000", "1"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_120_samples_of_200_000_variables_a_side_fit_in_2_5_gb():
    code = """
import pathlib, numpy as np, jaxra
x, y = np.random.default_rng(0).normal(size=(2, 120, 200_000))
fit = jaxra.crpls(jaxra.Moments.from_data(x, y), 3, alpha=0.5)
print(fit.x_rank, fit.predict(x[:2]).shape[1])
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    rank, responses, kibibytes = map(int, run(code))
    assert (rank, responses) == (119, 200_000)
    assert kibibytes * 1024 < 2.5e9


def test_a_missing_extra_is_named_and_the_rest_needs_none():
    code = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "xarray", "formulaic", "sklearn"]))
import jaxra

def extra(call):
    try:
        call()
    except ImportError as error:
        print(str(error).split()[-1])

extra(lambda: jaxra.analyze([1], [1], "rda"))
extra(lambda: jaxra.sklearn)
del sys.modules["pandas"]
import pandas as pd
extra(lambda: jaxra.analyze(pd.Series(list("aabb")), method="pca"))
extra(lambda: jaxra.load("tests/data/format_1_grids.jaxra"))
"""
    assert run(code) == [f"'.[{name}]'" for name in ("pandas", "sklearn", "pandas", "xarray")]


def test_four_devices_give_the_results_and_gradients_of_one():
    code = "import tests.conftest, tests.devices; tests.devices.main()"
    assert run(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4") == ["same"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_does_not_grow_with_the_chunks():
    code = """
import pathlib, numpy as np, jaxra
chunk = np.random.default_rng(0).normal(size=(100_000, 100))
moments = jaxra.Moments.from_chunks(chunk + k % 2 for k in range(16))  # 1.3 GB
print(f"{moments.sxx[0, 1]:.2f}")
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    covariance, kibibytes = map(float, run(code, JAX_PLATFORMS="cpu"))
    assert abs(covariance - 0.25) < 0.02
    assert kibibytes * 1024 < 1e9
