"""How well a fit predicts outcomes that it has not seen."""
