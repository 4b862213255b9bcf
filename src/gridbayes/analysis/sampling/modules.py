"""The independence in a formula's structure.

A module, as in fault-tree analysis, is a part of a formula whose blocks of parameters occur nowhere
else. It is independent of all the rest, so its own distribution can stand in for it. A sum of 30
inputs then becomes 29 sums of two, and a threshold becomes a variable that is 0 or 1.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence, Set

import numpy as np

from gridbayes.formula.operations import OPERATIONS
from gridbayes.formula.properties import piecewise_constant
from gridbayes.formula.tree import Formula, Operation, Value, Variable, apply, names, parts
from gridbayes.model.splitting import connect
from gridbayes.numerics.lattice import MAX_DIMENSIONS

BlockOf = Callable[[str], str]  # for each variable, one that stands for all that it depends on

ASSOCIATIVE = {op: rule.chain for op, rule in OPERATIONS.items() if rule.chain}
INVERSES = {op: rule.inverse for op, rule in OPERATIONS.items() if rule.inverse}


def is_chain(value: Value) -> bool:
    """Whether its operands can be regrouped. A reciprocal is one operand, and no chain."""
    if not isinstance(value, Formula) or value.op not in ASSOCIATIVE:
        return False
    return value.op is not np.divide or bool(names(value.args[0]) or value.args[0] != 1)


def operands(formula: Formula, opens: Callable[[Formula], bool] = bool) -> list[Value]:
    """Of a chain of one associative operation: a − (b + c) has a, −b and −c."""
    found: list[Value] = []
    for i, arg in enumerate(formula.args):
        same = is_chain(arg) and ASSOCIATIVE[arg.op] is ASSOCIATIVE[formula.op]
        inner = operands(arg, opens) if same and opens(arg) else [arg]
        found += map(INVERSES[formula.op], inner) if i and formula.op in INVERSES else inner
    return found


def joined(op: Operation, values: Sequence[Value]) -> Value:
    """The values under an associative operation, as a balanced tree."""
    half = len(values) // 2
    return apply(op, joined(op, values[:half]), joined(op, values[half:])) if half else values[0]


def independent_places(values: Sequence[Value], block_of: BlockOf) -> list[list[int]]:
    """The values' places, in groups that share no block. Each number is a group of its own."""
    blocks = [frozenset(map(block_of, names(value))) for value in values]
    leader, groups = connect(blocks), dict[Hashable, list[int]]()
    for i, mine in enumerate(blocks):
        groups.setdefault(leader[min(mine)] if mine else i, []).append(i)
    return list(groups.values())


def independent_groups(values: Sequence[Value], block_of: BlockOf) -> list[list[Value]]:
    return [[values[i] for i in group] for group in independent_places(values, block_of)]


def interned(values: Sequence[Value]) -> list[Value]:
    """The values, with parts that are written alike made one object."""
    known: dict[Hashable, Value] = {}
    done: dict[int, Value] = {}

    def visit(value: Value) -> Value:
        if not isinstance(value, Formula):
            return value
        if id(value) not in done:
            args = tuple(map(visit, value.args))
            spelling = (id(arg) if isinstance(arg, Formula) else (float(arg),) for arg in args)
            key = value.name if isinstance(value, Variable) else (value.op, *spelling)
            same = all(new is old for new, old in zip(args, value.args, strict=True))
            done[id(value)] = known.setdefault(key, value if same else Formula(value.op, args))
        return done[id(value)]

    return list(map(visit, values))


class Decomposition:
    """Some `formulas`, with a variable in the place of each of their largest `modules`."""

    def __init__(self, formulas: Sequence[Value], block_of: BlockOf, discrete: Set[str]) -> None:
        self.modules: dict[str, Formula] = {}
        self._block_of, self._discrete, self._done = block_of, discrete, dict[Formula, Value]()
        formulas = interned(formulas)
        self._copies = Counter(part for formula in formulas for part in parts(formula))
        self._uses = self._count_uses(formulas)
        self.formulas = [self._rewritten(f, self._copies[f]) for f in formulas]

    def _count_uses(self, values: Sequence[Value]) -> Counter[str]:
        leaves = (part for value in values for part in parts(value) if isinstance(part, Variable))
        return Counter(self._block_of(leaf.name) for leaf in leaves)

    def _owned(self, values: Sequence[Value], copies: int) -> int:
        """The number of the values' blocks, if none of those occurs outside them, or else 0."""
        uses = self._count_uses(values)
        return len(uses) * all(self._uses[block] == copies * n for block, n in uses.items())

    def _rewritten(self, value: Value, copies: int) -> Value:
        """`copies` is how often the part above it occurs, which serves for one that is new."""
        if not isinstance(value, Formula) or isinstance(value, Variable) or len(self._uses) < 2:
            return value
        if value not in self._done:
            copies = self._copies[value] or copies
            blocks = self._owned([value], copies)
            event = blocks and not value.names <= self._discrete and self._is_stepwise(value)
            many = blocks and len(value.names) > MAX_DIMENSIONS  # of one block, which can stream
            if (blocks > 1 or event or many) and blocks < len(self._uses):
                self._done[value] = Variable(name := f"module {len(self.modules)}")
                self.modules[name] = value
            elif is_chain(value) and blocks != 1 and len(self._uses) > 2:
                self._done[value] = self._regrouped(value, copies)
            else:
                self._done[value] = apply(
                    value.op, *(self._rewritten(a, copies) for a in value.args)
                )
        return self._done[value]

    def _is_stepwise(self, value: Value) -> bool:
        return piecewise_constant(value, self._discrete)

    def _regrouped(self, chain: Formula, copies: int) -> Value:
        """The operands that are modules become one or, if they are all that there is, two."""
        op, own, rest = ASSOCIATIVE[chain.op], [], []
        found = operands(chain, lambda link: self._copies[link] in (0, copies))
        for group in independent_groups(found, self._block_of):
            whole = len(self._uses) == self._owned(group, copies)
            if self._owned(group, copies) and not whole:
                own.append(joined(op, group))
            else:
                rest += group
        half = len(own) // 2 if self._owned(own, copies) == len(self._uses) else 0
        merged = [joined(op, some) for some in (own[:half], own[half:]) if some]
        return joined(op, [self._rewritten(value, copies) for value in rest + merged])
