"""How well models fitted to 600 steps do: against Welch, when wrong, and in their intervals."""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxra

STEPS = 600
SEGMENTS = (12, 16, 24, 32, 48, 64, 96, 128)
FREQUENCIES = np.array([0.0, 0.05, 0.1, 0.2, 0.35, 0.5])
PHYSICS = {"ocean_to_atmosphere": 0.02, "atmosphere_to_ocean": 0.002, "radiation": 0.04}
Tables = tuple[np.ndarray, np.ndarray]


def oscillators(seed: int = 0) -> jaxra.StateSpace:
    """Five damped oscillations, mixed at random into five responses and five predictors.

    Like the tropical Pacific's, they last 3 to 20 steps, and have periods of 5 to 60.
    """
    rng, same = np.random.default_rng(seed), np.eye(10)
    poles = np.exp(-1 / np.geomspace(3, 20, 5) + 2j * np.pi / np.geomspace(5, 60, 5))
    turns = np.kron(np.diag(poles.real), np.eye(2)) + np.kron(
        np.diag(poles.imag), [[0, -1], [1, 0]]
    )
    mixing = np.linalg.qr(rng.normal(size=(10, 10)))[0]
    noise = same + 0.15 * rng.normal(size=(10, 10))
    return jaxra.StateSpace(mixing @ turns @ mixing.T, noise, same[5:], same[:5])


def random_model(seed: int = 0, order: int = 1, radius: float = 0.9) -> jaxra.StateSpace:
    """A random autoregression of five responses and five predictors, with correlated noise."""
    rng, same = np.random.default_rng(seed), np.eye(10 * order)

    def companion(lags: np.ndarray) -> np.ndarray:
        return np.vstack([np.hstack([*lags]), same[:-10]])

    lags = rng.normal(size=(order, 10, 10))
    scale = radius / abs(np.linalg.eigvals(companion(lags))).max()
    lags = lags * scale ** np.arange(1, order + 1)[:, None, None]
    noise = same[:, :10] @ (np.eye(10) + 0.15 * rng.normal(size=(10, 10)))
    return jaxra.StateSpace(companion(lags), noise, same[5:10], same[:5])


def simulated(model: jaxra.StateSpace, seed: int, steps: int = STEPS) -> Tables:
    x, y = model.simulate(jax.random.key(seed), steps)
    return np.array(x), np.array(y)


def share(spectrum: jaxra.Moments) -> np.ndarray:
    return np.asarray(jaxra.rda(spectrum, 2).explained_y)[:, -1]


def errors(model: jaxra.StateSpace, runs: int) -> tuple[float, float]:
    """The root-mean-square error of two components' share: a fit's, and Welch's at its best."""
    found = []
    for x, y in (simulated(model, seed) for seed in range(runs)):
        spectra = [jaxra.welch(x, y, segment_length=length) for length in SEGMENTS]
        spectra.insert(0, jaxra.StateSpace.fit(x, y).spectrum(np.linspace(0, 0.5, 65)))
        # Welch's estimate is at its worst at the two ends, which are left out for both.
        misses = [share(s) - share(model.spectrum(np.asarray(s.frequencies))) for s in spectra]
        found.append([np.mean(each[1:-1] ** 2) for each in misses])
    fitted, *welch = np.sqrt(np.mean(found, 0))
    return fitted, min(welch)


