"""Figures and their errors, from weighted cells."""
