"""pyRDDLGym's simulator, held to the rules that the compiler keeps.

It lets no undefined value reach a result, and says what is wrong with an InputError.
The rules for undefined values are those of `spmn_envs.compiler.arithmetic`.
"""

import functools
import itertools
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_envs import undefined
from spmn_envs.parsing import RDDLText, naming_errors, parse
from spmn_envs.trees import conjuncts, names_in, operands
from spmn_envs.undefined import Cause
from spmn_envs.upstream import RDDLSimulator

Arrays = dict[str, Any]
"""The values of lifted fluents by name, with an axis per parameter."""

_METHODS = {"boolean": "logical", "randomvar": "random", "randomvector": "random_vector"}
"""pyRDDLGym's `_sample_` method for a family of expressions, where it has another name."""

_SETTLING: dict[str, tuple[bool, ...]] = {
    **dict.fromkeys(("^", "&", "*"), (False, False)),
    **dict.fromkeys(("forall", "prod"), (False,)),
    "|": (True, True),
    "=>": (False, True),
    "exists": (True,),
}
"""For each operand, the truth value with which it settles the result alone."""
_EXTREMES = ("min", "max", "minimum", "maximum")


class Interpreter(RDDLSimulator):
    """One episode. Values are arrays by lifted fluent, and an object is its index."""

    def __init__(self, text: RDDLText, largest_integer: int) -> None:
        self.text = text
        self._largest_integer = largest_integer
        model = parse(text)
        with naming_errors(f"{text.origin}: pyRDDLGym cannot run this"):
            super().__init__(
                model, rng=np.random.default_rng(), keep_tensors=True, objects_as_strings=False
            )
        self.BINARY["pow"] = _power
        self.AGGREGATION_OPS["prod"] = functools.partial(_unwrapped, np.prod)
        self._methods: dict[int, Callable[..., Any]] = {}
        self._values: dict[int, Any] = {}
        self._alarmed = False
        """Whether NumPy has made a NaN or an infinity. Until then, no value is undefined."""
        self._blame: dict[int, Ints] = {}
        """For an expression with undefined entries, the number of each one's cause, or else 0."""
        self._causes: list[Cause] = []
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
                unfinished = (name for name, each, _ in self.cpfs if each.id not in self._values)
                place = next(unfinished, "the reward or a termination")
                raise InputError(f"in {place}: {' '.join(str(error).split())}") from None

    def reset(self) -> Any:
        with self._evaluating():
            return super().reset()

    def is_legal(self, actions: Arrays) -> bool:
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
        self._alarmed = False
        for record in (self._values, self._blame, self._causes):
            record.clear()
        with (
            naming_errors(self.text.origin),
            np.errstate(all="call", under="ignore", call=self._alarm),
        ):
            yield

    def _alarm(self, *_: Any) -> None:
        self._alarmed = True

    def _require(self, rules: Sequence[Any]) -> None:
        """Refuse a state that breaks a constraint which reads no action."""
        if broken := self._first_with(False, rules, "a constraint"):
            raise InputError(f"{undefined.unmet(broken)}.")

    def _first_with(self, truth: bool, rules: Sequence[Any], place: str) -> Any:
        """The first rule with this truth value, which settles the matter, or else None."""
        for rule in rules:
            if bool(self._sample(rule, self.subs)) == truth and rule.id not in self._blame:
                return rule
        for rule in rules:
            self._check_defined(place, rule)
        return None

    def _check_defined(self, result: str, expression: Any) -> None:
        if expression.id in self._blame:
            cause = self._causes[self._blame[expression.id].max() - 1]
            raise InputError(f"{cause.message(result)}.")

    def _check_result(self, name: str, expression: Any) -> None:
        self._check_defined(name, expression)
        value = np.asarray(self._values[expression.id])
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            raise InputError(f"{name} {undefined.NOT_FINITE}.")
        is_integer = self.rddl.variable_ranges.get(name) == "int"
        if is_integer and np.abs(value).max() > self._largest_integer:
            raise InputError(f"{name} grows past {self._largest_integer:,}.")

    def _sample(self, expr: Any, subs: Any) -> Any:
        method = self._methods.get(expr.id)
        if method is None:
            family, _ = expr.etype
            method = getattr(RDDLSimulator, f"_sample_{_METHODS.get(family, family)}")
            self._methods[expr.id] = method
        value = method(self, expr, subs)
        if self._alarmed:
            value = self._trace(expr, value)
        self._values[expr.id] = value
        return value

    def _sample_product(self, left: Any, right: Any, subs: Any) -> Any:
        """As pyRDDLGym's, whose order of evaluation fixes the draws, but safe from wrapping."""
        if right.etype[0] in ("constant", "pvar"):
            left, right = right, left
        first = self._sample(left, subs)
        if not np.any(first):
            return 1 * first
        second = self._sample(right, subs)
        if np.asarray(first).dtype.kind == np.asarray(second).dtype.kind == "i":
            return _unwrapped(np.multiply, first, second)
        return 1 * first * second

    def _trace(self, expr: Any, value: Any) -> Any:
        """Note which entries of the value are undefined, and return it with 0 * NaN put right."""
        family, operator = expr.etype
        can_settle = family != "pvar" and operator in _SETTLING
        parts = operands(expr)
        # pyRDDLGym skips an operand where the other settles the result, even an undefined other.
        if can_settle and any(each.id in self._blame for each in parts):
            for each in parts:
                if each.id not in self._values:
                    self._sample(each, self.subs)
        parts = [each for each in parts if each.id in self._values]
        inherited = [self._blame.get(each.id, 0) for each in parts]
        if family == "pvar":
            inherited.append(self._blame_of_fluent(expr))
        elif family == "control":
            taken = self._branches_taken(expr)
            inherited = [np.where(taken[each.id], self._blame.get(each.id, 0), 0) for each in parts]
        elif family in ("matrix", "randomvector"):
            inherited = [np.max(each) for each in inherited]
        blame: Any = 0
        for each in inherited:
            blame = np.maximum(blame, _fold(np.max, each, value))

        if family != "pvar":
            complaint, where = self._trouble(family, operator, parts, value)
            if np.any(where):
                self._causes.append(Cause(expr, complaint))
                blame = np.where(np.equal(blame, 0) & where, len(self._causes), blame)
        if can_settle:
            settled = self._settled(expr, value)
            blame = np.where(settled, 0, blame)
            if operator in ("*", "prod"):
                value = np.where(settled, 0, value)[()]
        if np.any(blame):
            self._blame[expr.id] = np.broadcast_to(blame, np.shape(value))
        return value

    def _trouble(self, family: str, operator: str, parts: list[Any], value: Any) -> tuple[str, Any]:
        """What may be wrong with the operation itself, and at which entries it is."""
        given = [self._values[each.id] for each in parts]
        if operator in ("div", "mod"):
            return undefined.NO_VALUE, np.equal(given[1], 0)
        if operator in undefined.PARTIAL_FUNCTIONS:
            return undefined.NO_VALUE, ~np.isfinite(value)
        if operator in _EXTREMES:
            return undefined.COMPARES_NON_FINITE, np.isnan(value)
        if family == "relational" or operator in ("argmin", "argmax"):
            complaint = undefined.COMPARES_NON_FINITE
        elif operator in ("round", "floor", "ceil"):
            complaint = undefined.NO_VALUE  # pyRDDLGym casts these to integers, whatever they are.
        else:
            return "", False
        where = [_fold(np.any, ~np.isfinite(each), value) for each in given]
        return complaint, functools.reduce(np.logical_or, where)

    def _settled(self, expr: Any, value: Any) -> Any:
        """The entries at which some defined operand decides the result alone."""
        settled = np.False_
        for part, truth in zip(operands(expr), _SETTLING[expr.etype[1]], strict=True):
            if part.id in self._values:
                decides = np.not_equal(self._values[part.id], 0) == truth
                is_defined = np.equal(self._blame.get(part.id, 0), 0)
                settled = settled | _fold(np.any, decides & is_defined, value)
        return settled

    def _branches_taken(self, expr: Any) -> dict[int, Any]:
        """For each part of an `if` or a `switch`, the entries at which it counts."""
        subject = expr.args[0]
        chosen = self._values[subject.id]
        if expr.etype[1] == "if":
            branches = [expr.args[2], expr.args[1]]
        else:
            cases, default = self.traced.cached_sim_info(expr)
            branches = [default if case is None else case for case in cases]
        taken: dict[int, Any] = defaultdict(bool, {subject.id: True})
        for index, branch in enumerate(branches):
            taken[branch.id] |= np.equal(chosen, index)
        return taken

    def _blame_of_fluent(self, expr: Any) -> Any:
        name = expr.args[0]
        definition = self.rddl.cpfs[name][1] if name in self.rddl.cpfs else None
        if definition is None or definition.id not in self._blame:
            return 0
        return self._sample_pvar(expr, ChainMap({name: self._blame[definition.id]}, self.subs))


def _fold(reduction: Callable[..., Any], inner: Any, outer: Any) -> Any:
    """Reduce the trailing axes that an aggregate's body has and its result has not."""
    return reduction(inner, axis=tuple(range(np.ndim(outer), np.ndim(inner))))


def _power(base: Any, exponent: Any) -> Any:
    """NumPy refuses a negative power of an integer."""
    return _unwrapped(np.power, base * 1.0 if np.any(exponent < 0) else base, exponent)


def _unwrapped(operation: Callable[..., Any], first: Any, *rest: Any, **settings: Any) -> Any:
    """The operation's result, as floats where 64-bit integers would wrap around."""
    real = operation(first * 1.0, *rest, **settings)
    if np.asarray(first).dtype.kind == "f" or np.abs(real).max() >= np.iinfo(np.int64).max:
        return real
    return operation(first, *rest, **settings)
