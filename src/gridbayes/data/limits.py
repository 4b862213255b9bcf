"""How much data is read. More is refused before it fills the memory."""

from gridbayes.errors import DataError

MAX_BYTES = 500_000_000  # of a file, and of what a compressed file unpacks to
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000


def check_bytes(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise DataError(
            f"{source} holds more than the limit of {MAX_BYTES // 10**6} MB. "
            "Save only the rows and columns that the model uses."
        )


def check_shape(rows: int, columns: int, source: str) -> None:
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise DataError(
                f"{source} has more than the limit of {limit:,} {unit}. "
                "Keep only the rows and columns that the model uses."
            )
