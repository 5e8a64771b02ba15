"""The marginal likelihood and the exact paths that serve every Lévy process."""
