"""Questions put to a posterior, answered in numbers only.

Each package rests only on those below it, and its `__init__` says where to start.

checks      whether the model suits the data, and how much the priors matter
evsi        the worth of more data
evppi       the worth of learning some quantities exactly
decision    expected payoffs, regrets and chances of being best
prediction  the predictive distribution of new rows
quantities  a formula's moments, quantiles, mode and intervals; probabilities
sampling    ever larger samples of what some formulas depend on, with their rare events

Beside them are seeded `draws`, the bounded `simulation` of checks and pictures, the `sequential`
posteriors of a discrete model, and each reason for a `refusal`.
"""
