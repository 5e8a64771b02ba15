"""Data with a known truth, and studies on it."""
