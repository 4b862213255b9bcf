"""A surface over two unknowns, as bands of colour on a logarithmic scale."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import exp, log

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from gridbayes.belief import Array
from gridbayes.charts.axis import Axis, Scale
from gridbayes.charts.figure import chart
from gridbayes.charts.marks import Mark, repeat
from gridbayes.charts.markup import join, tag

LEVELS = 10
FLAT = 2  # the shade of a surface that favours nothing
DEEPEST = log(1000)  # what is less probable than the peak by more than this shares the palest band


@dataclass(frozen=True, eq=False)
class Cells(Mark):
    """One path a level, with neighbours in a row merged: it paints far faster than rectangles."""

    x: Array
    y: Array
    level: Array

    def extent(self) -> tuple[ArrayLike, ArrayLike]:
        return edges(self.x), edges(self.y)

    def draw(self, x: Scale, y: Scale) -> Markup:
        across, down, rows = x.across(edges(self.x)), y.down(edges(self.y)), self.level.T
        row, first = np.nonzero(np.diff(rows, prepend=-1))
        _, last = np.nonzero(np.diff(rows, append=-1))
        runs = np.stack([across[first], down[row], across[last + 1], down[row + 1], across[first]])
        levels = rows[row, first]
        paths = (
            tag("path", d=repeat("M%d %dH%dV%dH%dz", *runs[:, levels == i]), style=shade(i))
            for i in range(LEVELS)
        )
        return tag("g", paths, class_=self.classes)


def heat_map(
    title: str,
    description: str,
    xs: ArrayLike,
    ys: ArrayLike,
    log_weights: ArrayLike,
    x: Axis = Axis(),  # noqa: B008 (frozen)
    y: Axis = Axis(),  # noqa: B008
    *,
    tone: str = "posterior",
    marks: Iterable[Mark | None] = (),
    note: object = None,
) -> Markup:
    """`log_weights[i, j]` belongs to `xs[i]` and `ys[j]`, which both increase.

    The colours span this surface's own range, so a gentle slope is as plain as a sharp peak.
    """
    below_peak = np.max(log_weights) - np.asarray(log_weights, dtype=float)
    depth = min(float(below_peak.max()), DEEPEST)
    steps = (np.minimum(below_peak, depth) / max(depth, 1e-9) * LEVELS).astype(int)
    levels = np.maximum(LEVELS - 1 - steps, 0) if depth else steps + FLAT
    cells = Cells(np.asarray(xs), np.asarray(ys), levels, tone=tone)
    if y.high is None:
        y = replace(y, high=float(edges(cells.y)[-1]))
    legend = join(_legend(depth, tone), note)
    return chart(title, description, [cells, *marks], x, y, size="square", note=legend)


def edges(centres: Array) -> Array:
    """The borders of the cells around increasing values."""
    if len(centres) == 1:
        return np.asarray(centres[0] + np.array([-0.5, 0.5]))
    padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
    return np.asarray((padded[:-1] + padded[1:]) / 2)


def shade(level: int) -> str:
    return f"--level:{level / (LEVELS - 1):.0%}"


def _legend(depth: float, tone: str) -> Markup:
    palest = "≤ 0.1%" if depth == DEEPEST else f"{float(f'{100 * exp(-depth):.2g}'):g}%"
    levels, ends = (range(LEVELS), [palest, "peak"]) if depth else ([FLAT], ["all equal"])
    ramp = tag("span", (tag("i", style=shade(i)) for i in levels), class_=f"ramp {tone}")
    return tag("div", ramp, (tag("span", end) for end in ends), class_="heat-legend")
