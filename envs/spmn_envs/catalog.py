"""Where problems come from: the built-in ones, rddlrepository, and the user's files."""

import ast
import functools
import importlib.resources
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spmn_common.errors import InputError, unknown_name
from spmn_common.files import PathLike

_SHIPPED = Path(__file__).parent / "rddl"
_ARCHIVE = Path(str(importlib.resources.files("rddlrepository"))) / "archive"
_IPPC_2011 = _ARCHIVE / "competitions" / "IPPC2011"


@dataclass(frozen=True)
class Source:
    """The files of a problem, and how the problem departs from what they say."""

    name: str
    domain: Path
    instance: Path
    horizon: int | None = None
    noop: bool = True
    """Whether doing nothing is an action."""
    observe_constants: bool = True
    """Whether state fluents that never change are part of the observation."""
    visualizer: str | None = None
    """The domain's own visualiser, as `module:class`."""


@dataclass(frozen=True)
class RepositoryDomain:
    """A domain of rddlrepository."""

    name: str
    description: str
    files: dict[str, Path]
    """Each instance's file by its number, in order. Its `domain.rddl` lies beside it."""
    visualizer: str | None = None

    @property
    def instances(self) -> list[str]:
        return list(self.files)


def _variant(name: str, domain: str, horizon: int, instance: Path | None = None) -> Source:
    folder = _IPPC_2011 / domain / "MDP"
    return Source(
        name,
        folder / "domain.rddl",
        instance or folder / "instance1.rddl",
        horizon,
        noop=False,
        observe_constants=False,
    )


PAPER = {
    source.name: source
    for source in (
        Source(
            "elevators",
            _SHIPPED / "elevators.rddl",
            _SHIPPED / "elevators-instance.rddl",
            noop=False,
        ),
        _variant("navigation", "Navigation", 5, _SHIPPED / "navigation-instance.rddl"),
        _variant("game-of-life", "GameOfLife", 3),
        _variant("skill-teaching", "SkillTeaching", 5),
        _variant(
            "crossing-traffic", "CrossingTraffic", 5, _SHIPPED / "crossing-traffic-instance.rddl"
        ),
    )
}
NEEDING_MEMORY = {
    name: Source(name, _SHIPPED / f"{name}.rddl", _SHIPPED / f"{name}-instance.rddl", noop=False)
    for name in ("corridor", "tiger")
}
BUILT_IN = PAPER | NEEDING_MEMORY


@functools.cache
def repository() -> dict[str, RepositoryDomain]:
    """rddlrepository's domains by name.

    Its own manager writes a manifest into site-packages, which fails on a read-only install, so
    this reads the folders directly.
    """
    folders = {path.parent for path in _ARCHIVE.rglob("domain.rddl")}
    # Instances with a domain file each have a folder each, and no description.
    homes = {each if (each / "__init__.py").exists() else each.parent for each in folders}
    domains = map(_repository_domain, sorted(homes))
    return {domain.name: domain for domain in domains}


def _repository_domain(folder: Path) -> RepositoryDomain:
    found = {path.stem.removeprefix("instance"): path for path in folder.rglob("instance*.rddl")}
    files = {number: found[number] for number in sorted(found, key=lambda n: (len(n), n))}
    if not (folder / "domain.rddl").exists():
        name = f"{folder.name}_{folder.parent.name.lower()}"
        return RepositoryDomain(name, "Each instance has a domain file of its own.", files)
    statements = ast.parse((folder / "__init__.py").read_bytes()).body
    info = next(ast.literal_eval(s.value) for s in statements if isinstance(s, ast.Assign))
    name = "_".join(filter(None, [info["name"], info["context"]]))
    package = ".".join(folder.relative_to(_ARCHIVE.parent.parent).parts)
    drawn = info["viz"] not in ("", "None")
    visualizer = f"{package}.{info['viz'].replace('.', ':')}" if drawn else None
    return RepositoryDomain(name, info["description"], files, visualizer)


def are_published_together(paths: Sequence[Path]) -> bool:
    """Whether the files lie in one folder of rddlrepository."""
    folders = {path.resolve().parent for path in paths}
    return len(folders) == 1 and folders.pop().is_relative_to(_ARCHIVE.resolve())


def find_source(name: PathLike, instance: PathLike | int | None = None) -> Source:
    """Resolve a built-in name, an rddlrepository name or the path of a domain file."""
    text = str(name)
    if text in BUILT_IN:
        if instance is not None:
            raise InputError(f"'{text}' is a fixed problem and takes no instance.")
        return BUILT_IN[text]
    if text in repository():
        domain = repository()[text]
        chosen = str(domain.instances[0] if instance is None else instance)
        if chosen.isdigit() and chosen not in domain.instances:
            raise unknown_name(f"instance of {text}", chosen, domain.instances)
        folder = domain.files.get(chosen, domain.files[domain.instances[0]]).parent
        file = _instance_file(folder, chosen)
        return Source(text, folder / "domain.rddl", file, visualizer=domain.visualizer)
    path = Path(text)
    if path.is_file():
        file = path if instance is None else _instance_file(path.parent, str(instance))
        return Source(path.stem, path.resolve(), file.resolve())
    if path.suffix.lower() == ".rddl":
        raise InputError(f"There is no domain file {path}.")
    raise unknown_name("problem", text, [*BUILT_IN, *repository()])


def _instance_file(folder: Path, instance: str) -> Path:
    path = folder / f"instance{instance}.rddl" if instance.isdigit() else Path(instance)
    if not path.is_file():
        raise InputError(f"There is no instance file {path}.")
    return path
