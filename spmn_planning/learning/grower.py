"""Growing one network under given limits (Algorithm 4).

Stages are grown from the last decision to the first. Each sorts the histories before its decision
into contexts, and all histories in a context share the sub-network that follows.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.circuit.arrays import MAX, PRODUCT, UTILITY
from spmn_planning.circuit.builder import Builder
from spmn_planning.circuit.bundles import Bundle
from spmn_planning.circuit.network import Network
from spmn_planning.data.table import Table, group_rows
from spmn_planning.learning.decisions.contexts import LEAF, Stage, Tree
from spmn_planning.learning.decisions.groups import group_choices
from spmn_planning.learning.decisions.memory import Findings, find_contexts
from spmn_planning.learning.decisions.questions import Questions
from spmn_planning.learning.decisions.transitions import Transitions
from spmn_planning.learning.density.grower import DensityGrower
from spmn_planning.learning.limits import UNLIMITED, Deadline, Limits

_NO_DEADLINE = Deadline()
_ROUNDING = 4
"""In units of the last place: what adding up a few utilities may lose."""


class Grown(NamedTuple):
    network: Network
    is_complete: bool
    """Whether every decision has all the contexts that the data supports."""


def grow(
    table: Table,
    limits: Limits,
    deadline: Deadline = _NO_DEADLINE,
    findings: Findings | None = None,
) -> Grown:
    """Learn a valid network. Raises OutOfTimeError at the deadline."""
    return _Grower(table, limits, deadline).run({} if findings is None else findings)


class Decided(NamedTuple):
    """One decision's contexts. The arrays are [contexts, choices]."""

    tree: Tree
    values: Floats
    rows: Ints
    errors: Floats


def grow_around(
    table: Table, questions: Questions, stages: list[Decided], limits: Limits, deadline: Deadline
) -> Network:
    """The network for contexts and values that are given. Each tree asks about its own stage."""
    return _Grower(table, limits, deadline, questions).around(stages)


def _spread(values: Floats, centre: float, counts: Ints) -> float:
    """The standard deviation, or infinity if the values differ only by rounding."""
    if np.ptp(values) <= _ROUNDING * np.spacing(abs(centre)):
        return np.inf
    # Scaled by a power of two, tiny deviations have squares, and no digit changes.
    unit = 2.0 ** np.frexp(np.ptp(values))[1]
    return unit * np.sqrt(np.average(((values - centre) / unit) ** 2, weights=counts))


