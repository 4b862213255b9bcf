"""The expected value of partial perfect information (EVPPI): the worth of learning some quantities.

partial     that worth to its target; start here
regression  the payoffs' expectations given the quantities
blanket     less noise, where the quantity is one member of a large group
"""
