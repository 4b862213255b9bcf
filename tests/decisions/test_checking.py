"""The predictive check, prior sensitivity and model comparison."""

import numpy as np
import pytest
from scipy import special, stats

import gridbayes as gb
from gridbayes.analysis.checks import sensitivity as other_priors

NORMAL = "y ~ Normal(m, s)\nm ~ Flat()\ns ~ HalfFlat()"
LINE = "y ~ Normal(a + b * x, s)\na ~ Normal(0, 10)\nb ~ Normal(0, 10)\ns ~ HalfNormal(10)"


def flagged(model, data):
    return [surprise.row for surprise in gb.fit(model, data).check().surprises]


def noise(n):
    return np.random.default_rng(n).normal(size=n)


@pytest.mark.parametrize("n", [7, 12, 100, 5000])
def test_one_gross_outlier_is_found(n):
    y = noise(n)
    y[3] = 40
    assert flagged(NORMAL, {"y": y}) == [4]


def test_an_outlier_is_judged_by_the_other_rows():
    y = np.r_[noise(11), 6.5]
    (surprise,) = gb.fit(NORMAL, {"y": y}).check().surprises
    others = stats.t(9, y[:11].mean(), y[:11].std() * np.sqrt(12 / 9))
    assert (surprise.low, surprise.high) == pytest.approx(others.interval(0.9), abs=5e-3)
    assert surprise.p == pytest.approx(2 * others.sf(6.5), rel=0.3)


def test_a_gross_outlier_does_not_hide_a_lesser_one():
    y = noise(30)
    y[[5, 20]] = 1000, -8
    assert sorted(flagged(NORMAL, {"y": y})) == [6, 21]


def test_an_outlier_that_drags_a_line():
    x = np.r_[np.linspace(0, 1, 11), 2]
    assert flagged(LINE, {"x": x, "y": np.r_[x[:11] + 0.1 * noise(11), -3]}) == [12]


def test_outliers_in_counts_groups_and_censored_times():
    counts = {"y": [3, 1, 4, 2, 30, 2, 3, 5], "g": list("abababab")}
    assert flagged("y ~ Poisson(r[g])\nr[g] ~ Gamma(1, 0.1)", counts) == [5]
    times = {"t": [*np.linspace(0.1, 2, 19), 90], "c": [1, 0] * 9 + [0, 1]}
    assert flagged("t ~ Exponential(r) censored(c)\nr ~ Gamma(1, 1)", times) == [20]


def test_a_true_model_is_seldom_flagged():
    samples = np.random.default_rng(0).normal(size=(60, 12))
    assert sum(bool(flagged(NORMAL, {"y": y})) for y in samples) <= 7  # 3 are expected


def test_coverage_tells_a_wrong_spread():
    y = np.random.default_rng(0).poisson(3, 3000)
    check = gb.fit("y ~ Poisson(r)\nr ~ Gamma(1, 0.1)", {"y": y}).check()
    assert check.coverage == pytest.approx(0.9, abs=0.02)
    assert check.calibration == pytest.approx([0.1] * 10, abs=0.02)
    assert "too wide" in gb.fit("y ~ Normal(m, 9)\nm ~ Flat()", {"y": y}).check().sentence
    assert "too narrow" in gb.fit("y ~ Normal(m, 1)\nm ~ Flat()", {"y": y}).check().sentence


def test_rows_that_each_fit_a_parameter_do_not_make_the_spread_too_wide():
    rng = np.random.default_rng(0)
    data = {"g": range(150), "k": rng.binomial(200, rng.beta(2, 10, 150))}
    assert "too" not in gb.fit("k ~ Binomial(200, p[g])\np[g] ~ Beta(2, 10)", data).check().sentence


def kinds(model, data):
    return [(pattern.kind, pattern.column) for pattern in gb.fit(model, data).check().patterns]


def test_a_fit_that_is_off_centre_is_seen():
    assert kinds("y ~ Normal(0, s)\ns ~ HalfNormal(5)", {"y": noise(80) + 0.7}) == [("above", None)]
    y = np.random.default_rng(0).poisson(2, 80)
    assert kinds("y ~ Poisson(3 + r)\nr ~ Gamma(1, 1)", {"y": y}) == [("below", None)]


