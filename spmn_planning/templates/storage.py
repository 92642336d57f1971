"""Learned dynamics as the header and arrays of a model file."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.circuit import validity
from spmn_planning.circuit.arrays import LEAF, NONE, PRODUCT, SUM, UTILITY, Circuit
from spmn_planning.circuit.bundles import Bundle
from spmn_planning.circuit.storage import Arrays, check_strengths
from spmn_planning.data.variable import MAX_CODES, Variable
from spmn_planning.templates.actions import ActionPart
from spmn_planning.templates.dynamics import LearnedDynamics, Origin
from spmn_planning.templates.memory import THE_ACTION, Register
from spmn_planning.templates.scales import is_evenly_spaced
from spmn_planning.templates.template import Block, Posterior, Scope, Template
from spmn_planning.templates.trends import Trend
from spmn_planning.templates.visits import Visits

_Table = list[list[int]]


@dataclass(frozen=True)
class _StoredScope:
    observations: tuple[Variable, ...]
    action: Variable
    registers: list[tuple[Variable, int, _Table]]
    tallies: tuple[tuple[int, ...], ...]
    blocks: list[tuple[tuple[int, ...], _Table]]
    parts: tuple[tuple[Variable, list[int]], ...] = ()
    trends: tuple[Trend, ...] = ()


def to_stored(dynamics: LearnedDynamics) -> tuple[dict[str, Any], Arrays]:
    scope = dynamics.template.scope
    stored = _StoredScope(
        scope.observations,
        scope.action,
        [(variable, watched, table.tolist()) for variable, watched, table in scope.registers],
        scope.tallies,
        [(members, values.tolist()) for members, values, _ in scope.blocks],
        tuple((variable, codes.tolist()) for variable, codes in scope.parts),
        scope.trends,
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
    trend_of: dict[Any, int] = {(each.member,): index for index, each in enumerate(stored.trends)}
    scope = Scope(
        stored.observations,
        stored.action,
        tuple(
            Register(name, watched, np.array(table)) for name, watched, table in stored.registers
        ),
        stored.tallies,
        tuple(
            Block(members, np.array(values), trend_of.get(members, NONE))
            for members, values in stored.blocks
        ),
        tuple(ActionPart(variable, np.array(codes)) for variable, codes in stored.parts),
        stored.trends,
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
    for members, values, trend in scope.blocks:
        if trend == NONE:
            checks.append(holds_codes(values, sizes[list(members)]))
            checks.append(len(members) > 1 or len(values) == sizes[members[0]])
        else:
            checks.append(holds_codes(values + MAX_CODES, np.array([2 * MAX_CODES])))
            checks.append(
                is_evenly_spaced(scope.state[members[0]])
                and bool((np.diff(values[:, 0]) > 0).all())
            )
    for variable, codes in scope.parts:
        checks.append(
            len(codes) == sizes[-1]
            and holds_codes(codes[:, None], np.array([len(variable.labels)]))
        )
    for member, size, terms in scope.trends:
        checks.append(0 <= member < len(scope.observations) and 0 < size <= MAX_CODES)
        checks += [abs(amount) < 1e100 for amount, _ in terms]
        checks += [
            0 <= variable < scope.first_trend
            and 0 <= low <= high < len(scope.given[variable].labels)
            and not (is_ramp and variable == len(scope.state))
            for _, factors in terms
            for variable, low, high, is_ramp in factors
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
