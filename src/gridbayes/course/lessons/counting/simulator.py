"""Fill the bag, choose a question, and count."""

from dataclasses import dataclass, replace
from typing import Self

from markupsafe import Markup

from gridbayes.charts import join, tag
from gridbayes.course import (
    Simulator,
    action,
    button,
    buttons,
    choice,
    formula,
    fraction,
    integer,
    percent,
    plural,
    select,
    slider,
)

from .circles import draw
from .model import BLUE, DOTTED_BLUE, DOTTED_RED, RED, Circle, having, probability

ROW = 12
FEATURES = {"dot": "dotted", "red": "red", "blue": "blue"}
NEWS = {"red": "it is red", "blue": "it is blue", "dot": "it has a dot", "nothing": "nothing"}
KINDS = {
    "dotted_red": (DOTTED_RED, "Red, dotted"),
    "plain_red": (RED, "Red, plain"),
    "dotted_blue": (DOTTED_BLUE, "Blue, dotted"),
    "plain_blue": (BLUE, "Blue, plain"),
}


@dataclass(frozen=True)
class Bag(Simulator):
    title = "Fill your own bag"

    dotted_red: int = integer(6, 0, ROW)
    plain_red: int = integer(4, 0, ROW)
    dotted_blue: int = integer(2, 0, ROW)
    plain_blue: int = integer(12, 0, ROW)
    ask: str = choice(FEATURES)
    given: str = choice(NEWS)

    @action
    def swap(self) -> Self:
        return replace(self, ask=self.given, given=self.ask) if self.given in FEATURES else self

    @property
    def rows(self) -> list[list[Circle]]:
        return [[kind] * getattr(self, name) for name, (kind, _) in KINDS.items()]

    @property
    def remaining(self) -> list[Circle]:
        circles = [circle for row in self.rows for circle in row]
        return having(self.given, circles) if self.given in FEATURES else circles

    def picture(self) -> Markup:
        places = [place for row in self.rows for place in [*row, *[None] * (ROW - len(row))]]
        given = self.given if self.given in FEATURES else None
        question = f"P({self.ask} ∣ {given})" if given else f"P({self.ask})"
        share = fraction(len(having(self.ask, self.remaining)), len(self.remaining))
        answer = f"= {percent(probability(self.ask, self.remaining))}" if self.remaining else ""
        worked = formula(question, "=", share, answer)
        return join(
            draw(places, ROW, ask=self.ask, given=given, title="Your bag"),
            tag("p", worked, None if self.remaining else " has no answer", class_="worked"),
        )

    def controls(self) -> Markup:
        counts = (slider(self, name, label) for name, (_, label) in KINDS.items())
        return join(
            select(self, "ask", "Chance that it is", FEATURES),
            select(self, "given", "When told", NEWS),
            buttons(
                button("Swap the two", "swap", enabled=self.given in FEATURES, primary=True),
                button("Reset", "reset"),
            ),
            tag("div", counts, class_="counts"),
        )

    def status(self) -> str:
        kind = f"{FEATURES.get(self.given, '')} circle".strip()
        if not self.remaining:
            return f"The bag has no {kind}s, so there is nothing to take a share of. Add one."
        hits, share = len(having(self.ask, self.remaining)), probability(self.ask, self.remaining)
        return (
            f"Of {plural(len(self.remaining), kind)}, {hits} {'is' if hits == 1 else 'are'} "
            f"{FEATURES[self.ask]}. The probability is {share}, or {percent(share)}."
        )