def test_a_trend_names_its_predictor():
    x, z, e = np.random.default_rng(0).normal(size=(3, 60))
    model = LINE.replace("b * x", "b * x + c * z") + "\nc ~ Normal(0, 10)"
    assert kinds(model, {"x": x, "z": z, "y": x + z**2 + e}) == [("trend", "z")]
    x = np.random.default_rng(0).normal(size=400)
    model = "y ~ Bernoulli(logistic(a + b * x))\na ~ Normal(0, 3)\nb ~ Normal(0, 3)"
    assert kinds(model, {"x": x, "y": noise(400) < x**2 - 1}) == [("trend", "x")]


def test_runs_are_seen_in_the_order_of_the_rows():
    y = np.convolve(noise(83), np.ones(4), "valid")
    assert kinds(NORMAL, {"y": y}) == [("runs", None)]
    assert "runs" in gb.fit(NORMAL, {"y": y}).check().sentence
    assert not kinds(NORMAL, {"y": np.random.default_rng(0).permutation(y)})


@pytest.mark.parametrize("family", ["Normal(a + b * x, 1)", "Poisson(exp(a + b * x))"])
def test_a_true_model_seldom_shows_a_pattern(family):
    rng, model = np.random.default_rng(0), f"y ~ {family}\na ~ Normal(0, 3)\nb ~ Normal(0, 3)"
    samples = (
        (x, rng.normal(x) if "Normal" in family else rng.poisson(np.exp(x)))
        for x in rng.normal(size=(60, 30))
    )
    assert sum(bool(kinds(model, {"x": x, "y": y})) for x, y in samples) <= 3  # under 1 is expected


def test_the_check_counts_whole_rows():
    check = gb.fit("y = [2, 3, 4]\ny ~ Poisson(r)\nr ~ Gamma(1, 0.1)").check()
    assert "3 of 3 rows" in check.sentence


def test_a_check_needs_data():
    with pytest.raises(gb.DataError, match="no data"):
        gb.prior("y ~ Normal(m, 1)\nm ~ Normal(0, 1)").check()


@pytest.mark.parametrize(
    ("prior", "weaker", "stronger"),
    [
        ("Beta(8, 12)", "Beta(2, 3)", "Beta(32, 48)"),
        ("Uniform(0, 1)", "Beta(0.5, 0.5)", "Beta(4, 4)"),
        ("Uniform(0.1, 0.9)", "Uniform(0.05, 1)", "Uniform(0.3, 0.7)"),
    ],
)
def test_sensitivity_equals_refitting(prior, weaker, stronger):
    def fit(prior):
        return gb.fit(f"y = 8\ny ~ Binomial(9, p)\np ~ {prior}")

    p, variations = fit(prior)["p"], fit(prior).sensitivity().variations
    width = min(p.sd, np.ptp(p.interval(0.9)) / 3.29)
    assert [v.tried for v in variations] == [weaker, stronger]
    for variation in variations:
        shift = (fit(variation.tried)["p"].median - p.median) / width
        assert variation.shifts["p"] == pytest.approx(shift, abs=0.01)


def test_a_flip_is_reported_and_a_tie_is_not():
    model = "y = 2\ny ~ Normal(m, 1)\nm ~ Normal(0, 1)\naction stay: 0\naction go: "
    found = gb.fit(model + "m - 0.8").sensitivity()
    assert [v.best for v in found.variations] == ["go", "stay"]
    assert found.flips
    assert "stronger prior for `m`, the best action becomes stay" in found.sentence
    assert not gb.fit(model + "z\nz ~ Normal(0, 1)").sensitivity().flips


def test_reweighting_equals_refitting(monkeypatch):
    x = noise(300)
    model = LINE.replace("b ~ Normal(0, 10)", "b ~ Normal(0, 1.5)")
    post = gb.fit(model, {"x": x, "y": 2 * x + x[::-1]})
    actions = f"\naction go: b - {post['b'].mean - 1e-3}\naction stay: 0"
    post = gb.fit(model + actions, {"x": x, "y": 2 * x + x[::-1]})
    refits = post.sensitivity()
    monkeypatch.setattr(other_priors, "is_cheap", lambda _: False)
    monkeypatch.setattr(other_priors, "solve", None)
    assert refits.flips
    for quick, slow in zip(post.sensitivity().variations, refits.variations, strict=True):
        assert quick.shifts == pytest.approx(slow.shifts, abs=0.006)
        assert quick.best == slow.best


