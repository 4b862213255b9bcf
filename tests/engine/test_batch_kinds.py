"""Like segments with curves, heavy tails, several actions and compound conditions."""

import pickle

import numpy as np
import pytest
from scipy import special, stats
from scipy.interpolate import CubicSpline

import gridbayes as gb
from gridbayes.inference.batch.approximation import METHOD
from gridbayes.inference.batch.blocks import LikeBlocks
from gridbayes.inference.batch.grid import Grid
from gridbayes.inference.batch.marginals import GRIDS, Marginal
from gridbayes.inference.batch.modes import log_mass
from gridbayes.language.parser import parse
from gridbayes.model.problem import bind
from gridbayes.model.roles import Roles
from gridbayes.model.selection import Selection
from gridbayes.model.splitting import split
from gridbayes.results import segments
from gridbayes.results.answers import answer as answer_of

COUNT = 24
LEVELS = [0.05, 0.5, 0.95]
ARMS = "k ~ Binomial(n, p[arm]); p[arm] ~ Beta(1, 1)"
NOISE = stats.norm.ppf(np.arange(0.5, 16) / 16)


@pytest.fixture
def together(monkeypatch):
    """The answers of those segments that are solved together, by their numbers."""
    monkeypatch.setattr(segments, "_results", lambda _, parts, *__: [{"method": ""}] * len(parts))

    def solved(model, data, *conditions):
        found = gb.fit_by(model.replace("; ", "\n"), data, "g", prob=conditions).answers
        return {int(g): answer for g, answer in found.items() if answer["method"] == METHOD}

    return solved


def rows(size):
    return np.arange(COUNT).repeat(size)


def worst(entry, exact):
    width = min(exact[1], (exact[4] - exact[2]) / 3.29)
    return max(abs(np.subtract(list(entry.values()), exact)) / [*[exact[1]] * 2, *[width] * 3])


def figures(truth):
    return [truth.mean(), truth.std(), *truth.ppf(LEVELS)]


def on_grid(x, p):
    """From masses at evenly spaced values, interpolated by a spline."""
    below = CubicSpline(x, p).antiderivative()
    mean = p @ x / p.sum()
    quantiles = [below.solve(q * below(x[-1]), extrapolate=False)[0] for q in LEVELS]
    return [mean, np.sqrt(p @ (x - mean) ** 2 / p.sum()), *quantiles]


def is_near(chance, exact):
    return abs(chance - exact) < min(1e-3, 0.02 * min(exact, 1 - exact) + 1e-9)


def test_a_line_with_unknown_noise(together):
    rng = np.random.default_rng(0)
    g = rows(rng.choice([11, 14, 40], COUNT))
    x = rng.normal(3, 1, len(g))
    data = {"g": g, "x": x, "y": rng.normal(x * (g % 3), 2)}
    model = "y ~ Normal(a + b * x, s); a ~ Flat(); b ~ Flat(); s ~ HalfFlat(); at_2 = a + 2 * b"
    found = together(model, data, "b > 0")
    assert len(found) == COUNT
    for i, answer in found.items():
        x, y = data["x"][g == i], data["y"][g == i]
        design, dof = np.vander(x, 2, increasing=True), len(x) - 3
        best, (squares,), *_ = np.linalg.lstsq(design, y)
        covariance = np.linalg.inv(design.T @ design) * squares / dof
        a, b, at_2 = (
            stats.t(dof, w @ best, np.sqrt(w @ covariance @ w))
            for w in np.array([[1, 0], [0, 1], [1, 2]])
        )
        s = stats.gengamma(dof / 2, -2, scale=np.sqrt(squares / 2))
        entries = answer["parameters"].values()
        assert max(map(worst, entries, map(figures, (a, b, s)))) <= answer["error"] <= 3e-3
        assert worst(answer["derived"]["at_2"], figures(at_2)) < 3e-3
        assert is_near(answer["probabilities"]["b > 0"], b.sf(0))


