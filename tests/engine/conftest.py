import numpy as np
import pytest
from scipy.integrate import cumulative_simpson, simpson
from scipy.interpolate import PchipInterpolator

TARGETS = {"mean": 1e-3, "sd": 1e-3, "q05": 3e-3, "q50": 3e-3, "q95": 3e-3}
LEVELS = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def errors(quantity, truth):
    """Of each figure in `truth`: a moment's in sds, and a quantile's in widths."""
    width = min(truth.get("sd", np.inf), (truth["q95"] - truth["q05"]) / 3.29)
    figures = quantity.figures()
    return {
        name: abs(figures[name] - value) / (width if name in LEVELS else truth.get("sd", width))
        for name, value in truth.items()
    }


class Judge:
    @staticmethod
    def figures(distribution):
        """Of a frozen SciPy distribution."""
        moments = {"mean": distribution.mean(), "sd": distribution.std()}
        quantiles = {name: distribution.ppf(level) for name, level in LEVELS.items()}
        return {name: x for name, x in moments.items() if np.isfinite(x)} | quantiles

    @staticmethod
    def brute_force(log_density, **axes):
        """Simpson's rule on every combination: each parameter's figures, and the log evidence."""
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(log_density(*np.ix_(*axes.values())), nan=-np.inf)
        density, truths = np.exp(logs - logs.max()), {}
        for keep, (name, x) in enumerate(axes.items()):
            marginal = density
            for axis, other in reversed(list(enumerate(axes.values()))):
                marginal = marginal if axis == keep else simpson(marginal, x=other, axis=axis)
            running = np.maximum.accumulate(cumulative_simpson(marginal, x=x, initial=0))
            total = running[-1]
            mean = simpson(marginal * x, x=x) / total
            truths[name] = {
                "mean": mean,
                "sd": (simpson(marginal * (x - mean) ** 2, x=x) / total) ** 0.5,
            }
            curve = PchipInterpolator(x, running / total, extrapolate=False)
            truths[name] |= {k: curve.solve(level)[0] for k, level in LEVELS.items()}
        return truths, np.log(total) + logs.max()

    @staticmethod
    def agrees(quantity, truth):
        found = errors(quantity, truth)
        assert all(found[name] <= TARGETS[name] for name in found), (quantity.name, found)
        return max(found.values())

    def right_and_honest(self, posterior, truths, log_evidence=None, oracle_error=1e-6):
        worst = max(self.agrees(posterior[name], truth) for name, truth in truths.items())
        assert worst <= 3 * posterior.error + oracle_error
        assert posterior.error <= 3e-3
        if log_evidence is not None:
            assert posterior.log_evidence == pytest.approx(log_evidence, abs=1e-3)


@pytest.fixture(scope="session")
def judge():
    return Judge()
