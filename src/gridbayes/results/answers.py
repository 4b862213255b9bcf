"""A fit's summary with the probabilities that were asked for, as plain data."""

from collections.abc import Iterable
from typing import Any

from gridbayes.analysis.quantities.probability import probability
from gridbayes.inference.sample import Undefined
from gridbayes.results.posterior import Posterior
from gridbayes.results.refusals import answering, worded


@answering
def answer(posterior: Posterior, conditions: Iterable[str]) -> dict[str, Any]:
    chances, notes = {}, []
    for condition in conditions:
        why = "It cannot be had to the target accuracy."
        try:
            with worded():
                chances[condition] = probability(posterior.fitted, condition)
        except Undefined as error:
            chances[condition], why = None, str(error)
        if chances[condition] is None:
            notes.append(f"There is no probability for `{condition}`. {why}")
    found = posterior.summary().to_dict()
    return found | {"probabilities": chances, "warnings": found["warnings"] + notes}
