"""The workloads that the peers are timed on, as gridbayes models. All data are simulated."""

import numpy as np

import gridbayes as gb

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
    "normal": "y ~ Normal(mu, sigma)\nsigma ~ HalfNormal(20)",
    "t": "y ~ StudentT(nu, mu, sigma)\nsigma ~ HalfNormal(20)\nnu ~ Gamma(2, 0.1)",
    "logistic": "y ~ Bernoulli(logistic(mu))",
}


def regression(outcome, rows, betas, sigma=None):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, len(betas) - 1))
    mu = betas[0] + x @ betas[1:]
    if outcome == "logistic":
        y = rng.binomial(1, 1 / (1 + np.exp(-mu)))
    else:
        y = mu + sigma * (rng.standard_t(4, rows) if outcome == "t" else rng.normal(size=rows))
    terms = ["b0", *(f"b{i} * x{i}" for i in range(1, len(betas)))]
    priors = [f"b{i} ~ Normal(0, 100)" for i in range(len(betas))]
    model = "\n".join([OUTCOMES[outcome], f"mu = {' + '.join(terms)}", *priors])
    return model, {"y": y} | {f"x{i}": column.copy() for i, column in enumerate(x.T, 1)}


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
    return regression(*REGRESSIONS[name])


REGRESSIONS = {
    "B1": ("normal", 352, [154.6], 7.7),
    "B2": ("normal", 352, [154.6, 5.8], 5.1),
    "B3": ("logistic", 3000, [-0.5, 1.0, -0.7]),
    "B4": ("t", 500, [1.0, 2.0], 1.5),
    "B5": ("normal", 1_000_000, [1.0, 2.0, -1.0, 0.5], 1.5),
    "logistic": ("logistic", 1_000_000, [-0.5, 1.0, -0.7]),
}


def job(name):
    """What is timed: everything from the model's text to the full summary, with nothing kept."""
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
