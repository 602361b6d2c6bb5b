"""Run each case beside its peers, check that the answers agree, and print a Markdown table."""

import argparse
import functools
import inspect
import os
import platform
from collections.abc import Callable
from importlib.metadata import version

from bench import (
    autoregression,
    calibration,
    chunks,
    climate,
    csd,
    first,
    permutation,
    pls,
    selection,
    sparse_pca,
    spod,
    sweep,
    validation,
)
from bench.harness import (
    Case,
    Run,
    Unavailable,
    alone,
    header,
    largest_relative,
    matmul_rate,
    measure,
    row,
)

# Each case, and the sizes that `--growth` multiplies by ten. Some start lower, to end in minutes.
CASES: dict[str, tuple[Callable[..., Case], str]] = {
    "sweep-15": (sweep.case, "sectors frequencies alphas"),
    "sweep-60": (functools.partial(sweep.case, sectors=60), ""),
    "sweep-million": (sweep.million_case, ""),
    "gradient-15": (sweep.gradient_case, "sectors frequencies alphas"),
    "gradient-60": (functools.partial(sweep.gradient_case, sectors=60), ""),
    "pls-svd": (pls.fields_case, "samples=100 variables"),
    "cr-pls": (functools.partial(pls.fields_case, alpha=0.5), ""),
    "pls2-tall": (pls.pls2_case, "samples predictors responses"),
    "pls2-wide": (
        functools.partial(pls.pls2_case, samples=200, predictors=20_000),
        "samples predictors",
    ),
    "permutations": (permutation.case, "samples predictors responses permutations"),
    "selection": (selection.case, "samples"),
    "selection-small": (functools.partial(selection.case, 70, 21, 35), ""),
    "selection-tiny": (functools.partial(selection.case, 20, 6, 30), ""),
    "hindcast": (climate.hindcast_case, "years"),
    "hindcast-small": (functools.partial(climate.hindcast_case, years=30, degrees=10), ""),
    "global-mca": (climate.mca_case, ""),
    "global-hindcast": (climate.global_case, ""),
    "calibrate": (calibration.case, "steps"),
    "calibrate-small": (functools.partial(calibration.case, sectors=3), ""),
    "var": (autoregression.case, "steps"),
    "var-long": (functools.partial(autoregression.case, 50_000, 20), ""),
    "likelihood": (autoregression.likelihood_case, "steps"),
    "likelihood-gaps": (functools.partial(autoregression.likelihood_case, missing=0.1), ""),
    "validation": (validation.case, "alphas repeats"),
    "sparse-pca": (sparse_pca.case, "repeats"),
    "csd": (csd.case, "channels samples"),
    "spod-channels": (spod.case, "samples variables"),
    "spod-field": (functools.partial(spod.case, samples=4096, variables=4096, length=256), ""),
    "chunks": (chunks.moments_case, "rows=1_000_000 variables=10"),
    "chunks-welch": (chunks.spectrum_case, "rows=1_048_576"),
}


def compare(case: Case, rate: float) -> bool:
    """Print a row for each peer, and return whether all agree."""
    data = alone(case.data)
    ours, agree = measure(case.ours, data), True
    share = "" if case.flops is None else f"{100 * case.flops / ours.seconds / rate:.1f} %"
    own = [
        case.title,
        f"{ours.seconds:.3g}",
        f"{ours.first - ours.seconds:.1f}",
        f"{ours.gigabytes:.2f}",
        share,
    ]
    for name, peer in case.peers.items():
        try:
            theirs = measure(peer, data)
        except (Unavailable, ModuleNotFoundError) as reason:
            row(*own, name, f"skipped: {reason}", "", "")
        else:
            difference = case.difference(data, ours.answer, theirs.answer)
            agree &= difference < case.tolerance
            ratio = f"{theirs.seconds / ours.seconds:.3g}×"
            row(*own, name, ratio, f"{theirs.gigabytes:.2f}", f"{difference:.0e}")
        own = [""] * len(own)
    return agree


def compare_first_calls() -> bool:
    header("First call", "Seconds", "Peer", "Seconds", "Takes", "Differs by")
    agree = True
    for title, contender, name, peer, same_answer in first.WORKFLOWS:
        ours, cells = first.first_call(contender), ["", "", ""]
        try:
            theirs = peer and first.first_call(peer)
        except (Unavailable, ModuleNotFoundError) as reason:
            theirs, cells[0] = None, f"skipped: {reason}"
        if theirs:
            cells[:2] = f"{theirs.seconds:.3g}", f"{theirs.seconds / ours.seconds:.3g}×"
        if theirs and same_answer:
            difference = largest_relative((), ours.answer, theirs.answer)
            agree, cells[2] = agree and difference < 1e-6, f"{difference:.0e}"
        row(title, f"{ours.seconds:.3g}", name, *cells)
    print()
    return agree


def grow(name: str, build: Callable[..., Case], sizes: list[str]) -> None:
    @functools.cache
    def run(**changed: int) -> tuple[Case, Run]:
        case = build(**changed)
        return case, measure(case.ours, alone(case.data))._replace(answer=None)

    for size, _, lower in (each.partition("=") for each in sizes):
        start = int(lower or inspect.signature(build).parameters[size].default)
        case, small = run(**{size: start}) if lower else run()
        larger, large = run(**{size: 10 * start})
        needed = f"{larger.flops / case.flops:.1f}×" if case.flops and larger.flops else ""
        time = f"{large.seconds / small.seconds:.1f}×"
        memory = f"{small.gigabytes:.2f} to {large.gigabytes:.2f}"
        row(name, f"{size}, from {start:,}", needed, time, memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: first, {', '.join(CASES)}")
    parser.add_argument("--growth", action="store_true", help="time jaxra at ten times each size")
    options = parser.parse_args()
    if unknown := set(options.names) - {"first", *CASES}:
        parser.error(f"there is no case named {', '.join(unknown)}")
    chosen = {name: CASES[name] for name in options.names or CASES if name != "first"}

    # The process that makes the data must leave room on a GPU for the one that is timed.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    rate, device = alone(matmul_rate)
    versions = f"Python {platform.python_version()}, JAX {version('jax')}"
    print(f"{versions}, {device}: {rate / 1e9:.0f} GFLOP/s\n")
    if options.growth:
        header("Case", "Ten times the", "Arithmetic", "Time", "Peak GB")
        for name, (build, sizes) in chosen.items():
            if sizes:
                grow(name, build, sizes.split())
        return
    if "first" in (options.names or ["first"]) and not compare_first_calls():
        raise SystemExit("jaxra and a peer disagree in a first call")
    if not chosen:
        return
    header(
        "Case",
        "Seconds",
        "First call adds",
        "GB",
        "Of matmul rate",
        "Peer",
        "Takes",
        "GB",
        "Differs by",
    )
    if wrong := [name for name, (build, _) in chosen.items() if not compare(build(), rate)]:
        raise SystemExit(f"jaxra and a peer disagree in: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
