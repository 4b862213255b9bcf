"""An imperfect test for an illness, in exact fractions. The page quotes these functions."""

from fractions import Fraction
from typing import NamedTuple

from gridbayes.belief import table

CROWDS = 1000, 10_000, 100_000, 1_000_000  # enough for any rates in tenths of a percent


class Counts(NamedTuple):
    missed: int  # ill, but negative
    caught: int  # ill and positive
    alarmed: int  # well, but positive
    cleared: int  # well and negative

    @property
    def people(self) -> int:
        return sum(self)

    @property
    def ill(self) -> int:
        return self.missed + self.caught

    @property
    def positive(self) -> int:
        return self.caught + self.alarmed


def count(prevalence: Fraction, false_negative: Fraction, false_positive: Fraction) -> Counts:
    """The four groups, in the smallest crowd in which nobody is cut in pieces."""
    ill, well = prevalence, 1 - prevalence
    shares = [ill * false_negative, ill * (1 - false_negative)]
    shares += [well * false_positive, well * (1 - false_positive)]
    people = next(n for n in CROWDS if all(n * share % 1 == 0 for share in shares))
    return Counts(*(int(people * share) for share in shares))


def ill_if_positive(
    prevalence: Fraction, false_negative: Fraction, false_positive: Fraction
) -> Fraction:
    """table multiplies each prior by its likelihood, then divides by the total."""
    prior = {"ill": prevalence, "well": 1 - prevalence}
    likelihood = {"ill": 1 - false_negative, "well": false_positive}
    return Fraction(table(prior, likelihood).posterior["ill"])


def update_odds(prior_odds: Fraction, if_ill: Fraction, if_well: Fraction) -> Fraction:
    bayes_factor = if_ill / if_well
    return prior_odds * bayes_factor


def to_odds(probability: Fraction) -> Fraction:
    return probability / (1 - probability)


def to_probability(odds: Fraction) -> Fraction:
    return odds / (1 + odds)
