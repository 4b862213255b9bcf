"""What each hypothesis says about one draw, and what a thousand draws say about the hypotheses."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

from markupsafe import Markup

from gridbayes.belief import Belief
from gridbayes.charts import Axis, Bars, Line, Points, chart, join, tag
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
    play,
    plural,
    power,
    radios,
    readouts,
    slider,
)

from ..counting.circles import draw
from ..counting.model import BLUE, RED, SIZE, bag
from .model import HYPOTHESES, PRIOR, SHARES, after, draws, likelihood

TRUTH, MOST, SEED = 6, 1000, 1763
DRAWS = draws(TRUTH, MOST, SEED)
SHOWN = 12  # how many of the latest draws are pictured
OUTCOMES = {"blue": "Blue (k = 1)", "red": "Red (k = 0)"}
BLUE_CIRCLES = Axis("Hypothesis: how many circles are blue", -0.6, SIZE + 0.6, range(0, 25, 4))


@dataclass(frozen=True)
class Explorer(Simulator):
    title = "Ask a hypothesis"

    hypothesis: int = integer(8, 0, SIZE)
    outcome: str = choice(OUTCOMES)

    @property
    def k(self) -> int:
        return int(self.outcome == "blue")

    @property
    def matching(self) -> int:
        return self.hypothesis if self.k else SIZE - self.hypothesis

    def picture(self) -> Markup:
        heights = likelihood(SHARES, self.k)
        chosen = [self.hypothesis], [heights[self.hypothesis]]
        marks = [
            Bars(HYPOTHESES, heights, tone="likelihood others"),
            Bars(*chosen, tone="likelihood", width=0.84),
            Points(*chosen),
        ]
        trend = "rise evenly from 0 to 1" if self.k else "fall evenly from 1 to 0"
        title, description = f"Likelihood of a {self.outcome} draw", f"The bars {trend}."
        return join(
            draw(
                bag(self.hypothesis), ask=self.outcome, title="The bag, if this hypothesis is true"
            ),
            chart(title, f"{description} {self.status()}", marks, BLUE_CIRCLES, Axis("", 0, 1, 2)),
        )

    def controls(self) -> Markup:
        p, rest = (
            [tag("mo", "("), fraction(count, SIZE), tag("mo", ")")]
            for count in (self.hypothesis, SIZE - self.hypothesis)
        )
        powers = power(p, self.k), "×", power(rest, 1 - self.k)
        worked = formula(*powers, "=", fraction(self.matching, SIZE), tone="likelihood")
        return join(
            slider(self, "hypothesis", "Hypothesis", "{} blue".format),
            radios(self, "outcome", "The circle drawn", OUTCOMES),
            tag("p", worked, class_="worked"),
        )

    def status(self) -> str:
        share = Fraction(self.matching, SIZE)
        verdict = " Such a draw would rule this hypothesis out." * (share == 0)
        return (
            f"With {self.hypothesis} blue of {SIZE}, the likelihood of a {self.outcome} draw is "
            f"{share}, or {percent(share)}.{verdict}"
        )


@dataclass(frozen=True)
class Sampling(Simulator):
    title = "Draw from the hidden bag"

    draws: int = integer(0, 0, MOST)

    @action
    def one(self) -> Self:
        return replace(self, draws=min(self.draws + 1, MOST))

    @action
    def ten(self) -> Self:
        return replace(self, draws=min(self.draws + 10, MOST))

    @property
    def tally(self) -> tuple[int, int]:
        blue = int(DRAWS[: self.draws].sum())
        return blue, self.draws - blue

    @cached_property
    def posterior(self) -> Belief:
        return after(*self.tally)

    def picture(self) -> Markup:
        marks = [
            Bars(HYPOTHESES, self.posterior.p, tone="posterior", label="Posterior"),
            Line(HYPOTHESES, PRIOR.p, tone="prior", dash="dashed", label="Prior"),
        ]
        top = next(top for top in (0.2, 0.5, 1) if self.posterior.p.max() <= top)
        y = Axis("", 0, top, ticks=4, format=percent)
        title = "Probability of each hypothesis"
        return chart(title, self.verdict(), marks, BLUE_CIRCLES, y, size="large")

    def controls(self) -> Markup:
        room, (blue, red), best = self.draws < MOST, self.tally, self.posterior.mode
        latest = [BLUE if each else RED for each in DRAWS[: self.draws][-SHOWN:]]
        figures = {
            "Blue draws": f"{blue:,}",
            "Red draws": f"{red:,}",
            "Most probable (MAP)": "a tie" if best is None else f"{best:g} blue",
            "Its probability": percent(self.posterior.p.max()),
        }
        return join(
            buttons(
                button("Draw one", "one", enabled=room, primary=True),
                button("+10", "ten", enabled=room),
                play("one", 30, enabled=room),
                button("Reset", "reset"),
            ),
            slider(self, "draws", "Draws"),
            draw([*latest, *[None] * (SHOWN - len(latest))], title="The latest draws"),
            readouts(figures),
        )

    def status(self) -> str:
        blue, red = self.tally
        return f"{plural(self.draws, 'draw')}: {blue} blue, {red} red. {self.verdict()}"

    def verdict(self) -> str:
        best, chance = self.posterior.mode, percent(self.posterior.p.max())
        if best is None:
            return f"All {len(HYPOTHESES)} hypotheses are tied, at {chance} each."
        return f"The most probable hypothesis is {best:g} blue, at {chance}."
