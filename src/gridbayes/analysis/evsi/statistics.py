"""A few statistics of each outcome, whose totals carry all that a data set says.

For an exponential family they are its sufficient statistics. They are found numerically, as the
leading singular vectors of the table of log probabilities, so they exist for any family.
"""

from collections.abc import Sequence

import numpy as np

from gridbayes.analysis.evsi.outcomes import IMPOSSIBLE
from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.belief import Array

TOLERANCE = 0.03  # how far leaving out the other statistics may move a data set's log likelihood
FEW = 48  # outcomes, up to which none is left out; more would swamp the linear surrogate
FEW_IF_IMPOSSIBLE = 400  # where some are impossible at some points, which few statistics cannot say
SKETCHES = 24, 96, 384, 1536  # sizes of the randomised SVD, tried in turn
SPARE = 8  # mixtures of points that are held back to test the statistics
RARE = 1e-6  # added to each chance, so that the rarest outcomes keep some weight
ROUNDING = 1e-13  # of the largest singular value


class Statistics:
    def __init__(
        self, p: Array, chances: Sequence[Array], logs: Sequence[Array], repeats: Sequence[int]
    ) -> None:
        """`chances` and `logs` have a table [outcome, point] for each draw."""
        sizes = list(map(len, logs))
        usual, times = np.concatenate([table @ p for table in chances]), np.repeat(repeats, sizes)
        weights = (times * np.sqrt(usual + RARE))[:, None]  # common outcomes matter most
        basis = _leading(p, logs, weights)
        statistics, self._ends = basis / weights, np.cumsum(sizes)[:-1]
        self.by_draw = np.split(statistics, self._ends)  # each [outcome, statistic]
        # What the statistics miss is still counted in full for a usual data set.
        counts, projection = times * usual, basis * weights
        self._projection = np.column_stack(
            [projection, counts - projection @ (counts @ statistics)]
        )

    def coefficients(self, logs: Sequence[Array]) -> Array:
        """[statistic, point]: the log likelihood is the totals times these, plus the last row."""
        pieces = zip(np.split(self._projection, self._ends), logs, strict=True)
        return np.asarray(sum(projection.T @ table for projection, table in pieces))


def _leading(p: Array, logs: Sequence[Array], weights: Array) -> Array:
    """Singular vectors of random mixtures of the points, as many as serve for fresh mixtures."""
    rng, shares = np.random.default_rng(0), np.sqrt(p) / np.sqrt(p).sum()
    few = FEW_IF_IMPOSSIBLE if min(table.min() for table in logs) <= IMPOSSIBLE else FEW
    for size in SKETCHES:
        mixtures = rng.standard_normal((len(p), size + SPARE)) * np.sqrt(shares)[:, None]
        mixtures -= np.outer(p, mixtures.sum(axis=0))  # only differences between points matter
        known, fresh = np.hsplit(weights * np.vstack([t @ mixtures for t in logs]), [size])
        vectors, sizes, _ = np.linalg.svd(known, full_matrices=len(known) <= few)
        if len(vectors) == vectors.shape[1]:
            return np.asarray(vectors)
        floor = max(TOLERANCE, ROUNDING * sizes[0])
        basis = vectors[:, : max(np.count_nonzero(sizes > floor / 8), 1)]
        if np.linalg.norm(fresh - basis @ (basis.T @ fresh)) < floor * np.sqrt(SPARE):
            return np.asarray(basis)
    raise Refusal(Reason.ROWS_TOO_VARIED)
