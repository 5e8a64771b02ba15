"""The Dirichlet process on what is observed."""
