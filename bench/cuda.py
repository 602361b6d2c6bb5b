"""Compile the main jobs for an H100, on a machine with no card, and report what would run.

It needs the `cuda-compiler` extra, Python 3.12 or later, and `ptxas` on the PATH. It times nothing.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

import jaxra
from bench import hlo
from bench.harness import header, row
from jaxra._batching import chunks

MEMORY = 84_978_434_048  # bytes
H100 = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info {{ major: 9 minor: 10 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 }}
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: {MEMORY} memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}}
"""


class Program(NamedTuple):
    title: str
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    fits: int


def of_model(frequencies: Any, alphas: Any, radiation: Any) -> Any:
    spectrum = jaxra.coupled_model(radiation=radiation).spectrum(frequencies)
    return jaxra.sweep(spectrum, 3, alphas=alphas).explained_y


def of_recording(x: Any, y: Any, alphas: Any) -> Any:
    return jaxra.sweep(jaxra.welch(x, y), 3, alphas=alphas).explained_y


def resampled(x: Any, y: Any) -> Any:
    return jaxra.bootstrap(x, y, 3, key=jax.random.key(0), n_resamples=1000).explained_y


def validated(x: Any, y: Any, alphas: Any) -> Any:
    return jaxra.cross_validate(x, y, 5, alphas=alphas).score


def tested(x: Any, y: Any, given: Any) -> Any:
    return jaxra.frequency_test(x, y, given=given, key=jax.random.key(0)).p_value


def permuted(x: Any, y: Any) -> Any:
    return jaxra.permutation_test(x, y, key=jax.random.key(0)).p_value


GRID: list[tuple[int, ...]] = [(4096,), (256,), ()]
PROGRAMS = {
    "sweep": Program("Sweep of the coupled model, 4,096 × 256 α", of_model, GRID, 2**20),
    "gradient": Program(
        "Its gradient", jax.grad(lambda *each: of_model(*each).sum(), 2), GRID, 2**20
    ),
    "recording": Program(
        "Sweep of a recording, 65,536 × 16 and 16, 129 × 64 α",
        of_recording,
        [(65_536, 16), (65_536, 16), (64,)],
        129 * 64,
    ),
    "few-alphas": Program(
        "The same of 48 and 48 channels, 129 × 5 α",
        of_recording,
        [(65_536, 48), (65_536, 48), (5,)],
        129 * 5,
    ),
    "bootstrap": Program(
        "1,000 resamples, 1,000 × 20 and 20", resampled, [(1000, 20), (1000, 20)], 1000
    ),
    "validation": Program(
        "5 folds × 64 α, 588 × 252 and 231", validated, [(588, 252), (588, 231), (64,)], 5 * 64
    ),
    "surrogates": Program(
        "999 surrogates with `given`, 65,536 × 16 and 1",
        tested,
        [(65_536, 16), (65_536, 1), (65_536, 1)],
        999 * 129,
    ),
    "permutations": Program(
        "999 permutations, 2,000 × 50 and 500", permuted, [(2000, 50), (2000, 500)], 999
    ),
}


def compiled(program: Program) -> Any:
    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    mesh = jax.sharding.Mesh(np.array(topology.devices[:1]), "card")
    on_card = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    inputs = [jax.ShapeDtypeStruct(shape, float, sharding=on_card) for shape in program.shapes]
    with mock.patch.object(
        chunks, "chunk_bytes", return_value=int(chunks.ACCELERATOR_SHARE * MEMORY)
    ):
        return jax.jit(program.function).lower(*inputs).compile()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(PROGRAMS)}")
    names = parser.parse_args().names or [*PROGRAMS]
    if unknown := set(names) - set(PROGRAMS):
        parser.error(f"there is no job named {', '.join(unknown)}")
    jax.config.update("jax_platforms", "cpu")  # The plugin would look for a card.
    print(f"JAX {jax.__version__}\n")
    header(
        "Job",
        "Kernels",
        "Library calls",
        "Loops",
        "Read by the host",
        "Matrices in series",
        "kB a fit",
        "A pass adds",
        "Temporaries, GB",
    )
    for program in map(PROGRAMS.__getitem__, names):
        executable = compiled(program)
        found = hlo.census(executable.as_text())
        counts = found.kernels, found.library_calls, found.loops, found.open_loops, found.in_series
        row(
            program.title,
            *(f"{count:,}" for count in counts),
            *(f"{size / program.fits / 1e3:,.1f}" for size in (found.moved, found.moved_by_pass)),
            f"{executable.memory_analysis().temp_size_in_bytes / 1e9:.2f}",
        )


if __name__ == "__main__":
    main()
