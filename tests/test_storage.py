"""`save` and `load`."""

import datetime
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxra
from jaxra._labelled import encoding
from tests.helpers import DATA, assert_close
from tests.labelled import dune, fields, months, signals

FIELDS = ("eigenvalues", "x_weights", "y_patterns", "coefficients", "explained_y", "x_rank")


def tables():
    x, y = dune()
    x = x.rename(columns={"A1": "深さ (cm)"}).assign(wet=pd.cut(x.A1, [0, 4, 6, 12]))
    options = {"formula": "Management + wet", "given": "深さ (cm)", "transform": "hellinger"}
    return jaxra.analyze(x, y, "rda", standardize="x", **options), x


def grids():
    x, y = fields(months(calendar="noleap"))
    x = x.astype("float32").to_dataset()
    return jaxra.analyze(x, y, "crpls", 2, alpha=0.4, weights="coslat", lag=1, x_rank=4), x


def spectra():
    x, y = (each[:256].tz_localize("Europe/Oslo") for each in signals())
    options = {"segment_length": 32, "bands": {"low": (3, 20), "high": (20, 50)}}
    return jaxra.analyze(x, y, "pls", by_frequency=True, **options), None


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
def test_a_saved_result_opens_whole_and_so_does_the_first_format(make, tmp_path):
    original, x = make()
    original.save(tmp_path / "result")
    assert [path.name for path in tmp_path.iterdir()] == ["result"]
    assert_whole(jaxra.load(str(tmp_path / "result")), original, x, 0)
    assert_whole(jaxra.load(DATA / f"format_1_{make.__name__}.jaxra"), original, x, 1e-9)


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


def rewritten(header=None, **members):
    """The stored tables, with some of the header or some members changed."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(DATA / "format_1_tables.jaxra") as old,
        zipfile.ZipFile(buffer, "w") as new,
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
        (rewritten({"version": 2}), "version 2.*newer jaxra"),
        (rewritten({"content": {"os.system": ["true"]}}), "damaged"),
        (rewritten(**{"0.npy": pickled.getvalue()}), "allow_pickle=False"),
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
