"""Drives a simulator as a reader would, and reads its charts back as numbers."""

import random
import re

import numpy as np
import pytest

from gridbayes.charts.axis import SIDE
from gridbayes.course.fields import Choice, Number


@pytest.fixture
def wander():
    """States along a seeded run of clicks and settings. Half of all slider moves go to an end."""

    def states(simulator, steps=200):
        chance, state = random.Random(simulator.slug()), simulator()
        moves = [(name, None) for name in simulator.actions() if name != "reset"]
        kinds = simulator.kinds().items()
        moves += [(name, kind) for name, kind in kinds if isinstance(kind, Number | Choice)]
        for _ in range(steps):
            yield state
            name, kind = chance.choice(moves)
            state = state.step(name, kind and setting(kind, chance))

    return states


def setting(kind, chance):
    if isinstance(kind, Choice):
        return chance.choice(list(kind.options))
    last = round((kind.high - kind.low) / kind.step)
    notch = chance.choice([0, last, chance.choice([1, last - 1]), chance.randint(0, last)])
    return kind.write(round(kind.low + notch * kind.step, 10))


@pytest.fixture
def drawn():
    """The numbers in the path of one class, as shares of the chart's side."""

    def numbers(html, classes):
        (path,) = re.findall(rf'class="{classes}" d="([^"]*)"', html.partition('class="plot"')[2])
        return np.array(re.findall(r"\d+", path), dtype=float) / SIDE

    return numbers


@pytest.fixture
def says():
    """Whether a shown percentage is a fair account of a share."""

    def fair(shown, share):
        if shown.endswith("under 0.1%"):
            return share < 0.001
        if shown.endswith("over 99.9%"):
            return share > 0.999
        return abs(float(re.search(r"([\d.]+)%$", shown)[1]) / 100 - share) <= 0.00051

    return fair
