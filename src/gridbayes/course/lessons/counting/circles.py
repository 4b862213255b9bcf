"""Pictures of circles. Blue ones are solid and red ones are rings, so hue is never the only cue."""

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup

from gridbayes.charts import drawing, tag

from .model import BLUE, DOTTED_BLUE, DOTTED_RED, GREY, RED, Circle

NAMES = {
    DOTTED_RED: "red with a dot",
    RED: "red",
    DOTTED_BLUE: "blue with a dot",
    BLUE: "blue",
    GREY: "of hidden colour",
}
CELL = 40


def draw(
    circles: Sequence[Circle | None],
    columns: int = 12,
    *,
    ask: str | None = None,
    given: str | None = None,
    title: str = "Circles",
) -> Markup:
    """Rows of circles, with a gap for None. Those without `given` fade; `ask` frames the rest."""
    shapes = []
    for place, circle in enumerate(circles):
        row, column = divmod(place, columns)
        if circle:
            excluded = given is not None and given not in circle
            shapes.append(_circle(circle, column, row, excluded, ask in circle and not excluded))
    width, height = CELL * columns, CELL * -(-len(circles) // columns)
    return drawing(
        title,
        describe([circle for circle in circles if circle]),
        shapes,
        viewBox=f"0 0 {width} {height}",
        class_="circles",
        style=f"display:block;width:100%;max-width:{width}px;margin-inline:auto",
    )


def describe(circles: Sequence[Circle]) -> str:
    kinds = ", ".join(f"{count} {NAMES[kind]}" for kind, count in Counter(circles).items())
    return f"{len(circles)} in all: {kinds or 'none to show'}."


def _circle(circle: Circle, column: int, row: int, excluded: bool, counted: bool) -> Markup:
    tone, fill = "blue", 1.0
    if "blue" not in circle:
        tone, fill = ("red", 0.14) if "red" in circle else ("muted", 0.25)
    rim = "none" if circle == GREY else "currentColor"
    disc = tag("circle", r=13, fill="currentColor", fill_opacity=fill, stroke=rim, stroke_width=3)
    dot = tag("circle", r=5.5, fill="var(--ink)", stroke="var(--paper)", stroke_width=2)
    square = {"x": -18, "y": -18, "width": 36, "height": 36, "rx": 7}
    frame = tag("rect", class_="counted", fill="none", stroke="var(--ink)", **square)
    return tag(
        "g",
        frame if counted else None,
        disc,
        dot if "dot" in circle else None,
        class_=f"{tone} excluded" if excluded else tone,
        opacity=0.13 if excluded else None,
        transform=f"translate({CELL * column + CELL // 2} {CELL * row + CELL // 2})",
    )
