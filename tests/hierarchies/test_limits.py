"""Pooled effects beside an outer parameter that the data, or a fact, put a limit on."""

import numpy as np
import pytest
from scipy import special, stats

import gridbayes as gb
from gridbayes.inference import solver

from .test_posteriors import EXACT, QUADRATURE, by_quadrature

RNG = np.random.default_rng(1)
GROUP = np.tile(np.arange(8), 12)
EFFECT, X = RNG.normal(0, 0.7, 8)[GROUP], RNG.normal(size=(2, 96))
ROWS = {
    "g": GROUP,
    "x": X[0],
    "z": X[1],
    "t": 5 + RNG.lognormal(1 + EFFECT, 0.6),
    "won": 1 * (EFFECT + 0.3 * X[0] + RNG.logistic(size=96) > 0),
    "two": 5 * (RNG.random(96) < 0.4) + EFFECT + RNG.normal(size=96),
}


def fit(model):
    return gb.fit(model.replace("; ", "\n"), ROWS)


@pytest.mark.parametrize("method", [EXACT, QUADRATURE])
def test_a_shifted_family_against_a_multivariate_normal(method, monkeypatch):
    if method == QUADRATURE:
        monkeypatch.setattr(solver, "approximate", by_quadrature)
    post = fit(
        "t ~ LogNormal(1 + a[g], 0.6) shifted(onset); onset ~ Uniform(0, 10); "
        "a[g] ~ Normal(0, tau); tau ~ HalfNormal(1)"
    )
    onset, tau = np.linspace(0, ROWS["t"].min(), 400)[:-1], np.arange(0.05, 4, 0.1)
    logs, together = np.log(ROWS["t"] - onset[:, None]), GROUP[:, None] == GROUP
    normals = (stats.multivariate_normal(cov=0.36 * np.eye(96) + x**2 * together) for x in tau)
    joint = np.array([normal.logpdf(logs - 1) for normal in normals]) - logs.sum(axis=1)
    joint += stats.halfnorm.logpdf(tau)[:, None] + np.log(0.1 * onset[1] / 10)
    mean = special.softmax(joint).sum(axis=0) @ onset
    assert method in post.summary().methods[0]
    assert post["onset"].mean == pytest.approx(mean, abs=1e-3 * post["onset"].sd)
    assert post.log_evidence == pytest.approx(special.logsumexp(joint), abs=1e-3)


def test_an_order_as_a_fact_against_gaussian_quadrature():
    post = fit(
        "won ~ Bernoulli(logistic(a[g] + b * x + c * z)); a[g] ~ Normal(0, 0.7); "
        "b ~ Normal(0, 1); c ~ Normal(0, 1); observe b > c + 0.5"
    )
    (t, w), (nodes, weights) = special.roots_legendre(40), special.roots_hermitenorm(30)
    gap, c = np.meshgrid(2 + 1.5 * t, 2 * t)
    eta = (c + gap)[..., None, None] * X[0] + c[..., None, None] * X[1] + 0.7 * nodes[:, None]
    rows = special.log_expit((2 * ROWS["won"] - 1) * eta)
    labels = weights @ np.exp(rows.reshape(40, 40, 30, 12, 8).sum(axis=3)) / weights.sum()
    joint = labels.prod(axis=2) * stats.norm.pdf([c + gap, c]).prod(axis=0) * np.outer(w, w) * 3
    mean = np.average(gap, weights=joint)
    assert post["b - c"].mean == pytest.approx(mean, abs=1e-3 * post["b - c"].sd)
    assert post.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-3)


def test_a_quadrature_too_costly_for_the_budget_is_refused_before_it_is_sampled(monkeypatch):
    monkeypatch.setattr("gridbayes.inference.nested.solve.MAX_WORK", 1e5)
    with pytest.raises(gb.FitError, match="too large for adaptive quadrature"):
        fit(
            "won ~ Bernoulli(logistic(a[g] + k * b * x)); a[g] ~ Normal(0, 0.7); "
            "b ~ Normal(0, 1); k ~ Bernoulli(0.5)"
        )


def test_a_surrogate_is_not_trusted_where_few_labels_leave_a_long_tail(monkeypatch):
    model = (
        "two ~ StudentT(9, a[site] + b * x, 3); a[site] ~ Normal(m, tau); "
        "m ~ Normal(0, 100); tau ~ Uniform(0, 50); b ~ Normal(0, 1)"
    )
    monkeypatch.setitem(ROWS, "site", np.arange(96) % 6)
    usual = fit(model)
    monkeypatch.setattr("gridbayes.inference.surrogate.OVERHEAD", np.inf)
    assert usual["m"].sd == pytest.approx(fit(model)["m"].sd, rel=1.5e-3)


