"""Lesson 1: probability as a share of circles."""
