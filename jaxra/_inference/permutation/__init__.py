"""Tests that break the link between x and y, and see what is left."""
