"""The variables of a table or a network, and the order in which they become known."""

import functools
import logging
import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets
from spmn_common.errors import InputError, unknown_name

logger = logging.getLogger("spmn")

Label = int | float | str
MISSING = -1
"""The code for a value that is not known."""
MAX_CODES = 2**15 - 1
"""Of one variable, since codes have 16 bits."""
NO_VALUE = ""
"""The only label of a column in which every cell is empty."""
FORMULA_STARTS = ("=", "+", "-", "@")
TRUTH = {"false": 0, "true": 1}
NOT_AVAILABLE = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
"""What programs write in place of a number that is not known."""


@dataclass(frozen=True)
class Variable:
    """A discrete variable. Its values are held as codes: indices into `labels`."""

    name: str
    labels: tuple[Label, ...]
    is_decision: bool = False
    cuts: tuple[float, ...] = ()
    """For a measurement with many values, the upper end of each range but the last."""
    means: tuple[float, ...] = ()
    """For such a measurement, the mean of each range."""

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Variable":
        labels, cuts, means = (tuple(content[name]) for name in ("labels", "cuts", "means"))
        is_sound = (
            0 < len(labels) <= MAX_CODES
            and all(isinstance(each, str) or _is_finite(each) for each in labels)
            and all(map(_is_finite, cuts + means))
            and len(cuts) + bool(cuts) == len(means) == len(labels) * bool(cuts)
            and list(cuts) == sorted(cuts)
        )
        if not is_sound:
            raise ValueError("a variable's labels and ranges do not fit together")
        return cls(str(content["name"]), labels, bool(content["is_decision"]), cuts, means)

    @property
    def is_ordered(self) -> bool:
        return bool(self.cuts) or not any(isinstance(label, str) for label in self.labels)

    @property
    def is_quantity(self) -> bool:
        """Whether a number between two of its values makes sense."""
        return self.is_ordered and not self.is_decision and not set(self.labels) <= {0, 1}

    @property
    def values(self) -> tuple[Label | None, ...]:
        """What each code stands for in an answer."""
        return (None,) if self.labels == (NO_VALUE,) else self.means or self.labels

    @functools.cached_property
    def _codes(self) -> dict[Label, int]:
        folded = {fold(label): i for i, label in enumerate(self.labels) if isinstance(label, str)}
        numbers = {as_number(label): code for code, label in enumerate(self.labels)}
        exact = {label: code for code, label in enumerate(self.labels)}
        return {key: code for key, code in (folded | numbers | exact).items() if key is not None}

    def encode(self, value: Any) -> int:
        """The code for a label, however it is spelt (`2`, `"2.0"`, `" Yes"`), or MISSING."""
        number = as_number(value)
        if self.cuts:
            return MISSING if number is None else int(np.searchsorted(self.cuts, number))
        text = str(value).strip()
        spellings = (text, fold(text), number)
        return next((self._codes[each] for each in spellings if each in self._codes), MISSING)

    def nearest(self, numbers: Floats) -> Ints:
        """For a quantity, the code of each number's range or nearest label. NaN is MISSING."""
        bounds = self.cuts or np.convolve(np.array(self.labels, float), [0.5, 0.5])[1:-1]
        return np.where(np.isnan(numbers), MISSING, np.searchsorted(bounds, numbers))

    def interpret(self, value: Any, strict: bool = False) -> int:
        """As `encode`, with a notice: a new number is the nearest seen, and a new word MISSING."""
        code, number = self.encode(value), as_number(value)
        if code != MISSING or _is_unknown(value):
            return code
        unknown = unknown_name(f"value of {self.name}", value, self.labels)
        if self.is_decision or strict:
            raise unknown
        if self.is_quantity and number is None:
            raise InputError(f"{self.name} takes a number, and '{value}' is none.")
        if self.is_quantity:
            code = int(self.nearest(np.array(number)))
            logger.warning(
                "%s was never %s in the data. Using %s.", self.name, value, self.labels[code]
            )
        else:
            logger.warning("%s The data never had it, so it counts as missing.", unknown)
        return code


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and as_number(value) is not None


