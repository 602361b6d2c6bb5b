"""How the variance explained depends on every physical parameter, from one gradient."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from matplotlib.figure import Figure

import jaxra
from experiments.output import COLORS, panels, picture_folder, save

METHODS = {"RDA": 0.0, "CR-PLS, α = 1e-5": 1e-5, "PLS": 1.0}
SECTORS = np.arange(1, 16)
PARAMETERS = {
    "advection": np.array([0.3, 0.1]),
    "diffusion": np.array([0.01, 0.001]),
    "noise_std": np.array([0.6, 0.1]),
    "ocean_to_atmosphere": np.array(0.02),
    "atmosphere_to_ocean": np.array(0.002),
    "radiation": np.array(0.04),
    "radiation_profile": ((SECTORS >= 7) & (SECTORS <= 13)).astype(float),
}


@jax.jit
@jax.value_and_grad
def explained(parameters: dict, alpha: float) -> jax.Array:
    """The share of the atmosphere that three ocean patterns explain, and its gradient."""
    return jaxra.crpls(jaxra.coupled_model(**parameters).moments(), 3, alpha=alpha).explained_y[-1]


def elasticities(share: float, gradient: dict) -> dict[str, float]:
    """By how many per cent the share changes for one per cent of each scalar parameter."""
    found = {}
    for name, value in PARAMETERS.items():
        scaled = np.asarray(gradient[name]) * value / share
        if value.shape == (2,):
            found[f"{name}, atmosphere"], found[f"{name}, ocean"] = scaled
        elif not value.shape:
            found[name] = scaled
    return found


def error_of_differences(alpha: float, gradient: dict) -> float:
    """How far from the gradient central differences are. They cost two fits a parameter."""
    values, unravel = ravel_pytree(PARAMETERS)

    def share(flat: jax.Array) -> jax.Array:
        return explained(unravel(flat), alpha)[0]

    steps = 1e-5 * np.where(values == 0, 1, values)
    changes = [(share(values + step) - share(values - step)) / 2 for step in np.diag(steps)]
    predicted = ravel_pytree(gradient)[0] * steps
    return float(abs(jnp.array(changes) - predicted).max() / abs(predicted).max())


def draw(scalars: dict[str, dict[str, float]], profiles: dict[str, np.ndarray]) -> Figure:
    figure, (left, right) = panels(1, 2, (11, 4.6))
    for k, (method, found) in enumerate(scalars.items()):
        places = np.arange(len(found)) + 0.27 * (k - 1)
        left.barh(places, [*found.values()], 0.27, color=COLORS[k], label=method)
        right.plot(SECTORS, profiles[method], marker="os^"[k], color=COLORS[k])
    left.set_yticks(range(len(found)), [name.replace("_", " ") for name in found])
    left.invert_yaxis()
    left.axvline(0, color="black", linewidth=0.6)
    left.set_xlabel("Change in the share explained (%) for 1 % of the parameter")
    right.axhline(0, color="black", linewidth=0.6)
    right.axvspan(6.5, 13.5, color="0.92", zorder=0, label="Sectors that radiate")
    right.set(xlabel="Sector", xticks=[1, 5, 10, 15])
    right.set_ylabel("Slope of ln(share) in the\nsector's radiation profile")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    folder, scalars, profiles = picture_folder(__doc__), {}, {}
    for method, alpha in METHODS.items():
        share, gradient = explained(PARAMETERS, alpha)
        scalars[method] = elasticities(float(share), gradient)
        profiles[method] = np.asarray(gradient["radiation_profile"] / share)
        error = error_of_differences(alpha, gradient)
        print(f"{method} explains {share:.4f}. Differences agree with its gradient to {error:.0e}.")
    print("\nRDA's share, as the profile in sector 3 rises from 0 (change, and that of the slope)")
    for step in (1e-5, 1e-4, 1e-3, 1e-2):
        profile = PARAMETERS["radiation_profile"] + step * (SECTORS == 3)
        shares = [
            explained(PARAMETERS | change, 0.0)[0]
            for change in ({"radiation_profile": profile}, {})
        ]
        print(f"{step:8.0e}{shares[0] / shares[1] - 1:10.4%}{step * profiles['RDA'][2]:10.4%}")
    print(f"\n{'Elasticities':24}" + "".join(f"{method[:6]:>9}" for method in METHODS))
    for name in scalars["RDA"]:
        print(f"{name:24}" + "".join(f"{found[name]:9.3f}" for found in scalars.values()))
    save({"sensitivity": draw(scalars, profiles)}, folder)


if __name__ == "__main__":
    main()
