"""Where the table is in rows of cells from a text file or a sheet: titles, header, empty rows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import iadd, itemgetter
from typing import Any

import numpy as np

from gridbayes.data import cells
from gridbayes.data.cells import Notation
from gridbayes.data.column import Column, arrow_strings, objects
from gridbayes.data.limits import check_shape
from gridbayes.data.table import Table
from gridbayes.errors import DataError

Row = tuple[int, Sequence[Any]]  # its number in the user's editor, and its cells
Block = tuple[Sequence[int], Sequence[Sequence[Any]]]  # the same for several rows

HEAD = 100  # rows that are looked at to find the header
_LARGE = 200_000  # cells from which Arrow is worth loading
_CHUNK = 20_000  # cells that are handed to it at once, few enough to stay in the processor's cache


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
    check_shape(0, max(len(row) for _, row in head), source)
    rows = _texts(head)
    skipped = _below_details(head, rows)
    head, rows = head[skipped:], rows[skipped:]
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
            remark = rows[header][0].startswith("# ") or _ends_details(rows, header, i)
            if (gap or phrase or remark) if numeric else (gap and phrase and i == header + 1):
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
    return skipped + header


def column_names(header: Sequence[Any], width: int) -> list[str]:
    """An unnamed column is called by its position."""
    names = [cells.text_of(cell) for cell in header[:width]]
    names += [""] * (width - len(names))
    return [name or f"column {j + 1}" for j, name in enumerate(names)]


def names_the_rest(head: list[Row]) -> bool:
    """Whether a first row that starts with # is the header, since the next holds values."""
    if len(head[0][1]) != len(head[1][1]):
        return False
    rows = _texts(head)
    _, numeric = _shape(rows[1:][(len(rows) - 1) // 2 :])
    if not numeric:
        return not rows[0][0].startswith("# ")
    return not any(_is_name(rows[1][j]) for j in numeric) and any(rows[1][j] for j in numeric)


def tabulate(
    blocks: Iterable[Block], source: str, notation: Notation, texts: bool = False
) -> Table:
    """The table in these rows, which must all be equally long below the header.

    `texts` says that every cell is a string, so that a large table can be held compactly.
    """
    blocks, top = iter(blocks), list[Row]()
    while len(top) < HEAD and (block := next(blocks, None)):
        top += filled(zip(*block, strict=True))
    start = find_header(top[:HEAD], source)
    header, body = top[start], top[start + 1 :]
    width = _expected_width(top[start:HEAD])
    numbers, count, flat, chunks = list[Any](), 0, list[Any](), list[list[Any]]()
    for block in chain([([n for n, _ in body], [row for _, row in body])], blocks):
        lines, rows = (
            block
            if texts and _is_full(block[1], width, header)
            else _checked(block, width, header, source)
        )
        is_run = isinstance(lines, range)
        numbers.append(np.arange(lines[0], lines[-1] + 1) if is_run else np.array(lines, np.intp))
        reduce(iadd, rows, flat)
        check_shape(count := count + len(lines), width, source)
        if texts and len(flat) > (_CHUNK if chunks else _LARGE):
            chunks.append([arrow_strings(flat[j::width]) for j in range(width)])
            flat.clear()
    names = column_names(header[1], width)
    stored = [
        arrow_strings(flat[j::width], [c[j] for c in chunks]) if chunks else objects(flat[j::width])
        for j in range(min(width, len(header[1])))
    ]
    columns = [Column(cells, notation) for cells in stored]
    kept = [j for j, c in enumerate(columns) if str(header[1][j]).strip() or not c.is_blank]
    return Table(
        [names[j] for j in kept], [columns[j] for j in kept], source, np.concatenate(numbers)
    )


def _is_full(rows: Sequence[Sequence[str]], width: int, header: Row) -> bool:
    """A quick proof that `_checked` would pass all of these rows."""
    return (
        set(map(len, rows)) == {width}
        and width <= len(header[1])
        and all(map(str.strip, map(itemgetter(0), rows)))
    )


def _checked(block: Block, width: int, header: Row, source: str) -> Block:
    """Without empty rows and remarks. Any other row has to have a cell for each column."""
    kept, named = [], len(header[1])
    for number, row in filled(zip(*block, strict=True)):
        if len(row) == width and not any(row[named:]):
            kept.append((number, row))
        elif not str(row[0]).startswith("# "):
            raise DataError(
                f"Row {number} of {source} has {len(row)} {'cells' if len(row) > 1 else 'cell'}, "
                f"starting with {str(row[0])[:40]!r}, but the header in row {header[0]} has "
                f"{named}. Give every row one cell for each column, put quotes around a "
                "cell that holds the separator, and delete any notes below the table."
            )
    return [number for number, _ in kept], [row for _, row in kept]


def _below_details(head: list[Row], rows: list[list[str]]) -> int:
    """The position of a header that follows export details, such as "Account,123", or else 0."""
    extents = [max((j + 1 for j, cell in enumerate(row) if cell), default=0) for row in rows]
    start = next((i for i, extent in enumerate(extents) if extent > 2), 0)
    start = start or next((i for i, row in enumerate(rows) if not row[0].endswith(":")), 0)
    below = head[start + 1 :]
    wider = below and all(len(row) >= extents[start] for _, row in below[:2])
    # A table of two columns, with another below it, is no list of details.
    table = start > 2 and all(any(map(cells.looks_numeric, row)) for row in rows[1:start])
    return start if wider and not table and all(map(_is_name, rows[start][: extents[start]])) else 0


def _ends_details(rows: list[list[str]], first: int, i: int) -> bool:
    """Whether row i is the header of two columns, below details such as "User,me" that are too."""
    pairs = [[cell for cell in row if cell] for row in rows[first : i + 2]]
    if len(pairs) < 4 or i + 1 == len(rows) or {len(pair) for pair in pairs} != {2}:
        return False
    *details, values = pairs
    distinct = len({cell for pair in details for cell in pair}) == 2 * len(details)
    return distinct and cells.looks_numeric(values[1]) and not cells.is_unit(details[-1][1])


def _is_name(text: str) -> bool:
    return not cells.is_missing_number(text) and not cells.looks_numeric(text)


def _texts(head: list[Row]) -> list[list[str]]:
    width = max(len(row) for _, row in head)
    return [[*map(cells.text_of, row), *[""] * (width - len(row))] for _, row in head]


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
