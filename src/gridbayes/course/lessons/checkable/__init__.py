"""Lesson 9: how to make an answer checkable, shown by this course."""
