"""Every public model and function, on real data at a usual size and at ten times it."""
