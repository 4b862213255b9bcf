"""Why a question has no answer. `results/refusals.py` has the words for each reason."""

from enum import Enum, auto

from gridbayes.errors import FitError


class Reason(Enum):
    INFINITE_PAYOFF = auto()
    UNDEFINED_PAYOFF = auto()
    ROUGH_PAYOFF = auto()
    ROUGH_TERM = auto()
    ROUGH_REGRETS = auto()
    RARE_OUTCOMES = auto()
    TOO_MANY_TO_RANK = auto()
    TOO_MANY_TO_KNOW = auto()
    TOO_MANY_ROWS = auto()
    ROWS_TOO_VARIED = auto()
    DATA_TOO_VARIED = auto()
    NO_OUTCOME = auto()
    LACKING_COLUMNS = auto()
    NO_CONDITION = auto()
    IMPOSSIBLE_GIVEN = auto()
    FALLING_LOSS = auto()
    UNDEFINED_LOSS = auto()
    NO_CANDIDATES = auto()
    TOO_MANY_STEPS = auto()


class Refusal(FitError):
    """`facts` are what its sentence needs. A `place` among them is where the model is at fault."""

    def __init__(self, reason: Reason, **facts: object) -> None:
        super().__init__(reason.name)
        self.reason, self.facts = reason, facts
