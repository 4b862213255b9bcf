"""Whether a table's last row sums up the others."""

import re
from collections.abc import Sequence

import numpy as np

from gridbayes.data.column import Column, Floats, Indices

_TOTAL = re.compile(
    r"((grand|sub|overall) ?)?(totals?|sum|summe|gesamt(summe|ergebnis)?|insgesamt|total[et]"
    r"|totaal|somme|suma|summa|razem|итого|всего|合计|合計|总计|総計|합계)"
    r"( général| general| result| \(.*\))? ?:?",
    re.IGNORECASE,
)
# These may be honest labels, such as a rating, so they count only where the numbers agree.
_SUMMARY = re.compile(r"(all|overall|average|avg|mean):?|(total|sum)\b.*", re.IGNORECASE)


def sign(columns: Sequence[Column], rows: Indices, used: list[Floats]) -> str | None:
    """What gives the last of these rows away, from its texts and the numbers that are used."""
    if len(rows) < 2:
        return None
    numeric = [values for values in used if np.isfinite(values[-1])]
    sums = [values for values in numeric if _ends_in(values, mean=False)]
    adds_up = bool(sums) and len(sums) == len(numeric)
    for column in columns:
        last = "0" if column.typed else column.text(rows[-1])
        if _TOTAL.fullmatch(last) or (
            _SUMMARY.fullmatch(last) and (adds_up or any(_ends_in(v, mean=True) for v in numeric))
        ):
            _, _, codes = column.spellings
            if adds_up or np.count_nonzero(codes[rows] == codes[rows[-1]]) == 1:
                return f"it is labelled {last!r}"
        if adds_up and not last and all(column.text(row) for row in rows[-10:-1]):
            return "it has no label and holds the sum of the rows above"
    # Small counts add up by chance, as 1, 2, 3 do, so a sum alone has to be a striking one.
    return "it holds the sum of the rows above" if any(map(_striking, sums)) else None


def _ends_in(values: Floats, *, mean: bool) -> bool:
    """Whether the last value is the sum, or the rounded mean, of two or more above it."""
    last, above = values[-1], values[:-1]
    above = above[np.isfinite(above)]
    if np.count_nonzero(above) < 2:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        if mean:
            return bool(abs(above.mean() - last) < 0.01 * above.std())
        return bool(abs(above.sum() - last) < 1e-9 * abs(last))


def _striking(values: Floats) -> bool:
    last = abs(values[-1])
    return bool(last / 2.5 > np.nanmax(np.abs(values[:-1])) and (last >= 20 or last % 1))
