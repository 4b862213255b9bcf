"""From what follows a `~` to a distribution, on the rows of a scope."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gridbayes.errors import DataError
from gridbayes.families import FAMILIES
from gridbayes.families.compound import Mixture, Point, Shifted
from gridbayes.families.distribution import Distribution
from gridbayes.families.family import Domain, Family, Requirement
from gridbayes.families.labelled import (
    Categorical,
    OrderedLogistic,
    StickBreaking,
    coded,
    numbers_of,
)
from gridbayes.families.matching import MATCHINGS
from gridbayes.formula.tree import Value, by_row, names
from gridbayes.language.spelling import SIGNATURES
from gridbayes.language.syntax import (
    Call,
    Expression,
    Key,
    Name,
    Place,
    Statement,
    indexed,
    listing,
    values_in,
)

if TYPE_CHECKING:
    from gridbayes.model.scope import Scope


class Argument(NamedTuple):
    place: Place
    role: str  # such as "The `sigma` of Normal"
    value: Value
    domain: Domain
    remedy: str = ""


def of_line(scope: "Scope", statement: Statement) -> Distribution:
    call = statement.body
    assert isinstance(call, Call)
    if call.function == "Dirichlet":
        raise call.place.error(
            "Dirichlet is the prior of a group of shares: `share[vote] ~ Dirichlet(1)`, with "
            "`vote ~ Categorical(share)` for the data."
        )
    if statement.is_labelled:
        return Distribution(_labelled(scope, statement, call))
    of = _component(scope, call)
    for suffix in filter(None, (statement.shifted, statement.truncated)):
        of = _with_suffix(scope, of, suffix.function, suffix.args)
    return of


def _component(scope: "Scope", part: Expression) -> Distribution:
    match part:
        case Call(function="shifted" | "truncated" as suffix, args=(inner, *args)):
            return _with_suffix(scope, _component(scope, inner), suffix, args)
        case Call(function="Mixture", args=args):
            components = [_component(scope, component) for component in args[1::2]]
            return Distribution(Mixture(list(map(scope.value, args[::2])), components))
        case Call(function=function) if function in SIGNATURES:
            args = tuple(map(scope.value, part.args))
            return Distribution(
                FAMILIES[function](*_matched(scope, part, args) if part.labels else args)
            )
    return Distribution(Point(scope.value(part)))


def _with_suffix(
    scope: "Scope", of: Distribution, suffix: str, args: Iterable[Expression]
) -> Distribution:
    first, *rest = map(scope.value, args)
    if suffix == "shifted":
        return Distribution(Shifted(of.family, first))
    return Distribution(of.family, first, *rest)


def _matched(scope: "Scope", call: Call, args: tuple[Value, ...]) -> tuple[Value, Value]:
    """A family's own arguments, from a range or from a mean and an sd."""
    matching = MATCHINGS[call.function, (call.labels[0], call.labels[1])]
    if names(*args) and not matching.takes_formulas:
        raise call.place.error(
            f"The range of {call.function} must be known numbers. For unknown ones, write "
            f"`{call.function}(mean=..., sd=...)`."
        )
    require(scope, call, matching.requirements(*args))
    return matching.convert(*args)


def require(scope: "Scope", call: Call, requirements: Iterable[Requirement]) -> None:
    """Check arguments that the distribution will not keep: numbers now, and formulas later."""
    for role, value, domain, position, remedy in requirements:
        place = (call if position is None else call.args[position]).place
        argument = Argument(place, role, value, domain, remedy)
        if names(value):
            scope.shared.stated.extend(() if scope.new else [argument])
        elif scope.table is not None and by_row(value) and (bad := ~domain.holds(value)).any():
            columns = filter(scope.table.find, scope.roles.columns(values_in(call)))
            rows = scope.table.describe(bad, *columns)
            raise place.error(
                f"{role} must be {domain.phrase}, and is not in {rows}. Correct the data or the "
                "formula.",
                DataError,
            )
        else:
            check_number(argument)


