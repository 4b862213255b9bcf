"""Warnings of a prior that is far from the data, and of a fit that runs to one side."""

import re

import numpy as np
import pytest

import gridbayes as gb

rng = np.random.default_rng(0)
YEAR = rng.integers(2000, 2025, 40)
PRICE = 300_000 + 2500 * (YEAR - 2012) + rng.normal(0, 10_000, 40)
LINE = "y ~ Normal(a + b * (x - {centre}), s)\na ~ {a}\nb ~ {b}\ns ~ {s}"
WEAK = {"centre": 2012, "a": "Normal(0, 1e7)", "b": "Normal(0, 1e5)", "s": "HalfNormal(1e6)"}


def blamed(post):
    return [m[1] for w in post.warnings if (m := re.match("The prior for `(.+?)`.* is far", w))]


def mended(model, post):
    """The model, with the priors that the warnings suggest."""
    for line in re.findall(r"try `(.+?)`", " ".join(post.warnings)):
        model = re.sub(rf"(?m)^{re.escape(line.split(' ~')[0])} ~.*", line, model)
    return model


@pytest.mark.parametrize(
    ("priors", "names"),
    [
        ({"a": "Normal(0, 10)"}, ["a"]),
        ({"b": "Normal(0, 10)"}, ["b"]),
        ({"b": "Normal(0, 10)", "centre": 0}, ["b"]),
        ({"s": "Exponential(1)"}, ["s"]),
        ({"a": "Normal(0, 10)", "b": "Normal(0, 10)", "s": "HalfNormal(10)"}, ["a", "b", "s"]),
    ],
)
def test_a_prior_far_from_the_data_is_named_first_and_its_remedy_works(priors, names):
    model, data = LINE.format(**WEAK | priors), {"x": YEAR, "y": PRICE}
    post = gb.fit(model, data)
    assert blamed(post) == names
    assert str(post).startswith(f"Warning: The prior for `{names[0]}`")
    assert post.sensitivity().matters
    better = gb.fit(mended(model, post), data)
    assert not better.warnings
    assert better["b"].mean == pytest.approx(np.polyfit(YEAR, PRICE, 1)[0], rel=0.02)


@pytest.mark.parametrize(
    ("model", "y", "name"),
    [
        ("y ~ Normal(a, s)\na ~ Normal(0, 10)\ns ~ HalfFlat()", PRICE[:5], "a"),
        ("y ~ Normal(a, s)\na ~ Normal(0, 10)\ns ~ HalfFlat()", PRICE.repeat(100), "a"),
        ("y ~ LogNormal(a, s)\na ~ Normal(0, 1)\ns ~ HalfNormal(20)", PRICE[:8], "a"),
        ("y ~ Normal(a, 1)\na ~ Normal(0, 1)", [25], "a"),
        ("y ~ Poisson(r)\nr ~ Gamma(2, 1)", [480, 520, 505], "r"),
        ("y ~ Binomial(100, p)\np ~ Beta(2, 200)", [60], "p"),
    ],
)
def test_conflicts_in_other_families_and_sizes(model, y, name):
    assert blamed(gb.fit(model, {"y": y})) == [name]


def test_a_group_gets_one_warning():
    model = "y ~ Normal(m[g], s)\nm[g] ~ Normal(0, 10)\ns ~ HalfNormal(1e6)"
    assert len(blamed(gb.fit(model, {"y": PRICE, "g": list("abcd") * 10}))) == 1


def test_a_fit_that_runs_to_one_side_has_a_remedy():
    model = "y ~ Normal(a, s)\na ~ Uniform(0, 100)\ns ~ HalfNormal(1e6)"
    (warning,) = gb.fit(model, {"y": PRICE}).warnings
    assert "all the rows of `y` lie above" in warning and "Check that the priors" in warning


