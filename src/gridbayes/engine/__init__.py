"""From a model and its data to weighted grids."""
