"""Lesson 4: a probability for each of many hypotheses."""
