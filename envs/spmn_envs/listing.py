"""What problems there are, and which of them compile."""

from collections.abc import Iterator
from typing import NamedTuple

from spmn_envs.catalog import BUILT_IN, PAPER, find_source, repository
from spmn_envs.compiler.actions import fluent_values
from spmn_envs.compiler.expressions import UnsupportedError
from spmn_envs.compiler.grounding import ground
from spmn_envs.parsing import RDDLText, parse


class Entry(NamedTuple):
    name: str
    instances: list[str]
    simulator: str
    """`compiled`, or `pyRDDLGym` for the slow path. From here on, of the first instance."""
    kind: str
    """MDP or POMDP."""
    state_fluents: int
    action_fluents: int
    horizon: int
    description: str


def list_problems() -> Iterator[Entry]:
    sources: list[tuple[str, list[str], str]] = [
        (name, [], "One of the paper's five." if name in PAPER else "It needs memory.")
        for name in BUILT_IN
    ]
    sources += [(each.name, each.instances, each.description) for each in repository().values()]
    for name, instances, description in sources:
        source = find_source(name)
        model = parse(RDDLText.read(source.domain, source.instance))
        try:
            dynamics = ground(model)
            for index in range(len(dynamics.action_fluents)):
                fluent_values(dynamics, index)
            simulator = "compiled"
        except UnsupportedError:
            simulator = "pyRDDLGym"
        sizes = [
            sum(len(model.variable_groundings[each]) for each in fluents)
            for fluents in (model.state_fluents, model.action_fluents)
        ]
        kind, horizon = "POMDP" if model.observ_fluents else "MDP", source.horizon or model.horizon
        yield Entry(name, instances, simulator, kind, sizes[0], sizes[1], horizon, description)