X = np.tile([0.25, 0.5, 1, 2, 4, 8], 3)
KINDS = {  # a model, its outcomes, each parameter's values, and its log density on those
    "StudentT": (
        "y ~ StudentT(4, m, s); m ~ Normal(0, 10); s ~ HalfNormal(5)",
        lambda rng, x: 2 * rng.standard_t(3, len(x)),
        [(-8, 8, 200), (0.1, 14, 200)],
        lambda y, m, s: (
            stats.t.logpdf(y, 4, m, s),
            stats.norm.logpdf(m, 0, 10) + stats.halfnorm.logpdf(s, 0, 5),
        ),
    ),
    "logistic": (
        "y ~ Bernoulli(logistic(a + b * x)); a ~ Normal(0, 2); b ~ Normal(0, 1)",
        lambda rng, x: rng.binomial(1, special.expit(x / 3 - 1)),
        [(-9, 9, 200), (-5, 6, 300)],
        lambda y, a, b: (
            special.log_expit((2 * y - 1) * (a + b * X)),
            stats.norm.logpdf(a, 0, 2) + stats.norm.logpdf(b),
        ),
    ),
    "censored": (
        "y ~ Weibull(k, s) censored(y >= 12); k ~ Gamma(4, 2); s ~ Gamma(5, 0.5)",
        lambda rng, x: np.minimum(10 * rng.weibull(1.5, len(x)), 12),
        [(0.05, 7, 200), (1, 70, 400)],
        lambda y, k, s: (
            (y < 12) * np.log(k / s * (y / s) ** (k - 1)) - (y / s) ** k,
            stats.gamma.logpdf(k, 4, 0, 0.5) + stats.gamma.logpdf(s, 5, 0, 2),
        ),
    ),
    "curve": (
        "y ~ Normal(a * exp(-k * x), s); a ~ Normal(10, 5); k ~ HalfNormal(1); s ~ HalfNormal(2)",
        lambda rng, x: rng.normal(10 * np.exp(-0.4 * x), 0.5),
        [(6.5, 13.5, 70), (0.1, 0.8, 70), (0.15, 2, 90)],
        lambda y, a, k, s: (
            -np.square((y - a * np.exp(-k * X)) / s) / 2 - np.log(s * np.sqrt(2 * np.pi)),
            stats.norm.logpdf(a, 10, 5) + stats.halfnorm.logpdf(k) + stats.halfnorm.logpdf(s, 0, 2),
        ),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_against_a_dense_grid(together, kind):
    model, outcomes, spans, log_density = KINDS[kind]
    data = {"g": rows(len(X)), "x": np.tile(X, COUNT)}
    data["y"] = outcomes(np.random.default_rng(1), data["x"])
    found, axes = together(model, data), [np.linspace(*span) for span in spans]
    assert len(found) == COUNT
    for g in range(3):
        each, prior = log_density(data["y"][data["g"] == g], *np.ix_(*axes, [0])[:-1])
        p, answer = np.exp(each.sum(axis=-1) + prior[..., 0]), found[g]
        for i, entry in enumerate(answer["parameters"].values()):
            marginal = np.moveaxis(p, i, 0).reshape(len(axes[i]), -1).sum(axis=1)
            assert worst(entry, on_grid(axes[i], marginal)) <= answer["error"] <= 3e-3
        evidence = np.log(p.sum() * np.prod([x[1] - x[0] for x in axes]))
        assert answer["log_evidence"] == pytest.approx(evidence, abs=1e-3)


def trials():
    rng = np.random.default_rng(2)
    n = rng.choice([60, 400, 3000], 3 * COUNT)
    k = rng.binomial(n, rng.uniform(0.08, 0.16, len(n)))
    return {"g": rows(3), "arm": np.tile(list("ABC"), COUNT), "n": n, "k": k}


@pytest.mark.parametrize("floor", [None, 0.13])
def test_the_best_of_three_arms(together, floor):
    """All the payoffs share a part, and each has a constant of its own."""
    data, costs, x = trials(), np.array([0, 0.01, 0.02]), np.linspace(-0.02, 0.6, 6201)
    actions = [
        f"action {a}: (p[{a}] - p[A]) / 0.01 - {100 * c}" for a, c in zip("ABC", costs, strict=True)
    ]
    actions += [f"action D: 100 * ({floor} - p[A])"] if floor else []
    found = together(
        "; ".join([ARMS, "ratio[arm] = (1 + p[arm]) / (1 + p[A])", *actions]),
        data,
        "p[B] > p[A] and p[C] < p[B]",
        "p[B] > max(p[A], p[C])",
    )
    assert len(found) == COUNT
    for g, answer in found.items():
        n, k = (data[column][3 * g : 3 * g + 3, None] for column in "nk")
        arms = stats.beta(1 + k, 1 + n - k)
        density, below = arms.pdf(x), arms.cdf(x)
        exact = np.trapezoid(density[1] * below[0] * below[2], x)
        assert [is_near(chance, exact) for chance in answer["probabilities"].values()] == [True] * 2
        assert list(answer["derived"]["ratio[A]"].values()) == [1, 0, 1, 1, 1]
        v = x[x >= (floor or -1) - 1e-9]
        density, below = arms.pdf(v + costs[:, None]), arms.cdf(v + costs[:, None])
        wins = density * np.roll(below, 1, axis=0) * np.roll(below, 2, axis=0)
        chances = [*np.trapezoid(wins, v), below[:, 0].prod()]
        highest = np.trapezoid(wins.sum(axis=0) * v, v) + chances[3] * v[0]
        means, sd = [*(arms.mean()[:, 0] - costs), floor], 100 * arms.std().min()
        for i, action in enumerate(answer["decision"]["actions"].values()):
            assert action["p_best"] == pytest.approx(chances[i], abs=1e-3)
            assert action["expected_payoff"] == pytest.approx(
                100 * (means[i] - means[0]), abs=1e-3 * sd
            )
            assert action["expected_regret"] == pytest.approx(
                100 * (highest - means[i]), abs=1e-3 * sd
            )


def test_actions_that_are_lines_in_one_quantity(together):
    lines = {"big": (-8, 2), "small": (3, 0), "never": (-9, 1), "mid": (-1.5, 1), "poor": (2, 0)}
    actions = [f"action {name}: {a} + {b} * m" for name, (a, b) in lines.items()]
    y = np.linspace(0, 11, COUNT)
    model = "; ".join(["y ~ Normal(m, 1); m ~ Flat()", *actions])
    found = together(model, {"g": rows(1), "y": y}, "4 < m < 6", "abs(m - 5) < 1")
    assert len(found) == COUNT
    for g, answer in found.items():
        exact = np.ptp(stats.norm.cdf([4, 6], y[g]))
        assert [is_near(chance, exact) for chance in answer["probabilities"].values()] == [True] * 2
        m = np.arange(-9.9995, 20, 1e-3)
        payoffs, p = np.array([a + b * m for a, b in lines.values()]), stats.norm.pdf(m, y[g]) / 1e3
        for payoff, action in zip(payoffs, answer["decision"]["actions"].values(), strict=True):
            regret = payoffs.max(axis=0) - payoff
            assert action["expected_regret"] == pytest.approx(p @ regret, abs=1e-3)
            assert action["p_best"] == pytest.approx(p @ (regret == 0), abs=1e-3)


@pytest.mark.parametrize(
    ("more", "condition"),
    [
        ("", "p[A] > 0.1 or p[B] > 0.1"),
        ("", "p[A] > 0.1 and p[A] > 0.1"),
        ("", "p[A] > p[B] and p[A] + p[B] > 0.2"),
        ("", "(p[A] - 0.12) ** 2 > 0.0001"),
        ("", "p[A] > p[B] and p[A] > 0.2 - 50 * (p[C] - 0.12) ** 2"),
        ("", "floor(10 * p[A]) > 0.5"),
        ("", "abs(p[A] - p[B]) > 0.01"),
        ("; x = 1 / (p[A] - p[B] + 0.9)", "p[A] > 0"),
        ("; x = exp(1 / (p[A] + 1e-9) / 1000 - log(p[A]) / 1000)", "p[A] > 0"),
        ("; action a: p[A]; action b: p[B]; action c: 0.2 - 50 * (p[C] - 0.12) ** 2", "p[A] > 0"),
        ("; action one: p[A]; action same: p[A]; action other: p[B]", "p[A] > 0"),
    ],
)
def test_other_questions_are_left_to_the_usual_solver(together, more, condition):
    assert together(ARMS + more, trials(), condition) == {}


def clusters(*parts):
    """The first segment's rows lie about these centres, and the others' about 0."""
    y = np.tile(NOISE / 5, COUNT)
    y[:16] = np.concatenate([centre + np.linspace(-0.2, 0.2, size) for centre, size in parts])
    return {"g": rows(16), "y": y}


@pytest.mark.parametrize(
    ("prior", "parts"),
    [
        ("Flat()", [(0, 8), (60, 8)]),
        ("Normal(0, 100)", [(-1.1, 7), (35, 2), (54.2, 7)]),
    ],
)
def test_a_cluster_far_from_the_first_mode_is_not_missed(together, prior, parts):
    found = together(f"y ~ Cauchy(m, 0.2); m ~ {prior}", clusters(*parts))
    assert list(found) == list(range(1, COUNT))


def test_a_line_that_outliers_of_high_leverage_hide_is_not_missed(together):
    x = [7.5, 7.8, 10.3, 8.2, 0.7, 1.5, 0.3, -0.4, -0.3, -1, 0.3, 1.1, 0.6, 0.8, 0.7, 2]
    y = [-8.6, -9.2, -9.6, -9.2, 1, 3.4, 0.8, -0.9, -0.3, -1.8, 0.2, 2.4, 0.9, 1.8, 1.8, 4.3]
    data = {"g": rows(16), "x": np.tile(x, COUNT), "y": np.tile(y, COUNT)}
    model = "y ~ StudentT(3, a + b * x, 0.3); a ~ Normal(0, 50); b ~ Normal(0, 50)"
    assert together(model, data) == {}


def test_a_narrow_mode_where_the_data_alone_would_put_it_is_not_missed():
    y = np.tile(np.tile(NOISE, 4), COUNT) + 100 * (rows(64) == 0)
    model = "y ~ Normal(m[g], s[g])\nm[g] ~ Normal(0, 4.5)\ns[g] ~ HalfNormal(100)"
    assert gb.fit(model, {"g": rows(64), "y": y})["m[0]"].mean > 99


def test_a_curve_that_fits_either_end_of_the_data_is_not_taken_for_one(together):
    x = np.tile(np.linspace(-2, 2, 16), COUNT)
    y = (
        np.where(rows(16) == 0, x**3, np.exp(x))
        + np.tile(NOISE[np.arange(16) * 7 % 16], COUNT) / 50
    )
    model = "y ~ Normal(a * exp(b * x), 0.5); a ~ Normal(0, 5); b ~ Normal(0, 2)"
    assert 0 not in (found := together(model, {"g": rows(16), "x": x, "y": y})) and len(found) == 23


@pytest.mark.parametrize("mean", ["sin(c * x)", "exp(-(x - c) ** 2)", "max(x - c, 0)"])
def test_a_wave_a_bump_or_a_kink_is_left_to_the_usual_solver(together, mean):
    x = np.tile(np.linspace(-2, 2, 16), COUNT)
    data = {"g": rows(16), "x": x, "y": np.sin(x) + np.exp(-(x**2))}
    assert together(f"y ~ Normal({mean}, 1); c ~ Normal(0.5, 0.05)", data) == {}


def test_a_search_that_is_slow_along_a_ridge_is_no_second_mode(together):
    x = np.tile(np.geomspace(0.25, 8, 20), COUNT)
    y = np.random.default_rng(5).normal(10 * np.exp(-x / 3), 0.5)
    model = "y ~ Normal(a * exp(b * x), s); a ~ Normal(10, 5); b ~ Normal(0, 1); s ~ HalfNormal(2)"
    assert len(together(model, {"g": rows(20), "x": x, "y": y})) == COUNT


def test_a_prior_that_the_data_hardly_narrow_is_no_reason_to_go_alone(together):
    y = np.random.default_rng(3).poisson(6, 16 * COUNT)
    model = "y ~ NegativeBinomial(m, k); m ~ Gamma(2, 0.2); k ~ Gamma(3, 0.1)"
    assert len(together(model, {"g": rows(16), "y": y})) > 0.9 * COUNT


def test_a_segment_of_many_rows_is_left_to_the_usual_solver(together):
    g = rows([1000, *[16] * (COUNT - 1)])
    data = {"g": g, "y": np.random.default_rng(5).standard_t(4, len(g))}
    assert list(together(KINDS["StudentT"][0], data)) == list(range(1, COUNT))


def test_groups_that_were_solved_together_can_be_pickled():
    data = clusters((0, 16)) | {"x": np.tile(NOISE[::-1] ** 2, COUNT)}
    posterior = gb.fit("y ~ StudentT(4, m[g] + x, 1)\nm[g] ~ Normal(0, 9)", data)
    assert METHOD in str(posterior) == str(pickle.loads(pickle.dumps(posterior)))


def alone(model, data, g, *conditions):
    mine = {name: column[data["g"] == g] for name, column in data.items()}
    return answer_of(gb.fit(model.replace("; ", "\n"), mine), conditions)


MEANS = {"g": rows(1), "y": np.linspace(0, 11.5, COUNT)}
MEAN = "y ~ Normal(m, 1); m ~ Flat()"


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("y ~ Normal(m, 0.17); m ~ Normal(0, 9); x = 1 / (m + 1)", MEANS),
        ("y ~ Normal(m, 9); m ~ Normal(0, 9); r ~ LogNormal(0, 0.01); x = exp(r)", MEANS),
        (
            "y ~ Binomial(1000, 0.9 * logistic(x)); x ~ StudentT(2, 0, 1)",
            {"g": rows(1), "y": 780 + np.arange(COUNT)},
        ),
    ],
)
def test_a_moment_that_fails_far_past_the_grid_is_not_given(together, model, data):
    found = alone(model, data, 0)
    assert (found["parameters"] | found["derived"])["x"]["sd"] is None
    assert 0 not in together(model, data)


