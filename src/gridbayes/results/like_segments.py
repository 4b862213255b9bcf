"""The answers of many like segments at once, as `answer` would give them one by one.

A segment is left for a fit of its own if any figure misses its target, or it might be refused or
get a warning.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gridbayes import belief
from gridbayes.analysis.checks.screening import may_conflict, may_press, may_run_to_one_side
from gridbayes.belief import Array
from gridbayes.data import Table
from gridbayes.errors import Error
from gridbayes.formula import tree
from gridbayes.formula.tree import Formula, Value, names
from gridbayes.inference.batch.approximation import METHOD, parameters_of
from gridbayes.inference.batch.blocks import FEWEST, LikeBlocks, are_alike
from gridbayes.inference.batch.contests import Contest
from gridbayes.inference.batch.questions import Question, summaries
from gridbayes.inference.summary_table import FIGURES, SummaryTable
from gridbayes.language.expressions import parse_conditional
from gridbayes.language.parser import Model
from gridbayes.model.splitting import split
from gridbayes.model.stacking import Stack, Unlike
from gridbayes.results.slips import slips
from gridbayes.results.summary import decision_entry

Answer = dict[str, Any]

ROWS_AT_ONCE = 2**17  # which keeps memory small, and each step short enough for Ctrl-C


def answer_together(
    model: Model, table: Table, rows: Mapping[str, Array], conditions: Sequence[str]
) -> Iterator[tuple[str, Answer]]:
    """`rows` are those of each segment."""

    def stacked(labels: list[str]) -> Stack:
        own = [rows[label] for label in labels]
        segments = np.repeat(np.arange(len(own)), list(map(len, own)))
        return Stack(model, table.take(np.concatenate(own)), segments)

    def accepted(labels: list[str]) -> list[str]:
        """Less those that are refused, which are found by halving."""
        try:
            with suppress(Unlike):
                stacked(labels)
        except Error:
            half = len(labels) // 2
            return accepted(labels[:half]) + accepted(labels[half:]) if half else []
        return labels

    pending = _by_kind(list(rows), np.cumsum(list(map(len, rows.values()))) // ROWS_AT_ONCE)
    while pending:
        if len(labels := pending.pop()) < FEWEST:
            continue
        try:
            yield from ((labels[i], found) for i, found in _answers(stacked(labels), conditions))
        except Unlike as unlike:
            if unlike.kinds is not None and np.ptp(unlike.kinds + 0):
                pending += _by_kind(labels, unlike.kinds)
        except Error:
            if len(rest := accepted(labels)) < len(labels):
                pending.append(rest)


def _by_kind(labels: list[str], kinds: Array) -> list[list[str]]:
    found: dict[int, list[str]] = {}
    for label, kind in zip(labels, kinds.tolist(), strict=True):
        found.setdefault(kind, []).append(label)
    return list(found.values())


def _answers(stack: Stack, conditions: Sequence[str]) -> list[tuple[int, Answer]]:
    blocks, count, payoffs = split(stack.problem), len(stack.rows), stack.payoffs
    rivals = {condition: [0.0, *_shortfalls(_event(stack, condition))] for condition in conditions}
    if len(payoffs) == 1 or not all(map(are_alike, blocks)):
        raise Unlike
    sets = list(map(LikeBlocks, blocks))
    derived = {name: Question(sets, formula, count) for name, formula in stack.derived.items()}
    events = {condition: Contest(sets, formulas, count) for condition, formulas in rivals.items()}
    choices = [Contest(sets, list(payoffs.values()), count)] if payoffs else []
    asked: list[Question | Contest] = [each for each in derived.values() if names(each.formula)]
    if not all(each.is_open for each in [*asked, *events.values(), *choices]):
        raise Unlike
    tables, evidence, sound = _parameters(stack, sets)
    estimates = {name: tables[name].values for name in stack.pooled.unknowns}
    figures = {name: _figures(asked, sound) for name, asked in derived.items()}
    probabilities = {condition: each.answer(sound)[0][0] for condition, each in events.items()}
    actions = choices[0].decide(sound) if choices else np.zeros((0, 3, count))
    for values in (*estimates.values(), *figures.values(), *probabilities.values(), actions):
        sound &= np.isfinite(values).reshape(-1, count).all(axis=0)

    kept, warnings = np.flatnonzero(sound), list(slips(stack.pooled))
    proper = all(node.prior.proper for node in stack.problem.nodes)
    columns = {
        "rows": stack.rows[kept].tolist(),
        "parameters": _by_segment({k: _entries(x, kept) for k, x in estimates.items()}, kept),
        "derived": _by_segment({k: _entries(x, kept) for k, x in figures.items()}, kept),
        "decision": [
            _decision(payoffs, each) for each in actions.transpose(2, 0, 1)[kept].tolist()
        ],
        "log_evidence": evidence[kept].tolist() if proper else [None] * len(kept),
        "error": np.max([table.row_errors for table in tables.values()], axis=0)[kept].tolist(),
        "method": [METHOD] * len(kept),
        "warnings": [warnings.copy() for _ in kept],
        "probabilities": _by_segment({k: p[kept].tolist() for k, p in probabilities.items()}, kept),
    }
    return list(zip(kept.tolist(), _by_segment(columns, kept), strict=True))


def _parameters(
    stack: Stack, sets: Sequence[LikeBlocks]
) -> tuple[dict[str, SummaryTable], Array, Array]:
    """Their figures, the log evidence, and whether each segment is clear of every warning."""
    tables: dict[str, SummaryTable] = {}
    evidence, suspect = np.zeros(len(stack.rows)), np.zeros(len(stack.rows), bool)
    seen = stack.problem.observations
    rows = np.sum([np.bincount(stack.segments[o.rows], o.weights, len(evidence)) for o in seen], 0)
    for like in sets:
        found, (log_evidence, _) = parameters_of(like)
        tables |= zip((node.name for node in like.block.nodes), found, strict=True)
        if like.block.observations:
            evidence += log_evidence
            pressing = [may_press(node, tables[node.name]) for node in like.block.nodes]
            suspect |= may_conflict(like, tables, rows) | np.any(pressing, axis=0)
    suspect |= may_run_to_one_side(seen, stack.segments, tables)
    return tables, evidence, ~suspect & np.isfinite(evidence)


def _event(stack: Stack, condition: str) -> Value:
    event, given = parse_conditional(condition)
    if given:
        raise Unlike
    return stack.value(event)


def _shortfalls(holds: Value) -> list[Value]:
    """For comparisons joined by `and`, the quantities that are all below 0 when they hold."""
    match holds:
        case Formula(op=tree.where, args=(first, second, float(0))):
            return _shortfalls(first) + _shortfalls(second)
        case Formula(op=np.abs | np.sign, args=(inner,)):
            return _shortfalls(inner)
        case Formula(op=np.heaviside, args=(Formula(op=tree.gap, args=(larger, smaller)), _)):
            return [each - larger for each in _greatest_of(smaller)]
    raise Unlike


def _greatest_of(value: Value) -> list[Value]:
    match value:
        case Formula(op=np.maximum, args=(first, second)):
            return _greatest_of(first) + _greatest_of(second)
        case Formula(op=np.abs, args=(inner,)):
            return [inner, -inner]
    return [value]


def _figures(asked: Question, sound: Array) -> Array:
    """[figure, segment]"""
    if names(asked.formula):
        return summaries(asked, sound)[0].values
    return np.array([np.full(len(sound), 0.0 if x == "sd" else asked.formula) for x in FIGURES])


def _entries(figures: Array, kept: Array) -> list[dict[str, float]]:
    return [dict(zip(FIGURES, own, strict=True)) for own in figures.T[kept].tolist()]


def _by_segment(columns: Mapping[str, Sequence[Any]], kept: Array) -> list[dict[str, Any]]:
    return [{name: column[i] for name, column in columns.items()} for i in range(len(kept))]


def _decision(payoffs: Mapping[str, Value], figures: list[list[float]]) -> dict[str, Any] | None:
    actions = {name: belief.Action(*own) for name, own in zip(payoffs, figures, strict=True)}
    return decision_entry(belief.Decision(actions)) if actions else None
