"""Lesson folders to HTML pages. This part runs at build time only, never in a browser."""

from gridbayes.course.book.lesson import Lesson, LessonError, discover
from gridbayes.course.book.pages import Book

__all__ = ["Book", "Lesson", "LessonError", "discover"]
