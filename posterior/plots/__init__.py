"""Plots. Each returns an ArviZ `PlotCollection`."""
