"""Skill on rows that a fit has not seen."""
