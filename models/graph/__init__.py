"""The glue between laws and PyMC's graph."""
