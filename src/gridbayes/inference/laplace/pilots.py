"""Adapting φ's copula to pilot samples, by matching moments as in population Monte Carlo.

The stand-in's marginal for φ is biased, the more so the more labels there are.
"""

from dataclasses import replace

import numpy as np

from gridbayes.inference.laplace.proposal import Proposal
from gridbayes.inference.laplace.sample import StagedSample

PILOTS, SIZES = 6, (64, 4096)  # at most; and values of φ in one
FOR_EACH = 16  # the fewest of those for each of φ's coordinates
WORK = 1e6  # row evaluations, up to which a pilot is made larger
SETTLED = 0.4  # sds: a move of the mean that needs no further pilot
VARIANCE_CHANGE = 0.7, 4  # the most in one pilot; narrowing is the riskier
WIDER = 0.6  # over √d, is added to the sds: a lattice gains most from weights that fade outwards


def adapted(proposal: Proposal) -> Proposal:
    d, sample = proposal.shape[0], StagedSample(proposal)
    wanted = np.clip(max(WORK / (sample.cost * sample.draws), FOR_EACH * d * 2), *SIZES)
    size = 2 ** int(np.log2(wanted))
    for pilot in range(PILOTS if d else 0):
        batches = StagedSample(proposal).batches(size, np.arange(size), [1, pilot])
        runs = [(run.scores, run.log_weights) for run in (batch() for batch in batches)]
        scores, logs = map(np.concatenate, zip(*runs, strict=True))
        weights = np.exp(logs - logs.max()).reshape(size, -1).sum(axis=1)
        if not weights.sum() > 0:
            break
        weights = np.minimum(weights, weights.mean() * np.sqrt(size))  # truncated, for stability
        mean = weights @ scores / weights.sum()
        covariance = ((scores - mean).T * weights) @ (scores - mean) / weights.sum()
        sizes, axes = np.linalg.eigh(covariance * (1 + WIDER / np.sqrt(d)) ** 2)
        change = np.linalg.cholesky(axes * sizes.clip(*VARIANCE_CHANGE) @ axes.T)
        _, shift, factor = copula = proposal.copula
        copula = copula._replace(shift=shift + factor @ mean, factor=factor @ change)
        proposal = replace(proposal, copula=copula)
        if abs(mean).max() < SETTLED:
            break
    return proposal
