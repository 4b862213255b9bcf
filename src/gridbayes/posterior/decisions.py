"""The best action of a fitted model."""

from dataclasses import astuple, dataclass
from types import MappingProxyType

import numpy as np

from gridbayes import belief
from gridbayes.engine.cells import MOMENT_TARGET, PROBABILITY_TARGET, Cells, Undefined, disagreement
from gridbayes.engine.fitted import Fitted, settle
from gridbayes.errors import FitError, ModelError
from gridbayes.posterior import text
from gridbayes.posterior.result import Result


@dataclass(frozen=True, repr=False)
class Decision(Result, belief.Decision):
    scale: float  # how much the payoffs vary, which sets the digits that are worth showing

    def money(self, amount: float) -> str:
        return text.number(amount, self.scale / 10)

    @property
    def sentence(self) -> str:
        """The decision and its risk, in plain words."""
        ranked = sorted(self.actions.items(), key=lambda item: -item[1].expected_payoff)
        (name, best), others = ranked[0], ranked[1:]
        lead = f"Choose {name}: its expected payoff is {self.money(best.expected_payoff)}"
        if not others:
            return f"{lead}, and it is the only action."
        rival, second = others[0]
        risk = (
            f"The chance that another action would do better is {text.percent(1 - best.p_best)}, "
            f"and settling all doubt first would be worth at most {self.money(self.evpi)}."
        )
        if abs(best.expected_payoff - second.expected_payoff) <= MOMENT_TARGET * self.scale:
            return f"Choose {name} or {rival}: each has an expected payoff of {self.money(best.expected_payoff)}. {risk}"
        return f"{lead}, against {self.money(second.expected_payoff)} for {rival}. {risk}"

    def rows(self) -> list[tuple[str, str, str, str]]:
        return [
            (
                name,
                self.money(a.expected_payoff),
                self.money(a.expected_regret),
                text.percent(a.p_best),
            )
            for name, a in self.actions.items()
        ]

    def __str__(self) -> str:
        headings = "action", "expected payoff", "expected regret", "chance it is best"
        return f"{text.paragraph(self.sentence)}\n\n{text.table(headings, self.rows())}"


def decide(fitted: Fitted) -> Decision:
    payoffs = fitted.problem.payoffs
    if not payoffs:
        raise ModelError(
            "The model has no actions. Add lines such as `action ship: 1000 * p - 50`."
        )
    _refuse_infinite(fitted)
    decision = settle(fitted.ladder(*payoffs.values()), lambda cells: _weigh(fitted, cells))
    if decision is None:
        raise FitError(
            "The expected payoffs cannot be had to the target accuracy, so one of them may not be "
            "finite. Cap the payoffs with `min` and `max`, or use priors with lighter tails."
        )
    return decision


def _refuse_infinite(fitted: Fitted) -> None:
    for name, payoff in fitted.problem.payoffs.items():
        if not fitted.highest_moment(payoff):
            raise fitted.problem.roles.actions[name].statement.body.place.error(
                f"The payoff of `{name}` has no finite expectation: its tails are too heavy, or it "
                "divides by something that can be 0. Cap it with `min` and `max`."
            )


def _weigh(fitted: Fitted, cells: Cells) -> tuple[Decision, float]:
    payoffs = fitted.problem.payoffs
    try:
        p, *values = cells.flat(*payoffs.values())
    except Undefined as error:
        raise Undefined(f"A payoff has no finite expectation. {error}") from None
    copies = [
        belief.decide(dict(zip(payoffs, (v[i] for v in values), strict=True)), p[i])
        for i in range(len(p))
    ]
    table = np.array([[astuple(action) for action in copy.actions.values()] for copy in copies])
    figures, errors = table.mean(axis=0), disagreement(table)
    scales = np.array([_scale(p, v - mean) for v, mean in zip(values, figures[:, 0], strict=True)])
    scales *= scales > 1e-12 * abs(figures[:, 0])
    units = np.maximum(scales, scales[figures[:, 0].argmax()] or scales.max())
    luck = 0 if cells.exact or cells.values.keys() <= fitted.discrete else p.max() / 4
    excess = max(
        np.max(errors[:, :2].max(axis=1) / units, initial=0, where=units > 0) / MOMENT_TARGET,
        (errors[:, 2].max() + luck) / PROBABILITY_TARGET,
    )
    figures[:, 0] = [
        mean if scale else v.flat[p.argmax()]
        for v, mean, scale in zip(values, figures[:, 0], scales, strict=True)
    ]
    actions = {
        name: belief.Action(*row) for name, row in zip(payoffs, figures.tolist(), strict=True)
    }
    return Decision(MappingProxyType(actions), float(units.min())), float(excess)


def _scale(p: belief.Array, deviation: belief.Array) -> float:
    """The sd, capped so that one that runs away cannot excuse an error."""
    size = p * abs(deviation)
    return float(
        min(np.sqrt(np.einsum("ij,ij->", size, abs(deviation)) / len(p)), 4 * size.sum() / len(p))
    )
