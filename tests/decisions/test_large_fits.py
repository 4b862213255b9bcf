"""Questions put to hierarchies and large regressions, against their closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

import gridbayes as gb

NORMAL = stats.norm
POOLED = "y ~ Normal(a[g], 1); a[g] ~ Normal(m, 1); m ~ Normal(0, 5)"
SCHOOLS = {"g": list("ABCDEF"), "y": [25, 6, -4, 9, 0, 14], "se": [14, 10, 15, 11, 9, 12]}


class Groups:
    """With known scales, the effects' posterior is one multivariate Normal."""

    def __init__(self, count):
        y = 1.4 * np.random.default_rng(1).normal(size=count)
        self.data = {"g": np.arange(count), "y": y}
        self.covariance = np.linalg.inv(np.linalg.inv(np.eye(count) + 25) + np.eye(count))
        self.mean, self.sd = self.covariance @ y, self.covariance[0, 0] ** 0.5
        self.ranked = np.argsort(-self.mean)

    def worth(self, seen, noise):
        """Of measuring some groups, to someone who then picks the highest."""
        spread = self.covariance[np.ix_(seen, seen)] + noise * np.eye(len(seen))
        moves = np.linalg.solve(np.linalg.cholesky(spread), self.covariance[seen])
        z = NORMAL.ppf(stats.qmc.Sobol(len(seen), seed=0).random(2**15))
        return (self.mean + z @ moves).max(axis=1).mean() - self.mean.max()


@pytest.fixture(scope="module")
def groups():
    return Groups(40)


@pytest.fixture(scope="module")
def picking(groups):
    return gb.fit(f"{POOLED}; action pick[g]: a[g]".replace("; ", "\n"), groups.data)


def test_the_best_of_many_members(groups, picking):
    decision = picking.decide()
    assert decision.best == f"pick[{groups.ranked[0]}]"
    exact = groups.worth(groups.ranked, 0)
    assert decision.evpi == pytest.approx(exact, abs=3e-3 * groups.sd)
    assert picking["max(a[g])"].mean == pytest.approx(exact + groups.mean.max(), abs=3e-3)


def test_the_worth_of_knowing_each_of_many_members(groups, picking):
    decision = picking.decide()
    for member in groups.ranked[[0, 1, 12, 39]]:
        exact = groups.worth([member], 0)
        assert decision.evppi[f"a[{member}]"] == pytest.approx(exact, abs=0.01 * decision.evpi)


@pytest.mark.filterwarnings("error")  # it misses its target unless the actions are screened
def test_a_plan_that_can_promote_a_few_of_many_members(groups, picking):
    seen = groups.ranked[[1, 11]]
    worth = picking.value_of({"g": [*seen] * 5})
    assert worth.value == pytest.approx(groups.worth(seen, 1 / 5), abs=0.01 * picking.decide().evpi)


def test_a_plan_with_a_new_word_among_numbered_labels(fit):
    data = {"g": np.arange(8), "y": [1.0, -1] * 4}
    worth = fit(f"{POOLED}; action go: m; action stay: 0", data).value_of({"g": ["1", "new"]})
    known = 1 / 25 + 7 / 2
    moved = 1 / (known + 1 / 2) - 1 / (known + 2 / 3 + 1 / 2)
    assert worth.value == pytest.approx(moved**0.5 * NORMAL.pdf(0), abs=2e-3)


def test_a_difference_with_a_spike_has_its_interval(fit):
    """Where tau is near 0 the effects coincide, which puts a sharp peak in their difference."""
    model = "y ~ Normal(a[g], se); a[g] ~ Normal(m, tau); m ~ Normal(0, 5); tau ~ HalfCauchy(5)"
    y, noise = np.array(SCHOOLS["y"]), np.diag(np.square(SCHOOLS["se"]))
    tau, contrast, parts = np.geomspace(1e-3, 300, 600), np.array([1, 0, -1, 0, 0, 0]), []
    for t in tau:
        prior = 25 + t**2 * np.eye(6)
        pull = np.linalg.solve(prior + noise, prior @ contrast)
        weight = t * stats.cauchy.pdf(t, 0, 5) * stats.multivariate_normal.pdf(y, cov=prior + noise)
        parts.append((weight, pull @ y, np.sqrt(contrast @ prior @ (contrast - pull))))
    weights, means, sds = np.transpose(parts)

    def above(low):
        def held(high):
            return weights @ (NORMAL.cdf(high, means, sds) - NORMAL.cdf(low, means, sds))

        return optimize.brentq(lambda high: held(high) / weights.sum() - 0.9, low, 300)

    low = optimize.minimize_scalar(lambda x: above(x) - x, bounds=(-15, -5)).x
    difference = fit(model, SCHOOLS)["a[A] - a[C]"]
    assert difference.hdi(0.9) == [pytest.approx((low, above(low)), abs=0.03 * difference.sd)]


