"""Rows that sum up others: totals, subtotals, means and the like."""

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np

from gridbayes.data import cells
from gridbayes.data.column import Column, Floats, Indices, Mask
from gridbayes.data.doubts import KEEP, Doubt, View

_TOTAL = (
    r"(?:sub-?|sous-|zwischen|gesamt|teil)?(?:totals?|sum|summe|ergebnis)|gesamt|insgesamt"
    r"|total[et]|totaal|somme|suma|summa|razem|итого|всего|[合总小]计|[合総小]計|합계|소계"
    r"|tot|toplam|yhteensä|celkem|spolu|összesen|ukupno|σύνολο|σ|∑|ialt|i alt|jumlah"
)
_MEAN = (
    r"(?-i:^M$)|means?|averages?|avg|mittel(?:wert)?|durchschnitt|moyenne|m[eé]dia|promedio"
    r"|среднее|平均|평균|gemiddelde|gennemsnit|gjennomsnitt|medel(?:värde)?|keskiarvo|średnia|průměr"
    r"|átlag|ortalama"
)
_PLAIN_TOTAL = re.compile(
    rf"\W*(grand |sub |overall )?({_TOTAL})( général| general| result| \(.*\))?\W*", re.IGNORECASE
)


def _sd(x: Floats) -> Any:
    return x.std(ddof=1)


# The words for each kind of row, and the figures that such a row may hold.
_KINDS: dict[str, tuple[Callable[[Floats], Any], ...]] = {
    f"{_TOTAL}|all|overall|both|combined|pooled|alle|ensemble": (np.sum, np.mean),
    _MEAN: (np.mean,),
    r"s\.?d|std|st(?:d|andard)?\.? ?(?:dev(?:iation)?|abweichung)|stabw|écart.type": (_sd, np.std),
    r"sem?|st(?:d|andard)?\.? ?err(?:or)?": (lambda x: _sd(x) / np.sqrt(len(x)),),
    "var|variance": (lambda x: _sd(x) ** 2, np.var),
    "m[eé]dian[ae]?": (np.median,),
    "min|minimum": (np.min,),
    "max|maximum": (np.max,),
    "n|count|anzahl": (len,),
}
_WORDS = "|".join(_KINDS)
_LABEL = re.compile(rf"(?=.{{,60}}$)(?:\W*|.*[ _])(?:{_WORDS})(?:[\W_].*)?|\s*", re.IGNORECASE)
_ROUNDING = 0.02  # of a total, or of the spread around a mean, that rounding may account for
_COINCIDENCE = 3e-4  # the chance under which rows do not add up by accident
_STANDS_OUT = 2.5  # times the largest of its parts, from which a sum is no ordinary value
_RARELY = 0.02  # the chance that an ordinary row stands out so
_SMALL = 20  # counts that come to less than this often add up by chance
_TRIED = 20  # labels, and rows with each label, that are compared with the rows around them


def summary_rows(view: View) -> Iterator[Doubt]:
    """The label and the values both have to say so, unless either is plain by itself."""
    measured = [view.columns[j].numbers for j in view.used]
    measured = [values for values in measured if np.isfinite(values).any()]
    present = (
        map(np.isfinite, measured) if measured else (~view.columns[j].missing for j in view.used)
    )
    if np.count_nonzero(filled := reduce(np.logical_or, present)) < 2:
        return
    with np.errstate(all="ignore"):
        found = list(_labelled(view, measured, filled))
        if any(map(_may_hold_sums, measured)):
            found += [*_striking(view, measured, filled), *_subtotals(view, measured, filled)]
    # All are named at once, so that deleting one does not leave the others to be counted.
    if found := [(rows, sign) for rows, sign in found if np.isin(rows, view.rows).any()]:
        yield Doubt(
            np.concatenate([rows for rows, _ in found]),
            f"A row looks like a totals row or another summary, since {found[0][1]}",
            f"Delete each such row or, if it is an observation like the others, {KEEP}.",
        )


def _may_hold_sums(values: Floats) -> bool:
    """A sum with no label has to stand out from its parts, which clears many columns at once."""
    sizes = abs(values[abs(values) > 0])
    return bool(len(sizes) > 2 and sizes.max() > _STANDS_OUT * sizes.min())


