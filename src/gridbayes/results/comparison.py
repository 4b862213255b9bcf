"""Which of several models the data favour."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridbayes.belief import normalise, table
from gridbayes.belief.arrays import ReadOnly
from gridbayes.errors import Error, FitError
from gridbayes.families.labelled import numbers_of
from gridbayes.formula.tree import names
from gridbayes.language.syntax import listing
from gridbayes.model.groups import distinct_rows
from gridbayes.results import text
from gridbayes.results.posterior import Posterior
from gridbayes.results.refusals import answering
from gridbayes.results.result import Result

LARGEST_LOG = 700  # of a number that floating point holds


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    log_evidence: Mapping[str, float]
    probabilities: Mapping[str, float]  # of each model, given that one of them is true

    @property
    def best(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @answering
    def bayes_factor(self, model: str, against: str) -> float:
        """How many times better the one model predicted the data than the other."""
        if not {model, against} <= self.log_evidence.keys():
            raise Error(f"Name two of the models that were compared: {listing(self.log_evidence)}.")
        return float(np.exp(self.log_evidence[model] - self.log_evidence[against]))

    @property
    def table(self) -> text.Table:
        rows = [
            (
                name,
                f"{evidence:.3f}",
                _ratio(evidence - self.log_evidence[self.best]),
                text.percent(np.clip(self.probabilities[name], 1e-15, 1 - 1e-15)),  # never sure
            )
            for name, evidence in self.log_evidence.items()
        ]
        headings = "model", "log evidence", f"Bayes factor against {self.best}", "probability"
        return text.Table("The models compared", headings, rows)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as `gridbayes compare --json` prints it."""
        figures = {
            "log_evidence": dict(self.log_evidence),
            "probabilities": dict(self.probabilities),
        }
        return {"best": self.best, **figures}

    def __str__(self) -> str:
        return str(self.table)


def _ratio(log_ratio: float) -> str:
    """To three digits or, past floating point, as a power of ten."""
    if abs(log_ratio) < LARGEST_LOG:
        return f"{np.exp(log_ratio):.3g}"
    return f"10^{log_ratio / np.log(10):.1f}"


@answering
def compare(
    models: Mapping[str, Posterior] | Iterable[Posterior], prior: Mapping[str, float] | None = None
) -> Comparison:
    """Bayes factors and posterior model probabilities. Models are equally probable by default."""
    if not isinstance(models, Mapping):
        fits = models if isinstance(models, Iterable) else ()
        models = {f"model {i}": fit for i, fit in enumerate(fits, 1)}
    named = dict(models)
    if len(named) < 2 or not all(isinstance(model, Posterior) for model in named.values()):
        raise Error('Give two or more fits to compare, as in `gb.compare({"a": a, "b": b})`.')
    evidence, first = {}, next(iter(named))
    for name, model in named.items():
        if not all(node.prior.proper for node in model.fitted.problem.nodes):
            raise FitError(
                f"`{name}` has an improper prior, so its evidence is arbitrary. "
                "Replace Flat and HalfFlat with proper priors."
            )
        if model.log_evidence is None:
            raise FitError(
                f"The evidence of `{name}` cannot be had to the target accuracy. Its warnings "
                "give a rough figure. Or compare the models' predictions, with ArviZ's `loo`."
            )
        if not (model.fitted.problem.observations or model.fitted.problem.facts):
            raise FitError(
                f"`{name}` has no data to judge it by. Fit every model to the same data."
            )
        if _observed(model) != _observed(named[first]):
            raise FitError(
                f"`{name}` and `{first}` were fitted to different data, or one takes as counts "
                "what the other takes as measurements. Fit both to the same values of one outcome."
                + " `lag` leaves rows out, so give both the same longest lag."
                * any(m.fitted.problem.without_lags for m in named.values())
            )
        evidence[name] = model.log_evidence
    alike = dict.fromkeys(named, 1.0)
    weights = table(alike if prior is None else prior, alike).posterior
    p, _ = normalise(np.array([evidence[name] + np.log(float(weights[name])) for name in named]))
    return Comparison(ReadOnly(evidence), ReadOnly(dict(zip(named, p.tolist(), strict=True))))


def _observed(model: Posterior) -> Counter[tuple[Any, ...]]:
    """What the evidence is the probability of: how often each value was seen, and in what way."""
    problem = model.fitted.problem
    stated = (fact.statement for fact in problem.facts if fact.statement.place.line)
    seen = Counter[tuple[Any, ...]]({("".join(str(line.body.place).split()),) for line in stated})
    for rows in problem.observations:
        family, labels = rows.distribution.family, rows.distribution.family.labels or {}
        mass = family.has_mass(rows.x)
        kind = rows.censored, not rows.censored and (bool(names(mass)) or bool(np.any(mass)))
        upper = np.zeros(len(rows.x)) if rows.upper is None else rows.upper
        first, codes = distinct_rows([rows.x, upper])
        counts = np.bincount(codes, rows.weights).tolist()
        for x, end, count in zip(
            rows.x[first].tolist(), upper[first].tolist(), counts, strict=True
        ):
            label = labels.get(x, x) if not (labels and numbers_of(labels)) else float(labels[x])
            seen[*kind, label.casefold() if isinstance(label, str) else label, end] += int(count)
    return +seen
