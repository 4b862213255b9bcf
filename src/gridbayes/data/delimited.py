"""CSV, TSV and their kin. Python's csv module splits the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, islice, takewhile

from gridbayes.data import cells, doubts, layout
from gridbayes.data.cells import Notation
from gridbayes.data.limits import check_shape
from gridbayes.data.table import Table
from gridbayes.errors import DataError

_SEPARATORS = "\t;|,"  # the less likely to occur by chance, the earlier
_NONE = "\x1f"  # for one column: a separator that text never holds
_SAMPLE = 1_000_000  # bytes in which the separator and the header are looked for
_BLOCK = 256  # rows handled at once; more would outlive a round of the garbage collector
_COMMENTS = re.compile(rb"(?:\s*+#(?!\d)[^\n]*+\n)++(?=\s*+(?:[^#]|#\d))")
_RULE = re.compile(rb"(?m)^[ |+:]*+[-=]{2,}+(?:[ |+:]++[-=]{2,}+)++[ |+:]*+$")


def read(content: bytes, source: str, stated: Notation) -> Table:
    """`content` is UTF-8 with plain line feeds."""
    check_shape(content.count(b"\n") - layout.HEAD, 1, source)
    content = _without_comments(_without_wrapping(content), source)
    content, separator = _split_by(content, source)
    head = _head(content, separator, source)
    one_column = separator == "," and _may_be_one_column(content, head, source)
    if one_column and stated.stated == ",":
        separator = _NONE
    notation = stated._replace(likely=stated.stated or _likely_mark(head, separator))
    table = layout.tabulate(_blocks(content, separator, source), source, notation, texts=True)
    if one_column and not stated.stated:
        table = table.doubting(doubts.split_decimals)
    hashed = b"#" in content and re.search(rb"\n *#", content)
    return table.doubting(doubts.commented_out) if hashed else table


def _without_wrapping(content: bytes) -> bytes:
    """Empty lines in place of Excel's "sep=;", of a Markdown fence, and of a rule of dashes."""
    if opening := re.match(rb"\s*?(```\w*|sep=.)(?=\n)", content):
        content = content.replace(opening[1], b"", 1).rstrip().removesuffix(b"\n```")
    return _RULE.sub(b"", content) if _RULE.search(content, 0, _SAMPLE // 100) else content


def _without_comments(content: bytes, source: str) -> bytes:
    """Empty lines in place of those at the top that start with #, unless one is the header."""
    if not (comments := _COMMENTS.match(content)):
        return content
    lines, rest = comments[0].split(b"\n")[:-1], content[comments.end() :]
    # The header would be the last of them that holds no number.
    named = [i for i, line in enumerate(lines) if not re.search(rb"[,;\t|] *-?\d", line)]
    first = max((i for i in named if lines[i].strip()), default=len(lines) - 1)
    sample, separator = _split_by(lines[first] + b"\n" + rest[:_SAMPLE], source, skip=1)
    with suppress(DataError):  # a comment may hold any quotation marks
        head = _head(sample, separator, source)
        if len(head) > 1 and layout.names_the_rest(head):
            return b"\n" * first + b"\n".join([*lines[first:], rest])
    return b"\n" * len(lines) + rest


def _head(content: bytes, separator: str, source: str) -> list[layout.Row]:
    blocks = _blocks(content, separator, source, size=1)
    return list(islice(layout.filled((ns[0], rows[0]) for ns, rows in blocks), layout.HEAD))


def _blocks(
    content: bytes, separator: str, source: str, size: int = _BLOCK
) -> Iterator[layout.Block]:
    """The records, with the lines on which they start."""
    # A strict reader allows no space after a quote. (One byte is far quicker to look for than two.)
    if b'"' in content and b'" ' in content and separator != " ":
        content = re.sub(rb'" +(?=[%b\n]|\Z)' % separator.encode(), b'"', content)
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)

    def starts(rows: list[list[str]]) -> list[int]:
        return list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=first))

    while True:
        first, rows = reader.line_num + 1, list[list[str]]()
        try:
            rows.extend(islice(reader, size))
        except csv.Error as error:
            raise DataError(
                f"Row {starts(rows)[-1]} of {source} has a quotation mark that does not close at "
                f"the end of its cell, or an overlong cell ({error}). Close it, or delete it."
            ) from None
        if not rows:
            return
        plain = range(first, reader.line_num + 1)
        yield plain if len(plain) == len(rows) else starts(rows)[:-1], rows


