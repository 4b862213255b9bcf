"""The decision and its risk."""

import numpy as np
from markupsafe import Markup

from gridbayes.charts import Area, Axis, Bars, Line, Mark, Rule, chart, join, panels, tag
from gridbayes.report.pieces import aside, centres, facts, paragraph, shares, tabled
from gridbayes.results.briefing import Step
from gridbayes.results.decisions import Decision

RANKED = 8  # unknowns in the ranking
COMPARED = 6  # actions in the chart of chances


def card(step: Step, decision: Decision, findings: Markup | None = None) -> Markup:
    return tag(
        "div",
        tag("p", f"{step.verb} ", tag("strong", step.what), class_="choice"),
        paragraph(step.why),
        findings,
        facts(decision.key_figures, "headline"),
        class_="verdict-card",
    )


def drivers(decision: Decision) -> Markup:
    """The ranking of the uncertainties, by what learning each would be worth."""
    if not decision.evpi:
        return paragraph("Nothing that could be learnt would change the choice.")
    ranking = decision.ranking
    names, amounts, _ = zip(*ranking.table(RANKED).rows, strict=True)
    bars = {"decision": [ranking.worths[name] / decision.evpi for name in names]}
    return join(
        paragraph(ranking.sentence),
        shares("The worth of knowing each unknown alone", names, bars, amounts),
        aside(
            "A full bar is the worth of removing all doubt. The parts need not add up to it. "
            f"{ranking.caveat}".rstrip()
        ),
    )


def comparison(decision: Decision) -> Markup:
    likeliest = sorted(decision.ranked, key=lambda name: -decision.actions[name].p_best)[:COMPARED]
    chances = [decision.actions[name].p_best for name in likeliest]
    return join(
        panels(
            _gain(decision), shares("Chance of being the best", likeliest, {"decision": chances})
        ),
        tabled(decision.table()),
        aside(
            "An expected payoff is an average over everything that may be true, weighted by how "
            "probable it is. Regret is what an action gives up against the one that turns out best."
        ),
    )


def _gain(decision: Decision) -> Markup | None:
    if not (gain := decision.gain):
        return None
    best, rival = decision.ranked[:2]
    edges, p = gain.histogram(80)
    x, marks = centres(edges), list[Mark | None]()
    for side, tone, winner in (x >= 0, "decision", best), (x < 0, "muted", rival):
        label = f"{winner} does better"
        if side.any() and gain.discrete:
            marks.append(
                Bars(x, p * side, np.ptp(x) / max(1.2 * len(x), 30), tone=tone, label=label)
            )
        elif side.any():
            at = np.union1d(x[side], np.clip(0, x[0], x[-1]))
            height = np.interp(at, x, p)
            marks += [Area(at, height, tone=tone, label=label), Line(at, height, tone=tone)]
    marks.append(Rule(x=0, dash="dotted") if x[0] < 0 < x[-1] else None)
    told = decision.usual_gain
    axes = Axis("gain in payoff", ticks=4), Axis(low=0, ticks=0)
    return chart(f"What {best} gains over {rival}", told, marks, *axes, note=told)
