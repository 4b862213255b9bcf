"""Ever larger samples of what some formulas depend on. Most other questions rest on these.

propagation  the samples themselves; start here
modules      the independent parts of a formula, which are sampled apart
chains       a sum or a maximum over a hierarchy's members, which their block can reduce
strata       when the tails need points of their own, and how those join the plain sample
rare_events  those points, aimed by the cross-entropy method
"""
