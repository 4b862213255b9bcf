"""Lesson 2: Bayes' theorem, and what a degree of belief means."""
