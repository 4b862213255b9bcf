"""Awkward hierarchies, and the work that nested integration spends on each."""

from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy import special

import gridbayes as gb
from gridbayes.inference.nested import effects, quadrature, rows

RNG = np.random.default_rng(2)
GROUP, X = np.repeat(np.arange(12), 5), RNG.normal(size=60)
EFFECT = RNG.normal(size=12)[GROUP]
ROWS = {
    "g": GROUP,
    "x": X,
    "count": RNG.poisson(np.exp(1.5 + 0.4 * X + 0.8 * EFFECT)),
    "rare": RNG.poisson(RNG.gamma(0.4, 2, 12)[GROUP]),
    "k": RNG.binomial(8, special.expit(0.5 * X + 0.3 * EFFECT)),
    "y": RNG.normal(0.3 * EFFECT + X),
    "two": RNG.normal(5 * (RNG.random(60) < 0.4) + 0.7 * EFFECT),
}
LINE = "m + b * x + a[g]"
PRIORS = "m ~ Normal(0, 2.5); b ~ Normal(0, 2.5); a[g] ~ Normal(0, t)"
MODELS = {
    "counts": f"count ~ Poisson(exp({LINE})); {PRIORS}; t ~ HalfNormal(1)",
    "precision": f"k ~ Binomial(8, logistic({LINE})); {PRIORS}; t = p**-0.5; p ~ Gamma(0.01, 0.01)",
    "funnel": f"k ~ Binomial(8, logistic({LINE})); {PRIORS}; t ~ HalfNormal(1)",
    "rates": "rare ~ Poisson(r[g]); r[g] ~ Gamma(a, a / m); a ~ Exponential(0.5); "
    "m ~ LogNormal(0, 1)",
    "heavy": "y ~ Normal(a[g] + x, 1); a[g] ~ Normal(m, t); m ~ Flat(); t ~ HalfCauchy(5)",
    "spreads": "y ~ Normal(a[g] + x, s[g]); a[g] ~ Normal(0, t); s[g] ~ LogNormal(m, 0.5); "
    "t ~ HalfNormal(1); m ~ Normal(0, 1)",
    "mixture": "two ~ Mixture(0.6: Normal(m + a[g], s), 0.4: Normal(m + 5 + a[g], s)); "
    "a[g] ~ Normal(0, t); t ~ HalfNormal(1); s ~ HalfNormal(2); m ~ Normal(0, 1)",
}


class Work(NamedTuple):
    integrals: int  # values of θ at which the labels were integrated
    conditionals: int  # values of θ at which an effect's distribution was found, on average
    steps: float  # of the search for nodes, for each θ


def counted(name):
    integrals, conditionals, searches, steps = [], [], [], []
    integrate, read, place = effects.QuadratureIntegral.log_marginal, rows._read, quadrature.place

    def integrating(self, point, n):
        integrals.append(n * self._adaptive)
        return integrate(self, point, n)

    def reading(over, *args):
        found = read(over, *args)
        conditionals.append(over.size * found.values.shape[1])
        return found

    def placing(f, start, *args):
        searches.append(start[1].shape[-1])
        return place(lambda u, points: steps.append(len(points)) or f(u, points), start, *args)

    with (
        patch.object(effects.QuadratureIntegral, "log_marginal", integrating),
        patch.object(rows, "_read", reading),
        patch.object(quadrature, "place", placing),
    ):
        post = gb.fit(MODELS[name].replace("; ", "\n"), ROWS)
    assert "Laplace" not in post.summary().methods[0]
    return Work(sum(integrals), sum(conditionals) // 12, sum(steps) / max(sum(searches), 1))
