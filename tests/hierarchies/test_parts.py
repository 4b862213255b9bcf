"""The pieces of quadrature and of the Laplace proposal, so that a failure shows where it lies."""

import numpy as np
import pytest
from scipy import special

import gridbayes as gb
from gridbayes.inference.nested.placement import on_axes, place
from gridbayes.inference.nested.quadrature import WIDEST_LOG
from gridbayes.inference.nested.rules import rule

from . import cases
from .oracles import LEVELS, errors


def log_integrals(f, centre, level, widest=np.inf):
    """Of f(u[q, node, label]) for each label, from a start of scale 1."""
    centre = centre[..., None]
    start, widest = on_axes(centre, np.ones(centre.shape)), np.full(len(centre), widest)
    found, log_volume = place(lambda u, _: f(u[..., 0])[..., None], start, widest)
    nodes, log_weights = rule(level, len(centre))
    heights = f(found.at(nodes)[..., 0]) + log_weights[:, None]
    return special.logsumexp(heights, axis=0) + log_volume[:, 0]


@np.errstate(all="ignore")
def test_nodes_find_a_funnel_from_where_it_is_not_concave():
    rng, n = np.random.default_rng(0), 20
    mean, squares = rng.normal(0, 3, 200), n * rng.lognormal(0, 1, 200)

    def f(u):  # of a Normal sample's mean and log sd
        return -n * u[1] - (squares + n * (u[0] - mean) ** 2) * np.exp(-2 * u[1]) / 2

    shape = (n - 1) / 2
    exact = np.log(np.pi / 2 / n) / 2 + special.gammaln(shape) - shape * np.log(squares / 2)
    assert log_integrals(f, np.zeros((2, 200)), 5) == pytest.approx(exact, abs=1e-4)


@np.errstate(all="ignore")
def test_a_search_that_swings_does_not_stop_for_having_slowed():
    """One label at a time, since a search goes on while any of its labels is moving."""
    rng, misses = np.random.default_rng(0), 0
    for line in rng.normal([[1.3], [0.5]], 0.7, (500, 2, 1)):
        x = rng.normal(size=(8, 1, 1))
        counts = rng.poisson(np.exp(line[0] + line[1] * x))

        def f(u, x=x, counts=counts):  # of a Poisson regression's intercept and slope
            eta = u[0] + u[1] * x
            return (counts * eta - np.exp(eta)).sum(axis=0) - np.square(u).sum(axis=0) / 2

        exact = log_integrals(f, line, 7)  # from a start at the truth
        misses += abs(log_integrals(f, 0 * line, 3) - exact)[0] > 1e-3
    assert misses < 10


@np.errstate(all="ignore")
def test_nodes_settle_where_a_count_of_zero_meets_a_wide_prior():
    sd, u = np.geomspace(2, 40, 100), np.linspace(-300, 10, 6201)[:, None]

    def f(u):
        return -np.square(u[0] / sd) / 2 - 5 * np.exp(u[0])

    exact = special.logsumexp(f(u[None]), axis=0) + np.log(0.05)
    assert log_integrals(f, np.zeros((1, 100)), 8) == pytest.approx(exact, abs=0.02)


@np.errstate(all="ignore")
def test_nodes_settle_beside_a_cliff():
    shape = np.linspace(0.05, 0.5, 50)
    found = log_integrals(
        lambda u: shape * u[0] - 7 * np.exp(u[0]), np.zeros((1, 50)), 8, WIDEST_LOG
    )
    assert found == pytest.approx(special.gammaln(shape) - shape * np.log(7), abs=1e-3)


@pytest.mark.parametrize("seed", [2, 4])
def test_zero_counts_under_a_gamma_of_small_shape(seed):
    case = cases.gamma_poisson(np.random.default_rng(seed))
    post = gb.fit(case.model, case.data)
    assert all(
        e < (3e-3 if f in LEVELS else 1e-3) for (_, f), e in errors(post, case.truths).items()
    )
    assert post.log_evidence == pytest.approx(case.log_evidence, abs=5e-4)


def test_correlated_effects_on_a_binary_outcome():
    """With one variance known to be 0 given the other effect, they are one effect times 1 + x."""
    rng, g = np.random.default_rng(0), np.arange(200) % 8
    x = rng.normal(size=(6, 200))
    data = {"g": g, "y": rng.binomial(1, special.expit(rng.normal(size=8)[g] * (1 + x[0] / 2)))}
    data |= {f"x{j}": column for j, column in enumerate(x)}
    fixed = " + ".join(f"b{j} * x{j}" for j in range(6))
    priors = "".join(f"\nb{j} ~ Normal(0, 1)" for j in range(6))
    priors += "\nu[g] ~ Normal(0, tau)\ntau ~ HalfNormal(1)\nc ~ Uniform(0, 1)"
    two = f"y ~ Bernoulli(logistic(u[g] + v[g] * x0 + {fixed}))\nv[g] ~ Normal(c * u[g], 0.001)"
    one = f"y ~ Bernoulli(logistic(u[g] * (1 + c * x0) + {fixed}))"
    first, second = (gb.fit(model + priors, data) for model in (two, one))
    for name in ("c", "tau", "u[3]", "b0"):
        assert first[name].mean == pytest.approx(second[name].mean, abs=0.02 * second[name].sd)


def test_a_hidden_switch_beside_many_coefficients_is_the_mixture_that_sums_it_out():
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=150) for j in range(7)}
    data["y"] = rng.poisson(np.exp(1 + 0.3 * data["x0"])) * (rng.random(150) < 0.7)
    rate = f"exp(1 + {' + '.join(f'b{j} * x{j}' for j in range(7))})"
    priors = "\nw ~ Beta(1, 1)" + "".join(f"\nb{j} ~ Normal(0, 1)" for j in range(7))
    hidden = gb.fit(f"y ~ Poisson(z[row] * {rate})\nz[row] ~ Bernoulli(w){priors}", data)
    summed = gb.fit(f"y ~ Mixture(w: Poisson({rate}), 1 - w: 0){priors}", data)
    assert hidden.log_evidence == pytest.approx(summed.log_evidence, abs=0.02)
    for name in ("w", "b0", "b6"):
        assert hidden[name].mean == pytest.approx(summed[name].mean, abs=0.02 * summed[name].sd)


def test_draws_where_every_parameter_is_integrated_out():
    data = {"g": np.arange(60) % 15, "y": np.random.default_rng(0).normal(size=60)}
    post = gb.fit("y ~ Normal(a[g], 1)\na[g] ~ Normal(mu, 1)\nmu ~ Normal(0, 1)", data)
    assert post.sample(20_000, seed=1)["mu"].std() == pytest.approx(13**-0.5, rel=0.02)


@pytest.mark.parametrize("size", ["by label", "all alike"])
def test_a_term_that_is_the_same_on_all_of_a_label_s_rows_counts_on_each(size):
    """Half of each label's rows succeed, so every effect is symmetric about 0."""
    g = np.arange(60) // 6
    data = {"g": g, "size": 0.5 + g / 6 * (size == "by label"), "y": np.arange(60) % 2}
    model = "y ~ Bernoulli(logistic(u[g] * size))\nu[g] ~ Normal(0, tau)\ntau ~ LogNormal(0, 0.3)"
    post = gb.fit(model, data)
    assert [post["u[3]"].mean, post["2 * u[3]"].mean] == pytest.approx([0, 0], abs=1e-3)
    assert post["2 * u[3]"].sd == pytest.approx(2 * post["u[3]"].sd, rel=2e-3)
