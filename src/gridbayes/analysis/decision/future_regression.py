"""The expectation, given the parameters, of formulas that join too many outcomes for quadrature.

At some hundreds of points of the posterior, the outcomes are averaged out on a randomly shifted
lattice, twice. A polynomial in the parameters is fitted to those averages, and then stands for the
expectation, as in least-squares Monte Carlo. The two averages' differences measure their noise, and
what the polynomial misses beyond that is its lack of fit. Where the parameters are so uncertain
that a kink shows through, it is fitted to what a rough average over Normal outcomes leaves.
Arrays are [point, draw].
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import comb

import numpy as np

from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.analysis.simulation import PART
from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.program import Program, evaluate
from gridbayes.formula.tree import Value, Variable, apply, names
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import MARGIN, MOMENT_TARGET
from gridbayes.numerics.lattice import GENERATORS, WIDE_GENERATOR, wide_lattice
from gridbayes.numerics.polynomials import monomials, total_degree
from gridbayes.numerics.resampling import quantiles, systematic
from gridbayes.numerics.special import ndtr, ndtri

POINTS, PER_TERM = 512, 8  # of the posterior: at least, and for each term of the polynomial
MAX_DEGREE, MAX_TERMS = 16, 300
FIRST_DRAWS, PER_QUANTILE = 2**10, 8  # at each point; a quantile is costly, and serves several
MAX_WORK = 8e8  # draws times the outcomes and formulas, in one round; a few seconds
SEARCH_COST = 100  # of a draw that takes a quantile of its own, against one from a table
ROUGH_DRAWS = 256
LEAST_SIGNAL = 0.1  # of the sd that the outcomes add: the least unit of an error
FELT = 0.2  # of a lack of fit, which averages 0: about the share that reaches a regret
WIDER = 2.5  # times the scores, in a look for events that the draws are too few to meet


class Regressed:
    """`formulas` are in the parameters alone. `shortfall` is their error over its target."""

    def __init__(self, fitted: Fitted, formulas: Sequence[Value]) -> None:
        used = names(*map(fitted.expanded, formulas))
        self._outcomes = {
            name: of
            for name, of in fitted.future.items()
            if names(fitted.expanded(Variable(name))) <= used
        }
        self._programs, self._rng = list(map(Program, formulas)), np.random.default_rng(0)
        self._names = sorted(used & fitted.approximation_of.keys())
        axes, d = list(map(Variable, self._names)), len(self._names)
        degrees = [k for k in range(MAX_DEGREE + 1) if comb(d + k, d) <= MAX_TERMS or k < 2]
        self._powers = total_degree(d, max(degrees) if d else 0)
        p, *columns = next(fitted.refinements(*axes)).flat(*axes) if d else [np.ones((1, 1))]
        picks = systematic(np.sqrt(p), max(POINTS, PER_TERM * len(self._powers)))
        self._p = np.sqrt(p.flat[picks]) / np.sqrt(p.flat[picks]).sum()
        self._x = np.reshape([x.flat[picks] for x in columns], (d, len(picks)))
        spans = np.array([quantiles(self._p, x, np.array([0.16, 0.5, 0.84])) for x in self._x])
        low, self._centres, high = spans.reshape(d, 3).T[..., None]
        self._units = np.where(high > low, high - low, np.ptp(self._x, axis=1)[:, None] + 1e-300)
        draws, self.shortfall, self._guided = FIRST_DRAWS, np.inf, False
        chained = (not of.names.isdisjoint(self._outcomes) for of in self._outcomes.values())
        cost = sum(SEARCH_COST if searched else 1 for searched in chained)
        while True:
            noise, self.shortfall = self._fit(draws, fitted.accuracy(*formulas).allowed)
            draws *= 4
            work = 2 * len(picks) * draws * (cost + len(formulas))
            if noise <= MARGIN or work > MAX_WORK:
                break
        self.formulas = [apply(Fit(self, i), *axes) for i in range(len(formulas))]

    def _fit(self, draws: int, allowed: float) -> tuple[float, float]:
        """Over their targets: the error that more draws would lessen, and the whole error."""
        (first, spread), (second, _) = self._averages(draws), self._averages(draws)
        self._refuse_rare_events(spread)
        p, y = self._p, (first + second) / 2
        noise = p @ np.square(first - second) / 4
        signal = np.sqrt(np.maximum(p @ np.square(y - p @ y), LEAST_SIGNAL**2 * (p @ spread)))
        unit = MOMENT_TARGET * allowed * signal.max() + 1e-300

        def error(missed: Array) -> float:
            lack = np.sqrt(np.maximum(missed - (1 + 2 / PER_TERM) * noise, 0).max())
            return float(max(3 * np.sqrt(missed.max() * (p @ p)), FELT * lack) / unit)

        (self._slopes, missed), self._guided = self._regressed(y), False
        if error(missed) > max(1, 2 * error(noise)):
            slopes, left = self._regressed(y - self._rough(self._x).T)
            if error(left) < error(missed):
                self._slopes, missed, self._guided = slopes, left, True
        return error(noise), error(missed)

    def _regressed(self, y: Array) -> tuple[Array, Array]:
        """Slopes [term, formula] at the degree that best predicts each point from the others.

        Also the mean squares of those predictions' errors.
        """
        root = np.sqrt(self._p)[:, None]
        (q, r), y = np.linalg.qr(self._basis(self._x).T * root), y * root
        slopes, best = np.zeros((len(r), y.shape[1])), np.full(y.shape[1], np.inf)
        sizes = np.unique(self._powers.sum(axis=1), return_counts=True)[1].cumsum() + len(self._x)
        for k in [1, *sizes]:
            u, values, v = np.linalg.svd(r[:k, :k])
            rank = np.count_nonzero(values > 1e-9 * values[0])
            own = q[:, :k] @ u[:, :rank]
            along, leverage = own.T @ y, np.vecdot(own, own).clip(max=0.9)[:, None]
            missed = np.square((y - own @ along) / (1 - leverage)).sum(axis=0)
            better, best = missed < best, np.fmin(missed, best)
            slopes[:k, better] = (v[:rank].T @ (along / values[:rank, None]))[:, better]
        return slopes, best

    def _rough(self, x: Array) -> Array:
        """[formula, point]: on a few fixed draws, as if each outcome were Normal."""
        values = dict(zip(self._names, x[..., None], strict=True))
        scores = ndtri(wide_lattice(np.arange(ROUGH_DRAWS), ROUGH_DRAWS, len(self._outcomes), [0]))
        for (name, of), z in zip(self._outcomes.items(), scores, strict=True):
            known = _given(of, values)
            mean, variance = known.family.moments()
            values[name] = np.clip(mean + np.sqrt(variance) * z, *known.support())
        shape = x.shape[1], ROUGH_DRAWS
        means = [np.broadcast_to(f(values), shape).mean(axis=1) for f in self._programs]
        return np.nan_to_num(means, posinf=0, neginf=0)

    def _averages(self, draws: int) -> tuple[Array, Array]:
        """[point, formula]: the means over the outcomes, and the variances."""
        strata, found = max(draws // PER_QUANTILE, FIRST_DRAWS // 4), []
        d = len(self._outcomes)
        steps = np.resize(GENERATORS.get(d, WIDE_GENERATOR), d)[:, None] * np.arange(draws)
        tent = np.minimum(np.arange(draws), np.arange(draws)[::-1]) * 2 * strata // draws
        for x in np.array_split(self._x, 1 + len(self._p) * draws // PART, axis=1):
            values, n = dict(zip(self._names, x[..., None], strict=True)), x.shape[1]
            levels, tables = (np.arange(strata) + self._rng.random((n, 1))) / strata, {}
            for (name, of), step in zip(self._outcomes.items(), steps, strict=True):
                picks = tent.take((step + self._rng.integers(draws, size=(n, 1))) & draws - 1)
                picks += strata * np.arange(n)[:, None]
                known = _given(of, values)
                if not of.names.isdisjoint(self._outcomes):
                    values[name] = known.quantile(levels.take(picks))
                    continue
                key = (
                    type(of.family),
                    of.truncated,
                    *(np.asarray(v).tobytes() for v in known.values),
                )
                if key not in tables or of.family.weighted_components():
                    tables[key] = _table(known, levels)
                values[name] = tables[key].take(picks)
            results = (np.broadcast_to(program(values), (n, draws)) for program in self._programs)
            found.append([(y.mean(axis=1), y[:, :: draws // 64].var(axis=1)) for y in results])
        means, variances = np.concatenate(found, axis=2).transpose(1, 2, 0)
        return means, variances

    def _refuse_rare_events(self, spread: Array) -> None:
        """Those that wider draws meet: far past the usual range, and yet a share of the mean."""
        n, d = FIRST_DRAWS * 8, len(self._outcomes)
        z = WIDER * ndtri(self._rng.random((d, n)))
        weights = WIDER**d * np.exp((WIDER**-2 - 1) / 2 * np.square(z).sum(axis=0)) / n
        values: dict[str, Array] = dict(zip(self._names, self._x[:, self._p.argmax()], strict=True))
        for (name, of), score in zip(self._outcomes.items(), z, strict=True):
            known = _given(of, values)
            values[name] = known.quantile(ndtr(score.clip(-8, 8)))
        for program, sd in zip(self._programs, np.sqrt(self._p @ spread), strict=True):
            y = np.broadcast_to(program(values), n)
            sizes = abs(y - quantiles(weights, y, np.array([0.5])))
            if not weights @ (sizes * (sizes > sd / MOMENT_TARGET)) <= MOMENT_TARGET * sd:
                raise Refusal(Reason.RARE_OUTCOMES)

    def _basis(self, x: Array) -> Array:
        """[term, point]: powers of coordinates that level off far out, where a line takes over."""
        z = (x - self._centres) / self._units
        bounded = monomials(z / np.sqrt(4 + z * z), self._powers) if len(z) else np.ones((1, 1))
        bounded = np.broadcast_to(bounded, (len(bounded), z.shape[1]))
        return np.vstack([bounded[:1], z, bounded[1:]])

    def at(self, columns: Sequence[Value]) -> Array:
        """[formula, ...]"""
        x = np.array(np.broadcast_arrays(*columns), float) if columns else np.empty((0,))
        return self._all_at(x.tobytes()).reshape(-1, *x.shape[1:])

    @lru_cache(maxsize=8)  # noqa: B019  (each action asks for the same points)
    def _all_at(self, numbers: bytes) -> Array:
        x = np.frombuffer(numbers).reshape(len(self._x), -1) if numbers else np.empty((0, 1))
        pieces = np.array_split(x, 1 + x.shape[1] * MAX_TERMS * 8 // PART, axis=1)
        return np.hstack(
            [self._slopes.T @ self._basis(x) + (self._guided and self._rough(x)) for x in pieces]
        )


def _given(of: Distribution, values: Mapping[str, Array]) -> Distribution:
    return of.map(lambda value: evaluate(value, values))


def _table(of: Distribution, levels: Array) -> Array:
    """The quantiles at rising levels[point, stratum]. A count's few values need no search."""
    if of.family.discrete:
        low, high = np.hsplit(of.quantile(levels[:, [0, -1]]), 2)
        if (width := (high - low).max() + 1) < levels.shape[1]:
            rows = 2 * np.arange(len(levels))[:, None]
            below = np.exp(of.log_tails(low + np.arange(width))[0]) + rows
            steps = np.searchsorted(below.ravel(), levels + rows) - width * rows // 2
            return np.asarray(np.minimum(low + steps, high))
    return of.quantile(levels)


class Fit:
    """The operation that gives one of the expectations."""

    def __init__(self, of: Regressed, index: int) -> None:
        self.of, self._index = of, index

    def __call__(self, *columns: Value) -> Value:
        return self.of.at(columns)[self._index].copy()[()]
