"""A model with its data filled in: priors, observations, derived quantities and payoffs."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from gridbayes.data import Table
from gridbayes.errors import FitError
from gridbayes.families.distribution import Distribution
from gridbayes.formula.properties import Range
from gridbayes.formula.tree import Value, take_rows
from gridbayes.language.syntax import Constant, Expression, Statement, listing, names_in
from gridbayes.model.computed_columns import continued, first_rows
from gridbayes.model.definitions import Definition
from gridbayes.model.facts import facts_of
from gridbayes.model.observation import Observation, observations_of
from gridbayes.model.parameter import ByMember, Parameter, in_dependency_order
from gridbayes.model.priors import Prior
from gridbayes.model.roles import Roles
from gridbayes.model.scope import Scope, VariesByRow

__all__ = ["Observation", "Problem", "bind"]

MAX_PARAMETERS = 500_000  # more are nearly always a column of ids taken for a group


@dataclass(frozen=True, eq=False)
class Problem:
    scope: Scope
    nodes: tuple[Parameter, ...]  # parameters and plates, each after those that its prior uses
    observations: tuple[Observation, ...]
    formulas: Mapping[Definition, Value]  # the derived names; a group's has a row for each label
    payoffs: Mapping[str, Value]
    facts: tuple[Observation, ...] = ()  # terms of the likelihood that belong to no row
    future_nodes: tuple[Parameter, ...] = ()  # outcomes still to come, in order like `nodes`
    cut: int | None = None  # if it has only the first rows of its data, how many

    @property
    def roles(self) -> Roles:
        return self.scope.roles

    def is_pooled(self, node: Parameter) -> bool:
        return bool(
            node.plate and (node.prior.names or self.roles.model.is_non_centred(node.statement))
        )

    @cached_property
    def ranges(self) -> dict[str, Range]:
        return {
            name: span
            for node in (*self.nodes, *self.future_nodes)
            for name, span in node.member_ranges.items()
        }

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        """Every single parameter that inference sees, the members of plates included."""
        return ByMember((node.members, node.member) for node in self.nodes)

    @cached_property
    def unknowns(self) -> Mapping[str, Value]:
        """Every parameter that the model states, in its order, as a formula of `parameters`.

        Most are plain variables. Some, such as shares that add up to 1, are composed of others.
        """
        stated = (
            d.members
            for d in self.roles.definitions
            if d in self.scope.shared.priors and d.statement.kind == "~"
        )
        return ByMember((members, partial(self._member, members)) for members in stated)

    @property
    def mixtures(self) -> Mapping[Definition, Value]:
        """The lines with a Mixture prior, each as a choice among its components."""
        priors = self.scope.shared.priors.items()
        return {d: prior.value for d, prior in priors if d.statement.family == "Mixture"}

    def _member(self, members: tuple[str, ...], i: int) -> Value:
        return self.scope.member(members[i])

    @cached_property
    def future(self) -> Mapping[str, Distribution]:
        """Outcomes still to come, each after those it uses. Formulas hold them as variables."""
        return {p.name: p.prior for node in self.future_nodes for p in node.unrolled}

    def labels(self, name: str) -> Mapping[float, str] | None:
        """Of a labelled parameter or future outcome: each label by the value that stands for it."""
        definition = self.roles.members.get(name)
        return self.scope.labels_of(definition.statement.target.name) if definition else None

    @cached_property
    def derived(self) -> Mapping[str, Value]:
        """Every single derived quantity by name."""
        return ByMember((d.members, partial(take_rows, f)) for d, f in self.formulas.items())

    @cached_property
    def tables(self) -> dict[Table, int]:
        """Each observed table, with the number of rows in those before it."""
        tables = list(dict.fromkeys(o.table for o in self.observations))
        return dict(zip(tables, accumulate(map(len, tables), initial=0), strict=False))

    @cached_property
    def rows(self) -> int:
        """Of the observed tables. That includes rows with a count of 0, or with no `lag`."""
        return sum(map(len, self.tables)) if self.cut is None else self.cut

    @cached_property
    def without_lags(self) -> dict[str, int]:
        """For each outcome that has any, the rows that are left out for want of earlier values."""
        lines = {o.statement.target.name: o for o in self.observations if len(o.x) < len(o.table)}
        found = {
            name: ~self.roles.has_lags(o.table, self.roles.inputs(o.statement))[: self.cut]
            for name, o in lines.items()
        }
        return {name: int(lacking.sum()) for name, lacking in found.items() if lacking.any()}

    @cached_property
    def factors(self) -> list[Observation]:
        """The whole likelihood, in its simplest terms."""
        return [term for seen in (*self.observations, *self.facts) for term in seen.factors()]

    @cached_property
    def constant_log_likelihood(self) -> float:
        """Of the factors that depend on no parameter, and so belong to no block."""
        fixed = (o for o in self.factors if not o.distribution.names)
        return float(sum(np.broadcast_to(o.terms()[0], len(o.x)).sum() for o in fixed))

    def first(self, rows: int) -> "Problem":
        """The problem after only so many rows. Means and labels stay those of all the data.

        With no rows it is the prior, so the facts go too.
        """
        kept = ((o, o.rows < rows - self.tables[o.table]) for o in self.observations)
        observations = tuple(o.take(keep) for o, keep in kept if keep.any())
        return replace(self, observations=observations, facts=self.facts if rows else (), cut=rows)

    def continued(self, line: Statement, new: Table) -> Table:
        """New rows of a line, with any lagged columns that they lack read off the fitted rows."""
        for lag in self.roles.lags(line.inputs):
            fitted = self.roles.source(lag.column)
            if fitted is not None and not new.find(lag.name):
                so_far = len(fitted) if self.cut is None else self.cut - self.tables.get(fitted, 0)
                new = continued(first_rows(fitted, min(so_far, len(fitted))), new, lag)
        return new

    def with_priors(self, priors: Mapping[str, Distribution]) -> "Problem":
        """The problem with the priors of some nodes, or of some members of plates, replaced."""
        nodes = [
            replace(part, prior=priors.get(part.name, part.prior))
            for node in self.nodes
            for part in (
                node.unrolled
                if node.name not in priors and priors.keys() & node.members
                else [node]
            )
        ]
        return replace(self, nodes=in_dependency_order(nodes))

    def value(self, expression: Expression) -> Value:
        for use in names_in(expression):
            self.roles.check(use)
        return self.scope.value(expression)


def bind(
    roles: Roles,
    outcomes: Iterable[Statement] = (),
    supplied: Mapping[str, Distribution] | None = None,
    scope: Scope | None = None,
) -> Problem:
    """Fill in the data. `outcomes` are lines without data that are not to become parameters.

    `supplied` are priors that come as objects, and not as text.
    """
    scope = scope or Scope(roles)
    for name, prior in (supplied or {}).items():
        node = Parameter(name, roles.members[name].statement, prior)
        scope.shared.priors[roles.members[name]] = Prior([node], node.variable)
    left_out = {statement.target.name for statement in outcomes}
    _refuse_too_many(roles)
    # A prior that clashes with a column also spoils the lines that use it, so it is met first.
    lines = sorted(roles.observed, key=lambda line: line.target.name not in roles.model.used)
    bound = {id(line): _observed(scope, line) for line in lines}
    observations = tuple(part for line in roles.observed for part in bound[id(line)])
    formulas, drawn = {}, list[Parameter]()
    for definition in roles.definitions:
        statement = definition.statement
        if statement.target.name in left_out | roles.outcomes:
            continue
        if statement.family:
            drawn += scope.prior(definition).nodes
        if statement.kind == "future":
            formulas[definition] = scope.prior(definition).value
        elif statement.kind == "=" and not isinstance(statement.body, Constant):
            with suppress(VariesByRow):
                formulas[definition] = scope.defined(definition)
    payoffs = {
        name: take_rows(scope.defined(action), action.positions[name])
        for name, action in roles.actions.items()
    }
    ordered = in_dependency_order(drawn)
    nodes, future = (tuple(p for p in ordered if p.statement.kind == k) for k in ("~", "future"))
    facts: tuple[Observation, ...] = ()
    if stated := [line for line in roles.model.statements if line.kind == "observe"]:
        discrete = {member for node in ordered if node.discrete for member in node.members}
        facts = tuple(fact for line in stated for fact in facts_of(scope, line, discrete))
    _refuse_fitting_the_future(future, nodes, observations + facts)
    return Problem(scope, nodes, observations, formulas, payoffs, facts, future)


def _observed(scope: Scope, line: Statement) -> list[Observation]:
    parts = list(observations_of(scope, line))
    if not parts or any(part.distribution.names for part in parts):
        return parts
    # With no parameter at all the model is a plain hypothesis, unless other lines use this one.
    roles = scope.roles
    uses = roles.reach(use for other in roles.model.statements for use in other.inputs)
    if any(d.statement.kind == "~" for d in roles.definitions) or any(
        use.name == line.target.name for use in uses
    ):
        raise line.place.error(
            f"This looks like a prior, but `{line.target.name}` clashes with data of that name, "
            "and as an observation the line depends on no parameter. Rename the parameter or, if "
            "the line describes the data, put an unknown among its arguments."
        )
    return parts


def _refuse_fitting_the_future(
    future: tuple[Parameter, ...], nodes: tuple[Parameter, ...], seen: tuple[Observation, ...]
) -> None:
    to_come = {member for node in future for member in node.members}
    lines = [(p.statement, p.prior) for p in nodes] + [(o.statement, o.distribution) for o in seen]
    for statement, distribution in lines if to_come else ():
        if used := sorted(distribution.names & to_come):
            raise statement.place.error(
                f"A future outcome is never fitted, so this line cannot depend on {listing(used)}. "
                "Drop `future` to make it a parameter."
            )


def _refuse_too_many(roles: Roles) -> None:
    count = sum(len(d.members) for d in roles.definitions if d.statement.kind == "~")
    if count > MAX_PARAMETERS:
        raise FitError(
            f"The model has {count:,} parameters, past the limit of {MAX_PARAMETERS:,}. Check "
            "that its groups are the columns you meant, or fit them apart with --by "
            "(in Python, gb.fit_by)."
        )
