"""RDDL's rules for types, names and dependencies, checked before any simulator sees a problem.

pyRDDLGym checks many of them only when an episode meets them, and some never.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from spmn_common.errors import InputError, unknown_name
from spmn_envs.undefined import LARGEST_INTEGER, OUTGROWN

Scope = dict[str, str]
"""The type of each free variable."""

_NUMBERS = ("bool", "int", "real")
"""Each may stand where a later one is needed. Any other type is one of objects."""
_LITERALS = {bool: "bool", int: "int", float: "real"}

# fmt: off
_REAL_FUNCTIONS = (
    "cos", "sin", "tan", "acos", "asin", "atan", "cosh", "sinh", "tanh", "exp", "ln", "sqrt",
    "lngamma", "gamma",
)
# fmt: on
_SIGNATURES: dict[str, tuple[tuple[str, ...], str | None]] = {
    **dict.fromkeys(_REAL_FUNCTIONS, (("real",), "real")),
    **dict.fromkeys(("sgn", "round", "floor", "ceil", "Poisson", "Geometric"), (("real",), "int")),
    **dict.fromkeys(("/", "log", "hypot"), (("real", "real"), "real")),
    **dict.fromkeys(("div", "mod"), (("int", "int"), "int")),
    **dict.fromkeys(("*", "min", "max", "pow", "fmod"), (("real", "real"), None)),
    **dict.fromkeys(("<", "<=", ">", ">="), (("real", "real"), "bool")),
    **dict.fromkeys(("^", "&", "|", "=>", "<=>"), (("bool", "bool"), "bool")),
    "~": (("bool",), "bool"),
    "abs": (("real",), None),
    "Bernoulli": (("real",), "bool"),
    "Binomial": (("int", "real"), "int"),
    "NegativeBinomial": (("real", "real"), "int"),
}
"""What each operation takes and gives. None is int for whole arguments, and otherwise real."""

_UNKNOWN_TO_STEP = {"observ-fluent"}
_UNKNOWN_TO_STATE = {"observ-fluent", "next-state-fluent", "action-fluent"}


def check_values(model: Any) -> None:
    """Refuse a value in the instance that is not of its fluent's type."""
    for kind, members in model.type_to_objects.items():
        if not members:
            raise InputError(f"the type {kind} has no values.")
    entries = [
        *getattr(model.ast.instance, "init_state", ()),
        *model.ast.non_fluents.init_non_fluent,
    ]
    for (name, _), value in entries:
        needed = model.variable_ranges[name]
        # pyRDDLGym has checked the values that are objects.
        if not isinstance(value, str) and not _fits(_LITERALS[type(value)], needed):
            raise InputError(f"{name} is of type {needed}, and cannot be {str(value).lower()}.")
    for name, values in (model.state_fluents | model.action_fluents).items():
        if model.variable_ranges[name] == "int" and np.max(np.abs(values)) > LARGEST_INTEGER:
            raise InputError(f"{name} {OUTGROWN}.")
    for name, groundings in model.variable_groundings.items():
        if len(model.variable_params[name]) > 1 and len(set(groundings)) < len(groundings):
            raise InputError(f"objects with '__' in their names make {name}'s names ambiguous.")


def check_domain(model: Any) -> None:
    """Refuse a declaration or an expression that breaks the language's rules."""
    for fluent in model.ast.domain.pvariables:
        if fluent.name.endswith("'"):
            raise InputError(f"{fluent.name} must be declared without its prime.")
        if fluent.range not in _NUMBERS and fluent.range not in model.type_to_objects:
            known = [*_NUMBERS, *model.type_to_objects]
            raise InputError(f"in {fluent.name}: {unknown_name('type', fluent.range, known)}")

    for name, (parameters, expression) in model.cpfs.items():
        kind = model.variable_types[name]
        if kind in ("state-fluent", "action-fluent", "non-fluent"):
            hint = f" Did you mean {name}'?" if kind == "state-fluent" else ""
            raise InputError(f"the {kind} {name} cannot have a definition in cpfs.{hint}")
        checker = _Checker(model, name, _UNKNOWN_TO_STEP)
        checker.check(expression, parameters, model.variable_ranges[name])
    _Checker(model, "the reward", _UNKNOWN_TO_STEP).check(model.reward, [], "real")
    for place, rules, unknown in (
        ("a constraint", model.preconditions, _UNKNOWN_TO_STEP),
        ("a termination", model.terminations, _UNKNOWN_TO_STATE),
        ("an invariant", model.invariants, _UNKNOWN_TO_STATE),
    ):
        for rule in rules:
            _Checker(model, place, unknown).check(rule, [], "bool")


