"""An importance sample together with its parameters' estimates: what questions are asked of."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Value, Variable
from gridbayes.inference.importance.bell import bell_quantiles
from gridbayes.inference.importance.exploration import Exploration
from gridbayes.inference.importance.proposal import Proposal
from gridbayes.inference.importance.rejection import draw
from gridbayes.inference.importance.sampling import ImportanceSample
from gridbayes.inference.importance.tails import highest_moment
from gridbayes.inference.sample import (
    FASTEST_FALL,
    MARGIN,
    MOMENT_TARGET,
    Estimate,
    WeightedSample,
    moments,
)
from gridbayes.inference.summary import FAR_OUT, LEVELS, Summary, summarise_block
from gridbayes.model.block import Block

SELECTION = 4 / 3  # about the most by which that luck hid an error, in 480 fits with closed forms
WORK_POWER = 1.2  # the work grows as about this power of the accuracy
COARSEST = 8  # points of a component in a coarse sample; fewer make no lattice
FAR_SHARE = 0.01  # of a moment, from points that are FAR_OUT, at which it is said to rest on them
SMOOTH_POINTS = 2**17  # a posterior that needs more is no bell
ROUGH = 2**19  # points; a question that needs more has an edge in it
EDGE_SPREAD, EDGE_TAIL_WEIGHT = 1.25, 0.2  # at an edge, a close fit gains more than smoothness does


@dataclass(frozen=True, eq=False)
class ImportanceApproximation:
    sample: ImportanceSample
    exploration: Exploration
    summaries: dict[str, Summary]
    tolerance: float = 1.0

    method = "adaptive importance sampling on a lattice"

    @classmethod
    def of(cls, sample: ImportanceSample, exploration: Exploration) -> "ImportanceApproximation":
        block, powers = sample.density.block, exploration.powers
        bells = _bells(sample, powers) if len(exploration.modes) == 1 else {}
        return cls(sample, exploration, summarise_block(block, sample.weighted, powers, bells))

    @property
    def block(self) -> Block:
        return self.sample.density.block

    @property
    def log_evidence(self) -> Estimate:
        return self.sample.log_evidence

    @property
    def work(self) -> float:
        return self.sample.work

    @property
    def error(self) -> float:
        """A sample is kept because its replicates agree, so some of its margin is given back."""
        worst = max(s.error(figure) for s in self.summaries.values() for figure in s.estimates)
        return worst * max(min(SELECTION, self.tolerance / (self.error_over_target or 1)), 1)

    def refinements(self, names: Set[str], coarse: int = 1) -> Iterator[WeightedSample]:
        sample = self.sample
        while coarse > 1:
            yield sample.coarser(np.maximum(sample.sizes // coarse, COARSEST))
            coarse //= 2
        yield sample.weighted
        while sample.can_refine:
            turns_rough = len(sample.u) > 2 and sample.points < ROUGH <= 2 * sample.points
            sample = for_edges(sample) if turns_rough else sample.finer
            yield sample.weighted

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        return draw(self.sample, n, rng)

    def summarise_rows(self, formula: Value, rows: int) -> None:
        return None

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        return highest_moment(self.exploration.tails, formula, proven)

    @cached_property
    def errors_over_targets(self) -> list[tuple[float, str, str]]:
        """Each with its parameter and estimate, the worst last. The evidence's estimate is ""."""
        ratios = sorted(
            (summary.error_over_target(figure), name, figure)
            for name, summary in self.summaries.items()
            for figure in summary.estimates
        )
        evidence = self.log_evidence.error / MOMENT_TARGET
        return sorted([*ratios, (evidence if evidence >= 0 else np.inf, ratios[-1][1], "")])

    @property
    def error_over_target(self) -> float:
        return self.errors_over_targets[-1][0]

    @property
    def worst(self) -> str:
        return self.errors_over_targets[-1][1]

    @property
    def work_needed(self) -> float:
        """To finish. All the errors together foretell the worst more steadily than it does."""
        ratios = np.array([ratio for ratio, _, _ in self.errors_over_targets])
        return float(self.work * (2 * np.sqrt(np.mean(ratios**2)) / MARGIN) ** WORK_POWER)

    def no_luckier_than(self, coarser: "ImportanceApproximation") -> "ImportanceApproximation":
        """With each error at least what the sample half its size leads one to expect."""
        summaries = {}
        for name, summary in self.summaries.items():
            before = coarser.summaries[name].estimates
            estimates = {
                figure: Estimate(value, error and max(error, before[figure].error / FASTEST_FALL))
                for figure, (value, error) in summary.estimates.items()
            }
            summaries[name] = replace(summary, estimates=estimates)
        return replace(self, summaries=summaries)

    def unsettled_moments(self, beyond: float) -> dict[str, int]:
        """Lower powers for parameters with a moment that rests on far points and errs so much."""
        powers: dict[str, int] = {}
        for ratio, name, figure in self.errors_over_targets:
            if ratio > beyond and figure in ("mean", "sd") and name in self.exploration.powers:
                power, summary = 1 if figure == "mean" else 2, self.summaries[name]
                p, x = self.sample.weighted.flat(Variable(name))
                distance = abs(x - summary.estimates["q50"].value) / summary.width
                parts = np.where(p > 0, p * distance**power, 0)
                if not parts[distance > FAR_OUT].sum() < FAR_SHARE * parts.sum():
                    powers[name] = min(powers.get(name, 2), power - 1)
        return powers


def _bells(sample: ImportanceSample, powers: dict[str, int]) -> dict[str, Summary]:
    """Summaries of the parameters whose quantiles their coordinates give closely enough.

    That is to the target or, in a sample that will not do anyway, as closely as its worst moment.
    """
    density, found = sample.density.transported(None), {}
    if density.axes or sample.points > SMOOTH_POINTS:
        return {}
    u, error = bell_quantiles(sample.weighted.p, sample.plain)
    around = density.values(np.array([u, u - error, u + error]).mT)
    for i, (name, formula) in enumerate(density.formulas.items()):
        # A parameter only rises, or only falls, with its own coordinate, unless others move it.
        if len(formula.names) == 1 and np.isfinite(error[i]).all():
            quantiles = (Estimate(x, abs(b - a) / 2) for x, a, b in around[name].T.tolist())
            known = moments(*sample.weighted.flat(Variable(name)))[: powers[name]]
            estimates = dict(zip(("mean", "sd"), known, strict=False))
            found[name] = Summary(estimates | dict(zip(LEVELS, sorted(quantiles), strict=True)))
    moment_errors = (
        s.error_over_target(k) for s in found.values() for k in s.estimates if k not in LEVELS
    )
    allowed = max([MARGIN, *moment_errors])
    return {k: s for k, s in found.items() if max(map(s.error_over_target, LEVELS)) <= allowed}


def for_edges(sample: ImportanceSample) -> ImportanceSample:
    """Twice the points, from components that fit more closely and have heavier tails."""
    components = [
        replace(
            component,
            spread=min(component.spread, EDGE_SPREAD),
            tail_weights=tuple(max(weight, EDGE_TAIL_WEIGHT) for weight in component.tail_weights),
        )
        for component in sample.proposal.components
    ]
    proposal = Proposal(components, sample.sizes)
    return ImportanceSample.draw(sample.cheapest, proposal, 2 * sample.sizes)
