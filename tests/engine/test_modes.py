"""Modes that a few starts would miss."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import gridbayes as gb
from gridbayes.inference.importance import modes


def fit(model, data=None):
    return gb.fit(model.replace("; ", "\n"), data)


@pytest.mark.parametrize("seed", range(2))
def test_a_narrow_line_beside_a_broad_bump(seed):
    rng, x = np.random.default_rng(seed), np.arange(2000.0)
    line = rng.uniform(100, 1300)
    y = 60 * np.exp(-((x - line) ** 2) / 4.5) + 6 * np.exp(-((x - 1600) ** 2) / 3200)
    posterior = fit(
        "y ~ Normal(b + A * exp(-(x - c)**2 / (2 * w**2)), s); c ~ Uniform(0, 2000); "
        "b ~ Normal(0, 10); A ~ HalfNormal(50); w ~ HalfNormal(50); s ~ HalfNormal(10)",
        {"x": x, "y": y + rng.normal(size=2000)},
    )
    assert posterior["c"].mean == pytest.approx(line, abs=0.1)
    assert posterior["c"].sd < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_a_frequency(seed):
    rng, t = np.random.default_rng(seed), np.arange(600.0)
    frequency = rng.uniform(0.05, 0.45)
    y = 0.6 * np.cos(2 * np.pi * frequency * t + rng.uniform(0, 6)) + rng.normal(size=600)
    posterior = fit(
        "y ~ Normal(a * cos(2 * pi * f * t) + b * sin(2 * pi * f * t), 1); "
        "f ~ Uniform(0, 0.5); a ~ Normal(0, 1); b ~ Normal(0, 1)",
        {"t": t, "y": y},
    )
    assert posterior["f"].median == pytest.approx(frequency, abs=3e-4)


def test_more_peaks_than_can_be_searched_are_refused():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 1e4, 40)
    with pytest.raises(gb.FitError, match=r"`f`.*more peaks") as refusal:
        fit("y ~ Normal(sin(f * t), 1); f ~ Uniform(0, 1000)", {"t": t, "y": rng.normal(size=40)})
    assert refusal.value.line == 2


@pytest.mark.parametrize("far", [600, 40_000])
def test_a_far_mode_of_an_unbounded_count(far):
    y, n = np.array([12, 11, far, far + 1, far - 1, far + 3]), np.arange(3 * far)
    phi = 0.5 if far == 600 else 0.01
    logs = stats.t.logpdf(y[:, None], 4, n, 2).sum(axis=0)
    p = softmax(logs + stats.nbinom.logpmf(n, phi, phi / (phi + 20)))
    posterior = fit(f"y ~ StudentT(4, N, 2); N ~ NegativeBinomial(20, {phi})", {"y": y})
    assert p @ n > far / 2
    assert posterior["N"].mean == pytest.approx(p @ n, abs=1e-3 * posterior["N"].sd)


def test_a_far_count_beside_a_continuous_parameter():
    model = "y ~ StudentT(4, N, s); N ~ NegativeBinomial(20, 0.5); s ~ LogNormal(0.7, 0.1)"
    assert fit(model, {"y": [12, 11, 600, 601, 599, 603]})["N"].median == 601


def test_a_plateau_beyond_a_valley_counts_in_the_sd(judge):
    """Far from the data the curve is level, and the prior leaves a great deal of room there."""
    x = np.linspace(-3, 3, 12)
    y = np.tanh(x)
    model = "y ~ Normal(2 * logistic(2 * (x - m)) - 1, 0.6); m ~ Normal(0, 10000)"

    def log_density(m):
        fits = stats.norm.logpdf(y[:, None], np.tanh(x[:, None] - m), 0.6)
        return fits.sum(axis=0) + stats.norm.logpdf(m, 0, 1e4)

    truths, evidence = judge.brute_force(log_density, m=np.sinh(np.linspace(-12, 12, 20_001)))
    assert truths["m"]["sd"] > 2 * (truths["m"]["q95"] - truths["m"]["q05"]) / 3.29
    judge.right_and_honest(fit(model, {"x": x, "y": y}), truths, evidence)


CLUSTERS = [
    m + s * stats.norm.ppf(np.linspace(0.02, 0.98, n)) for m, s, n in [(0, 1, 40), (20, 2, 25)]
]
MIXTURE = (
    "y ~ Mixture(w: Normal(m1, s1), 1 - w: Normal(m2, s2)); w ~ Beta(2, 2); "
    "s1 ~ LogNormal(0, 0.5); s2 ~ LogNormal(0, 0.5); m1 ~ Normal(9, 10); "
)


def cluster(judge, y, prior_mean):
    """The clusters are so far apart that each is a problem of its own."""

    def log_density(m, s):
        prior = stats.norm.logpdf(m, prior_mean, 10) + stats.lognorm.logpdf(s, 0.5)
        return prior - len(y) * (np.log(s) + (y.var() + (y.mean() - m) ** 2) / 2 / s**2)

    m, s = y.mean() + y.std() * np.linspace(-2, 2, 401), y.std() * np.linspace(0.5, 3, 401)
    return judge.brute_force(log_density, m=m, s=s)


def test_a_mixture_whose_labels_can_swap_has_both_modes_in_proportion(judge):
    firsts, seconds = ([cluster(judge, y, mean) for y in CLUSTERS] for mean in (9, 11))
    p = softmax([firsts[0][1] + seconds[1][1], firsts[1][1] + seconds[0][1]])
    posterior = fit(MIXTURE + "m2 ~ Normal(11, 10)", {"y": np.concatenate(CLUSTERS)})
    mean = p @ [truths["m"]["mean"] for truths, _ in firsts]
    assert posterior["m1"].mean == pytest.approx(mean, abs=1e-3 * posterior["m1"].sd)
    assert posterior["w"].mean == pytest.approx(p @ [42, 27] / 69, abs=1e-3 * posterior["w"].sd)


def test_a_mixture_whose_labels_are_ordered(judge):
    (low, _), (high, _) = (cluster(judge, y, 9) for y in CLUSTERS)
    truths = {"m1": low["m"], "s1": low["s"], "m2": high["m"], "s2": high["s"]}
    posterior = fit(
        MIXTURE + "m2 ~ Normal(9, 10); observe m1 < m2", {"y": np.concatenate(CLUSTERS)}
    )
    truths["w"] = judge.figures(stats.beta(42, 27))
    judge.right_and_honest(posterior, truths, oracle_error=1e-4)


def test_a_mirror_image_is_found_from_a_single_start(monkeypatch):
    monkeypatch.setattr("gridbayes.inference.importance.modes.STARTS", 1)
    posterior = fit(
        "y ~ Normal(a * b + (a - b)**2, 0.01); a ~ Normal(0, 2); b ~ Normal(0, 2); "
        "z ~ Normal(a - b, 0.01)",
        {"y": [4.0], "z": [0.0]},
    )
    assert posterior.prob("a > 0") == pytest.approx(0.5, abs=1e-3)


def test_labels_that_swap_past_the_budget_are_refused_with_their_order(monkeypatch):
    monkeypatch.setattr("gridbayes.inference.importance.sampling.MAX_POINTS", 2**12)
    x = np.linspace(0, 5, 12)
    with pytest.raises(gb.FitError, match="observe k1 < k2"):
        fit(
            "y ~ Normal(exp(-k1 * x) + exp(-k2 * x), s); s ~ HalfCauchy(1); "
            "k1 ~ LogNormal(0, 2); k2 ~ LogNormal(0, 2)",
            {"x": x, "y": np.exp(-x / 5) + np.exp(-2 * x) + np.sin(9 * x) / 8},
        )


@pytest.mark.parametrize("width", [9.0, 9.5, 10.0])
def test_a_prior_in_conflict_does_not_hide_the_mode_that_fits_the_rows(width):
    """A wide `s` can absorb the misfit. Given `s`, the rows are jointly Normal."""
    x, noise = np.random.default_rng(2).normal(size=(2, 29))
    y, log_s = 130 + 100 * x + noise, np.linspace(-2, 8, 4001)
    spreads, axes = np.linalg.eigh(width**2 * (1 + np.outer(x, x)))
    sds = np.sqrt(spreads.clip(0) + np.exp(2 * log_s)[:, None])
    prior = stats.halfcauchy.logpdf(np.exp(log_s), scale=5) + log_s
    p = softmax(stats.norm.logpdf(y @ axes, 0, sds).sum(axis=1) + prior)
    priors = f"a ~ Normal(0, {width}); b ~ Normal(0, {width}); s ~ HalfCauchy(5)"
    s = fit(f"y ~ Normal(a + b * x, s); {priors}", {"x": x, "y": y})["s"]
    assert s.mean == pytest.approx(p @ np.exp(log_s), abs=1e-3 * s.sd)


@pytest.mark.parametrize(
    ("line", "rows", "centre", "searched"),
    [
        ("Normal(a + b * x, s)", 100, 0, False),
        ("Normal(a + b * x, s)", 8, 0, True),  # few rows leave power-law tails
        ("Normal(a + b * x, s)", 100, 45, True),  # the prior is surprised
        ("Normal(a + b**3 * x, s)", 100, 0, True),
        ("Normal(a + b * x + s * x**2, s)", 100, 0, True),
        ("StudentT(4, a + b * x, s)", 100, 0, True),
    ],
)
def test_only_a_likelihood_with_one_peak_that_outweighs_the_prior_is_spared_the_search(
    monkeypatch, line, rows, centre, searched
):
    scans, scan = [], modes.scan
    monkeypatch.setattr(modes, "scan", lambda *args: scans.append(1) or scan(*args))
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    priors = "a ~ Normal(0, 10); b ~ Normal(0, 10); s ~ HalfNormal(3)"
    fit(f"y ~ {line}; {priors}", {"x": x, "y": centre + x + noise})
    assert bool(scans) == searched
