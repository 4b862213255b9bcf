"""One fit for each segment of the data: like ones together, and the rest over an executor."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

from gridbayes.belief.arrays import ReadOnly
from gridbayes.data import Table
from gridbayes.errors import Error
from gridbayes.language.expressions import parse_conditional
from gridbayes.language.parser import parse
from gridbayes.model.computed_columns import segments_of
from gridbayes.model.roles import Roles
from gridbayes.model.selection import Selection
from gridbayes.results import text
from gridbayes.results.answers import answer
from gridbayes.results.exports import frame
from gridbayes.results.fitting import fit_table
from gridbayes.results.like_segments import answer_together
from gridbayes.results.parallel import in_parallel
from gridbayes.results.quantity import records_of, rounded
from gridbayes.results.refusals import answering
from gridbayes.results.result import Result
from gridbayes.results.source import load

MAX_SEGMENTS = 100_000
WORTH_SHARING = 1.5  # seconds of work below which starting processes would cost more than it saves
BATCHES = 32


@dataclass(frozen=True, repr=False)
class Segments(Result):
    by: str  # the column, or several with commas between them
    answers: Mapping[str, dict[str, Any]]  # by label, each as `Summary.to_dict` gives it
    failures: Mapping[str, str]  # by label, why it was refused
    dropped: int = 0  # rows with missing values

    def records(self) -> list[dict[str, Any]]:
        """One table: a row for each quantity in each segment, and one for each failure."""
        rows = []
        for label, found in self.answers.items():
            decision = (
                {k: found["decision"][k] for k in ("best", "evpi")} if found["decision"] else {}
            )
            shared = {f"P({k})": v for k, v in found["probabilities"].items()} | decision
            for name, figures in (found["parameters"] | found["derived"]).items():
                known = {"segment": label, "rows": found["rows"]}
                rows += [known | record | shared for record in records_of(name, figures)]
        return rows + [{"segment": label, "refused": why} for label, why in self.failures.items()]

    def to_frame(self, backend: str = "pandas") -> Any:
        return frame(self.records(), backend)

    def to_dict(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "segments": dict(self.answers),
            "failures": dict(self.failures),
            "dropped": self.dropped,
        }

    @property
    def table(self) -> text.Table:
        records = [record for record in self.records() if "refused" not in record]
        extras = [
            key for key in (records[0] if records else ()) if key == "best" or key.startswith("P(")
        ]
        entries = (a["parameters"] | a["derived"] for a in self.answers.values())
        of_labels = {
            record["name"]
            for entry in entries
            for name, figures in entry.items()
            if "probabilities" in figures
            for record in records_of(name, figures)
        }
        figures = ["mean", "sd", "5%", "median", "95%"]
        shown = figures * any(r["name"] not in of_labels for r in records)
        shown += ["chance"] * bool(of_labels)
        body = []
        for r in records:
            notes = (r[k] if k == "best" else text.percent(r[k], error=0) for k in extras)
            if r["name"] in of_labels:
                cells = {"chance": text.percent(r["mean"])}
            else:
                cells = dict(zip(figures, rounded(r), strict=True))
            values = (cells.get(heading, "") for heading in shown)
            body.append([r["segment"], f"{r['rows']:,}", r["name"], *values, *notes])
        headings = self.by, "rows", "quantity", *shown, *extras
        return text.Table(f"Estimates by {self.by}", headings, body, left=(0, 2))

    @property
    def notes(self) -> list[str]:
        warnings = [f"Warning for {k}: {w}" for k, a in self.answers.items() for w in a["warnings"]]
        if self.dropped:
            warnings.append(f"Left out {text.count(self.dropped, 'row')} with missing values.")
        return warnings + [f"No answer for {label}: {why}" for label, why in self.failures.items()]

    def __str__(self) -> str:
        return "\n\n".join([*map(text.printable, self.notes), str(self.table)])


@answering
def fit_by(
    model: str | PathLike[str],
    data: Any,
    by: str | Sequence[str],
    *,
    prob: tuple[str, ...] | list[str] = (),
    executor: Executor | None = None,
    where: str | None = None,
    drop_missing: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dates: str | None = None,
    keep_rows: bool = False,
) -> Segments:
    """Fit the model to the rows of each label of a column, or each combination in several.

    A segment that fails spares the rest.
    """
    names: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise Error('`by` is the name of a column, or a list of names such as ["shop", "year"].')
    source = load(model)[0]
    selection = Selection(where, drop_missing, sheet, decimal, encoding, dates, keep_rows)
    parsed, conditions = parse(source), [prob] if isinstance(prob, str) else list(prob)
    for condition in conditions:
        parse_conditional(condition)
    table, dropped = selection.choose(selection.read(data), parsed, also=names)
    selection.refuse_empty(table)
    roles = Roles(parsed, table)
    roles.refuse_slips()
    rows, by = table.rows_by_label(*names), ", ".join(names)
    labels = list(rows)
    if len(labels) > MAX_SEGMENTS:
        raise Error(
            f"`{by}` has {len(labels):,} labels, past the limit of {MAX_SEGMENTS:,}. "
            "Choose another column."
        )
    results: dict[str, dict[str, Any] | str] = {}
    results |= answer_together(parsed, table.select(roles.used_columns), rows, conditions)
    if rest := [label for label in labels if label not in results]:
        parts = list(map(segments_of(table, names, roles.used_columns).__getitem__, rest))
        results |= zip(rest, _results(source, parts, conditions, executor), strict=True)
    answers = {label: r for label in labels if isinstance(r := results[label], dict)}
    failures = {label: r for label in labels if isinstance(r := results[label], str)}
    if not answers:
        raise Error(f"No segment could be fitted. For {labels[0]}: {failures[labels[0]]}")
    return Segments(by, ReadOnly(answers), ReadOnly(failures), dropped)


def _results(
    source: str, parts: list[Table], conditions: list[str], executor: Executor | None
) -> Iterator[dict[str, Any] | str]:
    if executor is None:
        start = time.perf_counter()
        yield from _fit_batch(source, parts[:3], conditions)
        each, parts = (time.perf_counter() - start) / 3, parts[3:]
        if each * len(parts) < WORTH_SHARING:
            yield from _fit_batch(source, parts, conditions)
            return
    size, work = 1 + len(parts) // BATCHES, partial(_fit_batch, source, conditions=conditions)
    batches = [parts[i : i + size] for i in range(0, len(parts), size)]
    with in_parallel(work, batches, executor) as futures:
        for future in futures:
            yield from future.result()


@answering
def _fit_batch(
    source: str, parts: list[Table], conditions: list[str]
) -> list[dict[str, Any] | str]:
    model, results = parse(source), list[dict[str, Any] | str]()
    for table in parts:
        try:
            results.append(answer(fit_table(model, table), conditions))
        except Error as error:
            results.append(str(error))
    return results
