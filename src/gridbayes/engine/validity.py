"""Refusing arguments and data that a family cannot take, rather than cutting them off silently."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from scipy.special import logit

from gridbayes.belief import Array
from gridbayes.engine.problem import Observation, Problem
from gridbayes.errors import DataError
from gridbayes.model.analysis import bounds
from gridbayes.model.distribution import Distribution, infinite
from gridbayes.model.family import NOT_NEGATIVE, PROBABILITY, Domain
from gridbayes.model.formula import Formula, Value, by_row, names, parts, take_rows, where
from gridbayes.model.program import evaluate
from gridbayes.model.syntax import Call, Place, Statement, listing

PROBES = 256
INNER_DOMAINS = {
    np.log: NOT_NEGATIVE,
    np.sqrt: NOT_NEGATIVE,
    np.power: NOT_NEGATIVE,
    logit: PROBABILITY,
}


def check(problem: Problem) -> None:
    probe = Probe(problem)
    for parameter in problem.parameters.values():
        statement, prior = parameter.statement, parameter.prior
        for place, role, value, domain in arguments(statement, prior):
            probe.check(place, role, value, domain)
        low, high = prior.support()
        if names(low, high) and not (infinite(low) or infinite(high)):
            probe.check(statement.body.place, "The width of this prior", high - low, NOT_NEGATIVE)
        elif not names(low, high) and not (low < high or (low == high and prior.family.discrete)):
            raise (statement.truncated or statement.body).place.error(
                f"This leaves `{parameter.name}` no values, from {low:g} up to {high:g}. "
                "Give the lower bound first, and keep it below the upper."
            )
        if parameter.grid is not None:
            ends = prior.log_density(parameter.grid[[0, -1]])
            if np.isposinf(evaluate(ends, probe.points if prior.names else {})).any():
                raise statement.body.place.error(
                    "This prior's density can be infinite at an end of the grid, which would take "
                    "all the weight. Drop `grid`, or move the ends in with `truncated(low, high)`."
                )
    for observation in problem.observations:
        check_arguments(observation, probe)
        _check_outcomes(observation)


def check_arguments(observation: Observation, probe: "Probe") -> None:
    for place, role, value, domain in arguments(observation.statement, observation.distribution):
        _check_rows(observation, place, role, value, domain)
        probe.check(place, role, value, domain)


def arguments(statement: Statement, of: Distribution) -> Iterator[tuple[Place, str, Value, Domain]]:
    """Each argument's place in the text, its description, its value and its domain."""
    assert isinstance(statement.body, Call)
    family = of.family
    for text, value, (name, domain) in zip(
        statement.body.args, family.args, family.domains.items(), strict=True
    ):
        yield text.place, f"The `{name}` of {family.name}", value, domain


def _check_rows(
    observation: Observation, place: Place, role: str, value: Value, domain: Domain
) -> None:
    if isinstance(value, Formula):
        bad = np.any([~np.isfinite(column) for column in _columns(value, guarded=False)], axis=0)
    else:
        bad = ~domain.holds(value) if by_row(value) else np.False_
    if bad.any():
        raise DataError(
            f"Line {place.line}: {role}, `{place}`, must be {domain.phrase}, and is not in "
            f"{observation.describe(bad)}. Correct the data or the formula."
        )


def _check_outcomes(observation: Observation) -> None:
    distribution, x, statement = observation.distribution, observation.x, observation.statement
    domain = distribution.family.outcomes
    bad = ~(domain.reaches(x) & np.isfinite(x) if observation.censored else domain.holds(x))
    rule = f"`{statement.target.name}` must be {domain.phrase} under {distribution.family.name}"
    if not bad.any():
        rule = f"`{statement.target.name}` is outside what `{statement.text}` allows"
        for slack in distribution.slack(x):
            if not isinstance(slack, Formula):
                bad |= slack < 0
    if bad.any():
        raise DataError(
            f"Line {statement.place.line}: {rule}; see {observation.describe(bad)}. "
            "Correct the data, or choose a distribution that can produce them."
        )


