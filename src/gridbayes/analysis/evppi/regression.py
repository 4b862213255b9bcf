"""The gain from choosing by a regression of the actions' leads on some quantities.

The regression is linear within each cell of a grid over the quantities. It flatters the sample that
it was fitted to, so each replicate's choices are also made by a regression on the other replicates,
which errs the other way. The value is midway between the two.
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from math import prod
from typing import NamedTuple

import numpy as np

from gridbayes.analysis.decision.utility import FEW_ACTIONS
from gridbayes.belief import Array
from gridbayes.formula.tree import Value
from gridbayes.inference.sample import Estimate, pooled
from gridbayes.model.groups import distinct_rows
from gridbayes.numerics.special import ndtr, ndtri

CELLS = 16  # of the first regression
BINS = 8  # in each cell of a regression on one quantity, whose points are merged into those first
SINGULAR = 1e-10  # a direction of a cell's design with less of its variance than this gets no slope


class Points(NamedTuple):
    replicate: Array
    p: Array
    x: Array  # [quantity, point]
    leads: Sequence[Array]  # [action, point], over the action that is best now

    def merged(self, bin_: Array) -> "Points":
        """One point for each bin of each replicate."""
        bins = bin_.max() + 1
        index = self.replicate * bins + bin_
        kept = np.flatnonzero(p := np.bincount(index, self.p))
        some = np.zeros((len(self.x), len(p)))  # about which a repeated value stays exactly itself
        some[:, index] = self.x

        def means(rows: Iterable[Array]) -> Array:
            return np.array([np.bincount(index, self.p * row)[kept] for row in rows]) / p[kept]

        x = some[:, kept] + means(self.x - some.take(index, 1))
        return Points(kept // bins, p[kept], x, list(means(self.leads)))


class Regression:
    """`rivals` are the actions that it still weighs, the best first."""

    def __init__(self, quantities: list[Value], rivals: Array) -> None:
        self.quantities, self.rivals = quantities, rivals
        self.estimate, self._cells = Estimate(0.0, np.inf), CELLS

    def tabulate(self, points: Points) -> None:
        """Where the points are all that there are, each value of the quantities has a cell."""
        replicate, p, _, leads = points.merged(distinct_rows(list(points.x))[1])
        self.estimate = pooled(np.bincount(replicate, p * np.max(leads, axis=0)))

    def fit(self, points: Points) -> None:
        """The next fit has more cells if their coarseness errs more than their noise, or fewer."""
        if (d := len(points.x)) == 1:
            points = points.merged(_bins(points.x[0], BINS * max(self._cells, CELLS)))
        # An even number can be halved. With a few quantities, the root alone is too coarse.
        sides = 2 * max(1, round(self._cells ** (1 / d) / 2)) + 2 * (1 < d < 5)
        fine, can_lead = _gains(points, sides)
        can_lead[0] = True
        points = points._replace(leads=list(compress(points.leads, can_lead)))
        coarse = _gains(points, sides // 2)[0] if can_lead[1:].any() else fine
        value, scatter = pooled(fine.mean(axis=0))
        optimism, coarseness = abs(np.diff(fine.mean(axis=1))[0]) / 2, abs(value - coarse.mean())
        self.estimate = Estimate(value, float(scatter + optimism + coarseness))
        self._cells = 2 * self._cells if coarseness > optimism else max(self._cells, CELLS) // 2
        if len(self.rivals) > FEW_ACTIONS:  # one study can put only a few of them in the lead
            self.rivals = self.rivals[can_lead]


def _bins(x: Array, count: int) -> Array:
    """Each value's bin. Their edges are evenly spaced normal scores of the values' ranks."""
    levels = ndtr(np.linspace(-1, 1, count) * -ndtri(1 / (len(x) + 1)))
    edges = np.sort(x)[(levels * len(x)).astype(int)]
    past_repeats = np.nextafter(edges[1:][np.diff(edges) == 0], np.inf)
    return np.asarray(np.searchsorted(np.union1d(edges, past_repeats), x, "right"))


def _gains(points: Points, sides: int) -> tuple[Array, Array]:
    """[2, replicate]: the gain by a regression on all the replicates, and by one on the others.

    Also whether each action's fit comes near enough to the top that it may lead in some cell.
    """
    replicate, p, leads = points.replicate, points.p, np.transpose(points.leads).copy()
    cell, design = _cells(p, points.x, sides)
    shape, weighted = (replicate.max() + 1, cell.max() + 1), p * design
    index = replicate * shape[1] + cell
    order = np.argsort(index.astype(np.min_scalar_type(index.max())), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(index, minlength=prod(shape)))[:-1])
    gram, moments = (
        np.reshape([weighted.take(i, 1) @ y.take(i, 0) for i in groups], (*shape, len(design), -1))
        for y in (design.T.copy(), leads)
    )
    all_gram, all_moments = (np.broadcast_to(y.sum(axis=0), y.shape) for y in (gram, moments))
    inverse = np.linalg.pinv([all_gram, all_gram - gram], SINGULAR, hermitian=True)
    fits = inverse @ [all_moments, all_moments - moments]  # [2, replicate, cell, slope, action]
    ends = np.zeros((2, shape[1], len(design)))  # of each cell's design
    for k, column in enumerate(design):
        np.minimum.at(ends[0, :, k], cell, column)
        np.maximum.at(ends[1, :, k], cell, column)
    ends[..., 0] = 1
    reach = ends[:, None, None, :, :, None] * fits
    floor = reach.min(axis=0).sum(axis=-2).max(axis=-1, keepdims=True)
    can_lead = (reach.max(axis=0).sum(axis=-2) >= floor)[:, gram[..., 0, 0] > 0].any(axis=(0, 1))
    rivals, chosen = np.flatnonzero(can_lead), np.empty((2, len(p)), np.intp)
    fits = fits[..., rivals].reshape(2, len(groups), len(design), -1)
    for k, i in enumerate(groups):
        chosen[:, i] = (design.take(i, 1).T @ fits[:, k]).argmax(axis=2)
    gains = p * leads[np.arange(len(p)), rivals[chosen]]
    # A sample in which a close rival happens to be ahead must not count that as a gain.
    own, whole = moments[:, :, 0].sum(axis=1), moments[:, :, 0].sum(axis=(0, 1))
    anyway = own[:, whole.argmax()], own[np.arange(len(own)), (whole - own).argmax(axis=1)]
    return np.array([np.bincount(replicate, gain) for gain in gains]) - anyway, can_lead


def _cells(p: Array, x: Array, sides: int) -> tuple[Array, Array]:
    """Each point's cell, and the design [coefficient, point]: 1, and its place within the cell.

    Each quantity is cut into stretches with equally many points, which follow a sample into the
    tails where it has been aimed. A value that is more common than that has a stretch to itself.
    """
    cell, design = np.zeros(len(p), np.intp), [np.ones(len(p))]
    for values in x:
        ordered = np.sort(values)
        edges = ordered[np.arange(1, sides) * len(p) // sides]
        common = edges[
            np.searchsorted(ordered, edges, "right") - np.searchsorted(ordered, edges)
            > len(p) / sides / 2
        ]
        edges = np.union1d(edges, np.nextafter(common, np.inf))
        stretch = np.searchsorted(edges, values, "right")
        offsets = values - np.append(edges[:1] if len(edges) else ordered[:1], edges)[stretch]
        units = np.sqrt(np.bincount(stretch, p * offsets**2) / np.bincount(stretch, p))
        design.append(np.nan_to_num(offsets / units[stretch]))
        cell = cell * (len(edges) + 1) + stretch
    return np.unique(cell, return_inverse=True)[1] if len(x) > 1 else cell, np.array(design)
