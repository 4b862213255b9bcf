"""One folder a lesson: see docs/lessons.md."""
