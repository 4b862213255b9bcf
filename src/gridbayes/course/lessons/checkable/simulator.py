"""Replay a recorded run of random draws, from its seed."""

from dataclasses import dataclass, replace
from typing import Self

from markupsafe import Markup

from gridbayes.charts import join, tag
from gridbayes.course import Simulator, action, button, buttons, integer, play, plural, slider

from ..counting.circles import draw
from ..counting.model import BLUE, RED, Circle
from ..hypotheses.model import draws

SEED, BLUE_IN_BAG = 7, 12
# Typed in, not computed: a record that the code must go on matching.
RECORDED = "RRRBBRBRRBBBBBRRRRRRBBRB"


def run(seed: int, times: int) -> str:
    """Draws from a bag that is half blue, as B and R."""
    return "".join("B" if blue else "R" for blue in draws(BLUE_IN_BAG, times, seed))


@dataclass(frozen=True)
class Replay(Simulator):
    title = "Replay a random run"

    seed: int = integer(SEED, 1, 20)
    draws: int = integer(6, 0, len(RECORDED))

    @action
    def draw(self) -> Self:
        return replace(self, draws=min(self.draws + 1, len(RECORDED)))

    @action
    def clear(self) -> Self:
        return replace(self, draws=0)

    def picture(self) -> Markup:
        runs = {
            f"Our recording, from seed {SEED}": RECORDED,
            f"Your run, from seed {self.seed}": run(self.seed, self.draws),
        }
        return join(
            (tag("p", name, class_="run"), draw(circles(letters), title=name))
            for name, letters in runs.items()
        )

    def controls(self) -> Markup:
        room = self.draws < len(RECORDED)
        return join(
            buttons(
                button("Draw one", "draw", enabled=room, primary=True),
                play("draw", 8, enabled=room),
                button("Clear", "clear", enabled=self.draws > 0),
            ),
            slider(self, "seed", "Seed"),
            tag("div", "The whole state", tag("pre", tag("code", repr(self)))),
        )

    def status(self) -> str:
        if not self.draws:
            return "No draws yet."
        same = sum(a == b for a, b in zip(run(self.seed, self.draws), RECORDED, strict=False))
        reason = "The same seed, the same luck." if self.seed == SEED else "Any match is chance."
        return f"Matches with the recording: {same} of {plural(self.draws, 'draw')}. {reason}"


def circles(letters: str) -> list[Circle | None]:
    return [{"B": BLUE, "R": RED}.get(letter) for letter in letters.ljust(len(RECORDED))]
