"""From a model and its data to a posterior."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from gridbayes.data import Table, Upload, local
from gridbayes.errors import DataError, ModelError
from gridbayes.inference.solver import solve
from gridbayes.language.parser import Model, parse
from gridbayes.model import validity
from gridbayes.model.name_checks import refuse_unknown_labels
from gridbayes.model.problem import bind
from gridbayes.model.roles import Roles
from gridbayes.model.selection import Selection
from gridbayes.model.updating import with_rows
from gridbayes.results.posterior import Origin, Posterior
from gridbayes.results.refusals import answering
from gridbayes.results.source import load


@answering
def fit(
    model: str | PathLike[str],
    data: Any = None,
    *,
    where: str | None = None,
    drop_missing: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dates: str | None = None,
    keep_rows: bool = False,
) -> Posterior:
    """Fit a model, given as text or a path, to a file, a dict of columns or a dataframe."""
    source, file = load(model)
    selection = Selection(where, drop_missing, sheet, decimal, encoding, dates, keep_rows)
    origin = Origin(selection, files=_files(file, data))
    return from_source(parse(source), data, origin)


@answering
def fit_upload(text: str, upload: Upload | None, selection: Selection) -> Posterior:
    """Fit text to bytes. Neither is ever taken for a path, so a page may supply both."""
    if not isinstance(text, str) or not isinstance(upload, Upload | None):
        raise ModelError("Give the model as text, and the data as uploaded bytes.")
    return from_source(parse(text), upload, Origin(selection))


@answering
def prior(model: str | PathLike[str], rows: Any = None) -> Posterior:
    """What the model says before any outcome. `rows` supplies its labels, means and columns."""
    (source, file), selection = load(model), Selection()
    table = None if rows is None else selection.read(rows)
    if table is not None:
        selection.refuse_empty(table)
    roles = Roles(parse(source), table)
    problem = bind(roles, roles.unobserved_outcomes).first(0)
    validity.check(problem)
    return Posterior(solve(problem), Origin(files=_files(file, rows)))


def from_source(model: Model, data: Any, origin: Origin) -> Posterior:
    selection, table, dropped = origin.selection, None, 0
    if data is not None:
        table, dropped = selection.choose(selection.read(data), model)
        selection.refuse_empty(table)
    elif selection.where is not None:
        raise DataError("A filter needs data to filter. Give a data file, or leave it out.")
    roles = Roles(model, table)
    roles.refuse_slips()
    if table is None:
        refuse_unknown_labels(roles, model.expressions)
    return _fit(roles, replace(origin, dropped=dropped))


def fit_table(model: Model, table: Table) -> Posterior:
    """Fit some of the rows that `Selection.choose` gave."""
    return _fit(Roles(model, table), Origin())


def extended(posterior: Posterior, data: Any) -> Posterior:
    """The same model on its rows so far, followed by more."""
    problem = posterior.fitted.problem
    origin = replace(posterior.origin, files=posterior.origin.files + _files(data))
    if not problem.roles.model.is_all_text:
        raise ModelError("A likelihood given as a function has no rows. Fit it again instead.")
    new = origin.selection.read(data)
    if not len(new):
        return posterior
    if not posterior.rows and not problem.roles.inline:
        return from_source(problem.roles.model, new, origin)
    roles, dropped = with_rows(problem, new, origin.selection)
    return _fit(roles, replace(origin, dropped=origin.dropped + dropped))


def _fit(roles: Roles, origin: Origin) -> Posterior:
    problem = bind(roles)
    validity.check(problem)
    return Posterior(solve(problem), origin)


def _files(*sources: Any) -> tuple[Path, ...]:
    return tuple(local(s).absolute() for s in sources if isinstance(s, str | PathLike))
