"""The Bayesian bootstrap of subjects or clusters, for weights and robust spreads."""
