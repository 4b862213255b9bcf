"""Two unknowns: heights."""