@pytest.mark.parametrize(
    ("model", "y"),
    [
        ("y ~ Bernoulli(p)\np ~ Beta(1, 1)", [0] * 99 + [1]),
        ("y ~ Bernoulli(p)\np ~ Beta(1, 1)", [1] * 100),
        ("y ~ Poisson(r)\nr ~ Gamma(1, 1)", [0] * 50),
        ("y ~ Normal(t**2, 1)\nt ~ Normal(0, 10)", 25 + rng.normal(size=30)),
        ("y ~ Normal(m, s)\nm ~ Normal(0, 9)\ns ~ HalfNormal(9)", rng.exponential(size=5000)),
        ("y ~ Normal(m, 1)\nm ~ Normal(0, 1)", 5 + rng.normal(size=10_000)),  # the data prevail
        (
            "y ~ Normal(m, 1)\nm ~ Normal(0, 1)",
            6 + np.linspace(-1.6, 1.6, 16),
        ),  # a firm prior that shrinks by 1.4 sd
    ],
)
def test_a_sound_fit_has_no_such_warning(model, y):
    assert not [w for w in gb.fit(model, {"y": y}).warnings if "far" in w or "one side" in w]


def test_a_curved_ridge_is_not_fitted_again(monkeypatch):
    post = gb.fit(
        "y ~ Normal(a * b, 1)\na ~ LogNormal(0, 1)\nb ~ Normal(0, 5)",
        {"y": 4 + rng.normal(size=400)},
    )
    monkeypatch.setattr("gridbayes.analysis.checks.conflict.solve", None)
    assert not post.warnings


def test_a_few_separated_rows_are_not_fitted_again(monkeypatch):
    model = "y ~ Bernoulli(logistic(a + b * x))\na ~ Normal(0, 1.5)\nb ~ Normal(0, 1)"
    post = gb.fit(model, {"x": [-1.2, -1, -0.9, 0.9, 1, 1.1], "y": [0, 0, 0, 1, 1, 1]})
    monkeypatch.setattr("gridbayes.analysis.checks.conflict.solve", None)
    assert not post.warnings


def test_data_drawn_from_the_prior_raise_no_alarm():
    model = LINE.format(centre=0, a="Normal(0, 1)", b="Normal(0, 0.2)", s="LogNormal(0, 0.5)")
    rng = np.random.default_rng(1)
    for n in [3, 6, 12, 40] * 15:
        x, (a, b, s) = rng.normal(size=n), rng.normal(0, [1, 0.2, 0.5])
        assert not gb.fit(model, {"x": x, "y": rng.normal(a + b * x, np.exp(s))}).warnings


def test_a_distant_prior_that_moves_the_answer_a_little_is_named():
    model = "y ~ Normal(m, 1)\nm ~ Normal(0, 1)"  # the mean is pulled 1.5 sd toward 0
    assert blamed(gb.fit(model, {"y": 15 + rng.normal(size=100)})) == ["m"]
    assert blamed(gb.fit("y ~ Exponential(r)\nr ~ Gamma(20, 2)", {"y": PRICE})) == ["r"]


def test_a_few_effects_that_absorb_a_wrong_prior_are_noticed():
    priors = "m ~ Normal(0, 10)\nt ~ HalfNormal(1e6)\ns ~ HalfNormal(1e6)"
    model = f"y ~ Normal(a[g], s)\na[g] ~ Normal(m, t)\n{priors}"
    post = gb.fit(model, {"y": PRICE, "g": list("abcde") * 8})
    assert blamed(post) == ["m"] and len(post.warnings) == 1


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ("y ~ Normal(theta, 1)\ntheta ~ Normal(mu, tau)", "theta"),
        ("y ~ Normal(mu + tau * z, 1)\nz ~ Normal(0, 1)", "z"),
        ("y ~ Normal(mu + z * y0, tau)\nz ~ Normal(0, 1)", None),
        ("y ~ Normal(mu + tau * z * y0, 1)\nz ~ Normal(0, 1)", None),
    ],
)
def test_one_value_shared_by_all_rows(lines, name):
    model = f"{lines}\nmu ~ Normal(0, 5)\ntau ~ HalfNormal(2)"
    warnings = gb.fit(model, {"y": rng.normal(size=12), "y0": rng.normal(size=12)}).warnings
    assert re.findall(r"write `(\w+)\[row\]`", " ".join(warnings)) == [name] * bool(name)
