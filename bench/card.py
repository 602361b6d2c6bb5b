"""What to run first on a GPU: the accuracy tests that matter most there, and then the timings.

It needs the `test` extra and no network, and stops within eight minutes.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from bench import sweep
from bench.harness import alone, header, largest_relative, measure, row

LIMIT, FOR_TESTS = 470, 320  # seconds

# Lost rank comes first, as that is where cuSOLVER is likeliest to differ from LAPACK.
HARD, LINALG = "tests/methods/test_hard_data.py", "tests/linalg/test_linalg.py"
TESTS = [
    f"{HARD}::test_components_that_do_not_exist_are_zero",
    f"{HARD}::test_a_full_set_of_dummies_on_many_rows",
    f"{HARD}::test_columns_that_repeat_hundreds_of_times",
    f"{HARD}::test_a_design_with_hundreds_of_nearly_tied_levels",
    f"{HARD}::test_a_batch_of_large_problems_of_which_some_need_every_digit",
    "tests/sources/test_coupled_model.py::test_crpls_by_frequency",
    "tests/sources/test_coupled_model.py::test_slopes_by_frequency",
    "tests/methods/test_products.py::test_the_compiled_engine_takes_the_same_routes",
    "tests/engine/test_cuda.py::test_an_svd_is_never_handed_nan",
    f"{LINALG}::test_the_svd_for_batches_on_cuda_equals_lapack",
]


def device() -> tuple[str, str]:
    import jax

    return jax.default_backend(), jax.devices()[0].device_kind


def time_the_sweep() -> None:
    """A million fits, on the default device and on the CPU."""
    data = alone(sweep.million_case().data)
    fits = len(data[2]) * len(data[3])
    contenders = {
        "Sweep": sweep.with_jaxra,
        "The same on the CPU": sweep.on_the_cpu,
        "Its gradient": sweep.with_gradient,
    }
    header(f"{fits:,} fits", "First call, s", "Later, s", "Million fits a second")
    runs = []
    for title, contender in contenders.items():
        runs.append(run := measure(contender, data, patience=LIMIT))  # Compiling may take long.
        row(title, f"{run.first:.1f}", f"{run.seconds:.3g}", f"{fits / run.seconds / 1e6:.3g}")
    difference = largest_relative((), runs[0].answer, runs[1].answer)
    print(f"\n{runs[1].seconds / runs[0].seconds:.3g}× the CPU, differing by {difference:.0e}")
    if not difference < sweep.million_case().tolerance:
        raise SystemExit("The device and the CPU disagree.")


def succeeds(arguments: list[str], seconds: float) -> bool:
    command = ["timeout", f"{seconds:.0f}", sys.executable, *arguments]
    status = subprocess.run(command, cwd=Path(__file__).parents[1]).returncode
    if status == 124:
        print(f"\nStopped after {seconds:.0f} seconds.", flush=True)
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="rehearse it with no GPU")
    start, is_rehearsal = time.monotonic(), parser.parse_args().cpu
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    platform, name = alone(device)
    if platform == "cpu" and not is_rehearsal:
        raise SystemExit("JAX finds no GPU. See docs/scale.md, or rehearse with --cpu.")
    print(name, flush=True)
    os.environ |= {"JAXRA_ENGINE": "jax", "XLA_FLAGS": os.environ.get("XLA_FLAGS", "")}
    passed = succeeds(["-m", "pytest", "-v", "--tb=short", *TESTS], FOR_TESTS)
    del os.environ["JAXRA_ENGINE"]
    timing = ["-c", "from bench.card import time_the_sweep; time_the_sweep()"]
    timed = succeeds(timing, LIMIT - (time.monotonic() - start))
    raise SystemExit(not (passed and timed))


if __name__ == "__main__":
    main()
