"""Methods: moments in, a fit out."""
