"""Models that the language cannot express: a Python log likelihood, with SciPy priors."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from gridbayes.belief import Array
from gridbayes.data import read
from gridbayes.engine.problem import Observation, bind
from gridbayes.engine.roles import Roles
from gridbayes.engine.solver import solve
from gridbayes.errors import ModelError
from gridbayes.model.distribution import Distribution
from gridbayes.model.family import Family
from gridbayes.model.formula import Value, Variable, apply
from gridbayes.model.parser import parse
from gridbayes.posterior.posterior import Origin, Posterior
from gridbayes.posterior.result import quietly

BATCH = 1024  # points in one call, so that a sum over rows inside it stays small


@quietly
def fit_likelihood(
    log_likelihood: Callable[..., Array], priors: Mapping[str, Any], extra: str = ""
) -> Posterior:
    """Fit `log_likelihood(**parameters)`, which takes arrays of one length and returns another.

    `priors` are frozen SciPy distributions. `extra` holds model lines for derived quantities and
    actions.
    """
    if not priors or not all(isinstance(name, str) and name.isidentifier() for name in priors):
        raise ModelError('Give the priors by name, as in {"mu": scipy.stats.norm(0, 10)}.')
    roles = Roles(parse("\n".join([extra, *(f"{name} ~ Flat()" for name in priors)])), None)
    problem = bind(roles).with_priors(
        {name: Distribution(Frozen(name, p)) for name, p in priors.items()}
    )
    function = Function(log_likelihood, list(priors))
    middles = [np.array(prior.ppf([0.3, 0.5, 0.7])) for prior in priors.values()]
    if np.isnan(function(*middles)).any():
        raise ModelError(
            "The log likelihood is NaN in the middle of the priors. Return -inf where data are impossible."
        )
    line = roles.model.statements[-1]
    seen = Observation(
        line,
        read({"": [0]}),
        np.zeros(1, int),
        (),
        np.zeros(1),
        Distribution(Likelihood(apply(function, *map(Variable, priors)))),
    )
    return Posterior(solve(replace(problem, observations=(seen,), custom=True)), Origin())


class Function:
    def __init__(self, log_likelihood: Callable[..., Array], names: list[str]) -> None:
        self.log_likelihood, self.names = log_likelihood, names

    def __call__(self, *values: Array) -> Array:
        arrays = np.broadcast_arrays(*values)
        flat, result = [array.flatten() for array in arrays], np.empty(arrays[0].size)
        for start in range(0, len(result), BATCH):
            part = slice(start, start + BATCH)
            logs = self.log_likelihood(
                **{name: x[part] for name, x in zip(self.names, flat, strict=True)}
            )
            if np.shape(logs) != result[part].shape:
                raise ModelError(
                    f"Given arrays of shape {result[part].shape}, the log likelihood returned shape "
                    f"{np.shape(logs)}. Return one number for each point: sum over the data's rows."
                )
            result[part] = logs
        return result.reshape(arrays[0].shape)


class Likelihood(Family):
    """A family whose one argument is its log density."""

    def log_density(self, x: Value) -> Value:
        return self.args[0]


class Frozen(Family):
    """A SciPy distribution as a prior."""

    heavy_tails = True  # for all that is known

    def __init__(self, name: str, scipy: Any) -> None:
        super().__init__()
        self.scipy = scipy
        try:
            self.ends, self.quartiles = (
                tuple(map(float, scipy.support())),
                scipy.ppf([0.25, 0.5, 0.75]),
            )
        except (AttributeError, TypeError):
            self.quartiles = np.nan
        if not np.isfinite(self.quartiles).all() or (self.discrete and self.ends[0] == -np.inf):
            raise ModelError(
                f"The prior of `{name}` must be one frozen SciPy distribution with valid arguments, "
                "such as scipy.stats.norm(0, 10); a discrete one needs a least value."
            )

    @property
    def discrete(self) -> bool:
        return hasattr(self.scipy, "logpmf")

    def with_args(self, *args: Value) -> Family:
        return self

    def support(self) -> tuple[Value, Value]:
        return self.ends[0], self.ends[1]

    def log_density(self, x: Value) -> Value:
        return apply(self.scipy.logpmf if self.discrete else self.scipy.logpdf, x)

    def spread(self) -> tuple[Value, Value]:
        (low, high), x = self.ends, self.quartiles
        free = np.log(x - low) if low > -np.inf else -np.log(high - x) if high < np.inf else x
        free = logit((x - low) / (high - low)) if np.isfinite(high - low) else free
        return float(free[1]), float(free[2] - free[0]) / 1.35
