"""Model text, and the mathematics that it can name."""
