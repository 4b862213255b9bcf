"""The numbers and checks of the page."""

from fractions import Fraction

from gridbayes.course import check

from .crowd import tree
from .model import ill_if_positive, to_probability, update_odds
from .simulator import CHANCES, Retest, Screening, spell

__all__ = ["spell", "tree"]  # quoted by lesson.md

COMMON, RARE = Screening(), Screening(1, 10, 1)
PREVALENCE, FALSE_NEGATIVE, FALSE_POSITIVE = COMMON.rates
COUNTS, ANSWER = COMMON.counts, ill_if_positive(*COMMON.rates)
FACTOR = update_odds(Fraction(1), 1 - FALSE_NEGATIVE, FALSE_POSITIVE)
NEGATIVE_FACTOR = update_odds(Fraction(1), *CHANCES["N"])
BEFORE, ONCE, TWICE = Retest(results="PP").odds

CHECKS = [
    check("At 10%, 10% and 5%, a positive means 2/3", ANSWER, Fraction(2, 3)),
    check("Counting the crowd gives the same", Fraction(COUNTS.caught, COUNTS.positive), ANSWER),
    check("So do the odds", to_probability(ONCE), ANSWER),
    check("At 1%, 10% and 1% it is 10/21", ill_if_positive(*RARE.rates), Fraction(10, 21)),
    check("The Bayes factor of a positive is 18", FACTOR, 18),
    check("A second independent positive gives 36/37", to_probability(TWICE), Fraction(36, 37)),
]
