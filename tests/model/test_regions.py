"""Facts whose regions are slivers, far tails or in separate parts, against truncated Normals."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb
from gridbayes.inference.importance.adaptive import AdaptiveSampler

ALL, SLIVER, TAIL = (-np.inf, np.inf), (1, 1.001), (3.5, np.inf)
CRESTS = (np.pi / 2 - 1 + 2 * np.pi * np.arange(-3, 3)) / 3
PAIR = "a ~ Normal(0, 1); b ~ Normal(0, 1)"


def check(post, boxes):
    """`a` and the evidence, where the region is disjoint boxes whose first side is that of `a`."""
    masses = np.array(
        [np.prod([-np.diff(stats.norm.sf(side))[0] for side in box]) for box in boxes]
    )
    sides = np.array([box[0] for box in boxes])
    means = np.diff(stats.norm.pdf(sides)) / np.diff(stats.norm.sf(sides))
    mean = np.average(means.ravel(), weights=masses)
    assert post["a"].mean == pytest.approx(mean, abs=1e-3 * post["a"].sd)
    assert post.log_evidence == pytest.approx(np.log(masses.sum()), abs=1e-3)


@pytest.mark.parametrize(
    ("fact", "intervals"),
    [
        ("1 < a < 1.001 or a > 3.5", [SLIVER, TAIL]),
        ("abs(a - 1.0005) < 0.0005 or a / 1000 > 0.0035", [SLIVER, TAIL]),
        ("(a - 1) * (a - 1.001) * (a - 3.5) > 0", [SLIVER, TAIL]),
        ("floor(1000 * a) == 1000 or a > 3.5", [SLIVER, TAIL]),
        ("999 < floor(1000 * a) < 1001 or a > 3.5", [SLIVER, TAIL]),
        ("(a > 1) + (a < 1.001) + (a > 3.5) >= 2", [SLIVER, TAIL]),
        ("0 < a < 1e-8 or a > 5.8", [(0, 1e-8), (5.8, np.inf)]),
        ("not (a < 1 or a > 1.00001)", [(1, 1.00001)]),
        ("exp(20 * a) > exp(70) or 1 < a < 1.001", [SLIVER, TAIL]),
        ("sin(3 * a + 1) > cos(0.0003)", [(crest - 1e-4, crest + 1e-4) for crest in CRESTS]),
        ("a < 0 or a > 1", [(-np.inf, 0), (1, np.inf)]),
    ],
)
def test_one_parameter(fit, fact, intervals):
    check(fit(f"a ~ Normal(0, 1); observe {fact}"), [[side] for side in intervals])


def test_a_speck_in_a_plane(fit):
    post = fit(f"{PAIR}; speck = 1 < a < 1.001 and 2 < b < 2.001; observe speck or a > 5.5")
    check(post, [[SLIVER, (2, 2.001)], [(5.5, np.inf), ALL]])


def test_a_sliver_is_climbed_to_where_the_other_parameters_lie(fit, monkeypatch):
    # A ridge's map would cut the sliver, and only a rival sampler's luck would show that.
    monkeypatch.setattr(AdaptiveSampler, "misses_mass", lambda *_: False)
    post = fit(
        "a ~ Normal(0, 1); b ~ Normal(0, 1e4); c ~ Normal(0, 1e4); y = 0; z = 0; "
        "y ~ Normal(b + c - where(a > 2, 300, 777), 1e-5); z ~ Normal(b - c - 5, 0.1); "
        "observe 1 < a < 1.001 or a > 3.5"
    )
    prior = stats.norm.pdf([777, 300], 0, 1e4 * 2**0.5)
    mass, moment = (prior @ np.diff(f([SLIVER, TAIL])) for f in (stats.norm.sf, stats.norm.pdf))
    assert post["a"].mean == pytest.approx((moment / mass).item(), abs=1e-3 * post["a"].sd)


def test_a_part_is_sampled_from_its_middle_and_not_its_highest_edge(fit):
    post = fit("a ~ Normal(0, 1); observe abs(Phi(a) - 0.999) < 1e-6 or a < -4.5")
    assert post.fitted.approximations[0].sample.points < 45_000


def test_a_thin_wedge(fit):
    post = fit(f"{PAIR}; observe (b > 3 * a and b < 3.001 * a) or a < -3.5")
    share = (np.arctan(3.001) - np.arctan(3)) / (2 * np.pi)
    assert post.log_evidence == pytest.approx(np.log(share + stats.norm.sf(3.5)), abs=1e-3)


def test_a_part_may_depend_on_a_discrete_parameter(fit):
    post = fit("k ~ Bernoulli(0.5); a ~ Normal(0, 1); observe k == 1 and 1 < a < 1.001 or a > 3.5")
    check(post, [[SLIVER, (0, np.inf)], [TAIL]])


def test_a_heavy_tail_beyond_a_gap_leaves_no_mean(fit):
    post = fit("a ~ Cauchy(0, 1); observe 1 < a < 1.001 or a > 3500")
    assert "mean and sd of `a` do not exist" in post.warnings[0]


def regression(family, fact):
    rng = np.random.default_rng(0)
    rows = {f"x{i}": rng.normal(size=30) for i in range(8)} | {"y": rng.integers(2, size=30)}
    line = family.format(" + ".join(f"b{i} * x{i}" for i in range(8)))
    priors = "; ".join(f"b{i} ~ Normal(0, 1)" for i in range(8))
    return f"observe {fact}; y ~ {line}; {priors}", rows


def test_parts_beside_coefficients_that_are_integrated_out(fit):
    model, rows = regression("Normal({}, 1)", "0 < b0 < 0.001 or b0 > 0.7")
    x = np.array([rows[f"x{i}"] for i in range(8)])
    covariance = np.linalg.inv(x @ x.T + np.eye(8))
    b0 = stats.norm((covariance @ x @ rows["y"])[0], covariance[0, 0] ** 0.5)
    sliver, tail = b0.cdf(0.001) - b0.cdf(0), b0.sf(0.7)
    assert fit(model, rows).prob("b0 > 0.5") == pytest.approx(tail / (sliver + tail), abs=1e-3)


def test_a_large_model_takes_only_a_convex_region(fit):
    assert fit(*regression("Bernoulli(logistic({}))", "exp(b0) > 0.5"))["b0"].mean > np.log(0.5)
    with pytest.raises(gb.FitError, match="may hold on separate regions") as caught:
        fit(*regression("Bernoulli(logistic({}))", "abs(b0) > 0.5"))
    assert caught.value.line == 1


def test_too_many_cases_are_refused(fit):
    with pytest.raises(gb.FitError, match="over 256 cases"):
        fit(f"{PAIR}; observe {' + '.join(f'(a > {i} * b)' for i in range(30))} >= 30")
