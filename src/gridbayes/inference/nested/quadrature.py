"""Integrating out one grouping's effects by adaptive quadrature, whatever their family.

Given θ the labels are independent, so the marginal likelihood is a product of small integrals, one
for each. Discrete effects are summed over their candidates, and continuous ones get nodes placed on
each label's own integrand. Arrays are [node, label, N], for N values of θ.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from operator import is_

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.affine import Leaf, replace_leaves
from gridbayes.formula.program import Program
from gridbayes.formula.row_sum import BUFFER, SWEEP
from gridbayes.formula.tree import Value, Variable, add, log_indicator, names, substitute, take_rows
from gridbayes.inference.latent import Point, on_rows
from gridbayes.inference.nested import rules
from gridbayes.inference.nested.conditionals import TabulatedConditionals
from gridbayes.inference.nested.integrand import Factor, Integrand, alike_labels
from gridbayes.inference.nested.limits import limited
from gridbayes.inference.nested.placement import SETTLED, Placement, place
from gridbayes.inference.nested.sites import Sites, times_prior
from gridbayes.model.block import Block
from gridbayes.model.locality import Positions, largest_grouping
from gridbayes.model.parameter import Parameter
from gridbayes.numerics.batched import relative_exp
from gridbayes.numerics.differences import stencil

MAX_EFFECTS = 3  # continuous ones for each label: the nodes multiply with each
MAX_CANDIDATES = 2048  # combinations of discrete effects
FIRST_CANDIDATES = 16  # of a count with no upper bound; each level of the rule has twice as many
ROWS_AT_ONCE = 4096
FIRST_LEVEL = 2
KEPT = 8  # prepared sets of labels: those of one fit's search, summaries and draws
# On a log or logit scale a likelihood can fall from a cliff within a unit or two, however long the
# tail on its other side, as under a Gamma of small shape. Nodes must be close enough to see that.
WIDEST_LOG = 2.0
# Of a prior's centre. Under a narrower scale the nodes round onto each other, and would show a
# spike of mass that is not there. The integral is then NaN: unknown, and no wall.
RESOLVED = 2.0**-44
FAR, FADED = 50.0, 25.0  # sds, and a fall in log density there that even a Laplace's tails pass
EXTENTS, TRACE = (6.0, 7.5, 9.5), 14.0  # the same for a table, whose ends must hold under 10⁻⁶


def local_effects(block: Block) -> list[Parameter]:
    """The plates of the largest grouping that can be integrated out label by label."""
    nodes = [node for node in block.nodes if node.plate and node.grid is None]
    lines = [(node.variable, *node.prior.values) for node in block.nodes]
    lines += [seen.distribution.values for seen in block.observations]
    while found := largest_grouping(nodes, lines):
        parents = [node.prior.names for node in block.nodes if node not in found]
        if not (used := [n for n in found if any(not p.isdisjoint(n.members) for p in parents)]):
            break
        nodes = [node for node in nodes if node not in used]
    return found if sum(not node.discrete for node in found) <= MAX_EFFECTS else []


class Effects:
    """A grouping's plates as a few variables, and the factors that tie them to θ and the data."""

    def __init__(self, block: Block, nodes: Sequence[Parameter]) -> None:
        self.nodes, self.labels, self.positions = nodes, len(nodes[0].members), Positions(nodes)
        self.continuous = [node.name for node in nodes if not node.discrete]
        self.discrete = [node for node in nodes if node.discrete]
        self.names = frozenset(node.name for node in nodes)
        self.members = frozenset(member for node in nodes for member in node.members)
        self.observations = [
            seen
            for seen in block.observations
            if not seen.distribution.names.isdisjoint(self.members)
        ]
        self.formulas: dict[str, Value] = {}  # each plate from its variable, with a row a label
        self.spreads: list[tuple[Value, Value]] = []  # each variable's prior centre and scale
        self.widest: list[float] = []  # and the most that its nodes' scale may be
        self.sites: Sites | None = None  # of the `first` labels, once some typical θ are known
        everyone, ones = np.arange(self.labels), np.ones(self.labels)
        lines = [seen.terms() for seen in self.observations]
        slacks = [each for _, slack in lines for each in slack]
        self.is_bounded = not names(*slacks).isdisjoint(self.members)  # by the data
        factors = [Factor(self._log_prior(node, slacks), everyone, ones) for node in nodes]
        for seen, (term, slack) in zip(self.observations, lines, strict=True):
            term, labels = self.expand(add([term, *map(log_indicator, slack)]), len(seen.x))
            # A term may prove free of the effects, and then any label can carry it.
            factors.append(Factor(term, labels.clip(min=0), np.ones(len(labels))))
        self._kept: dict[bytes, Labels] = {}
        self.factors = [factor.merged() for factor in factors]
        self.first, self.kinds = alike_labels(self.factors, self.labels)

    def of_labels(self, labels: Array) -> "Labels":
        """The last few are kept, since preparing an integrand takes milliseconds."""
        found = self._kept.get(key := labels.tobytes()) or Labels(self, labels)
        self._kept = dict([*self._kept.items(), (key, found)][-KEPT:])
        return found

    def _log_prior(self, node: Parameter, slacks: Sequence[Value]) -> Value:
        free, prior = Variable(node.name), node.prior.map(lambda v: self.expand(v, self.labels)[0])
        if node.discrete:
            self.formulas[node.name] = free
            return prior.log_density(free)
        transform = Transform(*limited(node, support := prior.support(), slacks, self.members))
        self.formulas[node.name] = transform.constrain(free)
        is_whole = not prior.truncated and all(map(is_, transform, support))
        self.spreads.append((is_whole and prior.family.spread()) or (0.0, 1.0))
        self.widest.append(WIDEST_LOG if transform.sides else np.inf)
        return prior.log_density_inside(self.formulas[node.name]) + transform.log_jacobian(free)

    @cached_property
    def linearised(self) -> list[list[Value]]:
        """Each variable's prior centre, its move for one sd of each earlier one, and its scale.

        So a correlation of intercepts and slopes is known before the search for nodes begins.
        """
        # The earlier variables: all at their centres, and then with each in turn one sd higher.
        points: list[dict[str, Value]] = [{node.name: 0.0 for node in self.discrete}]
        rows = []
        for name, spread in zip(self.continuous, self.spreads, strict=True):
            centre, scale = (substitute(value, points[0]) for value in spread)
            for point in points:
                point[name] = substitute(spread[0], point)
            rows.append([centre, *(point[name] - centre for point in points[1:]), scale])
            points.append(points[0] | {name: centre + scale})
        return rows

    def expand(self, value: Value, rows: int) -> tuple[Value, Array]:
        """In the plates' variables, with each row's label; −1 for a row that uses several."""
        picks = []

        def variable(leaf: Leaf) -> Value:
            node, labels = self.positions.of(leaf)
            picks.append(np.broadcast_to(labels, rows))
            return take_rows(self.formulas[node.name], picks[-1])

        expanded = replace_leaves(value, variable, self.members)
        labels = np.array(picks or [np.full(rows, -1)])
        return expanded, np.where(np.ptp(labels, axis=0), -1, labels[0])


