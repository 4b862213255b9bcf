"""`mean`, `sd`, `sum`, `min` and `max` of a column's fitted rows, or of a group's members."""

from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import DataError
from gridbayes.families.family import COUNT
from gridbayes.formula.operations import STATISTICS
from gridbayes.formula.tree import Value, gap, names, take_rows
from gridbayes.language.syntax import Call, Key, Name, listing, pieces, rewritten, values_in
from gridbayes.model.roles import Roles, table_of

if TYPE_CHECKING:
    from gridbayes.model.scope import Scope


def statistic(scope: "Scope", call: Call, depth: int) -> Value:
    """Of a group's members, or of all the rows that were fitted, whichever rows are in hand."""
    if id(call) not in scope.shared.statistics:
        if values := _of_members(scope, call, depth):
            found = STATISTICS[call.function](values, np.ones(len(values)))
            _refuse_undefined_sd(call, len(values))
        else:
            table = table_of(scope.roles, values_in(call.args[0]))
            found = _of_column(scope.over(table), call, depth)
        scope.shared.statistics[id(call)] = call, found if names(found) else float(found)
    return scope.shared.statistics[id(call)][1]


def _of_members(scope: "Scope", call: Call, depth: int) -> list[Value]:
    """The argument's value for each member of the groups in it; none if it has no group."""
    roles, [of] = scope.roles, call.args
    uses = [use for use in roles.reach(values_in(of)) if _is_group(roles, use)]
    columns = tuple(dict.fromkeys(filter(None, chain(*map(roles.group_columns, uses)))))
    grouping = roles.grouping(columns, call.place) if columns else None
    seen = grouping.labels if grouping else []
    is_one_grouping = all(roles.group_columns(use) == (columns or (None,)) for use in uses)
    for use in uses if is_one_grouping else ():
        if (labels := _labels_of(roles, use, seen)) != seen:
            return [_at_label(scope, call, label, depth) for label in labels]
    if not grouping:
        return []
    each = scope.within(grouping).value(of, depth + 1)
    return [take_rows(each, i) for i in range(len(seen))]


def _is_group(roles: Roles, use: Name) -> bool:
    """Whether a key is a column or, where there are no data, has an `order` line."""
    listed = (roles.order(key.word) for key in use.keys if not key.quoted)
    return any(roles.group_columns(use)) or (roles.table is None and any(listed))


def _labels_of(roles: Roles, group: Name, seen: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Shares, and members with a line of their own, need have no row. Cuts lack the last label."""
    lines = [d for d in roles.definitions if d.statement.target.name == group.name]
    if joint := [label for line in lines for label in line.joint_labels]:
        return [(label,) for label in joint]
    own = (tuple(key.word for key in d.statement.target.keys) for d in lines if not d.grouping)
    return list(dict.fromkeys([*seen, *own]))


def _at_label(scope: "Scope", call: Call, label: tuple[str, ...], depth: int) -> Value:
    """The argument, with one label in place of each group's columns."""
    roles, [of], keys = scope.roles, call.args, tuple(Key(word, quoted=True) for word in label)
    own = {id(use) for use in values_in(of) if _is_group(roles, use)}
    formula = rewritten(of, lambda use: replace(use, keys=keys) if id(use) in own else use)
    if columns := roles.columns(values_in(formula)):
        raise call.place.error(
            "The members of this group are not the labels that the rows have, so "
            f"{listing(columns)} cannot be matched to them. Use only the group and parameters "
            "here, or name each member."
        )
    return scope.within(None).value(formula, depth + 1)


def _of_column(scope: "Scope", call: Call, depth: int) -> Value:
    [of] = call.args
    values = scope.value(of, depth + 1)
    if scope.table is None or not isinstance(values, np.ndarray):
        raise call.place.error(
            f"`{call.function}` of one argument works on a column of the data or on a "
            "group, such as `p[site]`. Name one, or write the formula out."
        )
    counts = _repeats(scope, call, depth) * scope.roles.has_lags(scope.table, values_in(of))
    if not counts.all():
        values, counts = values[counts > 0], counts[counts > 0]
    if not len(values):
        raise call.place.error("No row has a value for this. Give more rows.", DataError)
    _refuse_undefined_sd(call, counts.sum())
    if call.function == "sd" and not gap(values.max(), values.min()):
        raise call.place.error(
            f"`{of.place}` is constant, at {values[0]:g}, in the rows that are fitted, so its "
            "sd is 0. Leave this term out, or put a number in place of the sd.",
            DataError,
        )
    return STATISTICS[call.function](values, counts)


def _repeats(scope: "Scope", call: Call, depth: int) -> Value:
    """How often each row counts in a statistic: as often as the observed lines say."""
    roles = scope.roles
    lines = [s for s in roles.observed if table_of(roles, [s.target]) is scope.table]
    suffixes = {str(s.repeated.args[0].place): s.repeated for s in lines if s.repeated}
    if not suffixes or any(piece is call for s in suffixes.values() for piece in pieces(s)):
        return 1.0
    suffix, *others = suffixes.values()
    if others:
        raise call.place.error(
            f"The rows are repeated by {listing(suffixes)} in different lines, so this has no "
            "single meaning. Put a number in its place."
        )
    return counts_of(scope, suffix, depth)


def counts_of(scope: "Scope", suffix: Call, depth: int = 0) -> Array:
    """The argument of `repeated`, for each row."""
    counts = scope.value(suffix.args[0], depth + 1)
    if names(counts) or scope.table is None:
        raise suffix.place.error("`repeated` takes a column of counts, and not a parameter.")
    counts = np.broadcast_to(counts, len(scope.table))
    if (odd := ~COUNT.holds(counts)).any():
        rows = scope.table.describe(odd, *scope.roles.columns(values_in(suffix)))
        raise suffix.place.error(
            f"A count must be {COUNT.phrase}; see {rows}. Correct the data.", DataError
        )
    return counts


def _refuse_undefined_sd(call: Call, count: float) -> None:
    if count < 2 and call.function == "sd":
        raise call.place.error("`sd` needs two rows or more. Put a number in its place.")
