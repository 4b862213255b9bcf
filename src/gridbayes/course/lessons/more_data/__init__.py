"""Lesson 8: a decision with money on it, and the worth of more data."""
