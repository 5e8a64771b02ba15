"""Sampling, and the curves, functionals and plots of a fit."""
