"""How often a hindcast, a mode and a map are false, on fields with a season and a trend."""

import argparse

import numpy as np
import xarray as xr
from scipy import ndimage, signal

import jaxra

MONTHS, SHAPE = 240, (10, 16)
DESIGNS = {"White noise": (0.0, 0.0), "Red, smooth noise": (0.7, 1.5)}  # memory, and width in cells


def fields(seed: int, memory: float, width: float, link: float) -> list[xr.DataArray]:
    """They share one mode, in the second half of their columns."""
    rng, steps = np.random.default_rng(seed), np.arange(MONTHS)[:, None, None]

    def red(*shape: int) -> np.ndarray:
        values = ndimage.gaussian_filter(rng.normal(size=(MONTHS + 50, *shape)), (0, width, width))
        values = signal.lfilter([1], [1, -memory], values, axis=0)[50:]
        return values / values.std()

    shared = link * red(1, 1) * (np.arange(SHAPE[1]) >= SHAPE[1] // 2)
    time = xr.date_range("1990", periods=MONTHS, freq="MS")
    phases, slopes = rng.normal(size=(2, 2, *SHAPE))
    usual = 5 * np.sin(np.pi * steps / 6 + phases[:, None]) + 3 * slopes[:, None] * steps / MONTHS
    dims = "time", "row", "column"
    return [xr.DataArray(each + shared + red(*SHAPE), {"time": time}, dims) for each in usual]


def outcome(seed: int, memory: float, width: float, link: float) -> list[float]:
    x, y = fields(seed, memory, width, link)
    result = jaxra.analyze(x, y, "pls", 2, remove=["season", "trend"])
    maps = result.correlation_maps(key=seed, n_permutations=39)
    assert maps.y_heterogeneous is not None
    found = maps.y_heterogeneous.significant.sel(component=1).values
    false = found[:, : SHAPE[1] // 2] if link else found
    first, second = maps.table["p_value"] <= 0.05
    return [result.hindcast(1).score.item() > 0, first, second, false.sum() / max(1, found.sum())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = range(parser.parse_args().runs)
    print("| Fields | Skill at a month | Mode 1 found | Mode 2 found | False discovery rate |")
    print("|---|---|---|---|---|")
    for link in (0.0, 0.7):
        for name, design in DESIGNS.items():
            shares = np.mean([outcome(seed, *design, link) for seed in runs], axis=0)
            cells = [name + ", and one mode" * bool(link), *(f"{each:.2f}" for each in shares)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
