"""Bayes' theorem for one hypothesis. Fractions keep it exact. The page quotes these functions."""

from fractions import Fraction


def joint(prior: Fraction, likelihood: Fraction) -> Fraction:
    """A share of a share. The star means "times"."""
    return prior * likelihood


def posterior(prior: Fraction, likelihood: Fraction, evidence: Fraction) -> Fraction:
    return joint(prior, likelihood) / evidence


def total_probability(prior: Fraction, likelihood: Fraction, otherwise: Fraction) -> Fraction:
    """The news comes either with the hypothesis or without it."""
    return joint(prior, likelihood) + joint(1 - prior, otherwise)
