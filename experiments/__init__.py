"""Worked examples. Run them from the repository root with `python -m experiments.NAME`."""
