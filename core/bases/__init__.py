"""Base distributions: the prior guess at the lifetime's law, and its defaults."""
