"""Formulas: parsed into our own tree, and interpreted. No text is ever run as code."""
