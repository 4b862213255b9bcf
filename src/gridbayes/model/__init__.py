"""A model bound to its data: parameters, plates, observations and the log density.

Start at `problem.bind`, and then `block.Block`, which is all that inference sees. In order:

1. `selection` chooses the rows. `roles` says which names are data (`inline`, `computed_columns`)
   and which are defined (`definitions`, `groups`); `name_checks` refuses slips.
2. `scope` turns expressions into formulas (`indexing`, `comparisons`, `statistics`), and the right
   side of a `~` into a distribution (`distributions`).
3. `problem` gathers the parameters (`priors`, `parameter`) and the terms of the likelihood
   (`observation`, `facts`).
4. `validity` refuses what a family cannot take (`probe`, `label_switching`).
5. `splitting` finds the independent parts, and `block` writes each one's log density.
   `locality` finds the plates that can be integrated out label by label.

`updating` adds rows to a problem, and `stacking` makes one problem of many segments.
"""
