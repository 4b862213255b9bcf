"""Where the table is in rows of cells from a text file or a sheet: titles, header, empty rows."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from gridbayes.data import cells
from gridbayes.data.cells import Notation
from gridbayes.data.column import Column, objects
from gridbayes.data.limits import check_shape
from gridbayes.data.table import Table
from gridbayes.errors import DataError

Row = tuple[int, Sequence[Any]]  # its number in the user's editor, and its cells

HEAD = 100  # rows that are looked at to find the header


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    """Without the wholly empty rows."""
    for row in rows:
        for cell in row[1]:
            if not isinstance(cell, str) or cell.strip():
                yield row
                break


def find_header(head: list[Row], source: str) -> int:
    """The position of the column names. What stands above them is a title, and never data."""
    if not head:
        raise DataError(f"{source} is empty. It needs a row of column names, then the data.")
    width = max(len(row) for _, row in head)
    check_shape(0, width, source)
    rows = [[*map(cells.text_of, row), *[""] * (width - len(row))] for _, row in head]
    used, numeric = _shape(rows[len(rows) // 2 :])

    header = None
    for i, row in enumerate(rows):
        names = [row[j] for j in used]
        # Row labels often have no name, as where pandas or R wrote the file.
        complete = any(names) and all(names[1:])
        if any(cells.looks_numeric(row[j]) for j in numeric) and (complete or header is not None):
            if header is None:  # names with a gap just above, or else names such as 2024
                header = i - 1 if i and sum(map(bool, rows[i - 1])) > 1 else i
            break
        if complete and header is None:
            header = i
        elif complete and header is not None and not any(map(cells.is_missing_number, names[-1:])):
            # What was taken for the header is a title that is as wide as the table.
            gap = head[i][0] > head[i - 1][0] + 1
            phrase = len(used) == 1 and " " in "".join(rows[header])
            if (gap or phrase) if numeric else (gap and phrase and i == header + 1):
                header = i
    header = header or 0

    names = [name for name in rows[header] if name]
    below = [cell for row in rows[header + 1 :] for cell in row if cell]
    votes = _all_truths(names) and not _all_truths(below)  # columns that count yes and no
    if all(map(cells.looks_numeric, names)) and not votes:
        raise DataError(
            f"{source} has no header: row {head[header][0]} holds values, not column names. "
            "Add a first row that names each column."
        )
    return header


def column_names(header: Sequence[Any], width: int) -> list[str]:
    """An unnamed column is called by its position."""
    names = [cells.text_of(cell) for cell in header[:width]]
    names += [""] * (width - len(names))
    return [name or f"column {j + 1}" for j, name in enumerate(names)]


def tabulate(rows: Iterable[Row], source: str, notation: Notation) -> Table:
    """The table in these rows, which must all be equally long below the header."""
    rest = filled(rows)
    head = list(islice(rest, HEAD))
    start = find_header(head, source)
    header = head[start][1]
    width = _expected_width(head[start:])
    numbers: list[int] = []
    flat: list[Any] = []
    for number, row in chain(head[start + 1 :], rest):
        if len(row) != width or (width > len(header) and any(row[len(header) :])):
            raise DataError(
                f"Row {number} of {source} has {len(row)} {'cells' if len(row) > 1 else 'cell'}, "
                f"starting with {str(row[0])[:40]!r}, but the header in row {head[start][0]} has "
                f"{len(header)}. Give every row one cell for each column, put quotes around a "
                "cell that holds the separator, and delete any notes below the table."
            )
        numbers.append(number)
        flat.extend(row)
        if len(numbers) % 1024 == 0:
            check_shape(len(numbers), width, source)
    grid = objects(flat).reshape(len(numbers), width)
    names = column_names(header, width)
    kept = [
        j
        for j in range(min(width, len(header)))
        if str(header[j]).strip() or any(str(cell).strip() for cell in grid[:, j])
    ]
    columns = [Column(grid[:, j], notation) for j in kept]
    return Table([names[j] for j in kept], columns, source, np.array(numbers, np.intp))


def _expected_width(head: list[Row]) -> int:
    """The header's width, unless only the header, or every other row, ends in a separator."""
    header = head[0][1]
    widths = {len(row) for _, row in head[1:]}
    if len(widths) == 1 and not any(header[(width := widths.pop()) :]):
        return width
    return len(header)


def _shape(rows: list[list[str]]) -> tuple[list[int], list[int]]:
    """The columns that are mostly filled in these rows, and those of them that hold numbers."""
    columns = [list(filter(None, column)) for column in zip(*rows, strict=True)]
    used = [j for j, texts in enumerate(columns) if 2 * len(texts) > len(rows)]
    return used, [
        j for j in used if 2 * sum(map(cells.looks_numeric, columns[j])) >= len(columns[j])
    ]


def _all_truths(texts: list[str]) -> bool:
    return all(text.lower() in cells.TRUTH for text in texts)
