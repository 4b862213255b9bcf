"""Files that give each cell a type: workbooks, Parquet and JSON."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gridbayes.data import frames, layout
from gridbayes.data.cells import Notation
from gridbayes.data.column import Column, arrow_floats, objects
from gridbayes.data.limits import check_bytes, check_shape
from gridbayes.data.table import Table
from gridbayes.errors import DataError


def read_workbook(content: bytes, source: str, sheet: str | None, notation: Notation) -> Table:
    import zipfile

    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with _library_errors(source, "a workbook"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_bytes(sum(part.file_size for part in archive.infolist()), f"{source}, unpacked,")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is None:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        else:
            names = [name for name in book.sheet_names if name.casefold() == sheet.casefold()]
            if not names:
                raise DataError(f"{source} has no sheet {sheet!r}. {_choose(book.sheet_names)}")
        sheets = [book.get_sheet_by_name(name) for name in names]
        if len(sheets) > 1:  # a few lines of notes in one column are no rival to a table
            sheets = [s for s in sheets if s.height > 1 and not _is_notes(s)] or sheets
        if len(sheets) != 1:
            raise DataError(f"{source} has several sheets. {_choose(book.sheet_names)}")
        (chosen,) = sheets
        check_shape(chosen.height - layout.HEAD, chosen.width, source)
        rows = chosen.to_python(preserve_errors=True)
    first = (chosen.start or (0, 0))[0] + 1
    shown = ([_shown(cell) for cell in row] for row in rows)
    return layout.tabulate(enumerate(shown, first), source, notation)


def read_parquet(content: bytes, source: str, notation: Notation) -> Table:
    from arro3.core import Table as ArrowTable
    from arro3.io import read_parquet

    with _library_errors(source, "Parquet"):
        reader = read_parquet(io.BytesIO(content))
        schema = reader.schema
        batches, rows, size = [], 0, 0
        for batch in reader:
            batches.append(batch)
            rows, size = rows + batch.num_rows, size + batch.nbytes
            check_shape(rows, batch.num_columns, source)
            check_bytes(size, f"{source}, unpacked,")
        arrays = ArrowTable.from_batches(batches, schema=schema).columns if rows else []
        stored = [_from_arrow(array.combine_chunks()) for array in arrays]
    columns = [Column(cells, notation) for cells in stored or [objects([]) for _ in schema.names]]
    return Table(schema.names, columns, source)


def read_json(content: bytes, source: str, notation: Notation) -> Table:
    """JSON Lines, or one array of the same objects."""
    check_shape(content.count(b"{"), 1, source)
    text = content.decode()
    whole = text.lstrip().startswith("[")
    rows, numbers = [], []
    for number, line in enumerate([text] if whole else text.split("\n"), 1):
        try:
            row: Any = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"Row {number - 1 + getattr(error, 'lineno', 1)} of {source} is not valid JSON "
                f"({getattr(error, 'msg', 'too large or too deeply nested')}). "
                'Write one object a line, such as {"y": 1}.'
            ) from None
        if whole:
            return frames.from_rows(row, notation, source)
        if row != {}:
            rows.append(row)
            numbers.append(number)
    return frames.from_rows(rows, notation, source, np.array(numbers, np.intp))


@contextmanager
def _library_errors(source: str, kind: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in a Rust library is no Exception, and has no class to import.
        panic = type(error).__name__ == "PanicException"
        if isinstance(error, DataError) or not (panic or isinstance(error, Exception)):
            raise
        raise DataError(
            f"{source} cannot be read as {kind} ({error}). It may be damaged or incomplete: "
            "save it again, or as CSV."
        ) from None


def _choose(sheets: list[str]) -> str:
    names = ", ".join(map(repr, sheets))
    return f"Choose one of {names} with --sheet NAME (in Python, sheet=NAME)."


def _is_notes(sheet: Any) -> bool:
    if sheet.width > 1:
        return False
    lines = [row[0] for row in sheet.to_python() if row[0] != ""]
    return all(isinstance(line, str) and " " in line.strip() for line in lines[1:])


def _shown(cell: Any) -> Any:
    """Truth values and errors as the spreadsheet shows them."""
    if type(cell) is bool:
        return "TRUE" if cell else "FALSE"
    return cell.value if type(cell).__name__ == "CellError" else cell


def _from_arrow(array: Any) -> Any:
    from arro3.core import DataType

    kind = array.type
    if DataType.is_floating(kind) and array.null_count:
        return arrow_floats(array)
    if DataType.is_floating(kind) or DataType.is_integer(kind) or DataType.is_boolean(kind):
        return objects(array.to_pylist()) if array.null_count else np.array(array.to_numpy())
    if DataType.is_numeric(kind):  # decimals
        return arrow_floats(array)
    try:
        texts = array.cast(DataType.string())
    except Exception:  # nested or binary values, which matter only if the model uses them
        return np.full(len(array), "(not a single value)", object)
    if DataType.is_timestamp(kind):
        return objects([text and text.removesuffix("T00:00:00") for text in texts.to_pylist()])
    return texts
