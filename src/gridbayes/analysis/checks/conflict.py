"""Priors that conflict with the data, and fits that run to one side of their data.

Every fit is screened, at the posterior medians and on a few hundred rows. A conflict shows in one
of two ways. The posterior may lie far out in the prior's tail. Or it may stay with the prior while
a wide noise scale absorbs the misfit, which Rao's score test finds in the rows' gradients. Only a
fit that fails the screen pays for more: it is fitted again with the suspect priors made flat.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gridbayes.analysis.prediction.rows import on_rows
from gridbayes.analysis.simulation import by_draw, by_line, medians, posterior_draws, size, thinned
from gridbayes.belief import Array
from gridbayes.errors import Error
from gridbayes.families.continuous import Flat
from gridbayes.families.distribution import Distribution
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Value, Variable, names, take_rows
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.solver import solve
from gridbayes.inference.summary import LEVELS, Summary
from gridbayes.language.syntax import Statement
from gridbayes.model.parameter import Parameter
from gridbayes.model.priors import is_composed
from gridbayes.numerics.special import ndtri

ROWS = 400  # that are screened; a misfit worth a warning shows in so many
MOST_PRIORS = 256  # that are screened
OUTLYING = 0.01  # the prior's tail beyond the posterior median, under which a prior is suspect
PULL = 2 / 3  # of a notable shift, by which it must then seem to hold the posterior back
DOMINANT = 0.4  # the posterior's width over the prior's, from which the data hardly narrow it
NINETY = 3.29  # widths in a 90% interval
SCORE = 9  # the score statistic, less two for each prior, from which those priors are suspect
MOST_EXPLAINED = 0.8  # of the statistic's bound, which is enough where the rows are few
RANK = 1e-5  # of the largest singular value; less is the rounding of the differences
STEP = 1e-3  # posterior widths, for a gradient by differences
FAR = 1e-3  # the prior's tail beyond the data's whole 90% interval, in a conflict
MOVED = 3  # widths by which a conflict moves the median
REMOTE = 1e-20  # a tail, about 9 sds out, from which one width is enough: the units must be wrong
ONE_SIDED = 0.9  # of the rows
HALF = np.log(0.5)
FEWEST_ROWS = 3  # on one side, that make the priors suspect
TELLING_ROWS = 10  # that lie on one side by more than chance
DRAWS = 64  # that confirm what the medians suggest


@dataclass(frozen=True)
class Conflict:
    parameter: Parameter
    unaided: Summary | None  # its posterior under a flat prior, if there is one


@dataclass(frozen=True)
class OneSided:
    line: Statement
    above: bool
    share: float
    pooled: bool  # these are the members of a group, and not rows of data
    telling: bool  # they are too many to lie so by chance


def one_sided(fitted: Fitted) -> Iterator[OneSided]:
    """Lines whose rows, or members, nearly all lie on one side of their fitted medians."""
    lines: list[tuple[Statement, bool, Distribution, Value, int]] = []
    for line in by_line(fitted.problem.observations):
        # A censored value says only that the true one is higher.
        if len(line) == 1 and not line[0].censored and size(line[0]) >= FEWEST_ROWS:
            (rows,) = thinned(line, ROWS)
            lines.append((rows.statement, False, rows.distribution, rows.x, len(rows.x)))
    for node in fitted.problem.nodes if fitted.problem.observations else ():
        if node.prior.names and not node.discrete and len(node.members) >= FEWEST_ROWS:
            some = np.linspace(0, len(node.members) - 1, min(len(node.members), ROWS)).astype(int)
            prior = on_rows(node.prior, some)
            lines.append((node.statement, True, prior, take_rows(node.variable, some), len(some)))
    for statement, pooled, of, x, count in lines:
        if of.family.labels:
            continue
        log_below, log_above = of.log_tails(x)
        centre = medians(fitted, names(log_below))
        share = np.mean(evaluate(log_below, centre) < HALF)
        if above := bool(share <= 1 - ONE_SIDED):
            if not pooled:  # a count at the median is on neither side
                log_above = of.log_tails(np.nextafter(x, -np.inf))[1]
            share = np.mean(evaluate(log_above, centre) < HALF)
        if share < ONE_SIDED:
            continue
        draws = posterior_draws(fitted, DRAWS, log_below)  # the medians may fall between modes
        share = np.mean(by_draw(log_above if above else log_below, draws, count) < HALF)
        if share >= ONE_SIDED:
            yield OneSided(statement, above, float(share), pooled, count >= TELLING_ROWS)


def conflicts(fitted: Fitted, misfit: bool) -> list[Conflict]:
    """`misfit` says that the fit is known to be off, so that any dominant prior is suspect."""
    outlying, dominant = [], dict[Approximation, list[Parameter]]()
    for parameter in _stated(fitted):
        approximation = fitted.approximation_of[parameter.name]
        x = _quantiles(approximation.summaries[parameter.name])
        is_outlying, is_dominant = standing(parameter.prior, x)
        if is_outlying:
            outlying.append(parameter)
        elif is_dominant:
            dominant.setdefault(approximation, []).append(parameter)
    suspects = outlying + [
        parameter
        for approximation, held in dominant.items()
        if misfit or outlying or _scores_disagree(fitted, approximation, held)
        for parameter in held
    ]
    if not suspects:
        return []
    if unaided := _with_flat_priors(fitted, suspects):
        found = (Conflict(p, unaided[p.name]) for p in suspects)
        return [c for c in found if _is_confirmed(fitted, c.parameter, unaided[c.parameter.name])]
    posteriors = ((p, fitted.approximation_of[p.name].summaries[p.name]) for p in outlying)
    return [Conflict(p, None) for p, posterior in posteriors if _tail(p, posterior) < FAR]


def standing(prior: Distribution, x: Array) -> tuple[Array, Array]:
    """Whether posterior quantiles x[level, ...] lie out in the prior's tail, or else fill it."""
    below, above = np.exp(prior.log_tails(x))
    tail = np.minimum(below[1], above[1])
    pull = np.ptp(prior.log_density_inside(x) + 0 * x, axis=0) / NINETY
    fills = np.ptp(ndtri(below), axis=0) > NINETY * DOMINANT
    return (tail < OUTLYING) & (pull > PULL * notable_shift(tail)), (tail >= OUTLYING) & fills