def _labelled(view: View, measured: list[Floats], filled: Mask) -> Iterator[tuple[Indices, str]]:
    for column in view.columns:
        if not (matching := column.rows_matching(_LABEL)):
            continue
        last = np.flatnonzero(filled)[-1]
        labels = [
            (cells.tidy(text), rows[filled[rows]])
            for text, rows in matching.items()
            if text.strip() or not column.is_numeric
        ]
        # A word on most rows, as in a column that says what was measured, marks none of them.
        labels = [(text, rows) for text, rows in labels if 0 < len(rows) <= filled.sum() / 2]
        if "SD" not in dict(labels):  # without it, M is a size or a sex
            labels = [(text, rows) for text, rows in labels if text != "M"]
        marked = np.zeros(len(filled), bool)
        for text, rows in labels:
            marked[rows] = bool(text)
        for text, rows in labels[:_TRIED] + labels[_TRIED:][-_TRIED:]:
            if _PLAIN_TOTAL.fullmatch(text) and rows.tolist() == [last]:
                yield rows, f"it comes last and is labelled {text!r}"
            label = _Label(text, rows, _named_group(column, text), marked)
            # A total shows in any column, also where the one that is used holds a rate.
            numeric = (c.numbers for c in view.columns if c.is_numeric)
            if any(map(label.agrees, numeric if label.is_total else measured)):
                named = f"it is labelled {text!r}" if text else "it has no label"
                yield rows, f"{named} and its value follows from other rows"


class _Label:
    """A label that may mark summaries. An empty one may mark totals, but is weak evidence."""

    def __init__(self, text: str, rows: Indices, group: Indices, marked: Mask) -> None:
        self.text, self.rows, self.group = text, rows, group
        self.alone = marked.sum() <= len(rows)
        # Rows with other such labels may be summaries too. Or, as with Y and N, only those that
        # follow on from this one's may be, or none.
        own = np.isin(np.arange(len(marked)), rows)
        latest = np.maximum.accumulate(np.where(own | ~marked, np.arange(len(own)), 0))
        self.choices = [np.flatnonzero(~summary) for summary in (marked | own, own[latest], own)]
        self.is_total = _says(text, _TOTAL)
        self.figures = [
            f for words, fs in _KINDS.items() if _says(text or "all", words) for f in fs
        ]

    def agrees(self, values: Floats) -> bool:
        """Whether most of its rows hold what it promises, of the rows above, below or all over."""
        return any(self._agrees(values, others) for others in self.choices)

    def _agrees(self, values: Floats, others: Indices) -> bool:
        rows = self.rows[np.isfinite(values[self.rows])]
        if not len(rows) or not len(others):
            return False
        if self.text and np.sum in self.figures and self._adds_up(values[rows], values[others]):
            return True
        # Where each unbroken run of other rows begins, padded with an empty run at either end.
        edges = np.r_[0, 0, np.flatnonzero(np.diff(others) > 1) + 1, len(others), len(others)]
        votes = []
        for row in rows[:_TRIED]:
            split = np.searchsorted(others, row)
            i = max(int(np.searchsorted(edges, split)), 1)
            above, below = others[edges[i - 1] : split], others[split : edges[i + 1]]
            sets = [self.group, above]
            if self.is_total or not (len(above) and len(below)):  # a mean closes its group
                sets += [below, others]
            votes.append(any(self._follows(values[row], values[members]) for members in sets))
        return 2 * sum(votes) > len(votes)

    def _adds_up(self, totals: Floats, parts: Floats) -> bool:
        """Subtotals add up to the whole wherever they stand. A total may cover rows not shown."""
        ratio = totals.sum() / np.nansum(parts)
        if len(totals) == 1 and _PLAIN_TOTAL.fullmatch(self.text) and not (parts < 0).any():
            return bool(len(parts) > 1 and 1 - _ROUNDING < ratio < np.inf)
        return bool(len(parts) >= 2 * len(totals) and abs(ratio - 1) < 1e-9)

    def _follows(self, value: float, x: Floats) -> bool:
        x = x[np.isfinite(x)]
        if len(x) < 2:
            return self.is_total and x.tolist() == [value]
        if not self.text and np.count_nonzero(x) < 2:
            return False
        places = -int(Decimal(str(value)).normalize().as_tuple().exponent)
        rounding = 0.5 * 10.0 ** -max(places, 0)
        if self.alone:  # a rating called Average is often within a half of the mean count
            rounding = min(rounding, 2 * _ROUNDING * abs(value))
        for figure in self.figures:
            slack = rounding if self.text else 0
            if figure is np.mean and np.sum in self.figures:  # the label did not promise a mean
                if not x.std() or (places <= 0 and not self.text):
                    continue
                slack = min(rounding, _ROUNDING * x.std())
            if abs(figure(x) - value) <= slack + 1e-9 * abs(value):
                return True
        return False


