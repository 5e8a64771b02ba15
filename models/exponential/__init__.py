"""Exponential lifetimes with a gamma prior."""
