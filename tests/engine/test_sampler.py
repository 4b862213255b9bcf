"""The importance sampler's parts, and the economies that no answer would show to be missing."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb
from gridbayes.formula.tree import Variable
from gridbayes.inference.density import Density
from gridbayes.inference.importance.adaptive import AdaptiveSampler
from gridbayes.inference.importance.allocation import Allocation
from gridbayes.inference.importance.approximation import ImportanceApproximation, for_edges
from gridbayes.inference.importance.autoregressive import AutoregressiveMap
from gridbayes.inference.importance.mixture_fit import fit_mixture
from gridbayes.inference.importance.profiles import profile_tails
from gridbayes.inference.importance.proposal import Component, Proposal
from gridbayes.inference.importance.ridge import fit_transport
from gridbayes.inference.importance.sampling import ImportanceSample
from gridbayes.inference.sample import replicate_error
from gridbayes.numerics.lattice import normal_lattice
from gridbayes.numerics.runtime import quietly

RNG = np.random.default_rng(0)
X = RNG.normal(size=400)


def solved(model, data=None):
    (approximation,) = gb.fit(model.replace("; ", "\n"), data).fitted.approximations
    return approximation


def sample_of(approximation, components, n):
    proposal = Proposal.of(components, n)
    return ImportanceSample.draw(approximation.sample.density, proposal, proposal.sizes)


@pytest.fixture(scope="module")
def standard():
    """Three independent standard Normals, in one block."""
    model = "y = 0; y ~ Normal(1e-9 * (a + b + c), 1); a ~ Normal(0, 1); b ~ Normal(0, 1)"
    return solved(f"{model}; c ~ Normal(0, 1)")


@pytest.mark.parametrize(
    ("d", "tail_weights"), [(1, (0.08,)), (2, (1.0,)), (4, (0.3,)), (4, (0.5, 0.1))]
)
def test_a_component_has_the_density_that_it_claims(d, tail_weights):
    rng = np.random.default_rng(d)
    component = Component(rng.normal(size=d), rng.normal(size=(d, d)), tail_weights=tail_weights)
    u, log_density = component.place(normal_lattice(4096, d).reshape(d, -1))
    assert component.log_density(u) == pytest.approx(log_density)
    gaussian = stats.multivariate_normal(component.centre, component.basis @ component.basis.T)
    assert np.exp(gaussian.logpdf(u.T) - log_density).mean() == pytest.approx(1, abs=1e-3)


def test_a_split_basis_spans_the_same_ellipse():
    component = Component(np.zeros(3), np.random.default_rng(1).normal(size=(3, 3)))
    along, across = (each[1] for each in component.split())
    turned = np.column_stack([along, across])
    assert turned @ turned.T == pytest.approx(component.basis @ component.basis.T)
    assert not across[1].any()


@quietly
def test_overlapping_components_of_any_sizes_count_each_place_once(standard):
    components = [Component(np.full(3, c), s * np.eye(3)) for c, s in [(0, 1), (1, 0.3), (-1, 2)]]
    sample = sample_of(standard, components, 4096)
    grown = sample.grown(sample.sizes * [1, 8, 2], [Component(np.full(3, -0.5), 0.4 * np.eye(3))])
    for each in (sample, grown):
        assert each.log_evidence.value == pytest.approx(stats.norm.logpdf(0), abs=3e-3)


@quietly
def test_new_points_go_to_the_component_that_causes_the_error(standard):
    components = [Component(np.zeros(3), np.eye(3)), Component(np.full(3, 30.0), np.eye(3))]
    result = ImportanceApproximation.of(sample_of(standard, components, 128), standard.exploration)
    needed, idle = Allocation(result).sizes / result.sample.sizes
    assert (needed > 1, idle) == (True, 1)


@quietly
def test_heavy_points_get_components_that_relieve_them(standard):
    sample = sample_of(standard, [Component(np.zeros(3), 0.3 * np.eye(3))], 8192)
    allocation = Allocation(ImportanceApproximation.of(sample, standard.exploration))
    added = allocation.reinforcements
    assert all(np.linalg.norm(component.centre) > 2 for component in added)
    after = sample.grown(sample.sizes, added).weighted.p[:, : sample.sizes[0]]
    assert np.sort(after / sample.weighted.p, axis=None)[len(added) - 1] < 0.01
    assert after.max() < sample.weighted.p.max()
    assert not Allocation(standard).reinforcements


@quietly
def test_closer_components_suit_a_question_with_an_edge(standard):
    def error(sample):
        p, x = sample.weighted.p, np.array(list(sample.weighted.values.values()))
        corners = np.random.default_rng(0).normal(size=(20, 3, 1, 1)) / 2
        return replicate_error((p * (x > corners).all(axis=1)).sum(axis=2), axis=1).mean()

    sample = sample_of(standard, standard.exploration.modes, 2**13)
    assert error(for_edges(sample)) < 0.8 * error(sample.finer)


def test_an_error_is_not_believed_to_have_fallen_by_luck(standard):
    coarse = quietly(ImportanceApproximation.of)(
        sample_of(standard, standard.exploration.modes, 16), standard.exploration
    )
    assert standard.error < coarse.error / 10
    assert standard.no_luckier_than(coarse).error > coarse.error / 4


def test_weightless_candidates_are_dropped_before_a_sample_grows():
    t = np.arange(300.0)
    y = np.random.default_rng(0).poisson(np.where(t < 3, 0.5, 30))
    model = "y ~ Poisson(where(t < c, a, b)); c ~ DiscreteUniform(1, 299); b ~ HalfNormal(50)"
    sample = solved(f"{model}; a ~ Gamma(0.01, 0.01)", {"t": t, "y": y * (t > 2)}).sample
    assert sample.density.shape[0] < 10


@pytest.mark.parametrize(
    ("model", "calls", "points"),
    [
        ("y ~ Bernoulli(p); p ~ Beta(1, 1)", 10, 200),
        ("y ~ Bernoulli(logistic(a + b * x)); a ~ Flat(); b ~ Normal(0, 5)", 16, 150),
        ("x ~ Normal(m, s); m ~ Normal(0, 100); s ~ HalfNormal(20)", 24, 3000),
    ],
)
def test_a_plain_posterior_is_explored_in_few_calls(monkeypatch, model, calls, points):
    sizes, joint = [], Density.joint
    monkeypatch.setattr(Density, "joint", lambda self, u: sizes.append(len(u)) or joint(self, u))
    approximation = solved(model, {"x": X, "y": np.sin(99 * X) > X / 2})
    assert sizes[-1] == approximation.sample.points
    assert len(sizes) <= calls
    assert sum(sizes[:-1]) <= points


@quietly
def test_a_long_tail_is_profiled_several_points_a_call(monkeypatch):
    exploration, calls, joint = solved("a ~ Cauchy(0, 1)").exploration, [], Density.joint
    monkeypatch.setattr(Density, "joint", lambda self, u: calls.append(u) or joint(self, u))
    tails = profile_tails(exploration.density, exploration.modes[0], thorough=False)
    assert len(calls) < len(tails[0].points) / 2


@quietly
def test_a_transport_map_straightens_a_ridge_unless_a_mode_lies_off_it():
    def f(u):
        return -(np.square(u[:, 0]) + np.square((u[:, 1] - u[:, 0] ** 2) / 0.02)) / 2

    z = normal_lattice(512, 2).reshape(2, -1)
    u, weight = np.column_stack([z[0], z[0] ** 2 + 0.02 * z[1]]), np.full(2048, 1 / 2048)
    on, off = (Component(np.array([0.0, b]), np.diag([0.1, 0.02])) for b in (0, -2))
    transport = fit_transport(f, u, weight, [on], [], rough=[])
    inner = z.T[abs(z[0]) < 2]
    image, log_jacobian = transport.forward(inner)
    assert (f(image) + log_jacobian + np.square(inner).sum(axis=1) / 2).std() < 0.15
    assert fit_transport(f, u, weight, [on, off], [], rough=[]) is None


@quietly
def test_a_ring_gets_no_map_that_would_lose_its_far_side():
    def f(u):
        return -np.square((np.hypot(*u.T) - 3) / 0.02) / 2

    angle = np.append(np.linspace(0.6, 2.5, 1800), np.linspace(-2, -1, 50))
    u = np.column_stack([np.cos(angle), np.sin(angle)]) * (3 + 0.02 * np.sin(999 * angle))[:, None]
    top = Component(np.array([0.0, 3]), np.diag([0.3, 0.02]))
    assert fit_transport(f, u[:1800], np.full(1800, 1 / 1800), [top], [], rough=[])
    assert fit_transport(f, u, np.full(1850, 1 / 1850), [top], [], rough=[]) is None


@quietly
def test_a_quiet_stratum_grows_too_once_it_lags_far_behind(standard):
    components = [Component(np.zeros(3), np.eye(3)), Component(np.full(3, 30.0), np.eye(3))]
    sample = sample_of(standard, components, 64)
    sample = sample.grown(sample.sizes * [16, 1])
    sizes = Allocation(ImportanceApproximation.of(sample, standard.exploration)).sizes
    assert sizes[1] > sample.sizes[1]


def test_a_sampler_never_reports_a_lucky_fall(monkeypatch):
    monkeypatch.setattr("gridbayes.inference.importance.adaptive.MAX_REFITS", 0)
    model = "y = 3; y ~ Normal(a * b, 1); a ~ Normal(1, 3); b ~ Normal(1, 2)"
    exploration = solved(model).exploration
    sampler = AdaptiveSampler(exploration, exploration.density, exploration.modes, [])
    first, second = quietly(list)(islice(sampler.iterations, 2))
    for name, summary in second.summaries.items():
        for figure, (_, error) in summary.estimates.items():
            assert not error or error >= first.summaries[name].estimates[figure].error / 2.5


ROWS = np.linspace(0, 10, 30)
WIGGLE = np.random.default_rng(0).normal(size=30)
SKEWED = np.random.default_rng(1)
# Each is named for what keeps it to its number of points, with some room to spare.
ECONOMIES = {
    "a transport map": (
        "y = 0; y ~ Normal(b - a**2, 0.01); a ~ Normal(-0.8, 1); b ~ Normal(0, 9)",
        None,
        40_000,
    ),
    "a jump leads the map": (
        "y ~ Normal(where(x < c, a, b), s); c ~ Uniform(0, 10); a ~ Normal(0, 5); "
        "b ~ Normal(0, 5); s ~ HalfNormal(3)",
        {"x": ROWS, "y": 2 * (ROWS > 4) + WIGGLE},
        700_000,
    ),
    "non-centring": (
        "y = [3, 4, 2]; y ~ Normal(m, s); s ~ HalfNormal(3); t ~ HalfNormal(2); m ~ Normal(0, t)",
        None,
        600_000,
    ),
    "few defensive components, and a map judged by its tails": (
        "t = [5, 80]; t ~ Weibull(k, s); k ~ LogNormal(0, 1); s ~ LogNormal(3, 4)",
        None,
        40_000,
    ),
    "heavier tails for a skewed mode": (
        "y ~ StudentT(nu, a + b * x, s); s ~ HalfNormal(20); nu ~ Gamma(2, 0.1); "
        "a ~ Normal(0, 100); b ~ Normal(0, 100)",
        {"x": (x := SKEWED.normal(size=500)), "y": 1 + 2 * x + 1.5 * SKEWED.standard_t(4, 500)},
        20_000,
    ),
}


@pytest.mark.parametrize("name", ECONOMIES)
def test_an_awkward_posterior_takes_few_points(name, monkeypatch):
    monkeypatch.setattr(AdaptiveSampler, "behind_fitted_map", lambda _: None)  # it would hide these
    monkeypatch.setattr("gridbayes.inference.importance.solve.SPENT", 1e-9)
    model, data, points = ECONOMIES[name]
    assert solved(model, data).sample.points <= points


def test_no_ridge_is_traced_on_the_word_of_a_first_sample(monkeypatch):
    monkeypatch.setattr(
        AdaptiveSampler, "behind_ridge_map", lambda _: pytest.fail("It traced one.")
    )
    solved(ECONOMIES["few defensive components, and a map judged by its tails"][0])


def test_a_map_that_loses_mass_in_every_replicate_is_not_believed(monkeypatch):
    model, y = "y ~ Normal(m, exp(s)); m ~ Flat(); s ~ Flat()", np.sin(np.arange(8))
    whole, forward = solved(model, {"y": y}), AutoregressiveMap.forward
    assert whole.sample.density.transport

    def lossy(transport, v):
        u, log_jacobian = forward(transport, v)
        return u, log_jacobian - 0.1

    monkeypatch.setattr(AutoregressiveMap, "forward", lossy)
    found = solved(model, {"y": y}).log_evidence.value
    assert found == pytest.approx(whole.log_evidence.value, abs=1e-3)


def test_a_mixture_is_fitted_to_the_weights_not_the_points():
    u = 6 * normal_lattice(4096, 2).reshape(2, -1)
    parts = [stats.multivariate_normal([5, 0], [1, 4]), stats.multivariate_normal([-5, 0], 0.25)]
    weight = sum(part.pdf(u.T) for part in parts) / stats.norm.pdf(u, 0, 6).prod(axis=0)
    start = [Component(np.array([c, 1.0]), np.eye(2)) for c in (3, -3)]
    for fitted, part in zip(fit_mixture(u, weight / weight.sum(), start, 2), parts, strict=True):
        assert fitted.centre == pytest.approx(part.mean, abs=0.1)
        assert np.diag(fitted.basis @ fitted.basis.T) == pytest.approx(np.diag(part.cov), rel=0.2)


@quietly
def test_a_refit_keeps_a_faint_mode_covered():
    result = solved("y = 5; y ~ Normal(abs(t), 0.001); t ~ Normal(1.3, 1)")
    exploration = replace(result.exploration, powers={"t": 0})  # so nothing tilts the fit to it
    sampler = AdaptiveSampler(exploration, exploration.density, exploration.modes, [])
    next(sampler.iterations)
    refitted = sampler._refitted()
    p, t = refitted.sample.weighted.flat(Variable("t"))
    assert p[t < 0].sum() / len(p) == pytest.approx(np.exp(-13), rel=0.1)


GROWTH = "y ~ Normal(K / (1 + exp(-r * (x - mid))), s); "
WEEKS = np.linspace(0, 20, 12)


def growth(seed):
    """Twelve noisy rows, which a step fits too. That leaves `r` a faint shelf far out."""
    rng, truth = np.random.default_rng(seed), 100 / (1 + np.exp(5 - WEEKS / 2))
    rng.integers(5, size=4)  # as benchmarks/plausible.py does, to choose the priors
    noise = np.ptp(truth) * rng.uniform(0.03, 0.15)
    return {"x": WEEKS, "y": truth + noise * rng.normal(size=12)}


def test_a_hopeless_moment_is_given_up_so_that_the_rest_can_settle():
    priors = "s ~ Gamma(0.001, 0.001); K ~ Exponential(0.003); r ~ HalfCauchy(0.5)"
    result = solved(f"{GROWTH}{priors}; mid ~ StudentT(3, 0, 30)", growth(2000))
    assert "sd" not in result.summaries["r"].estimates


def test_refits_settle_a_shelf_that_no_map_straightens():
    priors = "s ~ HalfNormal(30); K ~ Uniform(0, 2000); r ~ Gamma(0.001, 0.001)"
    assert solved(f"{GROWTH}{priors}; mid ~ Normal(0, 100)", growth(3024)).error <= 3e-3
