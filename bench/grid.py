"""Every job on every shape, through each interface, beside the fastest peer that agrees with it.

The seed sets the sizes, the numbers of components and the data's spectra. Change it, so that
nothing is tuned to one grid.
"""

import argparse
import statistics
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bench.harness import Timed, alone, header, relative_to_largest, row
from bench.jobs import JOBS, Contender

ALLOWANCE = 3e-3  # seconds, added to both sides: nobody feels a ratio of shorter times
AGREEMENT = 1e-8
BUDGET = 0.5  # seconds of later calls
JITTER = 1.4  # Each size is up to this many times larger or smaller than `Job.shapes` says.
SIGNALS = 40
WIDEST_GRAM = 4000  # Peers that form XᵀX are not tried on more predictors, where they are slowest.
GRAM_PEERS = ("ikpls 2", "scikit-learn covariance_eigh")


class Cell(NamedTuple):
    job: str
    shape: str
    seed: int

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(f"{self.job} {self.shape}".encode())])

    def sizes(self) -> list[int]:
        """Samples, predictors, responses and components."""
        rng, usual = self.generator(), np.array(JOBS[self.job].shapes[self.shape])
        sizes = np.round(usual * JITTER ** rng.uniform(-1, 1, 3)).astype(int).tolist()
        return [*sizes, int(rng.integers(3, 8 if self.shape == "small" else 13))]

    def data(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Shared signals whose strength falls as a power of their number, in noise."""
        rng, (samples, *widths, count) = self.generator(), self.sizes()
        strengths = np.arange(1, SIGNALS + 1) ** -rng.uniform(0.5, 1.5)
        signals = rng.normal(size=(samples, SIGNALS)) * strengths
        x, y = (
            10 + signals @ rng.normal(size=(SIGNALS, width)) + rng.normal(size=(samples, width)) / 3
            for width in widths
        )
        return x, y, count


class Calls(NamedTuple):
    first: float
    later: float  # the best
    answer: Any


def calls(contender: Contender, cell: Cell) -> Calls:
    call = contender(*cell.data())
    first, answer = Timed.of(call)
    later = [Timed.of(call).seconds]
    while sum(later) < BUDGET:
        later.append(Timed.of(call).seconds)
    return Calls(first, min(later), answer)


def compare(cell: Cell) -> Iterator[tuple[str, float, float]]:
    """Print a row for each interface, and give its ratios for the first call and for later ones."""
    job, sizes = JOBS[cell.job], cell.sizes()
    ours = {name: alone(calls, each, cell) for name, each in job.ours.items()}
    tried = [name for name in job.peers if name not in GRAM_PEERS or sizes[1] <= WIDEST_GRAM]
    peers = {name: alone(calls, job.peers[name], cell) for name in tried}
    for interface, own in ours.items():
        agreed = {
            name: peer
            for name, peer in peers.items()
            if relative_to_largest((), own.answer, peer.answer) < AGREEMENT
        }
        if not agreed:
            raise SystemExit(f"No peer agrees with {interface} in {cell}.")
        cells, ratios = [], []
        for kind in ("first", "later"):
            seconds, name = min((getattr(peer, kind), name) for name, peer in agreed.items())
            ratios.append((seconds + ALLOWANCE) / (getattr(own, kind) + ALLOWANCE))
            cells += [f"{1e3 * getattr(own, kind):.1f}", name, f"{ratios[-1]:.2f}×"]
        row(cell.job, " × ".join(map(str, filter(None, sizes))), interface, *cells)
        yield interface, ratios[0], ratios[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"by default all of: {', '.join(JOBS)}")
    parser.add_argument("--seed", type=int, default=int(np.random.default_rng().integers(10**4)))
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job named {', '.join(unknown)}")
    print(f"Seed {options.seed}\n")
    header("Job", "Sizes", "Through", "First, ms", "Peer", "Takes", "Later, ms", "Peer", "Takes")
    cells = [Cell(k, shape, options.seed) for k in options.jobs or JOBS for shape in JOBS[k].shapes]
    found = [each for cell in cells for each in compare(cell)]

    print()
    header("Through", "Rows", "First call", "Worst", "Under 0.8×", "Later", "Worst", "Under 0.8×")
    for interface in [*dict.fromkeys(name for name, *_ in found), "all"]:
        chosen = [ratios for name, *ratios in found if interface in (name, "all")]
        summaries = [
            (f"{statistics.geometric_mean(a):.2f}×", f"{a.min():.2f}×", f"{(a < 0.8).sum()}")
            for a in np.transpose(chosen)
        ]
        row(interface, str(len(chosen)), *summaries[0], *summaries[1])


if __name__ == "__main__":
    main()
