"""Models whose second moments are known exactly."""
