"""`save` and `load`."""

import datetime
import errno
import hashlib
import io
import json
import os
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.model_selection import KFold

import jaxra
from jaxra._labels.storing import encoding
from tests.helpers import DATA, assert_close, table
from tests.labelled import dune, fields, months, signals
from tests.labels.test_hindcast import ensemble

FIELDS = ("eigenvalues", "x_weights", "y_patterns", "coefficients", "explained_y", "x_rank")


def tables():
    x, y = dune()
    x = x.rename(columns={"A1": "深さ (cm)"}).assign(wet=pd.cut(x.A1, [0, 4, 6, 12]))
    options = {"formula": "Management + wet", "given": "深さ (cm)", "transform": "hellinger"}
    # The stored files have these folds.
    return jaxra.analyze(x, y, "rda", standardize="x", folds=KFold(5), **options), x


def grids():
    x, y = fields(months(calendar="noleap"))
    x = x.astype("float32").to_dataset()
    return jaxra.analyze(x, y, "crpls", 2, alpha=0.4, weights="coslat", lag=1, x_rank=4), x


def spectra():
    x, y = (each[:256].tz_localize("Europe/Oslo") for each in signals())
    options = {"segment_length": 32, "bands": {"low": (3, 20), "high": (20, 50)}}
    return jaxra.analyze(x, y, "pls", by_frequency=True, **options), None


def selected():
    x, y = (table(name) for name in ("dune_env", "dune"))
    options = {"distance": "braycurtis", "sample_weight": 1 + x.index.to_numpy() % 2, "folds": 4}
    return jaxra.analyze(x, y, "rda", **options).forward_select(bounded=False).analysis, x


def calibrated():
    x, y = table("oliveoil_chemical"), table("oliveoil_sensory")
    return jaxra.analyze(x, y, "pls", "cv", standardize=True), x


def anomalous():
    x, y = ensemble(2, years=4, shape=(1, 2))
    return jaxra.analyze(x, y, "pls", dim=["member", "time"], remove=["season", "trend"], lag=1), x


def assert_alike(found, expected, tolerance):
    if isinstance(expected, pd.DataFrame | pd.Series):
        same = pd.testing.assert_frame_equal
        same(pd.DataFrame(found), pd.DataFrame(expected), rtol=tolerance, atol=tolerance)
    elif isinstance(expected, xr.DataArray | xr.Dataset):
        xr.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
        xr.testing.assert_identical(found.isnull(), expected.isnull())
    else:
        assert found == expected


def assert_whole(loaded, original, x, tolerance):
    for name in (*FIELDS, "held_out"):
        assert_alike(getattr(loaded, name), getattr(original, name), tolerance)
    assert loaded.summary().facts == original.summary().facts
    if x is not None:
        assert_alike(loaded.predict(x), original.predict(x), tolerance)
        assert_alike(loaded.scores().centroids, original.scores().centroids, tolerance)


@pytest.mark.parametrize("make", [tables, grids, spectra])
def test_a_saved_result_opens_whole_and_so_does_each_stored_format(make, tmp_path):
    original, x = make()
    original.save(tmp_path / "result")
    assert [path.name for path in tmp_path.iterdir()] == ["result"]
    assert_whole(jaxra.load(str(tmp_path / "result")), original, x, 0)
    for version in (1, 2):
        assert_whole(
            jaxra.load(DATA / f"format_{version}_{make.__name__}.jaxra"), original, x, 1e-9
        )


def test_what_version_3_added_opens_whole():
    assert_whole(jaxra.load(DATA / "format_3_selected.jaxra"), *selected(), 1e-9)
    (original, x), loaded = anomalous(), jaxra.load(DATA / "format_3_anomalous.jaxra")
    assert_whole(loaded, original, None, 1e-9)
    assert_alike(loaded.predict(x), original.predict(x), 1e-9)
    assert_alike(loaded.hindcast().predicted, original.hindcast().predicted, 1e-9)
    (original, x), bare = calibrated(), jaxra.load(DATA / "format_3_bare.jaxra")
    assert_whole(jaxra.load(DATA / "format_3_calibrated.jaxra"), original, x, 1e-9)
    assert_alike(bare.predict_interval(x).upper, original.predict_interval(x).upper, 1e-9)
    assert_alike(bare.outliers(x), original.outliers(x), 1e-9)
    assert_alike(bare.rmse, original.rmse, 1e-9)


