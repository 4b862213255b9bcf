"""Refusing arguments and data that a family cannot take, rather than cutting them off silently."""

from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import DataError
from gridbayes.families.distribution import Distribution, infinite
from gridbayes.families.family import NOT_NEGATIVE, PROBABILITY, Domain
from gridbayes.formula.tree import Formula, arrays, by_row, names
from gridbayes.language.syntax import Call, Statement, listing
from gridbayes.model.distributions import Argument, check_number
from gridbayes.model.groups import distinct_rows
from gridbayes.model.label_switching import refuse_swaps
from gridbayes.model.parameter import Parameter
from gridbayes.model.probe import Probe
from gridbayes.model.problem import Observation, Problem

__all__ = ["Argument", "Probe", "arguments", "check", "check_arguments"]


MANY_MEMBERS = 50  # checking one takes up to a millisecond


def arguments(statement: Statement, of: Distribution) -> Iterator[Argument]:
    call = statement.body
    assert isinstance(call, Call)
    as_written = call.function == of.family.name and not call.labels
    for role, value, domain, position, remedy in of.family.requirements():
        part = call.args[position] if as_written and position is not None else call
        yield Argument(part.place, role, value, domain, remedy)


def check(problem: Problem) -> None:
    probe = Probe(problem)
    for argument in problem.scope.shared.stated:
        _check_argument(argument, probe)
    for node in (*problem.nodes, *problem.future_nodes):
        for i in _members_to_check(node):
            _check_prior(node.member(i), probe)
    for observation in problem.observations:
        check_arguments(observation, probe)
    for _, parts in groupby(problem.observations, lambda o: id(o.statement)):
        _check_outcomes(list(parts))
    _check_possible(problem)
    refuse_swaps(problem)


def _check_possible(problem: Problem) -> None:
    """Inference never sees a factor with no parameter, so would miss a row that cannot happen."""
    for seen in (o for o in problem.factors if not o.distribution.names):
        if (impossible := ~np.isfinite(np.broadcast_to(seen.terms()[0], len(seen.x)))).any():
            raise seen.statement.place.error(
                f"This line cannot produce {seen.describe(impossible)}, so the data rule the model "
                "out. Correct the data or the line.",
                DataError,
            )


def _members_to_check(node: Parameter) -> list[int]:
    """The members of a plate whose priors differ or, of very many, those with extreme data."""
    columns = arrays(*node.prior.values)
    differing = distinct_rows(columns)[0] if columns else np.zeros(1, int)
    if len(differing) <= MANY_MEMBERS:
        return sorted(differing.tolist())
    return sorted({int(pick(column)) for column in columns for pick in (np.argmin, np.argmax)})


def check_arguments(observation: Observation, probe: Probe) -> None:
    statement, distribution = observation.statement, observation.distribution
    for argument in arguments(statement, distribution):
        place, role, value, domain, _ = argument
        if by_row(value):
            bad = probe.broken_rows(value) if isinstance(value, Formula) else ~domain.holds(value)
            if bad.any():
                raise DataError(
                    f"Line {place.line}: {role}, `{place}`, must be {domain.phrase}, and is not "
                    f"in {observation.describe(bad)}. Correct the data or the formula."
                )
        _check_argument(argument, probe)
    _check_support(statement, distribution)


def _check_prior(parameter: Parameter, probe: Probe) -> None:
    statement, prior, place = parameter.statement, parameter.prior, parameter.statement.body.place
    for argument in arguments(statement, prior):
        _check_argument(argument, probe)
    _check_support(statement, prior)
    low, high = prior.support()
    if names(low, high) and not (infinite(low) or infinite(high)):
        _check_argument(Argument(place, "The width of this prior", high - low, NOT_NEGATIVE), probe)
    if parameter.grid is not None:
        ends = probe.values(prior.log_density(parameter.grid[[0, -1]]))
        if (ends == np.inf).any():
            raise place.error(
                "This prior's density can be infinite at an end of the grid, which would take "
                "all the weight. Drop `grid`, or move the ends in with `truncated(low, high)`."
            )


