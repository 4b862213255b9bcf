"""A plate's labels as like blocks: where each one's posterior lies, and its density there."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.operations import rule_of
from gridbayes.formula.properties import bounds, switches
from gridbayes.formula.tree import Formula, Members, Plate, Value, Variable, names, parts
from gridbayes.inference.batch.modes import NEAR_STEPS, climb, corners, has_rival, hills, sds
from gridbayes.inference.batch.squares import condensed
from gridbayes.inference.nested.conditionals import linked
from gridbayes.inference.nested.integrand import Factor
from gridbayes.inference.nested.quadrature import Effects, Given, Labels, in_chunks, local_effects
from gridbayes.model.block import Block
from gridbayes.model.observation import Observation
from gridbayes.model.priors import is_composed
from gridbayes.numerics.newton import Maxima
from gridbayes.numerics.runtime import quietly

FEWEST = 24  # like blocks; fewer are as quick one by one
OVERHEAD = 4  # the cost of a point apart from its rows, in row evaluations
COSTLIEST = {1: 4000, 2: 800, 3: 160}  # points, by parameters, past which a fit alone is quicker


def are_alike(block: Block) -> bool:
    """Whether the block is many independent labels, each with a smooth posterior.

    A bump or a wave in a family's argument can hide modes from any brief search, so none may turn.
    So can outliers of high leverage, in a regression with heavy tails.
    """
    for node in block.nodes:
        if len(node.members) < FEWEST or node.discrete or node.prior.names:
            return False
        if is_composed(node.statement) or switches(node.prior.log_density_inside(Variable("x"))):
            return False
    if len(local_effects(block)) < len(block.nodes):
        return False
    for seen in block.observations:
        of, (term, slack) = seen.distribution, seen.terms()
        if is_composed(seen.statement) or seen.statement.kind != "~":
            return False
        if names(*slack, *of.support()) or any(p.op in (np.abs, np.heaviside) for p in parts(term)):
            return False
        if any(_turns(part, block) for value in of.values for part in parts(value)):
            return False
        if of.family.heavy_tails and any(len(_plates(value)) > 1 for value in of.values):
            return False
    return True


def _plates(value: Value) -> set[Plate]:
    return {part.plate for part in parts(value) if isinstance(part, Members)}


def _turns(part: Formula, block: Block) -> bool:
    if turns := rule_of(part.op).turns:
        low, high = bounds(part.args[0], block.ranges)
        return any(low < turn < high for turn in turns)
    return part.op in (np.sin, np.cos, np.minimum, np.maximum)


def _is_simple(seen: Observation) -> bool:
    """Whether only a prior that disagrees with its rows can give them a second mode."""
    of = seen.distribution
    return not of.family.heavy_tails and all(linked(x, x.names) for x in of.values if names(x))


class LikeBlocks:
    @quietly
    def __init__(self, block: Block) -> None:
        self.block, self.effects = block, Effects(block, block.nodes)
        self.dimensions = len(block.nodes)
        everyone, factors = np.arange(self.effects.labels), self.effects.factors
        seen = (condensed(factor, len(everyone)) for factor in factors[self.dimensions :])
        factors[self.dimensions :] = [factor for some in seen for factor in some]
        self.marginals: dict[tuple[int, ...], object] = {}  # see `Marginal.of`
        self._chunks: dict[bytes, list[Given]] = {}
        chunks = self.in_chunks(everyone)
        rows = sum(np.bincount(f.labels, minlength=len(everyone)) for f in self.effects.factors)
        evaluated = sum(chunk.of.integrand.rows_per_node for chunk in chunks)
        self.cost = np.asarray(OVERHEAD + rows * evaluated / np.sum(rows))  # of a label's one point
        modes, unaided, gain, trusted = zip(*map(self._search, chunks), strict=True)
        self.modes, self.unaided = _joined(modes), _joined(unaided)  # the latter under flat priors
        self.gain = np.concatenate(gain)  # in log likelihood, from the former to the latter
        self.trusted = np.concatenate(trusted)  # until a second mode or a failed figure is seen

    def __reduce__(self) -> tuple[object, ...]:
        """Its programs cannot be pickled, and are made again."""
        return LikeBlocks, (self.block,), {"trusted": self.trusted}

    def in_chunks(self, labels: Array) -> list[Given]:
        """Their log densities."""
        if (key := labels.tobytes()) not in self._chunks:
            self._chunks[key] = [each.given({}, 1) for each in in_chunks(self.effects, labels)]
        return self._chunks[key]

    @cached_property
    def transforms(self) -> list[Transform]:
        return [Transform(*node.prior.support()) for node in self.block.nodes]

    def _search(self, given: Given) -> tuple[Maxima, Maxima, Array, Array]:
        """From the priors' centres, and again from wherever else a mode may be."""
        centre, scale = (x[..., 0].T.copy() for x in (given.prior.centre, given.prior.scales))
        centre[self.cost[given.of.labels] > COSTLIEST[self.dimensions]] = np.nan
        first = climb(given, centre, np.minimum(scale, 1)[..., None] * np.eye(self.dimensions))
        flat = Labels(self._under_flat_priors, given.of.labels).given({}, 1)
        unaided = first
        if self.block.observations:
            unaided = climb(flat, first.u, first.basis, NEAR_STEPS)
        apart = unaided.converged & (abs(unaided.u - first.u) > sds(first)).any(axis=1)
        starts = [np.where(apart[:, None], unaided.u, np.nan)[None]]
        if first.converged.any() and not all(map(_is_simple, self.block.observations)):
            starts += [hills(given, first), corners(given)]
        others = np.where(first.converged[:, None], np.concatenate(starts), np.nan)
        sole = first.converged & ~has_rival(given, first, others)
        both = np.stack([first.u.T, unaided.u.T], axis=1)[..., None]
        likelihoods = flat(both) - sum(map(Transform.log_jacobian, self.transforms, both))
        return first, unaided, np.diff(likelihoods[..., 0], axis=0)[0], sole

    @cached_property
    def _under_flat_priors(self) -> Effects:
        flat, everyone = copy(self.effects), np.arange(self.effects.labels)
        jacobians = (
            transform.log_jacobian(Variable(node.name))
            for node, transform in zip(self.block.nodes, self.transforms, strict=True)
        )
        priors = [Factor(term, everyone, np.ones(len(everyone))) for term in jacobians]
        flat.factors = priors + self.effects.factors[self.dimensions :]
        return flat


def _joined(parts: Sequence[Maxima]) -> Maxima:
    return Maxima(*map(np.concatenate, zip(*parts, strict=True)))
