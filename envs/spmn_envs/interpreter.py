"""pyRDDLGym's simulator, held to the rules that the compiler keeps.

It lets no undefined value reach a result, and says what is wrong with an InputError.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_envs import undefined
from spmn_envs.parsing import RDDLText, naming_errors, parse
from spmn_envs.tracing import TracingSimulator
from spmn_envs.trees import conjuncts, names_in

Arrays = dict[str, Any]
"""The values of lifted fluents by name, with an axis per parameter."""


class Interpreter(TracingSimulator):
    """One episode of a problem."""

    def __init__(self, text: RDDLText, largest_integer: int) -> None:
        self.text = text
        self._largest_integer = largest_integer
        model = parse(text)
        with naming_errors(f"{text.origin}: pyRDDLGym cannot run this"):
            super().__init__(model)
        self._action_rules: list[Any] = []
        self._state_rules: list[Any] = []
        constant_rules: list[Any] = []
        for rule in itertools.chain(*map(conjuncts, model.preconditions)):
            kinds = {model.variable_types.get(name) for name in names_in(rule)}
            if "action-fluent" in kinds:
                self._action_rules.append(rule)
            else:
                (self._state_rules if "state-fluent" in kinds else constant_rules).append(rule)
        self.reset()
        with self._evaluating():
            self._require(constant_rules)
            if broken := self._first_with(False, model.invariants, "an invariant"):
                raise InputError(f"{undefined.broken_at_start(broken)}.")

    def __reduce__(self) -> tuple[Any, ...]:
        # pyRDDLGym's simulator does not pickle, so a new one takes over its values.
        kept = {name: getattr(self, name) for name in ("subs", "state", "rng")}
        return type(self), (self.text, self._largest_integer), kept

    def step(self, actions: Arrays) -> Any:
        with self._evaluating():
            self._require(self._state_rules)
            try:
                return super().step(actions)
            except InputError:
                raise
            except (ValueError, ArithmeticError) as error:
                unfinished = (name for name, each, _ in self.cpfs if self.value_of(each) is None)
                place = next(unfinished, "the reward or a termination")
                raise InputError(f"in {place}: {' '.join(str(error).split())}") from None

    def reset(self) -> Any:
        with self._evaluating():
            return super().reset()

    def is_legal(self, actions: Arrays) -> bool:
        if not self._action_rules:
            return True
        self.subs.update(actions)
        with self._evaluating():
            return not self._first_with(False, self._action_rules, "a constraint")

    def refuse_dead_end(self) -> NoReturn:
        with self._evaluating():
            self._require(self._state_rules)
            raise InputError(f"{undefined.DEAD_END}.")

    def is_terminal(self) -> bool:
        with self._evaluating():
            return self.check_terminal_states()

    def keeps_invariants(self) -> bool:
        if not self.rddl.invariants:
            return True
        with self._evaluating():
            return not self._first_with(False, self.rddl.invariants, "an invariant")

    def row(self, names: Sequence[str]) -> np.ndarray:
        """The present values of some lifted fluents' groundings, in the model's order."""
        return np.concatenate([np.zeros(0, int), *(np.ravel(self.subs[name]) for name in names)])

    def arrays(self, names: Sequence[str], row: Sequence[Any] | Ints) -> Arrays:
        """The inverse of `row`."""
        found, start = {}, 0
        for name in names:
            like = np.asarray(self.init_values[name])
            values = np.array(row[start : start + like.size], like.dtype)
            found[name] = values.reshape(like.shape)[()]
            start += like.size
        return found

    def check_terminal_states(self) -> bool:
        return bool(self._first_with(True, self.rddl.terminations, "a termination"))

    def sample_reward(self) -> float:
        """pyRDDLGym calls this once it has the next state, so the step's results are all here."""
        for name in (*self.rddl.prev_state, *self.rddl.observ_fluents):
            self._check_result(name.removesuffix("'"), self.rddl.cpfs[name][1])
        reward = super().sample_reward()
        self._check_result("the reward", self.rddl.reward)
        return reward

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        with naming_errors(self.text.origin), self.tracing():
            yield

    def _require(self, rules: Sequence[Any]) -> None:
        """Refuse a state that breaks a constraint which reads no action."""
        if broken := self._first_with(False, rules, "a constraint"):
            raise InputError(f"{undefined.unmet(broken)}.")

    def _first_with(self, truth: bool, rules: Sequence[Any], place: str) -> Any:
        """The first rule with this truth value, which settles the matter, or else None."""
        for rule in rules:
            if bool(self._sample(rule, self.subs)) == truth and not self.cause_of(rule):
                return rule
        for rule in rules:
            self._check_defined(place, rule)
        return None

    def _check_defined(self, result: str, expression: Any) -> None:
        if cause := self.cause_of(expression):
            raise InputError(f"{cause.message(result)}.")

    def _check_result(self, name: str, expression: Any) -> None:
        self._check_defined(name, expression)
        value = self.value_of(expression)
        kind = self.rddl.variable_ranges.get(name, "real")
        if kind not in ("real", "int"):
            return
        size = np.abs(value).max() if isinstance(value, np.ndarray) else abs(value)
        if not size < math.inf:
            raise InputError(f"{name} {undefined.NOT_FINITE}.")
        if kind == "int" and size > self._largest_integer:
            raise InputError(f"{name} grows past {self._largest_integer:,}.")
