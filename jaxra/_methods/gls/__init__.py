"""Regression on base functions, by ordinary or generalised least squares."""
