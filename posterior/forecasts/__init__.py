"""Forecasts of a study that is still running."""
