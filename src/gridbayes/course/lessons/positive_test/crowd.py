"""Two pictures of the same counts: a crowd of a thousand marks, and a tree."""

from math import sqrt

from markupsafe import Markup

from gridbayes.charts import drawing, join, tag
from gridbayes.course import plural

from .model import Counts

MARKS, COLUMNS, CELL = 1000, 40, 10
LABELS = {
    "missed": "ill, negative",
    "caught": "ill, positive",
    "alarmed": "well, positive",
    "cleared": "well, negative",
}


def crowd(counts: Counts, description: str, positives_only: bool) -> Markup:
    """Each group starts on a new mark, and ends on a smaller one if it has people left over."""
    per_mark, place, groups, keys = counts.people // MARKS, 0, [], []
    for group, people in counts._asdict().items():
        whole, rest = divmod(people, per_mark)
        # Filling an area with a pattern paints far faster than a thousand outlines.
        tile = {"width": CELL, "height": CELL, "patternUnits": "userSpaceOnUse"}
        pattern = tag("pattern", mark(group), id=f"mark-{group}", **tile)
        area = tag("path", fill=f"url(#mark-{group})", d=cells(place, place + whole))
        remainder = mark(group, place + whole, rest / per_mark) if rest else None
        groups.append(tag("g", pattern, area, remainder, class_=group))
        place += whole + (rest > 0)
        swatch = tag("svg", mark(group), class_=group, viewBox="0 0 10 10", aria_hidden="true")
        keys.append(tag("li", swatch, tag("span", tag("b", f"{people:,}"), " ", LABELS[group])))
    title, scale = f"{counts.people:,} people tested", plural(per_mark, "person", "people")
    box = f"0 0 {COLUMNS * CELL} {(MARKS // COLUMNS + 1) * CELL}"
    focus = "positives" if positives_only else None
    return tag(
        "figure",
        tag("figcaption", tag("b", title), f" · a mark is {scale}"),
        tag("ul", keys),
        drawing(title, description, groups, viewBox=box, class_=focus),
        class_="people",
    )


def mark(group: str, place: int = 0, part: float = 1) -> Markup:
    """A square for the ill or a disc for the well, with `part` of a whole mark's area."""
    side = 7.5 * sqrt(part)
    y, x = (f"{CELL * at + (CELL - side) / 2:g}" for at in divmod(place, COLUMNS))
    corner = 0 if group in ("missed", "caught") else CELL
    return tag("rect", x=x, y=y, width=f"{side:g}", height=f"{side:g}", rx=corner)


def cells(start: int, end: int) -> str:
    """The outline of the places from start up to end, as a strip for each row."""
    strips = []
    while start < end:
        row, column = divmod(start, COLUMNS)
        length = min(end - start, COLUMNS - column)
        strips.append(f"M{CELL * column} {CELL * row}h{CELL * length}v{CELL}H{CELL * column}z")
        start += length
    return "".join(strips)


def tree(counts: Counts) -> Markup:
    def node(people: int, label: str, *branches: Markup, kind: str | None = None) -> Markup:
        box = tag("span", tag("b", f"{people:,}"), " ", label, class_=kind)
        return tag("li", box, tag("ul", branches) if branches else None)

    ill = join(node(counts.missed, "negative"), node(counts.caught, "positive", kind="caught"))
    well = join(node(counts.alarmed, "positive", kind="alarmed"), node(counts.cleared, "negative"))
    branches = node(counts.ill, "ill", ill), node(counts.people - counts.ill, "well", well)
    return tag("ul", node(counts.people, "people", *branches), class_="tree")