def test_an_exponential_of_a_coefficient_is_solved_together(together):
    found = together(f"{MEAN}; x = exp(m)", MEANS)
    assert len(found) == COUNT
    for y, answer in zip(MEANS["y"], found.values(), strict=True):
        assert worst(answer["derived"]["x"], figures(stats.lognorm(1, 0, np.exp(y)))) < 3e-3


def test_a_steep_function_of_a_parameter(together):
    found = together(f"{MEAN}; x = logistic(4 * (m - 6))", MEANS, "logistic(4 * (m - 6)) > 0.99")
    assert len(found) > COUNT / 4
    for g, answer in found.items():
        m = stats.norm(MEANS["y"][g])
        x = special.expit(4 * (m.ppf(LEVELS) - 6))
        mine = list(answer["derived"]["x"].values())
        assert worst(answer["derived"]["x"], [*mine[:2], *x]) < 3e-3
        assert is_near(*answer["probabilities"].values(), m.sf(6 + np.log(99) / 4))


@pytest.mark.parametrize(
    "model",
    [
        "y ~ Laplace(m, 1); m ~ Flat()",
        "y ~ Normal(m, 1); m ~ Laplace(0, 1)",
        "y ~ Uniform(-1, m); m ~ Normal(30, 1)",
    ],
)
def test_a_kink_or_a_wall_in_the_density_is_left_to_the_usual_solver(together, model):
    assert together(model, MEANS) == {}


