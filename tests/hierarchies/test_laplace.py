"""The Laplace method against exact answers, and each of its refinements against its absence."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import gridbayes as gb
from gridbayes.inference import solver
from gridbayes.inference.laplace.cornish_fisher import CornishFisher
from gridbayes.inference.laplace.marginal_maps import radially
from gridbayes.inference.laplace.normal_tail import log_below
from gridbayes.inference.laplace.stein import Control, Stein

from . import awkward, cases
from .oracles import Grid, exact
from .test_posteriors import LAPLACE, by_laplace, check, simulated

PACKAGE = "gridbayes.inference.laplace."


@pytest.mark.parametrize(
    ("name", "sizes"), [("one_way", {}), ("linear_regression", {"size": 12, "rows": 20})]
)
def test_an_unknown_sigma_on_few_rows(name, sizes, monkeypatch):
    monkeypatch.setattr(solver, "approximate", by_laplace)
    check(simulated(name, **sizes), LAPLACE)


def test_a_gamma_regression_with_an_unknown_shape():
    """With a flat coefficient for each cell, a cell's rate is a Gamma given the shape."""
    rng, cells, each = np.random.default_rng(0), 30, 8
    y, x = rng.gamma(3, rng.lognormal(0, 1, (cells, 1)), (cells, each)), np.eye(cells)
    line = "y ~ Gamma(k, k / exp({}))\nk ~ Gamma(2, 0.3)"
    model, data = cases._regression(line, x.repeat(each, axis=0), "Flat()")

    def log_density(k):
        given = special.gammaln(each * k) - each * special.gammaln(k)
        rows = (k - 1) * np.log(y).sum() - each * k * np.log(y.sum(axis=1)).sum()
        return cells * given + rows + stats.gamma.logpdf(k, 2, scale=1 / 0.3)

    grid = Grid(log_density, k=(0.1, 30))
    (k,), truths = grid.points, grid.figures()
    for j, total in enumerate(y.sum(axis=1)):
        truths[f"b{j}"] = cases.mixture(grid.weights, stats.loggamma, each * k, -np.log(k * total))
        mean, sd, low, middle, high = truths[f"b{j}"].values()
        truths[f"b{j}"] = {"mean": -mean, "sd": sd, "q05": -high, "q50": -middle, "q95": -low}
    check(cases.Case(model, data | {"y": y.ravel()}, truths, None), LAPLACE)


@pytest.mark.parametrize(
    ("line", "odds"),
    [("observe b0 > 0", np.inf), ("1 ~ Bernoulli(where(b0 > 0, 0.8, 0.2))", 4)],
    ids=["a wall", "a step"],
)
def test_a_density_that_jumps_is_not_read_through_its_gradient(line, odds, monkeypatch):
    """Orthonormal columns, on which y has no part, leave each coefficient Normal(0, √½)."""
    monkeypatch.setattr(solver, "approximate", by_laplace)
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(9, 8)))[0]
    model, data = cases._regression("y ~ Normal({}, 1)", x, "Normal(0, 1)")
    post = gb.fit(f"{model}\n{line.replace('1 ~', 'one ~')}", data | {"y": [0] * 9, "one": [1] * 9})
    above = 1 / (1 + odds**-9.0)
    assert post["b0"].mean == pytest.approx((2 * above - 1) / np.sqrt(np.pi), abs=0.005)


@pytest.mark.parametrize("family", [stats.loggamma(4), stats.t(8), stats.norm(0.3, 1.2)])
def test_steins_identity_reads_a_distribution_from_its_score(family):
    x = family.ppf((np.arange(4000) + 0.5) / 4000)[None, :, None]
    score = (family.logpdf(x + 1e-6) - family.logpdf(x - 1e-6)) / 2e-6
    mean, sd = np.full((1, 1, 1), family.median() + 0.1), np.full((1, 1, 1), 0.9 * family.std())
    control, weights = (
        Control(x, x + sd**2 * score, mean, sd, None, np.ones(())),
        np.ones((1, 4000)),
    )
    stein = Stein(1, control, weights)
    stein.add(0, stein.read(control, weights))
    found = stein.centre + stein.scale * stein.quantiles()[0][:, 0]
    assert found == pytest.approx([exact(family)[q] for q in ("q05", "q50", "q95")], abs=2e-3)


def test_the_cornish_fisher_map_evens_out_a_skew_that_moves_with_a_scale():
    """The coordinate is a standardised log Gamma, whose shape falls as the scale rises."""
    scores = np.linspace(-2, 2, 9)[:, None]
    k = 8 * np.exp(-scores[..., None] / 3)
    half = stats.norm.ppf((np.arange(500) + 0.5) / 1000)
    z = np.tile(np.r_[half, -half][:, None], (9, 1, 1))

    def log_density(z):
        x = np.log(k) + z / np.sqrt(k)
        return k * x - np.exp(x)

    gradient = (log_density(z + 1e-6) - log_density(z - 1e-6)) / 2e-6 + z
    mapped, log_slope = CornishFisher.of(scores, z, gradient)(scores, z)
    before, after = log_density(z) + z**2 / 2, log_density(mapped) + log_slope + z**2 / 2
    assert (after.var(axis=1) < before.var(axis=1) / 10).all()


@pytest.mark.parametrize("each", [-5, 0.2, 5])
def test_the_cornish_fisher_map_has_the_slope_that_it_states(each):
    z = np.linspace(-9, 9, 3601)
    mapped, log_slope = CornishFisher(np.full((3, 1, 1), each))(np.empty((1, 0)), z[None, :, None])
    slope = np.gradient(mapped.ravel(), z, edge_order=2)
    assert slope == pytest.approx(np.exp(log_slope.ravel()), abs=1e-4)