def _check_argument(argument: Argument, probe: Probe) -> None:
    place, role, value, domain, _ = argument
    if not isinstance(value, Formula):
        if not by_row(value):
            check_number(argument)
    elif (found := probe.counterexample(value, domain)) is not None:
        priors = "the prior of {} lets" if len(value.names) == 1 else "the priors of {} let"
        outcome = "undefined" if np.isnan(found) else _outside(found, domain)
        raise place.error(
            f"{role} must be {domain.phrase}, but {priors.format(listing(sorted(value.names)))} "
            f"it be {outcome}. {_remedy(argument, found)}"
        )


def _outside(value: float, domain: Domain) -> str:
    """The value with just enough digits to show that it is out of bounds."""
    texts = (f"{value:.{digits}g}" for digits in range(2, 18))
    return next(text for text in texts if not domain.reaches(np.asarray(float(text))))


def _remedy(argument: Argument, found: float) -> str:
    domain = argument.domain
    if argument.remedy:
        return argument.remedy
    if np.isnan(found):
        return "Bound the priors, so that no log, root or power meets a negative number."
    if domain.whole:
        return "Use a discrete prior that stays in range, such as DiscreteUniform."
    if domain is PROBABILITY:
        return "Wrap it in `logistic(...)`, or use priors that keep it in range, such as Beta."
    return "Wrap it in `exp(...)`, or use priors that keep it in range, such as HalfNormal."


def _check_support(statement: Statement, of: Distribution) -> None:
    """Fixed ends must leave something between them."""
    low, high = of.support()
    if names(low, high) or by_row(low) or by_row(high):
        return
    if not (low < high or (low == high and of.family.discrete and np.isfinite(low))):
        written = "truncated(low, high)"
        if not statement.truncated:
            written = f"{of.family.name}({', '.join(of.family.domains)})"
        raise (statement.truncated or statement.body).place.error(
            f"This leaves `{statement.target.place}` no values: it would run from {low:g} up to "
            f"{high:g}. Check the arguments and their order: `{written}`."
        )


def _check_outcomes(parts: list[Observation]) -> None:
    """The parts are those of one line, so that a message can list its rows across groups."""
    first = parts[0]
    statement, family = first.statement, first.distribution.family

    def refuse(is_bad: Callable[[Observation], Array], rule: str) -> None:
        rows = np.concatenate([part.rows[is_bad(part)] for part in parts])
        if len(rows):
            raise DataError(
                f"Line {statement.place.line}: {rule}; see {first.describe_rows(rows)}. "
                "Correct the data, or choose a distribution that can produce them."
            )

    name = statement.target.name
    refuse(_wrong_kind, f"under {family.name}, `{name}` must be {family.outcomes.phrase}")
    refuse(_too_large, f"`{name}` is more than `{statement.text}` allows")
    refuse(_too_small, f"`{name}` is less than `{statement.text}` allows")


def _wrong_kind(seen: Observation) -> Array:
    family = seen.distribution.family
    if not seen.censored:
        return ~family.produces(seen.x)
    # The recorded end of an interval may lie just below the least count.
    x = seen.x + 1 if seen.statement.upto and family.discrete else seen.x
    reached = family.outcomes.reaches(seen.x) | family.outcomes.reaches(x)
    return np.asarray(~(reached & (x < np.inf)))


def _too_large(seen: Observation) -> Array:
    high = seen.distribution.support()[1]
    return np.asarray(seen.x > (np.inf if names(high) else high))


def _too_small(seen: Observation) -> Array:
    """A censored value says only that the true one is larger, so it cannot be too small."""
    low = seen.distribution.support()[0]
    x = seen.x if not seen.censored else np.inf + seen.x if seen.upper is None else seen.upper
    return np.asarray(x < (-np.inf if names(low) else low))
