"""Whether the stated priors drive the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gridbayes.analysis.checks.sensitivity import Perturbation, Priors, varied
from gridbayes.errors import Error
from gridbayes.formula.tree import names
from gridbayes.inference.fitted import Fitted
from gridbayes.language.syntax import listing
from gridbayes.model.parameter import Parameter
from gridbayes.results import text
from gridbayes.results.decisions import Decision
from gridbayes.results.refusals import worded
from gridbayes.results.result import Result

CHANGES = {"weaker": 2.0, "stronger": 0.5}
NOTABLE = 0.25  # a shift of this many posterior widths, or an interval wider by this share


@dataclass(frozen=True)
class Variation:
    prior: str  # the name on the left of its line
    change: str  # "weaker" or "stronger"
    tried: str  # the prior that took its place
    shifts: dict[str, float]  # of each parameter's median, in its posterior widths
    best: str | None = None  # the best action, if the model has any
    refused: str | None = None  # why this variation has no answer
    stretches: dict[str, float] = field(default_factory=dict)  # of each parameter's 90% interval

    @property
    def largest(self) -> tuple[str, float]:
        return max(self.shifts.items(), key=lambda item: abs(item[1]), default=("", 0.0))

    @property
    def widest(self) -> tuple[str, float]:
        return max(self.stretches.items(), key=lambda item: item[1], default=("", 1.0))


@dataclass(frozen=True, repr=False)
class Sensitivity(Result):
    """The verdict rests on the weaker priors: a stronger one is a belief that nobody stated."""

    variations: tuple[Variation, ...]
    best: str | None  # under the priors as written
    has_data: bool = True
    assumed: tuple[str, ...] = ()  # priors on which no data bear
    conflicts: tuple[str, ...] = ()  # priors that are far from the data

    @property
    def flips(self) -> bool:
        """Whether any variation changes the best action."""
        return any(v.best not in (None, self.best) for v in self.variations)

    @property
    def matters(self) -> bool:
        """Whether the stated priors drive an estimate or the decision."""
        return bool(self.conflicts or self._influence or self._flip("weaker"))

    @property
    def verdict(self) -> str:
        if not self.has_data:
            return "There are no data, so the answer is what the priors say."
        flip = self._flip("weaker")
        same = self.best and not self.conflicts and self._weaker
        decision = flip or "No weaker prior changes the decision." * bool(same)
        assumed = f"No data bear on {listing(self.assumed)}." * bool(self.assumed)
        return " ".join(filter(None, [self._estimates, decision, assumed]))

    @property
    def sentence(self) -> str:
        return f"{self.verdict} {self._flip('stronger')}".rstrip()

    @property
    def table(self) -> text.Table:
        headings = ("prior of", "made", "as", "largest shift", "best action")[: 4 + bool(self.best)]
        rows = [
            (
                v.prior,
                v.change,
                v.tried,
                "no answer" if v.refused else f"{v.largest[0]} {text.signed(v.largest[1])} sd",
                v.best or "",
            )[: len(headings)]
            for v in self.variations
        ]
        return text.Table("Each prior, made twice and half as wide", headings, rows, range(5))

    def __str__(self) -> str:
        return text.paragraph(self.sentence) + f"\n\n{self.table}" * bool(self.variations)

    @property
    def _weaker(self) -> list[Variation]:
        """Those that the data can answer."""
        tried = (v for v in self.variations if v.change == "weaker" and not v.refused)
        return [v for v in tried if v.prior not in self.assumed]

    @property
    def _influence(self) -> str:
        """What a weaker prior does to an estimate, if that is notable."""
        for v in sorted(self._weaker, key=lambda v: -abs(v.largest[1]))[:1]:
            if (shift := abs(v.largest[1])) >= NOTABLE:
                return f"a weaker one for `{v.prior}` moves `{v.largest[0]}` by {shift:.2f} sd"
        for v in sorted(self._weaker, key=lambda v: -v.widest[1])[:1]:
            if (growth := v.widest[1] - 1) >= NOTABLE:
                interval = f"the interval of `{v.widest[0]}`"
                return f"a weaker one for `{v.prior}` widens {interval} by {growth:.0%}"
        return ""

    @property
    def _estimates(self) -> str:
        if self.conflicts:
            far = f"the data are far from the prior for {listing(self.conflicts)}"
            return f"The priors drive the answer: {far}."
        if self._influence:
            return f"The priors matter: {self._influence}."
        if self._weaker:
            shift = max(0.01, *(abs(v.largest[1]) for v in self._weaker))
            what = "estimates" if self._flip("weaker") or self.assumed else "answer"
            return f"The data set the {what}: a weaker prior moves a figure {shift:.2f} sd at most."
        if any(v.refused for v in self.variations if v.change == "weaker"):
            return "The model has no answer under the weaker priors that were tried."
        return "No prior could be made weaker: each is flat, or of a kind that cannot be widened."

    def _flip(self, change: str) -> str:
        for v in self.variations:
            if v.change == change and v.best not in (None, self.best):
                return f"With a {change} prior for `{v.prior}`, the best action becomes {v.best}."
        return ""


def sensitivity(fitted: Fitted, decision: Decision | None, conflicts: Sequence[str]) -> Sensitivity:
    best, problem = decision.best if decision else None, fitted.problem
    if not (problem.observations or problem.facts):
        return Sensitivity((), best, has_data=False)
    perturbation = Perturbation(fitted, decision.utilities if decision else None)
    variations, assumed = [], []
    for node in sorted(problem.nodes, key=lambda node: node.statement.place.line):
        name = str(node.statement.target.place)
        if not any(fitted.approximation_of[m].block.observations for m in node.members):
            assumed += [name] * (name not in assumed)
        for change, factor in CHANGES.items():
            if not (priors := varied(fitted, node, factor)):
                continue
            label = name, change, _written(node, priors)
            try:
                with worded():
                    effect = perturbation.effect(node, priors)
            except Error as error:
                variations.append(Variation(*label, {}, refused=str(error)))
                continue
            # Actions that tie are told apart by rounding alone, which is no change of mind.
            chosen = best if best in effect.best else next(iter(effect.best), None)
            variations.append(Variation(*label, effect.shifts, chosen, None, effect.stretches))
    return Sensitivity(tuple(variations), best, True, tuple(assumed), tuple(conflicts))


def _written(node: Parameter, priors: Priors) -> str:
    families = [prior.family for prior in priors.values()]
    if names(*families[0].args) or any(f.args != families[0].args for f in families):
        return f"{node.statement.body.place}, rescaled"
    return f"{families[0].name}({', '.join(f'{arg:.6g}' for arg in families[0].args)})"
