"""Truncation is OLS, GLS beats it under correlation, and which basis fits unseen fields."""

from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxra
from experiments import fields
from experiments.output import COLORS, picture_folder
from jaxra import bases

MAX_TERMS = 28
RHOS = np.array([0, 0.3, 0.6, 0.8, 0.9, 0.95])


def truncation_gap(data: np.ndarray, count: int = 10) -> float:
    """How far the leading coefficients of a complete orthonormal expansion are from OLS."""
    complete = np.linalg.svd(data)[0]
    truncated = (complete.T @ data)[:count]
    fitted = jaxra.gls(complete[:, :count], data).coefficients
    return float(abs(fitted - truncated).max() / abs(truncated).max())


def trend_variances(rho: float, points: int = 40, draws: int = 20_000) -> dict[str, float]:
    """The sampling variance of a linear trend under AR(1) noise, and what each fit reports."""
    times = np.arange(points)
    omega = rho ** abs(times[:, None] - times)
    noise = np.linalg.cholesky(omega) @ np.random.default_rng(0).normal(size=(points, draws))
    basis = bases.polynomial(times, 1)
    # Traced, so that the few estimates that end at ρ = 1 raise no warning. They are kept.
    estimated = jax.jit(lambda noise: jaxra.gls(basis, noise, jaxra.AR1()))(noise)
    ols, known = jaxra.gls(basis, noise), jaxra.gls(basis, noise, jaxra.AR1(rho))
    return {
        "OLS": float(ols.coefficients[1].var()),
        "GLS, ρ estimated": float(estimated.coefficients[1].var()),
        "GLS, ρ known": float(known.coefficients[1].var()),
        "OLS, as it reports": float((ols.standard_errors[1] ** 2).mean()),
    }


def draw_variances(variances: list[dict[str, float]]) -> Figure:
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    ax = figure.subplots()
    for name, color, marker in zip(variances[0], COLORS, "os^v", strict=False):
        ratios = [each[name] / each["GLS, ρ known"] for each in variances]
        ax.plot(RHOS, ratios, color=color, marker=marker, label=name)
    ax.set(xlabel="ρ of the residuals", ylabel="Variance, over that of GLS with ρ known")
    ax.set_title("The sampling variance of a trend over 40 steps")
    figure.legend(loc="outside right center")
    return figure


def analytic_bases(field: fields.Field) -> dict[str, np.ndarray]:
    """Area-weighted like the field, with their smoothest terms first."""
    grid = np.meshgrid(field.latitude, field.longitude, indexing="ij")
    points = np.column_stack([axis[field.present] for axis in grid])
    points = (points - points.mean(0)) / np.ptp(points, axis=0)
    weights = np.broadcast_to(field.weights, field.present.shape)[field.present][:, None]
    # The fields do not wrap round, so the longest wave is longer than the domain.
    waves = np.asarray(bases.fourier(points, 3, period=1.5))
    harmonic = (np.arange(7) + 1) // 2
    order = np.argsort((harmonic[:, None] ** 2 + harmonic**2).ravel(), kind="stable")
    return {
        "Polynomials": weights * np.asarray(bases.polynomial(points, 6)),
        "Fourier terms": weights * waves[:, order[:MAX_TERMS]],
    }


def explained_by_terms(basis: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The cumulative share of the data's sum of squares."""
    coefficients = jaxra.gls(bases.orthonormal(basis).basis, data).coefficients
    return np.cumsum((np.asarray(coefficients) ** 2).sum(1)) / (data**2).sum()


def compare_bases(field: fields.Field, folds: int = 5) -> dict[str, np.ndarray]:
    """The share of departures from the training mean that each basis fits, over the folds."""
    data, analytic = field.table().T, analytic_bases(field)
    curves: dict[str, list[np.ndarray]] = {}
    for held in np.array_split(np.arange(data.shape[1]), folds):
        train = np.delete(data, held, axis=1)
        mean = train.mean(1, keepdims=True)
        components = np.asarray(bases.principal_components(train, MAX_TERMS, center=True))
        cases = {
            "Principal components, fitted winters": (components, train),
            "Principal components, held out": (components, data[:, held]),
        } | {f"{name}, held out": (basis, data[:, held]) for name, basis in analytic.items()}
        for name, (basis, winters) in cases.items():
            curves.setdefault(name, []).append(explained_by_terms(basis, winters - mean))
    return {name: np.mean(each, axis=0) for name, each in curves.items()}


def draw_bases(results: dict[str, dict[str, np.ndarray]]) -> Figure:
    figure = Figure(figsize=(11.5, 4), layout="constrained")
    for ax, (title, curves) in zip(figure.subplots(1, len(results)), results.items(), strict=True):
        styles = zip(curves.items(), COLORS, ("--", "-", "-.", ":"), strict=False)
        for (name, shares), color, style in styles:
            ax.plot(np.arange(MAX_TERMS) + 1, 1 - shares, style, color=color, label=name)
        ax.set(title=title, xlabel="Terms", ylabel="Share of variance left", yscale="log")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    return figure


def run(folder: Path) -> None:
    chosen = {
        "Pacific winter SST": fields.sea_surface_temperature(),
        "North Atlantic 500 hPa height": fields.geopotential_height().between(0, 90),
    }
    sst = chosen["Pacific winter SST"].table().T
    print(f"Truncating a complete orthonormal basis differs from OLS by {truncation_gap(sst):.0e}")

    variances = [trend_variances(rho) for rho in RHOS]
    print("\nThe variance of a trend, over that of GLS with ρ known")
    print(f"{'ρ':20}", *(f"{rho:6}" for rho in RHOS))
    for name in variances[0]:
        print(f"{name:20}", *(f"{each[name] / each['GLS, ρ known']:6.3f}" for each in variances))
    draw_variances(variances).savefig(folder / "gls_variance.png", dpi=110)

    results = {name: compare_bases(field) for name, field in chosen.items()}
    for title, curves in results.items():
        print(f"\n{title}: the share that 3, 10 and {MAX_TERMS} terms explain")
        for name, shares in curves.items():
            print(f"  {name:38}", *(f"{share:6.3f}" for share in shares[[2, 9, -1]]))
    draw_bases(results).savefig(folder / "gls_bases.png", dpi=110)


if __name__ == "__main__":
    run(picture_folder(__doc__))
