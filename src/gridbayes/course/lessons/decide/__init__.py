"""Sample and decide."""
