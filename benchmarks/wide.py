"""Time every call on three further models, at the usual size and at ten times it."""

import tempfile
import time
from pathlib import Path

import numpy as np

import gridbayes as gb


def arms(scale):
    rng, count = np.random.default_rng(2), 5 * scale
    labels = [f"v{i}" for i in range(count)]
    model = """
    orders ~ Poisson(days * rate[shop])
    rate[shop] ~ Gamma(2, 0.5)
    action pick[shop]: 300 * rate[shop]
    """
    rows = {"shop": labels, "days": [20] * count}
    return model, rows | {"orders": rng.poisson(80, count)}, rows, "rate[v0]", "rate[v0] > rate[v1]"


def lifetimes(scale):
    rng = np.random.default_rng(3)
    years = 6 * rng.weibull(1.8, 200 * scale)
    model = """
    years ~ Weibull(shape, life) censored(working)
    shape ~ LogNormal(0.5, 0.5)
    life ~ LogNormal(2, 1)
    action extend: 100 * exp(-(4 / life)**shape) - 61
    action leave: 0
    """
    data = {"years": np.minimum(years, 7), "working": years > 7}
    return model, data, 50, "life * log(2)**(1 / shape)", "shape > 1.8 and life > 6"


def counts(scale):
    rng = np.random.default_rng(4)
    price = rng.uniform(1, 3, 300 * scale).round(2)
    model = """
    sold ~ NegativeBinomial(exp(a + b * price), phi)
    a ~ Normal(0, 5)
    b ~ Normal(0, 2)
    phi ~ Gamma(2, 0.1)
    action low: 1.5 * exp(a + b * 1.5)
    action high: 2.6 * exp(a + b * 2.6)
    """
    data = {"price": price, "sold": rng.negative_binomial(5, 5 / (5 + np.exp(3 - 0.5 * price)))}
    return model, data, {"price": [1.5, 2.6] * 20}, "-1 / b", "b < -0.5 and phi > 4"


def calls(model, data, plan, expression, condition, folder):
    """Each takes a fresh posterior. A call that builds on the decision includes making it."""
    rows = None if isinstance(plan, int) else {k: v for k, v in data.items() if k in plan}
    return {
        "fit": lambda _: gb.fit(model, data).summary(),
        "update": lambda post: post.update({k: v[:2] for k, v in data.items()}),
        "history[mid]": lambda post: post.history()[post.rows // 2],
        "prob": lambda post: post.prob(condition),
        "hdi": lambda post: post[expression].hdi(0.9),
        "sample": lambda post: post.sample(10_000, seed=1),
        "predict": lambda post: post.predict(rows).interval(0.9),
        "decide": lambda post: post.decide(),
        "value_of": lambda post: post.value_of(plan),
        "check": lambda post: post.check(),
        "sensitivity": lambda post: post.sensitivity(),
        "report": lambda post: post.report(Path(folder) / "report.html"),
    }


def main():
    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        for problem in (arms, lifetimes, counts):
            for scale in (1, 10):
                model, data, *rest = problem(scale)
                column = columns[f"{problem.__name__} ×{scale}"] = {}
                for name, call in calls(model, data, *rest, folder).items():
                    times = []
                    while len(times) < 3 and sum(times) < 1.5:
                        posterior, start = gb.fit(model, data), time.perf_counter()
                        call(posterior)
                        times.append(time.perf_counter() - start)
                    column[name] = f"{1e3 * min(times):,.0f}"
    print(f"| ms | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in column:
        print(f"| `{name}` | {' | '.join(c[name] for c in columns.values())} |")


if __name__ == "__main__":
    main()
