"""Recurrent networks in model files."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.files import PathLike
from spmn_planning.circuit.arrays import LEAF, PRODUCT, SUM, UTILITY, Circuit
from spmn_planning.circuit.storage import (
    Arrays,
    check_strengths,
    require_valid,
    write_archive,
)
from spmn_planning.data.schema import Variable
from spmn_planning.recurrent.approximate_planning import ApproximatePlan
from spmn_planning.recurrent.lookahead import Lookahead
from spmn_planning.recurrent.memory import Register
from spmn_planning.recurrent.model import Posterior, RecurrentNetwork, Visits
from spmn_planning.recurrent.template import Block, Frame, Template

_SETTINGS = ("is_covered", "most_states", "horizon", "discount", "budget", "problem")


def read_recurrent(path: PathLike, header: Any, arrays: Arrays) -> RecurrentNetwork:
    model = _recurrent(header, arrays)
    require_valid(path, model.violations())
    _check_trees(model.template)
    if "plan/weights" in arrays:
        vars(model)["plan"] = _approximate_plan(model, arrays["plan/pairs"], arrays["plan/weights"])
    return model


def write_recurrent(path: PathLike, model: RecurrentNetwork) -> None:
    frame = model.template.frame
    header = {name: getattr(model, name) for name in _SETTINGS} | {
        "observations": [asdict(each) for each in frame.observations],
        "action": asdict(frame.action),
        "registers": [
            [asdict(each.variable), each.watched, each.table.tolist()] for each in frame.registers
        ],
        "tallies": frame.tallies,
        "blocks": [[each.members, each.values.tolist()] for each in frame.blocks],
    }
    visits = {
        f"{kind}/{name}": array
        for kind in ("starts", "seen")
        for name, array in getattr(model, kind)._asdict().items()
    }
    posterior = model.posterior._asdict() if model.posterior else {}
    arrays = model.template.circuit._asdict() | visits | posterior
    if isinstance(plan := model.plan, ApproximatePlan):
        # It is small, and takes seconds to make. An exact plan is the other way round.
        arrays |= {"plan/pairs": plan.lookahead.pairs, "plan/weights": plan.weights}
    write_archive(path, {"recurrent": header}, arrays)


def _approximate_plan(model: RecurrentNetwork, pairs: Ints, weights: Floats) -> ApproximatePlan:
    pairs, weights = np.ascontiguousarray(pairs, np.int64), np.ascontiguousarray(weights, float)
    lookahead = Lookahead(model.template, pairs, model.discount)
    if not (
        pairs.shape[1:] == (2,)
        and ((pairs >= 0) & (pairs < lookahead.size - len(pairs) - 1)).all()
        and weights.shape[1:] == (lookahead.size,)
        and np.abs(weights).max() < 1e100
    ):
        raise ValueError("its plan does not fit its template")
    return ApproximatePlan(model.template, lookahead, weights, model.steps, model.discount)


def _recurrent(header: Any, arrays: Arrays) -> RecurrentNetwork:
    frame = Frame(
        tuple(map(Variable.from_json, header["observations"])),
        Variable.from_json(header["action"]),
        tuple(
            Register(Variable.from_json(variable), int(watched), np.array(table, np.int64))
            for variable, watched, table in header["registers"]
        ),
        tuple(tuple(map(int, members)) for members in header["tallies"]),
        tuple(
            Block(tuple(members), np.array(values, np.int64))
            for members, values in header["blocks"]
        ),
    )
    starts, seen = (
        Visits(arrays[f"{kind}/states"], arrays[f"{kind}/counts"]) for kind in ("starts", "seen")
    )
    _check_frame(frame, (starts, seen))
    circuit = Circuit(*(arrays[name] for name in Circuit._fields))
    model = RecurrentNetwork(
        Template(frame, circuit), starts, seen, *(header[name] for name in _SETTINGS)
    )
    if not all(isinstance(each, int) for each in (model.most_states, model.steps, model.budget)):
        raise ValueError("its settings are not whole numbers")
    model.check_settings()
    if "strengths" not in arrays:
        return model
    check_strengths(arrays["strengths"], model.nodes)
    terms = len(model.template.schema.utilities)
    gram = np.asarray_chkfinite(arrays["gram"], float).reshape(terms, terms)
    return replace(model, posterior=Posterior(arrays["strengths"], gram))


def _check_frame(frame: Frame, visits: tuple[Visits, ...]) -> None:
    sizes = np.array([len(each.labels) for each in (*frame.state, frame.action)])

    def holds_codes(codes: Ints, limits: Ints) -> bool:
        is_table = codes.ndim == 2 and codes.shape[1] == len(limits) and len(codes) > 0
        return is_table and bool(((codes >= 0) & (codes < limits)).all())

    checks = [
        sorted(each for block in frame.blocks for each in block.members) == [*range(len(sizes) - 1)]
    ]
    checks += [holds_codes(values, sizes[list(members)]) for members, values in frame.blocks]
    checks += [
        len(members) > 1 or len(values) == sizes[members[0]] for members, values in frame.blocks
    ]
    checks += [
        0 <= each < len(sizes) - 1 and sizes[each] == 2 for own in frame.tallies for each in own
    ]
    for place, (_, watched, table) in enumerate(frame.registers, len(frame.observations)):
        is_full = -1 <= watched < place and len(table) == sizes[place]
        checks.append(is_full and holds_codes(table, np.full(sizes[watched], sizes[place])))
    for states, counts in visits:
        is_counted = counts.shape == states.shape[:1] and counts.min() >= 0 and counts.sum() > 0
        checks.append(states.dtype == np.int16 and holds_codes(states, sizes[:-1]) and is_counted)
    if not all(checks):
        raise ValueError("its variables do not fit together")


def _check_trees(template: Template) -> None:
    """Each child of the root must be gates on what is given, down to nodes of its own variable."""
    circuit, given = template.circuit, len(template.frame.given)
    kind, variable, owners = circuit.kind, circuit.variable, circuit.owners()
    own = np.where(kind == UTILITY, len(template.schema.variables), 0) + variable
    gates = np.flatnonzero(kind == SUM)
    for gate in gates:
        own[gate] = own[circuit.child[circuit.first[gate]]]
    on_action = gates[variable[gates] == len(template.frame.state)]
    possible = np.bincount(owners, circuit.support * circuit.weight, len(kind))
    if not (
        kind[-1] == PRODUCT
        and np.isin(kind[:-1], (LEAF, UTILITY, SUM)).all()
        and ((variable[gates] >= 0) & (variable[gates] < given)).all()
        and (circuit.low[on_action] == circuit.high[on_action]).all()
        and (possible[kind == LEAF] > 0).all()
        and np.array_equal(own[template.roots], given + np.arange(len(template.roots)))
    ):
        raise ValueError("its template is not a product of trees")
