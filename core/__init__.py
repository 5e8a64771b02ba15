"""The mathematics and the data intake. Nothing here imports PyMC."""
