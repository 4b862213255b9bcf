"""Weights over candidates, and the arithmetic of deciding. NumPy only: this runs in browsers."""

from gridbayes.belief.arrays import Array
from gridbayes.belief.bayes_table import BayesTable, table
from gridbayes.belief.decision import Action, Decision, decide, value_of_sample
from gridbayes.belief.distribution import Belief, Joint, normalise
from gridbayes.belief.loss import Estimate, Loss, absolute, all_or_nothing, lopsided, squared

__all__ = [
    "Action",
    "Array",
    "BayesTable",
    "Belief",
    "Decision",
    "Estimate",
    "Joint",
    "Loss",
    "absolute",
    "all_or_nothing",
    "decide",
    "lopsided",
    "normalise",
    "squared",
    "table",
    "value_of_sample",
]