def _columns(value: Value, guarded: bool = True) -> Iterator[Array]:
    """The arrays of data in a formula; perhaps not those that a `where` may pass over."""
    if not isinstance(value, Formula):
        yield from [value] if by_row(value) else []
    elif value.by_row and (guarded or value.op is not where):
        for arg in value.args:
            yield from _columns(arg, guarded)


class Probe:
    """Looks for parameter values that the priors allow and an argument does not.

    Interval arithmetic clears most arguments. It is too cautious to condemn one, as
    `p * a + (1 - p) * b` shows, so that takes an actual counterexample.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def points(self) -> Mapping[str, Array]:
        """Values from all over the priors, many of them extreme."""
        rng, points = np.random.default_rng(0), dict[str, Array]()
        for name, parameter in self.problem.parameters.items():
            low, high = parameter.prior.support()
            share = rng.choice([1e-9, 1 - 1e-9, 0.5], PROBES)
            share = np.where(share == 0.5, rng.random(PROBES), share)
            far = 10 ** (24 * share - 9)
            if parameter.grid is not None:
                value = parameter.grid[(share * len(parameter.grid)).astype(int)]
            elif infinite(low) and infinite(high):
                value = far * rng.choice([-1, 1], PROBES)
            elif infinite(low) or infinite(high):
                end, sign = (high, -1) if infinite(low) else (low, 1)
                value = evaluate(end, points) + sign * far
            else:
                value = evaluate(low, points) * (1 - share) + evaluate(high, points) * share
            points[name] = np.round(value) if parameter.prior.family.discrete else value
        return points

    def check(self, place: Place, role: str, value: Value, domain: Domain) -> None:
        if not isinstance(value, Formula):
            if not by_row(value) and not domain.holds(np.asarray(value)):
                raise place.error(f"{role} must be {domain.phrase}, but is {value:g}. Change it.")
            return
        if self._clears(value, domain) and not self._risks(value):
            return
        value = _telling_rows(value)
        result = evaluate(value, self.points)
        undefined = np.zeros(result.shape, bool)
        for inner, allowed in self._risks(value):
            undefined |= ~allowed.reaches(evaluate(inner, self.points))
        rounded = np.where(abs(result - np.round(result)) < 1e-12, np.round(result), result)
        bad = np.where(np.isnan(result), undefined, ~domain.reaches(rounded))
        if bad.any():
            worst = result[bad][np.argsort(abs(np.log(abs(result[bad]))))[0]]
            outcome = "undefined" if np.isnan(worst) else f"{worst:.3g}"
            raise place.error(
                f"{role} must be {domain.phrase}, but the priors of {listing(sorted(value.names))} "
                f"let it be {outcome}. {_remedy(domain, outcome)}"
            )

    def _clears(self, value: Value, domain: Domain) -> bool:
        if domain.low == -np.inf and not domain.whole:
            return True
        low, high = bounds(value, self.problem.ranges)
        return not domain.whole and domain.low <= low and high <= domain.high

    def _risks(self, value: Value) -> list[tuple[Value, Domain]]:
        """Arguments of log, sqrt and the like that might leave their domains."""
        inner = [(p.args[0], INNER_DOMAINS[p.op]) for p in parts(value) if p.op in INNER_DOMAINS]
        return [(arg, domain) for arg, domain in inner if not self._clears(arg, domain)]


def _telling_rows(value: Formula) -> Value:
    """Of very many rows, the extreme ones and a spread of the rest."""
    columns = list(_columns(value))
    if not columns or len(columns[0]) <= 2000:
        return value
    spread = np.linspace(0, len(columns[0]) - 1, 1000).astype(int)
    extremes = [pick(column) for column in columns for pick in (np.argmin, np.argmax)]
    return take_rows(value, np.concatenate([spread, extremes]))


def _remedy(domain: Domain, outcome: str) -> str:
    if outcome == "undefined":
        return "Bound those priors, so that no log, root or power meets a negative number."
    if domain.whole:
        return "Use a discrete prior that stays in range, such as DiscreteUniform."
    if domain is PROBABILITY:
        return "Wrap it in `logistic(...)`, or use priors that keep it in range, such as Beta."
    return (
        "Use priors that stay in range, such as HalfNormal or `truncated(0, inf)`, or `exp(...)`."
    )
