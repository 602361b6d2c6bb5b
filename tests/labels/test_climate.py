"""What climate papers report, against xeofs, SciPy and the defining equations."""

import json
import warnings

import cartopy.crs
import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats
import xarray as xr

import jaxra
from jaxra._labels.reporting.maps import benjamini_hochberg
from tests.labels.test_hindcast import BOTH, ensemble, field, fields, flat


def modes(sizes=(3, 2), n=240, seed=0, memory=0.0, shape=(6, 8)):
    """Two fields that share some modes, which are zero in the first row of cells."""
    rng, time = np.random.default_rng(seed), pd.date_range("1980", periods=n, freq="MS")

    def red(*shape):
        return scipy.signal.lfilter(
            [(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=shape), 0
        )

    shared = red(n, len(sizes)) * np.array(sizes) / 3
    patterns = rng.normal(size=(2, len(sizes), *shape)) * (np.arange(shape[0]) > 0)[:, None]
    return [
        field(np.tensordot(shared, p, 1) + red(n, *shape), time, k)
        for p, k in zip(patterns, "ab", strict=True)
    ]


@pytest.fixture
def xeofs():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import xeofs

        yield xeofs


@pytest.fixture(autouse=True)
def _closing():
    yield
    plt.close("all")


def assert_parallel(ours, theirs, tolerance=1e-8):
    a = ours.transpose("component", ...)
    a, b = flat(a), flat(theirs.transpose("mode", *a.dims[1:]))
    cosines = abs((a * b.conj()).sum(1)) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    np.testing.assert_allclose(cosines, 1, atol=tolerance)


@pytest.mark.parametrize("n", [20, 240])
def test_mca_equals_xeofs(xeofs, n):
    x, y = modes(n=n)
    result = jaxra.analyze(x, y, "pls", 3, weights="coslat")
    peer = xeofs.cross.MCA(3, use_coslat=True, use_pca=False, solver="full").fit(x, y, "time")
    np.testing.assert_allclose(result.covariance_fraction, peer.squared_covariance_fraction())
    for ours, theirs in zip((result.x_scores, result.y_scores), peer.scores(), strict=True):
        np.testing.assert_allclose(abs(ours), abs(theirs.T), atol=1e-9)
    maps = result.correlation_maps(n_permutations=19)
    for name, block, scores in [
        ("x_homogeneous", x, result.x_scores),
        ("x_heterogeneous", x, result.y_scores),
        ("y_homogeneous", y, result.y_scores),
        ("y_heterogeneous", y, result.x_scores),
    ]:
        np.testing.assert_allclose(getattr(maps, name).correlation, xr.corr(block, scores, "time"))


def test_rotated_mca_equals_xeofs(xeofs):
    x, y = modes((3, 2.5, 2))
    result = jaxra.analyze(x, y, "rotated_mca", 3)
    plain = xeofs.cross.MCA(3, use_pca=False, solver="full").fit(x, y, "time")
    peer = xeofs.cross.MCARotator(3, rtol=1e-14).fit(plain)
    np.testing.assert_allclose(result.eigenvalues, peer.data["squared_covariance"], rtol=1e-5)
    assert_parallel(result.y_patterns, peer.components()[1])
    assert_parallel(result.x_scores, peer.scores()[0])
    assert_parallel(result.y_scores, peer.scores()[1])
    xr.testing.assert_allclose(result.predict(), jaxra.analyze(x, y, "pls", 3).predict())
    assert result.held_out[-1] > 0.5


def test_rotated_mca_has_batches_and_derivatives():
    x, y = (flat(a) for a in modes((3, 2), 60, shape=(2, 3)))

    def first(scale):
        scaled = x * scale ** np.arange(6)[None, :]
        return jaxra.rotated_mca(jaxra.Moments.from_data(scaled, y), 2).eigenvalues[..., 0]

    low, high = first(np.array([1 - 1e-5, 1 + 1e-5])[:, None, None])
    np.testing.assert_allclose(jax.grad(first)(1.0), (high - low) / 2e-5, rtol=1e-6)


@pytest.mark.parametrize("padding", [True, False])
def test_hilbert_eofs_equal_xeofs(xeofs, padding):
    x = modes(memory=0.5)[0]
    result = jaxra.analyze(jaxra.hilbert(x, padding=padding), None, "pca", 3)
    peer = xeofs.single.HilbertEOF(3, padding="exp" if padding else None, solver="full").fit(
        x, "time"
    )
    np.testing.assert_allclose(result.eigenvalues, peer.explained_variance())
    np.testing.assert_allclose(abs(result.x_weights), abs(peer.components()).transpose(..., "mode"))


def test_extended_eofs_equal_xeofs(xeofs):
    x = modes(memory=0.5)[0]
    result = jaxra.analyze(copies := jaxra.embed(x, 4, 2), None, "pca", 3)
    np.testing.assert_array_equal(copies.sel(delay=6), x[:-6])
    peer = xeofs.single.ExtendedEOF(3, tau=2, embedding=4, solver="full").fit(x, "time")
    np.testing.assert_allclose(result.eigenvalues, peer.explained_variance())


def test_a_field_is_rebuilt_from_its_first_modes():
    x, y = fields()
    u, s, vt = np.linalg.svd(anomalies := flat(jaxra.anomalies(x)), full_matrices=False)
    result = jaxra.analyze(x, None, "pca", 20, remove="season")
    expected = flat(x) - anomalies + u[:, :2] * s[:2] @ vt[:2]
    np.testing.assert_allclose(flat(result.reconstruct(2)), expected)
    xr.testing.assert_allclose(result.reconstruct(), x)
    xr.testing.assert_allclose(jaxra.analyze(x, y, "pls", 20).reconstruct(block="y"), y)


@pytest.mark.parametrize("memory", [0, 0.8])
def test_norths_error_is_the_spread_of_the_eigenvalue(memory):
    x = modes([6], 24 * 240, memory=memory, shape=(2, 2))[0].assign_coords(time=np.arange(5760))
    results = [jaxra.analyze(x[k : k + 240], None, "pca", 1) for k in range(0, 5760, 240)]
    spread = np.std([each.eigenvalues for each in results], ddof=1)
    assert 0.7 < np.mean([each.eigenvalue_errors() for each in results]) / spread < 1.4
    plain = results[0].eigenvalue_errors(serial=False)
    np.testing.assert_allclose(plain, results[0].eigenvalues * (2 / 240) ** 0.5)


def test_the_bootstrap_covers_the_eigenvalues():
    rng, truth = np.random.default_rng(0), np.array([9, 4, 1])
    each = (pd.DataFrame(rng.normal(size=(150, 3)) * truth**0.5) for _ in range(20))
    found = [jaxra.analyze(x, None, "pca").bootstrap(n_resamples=60).eigenvalues for x in each]
    assert np.mean([(e.lower < truth) & (truth < e.upper) for e in found]) > 0.86
    errors = np.mean([e.standard_error for e in found], 0)
    np.testing.assert_allclose(errors, truth * (2 / 150) ** 0.5, rtol=0.15)


@pytest.mark.parametrize("method", ["pls", "pca"])
def test_each_real_mode_is_found_and_no_other(method):
    x, y = modes(memory=0.6)
    result = jaxra.analyze(x, y if method == "pls" else None, method, 4)
    assert (result.test(by="axis", n_permutations=99).p_value <= 0.05).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("sizes", [[10] * 8, [3, 20, 8, 12, 5, 30, 9, 6, 14]])
def test_variables_that_differ_between_groups_each_in_its_own_way_have_no_mode(sizes):
    rng, groups = np.random.default_rng(0), pd.Series(np.repeat(range(len(sizes)), sizes))

    def p_value(shared):
        means = rng.normal(size=(len(sizes), 20)) + shared * rng.normal(size=(len(sizes), 1))
        x = pd.DataFrame(means[groups] + rng.normal(size=(len(groups), 20)))
        result = jaxra.analyze(x, None, "pca", 1, groups=groups)
        return result.test(by="axis", n_permutations=39).p_value.item()

    assert np.mean([p_value(0) <= 0.05 for _ in range(40)]) < 0.13
    assert np.mean([p_value(2) <= 0.05 for _ in range(10)]) > 0.8


def test_the_maps_allow_for_memory_and_find_the_real_cells():
    null = []
    for seed in range(4):
        result = jaxra.analyze(*modes([3], 480, seed, 0.85, (3, 40)), "pls", 1)
        found = result.correlation_maps(n_permutations=39).y_heterogeneous
        null.append(found.p_value[0])
        assert found.significant[1:].mean() > 0.4
    assert np.mean(np.less(null, 0.05)) < 0.1  # Without the allowance it is 0.4.


def test_p_values_of_independent_samples_are_pearsons_and_are_adjusted_as_scipy_does():
    x, y = (pd.DataFrame(flat(a)) for a in modes())
    result = jaxra.analyze(x, y, "pls", 1)
    p = result.correlation_maps(n_permutations=19).y_heterogeneous.p_value.to_numpy()
    np.testing.assert_allclose(p[:, 0], scipy.stats.pearsonr(y, result.x_scores).pvalue)
    adjusted = benjamini_hochberg(np.vstack([[np.nan], p]))
    np.testing.assert_allclose(adjusted[1:], scipy.stats.false_discovery_control(p))
    assert np.isnan(adjusted[0])


def wave(**options):
    """Of two cycles a year, with root-mean-square amplitudes of 1 to 6 in x and twice that in y."""
    time, rng = pd.date_range("1900", periods=1200, freq="MS"), np.random.default_rng(0)
    sizes, phases = np.arange(1.0, 7).reshape(2, 3), np.linspace(-1, 0, 6).reshape(2, 3)
    angle = np.pi / 3 * np.arange(1200)[:, None, None] + phases
    x, y = (
        field(
            k * 2**0.5 * sizes * np.cos(angle - shift) + rng.normal(size=angle.shape) / 100,
            time,
            "t",
        )
        for k, shift in [(1, 0), (2, 0.5)]
    )
    options = {"by_frequency": True, "segment_length": 48, "weights": "coslat"} | options
    return jaxra.analyze(x, y, "pls", 1, **options), sizes, phases


@pytest.mark.parametrize("standardize", [False, True])
def test_a_band_has_amplitudes_in_the_datas_units(standardize):
    result, sizes, phases = wave(standardize=standardize)
    band = result.band(1, 3)
    np.testing.assert_allclose([band.x_amplitude, band.y_amplitude], [sizes, 2 * sizes], rtol=2e-3)
    np.testing.assert_allclose(band.y_phase - band.x_phase[1, 2], phases - 0.5, atol=2e-3)
    assert band.y_amplitude.attrs["units"] == "K"
    assert result.y_patterns.attrs["units"] == "K / sqrt(cycles per year)"


def test_named_bands_keep_their_names(tmp_path):
    result, sizes, _ = wave(bands={"fast": (4, 6), "semiannual": (1, 3), "all": (1, 6)})
    result.save(tmp_path / "file")
    result = jaxra.load(tmp_path / "file")
    np.testing.assert_allclose(result.band("semiannual").x_amplitude, sizes, rtol=2e-3)
    assert result.explained_y.sel(band="semiannual") > 0.99
    assert result.bands["fast"] == result.frequencies[0]
    assert "semiannual" in str(result.summary())
    with pytest.raises(ValueError, match="Did you mean 'fast'"):
        result.band("fats")


def exported():
    x, y = fields(calendar="360_day")
    both = xr.Dataset({"u": y[:, :2], "v": -(y[:, :2] ** 2)})
    tables = [pd.DataFrame(flat(a), pd.period_range("1980", periods=240, freq="M")) for a in (x, y)]
    tables[0].columns = ["a", *range(19)]
    return {
        "grids": lambda: jaxra.analyze(x, y[:, :2], "pls", remove="season", lag=1),
        "dataset": lambda: jaxra.analyze(x, both, "crpls", alpha=0.5),
        "tables": lambda: jaxra.analyze(*tables, "rda"),
        "ensemble": lambda: jaxra.analyze(*ensemble(), "pls", dim=["member", "time"]),
        "spectra": lambda: wave(bands={"slow": (0.5, 3), "fast": (3, 6)})[0],
        "hilbert": lambda: jaxra.analyze(jaxra.hilbert(x), None, "pca"),
    }


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
@pytest.mark.parametrize("name", exported())
def test_results_go_through_netcdf_and_zarr(name, tmp_path):
    result = exported()[name]()
    trees = [result.to_xarray()]
    if name not in ("spectra", "hilbert"):
        trees += [result.hindcast().to_xarray(), result.hindcast([1, 2]).to_xarray()]
    for k, tree in enumerate(trees):
        tree.to_netcdf(tmp_path / f"{k}.nc")
        tree.to_zarr(tmp_path / f"{k}.zarr")
        for path, engine in [(f"{k}.nc", "netcdf4"), (f"{k}.zarr", "zarr")]:
            with xr.open_datatree(tmp_path / path, engine=engine) as opened:
                assert opened.equals(tree)
                assert json.loads(opened.attrs["options"])["method"] == result.method
    if name == "grids":
        xr.testing.assert_equal(trees[0]["/y/patterns"], result.y_patterns)
        assert trees[0]["/x/patterns"].attrs["units"] == "K"
        assert json.loads(trees[0].attrs["options"])["remove"] == ["season"]


def test_labelled_parameters_cross_by_name():
    radiation = xr.DataArray([0.03, 0.05], dims="radiation")
    air = xr.DataArray([0.2, 0.3], {"wind": ["calm", "fresh"]})

    def swept(radiation, air):
        model = jaxra.coupled_model(5, radiation=radiation, advection=(air, 0.1))
        return jaxra.sweep(model.spectrum([0.01, 0.1, 0.2]), 2, alphas=[0.5, 1]).to_xarray()

    found = swept(radiation, air)
    assert found.explained_y.dims == ("radiation", "wind", "frequency", "alpha", "component")
    xr.testing.assert_allclose(found.sel(radiation=0.05, wind="calm", drop=True), swept(0.05, 0.2))
    with pytest.raises(ValueError, match="no names"):
        swept(radiation, np.array([0.2, 0.3]))
    with pytest.raises(ValueError, match="other labels"):
        swept(xr.DataArray([0.03, 0.05], {"wind": ["fresh", "calm"]}), air)


def test_a_users_own_model_crosses_by_name_too():
    decay = xr.DataArray([0.5, 0.9], {"decay": [0.5, 0.9]}) * xr.DataArray(
        np.eye(1), dims=["i", "j"]
    )
    noise = xr.DataArray([[1.0], [2.0]], {"noise": [1, 2]}, ["noise", "k"])
    model = jaxra.StateSpace(decay, np.eye(1), np.eye(1), np.eye(1), y_noise_std=noise)
    found = jaxra.sweep(model.moments(), 1, alphas=[0]).to_xarray().explained_y
    assert found.sel(decay=0.5, noise=2).item() == pytest.approx(1 / (1 + 4 * 0.75))


def test_the_pictures_show_the_results():
    result = jaxra.analyze(*fields(), "pls", 1, remove=BOTH)
    hindcast, maps = result.hindcast([2, 1]), result.correlation_maps().y_heterogeneous
    np.testing.assert_array_equal(
        jaxra.plot.skill(hindcast).lines[0].get_ydata(), hindcast.score[::-1]
    )
    mesh = jaxra.plot.skill_map(hindcast, "correlation", lag=2).collections[0]
    np.testing.assert_array_equal(mesh.get_array(), hindcast.correlation.sel(lag=2))
    dots = jaxra.plot.correlation_map(maps).collections[1].get_offsets()
    np.testing.assert_array_equal(dots[:, ::-1], 10 * np.argwhere(maps.significant.values[..., 0]))
    spectral, sizes, _ = wave()
    held_out = jaxra.plot.held_out_power(spectral).lines[1].get_ydata()
    np.testing.assert_array_equal(held_out, spectral.held_out)
    for ax in (
        jaxra.plot.band_map(spectral.band(1, 3), "phase"),
        jaxra.plot.pattern_map(spectral, at=2, part="phase"),
    ):
        ax.figure.canvas.draw()
        np.testing.assert_allclose(
            np.ravel(ax.collections[0].get_alpha()), sizes.ravel() / 6, atol=0.01
        )


def test_on_cartopys_axes_a_map_lands_at_its_longitudes():
    projection = cartopy.crs.Robinson(180)
    ax = plt.subplots(subplot_kw={"projection": projection})[1]
    x, y = (a.assign_coords(lon=a.lon + 160) for a in fields())
    jaxra.plot.correlation_map(
        jaxra.analyze(x, y, "pls", 1, remove=BOTH).correlation_maps().x_homogeneous, ax=ax
    )
    ax.figure.canvas.draw()
    expected = ax.transData.transform(
        projection.transform_point(170, 10, cartopy.crs.PlateCarree())
    )
    mesh, dots = ax.collections
    for transform in (mesh.get_transform(), dots.get_offset_transform()):
        np.testing.assert_allclose(transform.transform([[170, 10]])[0], expected)


def test_pls_of_a_tall_table_can_be_tested():
    x, y = (pd.DataFrame(flat(a)) for a in modes(n=1500, shape=(4, 5)))
    assert jaxra.analyze(x, y, "pls", 1).test(n_permutations=19).p_value == 0.05


def test_the_modes_of_short_anomalies_of_noise_are_not_found():
    each = (fields(3, link=0, seed=k, shape=(6, 10))[0][:30] for k in range(20))
    found = [
        jaxra.analyze(x, None, "pca", 1, remove=BOTH).test(by="axis", n_permutations=39)
        for x in each
    ]
    assert sum(test.p_value.item() <= 0.05 for test in found) <= 3


def test_unequal_weights_leave_fewer_samples_for_a_map():
    rng = np.random.default_rng(0)
    x, y = pd.DataFrame(rng.normal(size=(100, 1))), pd.DataFrame(rng.normal(size=(100, 300)))
    result = jaxra.analyze(x, y, "pls", 1, sample_weight=[1] * 90 + [20] * 10)
    assert (
        result.correlation_maps(n_permutations=19).y_heterogeneous.p_value < 0.05
    ).mean().item() < 0.1


def test_an_eof_keeps_its_own_map_beside_an_unrelated_y(tmp_path):
    maps = jaxra.analyze(modes([3])[0], modes([3], seed=1)[1], "pca", 1).correlation_maps()
    assert maps.x_homogeneous.significant.mean() > 0.5
    assert not maps.y_heterogeneous.significant.any()
    maps.to_xarray().to_netcdf(tmp_path / "maps.nc")
    with xr.open_datatree(tmp_path / "maps.nc") as opened:
        xr.testing.assert_equal(opened["x_homogeneous/significant"], maps.x_homogeneous.significant)
