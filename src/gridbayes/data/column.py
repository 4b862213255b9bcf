"""One column's cells, and what they come to as numbers and as labels. Nothing here refuses."""

from __future__ import annotations

from decimal import Decimal
from functools import cached_property
from math import nan
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gridbayes.data import cells
from gridbayes.data.cells import Notation

if TYPE_CHECKING:
    from arro3.core import Array, ChunkedArray

    Arrow = Array | ChunkedArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_USUAL = Notation()
_BLOCK = 65_536  # cells that are held as Python strings at once


class Column:
    """`stored` holds NumPy numbers, Python objects of any kind, or Arrow strings."""

    def __init__(self, stored: NDArray[Any] | Arrow, notation: Notation = _USUAL) -> None:
        self.stored = stored
        self.notation = notation
        self.typed = isinstance(stored, np.ndarray) and stored.dtype != object

    def __len__(self) -> int:
        return len(self.stored)

    def __reduce__(self) -> tuple[Any, ...]:
        return _settled, (self._array(), self.numbers)

    def take(self, rows: Indices) -> Column:
        return _settled(self._pick(rows), self.numbers[rows])

    def concat(self, other: Column) -> Column:
        parts = self._array(), other._array()
        stored = np.concatenate(parts, dtype=None if parts[0].dtype == parts[1].dtype else object)
        return _settled(stored, np.concatenate([self.numbers, other.numbers]))

    def text(self, row: int) -> str:
        """A cell as its author would know it."""
        cell = self.stored[int(row)]
        return cells.text_of(cell if isinstance(self.stored, np.ndarray) else cell.as_py())

    @cached_property
    def numbers(self) -> Floats:
        """NaN where a cell is missing, or is not safely a number."""
        if self.typed:
            return frozen(self._array().astype(np.float64, copy=False))
        values = self._cast()
        if values is None:
            values = self._parse()
        # Beside 5.3, a "no" is a remark and not a zero.
        gaps = np.isnan(values)
        if gaps.any() and (gaps | (values == 0) | (values == 1)).all():
            texts, codes = self.texts_at(gaps)
            values[gaps] = np.array([cells.TRUTH.get(t.lower(), nan) for t in texts])[codes]
        return frozen(values)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether at least half of the filled cells are meant as numbers."""
        gaps = np.isnan(self.numbers)
        if self.typed or not gaps.any():
            return True
        texts, codes = self.texts_at(gaps)
        votes = [
            0 if cells.is_missing_number(text) else 1 if cells.looks_numeric(text) else -1
            for text in texts
        ]
        tally = np.count_nonzero(~gaps) + np.array(votes)[codes].sum()
        # A column of nothing but "None" holds a label, not missing numbers.
        return bool(tally >= 0 and (any(votes) or tally or cells.MISSING.issuperset(texts)))

    @cached_property
    def missing(self) -> Mask:
        gaps = np.isnan(self.numbers)
        if not self.typed and gaps.any():
            texts, codes = self.texts_at(gaps)
            absent = cells.is_missing_number if self.is_numeric else cells.MISSING.__contains__
            gaps[gaps.copy()] = np.array([absent(text) for text in texts])[codes]
        return frozen(gaps)

    @cached_property
    def spellings(self) -> tuple[list[str], list[str], Indices]:
        """The distinct cells as written and as labels, and which of them each row holds."""
        texts, codes = self._texts
        values = np.empty(len(texts))
        values[codes] = self.numbers
        if self.typed:  # a float32 0.1 is labelled as it prints
            values = np.array([cells.TRUTH.get(t.lower(), t) for t in texts], np.float64)
        # Among codes such as 12E4 and 7F21, one that happens to be a number stays as written.
        worded = bool((np.isnan(self.numbers) != self.missing).any())
        labels = [
            text if worded and "e" in text.lower() else cells.label(text, value)
            for text, value in zip(texts, values.tolist(), strict=True)
        ]
        return texts, labels, codes

    def texts_at(self, mask: Mask) -> tuple[list[str], Indices]:
        """The distinct tidy texts in some rows, and which of them each of those rows holds."""
        return self._texts if mask.all() else Column(self._pick(np.flatnonzero(mask)))._texts

    @cached_property
    def _distinct(self) -> tuple[list[Any], Indices]:
        if self.typed:
            values, codes = np.unique(self._array(), return_inverse=True)
            return list(values), codes
        stored = self.stored
        items = stored.tolist() if isinstance(stored, np.ndarray) else stored.to_pylist()
        try:
            index: dict[Any, Any] = dict.fromkeys(items)
        except TypeError:  # lists or objects in the cells
            items = [str(item) if item.__hash__ is None else item for item in items]
            index = dict.fromkeys(items)
        index = dict(zip(index, range(len(index)), strict=True))
        return list(index), np.fromiter(map(index.__getitem__, items), np.intp, len(items))

    @cached_property
    def _texts(self) -> tuple[list[str], Indices]:
        values, codes = self._distinct
        return [cells.text_of(value) for value in values], codes

    def _parse(self) -> Floats:
        (values, codes), texts = self._distinct, self._texts[0]
        # A cell that holds a number already has no notation to interpret.
        held = [type(v) is not str and isinstance(v, Real | Decimal) for v in values]
        written = ["" if number else text for text, number in zip(texts, held, strict=True)]
        parsed = np.array(cells.to_numbers(written, self.notation), dtype=np.float64)
        for i in np.flatnonzero(held):
            parsed[i] = _float(values[i])
        return parsed[codes]

    def _cast(self) -> Floats | None:
        """Arrow's reading of plain numbers, where it is sure to agree with `_parse`."""
        stored, mark = self.stored, self.notation.likely
        if isinstance(stored, np.ndarray) or not mark:
            return None
        if mark == "." and " " not in (stored[0].as_py() or ""):
            values = arrow_floats(stored)
        else:
            starts = range(0, len(stored), _BLOCK)
            blocks = (stored.slice(i, min(_BLOCK, len(stored) - i)) for i in starts)
            values = np.concatenate([arrow_floats(_respelt(block, mark)) for block in blocks])
        rest = self.texts_at(np.isnan(values))[0]
        return None if any(char.isdigit() for text in rest for char in text) else values

    def _pick(self, rows: Indices) -> NDArray[Any] | Arrow:
        if isinstance(self.stored, np.ndarray):
            return self.stored[rows]
        if not len(rows):
            return objects([])
        from arro3.core import Array

        if not isinstance(self.stored, Array):  # joined only now, since it takes a copy
            self.stored = self.stored.combine_chunks()
        return self.stored.take(Array.from_numpy(rows))

    def _array(self) -> NDArray[Any]:
        stored = self.stored
        return stored if isinstance(stored, np.ndarray) else objects(stored.to_pylist())


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def objects(items: Any) -> NDArray[Any]:
    """A flat array of whatever the items are, lists included."""
    return np.fromiter(items, object, len(items))


def arrow_floats(array: Arrow) -> Floats:
    """NaN for nulls, and for strings that are not plain numbers."""
    from arro3.core import DataType

    floats = array.cast(DataType.float64())
    return np.array(floats.to_pylist() if floats.null_count else floats.to_numpy(), np.float64)


def _respelt(array: Arrow, mark: str) -> Array:
    """Unpadded and with a decimal point, for Arrow. A point that is not the mark is spoilt."""
    from arro3.core import Array

    texts = [(text or "").strip() for text in array.to_pylist()]
    if mark == ",":
        texts = [text.replace(".", "!").replace(",", ".") for text in texts]
    return Array(texts, array.type)


def _settled(stored: NDArray[Any] | Arrow, numbers: Floats) -> Column:
    """A column whose numbers were read already, in the light of rows that it may not hold."""
    column = Column(stored)
    column.numbers = frozen(numbers)
    return column


def _float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf
