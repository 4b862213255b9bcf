"""What model text means, however it is typed."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb

GLOBE = "water = 6\nwater ~ Binomial(9, p)\np ~ Uniform(0, 1) grid(201)\n"
RATES = "y ~ Binomial(n, p[g]); p[g] ~ Beta(1, 1)"
ROWS = {"y": [1, 2, 0, 3], "n": [3, 4, 5, 5], "g": list("ABAB"), "h": list("uuvv")}


def means(post):
    return {name: post[name].mean for name in post}


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + x * 3 - 8 / x", 3),
        ("-x**2 + 2**-1 + x**3**0", -1.5),
        ("+x - -1_000 + 1e-1 + .5", 1002.6),
        ("exp(log(x)) + sqrt(8 * x) + abs(-x)", 8),
        ("logit(logistic(x)) + logistic(0)", 2.5),
        ("min(x, 3, 1) + max(x, 5)", 6),
        ("where(x > 1, 10, 20) + where(x - 2, 1, 2)", 12),
        ("(x >= 2) + (x > 2) + (x <= 2) + (x < 2) + (x == 2) + (x != 2)", 3),
        ("(1 < x < 3) + (1 < x < 2)", 1),
        ("(x and 5) + (0 or x) + (not x) + (x > 5 or x > 1 and x < 3)", 3),
        ("0.05 * x + 0.2 == 0.3", 1),
        ("True + False + min(x, inf)", 3),
        ("3 × x − 1", 5),
    ],
)
def test_expressions(fit, expression, value):
    post = fit(f"x ~ DiscreteUniform(2, 2); y = {expression}")
    assert post["y"].mean == pytest.approx(value) == post[expression].mean


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(reversed(GLOBE.splitlines())),
        GLOBE.replace("\n", "\r\n"),
        GLOBE.replace("\n", "\r"),
        "\ufeff" + GLOBE,
        GLOBE.replace(" ", "\t"),
        GLOBE.replace(" ", "\xa0").replace("~", "∼"),
        GLOBE.replace(" ", ""),
        "# It's a globe ~ = (\n\n" + GLOBE.replace("\n", "  # don't \"worry\n   "),
        GLOBE.replace("(9, p)", "(p=p, n=9)").replace("(0, 1)", "(0, high = 1,)"),
        GLOBE.replace("6", "[6]"),
        GLOBE.replace("6", "2 * 3"),
        GLOBE.replace("9", "n") + "n = 9",
        GLOBE.replace("Uniform(0, 1) grid(201)", "Beta(1, 1) grid(n=201) truncated(0, 1)"),
        *(GLOBE.replace("water", w) for w in ("lambda", "action", "पानी", "θ₁", "`wet # (~) %`")),
    ],
)
def test_the_same_model_typed_differently(text, same):
    same(gb.fit(text), gb.fit(GLOBE))


def test_a_stated_grid_is_exact_for_its_candidates():
    p = gb.fit(GLOBE)["p"]
    assert (p.mode, p.estimate("absolute").value) == (0.665, 0.645)
    assert p.estimate("absolute").expected_loss == pytest.approx(0.11265, abs=5e-6)
    x = np.linspace(-1, 3, 5)
    post = gb.fit("x ~ Normal(0, 1) truncated(-1, 3) grid(5)")
    assert post["x"].mean == pytest.approx(np.average(x, weights=stats.norm.pdf(x)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["globe.bayes", "a~b.bayes", "PROGRA~1/globe", "globe.bayes~"])
def test_a_path_is_not_mistaken_for_text(tmp_path, same, encoding, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"# A café's globe\n{GLOBE}", encoding=encoding)
    same(gb.fit(str(path)), gb.fit(GLOBE))


def test_text_is_not_mistaken_for_a_path():
    for text in ("p~Beta(1,1)", 'p["a/b"] ~ Beta(1, 1)', "p ~ Beta(1, 1)  # from ~/a.bayes"):
        assert gb.fit(text).model == text


def test_paths_may_start_from_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "m.bayes").write_text("y ~ Bernoulli(p)\np ~ Beta(1, 1)")
    (tmp_path / "d.csv").write_text("y\n1\n")
    assert gb.fit("~/m.bayes", "~/d.csv").origin.files == (tmp_path / "m.bayes", tmp_path / "d.csv")


@pytest.mark.parametrize(
    ("label", "written"),
    [
        (1, "1"),
        (1.0, "1"),
        (-2, '"-2"'),
        (1.5, '"1.5"'),
        ("007", '"007"'),
        ("12345678901234567891", "12345678901234567891"),
        ("new page", '"new page"'),
        ('say "hi" \\ #1', r'"say \"hi\" \\ #1"'),
        ("“q” − r", '"“q” − r"'),
        ("東京", "東京"),
        ("दिल्ली", "दिल्ली"),
        ("class", "class"),
        ("and", '"and"'),
        ("inf", "inf"),
        ("y", "y"),
        ("N", "N"),
    ],
)
def test_any_label_can_be_named(fit, label, written):
    post = fit(f"{RATES}; twice = 2 * p[{written}]", {"y": [1, 2], "n": [3, 3], "g": [label, 9]})
    assert set(post.parameters) == {f"p[{written}]", "p[9]"}
    assert post["twice"].mean == pytest.approx(0.8, abs=1e-4)


def test_a_label_may_be_quoted_in_any_way(fit):
    post = fit(RATES, ROWS)
    assert {post[f"p[{a}]"].mean for a in ("A", '"A"', "'A'", "“A”", "`A`")} == {post["p[A]"].mean}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (RATES, {"p[A]": 2 / 10, "p[B]": 6 / 11}),
        ("y ~ Binomial(n, p[G]); p[g] ~ Beta(1, 1)", {"p[A]": 2 / 10, "p[B]": 6 / 11}),
        (
            "y ~ Binomial(n, p[g]); p[A] ~ Beta(2, 2); p[B] ~ Beta(1, 5)",
            {"p[A]": 3 / 12, "p[B]": 6 / 15},
        ),
        (
            f"{RATES}; p[C] ~ Beta(1, 3); miss[G] = 1 - p[g]; by_row = n * p[g]",
            {"p[A]": 0.2, "p[B]": 6 / 11, "p[C]": 0.25, "miss[A]": 0.8, "miss[B]": 5 / 11},
        ),
        (
            'y ~ Binomial(n, where(g == "a", a, b)); a ~ Beta(1, 1); b ~ Beta(1, 1)',
            {"a": 2 / 10, "b": 6 / 11},
        ),
    ],
)
def test_groups(fit, model, expected):
    post = fit(model, ROWS | {"a": [None] * 4} if "p[" in model else ROWS, drop_missing=True)
    assert means(post) == pytest.approx(expected, abs=1e-4)


def test_two_index_columns(fit):
    post = fit("y ~ Normal(a[g] + b[h], 1); a[g] ~ Normal(0, 1); b[h] ~ Normal(0, 1)", ROWS)
    x = np.array([[1, 0, 1, 0], [0, 1, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1]])
    expected = np.linalg.solve(x.T @ x + np.eye(4), x.T @ ROWS["y"])
    assert list(post.parameters) == ["a[A]", "a[B]", "b[u]", "b[v]"]
    assert list(means(post).values()) == pytest.approx(expected, abs=5e-4)


def test_a_groups_prior_may_come_from_its_rows(fit):
    post = fit("y ~ Normal(m[g], 1); m[g] ~ Normal(guess, 1)", ROWS | {"guess": [5, 1, 5, 1]})
    assert means(post) == pytest.approx({"m[A]": 2, "m[B]": 2}, abs=5e-4)


def test_many_groups_are_independent(fit):
    post = fit(RATES, {"y": np.arange(12), "n": 20, "g": np.arange(12)})
    assert list(means(post).values()) == pytest.approx((np.arange(12) + 1) / 22, abs=1e-4)


def test_actions_take_any_words_or_a_group(fit):
    actions = "action don't: 0 # it's free; action 10% off: 1; action \"a: b\": 2"
    decision = fit(f"{RATES}; {actions}; action pick[g]: p[g]", ROWS).decide()
    assert list(decision.actions) == ["don't", "10% off", "a: b", "pick[A]", "pick[B]"]


def test_data_may_stand_in_the_model(fit, same):
    lists = "; ".join(f"{name} = {values}" for name, values in ROWS.items())
    same(fit(f"{RATES}; {lists}"), fit(RATES, ROWS))
    post = fit("y = [True, False, 1]; z = [-1e-1, +3]; y ~ Bernoulli(p); z ~ Normal(m, 1); "
               "p ~ Beta(1, 1); m ~ Flat()")  # fmt: skip
    assert means(post) == pytest.approx({"p": 0.6, "m": 1.45}, abs=2e-4)
    assert "5 rows of the model" in str(post)


def test_several_columns_and_formulas_of_them_may_be_observed(fit):
    model = "y ~ Poisson(r); log_n = log(n); log_n ~ Normal(m, 1); r ~ Gamma(1, 1); m ~ Flat()"
    expected = {"r": 7 / 5, "m": np.log(ROWS["n"]).mean()}
    assert means(fit(model, ROWS)) == pytest.approx(expected, abs=5e-4)


def test_statistics_are_of_the_fitted_data(fit):
    post = fit(
        "y ~ Normal(mean(2 * y) + b * (n - mean(n)), 1); b ~ Normal(0, sd(y)); s = sd(n)", ROWS
    )
    assert post["s"].mean == pytest.approx(np.std(ROWS["n"], ddof=1))
    assert post.predict({"n": [4.25]})[0].mean == pytest.approx(3)


def test_censoring_may_be_a_condition_on_the_outcome(fit):
    post = fit("Y ~ Exponential(r) censored(Y >= 2); r ~ Gamma(1, 1)", ROWS)
    assert post["r"].mean == pytest.approx(3 / 7, abs=2e-4)


def test_a_value_censored_below_the_support_says_nothing(fit):
    post = fit("y ~ Uniform(1, top) censored(c); top ~ Uniform(2, 4)", {"y": [0.5], "c": ["yes"]})
    assert (post["top"].mean, post.log_evidence) == pytest.approx((3, 0), abs=5e-4)


def test_letter_case(fit, same):
    same(fit("Y ~ Binomial(N, p[G]); p[G] ~ Beta(1, 1)", ROWS), fit(RATES, ROWS))
    exact = fit("y ~ Normal(m, 1); m ~ Flat()", {"Y": [100], "y": [1]})
    assert exact["m"].mean == pytest.approx(1, abs=1e-3)
    parameter = fit("y ~ Normal(N, 1); N ~ Normal(m, 1); m ~ Normal(0, 1)", ROWS)
    assert list(parameter.parameters) == ["N", "m"]


def test_a_control_at_dose_zero(fit):
    model = "k ~ Binomial(9, logistic(a + b * log(dose))); a ~ Normal(0, 1); b ~ HalfNormal(1)"
    without = fit(model, {"k": [3, 7], "dose": [1, 2]})
    post = fit(model, {"k": [0, 3, 7], "dose": [0, 1, 2]})
    assert means(post) == pytest.approx(means(without), abs=1e-3)