def test_few_rows_make_a_funnel_and_far_tails(together):
    rng = np.random.default_rng(4)
    g = rows(np.arange(COUNT) // 3 + 6)
    data = {"g": g, "y": rng.normal(np.geomspace(0.1, 30, COUNT)[g * 7 % COUNT])}
    model = "y ~ Normal(m, s); m ~ Flat(); s ~ HalfFlat(); action go: m - 1; action stay: 0"
    found = together(model, data, "m > 0", "s < 0.4")
    assert len(found) > 0.8 * COUNT
    for i, answer in found.items():
        y = data["y"][g == i]
        dof, squares = len(y) - 2, len(y) * y.var()
        m = stats.t(dof, y.mean(), np.sqrt(squares / dof / len(y)))
        s = stats.gengamma(dof / 2, -2, scale=np.sqrt(squares / 2))
        entries = answer["parameters"].values()
        assert max(map(worst, entries, map(figures, (m, s)))) <= answer["error"]
        assert all(map(is_near, answer["probabilities"].values(), [m.sf(0), s.cdf(0.4)]))
        regret = answer["decision"]["actions"]["go"]["expected_regret"]
        assert regret == pytest.approx(m.expect(lambda x: 1 - x, ub=1), abs=1e-3 * m.std())


@pytest.mark.parametrize(
    ("others", "priors"),
    [
        ("b[g] + c[g]", "b[g] ~ StudentT(3, 0, 1)\nc[g] ~ StudentT(3, 0, 1)"),
        ("b[g]", "b[g] ~ Exponential(1)"),
    ],
)
def test_what_summing_out_long_tailed_or_skewed_parameters_loses_is_counted(others, priors):
    model = parse(f"y ~ Normal(a[g] + ({others}) / 1e9, 1)\na[g] ~ Normal(0, 9)\n{priors}")
    with np.errstate(all="ignore"):
        like = LikeBlocks(*split(bind(Roles(model, Selection().read(MEANS)))))
    mass, error = Marginal.of(like, {"a"}).masses(0, np.arange(COUNT)).sum(axis=1)
    exact = stats.norm.pdf(MEANS["y"], 0, np.sqrt(82)) / np.exp(log_mass(like.modes))
    assert (abs(mass - exact) <= error).all() and (error < 0.1 * mass).all()


def test_the_errors_of_the_nodes_reach_the_quantiles():
    nodes = GRIDS[1]
    x, p = nodes.z[:, None], np.exp(nodes.log_weights - nodes.z**2 / 2)[:, None]
    tilted = p * (1 + 0.01 * np.tanh(x))
    grid = Grid(nodes, tilted / tilted.sum(), 0.01 * p / p.sum())
    quantiles, errors = grid.quantiles(x, *grid.moments(x)[0])
    assert (abs(quantiles[:, 0] - stats.norm.ppf(LEVELS)) < errors[:, 0]).all()
