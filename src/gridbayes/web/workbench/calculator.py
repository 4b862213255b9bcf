"""The plain Bayes table beside the workbench."""

from gridbayes.belief import table
from gridbayes.errors import Error
from gridbayes.report.bayes_table import bayes_table
from gridbayes.web.workbench.numbers import number

MOST_HYPOTHESES = 24
MOST_BYTES = 64_000


def calculate(rows: object) -> dict[str, object]:
    """From rows of (hypothesis, prior, likelihood) as typed: the table, and the posteriors."""
    if not isinstance(rows, list) or not all(map(_is_row, rows)):
        raise Error("The request is not one that the workbench sends. Reload the page.")
    if len(rows) > MOST_HYPOTHESES:
        raise Error(f"The calculator takes {MOST_HYPOTHESES} hypotheses. `gb.table` takes more.")
    names = [row[0].strip() or f"hypothesis {i}" for i, row in enumerate(rows, 1)]
    prior, likelihood = {}, {}
    for name, row in zip(names, rows, strict=True):
        if not "".join(row).strip():
            continue
        if name in prior:
            raise Error(f"Two hypotheses are called {name}. Rename one.")
        prior[name] = number(row[1], f"The prior of {name}")
        likelihood[name] = number(row[2], f"The likelihood of {name}")
    found = table(prior, likelihood)
    after = [_typed(found.posterior[name]) if name in prior else "" for name in names]
    return {"html": bayes_table(found), "posterior": after}


def _is_row(row: object) -> bool:
    return isinstance(row, list) and [type(cell) for cell in row] == [str] * 3


def _typed(share: float) -> str:
    """Fit to be the next prior."""
    return str(share) if len(str(share)) <= 12 else f"{float(share):.10g}"
