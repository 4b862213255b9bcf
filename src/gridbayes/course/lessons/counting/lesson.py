"""The numbers and checks of the page."""

from fractions import Fraction

from gridbayes.course import check

from .circles import draw
from .model import SIZE, bag, conditional, having, probability
from .simulator import Bag

__all__ = ["SIZE", "draw"]  # quoted by lesson.md

MIXED = Bag(given="nothing").remaining


def count(*features: str) -> int:
    """How many circles of the mixed bag have all these features."""
    circles = MIXED
    for feature in features:
        circles = having(feature, circles)
    return len(circles)


CHECKS = [
    check("With 12 blue of 24, P(blue) is 1/2", probability("blue", bag(12)), Fraction(1, 2)),
    check("With all 24 blue, P(blue) is 1", probability("blue", bag(24)), 1),
    check("With 18 blue of 24, P(blue) is 3/4", probability("blue", bag(18)), Fraction(3, 4)),
    check("P(dot) is 1/3", probability("dot", MIXED), Fraction(1, 3)),
    check("P(dot | red) is 3/5", conditional("dot", "red", MIXED), Fraction(3, 5)),
    check("P(dot | blue) is 1/7", conditional("dot", "blue", MIXED), Fraction(1, 7)),
    check("P(red | dot) is 3/4", conditional("red", "dot", MIXED), Fraction(3, 4)),
]
