import re
from fractions import Fraction
from itertools import product

import pytest

from gridbayes.course.lessons.positive_test.simulator import Retest, Screening

EXTREMES = [Screening(*rates, shown=True) for rates in product([0, 0.1, 99.9, 100], repeat=3)]


def shares(state):
    settings = state.prevalence, state.false_negatives, state.false_positives
    ill, miss, alarm = (Fraction(str(setting)) / 100 for setting in settings)
    return {
        "missed": ill * miss,
        "caught": ill * (1 - miss),
        "alarmed": (1 - ill) * alarm,
        "cleared": (1 - ill) * (1 - alarm),
    }


def marks_of(svg):
    """The area of each mark that a group draws, by its column and row."""
    marks = {}
    for strip in re.findall(r"M(\d+) (\d+)h(\d+)", svg):
        x, y, length = (int(n) // 10 for n in strip)
        marks |= {(column, y): 1 for column in range(x, x + length)}
    for x, y, side in re.findall(r'x="([\d.]+)" y="([\d.]+)" width="([\d.]+)"', svg):
        marks[float(x) // 10, float(y) // 10] = (float(side) / 7.5) ** 2
    return marks


def test_nobody_is_rounded_away_in_the_counts_or_the_picture(wander):
    for state in [*wander(Screening), *EXTREMES]:
        legend, _, picture = state.picture().partition("</ul>")
        people, *counts = (int(n.replace(",", "")) for n in re.findall(r"<b>([\d,]+)", legend))
        assert [Fraction(count, people) for count in counts] == list(shares(state).values())
        taken = []
        for group, share in shares(state).items():
            marks = marks_of(re.search(rf'class="{group}">.*?</pattern>(.*?)</g>', picture)[1])
            assert sum(marks.values()) == pytest.approx(float(1000 * share), abs=1e-4)
            taken += marks
        assert len(taken) == len(set(taken))


def test_the_answer_is_right_or_hidden_or_impossible(wander, says):
    for state in [*wander(Screening), *EXTREMES]:
        share, status = shares(state), state.status().striptags()
        positive = share["caught"] + share["alarmed"]
        answer = re.search(r"you are ill is (.*%)", status)
        assert f"positive for {int(share['caught'] * state.counts.people):,} of" in status
        assert ("Nobody can test positive" in status) == (positive == 0)
        assert bool(answer) == (state.shown and positive > 0)
        if answer:
            assert says(answer[1], share["caught"] / positive)


def test_the_answer_can_be_shown_and_hidden_again():
    assert "66.7%" not in Screening().view()
    assert "66.7% (2/3)" in Screening().toggle().view()
    assert "47.6% (10/21)" in Screening(1, 10, 1).toggle().view()
    assert Screening().toggle().toggle() == Screening()


def test_odds_test_by_test_equal_the_theorem_all_at_once(wander, drawn, says):
    for state in wander(Retest):
        plus, minus, prior = *map(state.results.count, "PN"), state.prevalence / 100
        ill, well = prior * 0.9**plus * 0.1**minus, (1 - prior) * 0.05**plus * 0.95**minus
        chance = ill / (ill + well)
        assert says(state.status().rstrip("."), chance)
        height = 1 - drawn(state.picture(), "line posterior solid")[-1]
        assert height == pytest.approx(chance, abs=1e-3)