def _stated(fitted: Fitted) -> list[Parameter]:
    """The continuous parameters that have data, and a proper prior with numbers for arguments."""
    nodes = (n for n in fitted.problem.nodes if n.prior.proper and not n.prior.names)
    stated = [
        node.member(i)
        for node in nodes
        if not (node.discrete or node.statement.ordered or is_composed(node.statement))
        for i in range(min(len(node.members), MOST_PRIORS))
    ]
    return [p for p in stated if fitted.approximation_of[p.name].block.observations]


def _quantiles(summary: Summary) -> Array:
    return np.array([summary.estimates[level].value for level in LEVELS])


def _tail(parameter: Parameter, summary: Summary) -> float:
    """The prior's, beyond the nearer end of the 90% interval."""
    below, above = np.exp(parameter.prior.log_tails(_quantiles(summary)))
    return float(min(below[2], above[0]))


def notable_shift(tail: Array | float) -> Array:
    return np.where(tail < REMOTE, 1, MOVED)


def _is_confirmed(fitted: Fitted, parameter: Parameter, unaided: Summary) -> bool:
    posterior = fitted.approximation_of[parameter.name].summaries[parameter.name]
    shift = abs(unaided.estimates["q50"].value - posterior.estimates["q50"].value)
    tail = _tail(parameter, unaided)
    width = max(unaided.width, posterior.width)
    return bool(tail < FAR and shift > notable_shift(tail) * width)


def _scores_disagree(fitted: Fitted, approximation: Approximation, held: list[Parameter]) -> bool:
    """The score test in its outer-product form: regress ones on the gradients [row, parameter]."""
    block, suspects = approximation.block, [p.name for p in held]
    single = (n.name for n in block.nodes if not n.plate and not n.discrete)
    moving = [name for name in single if name not in suspects][:MOST_PRIORS] + suspects
    rows = thinned(block.observations, ROWS)
    if (count := sum(len(part.x) for part in rows)) < len(moving) + 2:
        return False
    terms = [(part.terms()[0], len(part.x)) for part in rows]
    discrete = all(part.distribution.family.discrete for part in rows)
    used = {*names(*(term for term, _ in terms)), *moving}

    def log_likelihoods(values: Mapping[str, Array]) -> Array:
        return np.vstack([by_draw(term, values, n) for term, n in terms])

    def fails(point: Mapping[str, float]) -> bool:
        values = {name: np.full(2 * len(moving), x) for name, x in point.items()}
        for i, name in enumerate(moving):
            step = STEP * approximation.summaries[name].width
            values[name][2 * i : 2 * i + 2] += step, -step
        logs, critical = log_likelihoods(values), SCORE + 2 * len(held)
        if discrete and -2 * logs[:, 0].sum() < critical:  # not even a perfect fit gains that much
            return False
        scores = np.nan_to_num(logs[:, ::2] - logs[:, 1::2], posinf=0, neginf=0)
        others = _explained(scores[:, : -len(held)])
        threshold = min(critical, MOST_EXPLAINED * (count - others))
        return _explained(scores) - others > threshold

    if not fails(centre := medians(fitted, used)):
        return False
    # The medians may lie off a curved ridge, where a draw fits better.
    draws = posterior_draws(fitted, DRAWS, *map(Variable, used))
    points = {name: np.append(draws[name], x) for name, x in centre.items()}
    best = np.nan_to_num(log_likelihoods(points).sum(axis=0), nan=-np.inf).argmax()
    return fails({name: x[best] for name, x in points.items()})


def _explained(scores: Array) -> float:
    """The sum of squares that the columns explain in a column of ones."""
    if not scores.size:
        return 0.0
    unit = scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-300)
    basis, sizes, _ = np.linalg.svd(unit, full_matrices=False)
    return float(np.square(basis.sum(axis=0))[sizes > RANK * sizes[0]].sum())


def _with_flat_priors(fitted: Fitted, suspects: list[Parameter]) -> Mapping[str, Summary]:
    """Their summaries; none if the data alone cannot place them."""
    flat = {p.name: Distribution(Flat(), *p.range) for p in suspects}
    changed = {fitted.approximation_of[name] for name in flat}
    try:
        same = (a for a in fitted.approximations if a not in changed)
        refit = solve(fitted.problem.with_priors(flat), same)
    except Error:
        return {}
    return {name: refit.approximation_of[name].summaries[name] for name in flat}
