"""Finding the few inputs that a variable depends on.

A greedy tree also asks about inputs that merely go with the true ones in the log. Those mislead
it wherever a better policy goes, so each input has to earn its place.
"""

import math
from typing import NamedTuple

import numpy as np

from spmn_planning.circuit.arrays import NONE
from spmn_planning.templates.tallies import find_members
from spmn_planning.templates.trees import Target, Tree, grow_tree

_MOST_GROUPED = 24
"""With more inputs than this, rows hardly repeat, so further searches would take long."""
_MOST_TRIED_ROWS = 200_000
"""In all the trees that are grown to find out which inputs can go."""
_THIN_ROWS, _THIN_DEPTH = 60, 2
"""More rows than that find their causes unaided."""


class Found(NamedTuple):
    tree: Tree
    tally: tuple[int, ...] = ()
    """If there is one, the tree asks about it as the input after the last."""


def find_tree(target: Target, depth: int, flags: list[int]) -> Found:
    """`flags` are the inputs that a tally may count."""
    inputs = target.inputs
    price = target.scepticism * math.log(len(inputs.sizes))
    usual = {inputs.action, target.own} - {NONE}

    def merit(tree: Tree) -> float:
        return tree.evidence - price * len({*tree.parents} - usual)

    def leanest(target: Target, asked: set[int]) -> Tree:
        """Among so few inputs, weaker splits pay too."""
        kept = sorted(asked | usual)
        few = target.only(kept)
        best = grow_tree(few, depth).renumbered(kept)
        rows = [best.counts[best.variable == each].sum() for each in kept]
        for index in np.argsort(rows, kind="stable")[: _MOST_TRIED_ROWS // (1 + len(few.counts))]:
            others = sorted({*best.parents, *usual} - {kept[index]})
            if kept[index] in best.parents and kept[index] != target.own and others:
                fewer = few.only([*map(kept.index, others)])
                best = max(grow_tree(fewer, depth).renumbered(others), best, key=merit)
        return best

    first = grow_tree(target, depth)
    plain = first
    if first.parents and len(first.parents) <= _MOST_GROUPED:
        plain = max(leanest(target, {*first.parents}), first, key=merit)
    flags = [each for each in flags if each != target.own]
    start = [each for each in plain.parents if each in flags]
    if target.size != 2 or not start or plain.is_certain:
        return Found(plain)

    members = find_members(target, plain, flags, start)
    if len(members) < 2:
        return Found(plain)
    place = len(inputs.sizes)
    tally = inputs.codes[members].sum(axis=0, dtype=np.int16)
    tallied = target._replace(inputs=inputs.joined(tally[None], [len(members) + 1], [False]))
    # A tally stands in for many inputs, so the rest are looked for afresh.
    asked = {*grow_tree(tallied, depth).parents, place}
    best = max((leanest(tallied, each) for each in (asked - {*members}, asked)), key=merit)
    if place in best.parents and merit(best) - price * (len(members) - 1) > merit(plain):
        return Found(best, tuple(members))
    return Found(plain)


def with_thin_leaves_split(target: Target, tree: Tree, parents_of: dict[int, list[int]]) -> Tree:
    """A few rows cannot pick a cause out of all the inputs, but they can out of a few suspects.

    Those are the parents of whatever is raised on the way to their leaf.
    """
    is_mixed = np.count_nonzero(tree.counts, axis=1) > 1
    thin = np.flatnonzero(
        is_mixed & (tree.variable == NONE) & (tree.counts.sum(axis=1) <= _THIN_ROWS)
    )
    if not len(thin) or tree.parents[-1:] >= [len(target.inputs.sizes)]:
        return tree
    leaves = tree.leaves_of(target.inputs.codes)
    for leaf in thin.tolist():
        rows = np.flatnonzero(leaves == leaf)
        own = Target(
            target.inputs.rows(rows), target.classes[rows], target.size, target.counts[rows]
        )
        suspects = {
            each for raised in tree.raised_above(leaf) for each in parents_of.get(raised, ())
        }
        varying = np.flatnonzero(np.ptp(own.inputs.codes, axis=1))
        if kept := sorted(suspects.intersection(varying.tolist()) - {target.inputs.action}):
            branch = grow_tree(own.only(kept), _THIN_DEPTH).renumbered(kept)
            tree = tree.grafted(leaf, branch) if branch.parents else tree
    return tree