def _is_unknown(value: Any) -> bool:
    return value is None or fold(str(value)) in {"", *NOT_AVAILABLE}


def fold(text: str) -> str:
    """What is left of a word without its letter case, outer spaces, full stop and Unicode form."""
    folded = unicodedata.normalize("NFKC", text).strip().casefold()
    if folded.startswith("'") and folded.startswith(FORMULA_STARTS, 1):
        folded = folded[1:]  # The quote that keeps it text in a spreadsheet
    return folded[:-1] if len(folded) > 3 and folded.endswith(".") else folded


def as_number(value: Any) -> float | None:
    """The finite number that a value or its text stands for, if any."""
    try:
        number = float(
            TRUTH.get(value.strip().casefold(), value) if isinstance(value, str) else value
        )
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


@dataclass(frozen=True)
class Utility:
    """A number that adds to the total utility."""

    name: str
    stage: int
    """How many decisions come before it."""
    is_cost: bool = False
    """Whether the user's column is subtracted."""


@dataclass(frozen=True)
class Schema:
    """Variables in their partial order I0 < D1 < I1 < ... < Dn < In, and the utilities.

    Stage t consists of the observations It and the decision that follows them, if any.
    """

    variables: tuple[Variable, ...]
    utilities: tuple[Utility, ...] = ()
    problem: str | None = None
    """The problem whose trajectories these are, if they are trajectories."""

    @functools.cached_property
    def decisions(self) -> tuple[int, ...]:
        return tuple(i for i, variable in enumerate(self.variables) if variable.is_decision)

    @functools.cached_property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @functools.cached_property
    def sizes(self) -> Ints:
        return np.array([len(variable.labels) for variable in self.variables], np.int64)

    @functools.cached_property
    def counts_from_zero(self) -> bool:
        """Whether every label is its own code."""
        return all(each.labels == tuple(range(len(each.labels))) for each in self.variables)

    @functools.cached_property
    def first_slot(self) -> Ints:
        """Where each variable's values start when all values are numbered in one sequence."""
        return offsets(self.sizes)

    def index(self, name: str | int) -> int:
        return match_name("variable", str(name), self.names)

    def commonest(self, mass: Floats) -> Ints:
        """Each variable's code with the most mass, given the mass of all values in one sequence."""
        owner = np.arange(len(self.sizes)).repeat(self.sizes)
        return np.lexsort([-mass, owner])[self.first_slot[:-1]] - self.first_slot[:-1]

    def observations(self, stage: int) -> range:
        bounds = (-1, *self.decisions, len(self.variables))
        return range(bounds[stage] + 1, bounds[stage + 1])

    def utilities_at(self, stage: int) -> list[int]:
        return [index for index, utility in enumerate(self.utilities) if utility.stage == stage]

    def encode_evidence(self, given: Mapping[str, Any], strict: bool = False) -> Ints:
        """One code per variable, with MISSING for those that are not given."""
        codes = np.full(len(self.names), MISSING, np.int16)
        for name, value in given.items():
            index = self.index(name)
            codes[index] = self.variables[index].interpret(value, strict)
        return codes

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Schema":
        variables = tuple(map(Variable.from_json, content["variables"]))
        utilities = tuple(
            Utility(str(each["name"]), int(each["stage"]), bool(each.get("is_cost")))
            for each in content["utilities"]
        )
        return cls(variables, utilities, content["problem"] and str(content["problem"]))


def match_name(kind: str, name: str, names: Sequence[str]) -> int:
    """The position of a name. Case and outer spaces matter only where they tell names apart."""
    found = [index for index, each in enumerate(names) if each == name]
    found = found or [index for index, each in enumerate(names) if fold(each) == fold(str(name))]
    if not found:
        raise unknown_name(kind, name, names)
    if len(found) > 1:
        raise InputError(f"More than one {kind} is called '{name}'.")
    return found[0]
