"""Labelled results as a DataTree that NetCDF and Zarr can hold."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from jaxra._extras import pd, xr
from jaxra._labels.fitting.study import Study
from jaxra._labels.reporting.summary import headline


def tree(groups: dict[str, dict[str, Any]], study: Study, facts: dict[str, str]) -> Any:
    """A result for a Dataset becomes a group of its own, with a variable for each of that one's."""
    nodes = {}
    for path, results in groups.items():
        arrays = {}
        for name, value in results.items():
            if isinstance(value, xr.Dataset):
                nodes[f"{path.rstrip('/')}/{name}"] = _dataset(dict(value.data_vars))
            else:
                arrays[name] = value
        nodes[path] = _dataset(arrays)
    options = json.dumps(_options(study), default=_in_json)
    nodes["/"].attrs = {"title": headline(study), "source": "jaxra", "options": options}
    nodes["/"].attrs |= {name.lower().replace(" ", "_"): text for name, text in facts.items()}
    return xr.DataTree.from_dict(nodes)


def _options(study: Study) -> dict[str, Any]:
    data, model, estimator = study.data, study.model, study.estimator
    blocks = {"x": data.x, "y": data.y}
    return {
        "method": model.method,
        "n_components": model.n_components,
        **model.options,
        "alpha_was_tuned": study.tuned,
        "x_rank": model.x_rank,
        "y_rank": model.y_rank,
        "lag": data.lag,
        "remove": data.calendar.parts if data.calendar else [],
        "transform": data.responses.transform,
        "standardized": [*model.standardize],
        "weighted": [name for name, block in blocks.items() if block and block.weights is not None],
        "has_conditions": data.given is not None,
        "has_sample_weights": data.sample_weight is not None,
        "by_frequency": estimator and {"estimator": estimator.name} | estimator.options,
    }


def _in_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _dataset(arrays: dict[Any, Any]) -> xr.Dataset:
    """NetCDF has no complex numbers."""
    found = {}
    for name, value in arrays.items():
        array = _storable(value)
        if np.iscomplexobj(array):
            found[f"{name}_amplitude"] = abs(array).assign_attrs(array.attrs)
            found[f"{name}_phase"] = array.copy(data=np.angle(array)).assign_attrs(units="radians")
        else:
            found[str(name)] = array
    return xr.Dataset(found)


def _storable(value: Any) -> xr.DataArray:
    """With plain coordinates: no levels, periods, time zones, categories or mixed labels."""
    array = xr.DataArray(value)
    array = array.reset_index([k for k in array.dims if array.get_index(k).nlevels > 1])
    array = array.drop_indexes([name for name in array.xindexes if name not in array.dims])
    for name, each in array.coords.items():
        if each.ndim == 1 and (not isinstance(each.dtype, np.dtype) or each.dtype == object):
            array = array.assign_coords({name: (each.dims, _plain(each.to_index()), each.attrs)})
    return array


def _plain(labels: pd.Index) -> np.ndarray:
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp().to_numpy()
    if isinstance(labels, pd.DatetimeIndex) and labels.tz is not None:
        return labels.tz_convert(None).to_numpy()
    is_calendar = hasattr(labels[0], "calendar")
    return labels.to_numpy() if is_calendar else labels.map(str).to_numpy().astype(object)
