"""Whole runs of `gridbayes fit` on a CSV: their time and their peak memory."""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import REFUSED, duration, heading, process, row
from workloads import AB, ACTIONS, large, workload

from gridbayes.data import MAX_ROWS
from gridbayes.inference.choice import MAX_SCALES
from gridbayes.model.priors import MAX_JOINT
from gridbayes.model.problem import MAX_PARAMETERS
from gridbayes.results.segments import MAX_SEGMENTS

COMMAND = [sys.executable, "-m", "gridbayes"]
MEAN_AND_SCALE = "y ~ Normal(m{0}, s{0})\nm{0} ~ Normal(0, 10)\ns{0} ~ HalfNormal(5)"
ROBUST = MEAN_AND_SCALE.format("").replace("Normal(m,", "StudentT(4, m,")
CURVE = "y ~ Normal({}, s)\na ~ Normal(10, 5)\nb ~ Normal(0, 1)\ns ~ HalfNormal(2)"
BEST_ARM = "action pick[variant]: p[variant]"
RATES = "y ~ Binomial(500, p[row])\np[row] ~ Beta(1, 1)"
# For each way of fitting: a family, rows, slopes and labels at the usual size.
MECHANISMS = {
    "Normal, one grouping": ("normal", 1000, 1, 100),
    "Normal, two crossed": ("normal", 1000, 1, 50, 20),
    "Poisson, one grouping": ("poisson", 1000, 2, 100),
    "Logistic, one grouping": ("logistic", 2000, 2, 60),
    "Logistic, two crossed": ("logistic", 1000, 2, 20, 10),
}
EXTREMES = {
    "Normal, 100,000 labels": ("normal", 500_000, 1, 100_000),
    "Poisson, 100,000 labels": ("poisson", 500_000, 1, 100_000),
    "Linear, 200 coefficients": ("normal", 5000, 199),
    "Logistic, 200 coefficients": ("logistic", 5000, 199),
}


def fit(model, data, *flags, **options):
    columns = (map(str, np.asarray(column).tolist()) for column in data.values())
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder) / "model.bayes", Path(folder) / "data.csv"
        paths[0].write_text(model)
        paths[1].write_text("\n".join(map(",".join, [data, *zip(*columns, strict=True)])))
        return process(*COMMAND, "fit", *paths, *flags, **options)


def simulated(*shape):
    model = large("", *shape)
    return fit(model.text, model.simulate())


def inputs():
    heading("Whole process", "Time", "Memory")
    row("`--help`", *process(*COMMAND, "--help").cells)
    row("B2: a straight line, 352 rows", *fit(*workload("B2")).cells)
    row("B5: linear, 5 parameters, a million rows", *fit(*workload("B5")).cells)
    row("Logistic, 3 parameters, a million rows", *fit(*workload("logistic")).cells)


def scaling():
    heading("Whole process", "Rows", "Labels", "Time", "Memory")
    for name, (family, rows, slopes, *labels) in MECHANISMS.items():
        for more_rows, more_labels in ((1, 1), (10, 1), (10, 10)):
            counts = [more_labels * count for count in labels]
            found = simulated(family, more_rows * rows, slopes, *counts)
            row(name, f"{more_rows * rows:,}", " + ".join(f"{n:,}" for n in counts), *found.cells)
    for name, shape in EXTREMES.items():
        row(name, f"{shape[1]:,}", "".join(f"{n:,}" for n in shape[3:]), *simulated(*shape).cells)


def blocks():
    def cases(count):
        rng, g = np.random.default_rng(5), np.arange(count)
        shops = {"g": g.repeat(2), "variant": ["A", "B"] * count, "visitors": [500] * 2 * count}
        shops["sales"] = rng.binomial(500, 0.1, 2 * count)
        samples = {"g": g.repeat(10), "y": rng.normal(5, 2, 10 * count)}
        decision = AB + ACTIONS, shops, "--by", "g", "--prob", "p[B] > p[A]"
        arms = {"g": g.repeat(3), "variant": list("ABC") * count, "visitors": [500] * 3 * count}
        arms["sales"] = rng.binomial(500, 0.1, 3 * count)
        x = np.tile(np.geomspace(0.25, 8, 20), count)
        curves = {"g": g.repeat(20), "x": x, "y": rng.normal(10 * np.exp(-x / 3), 0.5)}
        return {
            "Groups, each with a rate": (RATES, {"y": shops["sales"][:count]}),
            "Groups, each with a mean and a scale": (MEAN_AND_SCALE.format("[g]"), samples),
            "`--by`, an A/B test": (AB, shops, "--by", "g"),
            "`--by`, the same with a probability and a decision": decision,
            "`--by`, a mean and a scale": (MEAN_AND_SCALE.format(""), samples, "--by", "g"),
            "`--by`, the best of three arms": (AB + BEST_ARM, arms, "--by", "g"),
            "`--by`, a line on 20 rows": (CURVE.format("a + b * x"), curves, "--by", "g"),
            "`--by`, a Student t on 10 rows": (ROBUST, samples, "--by", "g"),
            "`--by`, a decay on 20 rows": (CURVE.format("a * exp(b * x)"), curves, "--by", "g"),
        }

    heading("Whole process", "2,000", "Memory", "20,000", "Memory")
    for (name, usual), more in zip(cases(2000).items(), cases(20_000).values(), strict=True):
        row(name, *fit(*usual).cells, *fit(*more).cells)


def limits():
    """Each must be refused, under caps of 10 s and 2 GB."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    def counting(past):
        return {"y": range(past + 1)}

    prior, one = "y ~ Normal(m, 1)\nm ~ Normal(0, 1)\n", {"y": [1]}
    doubling = "z0 = m\n" + "".join(f"z{i + 1} = z{i} + z{i}\n" for i in range(60))
    cells = "y ~ Normal(a + b, 1)\na ~ Uniform(0, 1) grid(99999)\nb ~ Uniform(0, 1) grid(99999)"
    chain = {"y": [0.5] * 60, "a": range(60), "b": np.arange(1, 61) % 60}
    many = large("", "logistic", 200, 0, *[8] * 2 * MAX_SCALES)
    cases = {
        "Model size": (prior + "# padding\n" * 10**6, one),
        "Nesting": (prior + "z = " + "(" * 10_000 + "m" + ")" * 10_000, one),
        "`9**9**9`": (prior + "z = 9**9**9", one),
        "A formula that doubles 60 times": (prior + doubling, one),
        "Cells": (cells, one),
        "Discrete parameters that cannot be summed out": (
            "y ~ Normal(m + z[a] - z[b], 1)\nz[a] ~ Bernoulli(0.5)\nm ~ Normal(0, 1)",
            chain,
        ),
        "Scales of other priors": (many.text, many.simulate()),
        "Parameters": ("y ~ Normal(t[row], 1)\nt[row] ~ Normal(0, 1)", counting(MAX_PARAMETERS)),
        "Members of a Dirichlet": ("y ~ Categorical(s)\ns[y] ~ Dirichlet(1)", counting(MAX_JOINT)),
        "Segments": (prior, counting(MAX_SEGMENTS), "--by", "y"),
        "Rows": (prior, {"y": np.ones(MAX_ROWS + 1, int)}),
    }
    heading("Refusal", "Time")
    for name, case in cases.items():
        done = fit(*case, cap=10, budget=0, preexec_fn=cap)
        if done.status != REFUSED:
            sys.exit(f"{name} was not refused: {done}")
        print(f"{name}: {done.said.splitlines()[0]}", file=sys.stderr)
        row(name, duration(done.seconds))
