"""Output and checks for hierarchies."""

import json
import re

import numpy as np
import pytest
from scipy import special

import gridbayes as gb
from gridbayes.analysis.checks import sensitivity
from gridbayes.cli.fitting import as_json

PRIORS = "\nmu ~ Normal(0, 10)\ntau ~ HalfNormal(2)\nsigma ~ HalfNormal(2)"
CENTRED = "y ~ Normal(a[g], sigma)\na[g] ~ Normal(mu, tau)" + PRIORS
NON_CENTRED = "y ~ Normal(a[g], sigma)\na[g] = mu + tau * z[g]\nz[g] ~ Normal(0, 1)" + PRIORS


def rows(groups, each=4):
    rng = np.random.default_rng(groups)
    g = np.arange(groups).repeat(each)
    return {"g": g, "y": rng.normal(size=groups)[g] + rng.normal(size=len(g))}


@pytest.fixture(scope="module")
def pooled():
    return gb.fit(CENTRED, rows(40))


def test_the_terminal_shows_the_shared_parameters_and_a_digest(pooled):
    printed = str(pooled)
    medians = {name: q.median for name, q in pooled.parameters.items() if "[" in name}
    shown = re.findall(r"(?m)^a\[\d+\]", printed)
    assert len(shown) == 7 and "has 40 members" in printed
    assert (shown[0], shown[-1]) == (min(medians, key=medians.get), max(medians, key=medians.get))
    assert all(f"\n{name} " in printed for name in ("mu", "tau", "sigma"))
    assert pooled.fitted.approximations[0].method in " ".join(printed.split())


def test_the_json_has_every_member(pooled):
    found = json.loads(as_json(pooled.summary().to_dict() | {"odd": {"x": np.inf}}))
    assert found["parameters"] == {name: q.figures() for name, q in pooled.parameters.items()}
    assert found["odd"] == {"x": None}


@pytest.mark.parametrize("model", [CENTRED, NON_CENTRED])
def test_a_raw_estimate_is_the_average_of_the_members_own_rows(model):
    data = rows(12)
    (group,) = (g for g in gb.fit(model, data).groups if g.name == "a")
    averages = data["y"].reshape(12, 4).mean(axis=1)
    some = np.array([7, 0, 11])
    assert group.unpooled(some) == pytest.approx(averages[some], abs=0.01)


def test_raw_intercepts_and_slopes_are_each_members_own_line():
    model = CENTRED.replace("Normal(a[g],", "Normal(a[g] + b[g] * x,") + "\nb[g] ~ Normal(0, tau)"
    data = rows(8) | {"x": np.tile([1.0, 2, 3, 5], 8)}
    data["x"][:4] = 2  # so the first member's rows fix no line
    raw = {g.name: g.unpooled(np.arange(8)) for g in gb.fit(model, data).groups}
    slopes, intercepts = np.polyfit([1, 2, 3, 5], data["y"].reshape(8, 4).T, 1)
    assert raw["a"] == pytest.approx([np.nan, *intercepts[1:]], abs=0.01, nan_ok=True)
    assert raw["b"] == pytest.approx([np.nan, *slopes[1:]], abs=0.01, nan_ok=True)


def test_all_successes_have_no_raw_estimate_on_the_logit_scale():
    k = np.array([10, 3, 5, 7, 0, 6, 4, 8])
    model = "k ~ Binomial(10, logistic(a[g]))\na[g] ~ Normal(mu, 1)\nmu ~ Normal(0, 1)"
    raw = gb.fit(model, {"g": range(8), "k": k}).groups[0].unpooled(np.arange(8))
    expected = np.where(k % 10, special.logit(k / 10), np.nan)
    assert raw == pytest.approx(expected, abs=0.01, nan_ok=True)


def test_the_report_ranks_raw_beside_pooled_and_does_not_grow(pooled, report):
    page, large = report(pooled), report(gb.fit(CENTRED, rows(3000)))
    dots = re.findall(r'class="points prior raw[^"]*" d="([^"]*)"', page.section("estimates"))
    assert dots[-1].count("M") == 40
    assert len(large) < 250_000 and "150 of all 3,000" in large.words("estimates")


def test_the_check_finds_a_planted_outlier_and_no_other(pooled):
    assert not pooled.check().faults
    data = rows(40)
    data["y"][17] += 9
    (surprise,) = gb.fit(CENTRED, data).check().surprises
    assert surprise.row == 18 and surprise.low < surprise.high < surprise.observed


def test_sensitivity_reweights_and_agrees_with_a_refit(pooled, monkeypatch):
    monkeypatch.setattr(sensitivity, "solve", None)
    (stronger,) = (
        v
        for v in pooled.sensitivity().variations
        if v.tried == "HalfNormal(1)" and v.prior == "tau"
    )
    refit = gb.fit(CENTRED.replace("tau ~ HalfNormal(2)", "tau ~ HalfNormal(1)"), rows(40))
    shift = (refit["tau"].median - pooled["tau"].median) / pooled["tau"].sd
    assert shift < -0.05 and stronger.shifts["tau"] == pytest.approx(shift, abs=0.02)


def test_a_prior_that_dominates_is_fitted_again_and_not_reweighted():
    model = CENTRED.replace("mu ~ Normal(0, 10)", "mu ~ Normal(1, 0.02)")
    post, refit = (gb.fit(model.replace("0.02", sd), rows(12)) for sd in ("0.02", "0.04"))
    weaker = post.sensitivity().variations[0]
    assert weaker.stretches["mu"] == pytest.approx(refit["mu"].sd / post["mu"].sd, abs=0.02)


def test_effects_that_absorb_a_wrong_prior_are_noticed():
    data = rows(20)
    data["y"] += 500
    post = gb.fit(CENTRED.replace("tau ~ HalfNormal(2)", "tau ~ HalfNormal(1000)"), data)
    assert post.warnings[0].startswith("The prior for `mu`")
    assert "members of `a` lie above" in post.warnings[1]


def test_a_pooled_model_ranks_its_doubts_and_prices_more_data(tmp_path):
    rng, g = np.random.default_rng(0), np.arange(60) % 15
    model = (
        "y ~ Normal(a[g], 1)\na[g] ~ Normal(mu, 1)\nmu ~ Normal(0, 1)\naction go: mu\naction no: 0"
    )
    path = tmp_path / "report.html"
    gb.fit(model, {"g": g, "y": rng.normal(size=60)}).report(path)
    assert "Resolve <code>mu</code> first" in path.read_text()
    assert "As many data again (60 rows) would be worth" in path.read_text()
