"""Base functions for `gls`, each evaluated at the user's points as a (points, terms) matrix."""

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
    "fourier",
    "on_sphere",
    "orthonormal",
    "polynomial",
    "principal_components",
]
