"""Choosing among actions by expected utility.

utility              expected payoffs, regrets and chances of being best; start here
independent_utility  the last two, where the payoffs are independent
future               a payoff with its future outcomes averaged out, by quadrature
interpolant          a quick stand-in for that quadrature
future_regression    the same average by regression, where the outcomes are too many
separation           payoffs as terms that learn independently, for the worth of information
"""
