"""Moments, fits, and the linear algebra beneath them."""
