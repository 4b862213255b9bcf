"""What the front page shows."""

from .simulator import Cafe

__all__ = ["Cafe"]  # quoted by lesson.md
