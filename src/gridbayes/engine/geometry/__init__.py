"""Lattices, ellipses, peaks and ridges. Nothing here knows what a model is."""
