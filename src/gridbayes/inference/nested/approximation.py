"""A posterior in two parts: a sample of the outer parameters θ, and the inner ones given θ."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence, Set

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Operation, Value, names
from gridbayes.inference.approximation import OverBudget, Reduction
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.integral import Integral, MarginalBlock, Sampler
from gridbayes.inference.nested.joint import JointSamples, draws_given
from gridbayes.inference.nested.outer import Outer
from gridbayes.inference.nested.predictor_draws import as_predictors
from gridbayes.inference.nested.product_form import reductions
from gridbayes.inference.nested.rows import summarise_rows
from gridbayes.inference.nested.tails import Tails
from gridbayes.inference.sample import QUANTILE_TARGET, Estimate, WeightedSample
from gridbayes.inference.summary import Summary
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.model.block import Block
from gridbayes.model.parameter import ByMember


class NestedApproximation:
    def __init__(
        self,
        block: Block,
        integral: Integral,
        samples: Outer,
        doubt: float,
        tolerances: tuple[float, float],
    ) -> None:
        """`doubt` is the error that the integral, or its surrogate, may add to any figure.

        Inner figures aim at the first of the `tolerances`, and may settle for the second.
        """
        self.block, self._integral, self._outer = block, integral, samples
        outer = samples.approximation
        self.tolerance, self.work = tolerances[0], outer.work
        self.method = f"{integral.method}, and {outer.method} for the rest"
        self.log_evidence = Estimate(outer.log_evidence.value, outer.log_evidence.error + doubt)
        self._joint = JointSamples(integral, samples)
        self.exact_tails = integral.refined(1) is integral.refined(-1) is None
        self._inner = frozenset(member for node in integral.nodes for member in node.members)
        groups = integral.members()
        tables = [
            (
                members,
                summarise_rows(integral, samples, x, len(members), tolerances, 1 / len(groups)),
            )
            for members, x in groups
        ]
        self.error, room = outer.error, np.sqrt(1 - (doubt / QUANTILE_TARGET / self.tolerance) ** 2)
        for members, table in tables:
            if table is None:
                raise OverBudget(
                    f"The bounds of `{members[0]}` move with its label's other effects, so it "
                    "cannot be integrated out. Let them depend on shared parameters alone. "
                    "Otherwise a sampler such as PyMC suits this model."
                )
            if not (worst := table.errors_over_targets / room).max() <= max(tolerances):
                raise OverBudget(
                    f"`{members[np.nan_to_num(worst, nan=np.inf).argmax()]}` cannot be had to the "
                    "target accuracy within the budget, since its posterior is too heavy in the "
                    "tails or too rough. Give it, or its prior's scale, a prior with lighter "
                    "tails. Otherwise a sampler such as PyMC suits this model."
                )
            self.error = max(self.error, table.error)
            self.tolerance = max(self.tolerance, float(worst.max()))
        self.error = float(np.hypot(self.error, doubt))
        own = ByMember((tuple(members), table.__getitem__) for members, table in tables if table)
        self.summaries: Mapping[str, Summary] = ChainMap(own, outer.summaries)  # type: ignore[arg-type]

    def summarise_rows(self, formula: Value, rows: int) -> SummaryTable | None:
        if names(formula).isdisjoint(self._inner):
            return None
        tolerances = self.tolerance, self.tolerance
        return summarise_rows(self._integral, self._outer, formula, rows, tolerances)

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        if not (inner := sorted(names(formula) & self._inner)):
            return self._outer.approximation.highest_moment(formula, proven)
        sampler = self._integral.sampler(inner)
        normal = np.random.default_rng(0).standard_normal((sampler.dimensions, 1, 4))

        def size(point: Point, n: int) -> Array:
            drawn = sampler(point, np.repeat(normal, n, axis=1))
            values = evaluate(formula, {k: x[:, None] for k, x in point.items()} | drawn)
            return np.asarray(abs(values).sum(axis=1))

        return self._outer.highest_moment(size, self._integral.cost, proven)

    def refinements(
        self, names: Set[str], coarse: int = 1, focus: Sequence[Value] = (), apart: bool = False
    ) -> Iterator[WeightedSample]:
        if not (inner := sorted(self._inner & names)):
            yield from self._outer.approximation.refinements(names, coarse)
            return
        yield from self._joint.refinements(inner, coarse, focus, apart)

    def reductions(
        self, op: Operation, formulas: Sequence[Value], beside: Set[str]
    ) -> Iterator[Reduction] | None:
        def sampler(wanted: Set[str]) -> Sampler:
            return self._integral.sampler(sorted(self._inner & wanted))

        if names(*formulas).isdisjoint(self._inner):
            return None
        if beside.isdisjoint(self._inner) and (own := as_predictors(self._integral, formulas)):
            draws, variables = own
            return reductions(draws, self._outer.points, op, variables, beside)
        return reductions(sampler, self._outer.points, op, formulas, beside)

    def tails(self, names: Set[str]) -> Tails | None:
        outer = MarginalBlock.of(self.block, self._integral)
        return Tails.of(
            self._outer.approximation, outer, self._integral, sorted(self._inner & names)
        )

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        outer = self._outer.ranges.keys()
        point = self._outer.approximation.draw(outer, n, rng) if outer else {}
        if not (inner := sorted(self._inner & names)):
            return point
        sampler = self._integral.sampler(inner)
        drawn = draws_given(sampler, point, rng.standard_normal((sampler.dimensions, n, 1)))
        return point | {name: x[:, 0] for name, x in drawn.items()}
