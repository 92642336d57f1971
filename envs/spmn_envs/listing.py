"""What problems there are, and which of them compile."""

from collections.abc import Iterator
from typing import NamedTuple

from spmn_common.errors import InputError
from spmn_envs.catalog import BUILT_IN, repository
from spmn_envs.problems import problem


class Entry(NamedTuple):
    name: str
    instances: list[str]
    simulator: str
    """`compiled`, or `pyRDDLGym` for the slow path. From here on, of the first instance."""
    kind: str | None
    """MDP or POMDP."""
    fluents: int | None
    actions: int | None
    horizon: int | None
    description: str


def list_problems() -> Iterator[Entry]:
    sources: list[tuple[str, list[str], str]] = [
        (name, [], "One of the paper's five.") for name in BUILT_IN
    ]
    sources += [(each.name, each.instances, each.description) for each in repository().values()]
    for name, instances, description in sources:
        try:
            found = problem(name)
        except InputError:
            yield Entry(name, instances, "pyRDDLGym", None, None, None, None, description)
        else:
            kind = "POMDP" if found.is_pomdp else "MDP"
            yield Entry(
                name,
                instances,
                "compiled",
                kind,
                len(found.state_fluents),
                found.action_count,
                found.horizon,
                description,
            )
