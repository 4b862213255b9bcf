"""Finding which parameters are a hierarchy's scales, means and correlation, and each scale's knee.

That is not read from the model, which can be written in many ways. A coordinate search finds it
from how well a polynomial fits in the `Precisions` that result. `sides` counts each parameter's
finite bounds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeVar

from gridbayes.inference.precisions import Precisions, Scale

# Sds on the log scale, within which a coordinate is left as it is, and so are the means beside it.
STRAIGHT, FUNNEL = 0.05, 0.2
POWERS = (2, 1, -1)  # that make a variance of an sd, of a variance or a gap, and of a precision
NUDGE = 0.5  # sds, by which a knee moves

Part = TypeVar("Part")


def improved(
    start: Precisions, sides: Sequence[int], misfit: Callable[[Precisions], float]
) -> Precisions:
    """By one round. At first, each parameter that has one bound is taken for an sd."""
    if not (bounded := [i for i, own in enumerate(sides) if own and start.mode.sds[i] > STRAIGHT]):
        return start
    first = {i: Scale(start.mode.centre[i], 2 if sides[i] == 1 else 1) for i in bounded}
    best = start if start.scales else replace(start, scales=first)
    moves = [(_as_correlation, i) for i in bounded if sides[i] == 2]
    moves += [(_as_mean, i) for i, own in enumerate(sides) if own != 1]
    moves += [(_as_scale, i) for i in bounded]
    least = misfit(best)
    for move, i in moves:
        for trial in move(best, i, sides):
            if (found := misfit(trial)) < least:
                best, least = trial, found
    return best


def _as_correlation(now: Precisions, i: int, sides: Sequence[int]) -> Iterator[Precisions]:
    for pair in combinations([j for j in now.scales if sides[j] == 1], 2):
        if (i, *pair) != now.correlation:
            scales = _without(now.scales, i) | {j: Scale(now.scales[j].knee, 2) for j in pair}
            yield Precisions(now.mode, scales, _without(now.means, i), (i, *pair))


def _as_mean(now: Precisions, i: int, sides: Sequence[int]) -> Iterator[Precisions]:
    if i in now.means:
        yield replace(now, means=_without(now.means, i))
    for j in now.scales if i not in now.correlation else ():
        if sides[j] == 1 and now.mode.sds[j] > FUNNEL and now.means.get(i) != j:
            yield replace(now, scales=_without(now.scales, i), means=now.means | {i: j})


def _as_scale(now: Precisions, i: int, sides: Sequence[int]) -> Iterator[Precisions]:
    if i not in now.scales:
        return
    (knee, power), step = now.scales[i], NUDGE * max(now.mode.sds[i], 0.5)
    trials = [Scale(knee - step, power), Scale(knee + step, power)]
    trials += [Scale(knee, other) for other in POWERS if other != power]
    for trial in trials:
        if trial.power == 2 or i not in now.correlation:
            yield replace(now, scales=now.scales | {i: trial})


def _without(parts: dict[int, Part], i: int) -> dict[int, Part]:
    return {j: part for j, part in parts.items() if j != i}
