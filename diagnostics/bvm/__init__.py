"""The Bernstein–von Mises check."""
