"""What is read from a spectrum, or from a fit at each of its frequencies."""