def test_the_verdict_is_on_the_stated_prior_and_not_on_a_stronger_one():
    rows = {"g": ["A", "B"], "k": [100, 120]}
    found = gb.fit("k ~ Binomial(1000, p[g])\np[g] ~ Beta(1, 1)", rows).sensitivity()
    shift = (stats.beta(101, 901).median() - stats.beta(100.5, 900.5).median()) / 0.0095
    assert not found.matters
    assert (
        found.sentence.startswith("The data set the answer") and f"{shift:.2f} sd" in found.sentence
    )


def test_a_prior_that_sets_only_the_width_matters():
    found = gb.fit("y = 0\ny ~ Normal(m, 10)\nm ~ Normal(0, 1)").sensitivity()
    assert found.matters and f"by {np.sqrt(1.01 / 0.26) - 1:.0%}" in found.sentence


def test_no_prior_is_varied_past_what_the_model_allows():
    found = gb.fit(*gb.example("word_pool")).sensitivity()
    assert [v.change for v in found.variations] == ["stronger"]
    model = "k = 9\nk ~ Hypergeometric(400, known, 10)\nknown ~ DiscreteUniform(0, 300)"
    weaker = gb.fit(model).sensitivity().variations[0]
    assert not weaker.refused and weaker.tried == "DiscreteUniform(0, 399)"  # one was wrong


def test_without_data_there_is_no_verdict():
    found = gb.fit("x ~ Normal(1, 1)\naction a: x\naction b: 0").sensitivity()
    assert not found.variations and not found.matters and "no data" in found.sentence


def test_flat_priors_cannot_be_varied():
    found = gb.fit(NORMAL, {"y": noise(9)}).sensitivity()
    assert not found.variations
    assert "No prior could be made weaker" in str(found)


def test_a_variation_that_rules_out_the_data_has_no_answer():
    weaker, stronger = (
        gb.fit("y = 8\ny ~ Uniform(0, top)\ntop ~ Uniform(0, 10)").sensitivity().variations
    )
    assert weaker.shifts["top"] > 1
    assert "can produce" in stronger.refused


def test_comparison_against_closed_form_evidence():
    priors = {"flat": (1, 1), "fair": (50, 50)}
    fits = {k: gb.fit(f"y = 15\ny ~ Binomial(20, p)\np ~ Beta{ab}") for k, ab in priors.items()}
    flat, fair = (stats.betabinom.pmf(15, 20, *ab) for ab in priors.values())
    compared = gb.compare(fits)
    assert compared.best == "flat"
    assert compared.bayes_factor("flat", "fair") == pytest.approx(flat / fair, rel=2e-3)
    assert compared.probabilities["flat"] == pytest.approx(flat / (flat + fair), abs=1e-3)
    doubted = gb.compare(fits, prior={"flat": 0.1, "fair": 0.9}).probabilities["flat"]
    assert doubted == pytest.approx(flat / (flat + 9 * fair), abs=1e-3)


def test_comparison_of_regressions():
    x = noise(20)
    data = {"x": x, "y": 0.5 * x + x[::-1]}
    level = gb.fit("y ~ Normal(a, 1)\na ~ Normal(0, 1)", data)
    line = gb.fit("y ~ Normal(a + b * x, 1)\na ~ Normal(0, 1)\nb ~ Normal(0, 1)", data)
    covariances = np.eye(20) + 1, np.eye(20) + 1 + np.outer(x, x)
    evidence = [stats.multivariate_normal.logpdf(data["y"], cov=c) for c in covariances]
    probabilities = list(gb.compare([level, line]).probabilities.values())
    assert probabilities == pytest.approx(special.softmax(evidence), abs=1e-3)


def test_comparisons_that_mean_nothing_are_refused():
    model, data = "y ~ Normal(m, 1)\nm ~ Normal(0, 1)", {"y": [1, 2, 4, 3]}
    post = gb.fit(model, data)
    for other, message in [
        (gb.fit(NORMAL, data), "improper"),
        (gb.fit(model, {"y": [1, 2, 4]}), "different data"),
        (gb.fit("y ~ Poisson(r)\nr ~ Gamma(1, 1)", data), "counts"),
        (post.prior(), "no data"),
        ("a model", "two or more"),
    ]:
        with pytest.raises(gb.Error, match=message):
            gb.compare([post, other])
    for prior in ({"model 1": 1}, {"model 1": -1, "model 2": 2}, {"a": 1, "b": 1}):
        with pytest.raises(gb.Error):
            gb.compare([post, post], prior)
