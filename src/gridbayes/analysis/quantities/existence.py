"""Whether the mean and the sd of a formula are infinite. They are called so only on evidence.

Three things are evidence: a pole where a divisor changes sign; a heavy tail of a block, as its own
method of inference has traced it; and a ray. On a ray one variable runs to an end of its range
while the others stay at likely values, and the formula outgrows the fall of the density. That can
begin far beyond any sample, as for exp(x) under a LogNormal, so it is worked out in logarithms.
A ray also shows a finite moment that is out of reach, since part of it lies where no sample can.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gridbayes.analysis.quantities.expectation import LOST
from gridbayes.analysis.sampling.propagation import Propagation
from gridbayes.belief import Array
from gridbayes.errors import ModelError
from gridbayes.formula.magnitudes import log_magnitude
from gridbayes.formula.operations import rule_of
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import Range, bounds, denominators, piecewise_constant, switches
from gridbayes.formula.tree import Formula, Value, Variable, add, defined, names, parts, substitute
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.normal_scores import log_joint
from gridbayes.numerics.resampling import systematic

MAX_CASES = 200  # values of a discrete variable that are each tried: all that a Mixture can have
CROSSING = 1e-9  # a divisor with less chance than this of the other sign is taken not to reach 0
PATHS = 8  # between likely points on either side of a divisor's zero, which bisection then finds
RAY = 10.0 ** np.arange(0, 101)  # distances, whose squares and cubes still fit in floating point
GROWING = 1e-3  # a rise of more than this a decade, in logs, is growth
LEVEL = 1e-6  # and a fall of less than this is taken as none
MAX_PARAMETERS = 200  # of a block whose density is evaluated along rays
ROUNDING = 1e-13  # of a log density, relative
APART = 1e-11  # from a bound, relative; nearer than that, rounding swamps the distance


def highest_moment(fitted: Fitted, formula: Value, proven: bool = False) -> int:
    """0 if the mean is infinite, 1 if only the sd is, or else 2.

    Unless `proven`, one also counts that lies too far out in a heavy tail to be computed.
    """
    if not isinstance(formula, Formula) or np.isfinite(bounds(formula, fitted.ranges)).all():
        return 2
    if any(_has_pole(fitted, formula, divisor) for divisor in denominators(formula)):
        return 0
    return min(_along_heavy_tails(fitted, formula, proven), _along_rays(fitted, formula, proven))


def highest_moments(fitted: Fitted, formulas: list[Value]) -> list[int]:
    """Of each. If the sum of their sizes has a variance then they all have, and one look serves."""
    if len(formulas) < 2:
        return [highest_moment(fitted, formula) for formula in formulas]
    with suppress(ModelError):  # the sum is too large a formula
        total = add(list(map(np.abs, formulas)))
        poles = (_has_pole(fitted, each, d) for each in formulas for d in denominators(each))
        if not any(poles) and highest_moment(fitted, total) == 2:
            return [2] * len(formulas)
    half = len(formulas) // 2
    return highest_moments(fitted, formulas[:half]) + highest_moments(fitted, formulas[half:])


def _has_pole(fitted: Fitted, formula: Formula, divisor: Formula) -> bool:
    """Whether the divisor takes both signs and the formula blows up between, unlike sin(x) / x."""
    low, high = bounds(divisor, fitted.ranges)
    if piecewise_constant(divisor, fitted.discrete) or not low < 0 < high:
        return False
    propagation = Propagation(fitted, [divisor])
    p, x = next(propagation.refinements(tails=False)).flat(*propagation.formulas)
    if min(p[x < 0].sum(), p[x > 0].sum()) <= CROSSING:
        return False
    used = sorted(formula.names)
    p, x, *values = next(fitted.refinements(formula)).flat(divisor, *map(Variable, used))
    starts, ends = (
        np.array([value.flat[picks] for value in values])
        for picks in (systematic(p * (side * x > 0), PATHS) for side in (-1, 1))
    )

    def along(part: Formula, t: Array) -> Array:
        return evaluate(part, dict(zip(used, starts + t * (ends - starts), strict=True)))

    zero = np.zeros(PATHS)
    for step in 0.5 ** np.arange(1, 31):
        zero += step * (along(divisor, zero + step) < 0)
    near, nearer = (abs(along(formula, zero + gap)) for gap in (1e-3, 1e-6))
    found = along(divisor, zero) * along(divisor, zero + 1e-6) < 0
    finite = found & (nearer <= 30 * near)  # a pole grows a thousandfold
    return not (finite.all() and near.any())


def _along_heavy_tails(fitted: Fitted, formula: Formula, proven: bool) -> int:
    formula = fitted.expanded(formula)
    likely, power = {name: fitted.likely(name) for name in formula.names}, 2
    for approximation in fitted.involved(formula):
        others = {name: x for name, x in likely.items() if name not in approximation.summaries}
        own = map(approximation.summaries.__getitem__, formula.names - others.keys())
        heavy = any("sd" not in summary.estimates for summary in own)
        for values in _cases(fitted, formula, others) if heavy else [others]:
            power = min(power, approximation.highest_moment(substitute(formula, values), proven))
    return power


def _cases(
    fitted: Fitted, formula: Formula, likely: dict[str, float]
) -> Iterator[dict[str, float]]:
    """A heavy tail may show for only one value of a switch, or only when all of them are on."""
    deciding = (names(*switches(formula)) | fitted.discrete) & fitted.approximation_of.keys()
    others = {name: _other_values(fitted, name) for name in likely if name in deciding}
    yield likely | {name: max([likely[name], *values]) for name, values in others.items()}
    for name, values in others.items():
        yield from (likely | {name: value} for value in values)


def _other_values(fitted: Fitted, name: str) -> list[float]:
    """Each candidate that has any probability, if they are few; or else a low value."""
    if name in fitted.discrete and np.ptp(fitted.ranges[name]) < MAX_CASES:
        p, x = next(fitted.refinements(Variable(name))).flat(Variable(name))
        return list(np.unique(x[p > 0]).tolist())
    return [fitted.approximation_of[name].summaries[name].estimates["q05"].value]


def _along_rays(fitted: Fitted, formula: Formula, proven: bool) -> int:
    fast = [p.names for p in parts(formula) if rule_of(p.op).grows_fast and not _is_scaling(p)]
    fast += [d.names for d in denominators(formula) if _may_vanish(fitted, d)]
    suspects = frozenset(formula.names & (fitted.discrete | fitted.future.keys())).union(*fast)
    by_density: dict[Approximation | str, list[str]] = {}
    for name in sorted(suspects):
        if not (name in fitted.discrete and np.isfinite(fitted.ranges[name]).all()):
            by_density.setdefault(fitted.approximation_of.get(name, name), []).append(name)
    power = 2
    for owner, own in by_density.items():
        for x, distance, log_size, log_mass in _traced(fitted, formula, owner, own):
            for k in range(power, 0, -1):
                cut_off = not proven and _is_cut_off(k * log_size, log_mass, x, distance)
                power = k - 1 if cut_off or _diverges(k * log_size, log_mass) else power
    return power


def _traced(
    fitted: Fitted, formula: Formula, owner: Approximation | str, own: list[str]
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The rays of a block's or an outcome's variables on which the formula grows.

    Each has its values and distances, and the logs of the formula's size and of the mass there.
    """
    if isinstance(owner, str):
        log_density = defined(fitted.future[owner].log_density(Variable(owner)))
    elif len(owner.summaries) <= MAX_PARAMETERS:
        log_density = log_joint(owner.block)
    else:
        return
    likely = {name: fitted.likely(name) for name in names(formula, log_density)}
    rays = [
        (name, *ray)
        for name in own
        for ray in _rays(fitted.ranges[name], likely[name], name in fitted.discrete)
    ]
    ends = np.cumsum([len(x) for _, x, _ in rays])  # they are laid end to end
    values: dict[str, Value] = likely | {name: np.full(ends[-1], likely[name]) for name in own}
    for (name, x, _), end in zip(rays, ends, strict=True):
        values[name][end - len(x) : end] = x
    sizes, masses = (
        np.split(np.broadcast_to(logs, ends[-1]), ends[:-1])
        for logs in (log_magnitude(formula, values), evaluate(log_density, values))
    )
    for (_, x, distance), size, mass in zip(rays, sizes, masses, strict=True):
        if (np.diff(size) > GROWING).any():
            yield x, distance, size, mass + np.log(distance)


