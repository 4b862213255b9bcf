"""Times and refusals among random everyday hierarchies: `hierarchies.py [COUNT [FIRST_SEED]]`.

Each seed gives a family, 4 to 120 labels of 3 to 60 rows, up to five coefficients, a true spread
of the effects between 0.1 and 1, and a prior for their scales.
"""

import sys
import time

import numpy as np
from plausible import survey
from timing import duration, heading, row
from workloads import large

SHAPES = ["intercepts", "intercepts", "intercepts and slopes", "crossed"]
PRIORS = ["HalfNormal(1)", "HalfCauchy(2)", "Exponential(1)"]
CORRELATED = "Normal(rho * tau_v / tau_u1 * u1[g1], tau_v * sqrt(1 - rho**2))\nrho ~ Uniform(-1, 1)"


def hierarchy(seed):
    """The kind's name, the model's text and its columns."""
    rng = np.random.default_rng(seed)
    family = ["normal", "poisson", "logistic", "t"][seed % 4]
    shape, labels = rng.choice(SHAPES), [rng.choice([4, 6, 9, 14, 25, 50, 120])]
    rows, varies = labels[0] * rng.choice([3, 8, 20, 60]), "slopes" in shape
    labels += [rng.integers(3, 9)] if shape == "crossed" else []
    model = large("", family, rows, rng.integers(4) + varies, *labels, varying_slope=varies)
    text = model.text.replace(PRIORS[0], rng.choice(PRIORS))
    if varies and seed // 4 % 2:
        text, shape = text.replace("Normal(0, tau_v)", CORRELATED), "correlated slopes"
    kind = f"{'Normal' if family == 'normal' else 'Other families'}, {shape}"
    return kind, text, model.simulate(spread=rng.choice([0.1, 0.3, 0.6, 1]))


def main(count=96, first=1000):
    seconds, refused = survey(hierarchy, range(first, first + count), time.perf_counter)
    heading("Warm call", "Models", "Median", "90%", "Longest", "Seeds refused")
    for kind, times in sorted(seconds.items()):
        figures = map(duration, np.quantile(times, [0.5, 0.9, 1]))
        row(kind, str(len(times)), *figures, ", ".join(map(str, refused[kind])) or "none")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
