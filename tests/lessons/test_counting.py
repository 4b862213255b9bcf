import re
from fractions import Fraction

import pytest

from gridbayes.course import percent
from gridbayes.course.lessons.counting.simulator import Bag


def test_picture_fraction_and_sentence_agree_with_a_count(wander):
    empty = 0
    for bag in wander(Bag, 400):
        circles = ["red dot"] * bag.dotted_red + ["red"] * bag.plain_red
        circles += ["blue dot"] * bag.dotted_blue + ["blue"] * bag.plain_blue
        left = [each for each in circles if bag.given == "nothing" or bag.given in each]
        hits = sum(bag.ask in each for each in left)
        html = bag.picture()
        assert html.count('r="13"') == len(circles)
        assert html.count('r="5.5"') == bag.dotted_red + bag.dotted_blue
        assert html.count('<g class="red') == bag.dotted_red + bag.plain_red
        assert html.count(" excluded") == len(circles) - len(left)
        assert html.count('class="counted"') == hits
        assert re.findall(r"<mn>(\d+)</mn>", html)[:2] == [str(hits), str(len(left))]
        if left:
            assert f"The probability is {Fraction(hits, len(left))}," in bag.status()
        else:
            assert "nothing to take a share of" in bag.status()
            empty += 1
    assert empty


def test_swapping_asks_the_other_question():
    assert "3/5" in Bag().status()
    assert "3/4" in Bag().swap().status()
    assert Bag().swap().swap() == Bag()
    assert Bag(given="nothing").swap() == Bag(given="nothing")


@pytest.mark.parametrize(
    ("share", "shown"),
    [
        (0, "0%"),
        (1, "100%"),
        (Fraction(2, 3), "66.7%"),
        (0.1, "10%"),
        (1e-30, "under 0.1%"),
        (0.9996, "over 99.9%"),
    ],
)
def test_a_doubt_is_never_rounded_to_certainty(share, shown):
    assert percent(share) == shown
