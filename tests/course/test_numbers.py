"""The globe, the bet and the heights, against SciPy, brute force and the engine."""

import re
from decimal import Decimal
from math import comb, log

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup
from scipy import special, stats

import gridbayes as gb
from gridbayes.course import scientific
from gridbayes.course.lessons.decide import model as decide
from gridbayes.course.lessons.decide.bet import Bet
from gridbayes.course.lessons.decide.sampler import PLACES, POSTERIOR, Sampler
from gridbayes.course.lessons.globe.model import GRID, log_binomial
from gridbayes.course.lessons.globe.simulator import Globe
from gridbayes.course.lessons.heights.model import HEIGHTS, MU, SIGMA
from gridbayes.course.lessons.heights.simulator import Heights

quick = settings(max_examples=40, derandomize=True, deadline=None)
PRIORS = {
    "uniform": np.ones(201),
    "step-up": np.repeat([0, 1], [101, 100]),
    "step-down": np.repeat([1, 0], [101, 100]),
    "peaked": stats.laplace.pdf(GRID, 0.5, 0.2),
    "beta": stats.beta.pdf(GRID, 4, 1),
}


def figures(text):
    return [float(n.replace(",", "")) for n in re.findall(r"\d(?:[\d,.]*\d)?", text)]


def posterior(prior, water, land):
    with np.errstate(divide="ignore"):
        return special.softmax(np.log(prior) + stats.binom.logpmf(water, water + land, GRID))


@quick
@given(st.integers(1, 5000), st.integers(0, 5000), st.sampled_from(list(PRIORS)))
def test_the_globe_says_what_scipy_computes(water, land, prior):
    state = Globe("W" * water + "L" * land, prior, a=4, b=1)
    p = posterior(PRIORS[prior], water, land)
    assert state.posterior.p == pytest.approx(p, abs=1e-10)
    assert log_binomial(GRID, water, land) == pytest.approx(
        stats.binom.logpmf(water, water + land, GRID), abs=1e-8
    )
    low, high = (GRID[np.argmax(p.cumsum() >= level)] for level in (0.05, 0.95))
    said = figures(state.status())
    assert said[:3] + said[4:] == [water + land, water, land, 90, low, high]
    assert p[said[3] == GRID] == pytest.approx(p.max())


def test_random_tosses_come_from_the_stated_seed_and_stop_at_ten_thousand():
    state = Globe()
    for _ in range(1001):
        state = state.step("sample_ten")
    water = np.random.default_rng(20260713).random(10_000) < 0.6
    assert [toss == "W" for toss in state.step("water").tosses] == water.tolist()


@pytest.mark.parametrize("prior", ["uniform", "step-up", "step-down"])
def test_a_flat_posterior_has_no_peak(prior):
    assert "no peak" in Globe(prior=prior).status()


def test_the_two_likelihoods_are_shown_with_their_own_heights():
    words = Markup(Globe("WLWWWLWLW").view()).striptags()
    top = 0.665**6 * 0.335**3
    assert re.findall(r"Highest value: ([\d.]+)", words) == [f"{top:.3g}", f"{84 * top:.3g}"]


def test_numbers_beyond_floats_are_written_out():
    assert f"{Decimal(comb(10_000, 5000)):.2e}" == "1.59e+3008"
    assert scientific(log(comb(10_000, 5000))) == "1.59 × 10³⁰⁰⁸"
    assert [scientific(log(x)) for x in (9.999e-8, 84, 1)] == ["1.00 × 10⁻⁷", "84", "1"]


LOSSES = {
    "absolute": lambda miss: abs(miss) / 0.01,
    "squared": lambda miss: 10 * (miss / 0.1) ** 2,
    "all-or-nothing": lambda miss: 100 * (abs(miss) > 1e-9),
    "lopsided": lambda miss: np.maximum(miss, -3 * miss) / 0.01,
}


@quick
@given(st.sampled_from(GRID), st.sampled_from(list(LOSSES)), st.sampled_from([3, 9, 100]))
def test_the_bet_pays_by_its_stated_rules(decision, loss, tosses):
    water = decide.TOSSES[:tosses].count("W")
    payoffs = 100 - LOSSES[loss](GRID[:, None] - GRID) @ posterior(1, water, tosses - water)
    state = Bet(float(decision), loss, str(tosses), truth=True)
    said = figures(state.status())
    assert said[3] == pytest.approx(abs(payoffs[decision == GRID].item()), abs=0.00501)
    assert said[-1] == pytest.approx(abs(100 - LOSSES[loss](decision - 0.71)), abs=0.00501)
    assert state.best == GRID[payoffs.argmax()]


def test_the_truth_is_nowhere_in_the_view_until_it_is_shown():
    assert "0.71" not in Bet().view()
    assert "0.71" in Bet(truth=True).view()


def test_draws_follow_the_posterior():
    edges = np.arange(136, 156, 2)
    seen = np.add.reduceat(decide.tally(PLACES), [0, *edges])
    expected = np.add.reduceat(posterior(1, 73, 27), [0, *edges]) * len(PLACES)
    assert stats.chisquare(seen, expected).pvalue > 0.01
    assert POSTERIOR.values[decide.tally(np.array([116])).argmax()] == 0.58


@quick
@given(st.integers(1, 2000))
def test_the_running_median_is_the_median(draws):
    drawn = GRID[PLACES[:draws]]
    median = np.quantile(drawn, 0.5, method="inverted_cdf")
    assert figures(Sampler(draws).status())[:3] == [draws, drawn[-1], median]


@quick
@given(st.integers(1, 352))
def test_the_heights_say_what_scipy_computes(seen):
    mu, sigma = np.meshgrid(MU, SIGMA, indexing="ij")
    log_likelihood = stats.norm.logpdf(HEIGHTS[:seen, None, None], mu, sigma).sum(axis=0)
    p = special.softmax(stats.norm.logpdf(mu, 178, 20) + log_likelihood)
    expected = [mu.flat[p.argmax()], sigma.flat[p.argmax()], (p * mu).sum(), (p * sigma).sum()]
    assert figures(Heights(seen).status())[3:] == pytest.approx(expected, abs=0.000501)


def test_the_lessons_formulas_equal_the_engine():
    globe = gb.fit("water = 6\nwater ~ Binomial(9, p)\np ~ Uniform(0, 1) grid(201)")
    assert Globe("WLWWWLWLW").posterior.mean == pytest.approx(globe["p"].mean, abs=1e-12)
    model = """
        height ~ Normal(mu, sigma)
        mu ~ Normal(178, 20) truncated(150, 160) grid(41)
        sigma ~ Uniform(7, 9) grid(41)
    """
    fitted = gb.fit(model, {"height": HEIGHTS})
    for name in "mu", "sigma":
        lesson = Heights(352).posterior.marginal(name)
        assert (lesson.mean, lesson.sd) == pytest.approx((fitted[name].mean, fitted[name].sd))
