"""The idealised coupled atmosphere and ocean of Liu (2011, section 2.3)."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxra._core import checks
from jaxra._core.axes import crossed, is_labelled
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.trees import map_batch
from jaxra._sources.state_space import StateSpace

FluidPair = tuple[ArrayLike, ArrayLike] | ArrayLike


class _Fluid(NamedTuple):
    exchange: Array  # how fast it follows the other fluid
    advection: Array
    diffusion: Array
    noise_std: Array


@entry
def coupled_model(
    n_sectors: int = 15,
    advection: FluidPair = (0.3, 0.1),
    diffusion: FluidPair = (0.01, 0.001),
    ocean_to_atmosphere: ArrayLike = 0.02,
    atmosphere_to_ocean: ArrayLike = 0.002,
    radiation: ArrayLike = 0.04,
    radiation_profile: ArrayLike | None = None,
    noise_std: FluidPair = (0.6, 0.1),
    *,
    x_noise_std: ArrayLike | None = None,
    y_noise_std: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> StateSpace:
    """A ring of atmosphere, y, above a ring of ocean, x. The state is [atmosphere, ocean].

    Five noise inputs drive all the sectors, so the covariances are very ill-conditioned. Any
    parameter but `n_sectors` may be an array; they broadcast to a batch of models. DataArrays
    cross by the names of their dimensions, which then label a `sweep`.

    Parameters
    ----------
    advection, diffusion, noise_std
        (atmosphere, ocean) pairs.
    ocean_to_atmosphere, atmosphere_to_ocean
        The rates at which each fluid's heat draws the other's towards it.
    radiation
        The rate at which the atmosphere loses heat to space.
    radiation_profile
        Its weight in each sector, of shape (..., n_sectors). By default sector i, counting from
        1, radiates where 6/15 < i / n_sectors ≤ 13/15.
    x_noise_std, y_noise_std
        As in `StateSpace`. Without them, a record has no likelihood.
    """
    n = checks.count("n_sectors", n_sectors)
    if radiation_profile is None:
        fifteenths = 15 * np.arange(1, n + 1)
        radiation_profile = (6 * n < fifteenths) & (fifteenths <= 13 * n)
    given: dict[str, Any] = {
        "radiation": radiation,
        "ocean_to_atmosphere": ocean_to_atmosphere,
        "atmosphere_to_ocean": atmosphere_to_ocean,
        **_split_pair("advection", advection),
        **_split_pair("diffusion", diffusion),
        **_split_pair("noise_std", noise_std),
    }
    vectors = {"x_noise_std": x_noise_std, "y_noise_std": y_noise_std}
    vectors["radiation_profile"] = radiation_profile
    given, axes = crossed(given | vectors, dict.fromkeys(vectors, 1))
    stds = given.pop("x_noise_std"), given.pop("y_noise_std")
    profile = checks.numbers("radiation_profile", given.pop("radiation_profile"), real=True)
    if profile.shape[-1:] != (n,):
        raise ValueError(
            f"radiation_profile has shape {profile.shape}. Pass one for each of the {n} sectors."
        )

    scalars = {name: checks.numbers(name, value, real=True) for name, value in given.items()}
    batches = {name: value.shape for name, value in scalars.items()}
    checks.common_batch(batches | {"radiation_profile": profile.shape[:-1]})

    transition, noise_input = _matrices(profile, *scalars.values())
    observe_y, observe_x = np.split(np.eye(2 * n), 2)
    model = StateSpace(transition, noise_input, observe_x, observe_y, *stds, dtype=dtype)
    vars(model)["axes"] = axes
    return model


def _split_pair(name: str, pair: Any) -> dict[str, Any]:
    if is_labelled(pair):
        raise ValueError(
            f"{name} is one DataArray. Pass a pair, (atmosphere, ocean), of which each may be one."
        )
    length = len(pair) if isinstance(pair, tuple | list) or np.ndim(pair) else 1
    if length != 2:
        raise ValueError(f"{name} has length {length}. Pass a pair: (atmosphere, ocean).")
    return {f"{name}[{index}]": value for index, value in enumerate(pair)}


@program()
def _matrices(profile: Array, *scalars: Array) -> tuple[Array, Array]:
    def build(profile: Array, radiation: Array, *pairs: Array) -> tuple[Array, Array]:
        air, sea = _Fluid(*pairs[0::2]), _Fluid(*pairs[1::2])
        return _transition(air, sea, radiation * profile), _noise_input(air, sea, len(profile))

    args = [value.astype(float) for value in (profile, *scalars)]
    return map_batch(build, args, [profile.shape[:-1], *(value.shape for value in scalars)])


def _transition(air: _Fluid, sea: _Fluid, cooling: Array) -> Array:
    same = np.eye(len(cooling))
    downstream, upstream = (np.roll(same, shift, axis=1) for shift in (1, -1))

    def ring(fluid: _Fluid) -> Array:
        advected = fluid.advection * (upstream - same)
        diffused = fluid.diffusion * (upstream - 2 * same + downstream)
        return (1 - fluid.exchange) * same + advected + diffused

    rows = (ring(air) - xp.diag(cooling), air.exchange * same), (sea.exchange * same, ring(sea))
    return xp.concatenate([xp.concatenate(row, 1) for row in rows])


def _noise_input(air: _Fluid, sea: _Fluid, n: int) -> Array:
    angle = 2 * np.pi * np.arange(1, n + 1) / n
    shapes = np.stack([np.full(n, 0.25), np.sin(angle), np.cos(angle)], axis=1)
    return ops.block_diag(air.noise_std * shapes, sea.noise_std * shapes[:, 1:])
