"""From a model and its data to a posterior."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from gridbayes.data import Table, Upload
from gridbayes.engine import validity
from gridbayes.engine.problem import bind
from gridbayes.engine.roles import Inline, Roles
from gridbayes.engine.selection import Selection
from gridbayes.engine.solver import solve
from gridbayes.errors import DataError, ModelError
from gridbayes.model.parser import Model, parse
from gridbayes.model.syntax import Constant, listing
from gridbayes.posterior.posterior import Origin, Posterior
from gridbayes.posterior.result import quietly
from gridbayes.posterior.source import load


@quietly
def fit(
    model: str | PathLike[str],
    data: Any = None,
    *,
    where: str | None = None,
    drop_missing: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Posterior:
    """Fit a model, given as text or a path, to a file, a dict of columns or a dataframe."""
    source, file = load(model)
    origin = Origin(Selection(where, drop_missing, sheet, decimal), files=_files(file, data))
    return from_source(parse(source), data, origin)


@quietly
def fit_upload(text: str, upload: Upload | None, selection: Selection) -> Posterior:
    """Fit text to bytes. Neither is ever taken for a path, so a page may supply both."""
    if not isinstance(text, str) or not isinstance(upload, Upload | None):
        raise ModelError("Give the model as text, and the data as uploaded bytes.")
    return from_source(parse(text), upload, Origin(selection))


@quietly
def prior(model: str | PathLike[str], rows: Any = None) -> Posterior:
    """What the model says before any outcome. `rows` supplies its labels, means and other columns."""
    selection = Selection()
    roles = Roles(parse(load(model)[0]), None if rows is None else selection.read(rows))
    problem = bind(roles, roles.unobserved_outcomes).first(0)
    validity.check(problem)
    return Posterior(solve(problem), Origin(selection))


def from_source(model: Model, data: Any, origin: Origin) -> Posterior:
    if data is None:
        if origin.selection.where is not None:
            raise DataError("A filter needs data to filter. Give a data file, or leave it out.")
        return _fit(Roles(model, None), origin)
    table, dropped = origin.selection.choose(origin.selection.read(data), model)
    origin.selection.refuse_empty(table)
    return _fit(Roles(model, table), replace(origin, dropped=dropped))


def fit_table(model: Model, table: Table) -> Posterior:
    """Fit rows that are already chosen."""
    return _fit(Roles(model, table), Origin())


def _fit(roles: Roles, origin: Origin) -> Posterior:
    roles.refuse_slips()
    problem = bind(roles)
    validity.check(problem)
    return Posterior(solve(problem), origin)


def extended(posterior: Posterior, data: Any) -> Posterior:
    """The same model on its rows so far, followed by more."""
    roles, origin = posterior.fitted.problem.roles, posterior.origin
    origin = replace(origin, files=origin.files + _files(data))
    if posterior.fitted.problem.custom:
        raise ModelError("A likelihood given as a function has no rows. Fit it again instead.")
    if not posterior.rows:
        return from_source(roles.model, data, origin)
    new = origin.selection.read(data)
    table, inline = roles.table, roles.inline
    if posterior.fitted.problem.cut:
        table, inline = _first_rows(posterior)
    if table is not None and (not inline or any(map(new.find, roles.used_columns))):
        new, dropped = origin.selection.choose(new, roles.model)
        Roles(roles.model, new)  # refuses a column that clashes with the model
        table, origin = (
            table.concat(new, roles.used_columns),
            replace(origin, dropped=origin.dropped + dropped),
        )
    elif not any(map(new.find, inline)):
        raise DataError(f"The new rows have none of {listing(inline)}. Give them those columns.")
    return _fit(Roles(roles.model, table, _extended_lists(roles, inline, new)), origin)


def _first_rows(posterior: Posterior) -> tuple[Table | None, Inline]:
    """The data of an entry of a history."""
    problem, roles = posterior.fitted.problem, posterior.fitted.problem.roles

    def seen(table: Table | None) -> slice:
        return slice(
            max(problem.rows - problem.tables[table], 0) if table in problem.tables else None
        )

    table = None if roles.table is None else roles.table.take(seen(roles.table))
    return table, {name: values[seen(roles.source(name))] for name, values in roles.inline.items()}


def _extended_lists(roles: Roles, inline: Inline, new: Table) -> Inline:
    """The data that stand in the model, with the new rows after them."""
    lists = dict(inline)
    grown = [
        line for line in roles.observed if line.target.name in inline and new.find(line.target.name)
    ]
    for line in grown:
        size = len(inline[line.target.name])
        for use in roles.reach(roles.inputs(line)):
            member = roles.members.get(use.name)
            if (
                member
                and isinstance(number := member.statement.body, Constant)
                and new.find(use.name)
            ):
                lists[use.name] = (number.value,) * size  # type: ignore[assignment]
    changed = dict.fromkeys(
        [
            *(c for line in grown for c in roles.columns(roles.inputs(line))),
            *lists.keys() - inline.keys(),
        ]
    )
    for name in changed:
        if isinstance(lists[name][0], str):
            labels, codes = new.labels(name)
            lists[name] += tuple(labels[code] for code in codes)
        else:
            lists[name] += tuple(new.numbers(name).tolist())
    return lists


def _files(*sources: Any) -> tuple[Path, ...]:
    return tuple(Path(source).resolve() for source in sources if isinstance(source, str | PathLike))