def test_a_large_model_settles_for_the_looser_targets_when_the_budget_ends(monkeypatch):
    model = "won ~ Bernoulli(logistic(a[g] + b * x)); b ~ Normal(0, 1); a[g] ~ Normal(m, tau); "
    model += "m ~ Normal(0, 1); tau ~ HalfNormal(1)"
    strict = fit(model)["tau"]
    monkeypatch.setattr(
        "gridbayes.inference.importance.sampling.ImportanceSample.can_refine", False
    )
    monkeypatch.setattr("gridbayes.inference.importance.sampling.FIRST_SIZES", [256] * 6)
    post = fit(model)
    assert "quadrature" in post.summary().methods[0]
    assert 0.003 < post.error < 0.03
    assert post["tau"].mean == pytest.approx(strict.mean, abs=post.error * strict.sd)


def test_several_costly_effects_for_each_label_go_straight_to_a_laplace_approximation(monkeypatch):
    model = "two ~ StudentT(4, a[g] + b[g] * x, s[g]); a[g] ~ Normal(m, 1); b[g] ~ Normal(0, 0.5); "
    model += "s[g] ~ LogNormal(w, 0.5); m ~ Normal(0, 5); w ~ Normal(1, 1)"
    nested = fit(model)
    monkeypatch.setattr("gridbayes.inference.nested.solve.SLOW", 1e4)
    monkeypatch.setattr("gridbayes.inference.nested.solve.SLOW_A_ROW", 100)
    post = fit(model)
    assert "quadrature" in nested.summary().methods[0]
    assert "Laplace" in post.summary().methods[0]
    for name, quantity in nested.parameters.items():
        assert post[name].mean == pytest.approx(quantity.mean, abs=0.01 * quantity.sd)


def test_effects_keep_their_moments_where_rounding_ends_a_vanishing_scale_s_profile():
    rng, (plate, sample) = np.random.default_rng(2), np.indices((24, 6)).reshape(2, -1)
    y = (23 + rng.normal(0, 2, 6)[sample] + rng.normal(0, 0.6, 144)).round()
    model = "y ~ Normal(mu + u[plate] + v[sample], s); mu ~ Normal(20, 10); s ~ HalfNormal(5); "
    model += "u[plate] ~ Normal(0, tu); v[sample] ~ Normal(0, tv); tu ~ HalfNormal(5); "
    model += "tv ~ HalfNormal(5)"
    post = gb.fit(model.replace("; ", "\n"), {"y": y, "plate": plate, "sample": sample})
    assert not post.history()[3].warnings


def test_a_new_label_s_mean_is_not_held_up_by_the_sample_of_the_scales():
    rng, cask = np.random.default_rng(0), np.repeat(np.arange(30), 2)
    y = 60 + rng.normal(0, 1.3, 10)[cask // 3] + rng.normal(0, 3, 30)[cask] + rng.normal(0, 0.8, 60)
    model = """
        y ~ Normal(c[cask], s)
        c[cask] ~ Normal(b[batch], tc)
        b[batch] ~ Normal(mu, tb)
        mu ~ Normal(60, 20)
        s ~ HalfNormal(5)
        tc ~ HalfNormal(5)
        tb ~ HalfNormal(5)
    """
    post = gb.fit(model, {"y": y, "cask": cask, "batch": cask // 3})
    (new,) = post.predict({"cask": [99], "batch": [0]})
    assert new.mean == pytest.approx(post["b[0]"].mean, abs=0.002 * new.sd)


def test_settling_for_the_looser_targets_keeps_an_sd_that_meets_them(monkeypatch):
    rng, g = np.random.default_rng(1), np.arange(48) % 6
    x = rng.normal(size=48)
    model = "y ~ Poisson(exp(m + s * u[g] + (n + t * v[g]) * x)); u[g] ~ Normal(0, 1); "
    model += "v[g] ~ Normal(0, 1); m ~ Normal(0, 2); n ~ Normal(0, 2); s ~ HalfNormal(1); "
    model += "t ~ Exponential(2)"
    monkeypatch.setattr("gridbayes.inference.nested.solve.surrogates", lambda *_: ())
    monkeypatch.setattr("gridbayes.inference.importance.solve.PATIENCE", 1e8)
    post = gb.fit(model.replace("; ", "\n"), {"g": g, "x": x, "y": rng.poisson(2, 48)})
    assert post.error > 0.003
    assert all(post[name].sd for name in "mnst")
