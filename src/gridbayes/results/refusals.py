"""The words for each refusal of `analysis`, and the kind of error that it is to a user."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.errors import DataError, Error, FitError, ModelError
from gridbayes.inference.sample import Undefined
from gridbayes.language.syntax import Place, listing
from gridbayes.numerics.runtime import Function, quietly

MAX_DRAWN = 10**8  # numbers in one sample
CAP, ROUND = "Cap it with `min` and `max`", "values, so that more rows are alike."
NO_MEAN = "The payoff of `{action}` has no finite expectation."
ONE_BY_ONE = "or read the history's entries one by one."
SENTENCES = {
    Reason.INFINITE_PAYOFF: f"{NO_MEAN} Its tails are too heavy, or it divides by something that "
    f"can be 0. {CAP}.",
    Reason.UNDEFINED_PAYOFF: NO_MEAN + " {why}",
    Reason.ROUGH_PAYOFF: "The expected payoff of `{action}` cannot be had to the target accuracy. "
    f"It may not be finite, or may rest on a very rare event in a large model. {CAP}, or use "
    "priors with lighter tails.",
    Reason.ROUGH_TERM: "A part of a payoff has no mean that can be had to the target accuracy. "
    f"{CAP}.",
    Reason.ROUGH_REGRETS: "The actions' regrets and chances of being best cannot be had to the "
    "target accuracy. Cap the payoffs with `min` and `max`, or weigh fewer actions.",
    Reason.RARE_OUTCOMES: "A payoff rests on a very rare event among more future outcomes than can "
    "be summed exactly. Drop `future` from some, or give their total a distribution of its own.",
    Reason.TOO_MANY_TO_RANK: "There are too many parameters and actions to rank them all. Ask for "
    "the ones that you could learn, with `value_of_knowing`.",
    Reason.TOO_MANY_TO_KNOW: "Unless they settle the payoffs, at most {most} quantities can be "
    "valued together. Name fewer, or a derived quantity that combines them.",
    Reason.TOO_MANY_ROWS: "The plan passes the limit of {most:,} distinct rows. Round its " + ROUND,
    Reason.ROWS_TOO_VARIED: "The planned rows differ in too many ways to be valued within the "
    f"budget. Round their {ROUND}",
    Reason.DATA_TOO_VARIED: "These data are too varied to guess what more would be like. Give a "
    "plan.",
    Reason.NO_OUTCOME: "The model has no outcome: no line says how data arise. Write it as text, "
    "with a line such as `y ~ Normal(mu, sigma)`.",
    Reason.LACKING_COLUMNS: "The new rows lack {lacking}, which `{outcome}` depends on. Give rows "
    "with {needed}.",
    Reason.NO_CONDITION: "A probability needs a condition, such as `a > b`.",
    Reason.IMPOSSIBLE_GIVEN: "`{given}` has probability 0, so nothing can be given it.",
    Reason.FALLING_LOSS: "This loss keeps falling as the guess moves away, so no guess is best.",
    Reason.UNDEFINED_LOSS: "The loss is undefined or infinite for every guess. Make it a finite "
    "number.",
    Reason.NO_CANDIDATES: "Only parameters with a fixed set of candidates have a probability for "
    f"each. Add `grid(n)` to the priors, {ONE_BY_ONE}",
    Reason.TOO_MANY_STEPS: "Rows times cells pass the limit of {most:,}. Use a smaller grid, "
    + ONE_BY_ONE,
}
KINDS = {
    Reason.TOO_MANY_ROWS: DataError,
    Reason.LACKING_COLUMNS: DataError,
    Reason.NO_OUTCOME: ModelError,
    Reason.IMPOSSIBLE_GIVEN: Undefined,
}


@contextmanager
def worded() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        facts = {k: listing(x) if isinstance(x, list) else x for k, x in refusal.facts.items()}
        sentence, place = SENTENCES[refusal.reason].format(**facts), facts.get("place")
        error = place.error if isinstance(place, Place) else KINDS.get(refusal.reason, FitError)
        raise error(sentence) from None


def answering(function: Function) -> Function:
    """For every call into `analysis`: it computes quietly, and its refusals get their words."""
    return quietly(worded()(function))


def check_request(n: int, seed: int, columns: int) -> None:
    if not (isinstance(n, Integral) and isinstance(seed, Integral) and n >= 1 and seed >= 0):
        raise Error("Give a whole number of draws, 1 or more, and a whole seed, 0 or more.")
    if n * columns > MAX_DRAWN:
        raise Error(f"That many draws pass the limit of {MAX_DRAWN:,} numbers. Ask for fewer.")
