"""The domain and the instance, as one text."""

import dataclasses
import itertools
import json
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from spmn_common.errors import TooLargeError
from spmn_common.file_kinds import EXPORT_MARK
from spmn_envs.compiler.dynamics import Dynamics
from spmn_envs.compiler.graph import Graph
from spmn_envs.export.actions import Actions
from spmn_envs.export.expressions import Printer, by_object
from spmn_envs.export.spelling import Lifted, Spelt, Vocabulary
from spmn_envs.parsing import MAX_BYTES
from spmn_envs.problems import Problem
from spmn_envs.variables import BOOLEAN, Fluent

_OPENING_STEP = (
    "// The episodes began in more than one state, and RDDL has only one initial state. So an",
    "// opening step, which earns nothing, draws the start. The horizon includes it.",
)


class Exported(NamedTuple):
    text: str
    fluents: int
    """Ground state fluents."""
    actions: int


def to_rddl(problem: Problem) -> Exported:
    """For a problem that was compiled from a template."""
    try:
        text = _Document(problem).text()
    except RecursionError:
        raise TooLargeError("The model's trees are too deep to be written as RDDL.") from None
    if len(text) > MAX_BYTES:
        raise TooLargeError(f"As RDDL, the model would take more than {MAX_BYTES >> 20} MB.")
    fluents = len(problem.state_fluents) + (len(problem.starts.chances) > 1)
    return Exported(text, fluents, problem.action_count)


class _Document:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._has_opening = len(problem.starts.chances) > 1
        dynamics = _with_opening(problem) if self._has_opening else problem.programs.dynamics
        self._dynamics = dynamics
        self._vocabulary = vocabulary = Vocabulary()
        self._actions = Actions(problem.actions, vocabulary)
        self._state = [vocabulary.declare(each, "state-fluent") for each in dynamics.fluents]
        self._types = vocabulary.types()
        self._printer = Printer(dynamics, self._state, self._actions, vocabulary)

    def text(self) -> str:
        problem = self._problem
        dynamics = self._dynamics
        printer = self._printer
        pairs = zip(self._state, dynamics.next_values, strict=True)
        values = {fluent: printer.print(node, fluent) for fluent, node in pairs}
        reward = printer.print(dynamics.reward)
        printer.is_inline = True
        lifted = self._vocabulary.lifted.values()
        states = [each for each in lifted if each.role == "state-fluent"]
        named = printer.intermediates.values()
        types = {name: ", ".join(f"@{each}" for each in own) for name, own in self._types.values()}
        rules = [
            self._actions.any_is_taken(),
            *(printer.truth(node) for node in dynamics.constraints),
        ]
        endings = [printer.truth(dynamics.terminal)] * (dynamics.terminal != Graph.FALSE)
        domain = [
            *_section("types", (f"{name} : {{{own}}}" for name, own in types.items())),
            *_section(
                "pvariables",
                [
                    *map(self._declaration, lifted),
                    *(f"{n.name} : {{interm-fluent, {n.range}}}" for n in named),
                ],
            ),
            *_section(
                "cpfs",
                [
                    *(_equation(n.name, n.expression) for n in named),
                    *(self._cpf(each, values) for each in states),
                ],
            ),
            _equation("reward", reward) + ";",
            *_section("action-preconditions", [*rules, *self._unused_actions()]),
            *_section("termination", endings),
        ]
        initial = (
            f"{f} = {f.value(f.default)}"
            for f in self._state
            if f.default != self._vocabulary.lifted[f.name].first.default
            or (f.labels and f.objects)
        )
        instance = [
            "domain = learned;",
            "non-fluents = nothing;",
            *_section("init-state", initial),
            f"max-nondef-actions = {self._actions.most_at_once};",
            f"horizon = {problem.horizon + self._has_opening};",
            f"discount = {np.format_float_positional(problem.discount, trim='0')};",
        ]
        # As JSON, no name can end its comment.
        notes = [f"// {json.dumps(problem.name)}", *_OPENING_STEP * self._has_opening]
        notes += [
            f"// {new} is {json.dumps(old)}." for new, old in self._vocabulary.renamed.items()
        ]
        blocks = [
            "\n".join([EXPORT_MARK, *notes]),
            _block("domain learned", domain),
            _block("non-fluents nothing", ["domain = learned;"]),
            _block("instance episodes", instance),
        ]
        return "\n\n".join(blocks) + "\n"

    def _declaration(self, lifted: Lifted) -> str:
        first = lifted.first
        parameters = ", ".join(self._types[each][0] for each in first.objects)
        kind = self._types[first.labels[0]][0] if first.labels else first.range
        head = f"{first.name}({parameters})" if parameters else first.name
        return f"{head} : {{{lifted.role}, {kind}, default = {first.value(first.default)}}}"

    def _cpf(self, lifted: Lifted, values: dict[Spelt, str]) -> str:
        """A ground fluent that the data lacks keeps its value."""
        first = lifted.first
        variables = [
            f"?{letter}"
            for letter, _ in zip("xyzuvwabcdefghijklmnopqrst", first.objects, strict=False)
        ]
        parameters = f"({', '.join(variables)})" if variables else ""

        def given(objects: tuple[str, ...]) -> str:
            if len(objects) == len(variables):
                return values[lifted.members[objects]]
            depth = len(objects)
            known = dict.fromkeys(each[depth] for each in lifted.members if each[:depth] == objects)
            branches = {each: given((*objects, each)) for each in known}
            for each in self._types[first.objects[depth]][1]:
                branches.setdefault(each, first.name + parameters)
            return by_object(variables[depth], [*branches.items()])

        return _equation(f"{first.name}'{parameters}", given(()))

    def _unused_actions(self) -> Iterator[str]:
        """RDDL has every combination of a fluent's objects, and the data may not."""
        for lifted in self._vocabulary.lifted.values():
            first = lifted.first
            combinations = itertools.product(*(self._types[each][1] for each in first.objects))
            for objects in combinations if lifted.role == "action-fluent" else ():
                if objects not in lifted.members:
                    yield f"{first._replace(objects=objects)} == {first.value(first.default)}"


def _with_opening(problem: Problem) -> Dynamics:
    dynamics = problem.programs.dynamics
    graph = problem.programs.dynamics.graph
    states, chances = problem.starts
    has_begun = graph.add("state", detail=len(dynamics.fluents))
    start = graph.categorical(Graph.FALSE, [0, len(chances)], chances.tolist())
    values = [
        graph.choice(has_begun, node, graph.table(start, column.tolist()))
        for node, column in zip(dynamics.next_values, states.T, strict=True)
    ]
    # The opening step would otherwise discount every reward once more.
    reward = graph.apply("*", graph.constant(1 / (problem.discount or 1)), dynamics.reward)
    return dataclasses.replace(
        dynamics,
        fluents=(*dynamics.fluents, Fluent("has-begun", BOOLEAN)),
        next_values=(*values, Graph.TRUE),
        reward=graph.choice(has_begun, reward, Graph.FALSE),
        names={**dynamics.names, start: "start"},
    )


def _equation(left: str, right: str) -> str:
    return f"{left} =\n{textwrap.indent(right, '  ')}" if "\n" in right else f"{left} = {right}"


def _section(name: str, entries: Iterable[str]) -> list[str]:
    lines = [f"{each};" for each in entries]
    return [_block(name, lines) + ";"] if lines else []


def _block(head: str, lines: list[str]) -> str:
    body = textwrap.indent("\n".join(lines), "  ")
    return f"{head} {{\n{body}\n}}"
