"""Growing one template under given limits."""

from dataclasses import dataclass, replace

import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.questions import Question
from spmn_planning.learning.limits import UNLIMITED, Deadline
from spmn_planning.templates.changes import find_changes
from spmn_planning.templates.counting import counted_reward, suits_counting
from spmn_planning.templates.earnings import beyond_the_data, fit_reward, once_only
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.inputs import Inputs
from spmn_planning.templates.logged import logged_tree
from spmn_planning.templates.memory import Register
from spmn_planning.templates.parents import find_tree, with_thin_leaves_split
from spmn_planning.templates.rewards import Terms
from spmn_planning.templates.scales import is_grid
from spmn_planning.templates.template import Block, Scope, Template
from spmn_planning.templates.trees import Target, Tree, count_tree, grow_tree
from spmn_planning.templates.writing import write_template

_RARE_CHANGES, _CREDULOUS = 20, 0.3
"""With that share of its cost, a single step pays for a split."""


@dataclass(frozen=True)
class TemplateLimits:
    max_depth: int = UNLIMITED
    """d_max: the questions on any path of a tree."""
    max_reward_terms: int = 600
    searches: bool = True
    """Whether to look for tallies, memory, and variables that change together."""
    keeps_to_habits: bool = True
    """Whether to rule out the actions that the log takes only rarely, where it prefers others."""


def grow_template(
    episodes: Episodes,
    joint: list[tuple[int, ...]],
    limits: TemplateLimits,
    deadline: Deadline,
    bonus: Terms | None = None,
) -> Template:
    """`joint` lists the sets of observations whose next values are to be drawn together.

    A step from beyond the data's range earns the least that any could, unless a `bonus` is given.
    """
    return _Grower(episodes, limits, deadline).run(joint, bonus)


def _credulous(target: Target) -> Target:
    """While exploring, a guess at the cause of a rare change is worth making, to be tested."""
    if target.own == NONE:
        return target
    changes = target.counts @ (target.classes != target.inputs.codes[target.own])
    return target._replace(scepticism=_CREDULOUS) if changes <= _RARE_CHANGES else target


