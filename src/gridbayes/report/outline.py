"""The sections of a report: first what a manager needs, then what an analyst checks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from gridbayes.charts import join, tag
from gridbayes.errors import AccuracyWarning, Error
from gridbayes.report import decision, doubts, equations, estimates, fit, joint, provenance, worth
from gridbayes.report.pieces import aside, cautions, paragraph, prose
from gridbayes.results.briefing import Briefing, reason
from gridbayes.results.posterior import Posterior


@contextmanager
def quiet() -> Iterator[None]:
    """A page says in its own words when a figure cannot be had."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)
        yield


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    body: Callable[[], Markup]
    slow: bool = False  # it asks the engine for more than the fit
    front: bool = False  # it comes before the table of contents

    def html(self) -> Markup:
        with quiet():
            try:
                return self.around(self.body())
            except Error as error:
                return self.around(paragraph(reason(error)))

    def around(self, body: Markup) -> Markup:
        return tag("section", tag("h2", self.title), body, id=self.key)


def _listed(findings: list[str]) -> Markup | None:
    items = [tag("li", prose(finding)) for finding in findings]
    return tag("ul", items, class_="findings") if items else None


class Outline:
    def __init__(self, posterior: Posterior, plan: Any = None, cost: float | None = None) -> None:
        self.posterior, self.briefing = posterior, Briefing(posterior, plan, cost)
        self.about = posterior.description

    @property
    def title(self) -> str:
        return self.about.title

    @property
    def subtitle(self) -> Markup:
        return prose(self.posterior.summary().observed)

    def sections(self) -> list[Section]:
        posterior, briefing, deciding = self.posterior, self.briefing, self.about.has_actions
        answer, priced = "What to do next" if deciding else "The answer", briefing.cost is not None
        learnt = "What the data changed" if self.about.has_data else "What the priors say"
        actions = [Section("decision", "The actions compared", self._actions, front=True)]
        drivers = [Section("drivers", "Which doubt matters most", self._drivers, True, True)]
        return [
            Section("answer", answer, self._answer, slow=priced, front=True),
            Section("trust", "What could change it", self._trust, slow=True, front=True),
            *(drivers if deciding and len(posterior.parameters) > 1 else []),
            *(actions if deciding else []),
            Section("estimates", learnt, self._estimates),
            Section("joint", "The unknowns together", lambda: joint.section(posterior)),
            Section("fit", "The fit over the data", self._fit),
            Section("check", "Does the model explain the data?", self._check, slow=True),
            Section("priors", "Do the priors matter?", self._priors, slow=True),
            Section("worth", "Is more data worth having?", self._worth, slow=True),
            Section("equations", "The model", lambda: equations.section(posterior)),
            Section("reproduce", "To reproduce this", self._reproduce),
        ]

    def refuse_bad_plan(self) -> None:
        with quiet():
            self.briefing.refuse_bad_plan()

    def _answer(self) -> Markup:
        findings = _listed(self.briefing.findings)
        if self.about.has_actions:
            card = decision.card(self.briefing.next_step, self.posterior.decide(), findings)
        else:
            card = tag("div", findings, class_="verdict-card")
        return join(cautions(self.posterior.warnings), card)

    def _trust(self) -> Markup:
        rows = (
            tag(
                "div",
                tag("dt", d.topic),
                tag("dd", prose(d.sentence)),
                class_=d.serious and "serious",
            )
            for d in self.briefing.doubts
        )
        return join(
            tag("dl", rows, class_="facts"),
            aside("No check can tell if the data were gathered fairly, or if things will change."),
        )

    def _drivers(self) -> Markup:
        return decision.drivers(self.posterior.decide())

    def _actions(self) -> Markup:
        return decision.comparison(self.posterior.decide())

    def _estimates(self) -> Markup:
        if not (groups := self.posterior.groups):
            raise Error("The model has no unknowns, so nothing was estimated.")
        return join(
            paragraph(
                "The taller a curve, the more probable the value beneath it. A shaded part or a "
                "thick line holds 90% of the probability."
            ),
            estimates.pictures(groups, self.about.has_data, learnt=self.about.has_data),
            estimates.table(groups),
            _listed(self.briefing.further_findings),
        )

    def _fit(self) -> Markup:
        self.briefing.need_rows("to draw")
        return fit.section(self.posterior)

    def _check(self) -> Markup:
        unchecked = self.briefing.unchecked
        return join(doubts.check(self.briefing.check), aside(unchecked) if unchecked else None)

    def _priors(self) -> Markup:
        return doubts.sensitivity(self.briefing.sensitivity)

    def _worth(self) -> Markup:
        return worth.section(self.briefing.appraisal)

    def _reproduce(self) -> Markup:
        return provenance.section(self.posterior, self.briefing.plan, self.briefing.cost)
