"""How far CR-PLS's weights move from sample to sample, with and without a smoothness penalty."""

import dataclasses
import functools

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxra
from experiments.output import COLORS, panels, picture_folder, save

COMPONENTS, RUNS, STEPS = 3, 100, 2000
ALPHAS = np.geomspace(1e-10, 1, 31)
NOISES = {"The model as it is": 0.0, "Ocean measured with errors of 0.002": 0.002}


def penalties() -> dict[str, np.ndarray]:
    """I, and the squared curvature round the ring, scaled to charge a single wave as I does."""
    ring = np.eye(15)
    curvature = np.roll(ring, 1, axis=1) - 2 * ring + np.roll(ring, -1, axis=1)
    wave = (2 - 2 * np.cos(2 * np.pi / 15)) ** 2
    return {"No penalty": ring, "Smoothness penalty": (ring + curvature.T @ curvature / wave) / 2}


def outcomes(model: jaxra.StateSpace, penalty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each α and run: the angle to the model's own weights, and the skill on endless data."""
    keys = jax.random.split(jax.random.key(0), RUNS)
    x, y = jax.vmap(lambda key: model.simulate(key, STEPS))(keys)
    exact = model.moments()
    method = functools.partial(jaxra.crpls, alpha=ALPHAS[:, None], penalty=penalty)
    fit = method(jaxra.Moments.from_data(x, y), COMPONENTS)
    truth = method(exact, COMPONENTS)

    # Components with close eigenvalues swap places, so it is their spans that are compared.
    found, wanted = (np.linalg.qr(np.asarray(each.x_weights))[0] for each in (fit, truth))
    sines = np.linalg.norm(found - wanted @ (wanted.mT @ found), axis=(-2, -1)) / COMPONENTS**0.5
    b, sxx, syx, syy = map(np.asarray, (fit.coefficients, exact.sxx, exact.syx, exact.syy))
    skill = ((2 * syx - b @ sxx) * b).sum((-2, -1)) / np.trace(syy)
    return np.degrees(np.arcsin(sines)), skill


def draw(results: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]]) -> Figure:
    figure, axes = panels(2, len(results), (10, 6), sharex=True, sharey="row")
    for column, (title, cases) in zip(axes.T, results.items(), strict=True):
        for k, (label, both) in enumerate(cases.items()):
            for ax, values in zip(column, both, strict=True):
                low, middle, high = np.percentile(values, [10, 50, 90], axis=1)
                ax.semilogx(ALPHAS, middle, ["-", "--"][k], color=COLORS[k], label=label)
                ax.fill_between(ALPHAS, low, high, color=COLORS[k], alpha=0.2, linewidth=0)
        column[0].set_title(title)
        column[1].set(xlabel="α, from RDA at 0 to PLS at 1", xlim=ALPHAS[[0, -1]])
    axes[0, 0].set(ylabel="Angle to the true weights (degrees)", ylim=(0, None))
    axes[1, 0].set_ylabel("Share predicted in new data")
    title = f"Median, and 10th to 90th percentile, of {RUNS} runs of {STEPS} steps"
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), title=title, loc="outside lower center", ncols=2
    )
    return figure


def main() -> None:
    folder, results = picture_folder(__doc__), {}
    for title, noise in NOISES.items():
        model = dataclasses.replace(jaxra.coupled_model(), x_noise_std=jax.numpy.full(15, noise))
        results[title] = {name: outcomes(model, penalty) for name, penalty in penalties().items()}
        print(f"\n{title}: median angle in degrees, and share predicted in new data")
        print(f"{'α':20}" + "".join(f"{alpha:14.0e}" for alpha in ALPHAS[::3]))
        for name, both in results[title].items():
            medians = np.median(both, axis=-1).T[::3]
            print(f"{name:20}" + "".join(f"{angle:7.1f}{skill:7.3f}" for angle, skill in medians))
    save({"stability": draw(results)}, folder)


if __name__ == "__main__":
    main()
