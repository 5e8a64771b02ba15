"""A Gaussian-process prior on the log hazard."""