def _split_by(content: bytes, source: str, skip: int = 0) -> tuple[bytes, str]:
    """The text and its separator. Columns that are aligned with spaces get plain separators."""
    sample = content[:_SAMPLE].decode(errors="ignore").split("\n")[skip:]
    lines = list(islice(filter(str.strip, sample), layout.HEAD))
    for gap, separator in (("  +", "\t"), (" +", " ")):  # wide gaps leave "New York" whole
        if _is_aligned([re.split(gap, line.strip()) for line in lines]):
            trimmed = re.sub(rb"(?m)^ +|(?<! ) +$", b"", content)
            return re.sub(gap.encode(), separator.encode(), trimmed), separator
    return content, _separator(lines, source)


def _is_aligned(rows: list[list[str]]) -> bool:
    """Whether most lines split into a header that has no separator, and rows that hold numbers."""
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0] if rows else 0
    if width < 2:
        return False
    alike = [row for row in rows if len(row) == width]
    start = next((i for i in range(1, len(alike)) if any(map(cells.looks_numeric, alike[i]))), 0)
    header, body = alike[start - 1], alike[start:]
    if not start or set(_SEPARATORS) & set("".join(header)) or 2 * len(alike) <= len(rows):
        return False
    # Nor is it one column, of "site 1" and "site 2", or of 1 200 and 1 350 under "Price EUR".
    columns = list(zip(*body, strict=True))
    phrases = len(body) > 1 and len(set(columns[0])) == 1 and len(set(columns[1])) > 1
    phrases &= width == 2 and columns[0][0].casefold() == header[0].casefold()
    grouped = cells.is_unit(header[-1]) and all(cells.looks_numeric(" ".join(r)) for r in body)
    numeric = any(2 * sum(map(cells.looks_numeric, column)) > len(body) for column in columns)
    return numeric and not (phrases or grouped)


def _separator(lines: list[str], source: str) -> str:
    """The one that splits most lines alike. (csv.Sniffer gives up at a title or one column.)"""
    # Lines such as 1,5 may be one number each: then the line above them has to decide.
    above = list(takewhile(lambda line: not cells.looks_numeric(line.strip(' "')), lines))
    deciding = above[-1:] if 0 < len(above) < len(lines) else lines

    def agreement(separator: str) -> float:
        def widths(lines: list[str]) -> Counter[int]:
            return Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))

        with suppress(csv.Error):
            if max(widths(deciding), default=0) < 2:
                return 0
            counts = widths(lines)
            if len(lines) == 1:  # a line too long for the sample is not worth splitting in full
                check_shape(0, max(counts), source)
            if 2 * counts.pop(1, 0) <= len(lines) or max(counts.values(), default=0) > 1:
                return max(counts.values(), default=0)
        return 0

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else _NONE


def _may_be_one_column(content: bytes, head: list[layout.Row], source: str) -> bool:
    """Whether rows such as 12,5 stand under what may be one name, such as "y, cm"."""
    line, names = head[layout.find_header(head, source)]
    if len(names) != 2:
        return False
    header, *below = content[:_SAMPLE].decode(errors="ignore").split("\n", line + layout.HEAD)[
        line - 1 : line + layout.HEAD
    ] or [""]
    return (", " in header or cells.is_unit(names[1].strip())) and all(
        re.fullmatch(r"[-+]?[\d.]+,\d+", row) or ("," not in row) for row in map(str.strip, below)
    )


def _likely_mark(head: list[layout.Row], separator: str) -> str | None:
    """Semicolons or decimal commas hint at a country where 1.234 is over a thousand."""
    commas = (cells.mark_shown(cell.strip()) == "," for _, row in head for cell in row)
    return "." if separator == "," or not (separator == ";" or any(commas)) else None
