"""Four labels leave a funnel whose mouth holds much of each variance. Against sums on a grid."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb

PRIORS = {
    "HalfNormal(10)": stats.halfnorm(scale=10),
    "LogNormal(0, 1)": stats.lognorm(1),
    "Exponential(1)": stats.expon(),
}


def by_brute_force(y, prior):
    """The means and sds of `m`, `tau` and `a[0]`, from y[label, row]."""
    a, z = np.linspace(-4, 4, 321), np.linspace(-7, 7, 141)
    likelihoods = stats.t.pdf(y[..., None] - a, 5).prod(axis=1)
    m, tau = np.sinh(np.linspace(-5.5, 5.5, 401)) / 5, np.exp(np.linspace(-10, 4.5, 146))
    fine = np.linspace(-4, 4, 4001)
    logs = stats.t.logpdf(y[..., None] - fine, 5).sum(axis=1)
    sums = np.empty((len(tau), 3, len(y), len(m)))  # of each label's likelihood times 1, a and a²
    for i, scale in enumerate(tau):
        if scale > 0.05:
            kernel = stats.norm.pdf(a[:, None], m, scale) * (a[1] - a[0])
            sums[i] = [likelihoods * a**k @ kernel for k in range(3)]
        else:  # the prior is narrower than the steps of `a`
            at, kernel = m[:, None] + scale * z, stats.norm.pdf(z) * (z[1] - z[0])
            own = np.exp([np.interp(at, fine, each) for each in logs])
            sums[i] = [own * at**k @ kernel for k in range(3)]
    p = sums[:, 0].prod(axis=1) * np.outer(prior.pdf(tau) * tau, np.gradient(m))
    p *= stats.norm.pdf(m, 0, 10)
    p /= p.sum()
    moments = {
        "m": (m, m**2),
        "tau": (tau[:, None], tau[:, None] ** 2),
        "a[0]": [sums[:, k, 0] / (sums[:, 0, 0] + 1e-300) for k in (1, 2)],
    }
    moments = {name: [(p * x).sum() for x in pair] for name, pair in moments.items()}
    return {name: (mean, np.sqrt(square - mean**2)) for name, (mean, square) in moments.items()}


@pytest.mark.parametrize(
    ("prior", "spread", "seed"),
    [
        *product(PRIORS, [0, 0.7], [3]),
        ("HalfNormal(10)", 0, 14),  # a part of the variance lies past 20 sds
        ("HalfNormal(10)", 0.3, 7),  # a small round would pass by luck
        ("Exponential(1)", 0.3, 38),  # variance lies past points that are spread no wider
        ("Exponential(1)", 0.3, 27),  # the neck is rarely reached, but moves an effect far
        ("LogNormal(0, 1)", 0.3, 45),  # a control variate soars in the mouth
    ],
)
def test_both_ends_of_a_funnel_are_kept(prior, spread, seed):
    rng = np.random.default_rng(seed)
    y = spread * rng.normal(size=(4, 1)) + rng.standard_t(5, (4, 30))
    model = f"y ~ StudentT(5, a[g], 1)\na[g] ~ Normal(m, tau)\nm ~ Normal(0, 10)\ntau ~ {prior}"
    post = gb.fit(model, {"y": y.ravel(), "g": np.repeat(np.arange(4), 30)})
    for name, (mean, sd) in by_brute_force(y, PRIORS[prior]).items():
        assert (post[name].mean, post[name].sd) == pytest.approx((mean, sd), abs=0.001 * sd)
