"""Learned dynamics as the header and arrays of a model file."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.circuit import validity
from spmn_planning.circuit.arrays import LEAF, PRODUCT, SUM, UTILITY, Circuit
from spmn_planning.circuit.bundles import Bundle
from spmn_planning.circuit.storage import Arrays, check_strengths
from spmn_planning.data.variable import Variable
from spmn_planning.templates.dynamics import LearnedDynamics, Origin
from spmn_planning.templates.memory import THE_ACTION, Register
from spmn_planning.templates.template import Block, Posterior, Scope, Template
from spmn_planning.templates.visits import Visits

_Table = list[list[int]]


@dataclass(frozen=True)
class _StoredScope:
    observations: tuple[Variable, ...]
    action: Variable
    registers: list[tuple[Variable, int, _Table]]
    tallies: tuple[tuple[int, ...], ...]
    blocks: list[tuple[tuple[int, ...], _Table]]


def to_stored(dynamics: LearnedDynamics) -> tuple[dict[str, Any], Arrays]:
    scope = dynamics.template.scope
    stored = _StoredScope(
        scope.observations,
        scope.action,
        [(variable, watched, table.tolist()) for variable, watched, table in scope.registers],
        scope.tallies,
        [(members, values.tolist()) for members, values in scope.blocks],
    )
    arrays = dynamics.template.circuit._asdict()
    for kind in ("starts", "seen"):
        arrays |= {
            f"{kind}/{name}": each for name, each in getattr(dynamics, kind)._asdict().items()
        }
    arrays |= dynamics.posterior._asdict() if dynamics.posterior else {}
    return msgspec.to_builtins(stored) | msgspec.to_builtins(dynamics.origin), arrays


def from_stored(header: Any, arrays: Arrays) -> LearnedDynamics:
    """Raises ValueError unless every kernel can safely read them."""
    stored = msgspec.convert(header, _StoredScope)
    scope = Scope(
        stored.observations,
        stored.action,
        tuple(
            Register(name, watched, np.array(table)) for name, watched, table in stored.registers
        ),
        stored.tallies,
        tuple(Block(members, np.array(values)) for members, values in stored.blocks),
    )
    starts, seen = (
        Visits(arrays[f"{kind}/states"], arrays[f"{kind}/counts"]) for kind in ("starts", "seen")
    )
    _check_scope(scope, (starts, seen))
    template = Template(scope, Circuit(*(arrays[name] for name in Circuit._fields)))
    if broken := violations(template):
        raise ValueError(f"it holds a network that is {broken[0]}")
    _check_trees(template)
    posterior = None
    if "strengths" in arrays:
        check_strengths(arrays["strengths"], len(template.circuit.kind))
        gram = np.asarray_chkfinite(arrays["gram"], float)
        posterior = Posterior(arrays["strengths"], gram.reshape(2 * [len(template.roots.terms)]))
    return LearnedDynamics(template, starts, seen, msgspec.convert(header, Origin), posterior)


def violations(template: Template) -> list[str]:
    bundle = Bundle.of(template.circuit)
    return validity.violations([bundle], template.schema, len(template.scope.given))


def _check_scope(scope: Scope, visits: tuple[Visits, ...]) -> None:
    sizes = np.array([len(each.labels) for each in (*scope.state, scope.action)])

    def holds_codes(codes: Ints, limits: Ints) -> bool:
        is_table = codes.ndim == 2 and codes.shape[1] == len(limits) and len(codes) > 0
        return is_table and bool(((codes >= 0) & (codes < limits)).all())

    checks = [
        sorted(each for block in scope.blocks for each in block.members) == [*range(len(sizes) - 1)]
    ]
    checks += [holds_codes(values, sizes[list(members)]) for members, values in scope.blocks]
    checks += [
        len(members) > 1 or len(values) == sizes[members[0]] for members, values in scope.blocks
    ]
    checks += [
        0 <= each < len(sizes) - 1 and sizes[each] == 2 for own in scope.tallies for each in own
    ]
    for place, (_, watched, table) in enumerate(scope.registers, len(scope.observations)):
        is_full = THE_ACTION <= watched < place and len(table) == sizes[place]
        checks.append(is_full and holds_codes(table, np.full(sizes[watched], sizes[place])))
    for states, counts in visits:
        is_counted = counts.shape == states.shape[:1] and counts.min() >= 0 and counts.sum() > 0
        checks.append(states.dtype == np.int16 and holds_codes(states, sizes[:-1]) and is_counted)
    if not all(checks):
        raise ValueError("its variables do not fit together")


def _check_trees(template: Template) -> None:
    """Each child of the root must be gates on what is given, down to nodes of its own variable."""
    circuit = template.circuit
    given = len(template.scope.given)
    kind = circuit.kind
    variable = circuit.variable
    owners = circuit.owners()
    own = np.where(kind == UTILITY, len(template.schema.variables), 0) + variable
    gates = np.flatnonzero(kind == SUM)
    for gate in gates:
        own[gate] = own[circuit.child[circuit.first[gate]]]
    possible = np.bincount(owners, circuit.support * circuit.weight, len(kind))
    if not (
        kind[-1] == PRODUCT
        and np.isin(kind[:-1], (LEAF, UTILITY, SUM)).all()
        and ((variable[gates] >= 0) & (variable[gates] < given)).all()
        and (possible[kind == LEAF] > 0).all()
        and np.array_equal(own[template.all_roots], given + np.arange(len(template.all_roots)))
    ):
        raise ValueError("its template is not a product of trees")
