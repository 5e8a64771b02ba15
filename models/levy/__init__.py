"""Neutral-to-the-right priors: a Lévy process as the baseline of a Cox model."""
