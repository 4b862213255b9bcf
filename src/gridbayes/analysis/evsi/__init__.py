"""The expected value of sample information (EVSI): the worth of planned rows.

It is the expected gain from choosing after the rows rather than now. The posterior after each
possible data set comes from reweighting a sample of the present one.

usual_plan       a plan for someone who gave none
plans            planned rows, reduced to as few draws as tell the same
group            parameters that learn together, and their sample
outcomes         a draw's possible outcomes, and their chances at each point of the sample
statistics       approximately sufficient statistics, for any family
simulation       evenly spread data sets, for when there are too many to list
posterior_means  one group's posterior means after each data set
preposterior     the groups together, with an error, ever more exactly
appraisal        that to the target accuracy, and the best size of a plan
"""
