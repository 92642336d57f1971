"""What the compiler and the interpreter both say of arithmetic that has no value."""

from typing import Any, NamedTuple

from spmn_envs.trees import quote

PARTIAL_FUNCTIONS = frozenset(
    ("/", "div", "mod", "fmod", "pow", "sqrt", "ln", "log", "acos", "asin", "lngamma")
)
"""These are undefined wherever they give no finite number. Others may overflow, and recover as
`1 / (1 + exp[1000])` does."""

LARGEST_INTEGER = 2**31 - 1
"""In a compiled problem's state."""
LARGEST_EXACT = 2**53
"""Past this, a float skips whole numbers."""

NO_VALUE = "has no finite value"
COMPARES_NON_FINITE = "compares a number that is not finite"
NOT_FINITE = "is not a finite number"
DEAD_END = "an episode reached a state with no legal action"
OUTGROWN = "outgrows a 32-bit integer"


class Cause(NamedTuple):
    """The RDDL expression in which a value became undefined, and how."""

    expression: Any
    complaint: str

    def message(self, result: str) -> str:
        quoted = quote(self.expression)
        return f"{result} is undefined, because '{quoted}' {self.complaint}"


def unmet(rule: Any) -> str:
    """The complaint about a constraint that is false, whatever the action."""
    return f"no action is legal, because the constraint '{quote(rule)}' does not hold"


def broken_at_start(invariant: Any) -> str:
    return f"the initial state breaks the invariant '{quote(invariant)}'"
