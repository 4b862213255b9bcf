"""What someone who must act needs from a fit: what to do next, and what could change that.

Each part is worked out once, when first read. One that cannot be had raises the reason.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from gridbayes.analysis.evsi.usual_plan import rows_again
from gridbayes.analysis.simulation import size
from gridbayes.errors import Error, FitError
from gridbayes.results import text
from gridbayes.results.checks import Check, check
from gridbayes.results.groups import FEW, Group
from gridbayes.results.information import SampleSize, Worth, value_of
from gridbayes.results.planning import planned
from gridbayes.results.posterior import Posterior
from gridbayes.results.refusals import answering, worded
from gridbayes.results.sensitivity import Sensitivity

MOST_CHECKED = 20_000  # rows
SURE = 0.999  # a chance of being the best that no guessed plan is priced against
FIRST_ROWS = 10  # that are priced where there are none yet
FINDINGS, BESIDE_A_DECISION = 8, 3  # sentences on the estimates

Found = TypeVar("Found")


@dataclass(frozen=True)
class Appraisal:
    worth: Worth
    size: SampleSize | None  # the best, given a cost
    supposed: str  # the plan in words, if it is a guess

    @property
    def of_the_plan(self) -> str:
        if self.supposed:
            return self.worth.said_of(self.supposed, "would be")
        return self.worth.at_cost(self.size.price) if self.size else self.worth.sentence


@dataclass(frozen=True)
class Step:
    """The headline is `verb` and then `what`."""

    verb: str
    what: str
    why: str


@dataclass(frozen=True)
class Doubt:
    topic: str
    sentence: str
    serious: bool = False


class Briefing:
    def __init__(self, posterior: Posterior, plan: Any = None, cost: float | None = None) -> None:
        self.posterior, self.plan, self.cost = posterior, plan, cost
        self._about, self._found = posterior.description, dict[str, Any]()

    @property
    def next_step(self) -> Step:
        decision = self.posterior.decide()
        try:
            best = None if self.cost is None else self.appraisal.size
        except Error:
            best = None
        if best and not best.stop:
            now = f"If you must decide now, choose {decision.choice}: {decision.grounds}."
            return Step("First collect", f"about {best.amount}", f"{best.balance} {now}")
        stop = f" {best.balance}" if best else ""
        return Step("Choose", decision.choice, f"{text.capitalised(decision.grounds)}.{stop}")

    @property
    def findings(self) -> list[str]:
        """The estimates in words. Those that the model's author singled out come first."""
        lines = self._about.lines
        paid = {use.name for line, *_ in lines if line.kind == "action" for use in line.uses}

        def rank(group: Group) -> tuple[bool, ...]:
            return not group.is_effect, group.name not in paid, not group.is_derived

        most, sentences = BESIDE_A_DECISION if paid else FINDINGS, list[str]()
        for group in sorted(self._told, key=lambda g: (rank(g), len(g) > FEW)):
            if len(sentences) >= most or (paid and sentences and all(rank(group))):
                break
            sentences += group.findings
        return sentences or [self.posterior.summary().accuracy]

    @property
    def further_findings(self) -> list[str]:
        """On the other quantities that have a comment."""
        said, commented = self.findings, (g for g in self.posterior.groups if g.comment)
        return [finding for g in commented for finding in g.findings if finding not in said]

    @property
    def _told(self) -> list[Group]:
        """Without an effect that another line restates in words, as a ratio does a log."""
        groups = self.posterior.groups
        own = {group.name for group in groups}
        worded = (g.definitions[0].statement for g in groups if g.is_derived and g.comment)
        uses = ({use.name for use in line.uses} & own for line in worded)
        restated = {name for used in uses if len(used) == 1 for name in used}
        return [g for g in groups if not (g.is_effect and g.name in restated)]

    @property
    def doubts(self) -> list[Doubt]:
        """What could change the answer, the serious things first."""

        def fit() -> tuple[str, bool]:
            return self.check.verdict, bool(self.check.faults)

        def priors() -> tuple[str, bool]:
            return self.sensitivity.verdict, self.sensitivity.matters

        def chance() -> tuple[str, bool]:
            decision = self.posterior.decide()
            return f"{decision.risk} {decision.bad_case}".strip(), False

        def more_data() -> tuple[str, bool]:
            if self._can_price or not self.posterior.parameters:
                return self.appraisal.of_the_plan, False
            return self.posterior.decide().ranking.sentence, False

        topics = {"The priors": priors} if self.posterior.parameters else {}
        topics |= {"The fit": fit} if self.posterior.rows else {}
        if self._about.has_actions:
            topics = {"Chance": chance, "More data": more_data} | topics
        found = []
        for topic, say in topics.items():
            try:
                found.append(Doubt(topic, *say()))
            except Error as error:
                found.append(Doubt(topic, reason(error)))
        return sorted((d for d in found if d.sentence), key=lambda doubt: not doubt.serious)

    @property
    def check(self) -> Check:
        self.need_rows("to check the model against")
        return self._once("check", lambda: check(self.posterior.fitted, MOST_CHECKED))

    @property
    def unchecked(self) -> str:
        """A sentence, if the check took only some of the rows."""
        rows = sum(map(size, self.posterior.fitted.problem.observations))
        return (
            f"These are {self.check.observations:,} of the {rows:,} rows, chosen at random. "
            "The option `--check` goes through them all."
        ) * (self.check.observations < rows)

    @property
    def sensitivity(self) -> Sensitivity:
        return self._once("sensitivity", self.posterior.sensitivity)

    @property
    def appraisal(self) -> Appraisal:
        return self._once("appraisal", self._appraise)

    def need_rows(self, purpose: str) -> None:
        if not self.posterior.rows and self._about.has_data:
            raise Error(f"What was observed is not in rows, so there are none {purpose}.")
        if not self.posterior.rows:
            raise Error(f"Nothing was observed, so there are no rows {purpose}.")

    def refuse_bad_plan(self) -> None:
        """What the user asked for and got wrong is their error, not a gap in the page."""
        if self.plan is not None or self.cost is not None:
            with suppress(FitError):
                _ = self.appraisal

    def _appraise(self) -> Appraisal:
        posterior, plan, supposed = self.posterior, self.plan, ""
        if not self._about.has_actions:
            raise Error(
                "Data have a price only when a decision hangs on them, and this model has no "
                "actions. Add lines such as `action ship: 1000 * p - 50`."
            )
        decision = posterior.decide()
        settled = decision.actions[decision.best].p_best > SURE or not decision.evpi
        if settled and plan is None and self.cost is None:
            raise Error(
                f"On this model, {decision.best} is all but certain to be best, and no "
                f"data could be worth more than {decision.money(decision.evpi)}."
            )
        if plan is None:
            plan, supposed = self._usual_plan()
        best = None if self.cost is None else posterior.sample_size(self.cost, plan)
        worth = value_of(decision, planned(posterior.fitted, plan), brief=bool(supposed))
        return Appraisal(worth, best, supposed)

    @property
    def _can_price(self) -> bool:
        roles = self.posterior.fitted.problem.roles
        return bool(roles.observed or roles.unobserved_outcomes)

    def _usual_plan(self) -> tuple[Any, str]:
        problem = self.posterior.fitted.problem
        if not self._can_price:
            raise FitError(
                "No line of the model says how data would arise, so there are none to price. Add "
                "one, such as `y ~ Normal(mu, sigma)`."
            )
        if not problem.observations:
            return FIRST_ROWS, "A first sample"
        whole = ", with none cut short" * any(rows.censored for rows in problem.observations)
        return rows_again(problem), f"As many data again{whole}"

    @answering
    def _once(self, key: str, find: Callable[[], Found]) -> Found:
        """A refusal is remembered too, since it may have been slow to come."""
        if key not in self._found:
            try:
                with worded():
                    self._found[key] = find()
            except Error as error:
                self._found[key] = error
        if isinstance(self._found[key], Error):
            raise self._found[key]
        return self._found[key]  # type: ignore[no-any-return]


def reason(error: Error) -> str:
    """Without the line and caret of a model error."""
    return str(error).partition("\n")[0]
