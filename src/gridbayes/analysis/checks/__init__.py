"""Whether the model suits the data, and how much the priors matter.

conflict     priors that the data contradict
priors       priors' own marginals, and bounds that the posterior presses against
screening    which of many like blocks need those two checks
outliers     each row's place in its predictive distribution
residuals    patterns among those places
replication  the data beside replicated data sets
sensitivity  the answer under wider and narrower priors
unpooled     each member's estimate from its own rows
"""
