"""Lesson 3: what a positive test means."""
