"""HTML and SVG from Python values. Text is escaped unless it is already `Markup`."""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape

from markupsafe import Markup

VOID = {"br", "hr", "img", "input"}


def join(*children: object) -> Markup:
    """The children in a row. Lists and generators are flattened; None and False are left out."""
    return Markup("".join(map(_html, children)))


def tag(element: str, /, *children: object, **attributes: object) -> Markup:
    """An element. `class_="a"` gives class="a", and `aria_label` gives aria-label.

    An attribute that is True stands alone; one that is None or False is left out.
    """
    opening = element
    for key, value in attributes.items():
        if value is not None and value is not False:
            opening += _name(key) if value is True else f'{_name(key)}="{escape(str(value))}"'
    closing = "" if element in VOID else f"</{element}>"
    return Markup(f"<{opening}>{''.join(map(_html, children))}{closing}")


def table(caption: str, headings: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """A table in which the first cell of each row names that row."""
    head = tag("tr", (tag("th", heading, scope="col") for heading in headings))
    body = (
        tag("tr", tag("th", name, scope="row"), (tag("td", cell) for cell in cells))
        for name, *cells in rows
    )
    return tag("table", tag("caption", caption), tag("thead", head), tag("tbody", body))


@cache
def _name(key: str) -> str:
    return " " + key.rstrip("_").replace("_", "-")


def _html(child: object) -> str:
    if isinstance(child, str):
        return child if isinstance(child, Markup) else escape(child, quote=False)
    if child is None or child is False:
        return ""
    return "".join(map(_html, child)) if isinstance(child, Iterable) else escape(str(child))