def _says(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<![^\W_])({words})(?![^\W_])", text, re.IGNORECASE))


def _named_group(column: Column, text: str) -> Indices:
    """The rows labelled A, for a label such as "Mean A"."""
    name = re.sub(rf"\b({_WORDS}|of|for)\b", "", text, flags=re.IGNORECASE).strip(" :()-_")
    if name and name in column.spellings[0]:
        return np.flatnonzero(column.spellings[2] == column.spellings[0].index(name))
    return np.array([], np.intp)


def _striking(view: View, measured: list[Floats], filled: Mask) -> Iterator[tuple[Indices, str]]:
    """Small counts add up by chance, as 1, 2, 3 do, so a sum with no label has to stand out."""
    first, last = np.flatnonzero(filled)[[0, -1]]
    largest = (np.where(np.isfinite(v), abs(v), 0).argmax() for v in measured[:1])
    totals = [(v, v.sum(where=np.isfinite(v))) for v in measured]
    for row in dict.fromkeys([last, first, *largest]):
        if not any(abs(abs(t - v[row]) - abs(v[row])) < 1e-6 * abs(v[row]) for v, t in totals):
            continue  # most tables are cleared by one sum of each column
        rest = [np.delete(values, row) for values in measured]
        pairs = [(abs(v[row]), r[np.isfinite(r)]) for v, r in zip(measured, rest, strict=True)]
        sums = [(s, x) for s, x in pairs if len(x) > 1 and abs(abs(x.sum()) - s) < 1e-9 * s]
        striking = any(
            s / _STANDS_OUT > np.abs(x).max() and (s >= _SMALL or s % 1) for s, x in sums
        )
        if not striking or (row not in (first, last) and not _has_own_label(view, int(row))):
            continue
        if row == last or (len(sums) == len(pairs) and np.ptp(sums[0][1])):
            yield np.array([row]), "it holds the sum of the other rows"


def _subtotals(view: View, measured: list[Floats], filled: Mask) -> Iterator[tuple[Indices, str]]:
    """Under any label: rows that each add up the rows since the last such, down or up the table."""
    for values in measured:
        # A signed sum wanders, and meets any value.
        if (values < 0).any() or len(rows := np.flatnonzero(filled & np.isfinite(values))) < 4:
            continue
        for order in rows, rows[::-1]:
            sums = list(_sums(values[order]))
            chances = {values[order[i]]: chance for i, chance in sums}  # a design repeats its sums
            found, telling = order[[i for i, _ in sums]], [p for p in chances.values() if p < 1]
            if np.prod(telling) * len(measured) < _COINCIDENCE and (
                len(telling) > 1 or _has_own_label(view, found[0])
            ):
                yield found, "it holds the sum of the rows next to it"


def _has_own_label(view: View, row: int) -> bool:
    """Without one, a single sum may still be luck: it is in 0.3% of skewed, rounded samples."""
    labels = (column.spellings[2] for column in view.columns if not column.is_numeric)
    return any(np.count_nonzero(codes == codes[row]) == 1 for codes in labels)


def _sums(x: Floats) -> Iterator[tuple[int, float]]:
    """Each such row, and the chance that a value of its size and precision is the sum by luck."""
    start, largest, through = 0, x.max(), x.cumsum()
    for _ in range(_TRIED):
        # The search ends where the sum passes every value.
        run = x[start : through.searchsorted(through[start] + 2 * largest) + 1]
        before = run.cumsum() - run
        hits = np.flatnonzero((abs(before - run) < 1e-9 * run) & ((run > 0).cumsum() > 2))
        if not len(hits):
            return
        parts, total = run[: hits[0]], run[hits[0]]
        steps = total / _common_step(parts, total)
        # Even series and doubling doses add up by design, but their sums do not stand out.
        telling = total > _STANDS_OUT * parts.max() and steps >= _SMALL
        yield start + hits[0], _RARELY / steps if telling else 1
        if (start := start + hits[0] + 1) == len(x):
            return


def _common_step(parts: Floats, total: float) -> float:
    """The greatest common divisor, up to rounding: 0.01 for prices, or 1/7 for shares of a week."""
    step = total
    for rest in parts[:_TRIED].tolist():
        while rest > 1e-9 * total:
            step, rest = rest, abs(math.remainder(step, rest))
    return step
