"""Nested integration: integrate out what can be, and sample the few parameters that remain, θ.

solve           all the steps in order, within a budget
search          the modes of θ
emulation       a surrogate for its likelihood
checks          the error of a rule
approximation   the outer and the inner parts together

The inner integral, given θ:

integral        what it must offer
linear          the exact one, over Gaussian-linear coefficients
effects         adaptive quadrature over one grouping's effects, for all its labels at once
effect_draws    joint draws from that, and `effect_marginals` within one label
quadrature      the labels' integrals, from their `integrand`, `rules`, `placement` and `sites`
limits          bounds that the data put on a label's effect
vetting         integrands that no rule would get right

The inner parameters' figures:

rows            refined until they are within their targets
conditionals    their distributions given θ, with any `atoms`
mixture         those mixed over θ, with `controls` as control variates
subsample       a few values of θ that stand for the `outer` sample

Other questions:

joint           samples of θ with some inner parameters
scores          evenly spread draws, turned to where a formula changes most
streaming       many more of them, where no such directions stand out
product_form    maxima and sums over labels, which are independent given θ
predictor_draws what those need, where each label's quantity is a sum of its effects
tails           rare events
"""
