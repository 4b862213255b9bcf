"""Summaries of linear predictors from the gradient of the log density, by Stein's identity.

Given φ, the stand-in makes a predictor Normal; let t be its standardised value. Let r be where one
step of Newton's method from the draw would put t, which is 0 if the stand-in is exact. Integration
by parts gives E[h′(t) − t h(t)] = −E[r h(t)] for any h, under the true posterior. So a moment or a
chance is its Normal value plus the mean of r h(t), with an h that solves Stein's equation for it.
Only r adds noise, and it reflects the one predictor, where a weight reflects all of them.

Arrays end in an axis with a row for each predictor.
"""

from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.laplace.normal_tail import density, mills
from gridbayes.inference.sample import replicate_error
from gridbayes.inference.summary import LEVELS
from gridbayes.numerics.special import ndtri

CHANCES = np.array(list(LEVELS.values()))[:, None]
FIGURES = 2 + len(LEVELS)
LONGEST = 0.5  # sds: the most that a threshold moves in one step


class Control(NamedTuple):
    values: Array  # [N, draw, row]
    stepped: Array  # the same after a step of Newton's method
    mean: Array  # [N, 1, row], given φ
    sd: Array
    nodes: Array | None  # [node, N, draw, row]: the values from which each was picked
    shares: Array


class Stein:
    """Running sums by replicate, with chances under thresholds that close in on the quantiles.

    Far from a Normal, plain counting can be the less noisy. So the two are blended by regression.
    """

    def __init__(self, replicates: int, pilot: Control, weights: Array) -> None:
        values = pilot.values.reshape(-1, pilot.values.shape[-1])
        quantiles = np.sort(values, axis=0)[(CHANCES[:, 0] * len(values)).astype(int)]
        self.centre, self.scale = quantiles[1], (quantiles[2] - quantiles[0]) / 3.29 + 1e-300
        self._thresholds = (quantiles - self.centre) / self.scale
        self._start(1)
        self.add(0, self.read(pilot, weights))
        self.quantiles()
        self._start(replicates)

    def _start(self, replicates: int) -> None:
        rows = len(self.centre)
        self.largest, self._bias = np.zeros(rows), np.zeros((len(LEVELS), rows))
        self._regression = np.zeros((2, FIGURES, rows))
        self._sums, self._excess = (np.zeros((replicates, n, rows)) for n in (2, FIGURES))
        self._total, self._before = np.zeros(replicates), 0.0
        # The weights, the chances, their excess and the densities, since each threshold settled
        self._chances = np.zeros((4, replicates, len(LEVELS), rows))

    def read(self, control: Control, weights: Array) -> list[Array]:
        """What `add` takes, from weights [N, draw]. Figures are two moments and the chances."""

        def single(x: Array, origin: Array | float, unit: Array) -> Array:
            x = ((x - origin) / unit).astype(np.float32)
            return x if np.isfinite(x.sum()) else np.nan_to_num(x, posinf=0, neginf=0)

        def total(x: Array, w: Array) -> Array:
            return np.asarray(w.ravel() @ x.reshape(*x.shape[:-3], -1, x.shape[-1]), float)

        sd = np.fmax(control.sd, 1e-9 * self.scale)
        t, r = single(control.values, control.mean, sd), single(control.stepped, control.mean, sd)
        mean, sd = single(control.mean, self.centre, self.scale), single(sd, 0, self.scale)
        thresholds = self._thresholds.astype(np.float32)[:, None, None]
        k, value = (thresholds - mean) / sd, mean + sd * t
        side, heights = 1 - _below(k, 0), density(k)
        tails = (1 - 2 * side) * heights * mills(k)
        below, negative = _below(t, k), _below(t, 0)
        pulls = (below - negative) * (r / density(t)) + r * (2 * negative - 1) * mills(t)
        normal = np.concatenate([[mean, mean * mean + sd * sd], side + tails])
        moves = np.concatenate([[sd * r, sd * r * (value + mean)], pulls * (side - below + tails)])
        if control.nodes is None:
            excess = np.concatenate([[value, value * value], below])
        else:
            nodes = single(control.nodes, self.centre, self.scale)
            figures = nodes, nodes * nodes, *(nodes < threshold for threshold in thresholds)
            shares = control.shares.astype(np.float32)
            excess = np.array([np.einsum("k...,k...->...", shares, x) for x in figures])
        excess -= normal + moves
        unit = weights.max() + 1e-300
        w = (weights / unit).astype(np.float32)
        return [
            unit * (abs(normal[1] + moves[1]) * w[..., None]).max(axis=(0, 1)),
            unit**2 * np.array([total(x * excess, w * w) for x in (moves, excess)]),
            weights.sum(),
            unit * (total(normal, w.sum(axis=1)) + total(moves, w)),
            unit * total(excess, w),
            unit * total(heights / sd * (1 + pulls), w),
        ]

    def add(self, replicate: int, found: list[Array]) -> None:
        largest, regression, total, sums, excess, densities = found
        self.largest = np.maximum(self.largest, largest)
        self._regression += regression
        self._total[replicate] += total
        self._sums[replicate] += sums[:2]
        self._excess[replicate] += excess
        self._chances[:, replicate] += np.broadcast_arrays(total, sums[2:], excess[2:], densities)

    @property
    def _blend(self) -> Array:
        """[figure, row]: the share of plain counting."""
        return np.asarray(np.nan_to_num(-self._regression[0] / self._regression[1]).clip(0, 1))

    @property
    def moments(self) -> Array:
        """[replicate, power 0 to 2, row]"""
        blended = self._sums + self._blend[:2] * self._excess[:, :2]
        return np.insert(blended, 0, self._total[:, None], axis=1)

    @property
    def excess(self) -> Array:
        """[replicate, figure, row]: plain sums less blended ones, which has a mean of 0."""
        return np.asarray((1 - self._blend) * self._excess)

    def quantiles(self) -> tuple[Array, Array]:
        """With their errors. A step of Newton's method on the normal score moves each threshold."""
        total, below, excess, densities = self._chances / self._chances[0].mean(axis=0)
        below += self._blend[2:] * excess
        chance, height = below.mean(axis=0), abs(densities.mean(axis=0))
        score = ndtri(chance.clip(1e-4, 1 - 1e-4))
        short, shares = ndtri(CHANCES) - score, densities / height
        step = np.nan_to_num(short * density(score) / height)
        self._thresholds = self._thresholds + step.clip(-LONGEST, LONGEST)
        below += shares * (CHANCES - chance)
        growth = density(ndtri(CHANCES)) / density(score)
        noise = replicate_error(below - CHANCES * total) / (height * growth)
        # What a step misses stays in the sums, and fades as they grow. If it leads, start anew.
        self._bias *= self._before / self._total.sum()
        self._before = self._total.sum()
        self._bias += abs(step) * (abs(short) / 2 + replicate_error(shares))
        errors, kept = noise + self._bias, self._bias < noise
        self._chances[1] += self._chances[0].mean(axis=0) * shares * (CHANCES - chance)
        self._chances[3] *= growth
        self._chances, self._bias = (np.where(kept, x, 0) for x in (self._chances, self._bias))
        return self._thresholds, errors


def _below(x: Array, threshold: Array | float) -> Array:
    return (x < threshold).astype(x.dtype)