class _Grower:
    def __init__(self, episodes: Episodes, limits: TemplateLimits, deadline: Deadline) -> None:
        self._episodes = episodes
        self._steps = steps = episodes.steps
        self._limits = limits
        self._deadline = deadline
        self._scope = scope = Scope(
            episodes.observations, episodes.action, episodes.registers, (), (), episodes.parts
        )
        codes = scope.inputs(steps.states, steps.actions)
        sizes = [len(each.labels) for each in scope.given]
        inputs = Inputs.of(codes, sizes, [*map(is_grid, scope.given)], len(scope.state))
        followed = steps.is_followed
        self._changes = find_changes(
            episodes, inputs.rows(followed), codes[:, followed], limits.max_depth
        )
        is_quantity = self._changes and steps.goes_on.all() and not episodes.is_labelled
        self._is_counted = limits.searches and not is_quantity and suits_counting(episodes)
        if self._is_counted:
            self._changes = []
        for trend, _, _ in self._changes:
            is_fine = is_grid(scope.state[trend.member])
            inputs = inputs.joined(trend.at(codes)[None], [trend.size], [is_fine])
        self._inputs = inputs
        self._flags = [index for index, size in enumerate(sizes[: inputs.action]) if size == 2]
        self._tallies: list[tuple[int, ...]] = []

    def run(self, joint: list[tuple[int, ...]], bonus: Terms | None) -> Template:
        steps = self._steps
        inputs = self._inputs
        followed = inputs.rows(steps.is_followed)
        counts = steps.counts[steps.is_followed].astype(np.int32)
        observed = len(self._episodes.observations)
        if self._is_counted:
            joint = [(*range(observed),)]
        together = {each for members in joint for each in members}
        alone = ((each,) for each in range(observed) if each not in together)
        blocks = []
        targets = []
        for members in sorted([*joint, *alone]):
            block, classes = self._block(members)
            own = members[0] if block.trend == NONE else NONE
            blocks.append(block)
            target = Target(followed, classes, len(block.values), counts, own)
            targets.append(_credulous(target) if bonus else target)
        trees = [*map(self._tree, targets)]
        if self._limits.searches and not self._is_counted:
            parents = {t.own: tree.parents for t, tree in zip(targets, trees, strict=True)}
            trees = [
                with_thin_leaves_split(*each, parents) for each in zip(targets, trees, strict=True)
            ]
        for place, register in enumerate(self._episodes.registers, observed):
            blocks.append(Block((place,), np.arange(inputs.sizes[place])[:, None]))
            trees.append(self._register_tree(place, register))
        going_on = self._tree(Target(inputs, steps.goes_on.view(np.int8), 2, steps.counts))
        depth = None if self._is_counted else self._limits.max_depth
        logged = logged_tree(self._episodes, inputs, depth, self._limits.keeps_to_habits)
        trees += [going_on, logged]
        conditions, amounts = self._reward(targets, trees, going_on)
        conditions = [frozenset(map(inputs.in_own_codes, each)) for each in conditions]
        further = bonus or beyond_the_data(self._scope.observations, steps)
        terms = Terms(conditions + further.conditions, np.append(amounts, further.amounts))
        scope = replace(
            self._scope,
            tallies=tuple(self._tallies),
            blocks=tuple(blocks),
            trends=tuple(each.trend for each in self._changes),
        )
        return write_template(scope, [*map(self._in_own_codes, trees)], terms)

    def _block(self, members: tuple[int, ...]) -> tuple[Block, Ints]:
        """With the class of each step that is followed."""
        following = self._steps.next_states[list(members)].compress(self._steps.is_followed, axis=1)
        if len(members) > 1 and self._is_counted:
            values = np.eye(len(members) + 1, len(members), -1, dtype=int)
            return Block(members, values), np.arange(1, len(values)) @ following
        if len(members) > 1:
            values, classes = np.unique(following.T, axis=0, return_inverse=True)
            return Block(members, values), classes
        for index, (trend, offsets, classes) in enumerate(self._changes):
            if trend.member == members[0]:
                return Block(members, offsets[:, None], index), classes
        size = len(self._scope.state[members[0]].labels)
        return Block(members, np.arange(size)[:, None]), following[0]

    def _tree(self, target: Target) -> Tree:
        self._deadline.check()
        if self._is_counted:
            return count_tree(target)
        flags = self._flags if self._limits.searches else []
        tree, tally = find_tree(target, self._limits.max_depth, flags)
        if not tally:
            return tree
        self._tallies.append(tally)
        place = len(self._inputs.sizes)
        return tree.renumbered([*range(place), place + len(self._tallies) - 1])

    def _in_own_codes(self, tree: Tree) -> Tree:
        low, high = tree.low.copy(), tree.high.copy()
        for node in np.flatnonzero(
            (tree.variable != NONE) & (tree.variable < len(self._inputs.sizes))
        ):
            question = Question(tree.variable[node], low[node], high[node])
            _, low[node], high[node] = self._inputs.in_own_codes(question)
        return tree._replace(low=low, high=high)

    def _reward(self, targets: list[Target], trees: list[Tree], going_on: Tree) -> Terms:
        steps = self._steps
        inputs = self._inputs
        most = self._limits.max_reward_terms
        if self._is_counted:
            return counted_reward(inputs, steps, most, self._deadline)
        tallies = [inputs.codes[list(members)].sum(axis=0) for members in self._tallies]
        codes = np.vstack([inputs.codes, *tallies], dtype=np.int16)
        chances = going_on.chances[going_on.leaves_of(codes), 1]
        luck = np.zeros((len(self._changes), len(chances)))
        for own, (_, offsets, classes) in zip(luck, self._changes, strict=True):
            tree = next(
                tree for tree, each in zip(trees, targets, strict=False) if each.classes is classes
            )
            means = (tree.chances @ offsets)[tree.leaves_of(codes[:, steps.is_followed])]
            own[steps.is_followed] = offsets[classes] - means
        terms = fit_reward(inputs, steps, chances, luck, most, self._deadline)
        return once_only(terms, inputs, steps)

    def _register_tree(self, place: int, register: Register) -> Tree:
        """The register's table, written out as rows so sure that the tree reproduces it."""
        asked = [place, self._inputs.action if register.watches_action else register.watched]
        codes = np.indices(register.table.shape, np.int16).reshape(2, -1)
        inputs = replace(self._inputs.only(asked), codes=codes)
        counts = np.full(register.table.size, 10**5)
        target = Target(inputs, register.table.ravel(), len(register.table), counts, 0)
        return grow_tree(target, UNLIMITED).renumbered(asked)