def _is_scaling(part: Formula) -> bool:
    return part.op is np.divide and not names(part.args[1])


def _may_vanish(fitted: Fitted, divisor: Formula) -> bool:
    low, high = bounds(divisor, fitted.ranges)
    return low <= 0 <= high


def _rays(ends: Range, start: float, whole: bool) -> Iterator[tuple[Array, Array]]:
    """Values that run to each end, and how far they are from the start, or from a finite end."""
    for end, outward in zip(ends, (-1, 1), strict=True):
        if np.isinf(end):
            distance = RAY * max(abs(start), 1)
            yield start + outward * distance, distance
        elif not whole:
            distance = (abs(end - start) or 1) / RAY
            x = end - outward * distance[distance > APART * abs(end)]
            yield x, abs(end - x)


def _diverges(log_size: Array, log_mass: Array) -> bool:
    """Whether size times mass is not falling at the furthest step that rounding lets be told."""
    step, rounding = np.diff(log_size + log_mass), ROUNDING * abs(log_mass[1:])
    told = np.flatnonzero((abs(step) > rounding) | (rounding < GROWING))
    if len(told) < 3 or not np.isfinite(log_mass[told[-1] :]).all():
        return False
    last = told[-1]
    return bool(step[last] > -max(LEVEL, rounding[last]) and np.diff(log_size)[last] > GROWING)


def _is_cut_off(log_size: Array, log_mass: Array, x: Array, distance: Array) -> bool:
    """Whether a part of the moment that matters lies so near a bound that it rounds onto it.

    The ray stops short of there, so its last fall is continued as a geometric series.
    """
    terms = log_size + log_mass
    nears_bound = len(x) > 2 and distance[-1] < min(distance[0], abs(x[-1]))  # other than 0
    if not (nears_bound and np.isfinite(terms[-2:]).all() and np.diff(log_size)[-1] > GROWING):
        return False
    if (fall := terms[-2] - terms[-1]) <= 0:
        return True
    decades = np.log10(distance[-1] / np.spacing(abs(x[-1])))
    beyond = terms[-1] - fall * decades - np.log(-np.expm1(-fall))
    return bool(beyond > np.logaddexp.reduce(terms[np.isfinite(terms)]) + np.log(LOST))
