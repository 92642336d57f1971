"""Growing one template under given limits."""

from dataclasses import dataclass

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.circuit.arrays import LEAF, NONE, PRODUCT, SUM, UTILITY
from spmn_planning.circuit.builder import Builder
from spmn_planning.data.table import group_rows
from spmn_planning.learning.limits import UNLIMITED, Deadline
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.memory import Register
from spmn_planning.templates.rewards import Terms, find_terms
from spmn_planning.templates.tallies import find_members
from spmn_planning.templates.template import Block, Scope, Template
from spmn_planning.templates.trees import Inputs, Tree, grow_tree

_SCREENED_CELLS = 1 << 20
"""A tree's parents are looked for in at most this many cells of the steps."""
_SURPRISE = 1e-6
"""The chance that a leaf leaves for what it rules out, so that no likelihood is zero."""
_ROWS_TO_RULE_OUT = 5
"""An action counts as not taken in a leaf that should have shown it this often, and never did."""


@dataclass(frozen=True)
class TemplateLimits:
    max_depth: int = UNLIMITED
    """d_max: the questions on any path of a tree."""
    max_reward_terms: int = 600
    searches: bool = True
    """Whether to look for tallies, memory, and variables that change together."""


def grow_template(
    episodes: Episodes, joint: list[tuple[int, ...]], limits: TemplateLimits, deadline: Deadline
) -> Template:
    """`joint` lists the sets of observations whose next values are to be drawn together."""
    return _Grower(episodes, limits, deadline).run(joint)


