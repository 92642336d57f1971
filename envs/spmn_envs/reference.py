"""One episode stepped by pyRDDLGym's own simulator, behind the compiled simulator's interface."""

from typing import Any

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_envs.parsing import RDDLText, parse
from spmn_envs.problems import Problem
from spmn_envs.variables import action_assignment


def reference_model(text: RDDLText) -> Any:
    """pyRDDLGym's model, with the constraints on actions that it would otherwise drop."""
    model = parse(text)

    def reads_action(rule: Any) -> bool:
        kinds = {model.variable_types.get(name.partition("/")[0]) for name in rule.scope}
        return "action-fluent" in kinds

    rules = [*model.preconditions, *model.ast.domain.constraints]
    model.preconditions = list(filter(reads_action, rules))
    return model


class ReferenceSimulator:
    """Offers what a Gymnasium environment needs of a `Simulator` with one episode."""

    def __init__(self, problem: Problem) -> None:
        from spmn_envs.upstream import RDDLSimulator

        self.problem = problem
        self._simulator = RDDLSimulator(reference_model(problem.text))
        self.begin(0)

    def __reduce__(self) -> tuple[Any, ...]:
        # pyRDDLGym's simulator does not pickle, so a new one takes over its values.
        inner = {name: getattr(self._simulator, name) for name in ("subs", "state", "rng")}
        return type(self), (self.problem,), (inner, self._observed, self.steps)

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any], int]) -> None:
        inner, self._observed, self.steps = state
        vars(self._simulator).update(inner)

    def begin(self, key: int) -> None:
        self.reseed(key)
        self._observed, _ = self._simulator.reset()
        self.steps = 0

    def reseed(self, key: int) -> None:
        """Continue from the present state on another random stream."""
        self._simulator.seed(key)

    def set_states(self, states: Ints) -> None:
        """Continue from one row of values of the problem's leading fluents."""
        (row,) = np.asarray(states).tolist()
        codes = {fluent.name: fluent.default for fluent in self.problem.fluents}
        codes.update(zip(list(codes), row, strict=False))
        simulator = self._simulator
        for name in simulator.rddl.state_fluents:
            initial = np.asarray(simulator.init_values[name])
            values = [codes[each] for each in simulator.rddl.variable_groundings[name]]
            simulator.subs[name] = np.array(values, initial.dtype).reshape(initial.shape)[()]
        self._observed = codes

    def step_one(self, action: int) -> tuple[Ints, float, bool, bool]:
        self._observed, reward, terminated = self._simulator.step(self._prepared(action))
        self.steps += 1
        active = not terminated and self._simulator.check_state_invariants(silent=True)
        return self.observations()[0], reward, terminated, active

    def states(self) -> Ints:
        values = self._simulator.states | self._observed
        return np.array([[each.encode(values[each.name]) for each in self.problem.fluents]])

    def observations(self) -> Ints:
        return self.states()[:, list(self.problem.observed)]

    def is_legal(self, action: int) -> bool:
        return self._simulator.check_action_preconditions(self._prepared(action), silent=True)

    def action_masks(self) -> Bools | None:
        if not self.problem.programs.has_masks:
            return None
        mask = np.array([self.is_legal(action) for action in range(self.problem.action_count)])
        mask[0] |= not mask.any()
        return mask[None]

    def _prepared(self, action: int) -> dict[str, Any]:
        assignment = action_assignment(self.problem.actions[action])
        return self._simulator.prepare_actions_for_sim(assignment)
