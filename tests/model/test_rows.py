"""Which rows a fit uses: filters, missing values, updates, histories and priors."""

import numpy as np
import pytest

import gridbayes as gb

LINE = "y ~ Normal(a + b * (x - mean(x)), 1); a ~ Normal(0, 5); b ~ Normal(0, 5)"
RATES = "y ~ Binomial(n, p[g]); p[g] ~ Beta(1, 1)"
GLOBE = "water = 6; water ~ Binomial(n, p); n = 9; p ~ Beta(1, 1)"
ROWS = {"y": [1, 2, 0, 3, 4], "n": [3, 4, 5, 5, 6], "g": list("ABABC"), "x": [1, 2, -3, 0.5, 7]}


def rows(*which):
    return {name: [values[i] for i in which] for name, values in ROWS.items()}


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("x > 0", (0, 1, 3, 4)),
        ("X > mean(X)", (1, 4)),
        ('g != "a" and not n == 5', (1, 4)),
        ("0 < x < 3 or 'C' == g", (0, 1, 3, 4)),
        ("True", range(5)),
    ],
)
def test_where(fit, same, where, kept):
    same(fit(LINE, ROWS, where=where), fit(LINE, rows(*kept)))


@pytest.mark.parametrize(
    ("where", "says"),
    [
        ("xx > 0", "Did you mean `x`"),
        ("g == A", "in quotes"),
        ("a > 0", "no column `a`"),
        ('g != "Z"', "never has this label"),
        ("1 != g", "never has this label"),
        ("x", "neither true nor false"),
        ("log(x) > 0", "row 3"),
        ("x = 1", "`==`"),
        ("x > 99", "Loosen"),
        (3, "as text"),
    ],
)
def test_bad_filters(fit, where, says):
    with pytest.raises(gb.Error, match=says):
        fit(LINE, ROWS, where=where)


def test_a_filter_needs_data(fit):
    with pytest.raises(gb.DataError, match="needs data"):
        fit(GLOBE, where="x > 0")


def test_rows_that_are_filtered_out_never_matter(fit):
    model = 'y ~ Poisson(r * (1 + (g == "A"))); r ~ Gamma(1, 1)'
    data = {"y": [-1, None, 4], "g": ["A", None, "B"], "age": [1, 2, 30]}
    assert fit(model, data, where="age >= 18")["r"].mean == pytest.approx(2.5, abs=1e-3)


def test_drop_missing_drops_only_for_used_columns(fit, same):
    data = ROWS | {"y": [1, None, 0, 3, 4], "g": ["A", "B", "NA", "B", "C"], "x": [None] * 5}
    post = fit(RATES, data, drop_missing=True)
    same(post, fit(RATES, rows(0, 3, 4)))
    assert post.warnings == ["Left out 2 rows with missing values."]
    assert post.update(data).warnings == ["Left out 4 rows with missing values."]
    with pytest.raises(gb.DataError, match="no missing values"):
        fit(LINE, data, drop_missing=True)


@pytest.mark.parametrize(
    "model",
    [
        LINE,
        RATES,
        "Y ~ Binomial(N, p[G]); p[A] ~ Beta(1, 2); p[B] ~ Beta(2, 1); p[C] ~ Beta(1, 1)",
        "z = log(n); z ~ Normal(m, 1) censored(x > 1); m ~ Normal(mean(y), 1)",
    ],
)
@pytest.mark.parametrize("inline", [False, True])
def test_update_equals_fitting_at_once(fit, same, model, inline):
    if inline:
        model = model.replace("Y", "y").replace("N,", "n,").replace("G", "g")
        first = fit("; ".join([model, *(f"{k} = {v}" for k, v in rows(0, 1).items())]))
    else:
        first = fit(model, rows(0, 1))
    same(first.update(rows(2)).update(rows(3, 4)), fit(model, ROWS))
    assert first.rows == 2


def test_update_takes_any_data_and_keeps_the_filter(fit, same, tmp_path):
    (tmp_path / "more.csv").write_text("X;G;Y;extra\n0,5;B;3;?\n7;C;4;?\n")
    first = fit(LINE, rows(0, 1, 2), where='g != "A"')
    same(first.update(tmp_path / "more.csv"), fit(LINE, rows(1, 3, 4)))
    same(first.update([{"x": 7, "y": 4, "g": "C"}]), fit(LINE, rows(1, 4)))
    same(first.update(rows(0)), first)
    same(first.update(rows()), first)