@dataclass(frozen=True, eq=False)
class Labels:
    """The integrals of some labels."""

    effects: Effects
    labels: Array

    @cached_property
    def integrand(self) -> Integrand:
        return Integrand(self.effects.factors, self.effects.names, self.labels)

    @cached_property
    def _prior(self) -> list[list[tuple[Value, Program]]]:
        rows = ((take_rows(value, self.labels) for value in row) for row in self.effects.linearised)
        return [[(value, Program(value)) for value in row] for row in rows]

    def given(self, point: Point, n: int) -> "Given":
        both = np.zeros((len(self._prior), len(self._prior) + 1, len(self.labels), n))
        for i, row in enumerate(self._prior):
            for j, (value, program) in enumerate(row):
                both[i, j] = on_rows(program(point), value).T
        prior = Placement(both[:, 0], both[:, 1:])
        prior.scales[prior.scales < RESOLVED * abs(prior.centre)] = np.nan
        known, kinds = self.effects.sites, self.effects.kinds
        sites = known.at(point, n, kinds[self.labels]) if known else None
        return Given(self, self.integrand.given(point, n), prior, sites)


@dataclass(frozen=True, eq=False)
class Given:
    """Some labels' integrands at N values of θ, and perhaps of the discrete effects."""

    of: Labels
    values: Mapping[str, Array]  # [..., N or 1]
    prior: Placement  # a Normal that is like it
    sites: Array | None = None

    def at(self, points: Array) -> "Given":
        values = {k: x[..., points] if x.shape[-1] > 1 else x for k, x in self.values.items()}
        sites = None if self.sites is None else self.sites[..., points]
        return Given(self.of, values, self.prior.take(points), sites)

    def fixing(self, discrete: Array) -> "Given":
        """With the discrete effects at values [effect, ..., label or 1, N or 1]."""
        fixed = {node.name: x for node, x in zip(self.of.effects.discrete, discrete, strict=True)}
        return replace(self, values={**self.values, **fixed})

    def __call__(self, u: Array) -> Array:
        """[node, label, N] at u[q, node, label, N]."""
        found = self.of.integrand(
            self.values, dict(zip(self.of.effects.continuous, u, strict=True))
        )
        if found.shape == u.shape[1:]:
            return found
        return np.broadcast_to(found, np.broadcast_shapes(found.shape, u.shape[1:]))

    def placed(
        self, offset: float | None = None, settled: float = SETTLED
    ) -> tuple[Placement, Array]:
        """The search starts `offset` prior sds from the prior's centre, or else from the sites."""
        (centre, basis), widest = self.prior, np.array(self.of.effects.widest)

        def f(u: Array, points: Array) -> Array:
            return self(u) if len(points) == centre.shape[-1] else self.at(points)(u)

        if self.sites is None or offset is not None:
            # A wide prior says little of the integrand's width, and a step of 1 is safer.
            shorter = basis * np.clip(1 / self.prior.scales, 1e-3, 1)
            start = Placement(centre + (offset or 0) * basis.sum(axis=1), shorter)
            return place(f, (start, start.log_volume), widest, settled)
        return place(f, times_prior(self.sites, self.prior), widest, settled, centre)

    def log_integrals(self, level: int, adaptive: bool = True) -> Array:
        """[candidate, label, N]: for each combination of the discrete effects.

        Nodes that are not `adaptive` are placed on the prior.
        """
        options, prior = candidates(self.of.effects, level)[..., None, None], self.prior
        if not (q := len(prior.centre)):
            return self.fixing(options)(prior.centre[:, None])
        nodes, log_weights = rules.rule(level, q)
        integrals = []
        for given in map(self.fixing, options.swapaxes(0, 1)):
            placement, log_volume = given.placed() if adaptive else (prior, prior.log_volume)
            if q == 1 and level >= len(rules.HERMITE_SIZES):
                placement = placement.astride(prior.centre, level - len(rules.HERMITE_SIZES))
            integrals.append(log_volume + given.log_sum(placement, nodes, log_weights))
        return np.asarray(np.fmax(integrals, -np.inf) + 0 * prior.scales.clip(max=1).sum(axis=0))

    def log_sum(self, placement: Placement, nodes: Array, log_weights: Array) -> Array:
        """[label, N]: a rule's sum, which is the integral over the placement's volume."""
        if len(nodes) == 1 and (far := abs(nodes[0]) > FAR).any() and self.fades(placement):
            nodes, log_weights = nodes[:, ~far], log_weights[~far]
        masses, log_unit = relative_exp(self._log_masses(placement, nodes, log_weights), axis=0)
        return np.asarray(np.log(masses.sum(axis=0, dtype=float)) + log_unit[0])

    def fades(self, placement: Placement) -> bool:
        """Whether one effect's tails need no `FAR` nodes, which are most of a fine rule's."""
        centre, *ends = self(placement.at(FAR * stencil(1)))
        return bool((np.maximum(*ends) <= centre - FADED).all())

    def extent(self, placement: Placement) -> float:
        """The sds within which every integrand has all but a trace of its mass."""
        rays, top = stencil(len(placement.centre))[:, 1:], self(placement.centre[:, None])
        faded = (x for x in EXTENTS if (self(placement.at(x * rays)) < top - TRACE).all())
        return next(faded, np.inf)

    def _log_masses(self, placement: Placement, nodes: Array, log_weights: Array) -> Array:
        """[node, label, N]: each node's part in that sum."""
        logs = np.empty((len(log_weights), *placement.centre.shape[1:]))
        step = max(1, SWEEP // (self.of.integrand.rows_per_node + logs.shape[1]) // logs.shape[2])
        with np.errstate():  # which restores the buffer
            if logs.shape[2] >= BUFFER // 2:
                np.setbufsize(BUFFER)
            for part in (slice(i, i + step) for i in range(0, len(logs), step)):
                heights = self(placement.at(nodes[:, part]))
                np.add(heights, log_weights[part, None, None], out=logs[part])
        logs[logs == np.inf] = -np.inf  # a far node's overflow, as of log(k / exp(u))
        return logs

    def tabulated(
        self, placement: Placement, slopes: Array, line: rules.Trapezoid, across: int
    ) -> TabulatedConditionals:
        """The distribution of Σ slopes[q, ...] × u, which only the first direction may move.

        `line` is the table's rule, and `across` the level of that for the other directions.
        """
        others, log_weights = rules.rule(across, placement.basis.shape[1] - 1)
        nodes = np.vstack([np.repeat(line.z, others.shape[1]), np.tile(others, len(line.z))])
        p = self._log_masses(placement, nodes, (line.log_weights[:, None] + log_weights).ravel())
        p -= np.maximum(p.max(axis=0), -1e308)
        np.exp(p, out=p)  # in double precision, since a link can make much of a far tail
        p = p.reshape(len(line.z), -1, *p.shape[1:]).sum(axis=1) if len(log_weights) > 1 else p
        p /= np.maximum(p.sum(axis=0), 1e-300)
        centre, scale = (
            (slopes * x).sum(axis=0) for x in (placement.centre, placement.basis[:, 0])
        )
        return TabulatedConditionals(centre, scale, line, p)


def candidates(effects: Effects, level: int) -> Array:
    """[effect, combination] of the discrete effects."""
    axes = [np.ceil(node.range[0]) + np.arange(_count(node, level)) for node in effects.discrete]
    return np.array(list(product(*axes))).T


def combinations(nodes: Sequence[Parameter], level: int) -> int:
    return prod(_count(node, level) for node in nodes if node.discrete)


def _count(node: Parameter, level: int) -> int:
    low, high = node.range
    return int(high - low + 1 if np.isfinite(high) else FIRST_CANDIDATES * 2**level)


def in_chunks(effects: Effects, labels: Array) -> Iterator[Labels]:
    rows = sum(np.bincount(factor.labels, minlength=effects.labels) for factor in effects.factors)
    cuts = np.flatnonzero(np.diff(np.cumsum(np.asarray(rows)[labels]) // ROWS_AT_ONCE)) + 1
    return map(effects.of_labels, np.split(labels, cuts))
