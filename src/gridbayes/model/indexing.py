"""Which member of a group each row uses: `p[variant]`, `p[A]`, `a[site, year]` or `p[bowl]`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.operations import equal
from gridbayes.formula.tree import Plate, Value, add, choose, pick, take_rows
from gridbayes.language.syntax import (
    Key,
    Name,
    indexed,
    listing,
)
from gridbayes.model import priors
from gridbayes.model.definitions import Definition
from gridbayes.model.groups import Labels, combinations

if TYPE_CHECKING:
    from gridbayes.model.scope import Scope


def picked(scope: "Scope", use: Name, depth: int) -> Value:
    """The members of a group that these rows use."""
    roles, columns = scope.roles, scope.roles.group_columns(use)
    lines = roles.model.definitions[use.name]
    if labels := _picking_labels(scope, use):
        each = [replace(use, keys=(Key(label, quoted=True),)) for label in labels.values()]
        picker, options = scope.member(use.keys[0].word), [picked(scope, u, depth) for u in each]
        return choose(add([i * equal(picker, x) for i, x in enumerate(labels)]), options)
    whole = roles.line(lines[0]) if len(lines) == 1 else None
    own = whole.grouping if whole and whole.grouping and whole.grouping.columns == columns else None
    # On the group's own rows or labels, the members need not be looked up by name.
    if whole and own and lines[0].family and not scope.new:
        if scope.grouping is own:
            return _members(scope, whole, np.arange(len(own.labels)), depth)
        if scope.table is own.table:
            return _members(scope, whole, own.codes, depth)
    wanted, codes = _wanted(scope, use, columns)
    if whole and own and lines[0].kind == "=":
        return scope.written_out(whole, depth)  # so it may use columns that vary within a label
    for i, name in enumerate(wanted):
        if name not in roles.members and name not in scope.unseen:
            _admit(scope, use, name, int(np.argmax(codes == i)))
    definition, *others = {roles.members.get(name) for name in wanted}
    if definition and definition.plate and not others:
        positions = np.array([definition.positions[name] for name in wanted])
        return _members(scope, definition, positions[codes], depth)
    if all(line.family and not priors.is_composed(line) for line in lines):
        return pick(Plate(use.name, tuple(wanted)), codes)
    return choose(codes, [scope.member(name, depth) for name in wanted])


def _members(scope: "Scope", definition: Definition, positions: Array, depth: int) -> Value:
    assert definition.plate
    if priors.is_composed(definition.statement):
        return take_rows(scope.prior(definition).value, positions)
    if definition.statement.family:
        return pick(definition.plate, positions)
    return take_rows(scope.defined(definition, depth), positions)


def _picking_labels(scope: "Scope", use: Name) -> Mapping[float, str] | None:
    """The labels of `bowl` in `p[bowl]`, where that is a labelled parameter."""
    (word, quoted), *others = use.keys
    if others or quoted or word not in scope.roles.members:
        return None
    return None if indexed(use.name, word) in scope.roles.members else scope.labels_of(word)


def _wanted(scope: "Scope", use: Name, columns: tuple[str | None, ...]) -> tuple[list[str], Array]:
    """The names of the members that are picked, and each row's position among them."""
    if not any(columns):
        return [indexed(use.name, *(key.word for key in use.keys))], np.zeros((), int)
    picking = {}
    for column in filter(None, columns):
        distinct, codes = scope.roles.labels(scope.table_with(column), column, scope.new)
        if not scope.has_rows(column) or (own := scope.by_label(codes)) is None:
            example = next(_siblings(scope, use), use.place)
            raise scope.varies(use, f"Name one label, as in `{example}`.")
        picking[column] = Labels(distinct, own)
    rows = np.zeros_like(next(iter(picking.values())).codes)
    keys = zip(columns, use.keys, strict=True)
    labels, codes = combinations([picking[c] if c else Labels((k.word,), rows) for c, k in keys])
    return [indexed(use.name, *label) for label in labels], codes


def _admit(scope: "Scope", use: Name, name: str, row: int) -> None:
    """A label that the data lack gets a new draw from its group's prior, if that is shared."""
    model = scope.roles.model
    line, *others = model.definitions[use.name]
    shared = line.kind == "~" and not (line.is_joint or line.is_labelled)
    if (
        scope.new
        and shared
        and not others
        and (model.has_unknowns(line) or model.is_non_centred(line))
    ):
        prior = scope.distribution(line)
        scope.unseen[name] = prior.map(lambda value: take_rows(value, row))
        return
    raise use.place.error(
        f"There is no `{name}`: the group has {listing(_siblings(scope, use))}. "
        "Use one of those labels, or give this one a line of its own."
    )


def _siblings(scope: "Scope", use: Name) -> Iterator[str]:
    return (name for name in scope.roles.members if name.startswith(f"{use.name}["))