class _Grower:
    def __init__(self, episodes: Episodes, limits: TemplateLimits, deadline: Deadline) -> None:
        self._episodes = episodes
        self._steps = episodes.steps
        self._limits = limits
        self._deadline = deadline
        variables = (*episodes.variables, episodes.action)
        sizes = np.array([len(each.labels) for each in variables])
        self._action = len(variables) - 1
        has_thresholds = (sizes > 2) & (np.arange(len(sizes)) != self._action)
        self._inputs = Inputs(
            np.vstack([self._steps.states, self._steps.actions]),
            sizes,
            has_thresholds,
            self._action,
        )
        self._tallies: list[tuple[int, ...]] = []
        self._builder = Builder()

    def run(self, joint: list[tuple[int, ...]]) -> Template:
        episodes = self._episodes
        steps = self._steps
        inputs = self._inputs
        observed = len(episodes.observations)
        together = {each for members in joint for each in members}
        followed = inputs.rows(steps.is_followed)
        counts = steps.counts[steps.is_followed]
        following = steps.next_states[:, steps.is_followed]
        blocks = []
        trees = []
        for members in sorted(
            [*joint, *((each,) for each in range(observed) if each not in together)]
        ):
            classes = following[members[0]]
            values = np.arange(inputs.sizes[members[0]])[:, None]
            if len(members) > 1:
                values, classes = np.unique(following[list(members)].T, axis=0, return_inverse=True)
            blocks.append(Block(members, values))
            trees.append(self._tree(followed, members[0], classes, len(values), counts))
        for place, register in enumerate(episodes.registers, observed):
            blocks.append(Block((place,), np.arange(inputs.sizes[place])[:, None]))
            trees.append(self._register_tree(place, register))
        going_on = self._tree(inputs, NONE, steps.goes_on.view(np.int8), 2, steps.counts)
        trees += [going_on, self._logged_tree()]
        terms = self._reward_terms(going_on)

        scope = Scope(
            episodes.observations,
            episodes.action,
            episodes.registers,
            tuple(self._tallies),
            tuple(blocks),
        )
        roots = [self._define(tree, own) for own, tree in enumerate(trees, len(scope.given))]
        roots += self._define_terms(terms)
        root = self._builder.define(self._builder.reserve(1), PRODUCT, len(roots), child=roots)[0]
        return Template(scope, self._builder.finish(root))

    def _tree(self, inputs: Inputs, own: int, classes: Ints, size: int, counts: Ints) -> Tree:
        """First find the parents among all inputs. Among so few, weaker splits then pay too."""
        self._deadline.check()

        def grow(inputs: Inputs, asked: list[int]) -> Tree:
            return grow_tree(inputs, asked, own, classes, size, counts, self._limits.max_depth)

        everything = list(range(len(inputs.sizes)))
        some = slice(None, None, 1 + inputs.codes.size // _SCREENED_CELLS)
        screened = inputs._replace(codes=inputs.codes[:, some])
        first = grow_tree(
            screened, everything, own, classes[some], size, counts[some], self._limits.max_depth
        )
        parents = sorted({*first.parents, self._action, *([own] if own != NONE else [])})
        plain = grow(inputs, parents)
        if some.step == 1 and first.evidence > plain.evidence:
            plain = first
        is_flag = (inputs.sizes == 2) & ~np.isin(everything, (own, self._action))
        start = [each for each in plain.parents if is_flag[each]]
        if not (self._limits.searches and size == 2 and len(start) > 1) or plain.is_certain:
            return plain

        flags = np.flatnonzero(is_flag)
        given = screened.codes[own] if own != NONE else 0 * classes[some]
        found = find_members(
            np.ascontiguousarray(screened.codes[flags].T, float),
            np.searchsorted(flags, start).tolist(),
            given.astype(np.int64),
            classes[some],
            counts[some],
        )
        members = flags[found].tolist()
        place = len(everything)
        if len(members) < 2:
            return plain
        tallied = Inputs(
            np.vstack([inputs.codes, inputs.codes[members].sum(axis=0, dtype=np.int16)]),
            np.append(inputs.sizes, len(members) + 1),
            np.append(inputs.has_thresholds, True),
            inputs.action,
        )
        others = [each for each in parents if each not in members]
        best = max(
            (grow(tallied, [*each, place]) for each in (others, parents)),
            key=lambda tree: tree.evidence,
        )
        if best.evidence <= plain.evidence or place not in best.parents:
            return plain
        self._tallies.append(tuple(members))
        renumbered = np.where(best.variable == place, place + len(self._tallies) - 1, best.variable)
        return best._replace(variable=renumbered)

    def _reward_terms(self, going_on: Tree) -> Terms:
        """Where an episode may or may not end, the two cases' rewards are weighed by its tree.

        Otherwise the chance of a goal and the reward for it would each have their own noise.
        """
        steps = self._steps
        inputs = self._inputs
        rewards = self._steps.rewards

        def fit(rows: Bools | slice, rewards: Floats) -> Terms:
            most = self._limits.max_reward_terms
            return find_terms(
                inputs.rows(rows), rewards[rows], steps.counts[rows], most, self._deadline
            )

        if not going_on.is_certain:
            tallies = [inputs.codes[list(members)].sum(axis=0) for members in self._tallies]
            chance = going_on.chances[going_on.leaves_of(np.vstack([inputs.codes, *tallies])), 1]
            ended, went_on = (fit(steps.goes_on == each, rewards).at(inputs) for each in (0, 1))
            rewards = np.where(chance % 1 > 0, ended + chance * (went_on - ended), rewards)
        return fit(slice(None), rewards)

    def _register_tree(self, place: int, register: Register) -> Tree:
        """The register's table, written out as rows so sure that the tree reproduces it."""
        watched = register.watched % len(self._inputs.sizes)
        codes = np.zeros((len(self._inputs.sizes), register.table.size), np.int16)
        codes[[place, watched]] = np.indices(register.table.shape).reshape(2, -1)
        inputs = self._inputs._replace(codes=codes)
        counts = np.full(register.table.size, 10**6)
        return grow_tree(
            inputs,
            [place, watched],
            place,
            register.table.ravel(),
            len(register.table),
            counts,
            UNLIMITED,
        )

    def _logged_tree(self) -> Tree:
        """Which actions the log takes where. It rules out those that it plainly avoids."""
        inputs = self._inputs
        action = self._action
        group, example = group_rows(inputs.codes, len(self._steps.counts))
        inputs = inputs.rows(example)
        counts = np.bincount(group, self._steps.counts)
        classes = inputs.codes[action]
        size = int(inputs.sizes[action])
        tree = grow_tree(
            inputs, list(range(action)), NONE, classes, size, counts, self._limits.max_depth
        )
        rows = tree.counts.sum(axis=1, keepdims=True)
        # Where an action is taken at all, it is taken about this often.
        rates = tree.counts[0] / np.maximum(
            ((tree.counts > 0) * rows)[tree.variable == NONE].sum(axis=0), 1
        )
        is_open = (tree.counts > 0) | ((rates > 0) & (rows * rates < _ROWS_TO_RULE_OUT))
        chances = (tree.counts + 0.5) * is_open
        return tree._replace(chances=chances / chances.sum(axis=1, keepdims=True))

    def _define(self, tree: Tree, own: int) -> int:
        builder = self._builder
        is_leaf = tree.variable == NONE
        nodes = builder.reserve(len(is_leaf))
        size = tree.counts.shape[1]
        chances = tree.chances[is_leaf]
        builder.define(
            nodes[is_leaf],
            LEAF,
            size,
            variable=own,
            weight=chances * (1 - _SURPRISE) + _SURPRISE / size,
            support=np.where(chances > 0, np.minimum(tree.counts[is_leaf] + 1, UNLIMITED), 0),
        )
        sides = tree.yes[~is_leaf, None] + np.arange(2)
        rows = tree.counts.sum(axis=1)[sides]
        self._gates(
            nodes[~is_leaf],
            nodes[sides],
            rows / rows.sum(axis=1, keepdims=True),
            *(each[~is_leaf] for each in tree[:3]),
        )
        return int(nodes[0])

    def _define_terms(self, terms: Terms) -> list[int]:
        builder = self._builder
        roots = []
        for index, (conditions, amount) in enumerate(zip(*terms, strict=True)):
            earned, nothing = builder.define(
                builder.reserve(2), UTILITY, 1, variable=index, weight=[amount, 0]
            )
            gates = builder.reserve(len(conditions))
            onward = np.append(gates, earned)
            sides = np.column_stack([onward[1:], np.full(len(gates), nothing)])
            self._gates(gates, sides, 0.5, *np.array(sorted(conditions), np.int64).reshape(-1, 3).T)
            roots.append(int(onward[0]))
        return roots

    def _gates(self, nodes: Ints, sides: Ints, shares: Floats | float, *tests: Ints) -> None:
        variable, low, high = tests
        self._builder.define(
            nodes, SUM, 2, child=sides, weight=shares, variable=variable, low=low, high=high
        )
