"""The Dirichlet process as sticks, and its mixtures."""