def test_the_first_grid_is_no_limit_on_an_update(fit):
    heads = fit("y ~ Bernoulli(p); p ~ Beta(1, 1)", {"y": [1] * 2000})
    assert heads.update({"y": [0] * 2000})["p"].mean == pytest.approx(0.5, abs=1e-5)


def test_updating_data_that_stand_in_the_model(fit):
    post = fit(GLOBE)
    for more, mean in [({"water": 1}, 8 / 20), ({"water": [1, 2], "n": 2}, 11 / 24)]:
        post = post.update(more)
        assert post["p"].mean == pytest.approx(mean, abs=1e-4)
    assert post.update({"water": 0})["p"].mean == pytest.approx(11 / 33, abs=1e-4)
    assert post.prior().update({"water": 0})["p"].mean == pytest.approx(1 / 11, abs=1e-4)


def test_updating_one_of_two_sources(fit):
    post = fit("k = 1; k ~ Binomial(2, p); y ~ Binomial(n, p); p ~ Beta(1, 1)", rows(0))
    assert post.update({"k": 2})["p"].mean == pytest.approx(5 / 9, abs=1e-4)
    assert post.update(rows(1))["p"].mean == pytest.approx(5 / 11, abs=1e-4)
    assert post.update(rows(1) | {"k": 2})["p"].mean == pytest.approx(7 / 13, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "data", "more", "says"),
    [
        (GLOBE, None, {"watr": 1}, "`water`"),
        (GLOBE, None, {"water": 10}, "more than"),
        (LINE, ROWS, {"x": 1}, "`y`"),
        (LINE, ROWS, {"y": 1}, "no column x"),
        (LINE, ROWS, {"y": [None], "x": [1]}, "missing"),
        ("y ~ Binomial(m, p); m = 9; p ~ Beta(1, 1)", ROWS, {"y": 1, "m": 2}, "clashes"),
        ("y = 1 + 1; y ~ Poisson(r); r ~ Gamma(1, 1)", None, {"y": 1}, "list"),
    ],
)
def test_bad_updates(fit, model, data, more, says):
    with pytest.raises(gb.DataError, match=says):
        fit(model, data).update(more)


def test_history_has_the_labels_of_all_rows(fit, same):
    history = fit(RATES, ROWS).history()
    assert len(history) == 5 and [entry.rows for entry in history[-2:]] == [4, 5]
    expected = [[2 / 5, 1 / 2, 1 / 2], [2 / 5, 1 / 2, 1 / 2], [2 / 10, 1 / 2, 1 / 2]]
    found = [[q.mean for q in entry.parameters.values()] for entry in history[:3]]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    same(history[1].update(rows(4)), fit(RATES, rows(0, 1, 4)))


def test_history_has_the_means_of_all_rows(fit, same):
    centred = LINE.replace("mean(x)", str(np.mean(ROWS["x"])))
    same(fit(LINE, ROWS).history()[1], fit(centred, rows(0, 1)))


def test_an_improper_entry_raises_only_when_it_is_read(fit):
    history = fit("y ~ Bernoulli(logistic(a)); a ~ Flat()", {"y": [1, 1, 0]}).history()
    assert history[2].rows == 3
    with pytest.raises(gb.ImproperError):
        history[1]


def test_the_prior(fit, same):
    model = f"{RATES}; lift = p[B] - p[A]".replace("; ", "\n")
    for data in (ROWS, {"g": ["A", "B"], "n": 4}):
        prior = gb.prior(model, data)
        assert (prior.rows, prior["lift"].sd) == (0, pytest.approx(6**-0.5, abs=5e-4))
        assert prior.predict({"g": ["A"], "n": [4]})[0].mean == pytest.approx(2, abs=2e-3)
        same(prior.update(ROWS), fit(model, ROWS))


def test_a_prior_needs_no_outcome_and_no_censoring(fit, same):
    model = "y ~ Exponential(r) censored(c)\nr ~ Gamma(3, 1)"
    assert list(gb.prior(model).parameters) == ["r"]
    assert gb.prior(GLOBE.replace("; ", "\n"))["p"].mean == pytest.approx(0.5, abs=1e-4)
    plain = "y ~ Poisson(r); r ~ Gamma(3, 1)"
    same(fit(plain).update(ROWS), fit(plain, ROWS))


def test_an_update_refuses_a_filter_that_new_rows_would_move():
    posterior = gb.fit("y ~ Normal(m, 1)\nm ~ Normal(0, 9)", {"y": [1, 2, 6]}, where="y < mean(y)")
    with pytest.raises(gb.ModelError, match="all the rows at once"):
        posterior.update({"y": [50, 60]})