def test_a_frequency_that_has_no_name_does_not_stop_a_file_from_opening():
    index, arrays = pd.date_range("2000-01-15", periods=4, freq=pd.DateOffset(months=1)), []
    assert encoding.decode(encoding.encode(index, arrays), arrays.__getitem__).equals(index)


INDEXES = [
    pd.Index(["a", 1, 2.5, None, True, ("b", 2), b"c", datetime.date(2020, 1, 1)], name=("n", 1)),
    pd.Index([2**63 + 1], dtype="uint64"),
    pd.Index([0.1, np.inf], dtype="float32"),
    pd.Index([1, 2], dtype="Int64"),
    pd.Index(["é", ""], dtype="string"),
    pd.date_range("2020-10-25", periods=5, freq="h", tz="Europe/Oslo"),
    pd.date_range("2020-03-25", periods=9, freq="D", tz="Europe/Oslo"),
    pd.DatetimeIndex(["2020-01-01 00:00:00.000000001+05:30"]),
    pd.period_range("2020", periods=2, freq="Q-NOV"),
    pd.timedelta_range("1s", periods=2),
    pd.interval_range(0, 2, closed="left"),
    pd.CategoricalIndex(["b", "a"], ["c", "b", "a"], ordered=True),
    pd.MultiIndex.from_product([["a"], pd.date_range("2020", periods=2)], names=["site", None]),
    months(2, calendar="360_day"),
    months(2, calendar="standard", use_cftime=True),
]


@pytest.mark.parametrize("index", INDEXES)
def test_labels_keep_their_type(index):
    arrays = []
    text = json.dumps(encoding.encode(index, arrays))
    pd.testing.assert_index_equal(encoding.decode(json.loads(text), arrays.__getitem__), index)


