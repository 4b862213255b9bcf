"""Adaptive multiple importance sampling on randomised quasi-Monte Carlo lattices.

The method for a block of up to six continuous parameters; docs/importance-sampling.md explains it.
Start at `solve.solve_block`. An everyday fit needs only the module that opens each step, and the
first one or two in brackets. The rest serve awkward posteriors.

1. `exploration` finds the modes (`modes`, `guesses`; `mirrors`, `regions`), and follows the tails
   (`profiles`) to see what exists (`tails`).
2. `sampling` weights lattice points from a mixture around those (`proposal`; `skew`).
3. `approximation` reads each parameter's figures and their errors (`bell`).
4. While an error is too large, `adaptive` adds points (`allocation`), refits the mixture
   (`mixture_fit`), undoes funnels (`autoregressive`) or straightens a ridge (`ridge`).

`rejection` gives independent draws afterwards, and `refusals` words a failure.
"""
