"""From the blocks of RDDL files to the one domain, non-fluents and instance that they describe.

pyRDDLGym's parser keeps only the last block and the last section of each kind, whatever the
instance names. Here the instance chooses its blocks, and repeated sections add up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from spmn_common.errors import InputError, listing, unknown_name
from spmn_envs import upstream

Section = tuple[str, Any]
"""pyRDDLGym's name for a section, and its content: a list of entries, or a single value."""

_REQUIRED = {"domain": ("pvariables", "cpfs", "reward"), "instance": ("horizon", "discount")}


class Block(NamedTuple):
    kind: str
    """domain, non-fluents, instance or policy. A policy is no part of the problem."""
    name: str
    sections: list[Section]
    file: str
    line: int

    def error(self, complaint: object) -> InputError:
        return InputError(
            f"{self.file}, line {self.line}: in {self.kind} '{self.name}': {complaint}"
        )


def assemble(blocks: Sequence[Block], instance_file: str, paired: bool) -> Any:
    """pyRDDLGym's syntax tree for the instance in `instance_file`.

    `paired` says that the instance belongs to the domain, whichever one it names.
    """
    instance = _the_instance(blocks, instance_file)
    settings = _merged(instance)
    wanted_domain = None if paired else settings.get("domain")
    domain = _named(blocks, "domain", wanted_domain, instance)
    definitions = _merged(domain)
    if not isinstance(settings["horizon"], int):
        raise instance.error("the horizon must be a number of steps.")

    holders = [*_non_fluents(blocks, instance, settings.get("non_fluents")), instance]
    objects: dict[str, list[str]] = {}
    values = []
    for holder in holders:
        sections = _merged(holder)
        if not paired and sections.get("domain", domain.name) != domain.name:
            raise holder.error(f"it is for domain '{sections['domain']}', not '{domain.name}'.")
        for kind, members in sections.get("objects", ()):
            if dict(definitions.get("types", ())).get(kind, "object") != "object":
                raise holder.error(f"it lists objects of {kind}, whose values the domain fixes.")
            known = set(objects.setdefault(kind, []))
            objects[kind] += [each for each in members if each not in known]
        values += sections.get("init_non_fluent", ())

    constants = {"domain": domain.name, "objects": list(objects.items()), "init_non_fluent": values}
    definitions["cpfs"] = ("cpfs", definitions["cpfs"])
    # pyRDDLGym would drop `state-action-constraints`, the older name for preconditions.
    definitions["preconds"] = definitions.get("preconds", []) + definitions.pop("constraints", [])
    return upstream.RDDL(
        {
            "domain": upstream.Domain(domain.name, [], definitions),
            "non_fluents": upstream.NonFluents(holders[0].name, constants),
            "instance": upstream.Instance(instance.name, settings),
        }
    )


def _the_instance(blocks: Sequence[Block], file: str) -> Block:
    found = [block for block in blocks if block.kind == "instance" and block.file == file]
    if not found:
        alone = all(block.file == file for block in blocks)
        has_domain = any(block.kind == "domain" for block in blocks)
        hint = " It holds a domain. Name the instance file too." if alone and has_domain else ""
        raise InputError(f"{file}: there is no instance block.{hint}")
    if len(found) > 1:
        names = listing(block.name for block in found)
        raise InputError(f"{file}: there are several instances: {names}. Give each its own file.")
    return found[0]


def _named(blocks: Sequence[Block], kind: str, name: str | None, instance: Block) -> Block:
    """The block that the instance names or, if it names none, the only one."""
    candidates = [block for block in blocks if block.kind == kind]
    if not candidates:
        raise instance.error(f"there is no {kind} block{f' called {name!r}' if name else ''}.")
    found = [block for block in candidates if name in (None, block.name)]
    if not found:
        raise instance.error(unknown_name(kind, name, [block.name for block in candidates]))
    if kind == "non-fluents":
        # A domain's file may hold a sample instance, whose blocks the user's own file overrides.
        found = [block for block in found if block.file == instance.file] or found
    if len(found) > 1:
        places = listing(f"{block.file}, line {block.line}" for block in found)
        raise instance.error(f"several {kind} blocks could be meant: {places}.")
    return found[0]


def _non_fluents(blocks: Sequence[Block], instance: Block, name: str | None) -> list[Block]:
    """The block that the instance names, if it names one."""
    if name is not None:
        return [_named(blocks, "non-fluents", name, instance)]
    instances = [block for block in blocks if block.kind == "instance"]
    taken = {dict(block.sections).get("non_fluents") for block in instances}
    for block in blocks:
        if block.kind == "non-fluents" and block.name not in taken:
            raise instance.error(
                f"it names no non-fluents, so '{block.name}' would have no effect. "
                f"Add 'non-fluents = {block.name};' to it, or remove that block."
            )
    return []


def _merged(block: Block) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for name, content in block.sections:
        if name == "cpfs":
            _, content = content
        if isinstance(content, list):
            merged.setdefault(name, []).extend(content)
        elif merged.setdefault(name, content) != content:
            raise block.error(f"'{name.replace('_', '-')}' is set twice.")
    for name in _REQUIRED.get(block.kind, ()):
        if name not in merged:
            raise block.error(f"the '{name}' section is missing.")
    return merged