def echo(seed: int) -> Tables:
    """y repeats x after 20 steps, which is beyond any order that 600 steps are searched to."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(STEPS + 20, 5))
    return x[20:], x[:-20] + rng.normal(size=(STEPS, 5))


def analysed(tables: Tables, **options: Any) -> jaxra.Analysis:
    x, y = map(pd.DataFrame, tables)
    return jaxra.analyze(x, y, "rda", 2, by_frequency="model", frequencies=FREQUENCIES, **options)


def rate(event: Callable[[int], Any], runs: int) -> str:
    return f"{np.mean([event(seed) for seed in range(runs)]):.3f}"


def covers(model: jaxra.StateSpace, seed: int) -> np.ndarray:
    found = analysed(simulated(model, seed)).bootstrap(n_resamples=200, progress=False).table
    truth = share(model.spectrum(FREQUENCIES))
    return ((found["lower"] <= truth) & (truth <= found["upper"])).to_numpy()


def forecast_covers(model: jaxra.StateSpace, seed: int, is_fitted: bool) -> np.ndarray:
    x, y = simulated(model, seed, STEPS + 6)
    used = jaxra.StateSpace.fit(x[:STEPS], y[:STEPS]) if is_fitted else model
    found = used.forecast(x[:STEPS], y[:STEPS], 6)
    return abs(y[STEPS:] - np.asarray(found.y)) < 1.96 * np.asarray(found.y_std)


def is_doubted(tables: Tables) -> bool:
    with warnings.catch_warnings(action="error"):
        try:
            jaxra.StateSpace.fit(*tables)
        except (ValueError, jaxra.StationarityWarning):
            return True
    return False


def coupled(physics: dict[str, Any]) -> jaxra.StateSpace:
    return jaxra.coupled_model(**physics, x_noise_std=0.1, y_noise_std=0.1)


def calibration(runs: int) -> None:
    keys = jax.random.split(jax.random.key(0), runs)
    x, y = jax.vmap(lambda key: coupled(PHYSICS).simulate(key, STEPS))(keys)
    found = jaxra.calibrate(coupled, {k: 1.5 * value for k, value in PHYSICS.items()}, x, y)
    print(f"calibrate converged in {int(found.converged.sum())} of {runs} runs")
    for name, truth in PHYSICS.items():
        value, error = found.parameters[name], found.standard_errors[name]
        covered = np.mean(abs(value - truth) < 1.96 * error)
        print(f"{name}: {value.mean():.5f} ± {value.std():.5f} for {truth}, covered {covered:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs, first, second = parser.parse_args().runs, random_model(), random_model(order=2)
    kinds: dict[str, Callable[[int], jaxra.StateSpace]] = {
        "Oscillators": oscillators,
        "Random, of order 1": random_model,
        "Random, of order 2": lambda seed: random_model(seed, order=2),
    }
    for name, kind in kinds.items():
        fitted, welch = np.transpose([errors(kind(seed), runs // 5) for seed in range(5)])
        ratios = np.sort(fitted / welch).round(2)
        print(f"{name}: error {fitted.mean():.3f}, Welch's {welch.mean():.3f}, ratios {ratios}")

    def fails(tables: Tables, **options: Any) -> bool:
        return analysed(tables, **options).check_residuals().p_value <= 0.05

    def unlinked(seed: int) -> bool:
        tables = simulated(first, seed)[0], simulated(first, seed + runs)[1]
        table = analysed(tables).test(n_permutations=99, progress=False).table
        return table["adjusted_p_value"].min() <= 0.05

    def changed(seed: int, change: Callable[[np.ndarray], np.ndarray]) -> bool:
        x, y = simulated(first, seed)
        return is_doubted((np.column_stack([change(x[:, 0]), x[:, 1:]]), y))

    events: dict[str, Callable[[int], Any]] = {
        "Right model refused": lambda seed: fails(simulated(second, seed)),
        "Too low an order refused": lambda seed: fails(simulated(second, seed), order=1),
        "A missed echo refused": lambda seed: fails(echo(seed)),
        "A link found where there is none": unlinked,
        "Share covered": lambda seed: covers(first, seed),
        "Forecast covered, by the true model": lambda seed: forecast_covers(second, seed, False),
        "Forecast covered, by a fit": lambda seed: forecast_covers(second, seed, True),
        "Stationary series doubted": lambda seed: changed(seed, np.positive),
        "A random walk doubted": lambda seed: changed(seed, np.cumsum),
        "A trend doubted": lambda seed: changed(
            seed, lambda a: a + np.linspace(0, 2, STEPS) * a.std()
        ),
    }
    for name, event in events.items():
        print(f"{name}: {rate(event, runs)}", flush=True)
    calibration(runs)


if __name__ == "__main__":
    main()
