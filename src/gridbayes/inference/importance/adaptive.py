"""Adaptive importance sampling on one system of coordinates.

Each iteration draws a sample and measures its error. While the target is far off, the proposal is
refitted to the last sample with more components, as in population Monte Carlo. Once it is near,
the sample grows instead, with the new points going to the components that cause the error.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gridbayes.inference.density import Density
from gridbayes.inference.importance.allocation import Allocation
from gridbayes.inference.importance.approximation import ImportanceApproximation
from gridbayes.inference.importance.autoregressive import fit_autoregressive
from gridbayes.inference.importance.exploration import Exploration
from gridbayes.inference.importance.mixture_fit import fit_mixture, thinned, tilted
from gridbayes.inference.importance.proposal import Component, Proposal
from gridbayes.inference.importance.ridge import fit_transport
from gridbayes.inference.importance.sampling import ImportanceSample, first_size
from gridbayes.inference.importance.skew import skewed
from gridbayes.inference.sample import MOMENT_TARGET
from gridbayes.numerics.lattice import REPLICATES

MAX_FITTED = 64  # components; every point pays for each, and more gain little
NEW_COMPONENTS = 6  # beyond twice those that it had, for each refit
POINTS_EACH = 256  # of a sample, that it takes to fit a component
REFIT_POINTS = 2**17  # a larger sample would fit the mixture no better
MAX_REFITS = 8  # twice those that it takes to reach MAX_FITTED
REFIT_WORK = 5e5  # of fitting one component, in row evaluations
REFIT_PAYS = 5  # times its price: the work that must remain for a first refit to be worth trying
PERFECT = 0.7  # the effective share of the points, in each dimension, of a Gaussian at spread 2
GOOD_FIT = 0.5  # of that: above it, a few wide components beat many by being smoother
COVERED = 0.25, 5  # points within its sd that make a defensive component needless: least, and most
TEST_POINTS = 6000  # by which transport maps are compared
SURELY = 2  # times their errors: a gap between two samplers that is seldom luck
WEIGHTLESS = 1e-11  # the probability at which a combination of candidates is dropped
WORTH_PRUNING, TRUSTED = 0.7, 0.1  # if under this share is left, and the evidence errs under this


class AdaptiveSampler:
    best: ImportanceApproximation

    def __init__(
        self,
        exploration: Exploration,
        density: Density,
        modes: list[Component],
        defensive: list[Component],
    ) -> None:
        self.exploration, self.density = exploration, density
        self.modes, self.defensive = modes, defensive
        self.work = 0.0  # of its latest sample
        self.iterations = self._iterate()

    @property
    def work_left(self) -> float:
        return self.best.work_needed - self.best.work

    def misses_mass(self, other: "AdaptiveSampler") -> bool:
        """Whether its evidence is surely the lower. Replicates that all miss a part still agree."""
        if not (self.work and other.work):
            return False
        own, theirs = self.best.log_evidence, other.best.log_evidence
        return theirs.value - own.value > SURELY * (own.error + theirs.error) + MOMENT_TARGET

    def behind_fitted_map(self) -> "AdaptiveSampler | None":
        """Another sampler, if the posterior is one smooth hill and its sample has some spread."""
        sample = self.best.sample
        if len(self.modes) > 1 or self.density.block.jumps:
            return None
        p = sample.weighted.p.reshape(sample.points, -1).sum(axis=1)
        try:
            transport = fit_autoregressive(sample.u.reshape(len(sample.u), -1).T, p)
        except np.linalg.LinAlgError:
            return None
        density, carried = sample.cheapest.transported(transport), transport.carry(self.defensive)
        return AdaptiveSampler(self.exploration, density, [transport.component], carried)

    def behind_ridge_map(self) -> "AdaptiveSampler | None":
        """Another sampler, if there is a ridge that such a map straightens."""
        sample, block = self.best.sample, self.density.block
        if block.cells:  # its nodes can straddle a sliver's edge, and the map then cuts that off
            return None
        weight = tilted(sample, self.exploration.powers)
        u, weight = thinned(sample.u.reshape(len(sample.u), -1), weight, TEST_POINTS)
        rough = [i for i, parameter in enumerate(block.continuous) if parameter.name in block.jumps]
        transport = fit_transport(self.density, u.T, weight, self.modes, self.defensive, rough)
        if transport is None:
            return None
        density = self.density.transported(transport)
        carried = list(map(transport.carry, self.defensive))
        return AdaptiveSampler(self.exploration, density, [transport.component], carried)

    def _iterate(self) -> Iterator[ImportanceApproximation]:
        if not (first := self._first(first_size(self.density))):
            return
        self.best = first
        yield first
        # In one dimension a lattice converges so fast that more points always beat a better fit.
        for refits in range(MAX_REFITS if self.density.dimensions > 1 else 0):
            if not self._refit_pays(refits):
                break
            self.best = self._refitted() or self.best
            yield self.best
        while self.best.sample.can_refine:
            before, self.best = self.best, self._measured(self._grown())
            yield self.best.no_luckier_than(before)

    def _first(self, n: int) -> ImportanceApproximation | None:
        """From the modes; or from a sole one, skewed, if that covers most of its long tails."""
        modes, defensive = self.modes, _uncovered(self.defensive, self.modes, n)
        if defensive and len(modes) == 1 and not self.density.transport:
            own = skewed(self.density, modes[0])
            if own and len(left := _uncovered(self.defensive, [own], n)) <= len(defensive) / 2:
                modes, defensive = [own], left
        return self._drawn(modes + defensive, n)

    def _refit_pays(self, refits: int) -> bool:
        """Whether finishing would cost far more than another refit, which gains ever less."""
        sample = self.best.sample
        price = sample.work + REFIT_WORK * len(sample.sizes)
        if (
            self.best.work_needed < (REFIT_PAYS + refits * (refits + 2)) * price
            or not sample.can_refine
        ):
            return False
        effective = 1 / np.square(tilted(sample, self.exploration.powers)).sum() / sample.points
        return bool(refits or effective < GOOD_FIT * PERFECT**self.density.dimensions)

    def _refitted(self) -> ImportanceApproximation | None:
        sample, self.density = self.best.sample, self._pruned()
        start, weight = sample.proposal.components, tilted(sample, self.exploration.powers)
        count = min(2 * len(start) + NEW_COMPONENTS, sample.points // POINTS_EACH + 1, MAX_FITTED)
        fitted = fit_mixture(sample.u.reshape(len(sample.u), -1), weight, start, count)
        n = max(min(2 * sample.points, REFIT_POINTS) // REPLICATES, first_size(self.density))
        spare = [replace(mode, share=0.0) for mode in self.modes]  # the fit drops faint ones
        fitted += _uncovered(spare, fitted, n)
        return self._drawn(fitted + _uncovered(self.defensive, fitted, n), n)

    def _grown(self) -> ImportanceSample:
        sample, allocation = self.best.sample, Allocation(self.best)
        self.density, sizes = self._pruned(), allocation.sizes
        if self.density.shape != sample.density.shape:
            return ImportanceSample.draw(self.density, sample.proposal, sizes)
        return sample.grown(sizes, allocation.reinforcements)

    def _pruned(self) -> Density:
        """Without the weightless combinations of candidates, if the sample can tell which."""
        sample = self.best.sample
        density, kept = sample.density, sample.weighted.p.sum(axis=(0, 1)) > WEIGHTLESS
        if kept.mean() > WORTH_PRUNING or not sample.log_evidence.error < TRUSTED:
            return density
        values = sample.weighted.values
        axes = {
            name: np.broadcast_to(values[name][0, 0], kept.shape)[kept] for name in density.axes
        }
        listed = Density(density.block, axes, density.centring, listed=True)
        return listed.transported(density.transport)

    def _drawn(self, components: list[Component], n: int) -> ImportanceApproximation | None:
        proposal = Proposal.of(components, n)
        sample = ImportanceSample.draw(self.density, proposal, proposal.sizes)
        return self._measured(sample) if np.isfinite(sample.log_evidence.value) else None

    def _measured(self, sample: ImportanceSample) -> ImportanceApproximation:
        self.work = sample.work
        return ImportanceApproximation.of(sample, self.exploration)


def _uncovered(defensive: list[Component], others: list[Component], n: int) -> list[Component]:
    """The defensive components within whose sd the others would put too few points."""
    if not defensive:
        return []
    centres = np.array([component.centre for component in defensive]).T
    logs = Proposal.of(others, n).log_counts(centres).max(axis=0)
    counts = np.exp(logs + [component.log_volume for component in defensive])
    needed = np.clip([n * component.share for component in defensive], *COVERED)
    return [component for component, few in zip(defensive, counts < needed, strict=True) if few]
