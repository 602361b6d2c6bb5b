"""Base functions and spatial predictors, evaluated at the user's points as (points, terms)."""

from jaxra._labels.spatial import dbmem
from jaxra._methods.gls.bases import (
    Orthonormal,
    fourier,
    on_sphere,
    orthonormal,
    polynomial,
    principal_components,
)

__all__ = [
    "Orthonormal",
    "dbmem",
    "fourier",
    "on_sphere",
    "orthonormal",
    "polynomial",
    "principal_components",
]