class _Grower:
    def __init__(
        self, table: Table, limits: Limits, deadline: Deadline, questions: Questions | None = None
    ) -> None:
        self._table, self._schema = table, table.schema
        self._limits, self._deadline = limits, deadline
        self._builder = Builder()
        self._density = DensityGrower(self._builder, limits, deadline, table.schema)
        self._questions = questions or Questions.about(table)

    def run(self, findings: Findings) -> Grown:
        table, questions = self._table, self._questions
        stages = len(self._schema.decisions)
        tree = Tree.single(len(table.counts))
        following = Transitions(self._density, table, questions, stages, tree, None)
        to_come = np.zeros(len(table.counts))
        needed = np.zeros(0, np.int64)
        is_complete = True
        later = tree.context, np.zeros(1)
        for index in reversed(range(stages)):
            decision = self._schema.decisions[index]
            to_come = to_come + table.utilities[self._schema.utilities_at(index + 1)].sum(axis=0)
            centre = np.average(to_come, weights=table.counts)
            scale = _spread(to_come, centre, table.counts)
            stage = Stage(table, questions, index, self._moments(index, (to_come - centre) / scale))
            required = needed[questions.variable[needed] < decision]
            if decision in self._schema.optional:
                required = np.union1d(required, questions.on(range(decision - 1, decision)))
            contexts = find_contexts(stage, required, self._limits, self._deadline, findings)
            tree = contexts.tree

            # A choice that a later decision asks about must have a branch to itself.
            remembered = decision in questions.variable[needed]
            groups, values = group_choices(
                contexts.estimates, UNLIMITED if remembered else self._limits.max_decision_groups
            )
            unit = scale if scale < np.inf else 0
            values = centre + values * unit
            noise = contexts.estimates.noise * unit**2 / np.maximum(contexts.estimates.rows, 1)
            variances = noise + self._inherited(stage, tree, contexts.estimates.rows, *later)
            max_nodes = self._builder.define(
                self._builder.reserve(len(values)),
                MAX,
                stage.choices,
                child=self._branches(stage, tree, groups, following),
                weight=values,
                support=contexts.estimates.rows,
                error=np.sqrt(variances),
                variable=decision,
            )
            following = Transitions(self._density, table, questions, index, tree, max_nodes)
            to_come = values.max(axis=1)[tree.context]
            later = tree.context, variances[np.arange(len(values)), values.argmax(axis=1)]
            needed = np.unique(tree.question[tree.question != LEAF])
            needed = needed[questions.variable[needed] < self._schema.observations(index).start]
            is_complete &= contexts.is_complete
        return Grown(self._network(following), is_complete)

    def around(self, stages: list[Decided]) -> Network:
        table, questions = self._table, self._questions
        last = Tree.single(len(table.counts))
        following = Transitions(self._density, table, questions, len(stages), last, None)
        for index, (tree, values, rows, errors) in reversed([*enumerate(stages)]):
            stage = Stage(table, questions, index, np.zeros(0))
            groups = np.broadcast_to(np.arange(stage.choices), values.shape)
            is_logged = np.zeros(values.shape, bool)
            is_logged[tree.context, table.codes[stage.decision]] = True
            max_nodes = self._builder.define(
                self._builder.reserve(len(values)),
                MAX,
                stage.choices,
                child=self._branches(stage, tree, np.where(is_logged, groups, -1), following),
                weight=values,
                support=rows,
                error=errors,
                variable=stage.decision,
            )
            following = Transitions(self._density, table, questions, index, tree, max_nodes)
        return self._network(following)

    def _network(self, first: Transitions) -> Network:
        circuit = self._builder.finish(first.build()[0][0])
        return Network((Bundle.of(circuit),), self._schema, rows=len(self._table))

    def _inherited(
        self, stage: Stage, tree: Tree, rows: Floats, next_context: Ints, next_variance: Floats
    ) -> Floats:
        """[contexts, choices]: the variance that an estimate takes over from those after it."""
        move = tree.context * stage.choices + self._table.codes[stage.decision]
        path, example = group_rows([move, next_context], len(move))
        shares = np.bincount(path, self._table.counts) / rows.ravel()[move[example]]
        parts = shares**2 * next_variance[next_context[example]]
        return np.bincount(move[example], parts, rows.size).reshape(rows.shape)

    def _moments(self, index: int, value: Floats) -> Floats:
        outcomes = self._questions.answers(
            self._table, self._questions.on(self._schema.observations(index + 1))
        )
        moments = np.column_stack(
            [np.ones_like(value), value, value**2, value * value**2, outcomes]
        )
        moments *= self._table.counts[:, None]
        return moments

    def _branches(self, stage: Stage, tree: Tree, groups: Ints, following: Transitions) -> Ints:
        """The child for each context and choice. An untried one leads where the others do."""
        table = self._table
        group = groups[tree.context, table.codes[stage.decision]]
        branch, example = group_rows([tree.context, group], len(group))
        _, by_context, by_branch = following.build(tree.context, branch)
        children = np.empty((len(groups), groups.shape[1] + 1), np.int64)
        children[:, -1] = self._with_utilities(stage, following, by_context, tree.context)
        children[tree.context[example], group[example]] = self._with_utilities(
            stage, following, by_branch, branch
        )
        return children[np.arange(len(groups))[:, None], groups]

    def _with_utilities(
        self, stage: Stage, following: Transitions, nodes: Ints, group: Ints
    ) -> Ints:
        """Multiply in the utilities that this decision gains, unless what follows it holds them."""
        if following.utilities or stage.index + 1 == len(self._schema.decisions):
            return nodes
        builder, table = self._builder, self._table
        children = [nodes]
        for utility in self._schema.utilities_at(stage.index + 1):
            means = np.bincount(group, table.counts * table.utilities[utility]) / np.bincount(
                group, table.counts
            )
            children.append(
                builder.define(
                    builder.reserve(len(nodes)), UTILITY, 1, weight=means, variable=utility
                )
            )
        return builder.define(
            builder.reserve(len(nodes)), PRODUCT, len(children), child=np.transpose(children)
        )