def check_number(argument: Argument) -> None:
    place, role, value, domain, remedy = argument
    if not (holds := domain.holds(value)).all():
        wrong = np.asarray(value)[~holds][0]
        raise place.error(
            f"{role} must be {domain.phrase}, but is {wrong:.12g}. {remedy or 'Change it.'}"
        )


def labels_of(scope: "Scope", statement: Statement) -> Mapping[float, str]:
    """Of a Categorical or an OrderedLogistic: each label by the number that stands for it."""
    call, roles, target = statement.body, scope.roles, statement.target
    assert isinstance(call, Call)
    ordinal, is_drawn = call.function == "OrderedLogistic", target.name not in roles.outcomes
    if call.labels:
        return coded(call.labels, dense=is_drawn)
    column = _group_of(scope, call)[1] if is_drawn else target.name
    labels = roles.outcome_labels(target, column or target.name)
    if ordinal and not (roles.order(column or target.name) or numbers_of(coded(labels))):
        raise target.place.error(
            f"The order of {listing(labels)} is not known. Add a line that lists them from lowest "
            f"to highest, in the form `order {column or target.name}: {', '.join(labels[:8])}`."
        )
    if ordinal and len(labels) < 2:
        raise target.place.error(
            f"An ordinal outcome needs two labels or more. List them all: `order {column}: ...`."
        )
    return coded(labels, ordinal, dense=is_drawn)


def _group_of(scope: "Scope", call: Call) -> tuple[Name, str | None]:
    """The group that is a labelled family's last argument, and the column that it runs over."""
    group = call.args[-1]
    lines = scope.roles.model.definitions.get(group.name, []) if isinstance(group, Name) else []
    if not (isinstance(group, Name) and lines and lines[0].target.keys and not group.keys):
        example = "share[vote] ~ Dirichlet(1)"
        if call.function == "OrderedLogistic":
            example = "cut[rating] ~ Normal(0, 2) ordered"
        raise group.place.error(
            f"The name of a group belongs here, with no brackets. Define one as in `{example}`."
        )
    return group, lines[0].target.keys[0].word if len(lines) == 1 else None


def _labelled(scope: "Scope", statement: Statement, call: Call) -> Family:
    if suffix := statement.shifted or statement.truncated or statement.censored or statement.upto:
        raise suffix.place.error(f"`{suffix.function}` needs numbers, and not labels. Remove it.")
    labels = labels_of(scope, statement)
    if call.labels:
        return Categorical(labels, *map(scope.value, call.args))
    group = _group_of(scope, call)[0]
    members = [Name(group.place, group.name, (Key(label, True),)) for label in labels.values()]
    if call.function == "Categorical":
        weights = list(map(scope.value, members))
        line = scope.roles.line(scope.roles.model.definitions[group.name][0])
        own = tuple(indexed(group.name, label) for label in labels.values())
        if line.statement.family == "Dirichlet" and line.members == own:
            return StickBreaking(labels, *(node.variable for node in scope.prior(line).nodes))
        return Categorical(labels, *weights)
    return OrderedLogistic(labels, *map(scope.value, [call.args[0], *members[:-1]]))


def outcomes(scope: "Scope", statement: Statement, of: Distribution) -> Value:
    """The observed values. Labels are given as the numbers that stand for them."""
    if not (labels := of.family.labels):
        return scope.value(statement.target)
    name = statement.target.name
    if not scope.is_column(name):  # a formula of the data, as `high = y > 10` is
        values = scope.value(statement.target)
        if names(values):
            return values
        numbers, codes = np.unique(values, return_inverse=True)
        seen = tuple(f"{number:.15g}" for number in numbers)
    else:
        seen, codes = scope.roles.labels(scope.table_with(name), name)
    by_label = {label.casefold(): code for code, label in labels.items()}
    x = np.array([by_label.get(label.casefold(), np.nan) for label in seen])[codes]
    if (unknown := np.isnan(x)).any():
        assert scope.table is not None
        rows = scope.table.describe(unknown, *scope.roles.columns([statement.target]))
        raise statement.place.error(
            f"`{name}` has a label other than {listing(labels.values())}; see {rows}. Add it to "
            "this line, or correct the data.",
            DataError,
        )
    return x