class _Checker:
    """Finds the types of the expressions in one place, which may not read `unknown` kinds."""

    def __init__(self, model: Any, place: str, unknown: set[str]) -> None:
        self._model = model
        self._place = place
        self._unknown = unknown

    def check(self, expression: Any, parameters: Sequence[tuple[str, str]], needed: str) -> None:
        try:
            found = self._type(expression, self._extend({}, parameters))
            _require("the expression", found, needed)
        except InputError as error:
            stop = "" if str(error).endswith((".", "?")) else "."
            raise InputError(f"in {self._place}: {error}{stop}") from None

    def _type(self, expression: Any, scope: Scope) -> str:
        if isinstance(expression, str):
            return self._name(expression, [], scope)
        family, operator = expression.etype
        args = expression.args
        match family:
            case "constant":
                return _LITERALS[type(args)]
            case "pvar":
                return self._name(args[0], args[1] or [], scope)
            case "aggregation":
                return self._aggregate(operator, [arg[1] for arg in args[:-1]], args[-1], scope)
            case "control" if operator == "if":
                _require("the condition of an if", self._type(args[0], scope), "bool")
                branches = self._type(args[1], scope), self._type(args[2], scope)
                return _common("the branches of an if", branches)
            case "control":
                return self._switch(self._type(args[0], scope), args[1:], scope)
            case "randomvar" if operator.endswith("(p)"):
                return self._aggregate(operator, [arg[1] for arg in args[:-1]], args[-1][0], scope)
            case "randomvar" if "Discrete" in operator:
                return self._discrete(args[0][1], [case for _, case in args[1:]], scope)
            case "randomvector" | "matrix":
                # Only pyRDDLGym runs these, and it checks their arguments when it loads them.
                return "int" if operator == "Multinomial" else "real"
            case "pyfunc":
                raise InputError(f"the Python function ${operator} cannot be called")
            case "UNKOWN":  # As pyRDDLGym spells it
                raise InputError(f"there is no aggregate {expression[0]}_")
        return _result(family, operator, [self._type(arg, scope) for arg in args])

    def _name(self, name: str, parameters: Sequence[Any], scope: Scope) -> str:
        model = self._model
        if name.startswith("?"):
            if name not in scope:
                raise InputError(f"the variable {name} is not bound")
            return scope[name]
        literal = name.removeprefix("@")
        if not parameters and literal in model.object_to_type:
            if model.variable_params.get(name) == []:
                raise InputError(f"{name} is both a fluent and an object. Rename one of them")
            return model.object_to_type[literal]
        if name not in model.variable_params:
            raise unknown_name("name", name, [*model.variable_params, *model.object_to_type])
        if model.variable_types[name] in self._unknown:
            raise InputError(f"the {model.variable_types[name]} {name} cannot be read here")
        needed = model.variable_params[name]
        given = [self._type(parameter, scope) for parameter in parameters]
        if given != needed:
            raise InputError(
                f"{name} takes ({', '.join(needed)}) but is given ({', '.join(given)})"
            )
        return model.variable_ranges[name]

    def _aggregate(
        self, operator: str, variables: Sequence[tuple[str, str]], body: Any, scope: Scope
    ) -> str:
        found = self._type(body, self._extend(scope, variables))
        name = operator.removesuffix("(p)")
        is_logical = name in ("forall", "exists")
        _require(f"the body of {name}", found, "bool" if is_logical else "real")
        if name in ("argmin", "argmax", "Discrete", "UnnormDiscrete"):
            if len(variables) > 1:
                raise InputError(f"{name} ranges over one variable, not {len(variables)}")
            return variables[0][1]
        return "bool" if is_logical else "real" if name == "avg" else _arithmetic([found])

    def _switch(self, subject: str, cases: Sequence[Any], scope: Scope) -> str:
        labelled = [case for kind, case in cases if kind == "case"]
        defaults = [case for kind, case in cases if kind == "default"]
        labels = [label if isinstance(label, str) else label.args[0] for label, _ in labelled]
        for label, _ in labelled:
            _common("a switch and its case", [subject, self._type(label, scope)])
        literals = [label.removeprefix("@") for label in labels]
        literals = [label for label in literals if label in self._model.object_to_type]
        _require_distinct("the case", literals + ["default"] * len(defaults))
        if not defaults and set(literals) != set(self._model.type_to_objects.get(subject, [None])):
            raise InputError(f"a switch on {subject} misses a case and has no default")
        bodies = [*(body for _, body in labelled), *defaults]
        return _common("the cases of a switch", [self._type(body, scope) for body in bodies])

    def _discrete(self, kind: str, cases: Sequence[tuple[str, Any]], scope: Scope) -> str:
        labels = sorted(label.removeprefix("@") for label, _ in cases)
        if labels != sorted(self._model.type_to_objects.get(kind, ())):
            raise InputError(f"Discrete must give one probability for each value of {kind}")
        for _, chance in cases:
            _require("a probability", self._type(chance, scope), "real")
        return kind

    def _extend(self, scope: Scope, variables: Sequence[tuple[str, str]]) -> Scope:
        _require_distinct("the variable", [name for name, _ in variables])
        for _, kind in variables:
            if kind not in self._model.type_to_objects:
                raise unknown_name("type", kind, self._model.type_to_objects)
        return {**scope, **dict(variables)}


