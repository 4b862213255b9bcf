"""What is timed. All data are simulated, and this needs only NumPy, so the peers read it too."""

from typing import NamedTuple

import numpy as np

HEIGHTS = "y ~ Normal(mu, sigma)\nmu ~ Uniform(150, 160) grid({0})\nsigma ~ Uniform(7, 9) grid({0})"
ROBUST = """
y ~ StudentT(4, mu, sigma)
mu ~ Uniform(-0.1, 0.1) grid(200)
sigma ~ Uniform(0.9, 1.1) grid(200)
"""
AB = """
sales ~ Binomial(visitors, p[variant])
p[variant] ~ Beta(1, 1)
"""
ACTIONS = "action ship: 100_000 * (p[B] - p[A]) - 1500\naction keep: 0"
PLAN = {"variant": ["A", "B"], "visitors": [1000, 1000]}
OUTCOMES = {
    "known": "y ~ Normal(mu, 1)",
    "normal": "y ~ Normal(mu, sigma)\nsigma ~ HalfNormal({})",
    "t": "y ~ StudentT(nu, mu, sigma)\nsigma ~ HalfNormal({})\nnu ~ Gamma(2, 0.1)",
    "logistic": "y ~ Bernoulli(logistic(mu))",
    "poisson": "y ~ Poisson(exp(mu))",
}
SPREAD = 0.6  # the true sd of every grouping's effects


class Effect(NamedTuple):
    """One for each label of the column `group`, multiplied by the column `times` if it has one."""

    name: str
    group: str
    labels: int
    times: str | None = None


class Regression(NamedTuple):
    about: str
    family: str
    rows: int
    betas: list[float]  # the true intercept and slopes
    effects: tuple[Effect, ...] = ()  # each ~ Normal(0, tau), with tau ~ HalfNormal(1)
    sigma: float = 1.0
    beta_prior: float = 2.5  # the sd of a Normal
    sigma_prior: float = 2.0  # the scale of a HalfNormal

    @property
    def text(self):
        terms = ["b0", *(f"b{i} * x{i}" for i in range(1, len(self.betas)))]
        lines = [f"b{i} ~ Normal(0, {self.beta_prior})" for i in range(len(self.betas))]
        for name, group, _, times in self.effects:
            terms.append(" * ".join(filter(None, [f"{name}[{group}]", times])))
            lines += [f"{name}[{group}] ~ Normal(0, tau_{name})", f"tau_{name} ~ HalfNormal(1)"]
        outcome = OUTCOMES[self.family].format(self.sigma_prior)
        return "\n".join([outcome, f"mu = {' + '.join(terms)}", *lines])

    def simulate(self, spread=SPREAD):
        rng = np.random.default_rng(1)
        x = rng.normal(size=(self.rows, len(self.betas) - 1))
        data = {f"x{i}": column.copy() for i, column in enumerate(x.T, 1)}
        mu = self.betas[0] + x @ self.betas[1:]
        for _, group, labels, times in self.effects:
            if group not in data:  # every label has a row, and the rest fall at random
                data[group] = rng.integers(labels, size=self.rows)
                data[group][rng.choice(self.rows, labels, replace=False)] = range(labels)
            mu += spread * rng.normal(size=labels)[data[group]] * data.get(times, 1)
        if self.family == "logistic":
            return {"y": rng.binomial(1, 1 / (1 + np.exp(-mu)))} | data
        if self.family == "poisson":
            return {"y": rng.poisson(np.exp(mu))} | data
        noise = rng.standard_t(4, self.rows) if self.family == "t" else rng.normal(size=self.rows)
        return {"y": mu + self.sigma * noise} | data


def small(about, family, rows, betas, sigma=1.0):
    return Regression(about, family, rows, betas, (), sigma, beta_prior=100, sigma_prior=20)


def large(about, family, rows, slopes, *labels, varying_slope=False):
    """The slopes together explain about as much however many they are."""
    betas = [0.3, *np.random.default_rng(0).normal(0, 0.8 / max(slopes, 1) ** 0.5, slopes)]
    effects = [Effect(f"u{i}", f"g{i}", count) for i, count in enumerate(labels, 1)]
    effects += [Effect("v", "g1", labels[0], "x1")] if varying_slope else []
    return Regression(about, family, rows, betas, tuple(effects))


REGRESSIONS = {
    "B1": small("a Normal", "normal", 352, [154.6], 7.7),
    "B2": small("a straight line", "normal", 352, [154.6, 5.8], 5.1),
    "B3": small("logistic, 3 parameters", "logistic", 3000, [-0.5, 1.0, -0.7]),
    "B4": small("Student t, 4 parameters", "t", 500, [1.0, 2.0], 1.5),
    "B5": small("linear, 5 parameters", "normal", 1_000_000, [1.0, 2.0, -1.0, 0.5], 1.5),
    "logistic": small("logistic, 3 parameters", "logistic", 1_000_000, [-0.5, 1.0, -0.7]),
    "C1": large("meta-analysis of 8", "known", 8, 0, 8),
    "C2": large("linear, 85 groups", "normal", 919, 1, 85),
    "C3": large("18 intercepts and slopes", "normal", 180, 1, 18, varying_slope=True),
    "C4": large("linear, 26 parameters", "normal", 5000, 24),
    "C5": large("logistic, 20 parameters", "logistic", 3000, 19),
    "C6": large("Poisson, 59 groups", "poisson", 236, 3, 59),
    "C7": large("logistic, 60 groups", "logistic", 1934, 6, 60),
    "C8": large("logistic, 7 × 6 crossed", "logistic", 504, 3, 7, 6),
    "C9": large("logistic, three groupings", "logistic", 5000, 3, 51, 16, 5),
    "C10": large("Poisson, 5,000 groups", "poisson", 50_000, 2, 5000),
}


def workload(name):
    """The model's text and its columns."""
    rng = np.random.default_rng(1)
    match name:
        case "A1":
            return "y ~ Bernoulli(p)\np ~ Uniform(0, 1) grid(201)", {"y": [1] * 6 + [0] * 3}
        case "A2":
            return "y ~ Bernoulli(p)\np ~ Uniform(0.02, 0.98) grid(25)", {
                "y": rng.random(1000) < 0.7
            }
        case "A3" | "A4":
            return HEIGHTS.format(41 if name == "A3" else 1000), {"y": rng.normal(154.6, 7.7, 352)}
        case "A5":
            return ROBUST, {"y": rng.standard_t(4, 10_000)}
        case "B6" | "decision":
            model = AB + ACTIONS * (name == "decision")
            return model, PLAN | {"sales": rng.binomial(1000, [0.10, 0.12], 2)}
    return REGRESSIONS[name].text, REGRESSIONS[name].simulate()


def job(name):
    """What is timed: all from the model's text to the full summary, keeping only the parse."""
    import gridbayes as gb

    model, data = workload(name)

    def run():
        posterior = gb.fit(model, data)
        answer = posterior.summary().to_dict()
        if name in ("A2", "A3"):
            posterior.history().probabilities()
        if name == "B6":
            posterior.prob("p[B] > p[A]")
        if name == "decision":
            posterior.value_of(PLAN)
        return answer

    return run
