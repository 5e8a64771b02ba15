"""Draw kernels, the laws built from them, and their PyMC step methods."""
