import re
from fractions import Fraction

import pytest
from scipy import stats

from gridbayes.course.lessons.hypotheses.model import sliced
from gridbayes.course.lessons.hypotheses.simulator import DRAWS, Explorer, Sampling


@pytest.mark.parametrize("outcome", ["blue", "red"])
def test_circles_formula_chart_and_sentence_give_one_likelihood(outcome, drawn):
    for blue in range(25):
        state, matching = Explorer(blue, outcome), blue if outcome == "blue" else 24 - blue
        assert state.picture().count('class="counted"') == matching
        height = 1 - drawn(state.picture(), "points ink solid")[1]
        assert height == pytest.approx(matching / 24, abs=1e-3)
        a, b, k, c, d, j, top, bottom = map(int, re.findall(r"<mn>(\d+)<", state.controls()))
        assert Fraction(a, b) ** k * Fraction(c, d) ** j == Fraction(top, bottom)
        assert (a, top) == (blue, matching)
        assert f"is {Fraction(matching, 24)}," in state.status()


def test_the_posterior_is_exact_after_any_number_of_draws(wander, says):
    for state in [*wander(Sampling, 100), *map(Sampling, range(30))]:
        blue = int(DRAWS[: state.draws].sum())
        weights = [n**blue * (24 - n) ** (state.draws - blue) for n in range(25)]
        exact = [weight / sum(weights) for weight in weights]
        assert state.posterior.p == pytest.approx(exact, abs=1e-12)
        assert f"{blue} blue, {state.draws - blue} red" in state.status()
        if state.draws:
            assert f"hypothesis is {weights.index(max(weights))} blue" in state.status()
            assert says(state.status().rstrip("."), max(exact))
        else:
            assert "tied" in state.status()


def test_thin_slices_give_the_beta_distribution():
    belief = sliced(1000, 6, 3)
    assert belief.p == pytest.approx(stats.beta.pdf(belief.values, 7, 4) / 1000, rel=1e-6)
