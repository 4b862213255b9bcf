"""Stratified sampling of a quantity: one sample for its usual range, and another for its tails.

A plain sample is the better where the probability is, and one aimed at the tails is the better out
there. Each serves for its own stratum. Arrays are [replicate, point].
"""

from collections.abc import Mapping

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import Range, switches
from gridbayes.formula.tree import Value, Variable, names
from gridbayes.inference.sample import MOMENT_TARGET, WeightedSample, pooled
from gridbayes.numerics.resampling import quantiles, systematic

TAIL = 0.02  # the chance on each side that is left to the aimed points
SETTLED = 5e-3  # the relative error of a moment from which more plain points cost less than aim
UNSEEN = MOMENT_TARGET / 10  # the share of a moment that a plain sample may miss outright
FAR = np.array([-8, -7, -6, -5, 5, 6, 7, 8])  # sds: past any plain sample, and out to 1e-15
FAR_CHANCES = np.exp(-(FAR**2) / 2) / np.sqrt(2 * np.pi)
FAR_SHARE = (
    2e-3  # of the mean absolute deviation; a lognormal with a log sd of 2 owes about so much
)
REGRESSED, PUSHED = 1024, 16  # points of the pilot


class Strata:
    """`power` is the highest moment that matters, and `pilot` is a plain sample."""

    def __init__(self, quantity: Value, power: int, pilot: WeightedSample) -> None:
        self._quantity, self._power, self._pilot = quantity, power, pilot
        p, x = pilot.flat(quantity)
        self._low, self._centre, self._high = quantiles(p, x, np.array([TAIL, 0.5, 1 - TAIL]))
        self.usually_constant = bool(self._low == self._high)
        parts = [p * self.size(x - self._centre, k) / len(p) for k in range(power + 1)]
        self._inner = [part[~self._is_tail(x)].sum() for part in parts]  # of each moment
        self._rough = bool(self._inner[-1] <= parts[-1].sum() / 2)

    def needs_aim(self, plain: WeightedSample, harmless: float) -> bool:
        """Whether the highest moment rests on the tails, and no plain sample has yet settled it."""
        if self._rough:
            p, x = plain.flat(self._quantity)
            value, error = pooled(np.vecdot(p, self.size(x - self._centre)))
            self._rough = not error < max(SETTLED * value, harmless)
        return self._rough

    def size(self, deviation: Array, power: int | None = None) -> Array:
        """A power of a deviation, kept from overflowing."""
        largest = np.sqrt(np.finfo(float).max) / 1e4
        return np.asarray(
            np.minimum(abs(deviation), largest) ** (self._power if power is None else power)
        )

    def target(self, sample: WeightedSample) -> Array:
        """In the tails, each point's share of the probability and of each moment, per weight."""
        x = evaluate(self._quantity, sample.values)
        tail, shares = self._is_tail(x), np.zeros(sample.p.shape)
        for k, inner in enumerate(self._inner):
            size = np.where(tail, self.size(x - self._centre, k), 0.0)
            shares += size / (inner + np.vdot(sample.p, size) / len(sample.p) or 1)
        return shares

    def combined(
        self, plain: WeightedSample, aimed: WeightedSample, used: list[str]
    ) -> WeightedSample:
        """One sample of the variables that are `used`. The aimed one weighs the strata."""
        p, x, *columns = plain.flat(self._quantity, *map(Variable, used))
        outer = aimed.p * self._is_tail(evaluate(self._quantity, aimed.values))
        inner, kept = p * ~self._is_tail(x), outer.any(axis=0)
        inner = inner / inner.sum(axis=1, keepdims=True) * (1 - outer.sum(axis=1, keepdims=True))
        values = {
            name: np.hstack([np.broadcast_to(column, inner.shape), aimed.values[name][:, kept]])
            for name, column in zip(used, columns, strict=True)
        }
        return WeightedSample(values, np.hstack([inner, outer[:, kept]]))

    def improves(self, stratified: WeightedSample, plain: WeightedSample, rough: bool) -> bool:
        """Whether it finds what the plain sample misses, or else agrees and has the less error.

        A sample errs by missing things, unless it is `rough` in its tails.
        """
        (q, y), (p, x) = stratified.flat(self._quantity), plain.flat(self._quantity)
        parts, seen = q * self.size(y - self._centre), x[p > 0]
        ours, theirs = (
            pooled(parts.sum(axis=1)),
            pooled((p * self.size(x - self._centre)).sum(axis=1)),
        )
        if parts[(y < seen.min()) | (y > seen.max())].sum() / len(q) > UNSEEN * ours.value:
            return True
        if abs(ours.value - theirs.value) > 2 * (ours.error + theirs.error):
            return rough or (not plain.exact and ours.value > theirs.value)
        return ours.error < theirs.error

    def far_tails_matter(self, ranges: Mapping[str, Range], slight: float) -> bool:
        """Whether, were these variables jointly Normal, the mean would owe much to their far tails.

        Some of the pilot's points are pushed far out, along their regression on each variable and
        on each formula whose sign makes a jump or a kink.
        """
        used = sorted(names(self._quantity))
        p, x, *columns = self._pilot.flat(self._quantity, *map(Variable, used))
        allowed = max(FAR_SHARE * np.vdot(p, abs(x - self._centre)) / len(p), slight)
        picks = systematic(p, REGRESSED)
        points = {name: column.flat[picks] for name, column in zip(used, columns, strict=True)}
        kinks = (evaluate(kink, points) for kink in switches(self._quantity))
        transforms = {name: Transform(*ranges[name]) for name in used if name in ranges}
        free = {name: t.unconstrain(points[name]) for name, t in transforms.items()}
        guides = np.array([*free.values(), *kinks], ndmin=2)
        guides = (guides - guides.mean(axis=1)[:, None]) / guides.std(axis=1)[:, None]
        guides, some = guides[np.isfinite(guides).all(axis=1)], np.s_[:: REGRESSED // PUSHED]
        pushes = FAR[:, None, None] - guides[:, some]  # [distance, guide, point]
        moved = {name: values[some] for name, values in points.items()}
        for name, u in free.items():
            slopes = guides @ (u - u.mean()) / len(u)
            moved[name] = transforms[name].constrain(u[some] + slopes[:, None] * pushes)
        changes = np.nan_to_num(abs(evaluate(self._quantity, moved) - x.flat[picks[some]]))
        far = np.broadcast_to(changes, pushes.shape).mean(axis=2).T @ FAR_CHANCES
        return bool((far > allowed).any())

    def _is_tail(self, x: Array) -> Array:
        return np.asarray(np.isfinite(x) & ((x < self._low) | (x > self._high)))
