"""Splitting a problem into blocks: sets of parameters that share no term with the others."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.tree import Members, Value, names, parts
from gridbayes.model.block import Block
from gridbayes.model.groups import distinct_rows, rows_by_code
from gridbayes.model.parameter import Parameter
from gridbayes.model.problem import Observation, Problem


def split(problem: Problem) -> list[Block]:
    """Blocks of whole nodes. `independent_parts` can then take a plate apart."""
    owner = {member: node.name for node in problem.nodes for member in node.members}

    def nodes(of: Distribution) -> frozenset[str]:
        return frozenset(map(owner.__getitem__, of.names))

    links = [nodes(node.prior) | {node.name} for node in problem.nodes]
    seen = [term for term in problem.factors if term.distribution.names]
    leader = connect(links + [nodes(o.distribution) for o in seen])
    return _gathered(
        ((leader[node.name], node) for node in problem.nodes),
        ((leader[min(nodes(o.distribution))], o) for o in seen),
    )


def independent_parts(block: Block) -> list[Block]:
    """The block, in smaller ones if the members of its plates fall into sets that share nothing."""
    values = (value for rows in block.observations for value in rows.distribution.values)
    picks = (isinstance(part, Members) for value in values for part in parts(value))
    if not (any(node.plate for node in block.nodes) or any(picks)):  # members may stand as nodes
        return [block]
    factors = [(node.variable, *node.prior.values) for node in block.nodes]
    factors += [observation.distribution.values for observation in block.observations]
    leader = connect(link for factor in factors for link in _links(factor))
    if len(set(leader.values())) == 1:
        return [block]
    nodes = (
        (name, node.take(rows))
        for node in block.nodes
        for name, rows in _by_leader([node.variable], 1, leader)
    )
    observations = (
        (name, seen.take(rows))
        for seen in block.observations
        for name, rows in _by_leader(seen.distribution.values, len(seen.x), leader)
    )
    return _gathered(nodes, observations)


def _by_leader(
    values: Sequence[Value], rows: int, leader: Mapping[str, str]
) -> list[tuple[str, Array]]:
    """The rows of each part. All that meets on a row has one leader, so any of it will tell."""
    leaf = next(part for value in values for part in parts(value) if not part.args)
    if not isinstance(leaf, Members):
        return [(leader[min(leaf.names)], np.arange(rows))]
    used, codes = np.unique(leaf.codes, return_inverse=True)
    numbers: dict[str, int] = {}
    own = [numbers.setdefault(leader[leaf.plate.members[i]], len(numbers)) for i in used.tolist()]
    return list(zip(numbers, rows_by_code(np.array(own)[codes]), strict=True))


def _links(values: tuple[Value, ...]) -> Iterable[frozenset[str]]:
    """The sets of parameters that meet on a row."""
    leaves = [part for value in values for part in parts(value) if not part.args]
    picks = [leaf for leaf in leaves if isinstance(leaf, Members)]
    if len(picks) < len(leaves):  # a single parameter is on every row
        return [names(*values)]
    first = distinct_rows([pick.codes for pick in picks])[0]
    members = (np.array(pick.plate.members, object)[pick.codes[first]] for pick in picks)
    return map(frozenset, zip(*members, strict=True))


def _gathered(
    nodes: Iterable[tuple[str, Parameter]], observations: Iterable[tuple[str, Observation]]
) -> list[Block]:
    blocks: dict[str, tuple[list[Parameter], list[Observation]]] = {}
    for leader, node in nodes:
        blocks.setdefault(leader, ([], []))[0].append(node)
    for leader, observation in observations:
        blocks[leader][1].append(observation)
    return [Block(tuple(own), tuple(seen)) for own, seen in blocks.values()]


def connect(links: Iterable[frozenset[str]]) -> dict[str, str]:
    """For each name, one that stands for all those linked to it, however indirectly."""
    groups: dict[str, list[str]] = {}
    for link in links:
        found = {id(g): g for g in (groups.setdefault(name, [name]) for name in sorted(link))}
        by_size = sorted(found.values(), key=len)
        for group in by_size[:-1]:
            by_size[-1] += group
            groups |= dict.fromkeys(group, by_size[-1])
    return {name: group[0] for name, group in groups.items()}