def test_heavier_tails_have_the_jacobian_that_they_state():
    for z in np.random.default_rng(0).normal(size=(5, 4)):
        high, low = (radially(z + side * 1e-5 * np.eye(4), 0.1)[0] for side in (1, -1))
        assert np.linalg.slogdet((high - low) / 2e-5)[1] == pytest.approx(radially(z, 0.1)[1])


def test_the_quick_normal_tail():
    t = np.linspace(-30, 30, 601)
    assert log_below(t) == pytest.approx(special.log_ndtr(t), abs=2e-6)


def test_a_fitted_chance_is_read_as_accurately_as_the_coefficients():
    """In a saturated regression under flat priors, a row's chance is a Beta."""
    case = simulated("logistic_regression")
    score = " + ".join(f"b{j} * {case.data[f'x{j}'][0]}" for j in range(12))
    y, n = case.data["y"][0], case.data["n"][0]
    truths = {f"logistic({score})": exact(stats.beta(y, n - y))}
    check(case._replace(truths=case.truths | truths), LAPLACE)


def test_a_fit_can_be_pickled():
    post = gb.fit(*awkward.MODELS["outliers"]())
    assert pickle.loads(pickle.dumps(post))["b0 + b1"].mean == post["b0 + b1"].mean


def test_single_precision_is_given_up_where_it_would_lose_the_answer(monkeypatch):
    monkeypatch.setattr(solver, "approximate", by_laplace)
    case = simulated("linear_regression", size=8, rows=60)
    moved = case.truths | {"b0": {k: x + 1e9 * (k != "sd") for k, x in case.truths["b0"].items()}}
    data = case.data | {"y": case.data["y"] + 1e9 * case.data["x0"]}
    model = case.model.replace("b0 ~ Flat()", "b0 ~ Normal(1e9, 1e6)")
    check(case._replace(model=model, data=data, truths=moved), LAPLACE)


def cost(name, *patch):
    """The error of a first sample times the root of its work, which is infinite for a refusal."""
    found = []
    with pytest.MonkeyPatch.context() as context:
        context.setattr(PACKAGE + "approximation.WIDE_TOLERANCE", 1e9)
        context.setattr(PACKAGE + "readers.WIDE_TOLERANCE", 1e9)
        context.setattr(solver, "approximate", lambda b: found.append(by_laplace(b)) or found[0])
        if patch:
            context.setattr(PACKAGE + patch[0], patch[1])
        try:
            gb.fit(*awkward.MODELS[name]())
        except gb.FitError:
            return np.inf
    return max(found[0].error / 3, found[0].log_evidence.error) * np.sqrt(found[0].work)


usual_cost = cache(cost)


@pytest.mark.parametrize(
    ("name", "part", "absent"),
    [
        ("far from its prior", "model.dispersions", lambda _: frozenset()),
        ("far from its prior", "tuning._with_dispersions_fitted", lambda model, rest, u: u),
        ("outliers", "sites.Site.shortfall", lambda *_: 0),
        ("small binary groups", "sites.MAX_REFITS", 1),
        ("wild groups", "sites.Site.bent", lambda site, _: site.precision),
        ("wild groups", "sites.WEAK", 1.0001),
        ("products of rates", "sites.fitted_tilts", lambda *_: None),
        ("small binary groups", "tuning.with_nodes", lambda proposal, *_: proposal),
        ("one label of all successes", "trials.LONG_TAIL", np.inf),
        ("a rare predictor", "tuning.with_skewness", lambda proposal: proposal),
        ("few binary rows", "trials.RADIAL", 0),
        ("one-sided labels", "skews.NON_GAUSSIAN", np.inf),
        ("overdispersed groups", "tuning.TRUSTED", np.inf),
        ("robust groups", "copula.LEVELLING", np.array([np.inf])),
        ("correlated slopes", "copula.RADIAL", 0),
        ("small binary groups", "pilots.PILOTS", 0),
        ("outliers", "pilots.WIDER", 0),
        ("one label of all successes", "stein.Stein._blend", np.zeros((5, 1))),
        ("few labels", "sample.StagedSample.smooth_quantiles", lambda *_: ()),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_without_each_refinement_some_model_takes_half_as_long_again(name, part, absent):
    assert cost(name, part, absent) ** 2 > 1.5 * usual_cost(name) ** 2


def test_a_label_gets_nodes_if_its_tail_is_long_only_under_a_very_wide_prior(monkeypatch):
    def nodes():
        rng, g = np.random.default_rng(0), np.arange(75) % 25
        data = {"g": g, "h": rng.integers(6, size=75), "y": rng.binomial(1, 0.55, 75)}
        model = "y ~ Bernoulli(logistic(m + a[g] + b[h])); m ~ Normal(0, 2); a[g] ~ Normal(0, s); "
        model += "b[h] ~ Normal(0, t); s ~ Exponential(1); t ~ Exponential(1)"
        return gb.fit(model.replace("; ", "\n"), data).fitted.approximations[0]._proposal.nodes

    assert nodes() > 1
    monkeypatch.setattr(PACKAGE + "tuning.WIDE", 2.0)
    assert nodes() == 1


def test_a_label_that_is_drawn_once_needs_its_skew(monkeypatch):
    monkeypatch.setattr(PACKAGE + "tuning.with_nodes", lambda proposal, *_: proposal)
    assert (
        cost("few counts", "tuning.with_skewness", lambda proposal: proposal) ** 2
        > 1.5 * cost("few counts") ** 2
    )


@pytest.mark.parametrize(
    "name", ["a lasso", "a shape beside the mean", "growth curves", "an effect for each row"]
)
def test_an_awkward_model_is_within_reach(name):
    assert usual_cost(name) < 0.01 * np.sqrt(1.8e9)
