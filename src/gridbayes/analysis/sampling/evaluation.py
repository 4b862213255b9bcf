"""Many formulas on one sample, a few thousand points at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import Program
from gridbayes.formula.properties import curvature
from gridbayes.formula.tree import Formula, Value, Variable, apply, names
from gridbayes.inference.sample import WeightedSample
from gridbayes.inference.streamed import StreamedSample

CHUNK = 2**12  # points at which the formulas are held at once
TIED = 1e-14  # two values that differ by less than this, relative, are equal
DROPPED = 1e-4  # the chance that one which is left out is the largest: a tenth of the target
MOST_SCREENED = 2**16  # points, past which screening costs more than it saves
LONG, SPARSEST = 4, 1 / 30  # a sum's terms, and their share of all variables, to suit a matrix


class Evaluation:
    """`summed` takes some points' probabilities and values[formula, point], and is linear in p."""

    def __init__(self, formulas: Sequence[Value], summed: Callable[[Array, Array], Array]) -> None:
        self._used, self._summed = sorted(names(*formulas)), summed
        self._program = Program(Formula(_stacked, tuple(with_one_product(formulas))))

    def totals(self, sample: WeightedSample) -> Array:
        """[replicate, ...]"""
        if isinstance(sample, StreamedSample):
            return sample.totals(self._read)
        p, *columns = sample.flat(*map(Variable, self._used))
        kept = (np.flatnonzero(weights) for weights in p)
        return np.array(
            [
                self._read(p[i, k], {n: x[i, k] for n, x in zip(self._used, columns, strict=True)})
                for i, k in enumerate(kept)
            ]
        )

    def _read(self, p: Array, values: Mapping[str, Array]) -> Array:
        return np.asarray(sum(self._summed(*chunk) for chunk in self._chunks(p, values)))

    def _chunks(self, p: Array, values: Mapping[str, Array]) -> Iterator[tuple[Array, Array]]:
        for part in (slice(i, i + CHUNK) for i in range(0, len(p), CHUNK)):
            x = self._program({name: values[name][part] for name in self._used})
            x = np.broadcast_to(x.reshape(len(x), -1), (len(x), len(p[part])))
            # Each formula is known to be undefined only where there is next to no weight.
            defined = np.isfinite(x.sum(axis=0))
            yield (p[part], x) if defined.all() else (p[part][defined], x[:, defined])


def chances_of_best(p: Array, x: Array) -> Array:
    """Of x[formula, point], that each is the largest. Equal ones share the chance."""
    top = x.max(axis=0)
    formula, point = np.divmod(np.flatnonzero(x >= top - TIED * abs(top)), len(p))
    return np.bincount(formula, p[point] / np.bincount(point)[point], len(x))


def leaders(formulas: Sequence[Value], samples: Iterable[WeightedSample], allowed: float) -> Array:
    """All but those that have next to no chance of being the largest, or share in its lead.

    The chance that a sample misses is about that of those that lead at one point (Good and Turing).
    """

    def summed(p: Array, x: Array) -> Array:
        return np.array([chances_of_best(w, x) for w in (p, p * (x.max(axis=0) - x[0]))])

    wins, room = Evaluation(formulas, summed), DROPPED * allowed
    for sample in samples:
        (chances, leads), one = wins.totals(sample).mean(axis=0), 1 / sample.p.size
        if sample.exact or one + chances[chances < 2 * one].sum() < room:
            order = np.argsort(shares := chances + leads / (leads.sum() or 1))
            return np.sort(order[np.cumsum(shares[order]) > room / 2 * (not sample.exact)])
        if sample.p.size > MOST_SCREENED:
            break
    return np.arange(len(formulas))


def _stacked(*rows: Value) -> Array:
    return np.array(np.broadcast_arrays(*rows), float)


def with_one_product(formulas: Sequence[Value]) -> list[Value]:
    """The same formulas, with all their long linear predictors as rows of one matrix product."""
    used = sorted(names(*formulas))
    units, rows = dict(zip(used, 1j * np.eye(len(used)), strict=True)), list[Array]()
    done: dict[Formula, Value] = {}

    def multiplied(*columns: Array) -> Array:
        x = _stacked(*columns)
        return np.asarray(matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])

    product = Formula(multiplied, tuple(map(Variable, used)))

    def rewritten(value: Value) -> Value:
        if len(names(value)) < max(LONG, SPARSEST * len(used)):
            return value
        if value not in done and curvature(value) == 0:
            steps = Program(value)(units)  # by complex steps, which keep slopes and offset apart
            done[value] = Formula(itemgetter(len(rows)), (product,)) + float(steps[0].real)
            rows.append(steps.imag)
        elif value not in done:
            done[value] = apply(value.op, *map(rewritten, value.args))
        return done[value]

    found = list(map(rewritten, formulas))
    matrix = np.array(rows)
    return found if len(rows) >= LONG else list(formulas)
