"""The best action of a fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from gridbayes import belief
from gridbayes.analysis.decision.utility import Utilities, weigh
from gridbayes.analysis.evppi.partial import PartialInformation, tolerance
from gridbayes.belief.arrays import ReadOnly
from gridbayes.errors import ModelError
from gridbayes.formula.tree import names
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import MOMENT_TARGET
from gridbayes.results import text
from gridbayes.results.quantity import Quantity
from gridbayes.results.refusals import answering
from gridbayes.results.result import Result, warn

HEADINGS = "action", "expected payoff", "expected regret", "chance it is best"
LISTED = 12  # actions in a terminal; of more, only the best are listed
SELDOM = 0.25  # an action that is best less often than this wins by the size of its wins
NEGLIGIBLE = 1e-9  # of the payoffs' spread: a regret this small is rounding


@dataclass(frozen=True, repr=False)
class Decision(Result, belief.Decision):
    utilities: Utilities = field(compare=False)  # the engine's view; no stable interface
    _fitted: Fitted = field(compare=False)

    @property
    def scale(self) -> float:
        """How much the payoffs vary, which sets the digits that are worth showing."""
        return self.utilities.scale

    @cached_property
    def evppi(self) -> Mapping[str, float]:
        """The worth of learning each parameter alone, largest first."""
        ranking = self._ranked(brief=False)
        self.vouch(f"knowing `{ranking.roughest}`", ranking.error)
        return ranking.worths

    @cached_property
    def ranking(self) -> "Ranking":
        """The same for a page, which may not wait for a large model to reach its target."""
        return self._ranked(brief=True)

    @answering
    def _ranked(self, brief: bool) -> "Ranking":
        information = PartialInformation(self._fitted, self.utilities, brief)
        found = information.of_each(self._fitted.problem.unknowns)
        worths = {name: found[name].value for name in sorted(found, key=lambda n: -found[n].value)}
        roughest = max(found, key=lambda name: found[name].error, default="")
        return Ranking(self, ReadOnly(worths), roughest, found[roughest].error if found else 0.0)

    @cached_property
    def tolerance(self) -> float:
        """The error that is allowed in the worth of any information."""
        return tolerance(self._fitted, self.utilities)

    def vouch(self, information: str, error: float) -> None:
        """Warn if the worth of some information is less accurate than it should be."""
        if error > self.tolerance:
            warn(
                f"The worth of {information} is known only to {error / self.evpi:.1%} of the "
                "value of perfect information, which is short of its target."
            )

    def drivers(self, most: int | None = LISTED) -> text.Table:
        """The parameters that would be most worth learning."""
        return Ranking(self, self.evppi).table(most)

    @cached_property
    def ranked(self) -> list[str]:
        """The actions, from the highest expected payoff down."""
        return sorted(self.actions, key=lambda name: -self.actions[name].expected_payoff)

    @property
    def choice(self) -> str:
        """The best action, or the best two if their payoffs are equal to within their accuracy."""
        return " or ".join(list(self.actions)[i] for i in self.utilities.contenders()[:2])

    def money(self, amount: float, error: float = 0.0) -> str:
        """An amount in the units of the payoffs."""
        return self._rounded(amount, amount, error)

    def payoff(self, action: str) -> str:
        """An action's expected payoff, as it is shown."""
        expected, top = (self.actions[name].expected_payoff for name in (action, self.best))
        if names(self._fitted.problem.payoffs[action]):
            return self._rounded(expected, top - expected, MOMENT_TARGET * self.scale / 10)
        return text.number(expected)

    @property
    def grounds(self) -> str:
        """Why to make the choice, as a clause."""
        first, *second = map(self.payoff, self.ranked[:2])
        if not second:
            return f"its expected payoff is {first}, and it is the only action"
        if self.choice == self.best:
            return f"its expected payoff is {first}, against {second[0]} for {self.ranked[1]}"
        if first == second[0]:
            return f"each has an expected payoff of {first}"
        return f"their expected payoffs, {first} and {second[0]}, are too close to tell apart"

    @cached_property
    def risk(self) -> str:
        """How the best action may turn out not to be."""
        if len(self.actions) == 1:
            return ""
        worth = f"settling all doubt first would be worth at most {self.money(self.evpi)}."
        if not (usual := self._usual_winner()):
            other = text.percent(1 - self.actions[self.best].p_best)
            better = "is better on average" if self._awaits_outcomes else "would do better"
            return f"The chance that another action {better} is {other}, and {worth}"
        how = "avoiding a rare, large loss"
        if self._skew(self.best) > -self._skew(usual):
            how = "its chance of a rare, large gain"
        return f"It wins by {how}, though {usual} usually does better; {worth}"

    @property
    def sentence(self) -> str:
        """The decision and its risk, in plain words."""
        return f"Choose {self.choice}: {self.grounds}. {self.risk}".rstrip()

    @cached_property
    def gain(self) -> Quantity | None:
        """What the best action gains over the next, if that is uncertain."""
        low, high = self._lead.interval(0.9) if self._lead else (None, None)
        return None if low is None or high is None or low == high else self._lead

    @cached_property
    def _lead(self) -> Quantity | None:
        payoffs = [self._fitted.problem.payoffs[action] for action in self.ranked[:2]]
        if len(payoffs) < 2 or not names(*payoffs):
            return None
        return Quantity("gain", self._fitted, payoffs[0] - payoffs[1], named=True)

    @property
    def bad_case(self) -> str:
        """The 5% quantile of the gain, in words."""
        if not self.gain or (low := self.gain.quantile(0.05)) is None:
            return ""
        best, rival = self.ranked[:2]
        amount = self._gained(abs(low))
        if low >= 0:
            ahead = f"is ahead of {rival} by {amount}" if low else f"does as well as {rival}"
            return f"Even in a bad case, one time in twenty, {best} {ahead}."
        # A gain with few values has no point that splits off exactly a twentieth.
        seldom = "At least one" if self.gain.discrete else "One"
        return f"{seldom} time in twenty, {best} does worse than {rival} by {amount} or more."

    @property
    def usual_gain(self) -> str:
        """The 90% interval of the gain, in words."""
        if not self.gain:
            return ""
        ends = (self._gained(x or 0) for x in self.gain.interval(0.9))
        mostly = "At least nine" if self.gain.discrete else "Nine"
        return f"{mostly} times in ten the gain is between {' and '.join(ends)}."

    @property
    def key_figures(self) -> dict[str, str]:
        return {
            f"Expected payoff of {self.best}": self.payoff(self.best),
            "Chance that it is the best action": text.percent(self.actions[self.best].p_best),
            "Worth of removing all doubt": self.money(self.evpi),
        }

    def table(self, most: int | None = None) -> text.Table:
        """The best actions first."""
        actions = ((name, self.actions[name]) for name in self.ranked[:most])
        rows = [
            (name, self.payoff(name), self.money(a.expected_regret), text.percent(a.p_best))
            for name, a in actions
        ]
        return text.Table("Each action", HEADINGS, rows)

    def __str__(self) -> str:
        rest = len(self.actions) - LISTED
        more = f"\n… and {text.count(rest, 'action')} with lower expected payoffs" * (rest > 0)
        return f"{text.paragraph(self.sentence)}\n\n{self.table(LISTED)}{more}"

    def _rounded(self, amount: float, difference: float, error: float) -> str:
        """By the spread of the payoffs, but to five digits at most of the difference it shows."""
        width = self.scale and max(self.scale / 10, abs(difference) / 100)
        return text.number(amount, width, max(error, NEGLIGIBLE * self.scale))

    def _gained(self, amount: float) -> str:
        exact = self.gain and self.gain.discrete
        return text.number(amount) if exact else self.money(amount, MOMENT_TARGET * self.scale)

    @property
    def _awaits_outcomes(self) -> bool:
        """Whether a payoff has a future outcome, which the chances of being best average out."""
        return not names(*self._fitted.problem.payoffs.values()).isdisjoint(self._fitted.future)

    def _usual_winner(self) -> str | None:
        """Another action, if that mostly does better and the best one seldom does."""
        if self.choice != self.best:
            return None
        if self._awaits_outcomes:
            behind = self._lead and (self._lead.quantile(0.95) or 0) < 0
            return self.ranked[1] if behind else None
        usual = max(self.actions, key=lambda name: self.actions[name].p_best)
        seldom = self.actions[self.best].p_best < SELDOM
        return usual if seldom and self.actions[usual].p_best > 0.5 else None

    def _skew(self, action: str) -> float:
        """How far rare outcomes lift an action's expected payoff above its median."""
        payoff = Quantity(action, self._fitted, self._fitted.problem.payoffs[action], named=True)
        return self.actions[action].expected_payoff - (payoff.median or 0)


