"""Whether a table's last row sums up the others."""

import re

import numpy as np

from gridbayes.data.column import Floats

_LABEL = re.compile(
    r"((grand|sub|overall) ?)?(totals?|sum|average|mean|summe|gesamt(summe|ergebnis)?|insgesamt"
    r"|total[et]|totaal|somme|suma|summa|razem|итого|всего|合计|合計|总计|総計|합계)"
    r"( général| general| result| \(.*\))? ?:?",
    re.IGNORECASE,
)


def sign(tails: list[list[str]], used: list[Floats]) -> str | None:
    """What gives it away, from the last two cells of each text column and the used numbers."""
    for before, last in tails:
        if _LABEL.fullmatch(last) and last != before:
            return f"it is labelled {last!r}"
    numeric = [values for values in used if np.isfinite(values[-1])]
    sums = [values for values in numeric if _ends_in_sum(values)]
    unlabelled = any(before and not last for before, last in tails)
    # Small counts add up by chance, as 1, 2, 3 do, so a sum alone has to be a striking one.
    if any(map(_striking, sums)) or (unlabelled and sums and len(sums) == len(numeric)):
        return "it holds the sum of the rows above"
    return None


def _ends_in_sum(values: Floats) -> bool:
    last, above = float(values[-1]), values[:-1]
    above = above[np.isfinite(above)]
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.count_nonzero(above) > 1 and abs(above.sum() - last) < 1e-9 * abs(last))


def _striking(values: Floats) -> bool:
    last = abs(values[-1])
    return bool(last / 2.5 > np.nanmax(np.abs(values[:-1])) and (last >= 50 or last % 1))
