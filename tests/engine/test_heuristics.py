"""Rules of the small-model sampler that only an extreme posterior needs."""

from unittest.mock import Mock, patch

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb
from gridbayes.formula.row_sum import RowSum
from gridbayes.formula.tree import Variable
from gridbayes.inference import summary
from gridbayes.inference.importance import adaptive, modes, profiles
from gridbayes.inference.importance.allocation import Allocation
from gridbayes.inference.importance.approximation import ImportanceApproximation
from gridbayes.inference.importance.mixture_fit import fit_mixture
from gridbayes.inference.importance.proposal import Component, Proposal
from gridbayes.inference.importance.sampling import ImportanceSample
from gridbayes.numerics.newton import climb
from gridbayes.numerics.runtime import quietly


def fit(model, data=None):
    return gb.fit(model.replace("; ", "\n"), data)


def solved(model, data=None):
    (approximation,) = fit(model, data).fitted.approximations
    return approximation


def test_a_variance_that_lies_mostly_past_the_end_of_its_profile_is_not_given():
    approximation = solved("a ~ StudentT(2.03, 0, 1)")
    assert approximation.exploration.powers == {"a": 1}


@quietly
def test_a_formula_that_outgrows_floating_point_has_no_mean():
    assert solved("a ~ StudentT(3, 0, 1)").highest_moment(np.exp(Variable("a"))) == 0


def test_a_tail_is_followed_along_a_wall():
    """n rows leave `s` a tail like s / sⁿ, with `m` anywhere between two cliffs."""
    model = "y ~ Uniform(m - s, m + s); s ~ HalfFlat(); m ~ Flat()"
    assert solved(f"y = [3, 4.5, 4]; {model}").exploration.powers["s"] == 0
    with pytest.raises(gb.FitError, match="improper"):
        solved(f"y = [3, 4.5]; {model}")


def test_an_onset_with_mass_too_near_its_datum_for_floating_point_is_refused():
    with pytest.raises(gb.FitError, match=r"`c` piles up at 3\.1"):
        fit("y = 3.1; y ~ Weibull(k, 2) shifted(c); c ~ Uniform(0, 10); k ~ HalfNormal(2)")


def test_mass_that_grows_away_from_the_mouth_of_a_funnel_is_refused():
    with pytest.raises(gb.FitError, match=r"`nu`.*improper"):
        fit("y = [3, 4.5]; y ~ StudentT(nu, m, 1); nu ~ HalfFlat(); m ~ Flat()")


def test_a_tail_that_is_slow_to_fade_is_followed_until_it_has():
    tails = solved("y = 0; y ~ Poisson(r); r ~ Gamma(0.02, 1)").exploration.tails
    assert tails[0].log_mass[-1] < -modes.NEGLIGIBLE


def test_one_dimension_gets_more_points_and_no_refit():
    model = "y ~ Poisson(r); r ~ Gamma(0.001, 0.001)"
    assert solved(model, {"y": np.zeros(40)}).sample.points < 400_000


def test_a_weight_is_mirrored_with_the_labels_that_it_weighs(monkeypatch):
    monkeypatch.setattr(modes, "STARTS", 2)  # which so many rows make one
    monkeypatch.setattr(modes, "PEAKS", 0)
    y = np.repeat([-5, 5], [10, 90]) + np.sin(np.arange(100))
    model = "y ~ Mixture(w: Normal(a, 1), 1 - w: Normal(b, 1)); w ~ Beta(1, 1)"
    posterior = fit(f"{model}; a ~ Normal(0, 5); b ~ Normal(0, 5.0001)", {"y": y})
    assert posterior["w"].mean == pytest.approx(0.5, abs=1e-3)


def test_the_jumps_at_a_change_point_are_not_too_many_modes(monkeypatch):
    monkeypatch.setattr(modes, "SCAN_POINTS", 60)
    monkeypatch.setattr(modes, "MAX_MODES", 1)
    x = np.arange(300)
    y = 0.1 + np.random.default_rng(0).normal(size=300)
    logs = np.cumsum(stats.norm.logpdf(y) - stats.norm.logpdf(y, 0.2))
    c = fit("y ~ Normal(where(x < c, 0, 0.2), 1); c ~ Uniform(0, 300)", {"x": x, "y": y})["c"]
    assert c.mean == pytest.approx(np.average(x + 0.5, weights=np.exp(logs)), abs=1e-3 * c.sd)


def test_no_ridge_is_traced_where_a_second_sample_is_cheaper(monkeypatch):
    monkeypatch.setattr(adaptive, "fit_transport", lambda *_: pytest.fail("It traced a ridge."))
    monkeypatch.setattr(adaptive.AdaptiveSampler, "behind_fitted_map", lambda _: None)
    y = np.random.default_rng(0).normal(size=8)
    sample = solved("y ~ Normal(m, s); m ~ Flat(); s ~ HalfFlat()", {"y": y}).sample
    assert sample.sizes.sum() > sample.proposal.sizes.sum()


