"""What each member of a pooled group would be estimated as, from its own rows alone.

It is the maximum likelihood estimate of the member's own effects, such as an intercept and a slope,
with every other parameter at its posterior median. All the members are searched at once, by cyclic
line searches, each cycle ending with one along its net move (as in Powell's method). A line search
zooms in on a grid. Points are arrays [effect, member].
"""

from collections.abc import Sequence

import numpy as np

from gridbayes.analysis.simulation import by_draw, medians
from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Members, Plate, Value, Variable, defined, names, parts
from gridbayes.inference.fitted import Fitted
from gridbayes.model.parameter import Parameter

CANDIDATES, ZOOMS = 11, 7  # each zoom narrows the search fivefold
REACH = 10  # times the spread of the pooled estimates; an estimate beyond that is none
AGREE = 1e-3  # of that reach: searches that end further apart have found a ridge, and no peak


def unpooled(fitted: Fitted, formula: Value) -> Array | None:
    """For each row of a formula in one grouping's effects; NaN where the data give no estimate."""
    # An effect such as `mu + z[g]` is pooled by the parameters beside it.
    plates = {n.plate: n for n in fitted.problem.nodes if n.plate and not n.discrete}
    beside = any(isinstance(part, Variable) for part in parts(formula))
    picks = [part for part in parts(formula) if isinstance(part, Members) and part.plate in plates]
    if not picks or not (beside or fitted.problem.is_pooled(plates[picks[0].plate])):
        return None
    codes = np.unique(picks[0].codes)
    terms, alike = _terms(fitted, picks[0].plate, codes)
    if not terms or not {pick.plate for pick in picks} <= alike:
        return None
    search = _Search(
        fitted, [node for plate, node in plates.items() if plate in alike], codes, terms
    )
    found = zip(search.members.ravel(), search.peaks().ravel(), strict=True)
    return evaluate(formula, medians(fitted, names(formula)) | dict(found))


class _Search:
    def __init__(
        self,
        fitted: Fitted,
        effects: Sequence[Parameter],
        codes: Array,
        terms: list[tuple[Value, Array]],
    ) -> None:
        self.members = np.array(
            [[node.members[code] for code in codes] for node in effects], object
        )
        self._terms, self._ranges = terms, np.array([node.range for node in effects]).T
        self._point = medians(fitted, {*names(*(term for term, _ in terms)), *self.members.flat})
        self._centres = np.vectorize(self._point.get)(self.members)
        widths = np.vectorize(lambda m: fitted.approximation_of[m].summaries[m].width)(self.members)
        self._reach = REACH * (np.ptp(self._centres, axis=1) + widths.max(axis=1))[:, None]

    def peaks(self) -> Array:
        axes = list(np.eye(len(self.members))[:, :, None] * self._reach)
        x = self._climb(axes)
        other = self._climb(axes[::-1]) if len(axes) > 1 else x
        # Where every row is a success, say, the likelihood only levels off.
        near = AGREE * np.array([-1, 0, 1])
        curved = [
            np.ptp(self._log_likelihood(self._line(x, a, near)), axis=1) > 1e-12 for a in axes
        ]
        inside, agree = abs(x - self._centres) < self._reach, abs(x - other) < AGREE * self._reach
        return np.where(inside & agree & np.array(curved), x, np.nan)

    def _climb(self, axes: list[Array]) -> Array:
        x = self._centres
        for cycle in range(len(axes) ** 2):
            start = x
            for axis in axes:
                x = self._best_on_line(x, axis)
            if cycle:
                move = (x - start) / abs((x - start) / self._reach).max(axis=0).clip(1e-300)
                x = self._best_on_line(x, move)
        return np.asarray(x)

    def _best_on_line(self, x: Array, direction: Array) -> Array:
        steps, each = np.linspace(-1, 1, CANDIDATES), np.arange(x.shape[1])
        steps = steps[np.argsort(abs(steps))]  # so that on level ground the point stays
        for _ in range(ZOOMS):
            grid = self._line(x, direction, steps)
            x = grid[:, each, self._log_likelihood(grid).argmax(axis=1)]
            steps = steps * 2 / (CANDIDATES - 1)
        return x

    def _line(self, x: Array, direction: Array, steps: Array) -> Array:
        """[effect, member, step]"""
        points = x[..., None] + direction[..., None] * steps
        return np.asarray(np.clip(points, *self._ranges[..., None, None]))

    def _log_likelihood(self, grid: Array) -> Array:
        """[member, step]"""
        values = {name: np.full(grid.shape[2], x) for name, x in self._point.items()}
        values |= zip(self.members.flat, grid.reshape(-1, grid.shape[2]), strict=True)
        total = np.zeros(grid.shape[1:])
        for term, member in self._terms:
            np.add.at(total, member, by_draw(term, values, len(member)))
        return total


def _terms(
    fitted: Fitted, plate: Plate, codes: Array
) -> tuple[list[tuple[Value, Array]], set[Plate]]:
    """The log likelihood of the rows of these members, with each row's place among them.

    Also the plates that group those rows in the same way.
    """
    terms, alike = [], set[Plate]()
    for rows in fitted.problem.observations:
        leaves = (part for value in rows.distribution.values for part in parts(value))
        picks = [part for part in leaves if isinstance(part, Members)]
        pick = next((p for p in picks if p.plate is plate), None)
        if pick and len(own := np.flatnonzero(np.isin(pick.codes, codes))):
            terms.append((defined(rows.take(own).terms()[0]), codes.searchsorted(pick.codes[own])))
            alike |= {p.plate for p in picks if np.array_equal(p.codes, pick.codes)}
    return terms, alike
