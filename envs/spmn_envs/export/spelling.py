"""RDDL's names for a learned problem's fluents and labels. Those that came from RDDL are kept."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spmn_envs.variables import Fluent

_PART = r"[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*"
_GROUND = re.compile(rf"(?=[A-Za-z])({_PART})(?:___({_PART}(?:__{_PART})*))?")


class Spelt(NamedTuple):
    """One ground fluent."""

    name: str
    objects: tuple[str, ...]
    labels: tuple[str, ...] | None
    """For an enum."""
    range: str
    """bool, int or enum."""
    default: int

    def __str__(self) -> str:
        return self.name + (
            f"({', '.join(f'@{each}' for each in self.objects)})" * bool(self.objects)
        )

    def value(self, code: float) -> str:
        if self.labels:
            return f"@{self.labels[int(code)]}"
        return str(bool(code)).lower() if self.range == "bool" else str(int(code))


@dataclass
class Lifted:
    """The ground fluents of one name."""

    role: str
    members: dict[tuple[str, ...], Spelt] = field(default_factory=dict)

    @property
    def first(self) -> Spelt:
        return next(iter(self.members.values()))


class Vocabulary:
    """No two things share a name, and no object belongs to two types."""

    def __init__(self) -> None:
        from spmn_envs.upstream import RDDLlex

        self.lifted: dict[str, Lifted] = {}
        self.renamed: dict[str, str] = {}
        """What the data called each fluent that has another name here."""
        self._taken = set(RDDLlex().reserved)
        self._objects: set[str] = set()

    def declare(self, fluent: Fluent, role: str) -> Spelt:
        labels = self._labels(fluent.labels) if _is_enum(fluent) else None
        kind = "enum" if labels else "bool" if fluent.is_boolean else "int"
        match = _GROUND.fullmatch(fluent.name)
        spelt = match and Spelt(
            match[1], (*filter(None, (match[2] or "").split("__")),), labels, kind, fluent.default
        )
        if not (spelt and self._fits(spelt, role)):
            spelt = Spelt(self.fresh(fluent.name), (), labels, kind, fluent.default)
            self.renamed[spelt.name] = fluent.name
        self._taken.add(spelt.name)
        self._objects.update(spelt.objects)
        self.lifted.setdefault(spelt.name, Lifted(role)).members[spelt.objects] = spelt
        return spelt

    def fresh(self, text: str) -> str:
        """An unused name that is like the text."""
        plain = _plain(text)
        name = _unused(plain if plain[0].isalpha() else f"x-{plain}", self._taken | self._objects)
        self._taken.add(name)
        return name

    def types(self) -> dict[str, tuple[str, list[str]]]:
        """For each object, the name of its type and all of that type's objects."""
        sets: list[list[str]] = []
        for lifted in self.lifted.values():
            labels = [label for each in lifted.members.values() for label in each.labels or ()]
            for own in filter(None, [*zip(*lifted.members, strict=True), labels]):
                touched = [each for each in sets if not set(each).isdisjoint(own)]
                sets = [each for each in sets if each not in touched]
                sets.append([*dict.fromkeys(itertools.chain(*touched, own))])
        named = [(self.fresh("kind"), objects) for objects in sets]
        return {each: entry for entry in named for each in entry[1]}

    def _fits(self, spelt: Spelt, role: str) -> bool:
        if (
            spelt.name in self._objects
            or not self._taken.isdisjoint(spelt.objects)
            or spelt.name in spelt.objects
        ):
            return False
        if (lifted := self.lifted.get(spelt.name)) is None:
            return spelt.name not in self._taken
        first = lifted.first
        is_alike = (lifted.role, first.range, len(first.objects)) == (
            role,
            spelt.range,
            len(spelt.objects),
        )
        return is_alike and spelt.objects not in lifted.members

    def _labels(self, labels: Any) -> tuple[str, ...]:
        spelt: dict[str, None] = {}
        for label in labels:
            spelt[_unused(_plain(str(label)), self._taken | spelt.keys())] = None
        self._objects.update(spelt)
        return tuple(spelt)


def _is_enum(fluent: Fluent) -> bool:
    """Labels that count from 0 are written as the integers that they are."""
    return bool(fluent.labels) and fluent.labels != tuple(range(len(fluent.labels or ())))


def _plain(text: str) -> str:
    if re.fullmatch(_PART, text):
        return text
    text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    text = re.sub(r"(?<![A-Za-z0-9])-(?=\d)", "minus ", text)
    return "-".join(re.findall(r"[A-Za-z0-9]+", text)) or "x"


def _unused(name: str, taken: Iterable[str]) -> str:
    numbered = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in numbered if each not in taken)


def is_ground_name(name: str) -> bool:
    return bool(_GROUND.fullmatch(name))


def joined(operator: str, parts: Sequence[str], gap: str = " ") -> str:
    """A long chain is grouped, since each link is a level of nesting to a parser."""
    size = 20
    if len(parts) > size:
        groups = [parts[start : start + size] for start in range(0, len(parts), size)]
        return joined(operator, [f"({joined(operator, each, gap)})" for each in groups], gap)
    return f"{gap}{operator} ".join(parts)
