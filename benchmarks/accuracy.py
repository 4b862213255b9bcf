"""How the reported error compares with the true one, on random models with closed forms."""

import numpy as np
from scipy import stats

import gridbayes as gb

FITS = 60  # for each number of parameters
TARGETS = np.array([1e-3, 1e-3, 3e-3, 3e-3, 3e-3])
LEVELS = [0.05, 0.5, 0.95]


def rate(rng):
    a, b, n = *10 ** rng.uniform(-0.4, 1.5, 2), int(10 ** rng.uniform(0, 5))
    k = rng.binomial(n, rng.beta(0.5, 0.5))
    model = f"k ~ Binomial({n}, p)\np ~ Beta({a}, {b})"
    return model, {"k": k}, {"p": stats.beta(a + k, b + n - k)}


def regression(rng, slopes):
    """Flat priors and few rows make a funnel, with Student t marginals."""
    n = slopes + 6 + int(10 ** rng.uniform(0, 3))
    x = rng.normal(size=(n, slopes)) @ rng.normal(size=(slopes, slopes)) + rng.normal(size=slopes)
    y = x @ rng.normal(size=slopes) + rng.normal(size=n)
    best, (squares,), *_ = np.linalg.lstsq(x, y)
    dof = n - slopes - 1
    scales = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / dof)
    truths = {f"b{i}": stats.t(dof, best[i], scales[i]) for i in range(slopes)}
    mean = " + ".join(f"b{i} * x{i}" for i in range(slopes))
    lines = [f"y ~ Normal({mean}, s)", "s ~ HalfFlat()", *(f"{name} ~ Flat()" for name in truths)]
    truths["s"] = stats.gengamma(dof / 2, -2, scale=np.sqrt(squares / 2))
    return "\n".join(lines), {"y": y} | {f"x{i}": x[:, i] for i in range(slopes)}, truths


def errors(quantity, truth):
    exact = np.array([truth.mean(), truth.std(), *truth.ppf(LEVELS)])
    width = min(exact[1], (exact[4] - exact[2]) / 3.29)
    return abs(list(quantity.figures().values()) - exact) / [*[exact[1]] * 2, *[width] * 3]


def main():
    print("| Parameters | Median error | Worst, over its target | Worst, over `post.error` |")
    print("|---|--:|--:|--:|")
    for size in range(1, 7):
        rng, results = np.random.default_rng(size), []
        for _ in range(FITS):
            model, data, truths = rate(rng) if size == 1 else regression(rng, size - 1)
            posterior = gb.fit(model, data)
            found = np.array([errors(posterior[name], truth) for name, truth in truths.items()])
            results.append([found.max(), (found / TARGETS).max(), found.max() / posterior.error])
        typical, worst = np.median(results, axis=0), np.max(results, axis=0)
        print(f"| {size} | {typical[0]:.5f} | {worst[1]:.2f} | {worst[2]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