def _result(family: str, operator: str, given: list[str]) -> str:
    """The type that an operator, a function or a distribution gives."""
    if operator in ("==", "~="):
        _common(f"the two sides of {operator}", given)
        return "bool"
    if family == "randomvar" and operator in ("KronDelta", "DiracDelta"):
        if operator == "KronDelta" and given == ["real"]:
            raise InputError("KronDelta is given a real number. Use DiracDelta")
        return given[0]
    if operator in _SIGNATURES:
        needed, result = _SIGNATURES[operator]
    elif family == "func":
        raise unknown_name("function", operator, [name for name in _SIGNATURES if name.islower()])
    else:  # A sum, a difference, a sign or a continuous distribution
        needed = ("real",) * len(given)
        result = "real" if family == "randomvar" else None
    if len(given) != len(needed):
        raise InputError(f"{operator} takes {len(needed)} argument(s), not {len(given)}")
    for found, wanted in zip(given, needed, strict=True):
        _require(f"an argument of {operator}", found, wanted)
    return result or _arithmetic(given)


def _arithmetic(given: Sequence[str]) -> str:
    return "real" if "real" in given else "int"


def _common(what: str, types: Sequence[str]) -> str:
    for widest in types:
        if all(_fits(each, widest) for each in types):
            return widest
    raise InputError(f"{what} are of different types: {' and '.join(dict.fromkeys(types))}")


def _fits(found: str, needed: str) -> bool:
    if found in _NUMBERS and needed in _NUMBERS:
        return _NUMBERS.index(found) <= _NUMBERS.index(needed)
    return found == needed


def _require(what: str, found: str, needed: str) -> None:
    if not _fits(found, needed):
        hint = ". Use div, floor, ceil or round" if (found, needed) == ("real", "int") else ""
        wanted = "a number" if needed == "real" else needed
        raise InputError(f"{what} gives {found} where {wanted} is needed{hint}")


def _require_distinct(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{what} {name} is repeated")
