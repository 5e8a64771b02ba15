"""The linear predictor of every regression, and its terms."""