@dataclass(frozen=True)
class Ranking:
    """The parameters by the worth of learning each alone."""

    decision: Decision
    worths: Mapping[str, float]
    roughest: str = ""
    error: float = 0.0  # of that one

    @property
    def sentence(self) -> str:
        (name, worth), decision = next(iter(self.worths.items())), self.decision
        if worth <= decision.tolerance:
            return "No unknown is worth learning alone: by itself, none would change the choice."
        return (
            f"Resolve `{name}` first: knowing it exactly would be worth {self._money(worth)}, of "
            f"the {decision.money(decision.evpi)} that removing all doubt is worth."
        )

    @property
    def caveat(self) -> str:
        return (
            f"Each is known to {self.error / (self.decision.evpi or 1):.0%} of that; `--drivers` "
            "takes longer, and works them out to 1%."
        ) * (self.error > 1.5 * self.decision.tolerance)

    def table(self, most: int | None) -> text.Table:
        evpi = self.decision.evpi
        rows = [
            (name, self._money(worth), f"{worth / evpi:.0%}" if evpi else "")
            for name, worth in list(self.worths.items())[:most]
        ]
        headings = "parameter", "worth of knowing it", "share of removing all doubt"
        return text.Table("Which doubt matters most", headings, rows)

    def _money(self, worth: float) -> str:
        return self.decision.money(worth, max(self.error, self.decision.tolerance) / 10)


def decide(fitted: Fitted) -> Decision:
    payoffs = fitted.problem.payoffs
    if not payoffs:
        raise ModelError(
            "The model has no actions. Add lines such as `action ship: 1000 * p - 50`."
        )
    found = weigh(fitted)
    if found.shortfall:
        warn(
            "The expected payoffs are accurate, but the error of the regrets and of the chances of "
            f"being best is {found.shortfall:.1f} times its target. Weigh fewer actions."
        )
    if found.averaging:
        warn(
            f"The error of averaging out the future outcomes is {found.averaging:.1f} times its "
            "target. Join fewer of them in one payoff, or give their total a distribution."
        )
    figures = (column.tolist() for column in (found.expected, found.regrets, found.p_best))
    actions = dict(zip(payoffs, map(belief.Action, *figures), strict=True))
    return Decision(ReadOnly(actions), found, fitted)
