"""The posterior predictive distribution of new rows.

predictive          each figure to its target; start here
predictive_mixture  those figures on one sample
rows                the rows' distributions, given the parameters
"""
