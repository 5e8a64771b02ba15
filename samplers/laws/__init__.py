"""Laws: a prior joined to data, with its likelihood and its curves. They are free of PyMC."""
