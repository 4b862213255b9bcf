"""Observed lines bound to their rows: the terms of the likelihood."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

import numpy as np

from gridbayes.belief import Array
from gridbayes.data import Table
from gridbayes.errors import DataError
from gridbayes.families.distribution import Distribution
from gridbayes.formula.logarithms import log_between
from gridbayes.formula.tree import Formula, Members, Value, names, parts, take_rows
from gridbayes.language.syntax import Name, Statement
from gridbayes.model import distributions
from gridbayes.model.groups import distinct_rows, rows_by_code
from gridbayes.model.inline import inline_table
from gridbayes.model.roles import table_of
from gridbayes.model.scope import Scope
from gridbayes.model.statistics import counts_of


@dataclass(frozen=True, eq=False)
class Observation:
    """Rows of one observed line that are all censored or all not.

    The true value of a censored row lies above `x`, and at most at `upper` if that is given.
    """

    statement: Statement
    table: Table
    rows: Array
    columns: tuple[str, ...]
    x: Array
    distribution: Distribution
    censored: bool = False
    upper: Array | None = None
    counts: Array | None = None  # of `repeated`

    @property
    def weights(self) -> Array:
        """How many times each row was observed."""
        return np.ones(len(self.x)) if self.counts is None else self.counts

    def take(self, keep: Array) -> "Observation":
        kept = self.distribution.map(lambda value: take_rows(value, keep))
        upper, counts = (None if a is None else a[keep] for a in (self.upper, self.counts))
        rows, x = self.rows[keep], self.x[keep]
        return replace(self, rows=rows, x=x, distribution=kept, upper=upper, counts=counts)

    def by_member(self, but: Set[str] = frozenset()) -> list["Observation"]:
        """In parts whose rows pick the same members of every plate, and so have plain variables.

        Plates with any of the members `but` are left as they are.
        """
        leaves = (part for value in self.distribution.values for part in parts(value))
        picks = (p for p in leaves if isinstance(p, Members) and p.names.isdisjoint(but))
        if not (codes := list({id(p): p.codes for p in picks}.values())):
            return [self]
        return list(map(self.take, rows_by_code(distinct_rows(codes)[1])))

    def factors(self) -> list["Observation"]:
        """Observations with the same likelihood between them, in the family's simplest terms."""
        if self.censored or self.distribution.truncated:
            return [self]
        found = [
            part
            for keep, x, distribution in self.distribution.family.factors(self.x)
            for part in _part(replace(self, x=x, distribution=distribution), keep)
        ]
        return found or [self]

    def terms(self) -> tuple[Value, list[Value]]:
        """Row by row: the log likelihood of all its repeats, and what must not be negative."""
        of, slack = self.distribution, []
        if self.upper is not None:
            term = log_between(*of.log_tails(self.x), *of.log_tails(self.upper))
        elif self.censored:
            term = of.log_tails(self.x)[1]
        else:
            term, slack = of.log_density_inside(self.x), of.slack(self.x)
        return (term if self.counts is None else self.counts * term), slack

    def describe(self, which: Array) -> str:
        return self.describe_rows(self.rows[np.broadcast_to(which, self.rows.shape)])

    def describe_rows(self, rows: Array) -> str:
        """Rows of the table, with the values in them that this line uses."""
        return self.table.describe(np.isin(np.arange(len(self.table)), rows), *self.columns)


def observations_of(scope: Scope, statement: Statement) -> Iterator[Observation]:
    """An observed line's rows, in parts that each have one formula for their likelihood."""
    roles, name = scope.roles, statement.target.name
    uses = roles.inputs(statement)
    table = table_of(roles, uses) or inline_table({name: (0.0,)})  # one row, for `y = 3 + 3`
    scope, rows = scope.over(table), np.arange(len(table))
    if not len(rows):
        return
    used = roles.has_lags(table, uses)
    if not used.any():
        raise statement.place.error(
            "No row has the earlier values that `lag` needs. Give more rows.", DataError
        )
    distribution = scope.distribution(statement)
    x: Value = table.open_below(name) if statement.upto and scope.is_column(name) else None
    if x is None:
        x = distributions.outcomes(scope, statement, distribution)
    _refuse_non_observation(statement, x, distribution)
    x, columns = np.broadcast_to(x, len(rows)), tuple(roles.columns(uses))
    whole = Observation(statement, table, rows, columns, x, distribution)
    if statement.repeated:
        whole = replace(whole, counts=counts_of(scope, statement.repeated))
        if not (used := used & (whole.weights > 0)).any():
            raise statement.repeated.place.error("Every count is 0. Give some data.", DataError)
    exact: Array = used
    if (upper := _upper_bounds(whole, scope)) is not None:
        exact, unbounded = used & (upper == x), upper == np.inf
        yield from _part(replace(whole, censored=True), used & unbounded)
        yield from _part(replace(whole, censored=True, upper=upper), used & ~exact & ~unbounded)
    mass = distribution.family.has_mass(x)
    has_mass = np.asarray(not names(mass) and mass > 0)
    yield from _part(whole, exact & has_mass)
    yield from _part(whole, exact & ~has_mass)


def _part(whole: Observation, keep: Array) -> list[Observation]:
    return [whole] if keep.all() else [whole.take(keep)] if keep.any() else []


def _upper_bounds(whole: Observation, scope: Scope) -> Array | None:
    """What each true value is at most: the recorded one itself where that is exact."""
    if not (suffix := whole.statement.censored or whole.statement.upto):
        return None
    [written], is_flag = suffix.args, suffix.function == "censored"
    if (
        not is_flag
        and isinstance(written, Name)
        and scope.roles.stored(written.name) == written.name in whole.columns
    ):
        value = whole.table.upper_bounds(written.name)
    else:
        value = scope.value(written)
    if isinstance(value, Formula):
        kind = "0s and 1s" if is_flag else "upper bounds"
        raise suffix.place.error(
            f"`{suffix.function}` takes a column of {kind}, and not a parameter."
        )
    if is_flag and (odd := ~np.isin(value, (0, 1))).any():
        raise DataError(
            f"Line {suffix.place.line}: `{suffix.place}` needs 0 or 1; see {whole.describe(odd)}. "
            "Write 1 where the true value is larger than the one recorded, and 0 where it is exact."
        )
    if not is_flag and (odd := ~(value >= whole.x)).any():
        raise DataError(
            f"Line {suffix.place.line}: `{suffix.place}` must not be below the recorded value; see "
            f"{whole.describe(odd)}. Record the lower end, and give the upper one to `upto`."
        )
    return np.where(value, np.inf, whole.x) if is_flag else np.broadcast_to(value, whole.x.shape)


def _refuse_non_observation(statement: Statement, x: Value, distribution: Distribution) -> None:
    name, error = statement.target.name, statement.place.error
    if isinstance(x, Formula):
        raise error(f"`{name}` is defined twice, by `~` and by `=`. Remove or rename one.")
    if statement.grid or statement.ordered:
        lacks = "has no grid. Put `grid`" if statement.grid else "has no order. Put `ordered`"
        raise error(f"`{name}` is observed, so it {lacks} on a parameter.")
    if not distribution.family.proper:
        raise error(f"`{name}` is observed, so it cannot be flat. Choose another family.")
    if names(*distribution.family.atoms()):
        raise error(
            f"`{name}` is observed, so a single value in its Mixture must be a known number. "
            "For an unknown one, use a narrow family around it."
        )
