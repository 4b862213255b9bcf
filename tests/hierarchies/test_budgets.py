"""What a large fit does when its first plan would take too long. Budgets are cut to get there."""

from unittest.mock import patch

import numpy as np
import pytest
from scipy import special

import gridbayes as gb
from gridbayes.formula.program import evaluate
from gridbayes.inference import response_surface
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.laplace import approximation, readers, sample
from gridbayes.inference.nested import solve
from gridbayes.inference.precisions import Precisions

RNG = np.random.default_rng(0)
G, H, X = np.repeat(np.arange(16), 12), np.tile(np.arange(6), 32), RNG.normal(size=192)
ETA = RNG.normal(size=16)[G] + RNG.normal(size=16)[G] * X + RNG.normal(size=6)[H] / 2
DATA = {"g": G, "h": H, "x": X, "y": RNG.binomial(6, special.expit(ETA))}
INTERCEPTS = "m ~ Normal(0, 2); a[g] ~ Normal(0, s); s ~ HalfCauchy(1)"


def fit(predictor, priors="", labels=16):
    model = f"y ~ Binomial(6, logistic(m + a[g] + {predictor})); {INTERCEPTS}; {priors}"
    return gb.fit(model.replace("; ", "\n"), {k: x[labels > G] for k, x in DATA.items()})


def agree(first, second, names):
    for name in names:
        tolerance = (first.error + second.error) * first[name].sd
        assert first[name].figures() == pytest.approx(second[name].figures(), abs=tolerance)


def test_weights_that_are_near_their_target_get_more_work(monkeypatch):
    crossed = "b[h]", "b[h] ~ Normal(0, t); t ~ HalfCauchy(1)"
    monkeypatch.setattr(approximation, "usual_work", lambda _: np.inf)  # so no chains start
    monkeypatch.setattr("gridbayes.inference.laplace.readers.WIDE_TOLERANCE", 3)
    usual = fit(*crossed)
    monkeypatch.setattr(sample, "MAX_WORK", 0.9 * usual.fitted.approximations[0].work)
    assert fit(*crossed)["t"].figures() == usual["t"].figures()
    monkeypatch.setattr(sample, "OVERTIME", 1)
    with pytest.raises(gb.FitError, match="within the budget"):
        fit(*crossed)


def test_an_error_that_one_heavy_draw_causes_is_expected_to_fall_fast():
    found = fit("b[h]", "b[h] ~ Normal(0, t); t ~ HalfCauchy(1)").fitted.approximations[0]
    weights, summaries = found._sample, readers.Summaries(found._sample, [])
    summaries.stages, summaries.doubt = 1, 0.0
    slowly = summaries.work_left(20)
    summaries.doubt = 0.1
    assert summaries.work_left(20) < slowly / 10
    far = 2 * np.sqrt(sample.OVERTIME * sample.budget(weights.proposal) / weights.work(0))
    assert not weights.extend(1, far, least=far)
    assert weights.extend(1, far, least=2)


def test_a_slow_rule_for_two_effects_is_tried_a_step_coarser(monkeypatch):
    slopes = "b[g] * x", "b[g] ~ Normal(0, t); t ~ HalfNormal(1)"
    usual = fit(*slopes)
    monkeypatch.setattr(solve, "SLOW", 0.9 * usual.fitted.approximations[0]._integral.work)
    monkeypatch.setattr(solve, "SLOW_A_ROW", 0)
    hurried = fit(*slopes)
    assert "Laplace" not in hurried.summary().methods[0]
    agree(usual, hurried, ["s", "t", "b[0]"])


def test_a_rule_that_proves_too_coarse_is_kept_if_a_finer_would_take_long(monkeypatch):
    usual, prepared = fit("0", labels=5), solve._prepared

    def coarse(block, integral):
        integral, maxima = prepared(block, integral)
        return integral.refined(-integral.level), maxima

    monkeypatch.setattr(solve, "_prepared", coarse)
    monkeypatch.setattr(solve, "PATIENCE", 1e6)
    monkeypatch.setattr(solve, "WIDE_TOLERANCE", 30)  # since three nodes are so very few
    monkeypatch.setattr(solve, "_has_rival", lambda _: False)
    with patch.object(solve, "_sampled", wraps=solve._sampled) as sampled:
        hurried = fit("0", labels=5)
    assert sampled.call_count == 1
    assert hurried.fitted.approximations[0].tolerance > 1
    agree(usual, hurried, ["s", "m", "a[0]"])


def test_a_surrogate_falls_past_its_largest_scale_even_if_its_polynomial_is_level(monkeypatch):
    monkeypatch.setattr("gridbayes.inference.surrogate.OVERHEAD", 0)
    block = fit("0").fitted.approximations[0]._outer.approximation.block
    monkeypatch.setattr(response_surface.Polynomial, "at", lambda _, u: np.zeros(len(u)))
    near, far, further = evaluate(block.emulation, {"m": np.zeros(3), "s": np.array([1, 1e3, 1e4])})
    assert near == 0
    assert far - further > 2 * np.log(10)  # so that a HalfCauchy has an sd


def test_many_points_make_a_surface_no_bolder_far_from_them():
    def doubt(points):
        u = np.random.default_rng(0).normal(size=(points, 2))
        heights = -np.hypot(1, np.hypot(*u.T))
        mode = Component(np.zeros(2), np.eye(2))
        surface = response_surface.fit_polynomial(u, heights, heights, Precisions(mode), terms=15)
        return np.linalg.norm(surface.coefficients[1:, -5:])

    assert doubt(24_000) > doubt(3000)
