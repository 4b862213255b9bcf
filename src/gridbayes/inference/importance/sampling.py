"""Multiple importance sampling, with a randomised lattice for each component of the proposal.

A point's weight is the posterior density times the volume that the point stands for. Points are
`u[dimension, replicate, point]`, and weights `[replicate, point, candidates...]`. Replicates are
independent randomisations of the lattices, so their scatter measures the error. The components'
claims on the space stay fixed, so each is a stratum that can be given more points by itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import comb, prod

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import FEWEST, Component, Proposal
from gridbayes.inference.precisions import Precisions
from gridbayes.inference.response_surface import MAX_TERMS, Polynomial, fit_polynomial
from gridbayes.inference.sample import Estimate, WeightedSample, pooled
from gridbayes.model.parameter import MAX_CELLS
from gridbayes.numerics.lattice import REPLICATES, lattice_index, normal_lattice

# Work is counted in evaluations of one row's log likelihood, of some nanoseconds each.
MAX_POINTS = 2**22  # the lattices are good up to a quarter of this in each replicate
MAX_WORK = 4e9  # some ten seconds
FAIR_SAMPLE_WORK = 20 * MAX_WORK  # allowed for four times the first sample, when rows are costly
PER_COMPONENT, PER_DIMENSION = 4, 60  # the work of placing and summarising a point
COSTLY = 1500  # the work of a point, from which a surrogate pays
DEGREES, FITTED = (4, 6, 8), 3000  # that are tried, on so many points at most
ROWS_A_TERM = 8  # a term costs about two row evaluations, so this saves three quarters at least
MISPLACED = 4e-5  # the share of the probability that a surrogate may misplace
FIRST_SIZES = (256, 512, 1024, 4096, 8192, 16384)  # by dimension; enough for most bell shapes
WITH_SLIVERS = 8192  # at least: a sliver can hold the same few points in every replicate
PILOT = 128  # the least first size; costly densities start at a half or a quarter of the usual
ADDED_SHARE = 1 / 100  # of the points, for a component that is added to a sample
KEPT = 2**18  # weights, up to which a finer sample is kept for the next question


@dataclass(frozen=True, eq=False)
class ImportanceSample:
    density: Density
    proposal: Proposal
    sizes: Array  # each component's points in a replicate
    owner: Array  # [point]: the component that placed it
    u: Array
    log_joint: Array  # [replicate, point, candidates...]
    log_volume: Array  # [replicate, point]: what it would stand for as its component's only point
    log_claims: Array  # [replicate, point]: of all the components together, if there are several
    stages: tuple[tuple[Array, Array], ...]  # the sizes before and after each lot of points
    _finer: list["ImportanceSample"] = field(default_factory=list)

    @classmethod
    def draw(
        cls,
        density: Density,
        proposal: Proposal,
        sizes: Array,
        had: Array | None = None,
        seed: int = 0,
    ) -> "ImportanceSample":
        """Without the points that a sample of the sizes `had` would hold."""
        d, had = density.dimensions, 0 * sizes if had is None else had
        growing = np.flatnonzero(sizes > had)
        placed = [
            proposal.components[k].place(
                normal_lattice(sizes[k], d, seed + k, had[k]).reshape(d, -1)
            )
            for k in growing.tolist()
        ]
        u = np.concatenate([u.reshape(d, REPLICATES, -1) for u, _ in placed], axis=2)
        own = np.concatenate([own.reshape(REPLICATES, -1) for _, own in placed], axis=1)
        owner, flat = np.repeat(growing, (sizes - had)[growing]), u.reshape(d, -1)
        claim = claims = np.zeros(own.shape)
        if len(sizes) > 1:
            both = proposal.log_claims(flat, np.tile(owner, REPLICATES))
            claim, claims = np.reshape(both, (2, *own.shape))
        log_joint = density.joint(flat.T).reshape(*own.shape, *density.shape)
        log_volume, stages = claim - claims - own, ((had, sizes),)
        return cls(density, proposal, sizes, owner, u, log_joint, log_volume, claims, stages)

    def grown(self, sizes: Array, added: Sequence[Component] = ()) -> "ImportanceSample":
        """With more points beside these. Each size must be its own times a power of two.

        Components that are `added` take their share of the space from the points already there.
        """
        proposal, had = self.proposal, self.sizes
        before = claims = self.log_claims
        if added:
            size = 2 ** int(np.log2(max(sizes.sum() * ADDED_SHARE, FEWEST)))
            theirs = np.full(len(added), size * proposal.sizes.sum() / sizes.sum())
            flat, anyone = self.u.reshape(len(self.u), -1), np.zeros(self.points, int)
            if len(had) == 1:
                before = proposal.log_claims(flat, anyone)[1].reshape(claims.shape)
            rivals = Proposal(list(added), theirs).log_claims(flat, anyone)[1]
            claims = np.logaddexp(before, rivals.reshape(claims.shape))
            proposal = Proposal([*proposal.components, *added], np.append(proposal.sizes, theirs))
            had, sizes = np.append(had, [0] * len(added)), np.append(sizes, [size] * len(added))
        new = self.draw(self.cheapest, proposal, sizes, had)
        return replace(
            new,
            owner=np.concatenate([self.owner, new.owner]),
            u=np.concatenate([self.u, new.u], axis=2),
            log_joint=np.concatenate([self.log_joint, new.log_joint], axis=1),
            log_volume=np.hstack([self.log_volume + (before - claims), new.log_volume]),
            log_claims=np.hstack([claims, new.log_claims]),
            stages=self.stages + new.stages,
        )

    def coarser(self, sizes: Array) -> WeightedSample:
        """The points of smaller lattices, which lie within these."""
        sizes = np.minimum(sizes, self.sizes)
        kept = np.concatenate(
            [
                lattice_index(n, before) * size % n == 0
                for stage in self.stages
                for before, n, size in zip(*stage, sizes, strict=False)
                if n > before
            ]
        )
        return replace(
            self,
            sizes=sizes,
            owner=self.owner[kept],
            u=self.u[..., kept],
            log_joint=self.log_joint[:, kept],
            log_volume=self.log_volume[:, kept],
        ).weighted

    @property
    def finer(self) -> "ImportanceSample":
        """Twice the points."""
        finer = self._finer[0] if self._finer else self.grown(2 * self.sizes)
        self._finer[:] = [finer] if finer.log_joint.size <= KEPT else []
        return finer

    @property
    def points(self) -> int:
        return REPLICATES * len(self.owner)

    @property
    def work(self) -> float:
        overhead = PER_COMPONENT * len(self.sizes) + PER_DIMENSION * len(self.u)
        return float(self.points * (self.density.cost + overhead))

    @cached_property
    def cheapest(self) -> Density:
        """The density or, if it is costly, a polynomial that passes on a replicate held out."""
        density, d, main = self.density, len(self.u), self.proposal.components[0]
        if density.cost < COSTLY or density.axes or density.transport:
            return density
        used = np.flatnonzero(np.isfinite(self.log_joint[:-1]))[:FITTED]
        z, heights = main.whiten(self.u.reshape(d, -1)[:, used]).T, self.log_joint.ravel()[used]
        held_out, volume = self.u[:, -1].T, self._log_volumes[-1] - self._normalised[1][-1]
        leverage = 1 + np.square(main.whiten(held_out.T)).mean(axis=0)  # far points move an sd
        most, plain = min(density.cost / ROWS_A_TERM, MAX_TERMS), Precisions(main)
        for terms in (n for degree in DEGREES if (n := comb(d + degree, d)) <= most):
            polynomial = fit_polynomial(z, heights, heights - heights.max(), plain, terms=terms)
            cheap = density.with_surrogate(partial(_whitened, polynomial, main), 2 * terms)
            if abs(np.exp(cheap(held_out) + volume) - self.weighted.p[-1]) @ leverage < MISPLACED:
                return cheap
        return density

    @property
    def can_refine(self) -> bool:
        """Whether the budget allows twice the points."""
        points, density = 2 * self.points, self.cheapest
        work = 2 * self.work - points * (self.density.cost - density.cost)
        allowed = FAIR_SAMPLE_WORK if points <= 4 * REPLICATES * first_size(density) else MAX_WORK
        return work <= allowed and points <= min(MAX_POINTS, MAX_CELLS / prod(density.shape))

    @cached_property
    def weighted(self) -> WeightedSample:
        values = self.density.transported(None).values(self.plain.transpose(1, 2, 0))
        return WeightedSample(values, self._normalised[0])

    @cached_property
    def plain(self) -> Array:
        """The points as they would be without a transport map."""
        return self.density.untransported(self.u.transpose(1, 2, 0)).transpose(2, 0, 1)

    @cached_property
    def log_evidence(self) -> Estimate:
        return pooled(self._normalised[1])

    def parts(self, x: Array | float) -> Array:
        """[replicate, point]: each point's part in the integral of x, on a scale common to all."""
        p, log_totals = self._normalised
        parts = np.where(p > 0, p * x, 0).reshape(*self.log_volume.shape, -1).sum(axis=2)
        return np.asarray(parts * np.exp(log_totals - log_totals.max())[:, None])

    @property
    def _log_volumes(self) -> Array:
        return np.asarray(self.log_volume - np.log(self.sizes)[self.owner])

    @cached_property
    def _normalised(self) -> tuple[Array, Array]:
        """The weights, and the log of what they added up to in each replicate."""
        weights = self.log_joint + self._log_volumes[..., *[None] * len(self.density.shape)]
        weights -= (peak := weights.max())
        np.exp(weights, out=weights)
        totals = weights.sum(axis=tuple(range(1, weights.ndim)), keepdims=True)
        weights /= totals
        return weights, np.log(totals.ravel()) + peak


def _whitened(polynomial: Polynomial, frame: Component, u: Array) -> Array:
    return polynomial.at(frame.whiten(u.T).T)


def first_size(density: Density) -> int:
    """The points in each replicate of a first sample."""
    size = max(FIRST_SIZES[density.dimensions - 1], WITH_SLIVERS if density.block.cells else 0)
    room = MAX_CELLS // prod(density.shape) // REPLICATES // 2
    fewer = 4 if density.cost >= COSTLY else 2 if density.cost >= COSTLY / 4 else 1
    return min(max(size // fewer, PILOT), room)
