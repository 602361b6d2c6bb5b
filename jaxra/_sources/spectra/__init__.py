"""Cross-spectra estimated from recordings."""
