"""Two pictures of the same counts: a crowd of a thousand marks, and a tree."""

from math import sqrt

from markupsafe import Markup

from gridbayes.charts import drawing, join, tag
from gridbayes.course import plural

from .model import Counts

MARKS, COLUMNS, CELL = 1000, 50, 10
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
        outlines = [outline(group)] * whole + [outline(group, rest / per_mark)] * (rest > 0)
        path = "".join(CENTRES[at] + shape for at, shape in enumerate(outlines, place))
        place += len(outlines)
        groups.append(tag("path", class_=group, d=path))
        sample = tag("path", class_=group, d="M5 5" + outline(group))
        swatch = tag("svg", sample, viewBox="0 0 10 10", aria_hidden="true")
        keys.append(tag("li", swatch, tag("span", tag("b", f"{people:,}"), " ", LABELS[group])))
    title = f"{counts.people:,} people take the test"
    box = f"0 0 {COLUMNS * CELL} {(MARKS // COLUMNS + 1) * CELL}"
    return tag(
        "figure",
        tag("figcaption", tag("b", title), f" · a mark is {plural(per_mark, 'person', 'people')}"),
        tag("ul", keys),
        drawing(
            title, description, groups, viewBox=box, class_="positives" * positives_only or None
        ),
        class_="people",
    )


def outline(group: str, part: float = 1) -> str:
    """From its centre, a square for the ill or a disc for the well, with `part` of the area."""
    half = round(3.5 * sqrt(part), 2)
    if group in ("missed", "caught"):
        return f"m-{half:g}-{half:g}h{2 * half:g}v{2 * half:g}h-{2 * half:g}z"
    return f"m-{half:g} 0a1 1 0 0 0 {2 * half:g} 0a1 1 0 0 0-{2 * half:g} 0"


def tree(counts: Counts) -> Markup:
    def node(people: int, label: str, *branches: Markup, kind: str | None = None) -> Markup:
        box = tag("span", tag("b", f"{people:,}"), " ", label, class_=kind)
        return tag("li", box, tag("ul", branches) if branches else None)

    ill = join(node(counts.missed, "negative"), node(counts.caught, "positive", kind="caught"))
    well = join(node(counts.alarmed, "positive", kind="alarmed"), node(counts.cleared, "negative"))
    branches = node(counts.ill, "ill", ill), node(counts.people - counts.ill, "well", well)
    return tag("ul", node(counts.people, "people", *branches), class_="tree")


CENTRES = [
    f"M{CELL * (at % COLUMNS) + CELL // 2} {CELL * (at // COLUMNS) + CELL // 2}"
    for at in range(MARKS + COLUMNS)
]
