"""The posterior of a formula, and the probability of a condition.

estimand         every figure of one formula, each to its target; start here
expectation      its mean and sd
existence        whether those are infinite
pushforward      its distribution on one sample, which gives its quantiles
peaks            its mode and highest-density intervals, from `density_shape` and `plateau`
point_estimates  the best guess under a loss
probability      the chance of a condition, and `conditional` given another
joint            correlations and histograms of pairs
"""
