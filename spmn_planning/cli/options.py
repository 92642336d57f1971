"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import spmn_planning as sp
from spmn_common.errors import InputError, unknown_name

ProblemName = Annotated[
    str,
    Argument(
        metavar="PROBLEM",
        help="A name from `spmn problems`, or a domain.rddl file. For collect, evaluate and "
        "explore, also a Gymnasium id.",
        show_default=False,
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.", show_default=False)]
DataFile = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="Trajectories from `spmn collect`, a Minari data set's folder, or a CSV, TSV, xlsx or "
        "Parquet table.",
        show_default=False,
    ),
]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        help="Whether the table's first row names its columns.  [default: detected]",
        show_default=False,
    ),
]
Sheet = Annotated[str | None, Option(help="A workbook's sheet.  [default: the first in use]")]
Encoding = Annotated[
    str | None, Option(help="A text file's encoding, such as cp1251.  [default: detected]")
]
Order = Annotated[str | None, Option(help='A table\'s partial order, such as "a, b < D < c".')]
Decisions = Annotated[str | None, Option(help="Its decision columns, with commas between.")]
Utility = Annotated[str | None, Option(help="Its utility columns, which add up.")]
Cost = Annotated[str | None, Option(help="Its columns to minimise.")]
Propensity = Annotated[
    str | None, Option(help="Its column with the known chance of each logged choice.")
]
Episode = Annotated[str | None, Option(help="For a table of steps: its episode column.")]
Step = Annotated[str | None, Option(help="Its step column.")]
PlannedHorizon = Annotated[int | None, Option(help="For episodes: the steps to plan for.")]
PlannedDiscount = Annotated[float | None, Option(help="For episodes: the discount.")]
Given = Annotated[list[str] | None, Option(help="Observations and decisions: a=1,b=low.")]
Instance = Annotated[str | None, Option(help="An instance number or file.")]
Horizon = Annotated[int | None, Option(help="The number of steps, in place of the instance's.")]
Discount = Annotated[float | None, Option(help="In place of the instance's.")]
Noop = Annotated[
    bool | None,
    Option("--noop/--no-noop", help="Whether doing nothing is an action.", show_default=False),
]
Seed = Annotated[int, Option(min=0, help="Fixes everything random.")]
Epsilon = Annotated[float, Option(help="The chance of a random action in place of the policy's.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Exact = Annotated[bool, Option("--exact/--no-exact", help="Add true values where they are cheap.")]
Address = Annotated[
    str | None, Option(help="Join this Ray cluster, instead of starting one on loopback.")
]
Workers = Annotated[
    int | None, Option(help="How many tasks Ray runs at once.  [default: one per processor]")
]
LocalEngine = Annotated[
    str | None,
    Option("--engine", help="local or ray.  [default: local, or ray with --address or --workers]"),
]


def engine_for(engine: str | None, address: str | None, workers: int | None) -> str:
    return engine or ("local" if address is None and workers is None else "ray")


def source(name: str, instance: str | None, horizon: int | None, noop: bool | None) -> Any:
    """A compiled problem, or an environment."""
    from spmn_planning.acting.choices import as_world

    return as_world(name, instance, horizon=horizon, noop=noop)


def episodes(data: Any, order: str | None, *names: str | None) -> "sp.Trajectories":
    """`names` are those of a table's action, reward, episode and step columns."""
    roles = ("observations", "action", "reward", "episode", "step")
    given = zip(roles, (order and order.split("<")[0], *names), strict=True)
    named: Any = {role: name for role, name in given if name}
    if not isinstance(data, sp.Trajectories):
        return sp.from_table(data, **named)
    if named:
        raise InputError("Trajectories name their own columns. Give none.")
    return data


def policy(name: str) -> Any:
    """A policy's name, or the model in a file."""
    from spmn_planning.acting.choices import NAMED_POLICIES

    if name in NAMED_POLICIES:
        return name
    if not (Path(name).exists() or Path(name).suffix):
        raise unknown_name("policy", name, [*NAMED_POLICIES, "a model file"])
    return sp.load(name)


def model(path: Path) -> Any:
    """A network of either kind."""
    if hasattr(loaded := sp.load(path), "bound_to"):
        raise InputError(f"{path} is a planned policy, which takes show, evaluate and collect.")
    return loaded


def network(path: Path) -> Any:
    """A model that answers queries about a table's variables."""
    loaded = model(path)
    return loaded if isinstance(loaded, sp.Network) else loaded.unrolled


def evidence(settings: list[str] | None, option: str = "--given") -> dict[str, str]:
    found: dict[str, str] = {}
    # A comma starts a new item only if a name and "=" follow, so a value may hold commas.
    for setting in filter(str.strip, settings or ()):
        for item in re.split(r",(?=[^,=]+=)", setting):
            name, equals, value = map(str.strip, item.partition("="))
            if not equals:
                raise InputError(f"{option} takes name=value, and '{item}' has no '='.")
            if found.setdefault(name, value) != value:
                raise InputError(f"{option} has two values for {name}.")
    return found
