"""Toss the globe, and watch each toss turn one posterior into the next."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from markupsafe import Markup

from gridbayes.belief import Array, Belief
from gridbayes.charts import Area, Axis, Band, Line, chart, join, panels, tag
from gridbayes.course import (
    Simulator,
    action,
    button,
    buttons,
    choice,
    formula,
    integer,
    number,
    outcomes,
    percent,
    play,
    plural,
    power,
    scientific,
    select,
    slider,
)

from .model import GRID, UNIFORM, count, log_orderings, log_sequence, toss, update

TRUTH, SEED, MOST = 0.6, 20260713, 10_000
RANDOM_TOSSES = toss(TRUTH, MOST, SEED)
SHOWN = 40  # how many of the latest tosses are drawn
PRIORS = {
    "uniform": "Uniform",
    "step-up": "Step up",
    "step-down": "Step down",
    "peaked": "Peaked at 0.5",
    "beta": "Beta: shape your own",
}
SPEEDS = (1, 2, 5, 10, 20, 50, 100, 200)
SHARE = Axis("p, the share of the globe that is water", 0, 1)
SMALL_SHARE = Axis("", 0, 1, ticks=[0, 0.5, 1])


@dataclass(frozen=True)
class Globe(Simulator):
    title = "Toss the globe"

    tosses: str = outcomes("WL", MOST)
    prior: str = choice(PRIORS)
    a: float = number(2, 1, 30, step=0.5)
    b: float = number(2, 1, 30, step=0.5)
    speed: int = integer(5, 1, 200)

    @action
    def water(self) -> Self:
        return self.add("W")

    @action
    def land(self) -> Self:
        return self.add("L")

    @action
    def sample(self) -> Self:
        return self.add(RANDOM_TOSSES[len(self.tosses) :][:1])

    @action
    def sample_ten(self) -> Self:
        return self.add(RANDOM_TOSSES[len(self.tosses) :][:10])

    @action
    def remove(self) -> Self:
        return replace(self, tosses=self.tosses[:-1])

    @action
    def remove_ten(self) -> Self:
        return replace(self, tosses=self.tosses[:-10])

    @action
    def clear(self) -> Self:
        return replace(self, tosses="")

    def add(self, tosses: str) -> Self:
        return replace(self, tosses=(self.tosses + tosses)[:MOST])

    @cached_property
    def first(self) -> Belief:
        match self.prior:
            case "step-up":
                return Belief.from_weights(GRID, GRID > 0.5)
            case "step-down":
                return Belief.from_weights(GRID, GRID <= 0.5)
            case "peaked":
                return Belief(GRID, -5 * abs(GRID - 0.5))
            case "beta":
                return Belief(GRID, log_sequence(GRID, self.a - 1, self.b - 1))
        return UNIFORM

    @cached_property
    def previous(self) -> Belief:
        return update(self.first, *count(self.tosses[:-1]))

    @cached_property
    def posterior(self) -> Belief:
        return update(self.first, *count(self.tosses))

    def picture(self) -> Markup:
        marks = [
            Band(*self.posterior.interval(0.9), tone="posterior", label="90% interval"),
            Line(GRID, self.first.p, tone="prior", dash="dashed", label="Prior"),
            Line(GRID, self.previous.p, tone="muted", dash="dotted", label="Previous"),
            Line(GRID, self.posterior.p, tone="posterior", label="Posterior"),
        ]
        y = Axis("", 0, headroom(self.first, self.previous, self.posterior), 4, percent)
        title = "Probability of each candidate"
        return chart(title, summary(self.posterior), marks, SHARE, y, size="large")

    def controls(self) -> Markup:
        room, some = len(self.tosses) < MOST, bool(self.tosses)
        shape = slider(self, "a", "Pull to water, a"), slider(self, "b", "Pull to land, b")
        return join(
            buttons(
                button("Water", "water", enabled=room, primary=True),
                button("Land", "land", enabled=room, primary=True),
            ),
            buttons(
                button("Random sample", "sample", enabled=room),
                button("+10", "sample_ten", enabled=room),
                play("sample", self.speed, enabled=room),
            ),
            buttons(
                button("Remove one", "remove", enabled=some),
                button("Remove 10", "remove_ten", enabled=some),
                button("Clear", "clear", enabled=some),
            ),
            slider(self, "speed", "Speed", "{} a second".format, stops=SPEEDS),
            select(self, "prior", "Prior", PRIORS),
            tag("div", shape, class_="pair") if self.prior == "beta" else None,
        )

    def status(self) -> str:
        water, land = count(self.tosses)
        seen = f"{plural(water + land, 'toss', 'tosses')}: {water:,} water, {land:,} land."
        full = " That is the most this globe allows." * (water + land == MOST)
        return f"{seen if self.tosses else 'No tosses yet.'} {summary(self.posterior)}{full}"

    def more(self) -> Markup:
        return join(self.tally(), self.latest_update(), self.likelihoods())

    def tally(self) -> Markup:
        (water, land), total = count(self.tosses), len(self.tosses)
        heading = f"The last {SHOWN} tosses" if total > SHOWN else "The tosses"
        shares = (
            f"{percent(water / total)} water, {percent(land / total)} land" if total else "none yet"
        )
        caption = tag("p", tag("b", heading), " · ", "overall " * (total > SHOWN), shares)
        return tag("div", caption, tiles(self.tosses[-SHOWN:]))

    def latest_update(self) -> Markup:
        """The last toss, worked as a multiplication and a division."""
        latest = self.tosses[-1:]
        likelihood = np.exp(log_sequence(GRID, *count(latest)))
        product = self.previous.p * likelihood
        shared = Axis("", 0, headroom(self.previous, self.posterior), 2, percent)
        seen = {"W": "Water: p", "L": "Land: 1 − p", "": "No toss: 1 everywhere"}[latest]
        total = f"{product.sum():.3g}"
        steps = panels(
            curve("Previous posterior", self.previous.p, "prior", shared, "Adds up to 1"),
            curve("× Latest likelihood", likelihood, "likelihood", Axis("", 0, 1, 2), seen),
            curve("= Raw product", product, "muted", shared, f"Adds up to {total}"),
            curve("→ Posterior", self.posterior.p, "posterior", shared, f"Divided by {total}"),
            class_="strip",
        )
        return tag("div", tag("p", tag("b", "The latest toss, step by step")), steps)

    def likelihoods(self) -> Markup:
        water, land = count(self.tosses)
        ordered, orders = log_sequence(GRID, water, land), log_orderings(water, land)
        shape, peak = np.exp(ordered - ordered.max()), float(ordered.max())
        powers = power("p", f"{water:,}"), "×", power("(1 − p)", f"{land:,}")
        y = Axis("", 0, 1.05, ticks=0)
        one_order = formula(powers, tone="likelihood")
        any_order = formula(scientific(orders), "×", powers, tone="likelihood")
        tops = [f"Highest value: {scientific(log_top)}" for log_top in (peak, peak + orders)]
        both = panels(
            curve("This exact order", shape, "likelihood", y, [tag("p", one_order), tops[0]]),
            curve("Any order", shape, "likelihood", y, [tag("p", any_order), tops[1]]),
        )
        theorem = tag(
            "p",
            formula(f"P(p ∣ W = {water:,}, L = {land:,})", tone="posterior"),
            " is proportional to ",
            formula("P(p)", tone="prior"),
            formula("×"),
            formula(powers, tone="likelihood"),
            f". The two curves differ only by the constant {scientific(orders)}, "
            "which the division removes.",
        )
        return tag("div", tag("p", tag("b", "All the tosses at once")), both, theorem)


def headroom(*beliefs: Belief) -> float:
    """The top of an axis for these beliefs. A flat one sits low, with room to see it rise."""
    return max(0.016, *(1.08 * float(belief.p.max()) for belief in beliefs))


def tiles(tosses: str) -> Markup:
    return tag("p", (tag("span", each, class_=f"toss-{each}") for each in tosses), class_="tosses")


def summary(belief: Belief) -> str:
    low, high = belief.interval(0.9)
    peak = "is flat, with no peak" if belief.mode is None else f"peaks at {belief.mode:g}"
    if belief.mode is None and not belief.p.all():
        peak = "is flat wherever it is above zero, with no peak"
    return f"The posterior {peak}. Its 90% interval runs from {low:g} to {high:g}."


def curve(title: str, heights: Array, tone: str, y: Axis, note: object) -> Markup:
    top = GRID[heights >= heights.max() * (1 - 1e-9)]
    where = f"at p = {top[0]:g}" if len(top) == 1 else f"from p = {top[0]:g} to {top[-1]:g}"
    marks = Area(GRID, heights, tone=tone), Line(GRID, heights, tone=tone)
    description = f"The curve is highest {where}."
    return chart(title, description, marks, SMALL_SHARE, y, size="small", note=note)
