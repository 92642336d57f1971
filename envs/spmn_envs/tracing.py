"""pyRDDLGym's evaluation of expressions, with undefined values traced through its arrays.

The rules are those of `spmn_envs.compiler.arithmetic`.
"""

import functools
from collections import ChainMap, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from spmn_common.arrays import Ints
from spmn_envs import undefined
from spmn_envs.trees import operands
from spmn_envs.undefined import Cause
from spmn_envs.upstream import RDDLSimulator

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


class TracingSimulator(RDDLSimulator):
    """Values are arrays by lifted fluent, and an object is its index."""

    def __init__(self, model: Any) -> None:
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

    def tracing(self) -> np.errstate:
        """A context in which to evaluate expressions, each at most once."""
        self._alarmed = False
        for record in (self._values, self._blame, self._causes):
            record.clear()
        return np.errstate(all="call", under="ignore", call=self._alarm)

    def value_of(self, expression: Any) -> Any:
        """None if it has not been evaluated in this context."""
        return self._values.get(expression.id)

    def cause_of(self, expression: Any) -> Cause | None:
        """Why some entry of its value is undefined, if one is."""
        blame = self._blame.get(expression.id)
        return None if blame is None else self._causes[blame.max() - 1]

    def _alarm(self, *_: Any) -> None:
        self._alarmed = True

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
        if not (first.any() if isinstance(first, np.ndarray) else first):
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
