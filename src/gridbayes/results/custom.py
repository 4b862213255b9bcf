"""Models that the language cannot express: a Python log likelihood, with SciPy priors."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import ModelError
from gridbayes.families.distribution import Distribution
from gridbayes.families.family import WHOLE, Family
from gridbayes.families.transform import Transform
from gridbayes.formula.tree import Value, Variable, apply
from gridbayes.inference.solver import solve
from gridbayes.language.parser import parse_lines
from gridbayes.language.structure import Model, refuse_repeats
from gridbayes.language.syntax import Call, Constant, Name, Place, Statement
from gridbayes.model import validity
from gridbayes.model.facts import factor
from gridbayes.model.problem import bind
from gridbayes.model.roles import Roles
from gridbayes.results.posterior import Origin, Posterior
from gridbayes.results.refusals import answering

BATCH = 1024  # points in one call, so that a sum over rows inside it stays small
NORMAL_IQR = 1.35  # the distance between a Normal's quartiles, in sds


@answering
def fit_likelihood(
    log_likelihood: Callable[..., Array], priors: Mapping[str, Any], extra: str = ""
) -> Posterior:
    """Fit `log_likelihood(**parameters)`, which takes arrays of one length and returns another.

    `priors` are frozen SciPy distributions. `extra` holds model lines for derived quantities and
    actions.
    """
    named = isinstance(priors, Mapping) and all(str(name).isidentifier() for name in priors)
    if not (named and priors):
        raise ModelError('Give the priors by name, as in {"mu": scipy.stats.norm(0, 10)}.')
    if not callable(log_likelihood):
        raise ModelError("Give the log likelihood as a function of the parameters.")
    frozen = {name: Distribution(Frozen(name, prior)) for name, prior in priors.items()}
    function = Function(log_likelihood, list(priors))
    if np.isnan(function(*(prior.ppf([0.3, 0.5, 0.7]) for prior in priors.values()))).any():
        raise ModelError(
            "The log likelihood is NaN in the middle of the priors. "
            "Return -inf where the data are impossible."
        )
    lines = parse_lines(extra).statements
    for line in lines:
        if line.kind == "~":
            raise line.place.error("`extra` takes `=` lines and actions. Put priors in `priors`.")
    stated = tuple(_line("~", name, *_described(prior)) for name, prior in priors.items())
    model = Model(extra, stated + lines)
    refuse_repeats(model)
    problem = bind(Roles(model, None), supplied=frozen)
    validity.check(problem)
    name = getattr(log_likelihood, "__name__", "").strip("<>") or "function"
    line = _line("observe", "observe", name, list(priors))
    likelihood = factor(line, apply(function, *map(Variable, priors)))
    return Posterior(solve(replace(problem, facts=(*problem.facts, likelihood))), Origin())


def _line(
    kind: Literal["~", "observe"], name: str, function: str, args: Mapping[str, Any] | list[str]
) -> Statement:
    """A statement that stands in no text, and so has line 0. It takes numbers, or names."""
    place = Place(0, name, 0, len(name))
    if isinstance(args, list):
        call = Call(place, function, tuple(Name(place, arg) for arg in args))
    else:
        call = Call(
            place, function, tuple(Constant(place, float(x)) for x in args.values()), (*args,)
        )
    return Statement(kind, Name(place, name), call)


def _described(prior: Any) -> tuple[str, dict[str, Any]]:
    """SciPy's name for a prior, and those of its arguments that are plain numbers, by name."""
    family = getattr(prior, "dist", prior)
    names = [*(getattr(family, "shapes", None) or "").replace(",", " ").split(), "loc", "scale"]
    args = dict(zip(names, getattr(prior, "args", ()), strict=False)) | getattr(prior, "kwds", {})
    plain = {name: arg for name, arg in args.items() if isinstance(arg, Real)}
    return f"scipy.stats.{getattr(family, 'name', 'prior')}", plain


class Function:
    """The user's function, called on flat batches of points."""

    def __init__(self, log_likelihood: Callable[..., Array], names: list[str]) -> None:
        self.log_likelihood, self.names = log_likelihood, names

    def __call__(self, *values: Array) -> Array:
        arrays = np.broadcast_arrays(*values)
        flat, result = [array.flatten() for array in arrays], np.empty(arrays[0].size)
        for start in range(0, len(result), BATCH):
            part = slice(start, start + BATCH)
            batch = {name: x[part] for name, x in zip(self.names, flat, strict=True)}
            logs = self.log_likelihood(**batch)
            if np.shape(logs) != result[part].shape:
                raise ModelError(
                    f"Given arrays of shape {result[part].shape}, the log likelihood returned "
                    f"shape {np.shape(logs)}. Return one number for each point: sum over the "
                    "data's rows."
                )
            result[part] = logs
        return result.reshape(arrays[0].shape)


class Frozen(Family):
    """A SciPy distribution as a prior."""

    heavy_tails = True  # for all that is known

    def __init__(self, name: str, scipy: Any) -> None:
        super().__init__()
        self.scipy = scipy
        try:
            self.ends = tuple(map(float, scipy.support()))
            self.quartiles = scipy.ppf([0.25, 0.5, 0.75])
        except (AttributeError, TypeError, ValueError):
            self.quartiles = np.nan
        usable = np.isfinite(self.quartiles).all()
        if usable and self.discrete:
            values = getattr(scipy, "xk", self.quartiles)  # xk: those of rv_discrete(values=...)
            usable = WHOLE.holds(np.array([self.ends[0], *values])).all()
        if not usable:
            raise ModelError(
                f"The prior of `{name}` must be one frozen SciPy distribution with valid "
                "arguments, such as scipy.stats.norm(0, 10). A discrete one needs whole values, "
                "and a least one."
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
        free = Transform(*self.ends).unconstrain(self.quartiles)
        return float(free[1]), float(abs(free[2] - free[0])) / NORMAL_IQR
