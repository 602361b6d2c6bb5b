"""Fields on a grid: the winter means that the eofs package ships, and monthly files."""

from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from eofs.examples import example_data_path
from scipy.io import netcdf_file


class Field(NamedTuple):
    values: np.ndarray  # (time, latitude, longitude), NaN over land
    latitude: np.ndarray
    longitude: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.values).all(0)

    @property
    def weights(self) -> np.ndarray:
        """√cos(latitude), which makes each cell's variance count by its area."""
        return np.sqrt(np.cos(np.radians(self.latitude)).clip(0))[:, None]

    def between(self, south: float, north: float) -> "Field":
        rows = (south < self.latitude) & (self.latitude < north)
        return self._replace(values=self.values[:, rows], latitude=self.latitude[rows])

    def table(self) -> np.ndarray:
        """(time, cells), weighted and without land."""
        return (self.values * self.weights)[:, self.present]

    def as_map(self, pattern: np.ndarray) -> np.ndarray:
        """A value for each of the table's cells, back on the grid and in the field's units."""
        grid = np.full(self.present.shape, np.nan)
        grid[self.present] = pattern
        return grid / self.weights


def sea_surface_temperature() -> Field:
    """Pacific anomalies in °C, for November to March of 1963 to 2012."""
    return _read("sst_ndjfm_anom.nc", "sst")


def geopotential_height() -> Field:
    """North Atlantic 500 hPa height in metres, for December to February of 1948 to 2012."""
    return _read("hgt_djf.nc", "z")


def tropical_pacific(sst: Path, slp: Path, years: range) -> tuple[Field, Field]:
    """From the Kaplan SST file, which starts in 1856, and the HadSLP file, from 1871."""
    return _monthly_anomalies(sst, "sst", 1856, years), _monthly_anomalies(slp, "slp", 1871, years)


def _monthly_anomalies(path: Path, variable: str, first_year: int, years: range) -> Field:
    """Departures from each calendar month's mean, from a NetCDF-4 file that starts in January."""
    with h5py.File(path) as data:
        months = data[variable][12 * (years.start - first_year) : 12 * (years.stop - first_year)]
        latitude, longitude = data["lat"][:].astype(float), data["lon"][:].astype(float)
    by_year = months.astype(float).reshape(len(years), 12, *months.shape[1:])
    return Field((by_year - by_year.mean(0)).reshape(months.shape), latitude, longitude)


def _read(file: str, variable: str) -> Field:
    with netcdf_file(example_data_path(file), mmap=False, maskandscale=True) as data:
        values, latitude, longitude = (
            np.ma.filled(data.variables[name][:].astype(float), np.nan)
            for name in (variable, "latitude", "longitude")
        )
    return Field(values.squeeze(), latitude, longitude)
