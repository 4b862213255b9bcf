"""Ever larger samples of the inputs of some formulas, with the rare values of one quantity in them.

The inputs are blocks of parameters and modules (see `modules`), each module being sampled in the
same way in its turn. A plain sample combines them on a lattice. Where that may miss a rare event,
it is joined by points aimed at the quantity's tails (see `strata` and `rare_events`), and the
modules in turn are aimed at the values that those points pick. Arrays are [replicate, point].
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import count
from math import ceil, log2
from operator import itemgetter

import numpy as np

from gridbayes.analysis.sampling.chains import Chain
from gridbayes.analysis.sampling.modules import Decomposition
from gridbayes.analysis.sampling.rare_events import AimedSampler, Target
from gridbayes.analysis.sampling.strata import Strata
from gridbayes.analysis.sampling.unseen import Unseen
from gridbayes.belief import Array
from gridbayes.formula.operations import ANYTHING
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import may_stick, piecewise_constant
from gridbayes.formula.tree import Value, Variable, names
from gridbayes.inference.approximation import is_rough
from gridbayes.inference.fitted import Fitted, affordable
from gridbayes.inference.product import (
    FIRST_POINTS,
    MAX_LISTED,
    MAX_POINTS,
    BlockSamples,
    SortedSample,
    Source,
    StandardNormal,
    combine,
    listed_size,
    lone_block,
    with_scores,
)
from gridbayes.inference.sample import WeightedSample, replicate_error
from gridbayes.numerics.gaussian_mixture import Gaussian
from gridbayes.numerics.lattice import MAX_DIMENSIONS, REPLICATES

SLOW = 3  # the level by which a smooth formula has converged, unless its tails are to blame
MANY_ROWS = 500  # past which a small block's own sample grows large before any points are aimed
AIMED_COST = 4  # of an aimed point, in memory, against a plain one
MOST_PLAIN = 2**18  # points of a large block, which cost less than a search for rare events
FEW_LISTED = 2**17  # combinations, where their values must be sorted or kept
FAINT = 1e-2  # of a harmless error: what a far tail may add, which is known only roughly
SETTLED = 1e-4  # the relative error at which a module's chances need no more work
UNLISTED = 1e-40  # a count whose last candidates have more chance than this may matter beyond them


class Propagation:
    """`focus` makes, from the formulas, the quantity whose tails matter.

    `power` is the highest moment of that quantity that may exist, and is wanted unless `mean_only`.
    Modules take their `seeds` from their parent. Up to `listed` combinations of finite inputs are
    all listed. An error in the mean that is under `harmless` is worth no costly search.
    """

    def __init__(
        self,
        fitted: Fitted,
        formulas: Sequence[Value],
        power: int = 2,
        focus: Callable[[list[Value]], Value] = itemgetter(0),
        seeds: Iterator[int] | None = None,
        listed: int = MAX_LISTED,
        mean_only: bool = False,
        harmless: float = 0.0,
    ) -> None:
        self._fitted, self._power, self._wanted = fitted, power, 1 if mean_only else power
        self._written = list(map(fitted.expanded, formulas))
        self._most, seeds = listed, seeds or count(1)
        self._seed = next(seeds)
        parts = Decomposition(self._written, fitted.block_of, fitted.discrete)
        self._chain = chain = Chain.within(fitted, parts.formulas)
        self.formulas = (chain or parts).formulas  # in the variables that the samples hold
        self.focus = focus(self.formulas)
        self._modules = {
            name: Propagation(fitted, [module], power, seeds=seeds, listed=FEW_LISTED)
            for name, module in parts.modules.items()
        }
        held = [chain.samples] if chain else []
        taken = set(self._modules).union(*(block.names for block in held))
        self._blocks = [*held, *fitted.inputs(self.formulas, without=taken)]
        self._approximations = fitted.involved(*formulas)
        self._large = any(len(each.summaries) > MAX_DIMENSIONS for each in self._approximations)
        self._harmless = harmless * self._large  # in a small block a search is cheap
        self._rough = any(map(is_rough, self._approximations))
        self._lone = None if self._modules else lone_block(self._blocks)
        self._inputs = len(self._blocks) + len(self._modules)
        own = len(names(*self.formulas)) or 1
        self._size: int = own + sum(module._size for module in self._modules.values())
        self._stepwise = piecewise_constant(self._written[0], fitted.discrete)
        self._table: tuple[int, SortedSample] | None = None
        self.stratified = False  # whether the last sample had aimed points
        self._first_input: SortedSample | None = None
        self.listed = False  # whether the last sample had every combination of the inputs
        self.blind = False  # whether an event may lie where no sample can reach

    def refinements(self, tails: bool = True, skip: int = 0) -> Iterator[WeightedSample]:
        """Without `tails` the samples are plain, which is better for quantiles."""
        for level in count(skip):
            sample = self._with_tails(level) if tails else self._plain(level)
            if level and self._lone and self._lone.exhausted and not self.stratified:
                return
            yield sample
            limit = affordable(level + 1, self._size * (AIMED_COST if self.stratified else 1))
            own_budget = self._lone and self._inputs == 1 and not self.stratified
            if sample.exact or not (own_budget or limit) or sample.p.size > MAX_POINTS * REPLICATES:
                return

    def _plain(self, level: int) -> WeightedSample:
        if self._lone:
            self.listed = self._lone.finite
            scores = [each.name for each in self._blocks if isinstance(each, StandardNormal)]
            sample = self._lone.sample(level)
            return with_scores(sample, self._lone.names, scores, self._seed) if scores else sample
        sources: list[SortedSample | StandardNormal]
        sources = [block.source(level, self._inputs) for block in self._blocks]
        sources += [module._as_input(name, level) for name, module in self._modules.items()]
        finite = [s for s in sources if isinstance(s, SortedSample) and s.finite]
        self.listed = len(finite) == len(sources) and listed_size(finite) <= self._most
        return combine(sources, FIRST_POINTS << level, self._seed, self._most)

    def _as_input(self, name: str, level: int) -> SortedSample:
        """This module's distribution. One with few values is a table of their chances."""
        if not self._stepwise:
            if self._chain and self._lone:  # its first sample is large already
                level -= max(round(log2(self._pilot.p.size / REPLICATES / FIRST_POINTS)), 0)
            p, x = self._plain(max(level, 0)).flat(self.focus)
            return SortedSample(p, {name: x}, [x])
        if not self._table or (self._table[0] < level and not _settled(self._table[1].p)):
            p, x = self._with_tails(level).flat(self.focus)
            values, index = np.unique(x, return_inverse=True)
            rows = zip(index.reshape(x.shape), p, strict=True)
            p = np.array([np.bincount(i, weights, len(values)) for i, weights in rows])
            x = np.broadcast_to(values[p.any(axis=0)], (p := p[:, p.any(axis=0)]).shape)
            self._table = level, SortedSample(p, {name: x}, [x], finite=True)
        return self._table[1]

    def _with_tails(self, level: int) -> WeightedSample:
        all_tail = self.stratified and self._strata.usually_constant
        ahead = (0 if all_tail and len(self.formulas) == 1 else level) + (self._doublings or 0)
        plain = self._plain(ahead) if ahead else self._pilot
        self.blind |= any(module.blind for module in self._modules.values())
        growing = self._lone and not self._lone.exhausted and plain.p.size < 16 * FIRST_POINTS
        slow = level >= SLOW and not (growing and self._costly)
        heavy = slow and not self.listed and self._strata.needs_aim(plain, self._harmless)
        if not (self.stratified or heavy or (not level and self._doublings is None)):
            return plain
        if self._sampler is None:
            self.blind |= self._far_tails_matter
            return plain
        aimed = self._aimed.sample(level, FIRST_POINTS << level)
        stratified = self._strata.combined(plain, aimed, sorted(names(*self.formulas)))
        all_tail |= self._rough and self._strata.usually_constant
        self.stratified = all_tail or self._strata.improves(stratified, plain, self._rough)
        return stratified if self.stratified else plain

    @cached_property
    def _costly(self) -> bool:
        """Whether an aimed point, which takes the exact likelihood, costs many plain ones."""
        return sum(len(o.x) for a in self._approximations for o in a.block.observations) > MANY_ROWS

    @cached_property
    def _pilot(self) -> WeightedSample:
        return self._plain(0)

    @cached_property
    def _strata(self) -> Strata:
        return Strata(self.focus, self._power, self._pilot)

    @cached_property
    def _doublings(self) -> int | None:
        """Of the first plain sample, after which it can hide nothing; None if it always may."""
        pilot = self._pilot
        if all(isinstance(formula, Variable) for formula in self._written):
            return 0
        if any(map(self._is_cut_off, self._blocks)):
            return None
        # The sample of a chain reaches far into its tails, and a maximum has no kink left.
        written = self.formulas if self._chain else self._written
        if self.listed or not any(may_stick(f, self._fitted.with_point_masses) for f in written):
            # A small block's own sample has heavy tails, which show a smooth rise from afar.
            return None if self._large and self._far_tails_matter else 0
        modules, allowed = self._modules.values(), self._fitted.accuracy(*self._written).allowed
        if not self._large or any(each._stepwise or each._doublings is None for each in modules):
            return None
        unseen = Unseen(self._fitted, pilot, sorted(self._ranges))
        needed = unseen.points(self.focus, self._wanted, allowed, self._rough, self._harmless)
        if not needed <= MOST_PLAIN:
            return None
        return max(0, ceil(log2(needed / pilot.p.size or 1)), *(m._doublings or 0 for m in modules))

    @cached_property
    def _far_tails_matter(self) -> bool:
        smooth = self._ranges.keys() - self._fitted.discrete
        smooth -= {name for name, module in self._modules.items() if module._stepwise}
        ranges = {name: self._ranges[name] for name in smooth}
        return bool(ranges) and self._strata.far_tails_matter(ranges, FAINT * self._harmless)

    def _is_cut_off(self, block: BlockSamples | StandardNormal) -> bool:
        """Whether it has an unbounded count whose candidates stop while they have some chance."""
        if isinstance(block, StandardNormal):
            return False
        for name in self._fitted.discrete.intersection(block.names):
            if self._fitted.ranges[name][1] == np.inf:
                p, x = block.sample(0).flat(Variable(name))
                if p[x == x.max()].max() > UNLISTED or self._grows_to_the_end(name):
                    return True
        return False

    def _grows_to_the_end(self, count: str) -> bool:
        """Whether the quantity grows so fast that a count's last candidate still adds to it."""
        p, k, x = self._pilot.flat(Variable(count), self.focus)
        sizes = p * self._strata.size(x - x.flat[p.argmax()])
        return self.listed and bool(sizes[k == k.max()].sum() > SETTLED**2 * sizes.sum())

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        return {name: self._fitted.ranges.get(name, ANYTHING) for name in names(*self.formulas)}

    @cached_property
    def _sampler(self) -> AimedSampler | None:
        """None if a block is too large to be searched."""
        blocks: list[Source | BlockSamples] = []
        for block in self._blocks:
            if isinstance(block, StandardNormal) or (block.finite and not self._is_cut_off(block)):
                blocks.append(block)
            elif source := (
                self._chain.tails(self._fitted)
                if self._chain and block is self._chain.samples
                else self._fitted.tails(block.approximation, block.names)
            ):
                blocks.append(source)
            else:
                return None
        if any(module._sampler is None for module in self._aimed_modules.values()):
            return None

        def sources(level: int) -> list[Source]:
            modules = [
                (module._aimed_input if name in self._aimed_modules else module._as_input)(
                    name, level
                )
                for name, module in self._modules.items()
            ]
            return modules + [
                b.source(level, 1) if isinstance(b, BlockSamples) else b for b in blocks
            ]

        return AimedSampler(sources, self._seed)

    @cached_property
    def _aimed_modules(self) -> dict[str, "Propagation"]:
        """Those whose samples can be aimed at what matters here, as a table's need not be."""
        return {name: module for name, module in self._modules.items() if not module._is_table}

    @property
    def _is_table(self) -> bool:
        if self._stepwise and not self._table:
            self._with_tails(0)
        return self._stepwise and (
            self.listed or not names(*self._written) <= self._fitted.discrete
        )

    @cached_property
    def _aimed(self) -> AimedSampler:
        """The sampler, once it has been aimed at the focus's tails."""
        assert self._sampler
        start = self._sampler.approach(self.focus, self._ranges, self._strata.size)
        self._aim(self._strata.target, start)
        return self._sampler

    def _aimed_input(self, name: str, level: int) -> SortedSample:
        """This module's distribution, with its tails."""
        assert self._sampler
        sample = self._sampler.sample(level, FIRST_POINTS << level)
        p, x = sample.flat(self.focus)
        source = SortedSample(p / p.sum(axis=1, keepdims=True), {name: x}, [x])
        self._first_input = self._first_input or source
        return source

    def _aim(self, target: Target, start: Sequence[Gaussian] = ()) -> None:
        """Aim the sampler, and then each module at the values that its aimed points pick."""
        assert self._sampler
        self._sampler.aim(target, start)
        for dimension, (name, module) in enumerate(self._modules.items()):
            if name in self._aimed_modules:
                module._aim(partial(module._wanted_by, self._sampler, dimension))

    def _wanted_by(self, parent: AimedSampler, dimension: int, sample: WeightedSample) -> Array:
        assert self._first_input
        scores = self._first_input.score(evaluate(self.focus, sample.values))
        return parent.emphasis(dimension, scores)


def _settled(chances: Array) -> bool:
    return bool((replicate_error(chances) <= SETTLED * chances.mean(axis=0)).all())
