"""Three ways to train neural RDA, and how much the settings matter."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import jaxra
from experiments.output import COLORS, picture_folder

COMPONENTS = 3
STEPS = 3000
RATE = 0.02
SEEDS = 20
PENALTIES = np.array([0.01, 0.1, 1, 10, 100])
RATES = np.array([1e-4, 1e-3, 0.01, 0.1, 1])

Curves = tuple[Array, Array, Array]  # steps, then loss and angle as (steps, components)


def as_printed(x: np.ndarray, y: np.ndarray, key: Array) -> tuple[Curves, np.ndarray]:
    """The paper's equation 5, with its unsquared residual and its signed orthogonality term.

    Returns the curves and the unit weights. x is whitened, y has a total variance of 1, and both
    penalties have weight 1.
    """
    z = np.linalg.qr(x - x.mean(0))[0] * len(x) ** 0.5
    y = (y - y.mean(0)) / y.var(0).sum() ** 0.5
    cross = z.T @ y / len(x)
    optimum = np.linalg.svd(cross)[0].T
    optimizer = optax.adam(optax.cosine_decay_schedule(RATE, STEPS))

    @jax.jit
    def train(start: Array, earlier: Array, target: Array) -> tuple[Array, tuple[Array, Array]]:
        def loss(w: Array) -> Array:
            residuals = y - jnp.outer(z @ w, w @ cross)
            return jnp.linalg.norm(residuals, axis=1).mean() + jnp.abs(w @ w - 1) + w @ earlier

        def step(state: tuple, _: None) -> tuple[tuple, tuple[Array, Array]]:
            w, memory = state
            value, slope = jax.value_and_grad(loss)(w)
            change, memory = optimizer.update(slope, memory)
            along = w @ target
            angle = jnp.arctan2(jnp.linalg.norm(w - along * target), jnp.abs(along))
            return (w + change, memory), (value, jnp.degrees(angle))

        (w, _), curves = lax.scan(step, (start, optimizer.init(start)), length=STEPS)
        return w, curves

    found, curves = np.zeros((COMPONENTS, z.shape[1])), []
    for j, start in enumerate(jax.random.normal(key, found.shape)):
        found[j], seen = train(start / jnp.linalg.norm(start), found.sum(0), optimum[j])
        curves.append(seen)
    loss, angle = jnp.array(curves).transpose(1, 2, 0)
    return (jnp.arange(STEPS), loss, angle), found / np.linalg.norm(found, axis=1, keepdims=True)


def draw_training(runs: dict[str, Curves]) -> Figure:
    figure = Figure(figsize=(13, 5.6), layout="constrained")
    axes = figure.subplots(2, len(runs), sharex=True)
    for (name, (steps, loss, angle)), (top, bottom) in zip(runs.items(), axes.T, strict=True):
        for j in range(COMPONENTS):
            top.plot(steps + 1, angle[:, j], color=COLORS[j], label=str(j + 1))
            bottom.plot(steps + 1, loss[:, j], color=COLORS[j])
        top.axhline(0.1, color="grey", linestyle=":")
        top.set(title=name, xscale="log", yscale="log", ylim=(1e-14, 300))
        bottom.set(xlabel="Step, from 1")
    axes[0, 0].set_ylabel("Angle to RDA (°)")
    axes[1, 0].set_ylabel("Loss (each in its own units)")
    figure.legend(*top.get_legend_handles_labels(), title="Component", loc="outside right center")
    return figure


def draw_settings(angles: np.ndarray) -> Figure:
    """`angles` is (seeds, penalties, rates)."""
    figure = Figure(figsize=(5.8, 4.6), layout="constrained")
    ax = figure.subplots()
    image = ax.imshow(angles.max(0), norm=LogNorm(1e-12, 90), cmap="cividis", origin="lower")
    for (row, column), count in np.ndenumerate((angles < 0.1).sum(0)):
        color = "white" if angles[:, row, column].max() < 1e-4 else "black"
        ax.text(column, row, str(count), ha="center", va="center", color=color)
    ax.set_xticks(range(len(RATES)), [f"{rate:g}" for rate in RATES])
    ax.set_yticks(range(len(PENALTIES)), [f"{penalty:g}" for penalty in PENALTIES])
    ax.set(xlabel="Adam's learning rate", ylabel="Weight of both penalties")
    ax.set_title(f"Seeds, of {SEEDS}, that end within 0.1° of RDA")
    figure.colorbar(image, label="Worst angle (°)")
    return figure


def run(folder: Path) -> None:
    key = jax.random.key(0)
    x, y = map(np.asarray, jaxra.coupled_model().simulate(key, 2000))
    exact = jaxra.rda(jaxra.Moments.from_data(x, y), COMPONENTS)
    index = jaxra.redundancy_index(jaxra.Moments.from_data(x, y))
    print(f"The coupled model, {len(x)} steps. Predictability of the atmosphere from the ocean:")
    print(f"{index.y_from_x:.3f}; of the ocean from the atmosphere: {index.x_from_y:.3f}\n")

    runs: dict[str, Curves] = {}
    options: dict[str, dict] = {
        "Sequential, L-BFGS (default)": {},
        "Sequential, Adam": {"learning_rate": RATE},
        "Joint, Adam (to the subspace)": {"learning_rate": RATE, "training": "joint"},
    }
    print(f"{'':32}Final angle between each latent variable and RDA's (°)")
    for name, chosen in options.items():
        fit, history = jaxra.neural_rda(x, y, COMPONENTS, key=key, **chosen)
        runs[name] = history.steps, history.loss, history.angle
        ours, theirs = (np.asarray(f.transform(x)) / (len(x) - 1) ** 0.5 for f in (fit, exact))
        off = np.linalg.norm(ours - theirs * (ours * theirs).sum(0), axis=0)
        print(f"{name.split(' (')[0]:32}", *(f"{a:9.2g}" for a in np.degrees(np.arcsin(off))))
    runs["As printed, Adam"], weights = as_printed(x, y, key)
    print(f"{'As printed, Adam':32}", *(f"{a:9.2g}" for a in runs["As printed, Adam"][2][-1]))
    print(f"As printed, the cosine between the first two weights is {weights[0] @ weights[1]:.3f}")
    draw_training(runs).savefig(folder / "neural_training.png", dpi=110)

    # Traced, so that the settings which fail on purpose raise no warning.
    @jax.jit
    def final_angles(keys: Array, penalties: Array, rates: Array) -> Array:
        _, history = jaxra.neural_rda(
            x,
            y,
            COMPONENTS,
            key=keys[:, None, None],
            length_penalty=penalties[:, None],
            orthogonality_penalty=penalties[:, None],
            learning_rate=rates,
        )
        return history.angle[..., -1, :].max(-1)

    angles = np.asarray(final_angles(jax.random.split(key, SEEDS), PENALTIES, RATES))
    print(f"\nOf {angles.size} runs in one call, {(angles < 0.1).sum()} end within 0.1°")
    draw_settings(angles).savefig(folder / "neural_settings.png", dpi=110)


if __name__ == "__main__":
    run(picture_folder(__doc__))
