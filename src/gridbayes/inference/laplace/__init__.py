"""Importance sampling from a Laplace approximation, for tens to thousands of parameters.

The scales φ of the priors and of the outcome are few; the latent coefficients x are many, and
nearly Gaussian given φ. So φ is drawn from its approximate marginal, and x from a Gaussian given φ.
As in INLA, that is a Laplace approximation. Here it is only the proposal: weights remove its bias.

model           which parameters are φ and which x, and the log density in those terms
predictors      a formula as a function of a few linear predictors on each row, and its gradient
columns         running such a formula, in single precision where that is enough
sites           a Gaussian stand-in for each row's likelihood
tilt            the same for priors that are not Normal
marginal_maps   monotone maps that give each coordinate its skew and its tails
skews           such maps for the long tails of the coefficients
cornish_fisher  a slight skewness for every coefficient
copula          the proposal for φ
proposal        draws and their weights
trials          settings that a few draws decide
pilots          adapting the copula to pilot samples
tuning          all of that in order
sample          the draws, in stages that double
stein           summaries of linear predictors, from the gradient
histograms      summaries of anything else, with those as control variates
readers         both, for one formula
approximation   the posterior, once those are within the target
"""
