"""How often small, everyday models are refused: `plausible.py [COUNT [FIRST_SEED]]`.

Each seed gives a curve, a generalised linear model or a survival model, with 12 to 80 simulated
rows and priors that are weak or vague, as people copy them from textbooks. Every prior is proper.
"""

import sys
import time
from collections import defaultdict

import numpy as np

import gridbayes as gb

VAGUE = "Gamma(0.001, 0.001)"


class Writer:
    """Draws the sample size and the priors. A prior is told the rough size of its parameter."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.n = int(self.rng.choice([12, 12, 20, 40, 80]))

    def real(self, size):
        size = float(f"{size:.1g}")
        weak = [f"Normal(0, {k * size:g})" for k in (3, 10, 100)]
        return self.rng.choice([*weak, f"StudentT(3, 0, {3 * size:g})", f"Cauchy(0, {size:g})"])

    def positive(self, size):
        size = float(f"{size:.1g}")
        weak = [f"HalfNormal({3 * size:g})", f"HalfCauchy({size:g})", f"Uniform(0, {20 * size:g})"]
        weak += [f"Exponential({0.3 / size:.2g})", f"LogNormal({np.log(size):.1f}, 1.5)"]
        return self.rng.choice([*weak, VAGUE])

    def curve(self, x, truth, mean, **priors):
        noise = np.ptp(truth) * self.rng.uniform(0.03, 0.15)
        data = {"x": x, "y": truth + noise * self.rng.normal(size=self.n)}
        return model(f"y ~ Normal({mean}, s)", s=self.positive(noise), **priors), data

    def years(self):
        """Calendar years, as they are, and the same from -1 to 1."""
        return 2024.0 - np.arange(self.n)[::-1], np.linspace(-1, 1, self.n)


def model(likelihood, **priors):
    return "\n".join([likelihood, *(f"{name} ~ {prior}" for name, prior in priors.items())])


def logistic_growth(w):
    x = np.linspace(0, 20, w.n)
    priors = {"K": w.positive(100), "r": w.positive(0.5), "mid": w.real(10)}
    return w.curve(x, 100 / (1 + np.exp(5 - x / 2)), "K / (1 + exp(-r * (x - mid)))", **priors)


def hill(w):
    x = np.geomspace(0.1, 100, w.n)
    priors = {"top": w.positive(50), "half": w.positive(5), "h": w.positive(1)}
    return w.curve(x, 50 / (1 + (4 / x) ** 1.5), "top * x**h / (half**h + x**h)", **priors)


def michaelis_menten(w):
    x = np.geomspace(0.02, 1.1, w.n)
    return w.curve(x, 200 * x / (0.06 + x), "V * x / (K + x)", V=w.positive(200), K=w.positive(0.1))


def decay(w):
    x = np.linspace(0, 10, w.n)
    priors = {"base": w.real(5), "A": w.positive(20), "k": w.positive(0.5)}
    return w.curve(x, 3 + 20 * np.exp(-0.4 * x), "base + A * exp(-k * x)", **priors)


def power_law(w):
    x = np.geomspace(1, 50, w.n)
    return w.curve(x, 2 * x**0.7, "a * x**b", a=w.positive(2), b=w.real(1))


def trend(w):
    year, t = w.years()
    return w.curve(year, 14 + t, "a + b * x", a=w.real(300), b=w.real(0.3))


def robust_line(w):
    x = w.rng.normal(size=w.n)
    priors = {"a": w.real(2), "b": w.real(2), "s": w.positive(1), "nu": "Gamma(2, 0.1)"}
    data = {"x": x, "y": 1 + 2 * x + w.rng.standard_t(3, w.n)}
    return model("y ~ StudentT(nu, a + b * x, s)", **priors), data


def precision(w):
    x = w.rng.normal(size=w.n)
    priors = {"a": "Normal(0, 1000)", "b": "Normal(0, 1000)", "tau": VAGUE}
    data = {"x": x, "y": 5 + x + w.rng.normal(size=w.n)}
    return model("y ~ Normal(a + b * x, 1 / sqrt(tau))", **priors), data


def counts_by_year(w):
    year, t = w.years()
    data = {"year": year, "y": w.rng.poisson(np.exp(1.5 + 0.5 * t))}
    return model("y ~ Poisson(exp(a + b * year))", a=w.real(100), b=w.real(0.1)), data


def overdispersed(w):
    year, t = w.years()
    data = {"year": year, "y": w.rng.negative_binomial(4, 4 / (4 + np.exp(2.5 + 0.5 * t)))}
    priors = {"a": w.real(100), "b": w.real(0.1), "phi": w.positive(5)}
    return model("y ~ NegativeBinomial(exp(a + b * year), phi)", **priors), data


def yes_or_no(w):
    year, t = w.years()
    data = {"year": year, "y": 1 * (w.rng.logistic(size=w.n) < 1.5 * t)}
    return model("y ~ Bernoulli(logistic(a + b * year))", a=w.real(300), b=w.real(0.3)), data


def costs(w):
    x = w.rng.normal(size=w.n)
    priors = {"a": w.real(5), "b": w.real(1), "k": w.positive(3)}
    data = {"x": x, "y": w.rng.gamma(3, np.exp(5 + 0.4 * x) / 3)}
    return model("y ~ Gamma(k, k / exp(a + b * x))", **priors), data


def rare_events(w):
    data = {"y": w.rng.poisson(1.5 / w.n, w.n)}
    return model("y ~ Poisson(r)", r=w.rng.choice([VAGUE, w.positive(0.1)])), data


def proportions(w):
    data = {"k": w.rng.binomial(30, w.rng.beta(3, 9, w.n))}
    return model("k ~ BetaBinomial(30, a, b)", a=w.positive(3), b=w.positive(10)), data


def _followed(w, t, end):
    return {"t": np.minimum(t, end), "alive": 1 * (t > end), "arm": np.arange(w.n) % 2}


def weibull(w):
    priors = {"k": w.positive(1), "s": w.positive(500)}
    data = _followed(w, 500 * w.rng.weibull(1.5, w.n), 600)
    return model("t ~ Weibull(k, s) censored(alive)", **priors), data


def two_arms(w):
    data = _followed(w, w.rng.lognormal(3 + 0.5 * (np.arange(w.n) % 2), 0.8), 50)
    line = w.rng.choice(["LogNormal(a + b * arm, s)", "Weibull(s, exp(a + b * arm))"])
    return model(f"t ~ {line} censored(alive)", a=w.real(3), b=w.real(1), s=w.positive(1)), data


KINDS = [
    logistic_growth, hill, michaelis_menten, decay, power_law, trend, robust_line, precision,
    counts_by_year, overdispersed, yes_or_no, costs, rare_events, proportions, weibull, two_arms,
]  # fmt: skip


def plausible(seed):
    """The kind's name, the model's text and its columns."""
    kind = KINDS[seed % len(KINDS)]
    return kind.__name__, *kind(Writer(seed))


def survey(model_of, seeds, clock):
    """By kind of model: the time of each fit, and the seeds that were refused."""
    seconds, refused = defaultdict(list), defaultdict(list)
    for seed in seeds:
        kind, text, data = model_of(seed)
        start = clock()
        try:
            gb.fit(text, data).summary()
        except gb.Error:
            refused[kind].append(seed)
        seconds[kind].append(clock() - start)
    return seconds, refused


def main(count=480, first=0):
    seconds, refused = survey(plausible, range(first, first + count), time.process_time)
    print("| Kind | Median CPU s | Longest | Seeds refused |\n|---|--:|--:|---|")
    for kind, times in seconds.items():
        print(f"| {kind} | {np.median(times):.3f} | {max(times):.1f} | {refused[kind] or ''} |")
    print(f"\n{sum(map(len, refused.values()))} of {count} were refused.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