def rewritten(header=None, source=DATA / "format_1_tables.jaxra", compression=0, **members):
    """A file with some of its header or some members changed."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(buffer, "w", compression) as new,
    ):
        parts = {name: old.read(name) for name in old.namelist()}
        parts["analysis.json"] = json.dumps(json.loads(parts["analysis.json"]) | (header or {}))
        for name, content in (parts | members).items():
            new.writestr(name, content)
    return buffer.getvalue()


def test_a_file_that_is_not_whole_or_not_ours_is_refused(tmp_path):
    whole, other, pickled = rewritten(), io.BytesIO(), io.BytesIO()
    np.savez(other, a=np.ones(3))
    np.save(pickled, np.array([print]))
    middle = len(whole) // 2
    for content, message in [
        *((whole[:size], "truncated or damaged") for size in (0, 2, 100, middle, len(whole) - 1)),
        (whole[:middle] + bytes(8 * [255]) + whole[middle + 8 :], "truncated or damaged"),
        (b"site,A1\n", "not a file that jaxra saved"),
        (other.getvalue(), "not a file that jaxra saved"),
        (rewritten({"version": 4}), "version 4.*newer jaxra"),
        *((rewritten({"version": each}), "damaged") for each in (0, 2, "1", None)),
        (rewritten({"content": {"os.system": ["true"]}}), "damaged"),
        (rewritten(**{"0.npy": pickled.getvalue()}), "damaged.*for object"),
    ]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            jaxra.load(tmp_path / "file")


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def full(*args, **options):
        raise OSError("No space left on device")

    result, path = jaxra.load(DATA / "format_1_tables.jaxra"), tmp_path / "result"
    result.save(path)
    monkeypatch.setattr(np, "save", full)
    with pytest.raises(OSError, match="No space"):
        result.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_close(jaxra.load(path).eigenvalues, result.eigenvalues, 0)


CHECKSUMS = {
    "format_1_grids": "c76b0976dd85a7ca03438cf0",
    "format_1_spectra": "0042b81ce7b1d8b3f78199e2",
    "format_1_tables": "85055a666e6f9193e85be43f",
    "format_1_tallies": "5af352790429e066819979bc",
    "format_2_grids": "63f5c775f967ac8015b6b46b",
    "format_2_spectra": "25e46e9810510f7e4074d5c8",
    "format_2_tables": "7cee9e420fc79fc15460581a",
    "format_2_tallies": "149df577afd7d4eded0ae872",
    "format_3_anomalous": "bbf251689c0f00b141392b5e",
    "format_3_bare": "437698ae06d66b5ca6e7223a",
    "format_3_calibrated": "73825b13f58d7b417c832b85",
    "format_3_selected": "7318652d1f4f0332f869d6d7",
}


def test_the_stored_files_are_the_ones_that_each_version_wrote():
    found = {path.stem: hashlib.sha256(path.read_bytes()) for path in DATA.glob("*.jaxra")}
    assert {name: each.hexdigest()[:24] for name, each in found.items()} == CHECKSUMS


def saved(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("name", CHECKSUMS)
def test_a_shortened_array_is_damage(name, tmp_path):
    source, path = DATA / f"{name}.jaxra", tmp_path / "file"
    with zipfile.ZipFile(source) as archive:
        text = archive.read("analysis.json").decode()
        arrays = {k: np.load(archive.open(k)) for k in archive.namelist() if k.endswith(".npy")}
    # Version 1 does not say how many rows a fold has.
    folds = text.partition('"splits"')[2].partition('"n_folds"')[0]
    for member, array in arrays.items():
        for axis in range(array.ndim if array.size and f" {member[:-4]}}}" not in folds else 0):
            path.write_bytes(rewritten(source=source, **{member: saved(np.delete(array, 0, axis))}))
            with pytest.raises(ValueError, match="damaged"):
                jaxra.load(path)


@pytest.mark.parametrize(("length", "megabytes"), [(10**12, 0), (2**70, 0), (5 * 2**20, 40)])
def test_an_array_that_claims_to_be_huge_is_not_read(length, megabytes, tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(member := io.BytesIO(), header)
    members = {"0.npy": member.getvalue() + bytes(megabytes * 2**20)}
    (tmp_path / "file").write_bytes(rewritten(compression=zipfile.ZIP_DEFLATED, **members))
    tracemalloc.start()
    with pytest.raises(ValueError, match="damaged"):
        jaxra.load(tmp_path / "file")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


def test_a_failure_of_the_device_or_the_disk_is_not_called_damage(monkeypatch):
    def failing(error):
        def fail(*args, **options):
            raise error

        return fail

    monkeypatch.setattr("jax.device_put", failing(RuntimeError("RESOURCE_EXHAUSTED")))
    with pytest.raises(RuntimeError, match=r"is sound, but JAX's device.*RESOURCE_EXHAUSTED"):
        jaxra.load(DATA / "format_1_tables.jaxra")
    monkeypatch.setattr(np, "load", failing(OSError(errno.EIO, "Input/output error")))
    with pytest.raises(OSError, match=r"Input/output error.*format_1_tables"):
        jaxra.load(DATA / "format_1_tables.jaxra")


@pytest.mark.skipif(os.name != "posix", reason="makes a named pipe")
def test_save_replaces_only_a_regular_file_that_may_be_written(tmp_path):
    result = jaxra.load(DATA / "format_1_tables.jaxra")
    (tmp_path / "kept").write_text("old")
    (tmp_path / "kept").chmod(0o444)
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    for name, error in [
        ("kept", PermissionError),
        ("folder", IsADirectoryError),
        ("pipe", FileExistsError),
        ("absent/file", FileNotFoundError),
    ]:
        with pytest.raises(error) as caught:
            result.save(tmp_path / name)
        assert caught.value.filename == str(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "kept", "pipe"]
    assert (tmp_path / "kept").read_text() == "old"


@pytest.mark.parametrize("blank", [None, np.nan, pd.NaT, pd.NA, ("a", np.nan)])
def test_a_blank_column_label_is_refused_at_the_start(blank):
    x, y = dune()
    x.columns = pd.Index([blank, *x.columns[1:]], object, tupleize_cols=False)
    with pytest.raises(ValueError, match="x has a column labelled"):
        jaxra.analyze(x, y, "rda")
