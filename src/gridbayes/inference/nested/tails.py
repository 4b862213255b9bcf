"""A few parameters of a nested posterior as a weighted function of normal scores, however far out.

θ comes from its marginal density (see `inference/normal_scores.py`), and the inner parameters from
their distribution given θ. All the other inner ones stay integrated out, so a rare event is sought
in a few dimensions. Scores are [dimension, replicate, point].
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.nested.integral import Integral, Sampler, batches
from gridbayes.inference.normal_scores import MAX_PARAMETERS, NormalScores
from gridbayes.model.block import Block

MAX_COST = 2e4  # of one θ, in rows; a search takes some 100,000 values of θ
DEPTH = 21  # e-folds, or 1e-9: a scale much further down is lost in the rounding of its centre


@dataclass(frozen=True, eq=False)
class Tails:
    outer: NormalScores | None  # None if there is no θ
    inner: Sampler | None
    dimensions: int

    @classmethod
    def of(
        cls, outer: Approximation, marginal: Block, integral: Integral, wanted: Sequence[str]
    ) -> "Tails | None":
        """None if it would be too costly, or have too many dimensions."""
        inner = integral.sampler(wanted) if wanted else None
        dimensions = len(outer.summaries) + (inner.dimensions if inner else 0)
        if dimensions > MAX_PARAMETERS or integral.work > MAX_COST:
            return None
        return cls(
            NormalScores(outer, marginal, DEPTH) if outer.summaries else None, inner, dimensions
        )

    def at(self, scores: Array) -> tuple[dict[str, Array], Array]:
        d, shape = self.outer.dimensions if self.outer else 0, scores.shape[1:]
        values, log_weights = self.outer.at(scores[:d]) if self.outer else ({}, np.zeros(shape))
        if not (inner := self.inner):
            return values, log_weights
        point, z = (
            {k: x.ravel() for k, x in values.items()},
            scores[d:].reshape(-1, log_weights.size),
        )
        pieces = batches(point, log_weights.size, inner.cost // 8 + 1 if d else 1)
        drawn, logs = zip(*(inner.weighted(some, z[:, i]) for some, i in pieces), strict=True)
        values |= {k: np.concatenate([x[k] for x in drawn]).reshape(shape) for k in drawn[0]}
        return values, np.fmax(log_weights + np.concatenate(logs).reshape(shape), -np.inf)