@pytest.mark.parametrize(
    ("loss", "exact"),
    [
        ("1e9 * (z > 6)", 1e9 * NORMAL.sf(6)),
        ("z + 1e10 * max(z - 6, 0)", 1e10 * (NORMAL.pdf(6) - 6 * NORMAL.sf(6))),
        ("a[1] - {other} + 1e9 * Phi(10 * (z - 6))", 1e9 * NORMAL.sf(6 / 1.01**0.5)),
    ],
)
def test_a_far_tail_of_a_gaussian_effect(fit, groups, loss, exact):
    z = f"z = (a[0] - {groups.mean[0]}) / {groups.sd}"
    model = f"{POOLED}; {z}; action risk: {loss.format(other=groups.mean[1])}"
    found = fit(model, groups.data).decide().actions["risk"].expected_payoff
    assert found == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("limit", [12, 17])
def test_a_far_tail_of_an_effect_that_is_integrated_by_quadrature(fit, limit):
    k, b = np.r_[0, np.random.default_rng(3).poisson(3, 39)], np.linspace(0.01, 4, 4000)
    weights = stats.gamma.pdf(b, 2) * stats.nbinom.pmf(k[:, None], 3, b / (1 + b)).prod(axis=0)
    exact = weights @ stats.gamma.sf(limit, 3, scale=1 / (1 + b)) / weights.sum()
    model = "k ~ Poisson(r[g]); r[g] ~ Gamma(3, b); b ~ Gamma(2, 1)"
    found = fit(model, {"g": np.arange(40), "k": k}).prob(f"r[0] > {limit}")
    assert found == pytest.approx(exact, rel=0.01)


def test_a_tail_that_cannot_be_searched_is_refused_only_if_it_matters(fit):
    rng, terms = np.random.default_rng(0), " + ".join(f"b{i} * x{i}" for i in range(34))
    data = {f"x{i}": rng.normal(size=400) for i in range(34)} | {"y": rng.random(400) < 0.5}
    priors = "; ".join(f"b{i} ~ Normal(0, 0.1)" for i in range(34))
    posterior = fit(f"y ~ Bernoulli(logistic({terms})); {priors}", data)
    far, other = posterior["b0"].mean + 6 * posterior["b0"].sd, posterior["b1"]
    assert posterior[f"b1 + (b0 > {far})"].mean == pytest.approx(other.mean, abs=0.02 * other.sd)
    for loss in (f"max(b0 - {far}, 0)", f"logistic(200 * (b0 - {far}))"):
        with pytest.warns(gb.AccuracyWarning, match="could not be computed"):
            assert posterior[f"b1 + 1e11 * {loss}"].mean is None


def test_rough_regrets_come_with_a_warning_and_useless_ones_not_at_all(fit, groups, monkeypatch):
    monkeypatch.setattr("gridbayes.inference.nested.streaming.MAX_POINTS", 2**14)
    monkeypatch.setattr("gridbayes.analysis.decision.utility.reductions", lambda *_: None)
    monkeypatch.setattr("gridbayes.analysis.decision.utility.MAX_SHORTFALL", 50)
    model = f"{POOLED}; action pick[g]: a[g]"
    with pytest.warns(gb.AccuracyWarning, match="times its target"):
        decision = fit(model, groups.data).decide()
    assert decision.evpi == pytest.approx(groups.worth(groups.ranked, 0), abs=0.05 * groups.sd)
    monkeypatch.setattr("gridbayes.analysis.decision.utility.MAX_SHORTFALL", 1)
    with pytest.raises(gb.Error, match="regrets and chances"):
        fit(model, groups.data).decide()
