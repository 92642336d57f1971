"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ProblemName = Annotated[
    str,
    Argument(
        metavar="PROBLEM",
        help="A name from `spmn problems`, or a domain.rddl file.",
        show_default=False,
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.", show_default=False)]
DataFile = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="Trajectories from `spmn collect`, or a CSV or Parquet table.",
        show_default=False,
    ),
]
Instance = Annotated[str | None, Option(help="An instance number or file.")]
Horizon = Annotated[int | None, Option(help="The number of steps, in place of the instance's.")]
Noop = Annotated[
    bool | None,
    Option("--noop/--no-noop", help="Whether doing nothing is an action.", show_default=False),
]
Seed = Annotated[int, Option(min=0, help="Fixes everything random.")]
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
