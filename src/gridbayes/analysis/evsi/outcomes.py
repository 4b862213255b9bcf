"""A draw's possible outcomes, and their probabilities at each point of a sample.

Few outcomes are all listed. A measurement or a wide count is discretised: nodes are set at evenly
spaced normal scores of its predictive distribution, so close that next to nothing is lost.
"""

from collections.abc import Mapping

import numpy as np

from gridbayes.analysis.evsi.plans import Draw
from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.program import Program, evaluate
from gridbayes.formula.tree import defined
from gridbayes.numerics.special import ndtr

TRIAL_POINTS = 1024  # points on which outcomes are tried, to see where they fall
CORE = 2.5  # nodes follow the outcomes that were tried out to this normal score
MAX_CORE = 192  # nodes within that
LISTED = 32  # possible values, up to which every one is a node
NODES_PER_NOISE, FEWEST, MOST = 6, 16, 48  # nodes in the core, before any refinement
BEYOND = 4  # counts past those that came up, since a rare one may not have
REACH = 3.3  # of the nodes past the core: sinh of this, in eighths of the core
QUARTERS = np.array([-3, -1, 1, 3]) / 8
LOWEST = -1e10  # of a log probability over all repeats, since 0 × −∞ would spoil a sum
IMPOSSIBLE = -1e6  # and of one repeat, however many there are
FLOOR = -200  # of a log chance, since subnormal numbers are slow
KNOTS = 13  # exact quantiles among the nodes; more would follow the noise of the trials


class Outcomes:
    def __init__(self, draw: Draw, trial_points: Mapping[str, Array], fineness: int) -> None:
        of, self.repeats = draw
        self.nodes, widths, has_mass = _rule(of, trial_points, fineness)
        self._log_widths, self._skipped = np.log(widths)[:, None], 1 - has_mass / widths
        self._log_density = Program(defined(of.log_density(self.nodes)))

    def table(self, points: Mapping[str, Array]) -> tuple[Array, Array]:
        """[outcome, point]: the probabilities, and their logs."""
        logs = self._log_density(points) + self._log_widths
        logs[~np.isfinite(logs)] = -1e300
        logs -= logs.max(axis=0)
        chances = np.exp(np.maximum(logs, FLOOR))
        totals = chances.sum(axis=0)
        chances /= totals
        return chances, np.maximum(logs - np.log(totals), min(LOWEST / self.repeats, IMPOSSIBLE))

    def spread(self, figures: Array, coarse: bool) -> Array:
        """Figures[k, node], shared out in quarters over the outcomes that each node stands for.

        Otherwise the worth would depend on where between two nodes the choice changes. If `coarse`,
        they are shared out twice as widely, which shows how much that still matters.
        """
        steps = np.diff(figures, prepend=figures[:, :1], append=figures[:, -1:])
        before, after = steps[:, :-1], steps[:, 1:]
        slopes = np.where(abs(before) < abs(after), before, after) * (before * after > 0)
        slopes = before + after if coarse else slopes
        shares = figures[..., None] + (slopes * self._skipped)[..., None] * QUARTERS
        return np.asarray(shares.reshape(len(figures), -1))


def _rule(of: Distribution, trial_points: Mapping[str, Array], fineness: int) -> Array:
    """[3, node]: its value, the width that it stands for, and 1 if that value has a probability."""
    if not of.family.weighted_components():
        return _spaced(_nodes(of, trial_points, fineness), of.family.discrete)
    # Each component has nodes of its own. A single value has no width, and is kept apart.
    parts = [part for _, part in of.components() if not part.family.atoms()]
    atoms = np.unique([evaluate(atom, {}) for atom in of.family.atoms()])
    rules = [np.array([atoms, np.ones_like(atoms), np.ones_like(atoms)])]
    for whole in (True, False):
        each = [_nodes(p, trial_points, fineness) for p in parts if p.family.discrete == whole]
        if each:
            rule = _spaced(np.unique(np.concatenate(each)), whole)
            taken = np.isin(rule[0], atoms) if whole else of.family.has_mass(rule[0]) > 0
            rules.append(rule[:, ~np.broadcast_to(taken, rule[0].shape)])
    rule = np.hstack(rules)
    return rule[:, np.argsort(rule[0])]


def _spaced(nodes: Array, whole: bool) -> Array:
    widths = np.gradient(nodes) if len(nodes) > 1 else np.ones(1)
    return np.array([nodes, widths, np.full(len(nodes), whole)])


def _nodes(of: Distribution, trial_points: Mapping[str, Array], fineness: int) -> Array:
    ends = [evaluate(end, trial_points) for end in of.support()]
    low, high, whole = ends[0].min(), ends[1].max(), of.family.discrete
    if whole and high - low < LISTED:
        return np.arange(low, high + 1)
    tried = of.map(lambda v: evaluate(v, trial_points)).draw(
        np.random.default_rng(0), (2, TRIAL_POINTS)
    )
    ordered = np.sort(tried[np.isfinite(tried)])
    # The more the points differ, against the noise within one, the more nodes it takes.
    noise = np.median(abs(tried[0] - tried[1])) or np.inf
    ratio = (ordered[-len(ordered) // 8] - ordered[len(ordered) // 8]) / noise
    count = int(np.clip(np.nan_to_num(NODES_PER_NOISE * ratio), FEWEST, MOST)) * fineness
    scores = np.linspace(-CORE, CORE, min(count, MAX_CORE))
    nodes = _extended(_quantiles(ordered, scores), *((-np.inf, np.inf) if whole else (low, high)))
    nodes = np.unique(np.round(nodes) if whole else nodes)
    if whole:
        nodes = np.union1d(nodes, nodes[-1] + np.arange(BEYOND))
        nodes = np.union1d(nodes, nodes[0] - np.arange(BEYOND)).clip(low, high)
        if nodes[-1] - nodes[0] < 3 * len(scores):
            return np.arange(nodes[0], nodes[-1] + 1)
    return np.unique(nodes.clip(low, high))


def _quantiles(ordered: Array, scores: Array) -> Array:
    """At the levels of these standard normal scores, evenly spaced between a few that are exact."""
    knots = np.linspace(scores[0], scores[-1], KNOTS)
    return np.asarray(np.interp(scores, knots, ordered[(ndtr(knots) * len(ordered)).astype(int)]))


def _extended(nodes: Array, low: float, high: float) -> Array:
    """With nodes far into each tail. Toward a bound they slow down, so as never to reach it."""
    eighth = len(nodes) // 8
    beyond = np.sinh(np.linspace(0, REACH, 3 * eighth + 1)[1:])

    def tail(last: float, step: float, bound: float) -> Array:
        room = bound - last
        if np.isinf(room) or not room:
            return last + step * beyond
        return np.asarray(bound - room * (1 + step / room) ** -beyond)

    before = tail(nodes[0], nodes[0] - nodes[eighth], low)
    after = tail(nodes[-1], nodes[-1] - nodes[-1 - eighth], high)
    return np.concatenate([before, nodes, after])
