"""A network whose decisions rest on learned scores, from the last decision back to the first."""

import dataclasses
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.circuit.network import Network
from spmn_planning.data.binning import Binning
from spmn_planning.data.questions import Question
from spmn_planning.data.scores import Forecast, Score
from spmn_planning.data.table import Table
from spmn_planning.data.variable import MISSING, Variable
from spmn_planning.learning.decisions.questions import Questions
from spmn_planning.learning.effects.cases import Cases
from spmn_planning.learning.effects.contexts import decided
from spmn_planning.learning.effects.doubly_robust import assess_choices
from spmn_planning.learning.effects.drivers import weigh_inputs
from spmn_planning.learning.effects.fitting import Effects, fit_effects
from spmn_planning.learning.effects.plain import Rules
from spmn_planning.learning.effects.policies import StagePolicy, choose_policy
from spmn_planning.learning.grower import grow_around
from spmn_planning.learning.limits import Deadline, Limits

LIMITS = Limits(max_clusters=2, max_depth=1)
"""Within a context, the observations are taken to be independent."""
_LEAD, _OUTLOOK = Binning(ranges=32), Binning(ranges=8)
_CONTEXTS, _CONTEXTS_IN_A_SEQUENCE = 128, 24
"""About the most for one decision. In a sequence, each leads to all of the next one's."""
_MOST_UNKNOWN, _LITTLE_UNKNOWN = 0.97, 0.2
"""A score makes more of a few inputs than the network's leaves do. But rules sum out exactly, and
a later score must not be guessed from what is known before an earlier decision."""


class Scored(NamedTuple):
    network: Network
    effects: Effects
    """Of the last decision."""
    crossed: list[Ints]
    """For each decision, as in `StagePolicy`."""


class _Stage(NamedTuple):
    effects: Effects
    policy: StagePolicy
    errors: Floats
    """Of the forecast for each row's logged choice, by a model that has not seen the row."""


def scored_network(cases: Cases, max_rules: int | None, deadline: Deadline) -> Scored:
    schema = cases.table.schema
    is_lone = len(schema.decisions) == 1
    rows = np.arange(len(cases))
    stages: list[_Stage] = []
    to_come = np.zeros(len(cases))
    for index, decision in reversed([*enumerate(schema.decisions)]):
        deadline.check()
        utility = to_come + cases.gained(index)
        effects = fit_effects(cases, decision, utility)
        policy = choose_policy(cases, decision, effects, utility, max_rules if is_lone else 0)
        values = cases.crossed([each.values for each in effects.forecasts])
        stages.insert(
            0, _Stage(effects, policy, utility - values[rows, cases.table.codes[decision]])
        )
        to_come = values[rows, policy.crossed[0]]

    deadline.check()
    table = _with_scores(cases.table, stages)
    place = np.array([table.schema.names.index(name) for name in schema.names])
    questions: list[Question] = []
    most = _CONTEXTS if is_lone else _CONTEXTS_IN_A_SEQUENCE
    contexts = [
        decided(
            table.codes,
            decision,
            _moved(policy, place),
            effects.forecasts[-1],
            errors,
            most,
            questions,
        )
        for decision, (effects, policy, errors) in zip(table.schema.decisions, stages, strict=True)
    ]
    asked = Questions(*np.array([(*each, 1) for each in questions], np.int64).reshape(-1, 4).T)
    network = grow_around(table, asked, contexts, LIMITS, deadline)
    crossed = [each.policy.crossed for each in stages]
    assessment = assess_choices(
        cases, crossed, stages[-1].effects, stages[0].policy.advised if max_rules else None
    )
    return Scored(dataclasses.replace(network, judge=assessment), stages[-1].effects, crossed)


def _with_scores(table: Table, stages: list[_Stage]) -> Table:
    """With each score's observations before its decision, and every empty cell filled at random."""
    schema = table.schema
    variables, columns = [*schema.variables], [*table.codes]
    scores: list[Score] = []
    rng = np.random.default_rng(0)
    for index in np.flatnonzero(table.has_gaps):
        known = np.append(columns[index][columns[index] != MISSING], 0)
        drawn = rng.choice(known[: max(1, len(known) - 1)], len(table.counts))
        columns[index] = np.where(columns[index] == MISSING, drawn, columns[index])
    for decision, (effects, policy, _) in zip(schema.decisions[::-1], stages[::-1], strict=True):
        choice = schema.variables[decision]
        derived = _derived(choice, effects.forecasts[-1])
        variables[decision:decision], columns[decision:decision] = zip(*derived, strict=True)
        inputs = [schema.variables[each] for each in effects.inputs]
        weights, drivers = weigh_inputs(inputs, choice, table.codes[effects.inputs], *effects[3:])
        names = tuple(each.name for each in inputs)
        is_first = decision == schema.decisions[0]
        most_unknown = _MOST_UNKNOWN if is_first and not policy.rules else _LITTLE_UNKNOWN
        contrasts = tuple(map(tuple, effects.contrasts.tolist()))
        scores.insert(
            0,
            Score(
                choice.name,
                names,
                weights,
                most_unknown,
                contrasts,
                effects.link,
                effects.expansion.flat(),
                drivers,
            ),
        )
    scored = dataclasses.replace(schema, variables=tuple(variables), scores=tuple(scores))
    return Table(scored, np.array(columns, np.int16), table.utilities, table.counts)


def _derived(choice: Variable, forecast: Forecast) -> list[tuple[Variable, Ints]]:
    advice, *numbers = forecast.summary()
    found = [(Variable(f"(advice for {choice.name})", tuple(map(str, choice.labels))), advice)]
    for title, binning, own in zip(("lead", "outlook"), (_LEAD, _OUTLOOK), numbers, strict=True):
        variable = binning.fit(f"({title} for {choice.name})", *np.unique(own, return_counts=True))
        found.append((variable, variable.encode_numbers(own)))
    return found


def _moved(policy: StagePolicy, place: Ints) -> StagePolicy:
    """For a table in which variable n has become `place[n]`."""

    def moved(question: Question) -> Question:
        return question._replace(variable=place.item(question.variable))

    def moved_rules(rules: Rules | None) -> Rules | None:
        if not (rules and rules.question):
            return rules
        return Rules(
            rules.choice, moved(rules.question), moved_rules(rules.yes), moved_rules(rules.no)
        )

    exclusions = [each._replace(question=moved(each.question)) for each in policy.exclusions]
    return policy._replace(exclusions=exclusions, rules=moved_rules(policy.rules))