def test_one_outlying_weight_does_not_collapse_a_component():
    u = np.random.default_rng(0).normal(size=(2, 4000))
    weight = np.append(1, np.full(3999, 1e-9))
    (fitted,) = fit_mixture(u, weight / weight.sum(), [Component(np.zeros(2), np.eye(2))], 1)
    assert np.linalg.norm(fitted.basis, axis=1) == pytest.approx([1, 1], abs=0.2)


@quietly
def test_new_points_serve_more_than_the_worst_estimate():
    model = "y = 0; y ~ Normal(1e-9 * (a + b), 1); a ~ Normal(0, 1); b ~ Normal(0, 1)"
    exploration = solved(model).exploration
    proposal = Proposal.of([Component(centre, np.eye(2)) for centre in 2 * np.eye(2)], 64)
    sample = ImportanceSample.draw(exploration.density, proposal, proposal.sizes)
    shares = []
    for errors in [(0, "a", "sd"), (1, "b", "sd")], [(1, "a", "sd"), (1, "b", "sd")]:
        result = ImportanceApproximation.of(sample, exploration)
        vars(result)["errors_over_targets"] = errors
        shares.append(Allocation(result)._variance_shares)
    assert abs(shares[1] - shares[0]).max() > 0.1


def test_sums_over_rows_that_depend_on_candidates_alone_are_taken_once(monkeypatch):
    calls, original = [], RowSum.__call__
    monkeypatch.setattr(RowSum, "__call__", lambda *args: calls.append(1) or original(*args))
    t = np.arange(60)
    model = "y ~ Poisson(where(t < c, a, b)); c ~ DiscreteUniform(1, 59)"
    solved(f"{model}; a ~ Gamma(2, 1); b ~ Gamma(2, 1)", {"t": t, "y": t % 3 + 2 * (t > 20)})
    assert 0 < len(calls) < 20


def test_a_plateau_keeps_its_course_in_the_logs_of_the_others():
    """As `mid` falls without limit `r` vanishes in step, and its own prior is light above."""
    rng, x = np.random.default_rng(304), np.linspace(0, 20, 40)
    rng.integers(5, size=4)  # as benchmarks/plausible.py does, to choose the priors
    truth = 100 / (1 + np.exp(5 - x / 2))
    y = truth + np.ptp(truth) * rng.uniform(0.03, 0.15) * rng.normal(size=40)
    posterior = fit(
        "y ~ Normal(K / (1 + exp(-r * (x - mid))), s); s ~ HalfCauchy(7); "
        "K ~ Exponential(0.003); r ~ Gamma(0.001, 0.001); mid ~ Cauchy(0, 10)",
        {"x": x, "y": y},
    )
    assert posterior["r"].sd == pytest.approx(0.062, abs=0.001)


def test_one_heavy_prior_does_not_have_the_other_tails_profiled():
    y = np.random.default_rng(0).normal(size=300)
    tails = solved(
        "y ~ Normal(m, s); m ~ Normal(0, 9); s ~ HalfCauchy(1)", {"y": y}
    ).exploration.tails
    assert {tail.parameter.name for tail in tails} == {"s"}


def line_on(rows):
    rng = np.random.default_rng(1)
    x = rng.normal(size=60)
    data = {"x": x[:rows], "y": (x + rng.standard_t(4, 60))[:rows]}
    fit("y ~ Normal(a + b * x, s); a ~ Normal(0, 2.5); b ~ Normal(0, 2.5); s ~ HalfNormal(2)", data)


def test_a_sample_that_misses_its_moments_pays_for_no_finer_quantiles(monkeypatch):
    monkeypatch.setattr(adaptive.AdaptiveSampler, "behind_fitted_map", lambda _: None)
    with patch.object(summary, "Marginal", wraps=summary.Marginal) as marginal:
        line_on(12)
    assert not marginal.called


def test_points_that_are_tried_ahead_of_their_turn_do_not_hold_up_a_profile():
    calls = []

    def counting(f, *args, **options):
        return climb(lambda u: calls.append(u) or f(u), *args, **options)

    with patch.object(profiles, "climb", counting):
        line_on(30)
    assert len(calls) <= 20


def test_a_climb_that_only_crawls_far_under_its_floor_is_left():
    def calls(floor):
        valley = Mock(
            side_effect=lambda u: -1e6 - 1e4 * (u[:, 1] - u[:, 0] ** 2) ** 2 + 9 * u[:, 0]
        )
        climb(valley, np.zeros((1, 2)), np.eye(2)[None], 25, floor=floor)
        return valley.call_count

    assert calls(floor=-300) < calls(floor=-np.inf) / 2
