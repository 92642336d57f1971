"""A discrete variable, and the one rule by which values become its codes."""

import functools
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, unknown_name
from spmn_planning.data.cells import NOT_AVAILABLE, Kind, Number, read_cells, spell
from spmn_planning.data.words import case_matters, fold

logger = logging.getLogger("spmn")

Label = bool | int | float | str
MISSING = -1
"""The code for a value that is not known."""
MAX_CODES = 2**15 - 1
"""Of one variable, since codes have 16 bits."""
NO_VALUE = ""
"""The only label of a column in which every cell is empty."""
NO_CHOICE = "(none)"
"""The last label of a decision that some cases never reach."""
_FAR = 0.5
"""A number is far outside the data once it is past them by this share of their span. New cases
from a bell curve almost never are, and those in other units usually are."""
_LARGEST = np.finfo(float).max


class Bins(NamedTuple):
    """A number's code is that of the first bound that it does not exceed.

    NaN and infinity go past every bound, to the last code, which is MISSING.
    """

    bounds: Floats
    """[n], sorted"""
    codes: Ints
    """[n + 1]"""
    low: float
    high: float
    """A number beyond these two is far outside the data."""


@dataclass(frozen=True)
class Variable:
    """Its values are held as codes: indices into `labels`."""

    name: str
    labels: Annotated[tuple[Label, ...], msgspec.Meta(min_length=1, max_length=MAX_CODES)]
    is_decision: bool = False
    cuts: tuple[float, ...] = ()
    """If the labels are ranges, the upper end of each but the last."""
    means: tuple[float, ...] = ()
    """The mean of each range."""
    kind: Kind = field(default="number", repr=False)
    """What the ranges are of."""
    span: tuple[float, float] | None = field(default=None, repr=False)
    """The least and the greatest number in the ranges. Model versions 1 and 2 lack it."""

    def __post_init__(self) -> None:
        numbers = [each for each in self.labels if not isinstance(each, str)]
        if not all(map(math.isfinite, (*numbers, *self.cuts, *self.means, *(self.span or ())))):
            raise ValueError("a variable holds a number that is not finite")
        ranges = len(self.labels) if self.cuts else 0
        is_sorted = list(self.cuts) == sorted(self.cuts)
        if not (is_sorted and len(self.means) == ranges == len(self.cuts) + bool(self.cuts)):
            raise ValueError("a variable's labels and ranges do not fit together")
        if self.kind != "number" and not (self.cuts and max(map(abs, self._numbers)) < 1e12):
            raise ValueError("a variable's dates are not in the calendar")

    @functools.cached_property
    def is_ordered(self) -> bool:
        """A whole number that no float can hold is a code, like a word."""
        return bool(self.cuts) or all(
            not isinstance(label, str) and float(label) == label for label in self.labels
        )

    @functools.cached_property
    def is_quantity(self) -> bool:
        """Whether a number between two of its values makes sense."""
        return self.is_ordered and not self.is_decision and not set(self.labels) <= {0, 1}

    @property
    def values(self) -> tuple[Label | None, ...]:
        """What each code stands for. A date or a time is in seconds: see `shown`."""
        return self.means or tuple(
            None if label in (NO_VALUE, NO_CHOICE) else label for label in self.labels
        )

    def shown(self, value: Any) -> Any:
        """One of `values`, or a mean of them, as an answer gives it: dates and times are text."""
        if self.kind == "number":
            return value
        grain = math.gcd(*map(round, self.means), 86_400)
        return spell(value if value in self.means else round(value / grain) * grain, self.kind)

    def above(self, code: int) -> str:
        """The boundary after a code. Numbers go up to it, and dates and times stop short of it."""
        if self.kind == "number":
            return spell((self.cuts or self.labels)[code])  # type: ignore[arg-type]
        return spell(math.nextafter(self.cuts[code], math.inf), self.kind)

    @functools.cached_property
    def bins(self) -> Bins:
        """A quantity takes any number, in its range or as its nearest label. Others take theirs."""
        if self.cuts:
            bounds, codes = np.array(self.cuts, float), np.arange(len(self.labels))
            least, greatest = self.span or (self.means[0], self.means[-1])
        else:
            own = {
                number: code for (kind, number), code in self._meanings.items() if kind == "number"
            }
            numbers = np.array(sorted(each for each in own if float(each) == each), float)
            codes = np.array([own[each] for each in numbers.tolist()], np.int64)
            just_below = np.nextafter(numbers, -np.inf)
            if not self.is_quantity:
                between = np.column_stack([codes, np.full(len(codes), MISSING)])
                bounds = np.column_stack([just_below, numbers]).ravel()
                return Bins(bounds, np.append(MISSING, between), -np.inf, np.inf)
            bounds = np.minimum(numbers[:-1] / 2 + numbers[1:] / 2, just_below[1:])
            least, greatest = numbers[[0, -1]].tolist()
        margin = _FAR * (greatest - least) or math.inf
        return Bins(
            np.concatenate([[-np.inf], bounds, [_LARGEST]]),
            np.concatenate([[MISSING], codes, [MISSING]]),
            least - margin,
            greatest + margin,
        )

    def encode_numbers(self, numbers: Floats) -> Ints:
        """Each number's code under `bins`."""
        return self.bins.codes[self.bins.bounds.searchsorted(numbers)]

    def encode_observed(self, labels: Sequence[Label] | None, values: np.ndarray) -> Ints:
        """The codes of an observation of trajectories: plain numbers, or indices into `labels`."""
        if not labels:
            return self.encode_numbers(values)
        indices = values.astype(np.int16) if values.dtype.kind == "f" else values
        if labels == self.labels:
            return indices
        return np.array([*map(self.encode, labels)], np.int16)[indices]

    def notice_far(self, numbers: Floats) -> None:
        """Give a notice if any of the numbers is far outside the data."""
        far = numbers[(numbers < self.bins.low) | (numbers > self.bins.high)]
        if len(far):
            seen = self.span or (min(self._numbers), max(self._numbers))
            logger.warning(
                "%s = %s is far outside the data, which ran from %s to %s. "
                "The nearest value stands in.",
                self.name,
                *(spell(each, self.kind) for each in (far[0].item(), *seen)),
            )

    def encode(self, value: Any) -> int:
        """The code of a label, however it is spelt (`2`, `"2.0"`, `" Yes"`), or of a range."""
        text = str(value).strip()
        if text in self._texts:
            return self._texts[text]
        (meaning,), kind, doubt = read_cells([text if isinstance(value, str) else value])
        return self.find(text, kind, None if doubt else meaning)

    def find(self, text: str, kind: Kind, meaning: Number | None) -> int:
        """As `encode`, for a cell that was read with its column. MISSING if no one label fits."""
        if self.cuts:
            is_own = meaning is not None and kind == self.kind
            return int(self.encode_numbers(np.array(meaning, float))) if is_own else MISSING
        if text in self._texts:
            return self._texts[text]
        if meaning is not None and (kind, meaning) in self._meanings:
            return self._meanings[kind, meaning]
        alike = self._words.get(fold(text), [])
        is_same = len(alike) == 1 and (len(text) <= 2 or not case_matters([text, *alike]))
        return self._texts[alike[0]] if is_same else MISSING

    def interpret(self, value: Any, strict: bool = False) -> int:
        """As `encode`, with a notice: a new number is the nearest seen, and a new word MISSING."""
        text = str(value).strip()
        if not self.cuts and (code := self.encode(value)) != MISSING:
            return code
        if value is None or fold(text) in {"", "nat", *NOT_AVAILABLE}:
            return MISSING
        if (self.is_decision or strict) and not self.cuts:
            raise unknown_name(f"value of {self.name}", value, self.labels)
        if not (self.is_quantity or self.cuts):
            unknown = unknown_name(f"value of {self.name}", value, self.labels)
            logger.warning("%s The data never had it, so it counts as missing.", unknown)
            return MISSING
        (meaning,), kind, doubt = read_cells([text if isinstance(value, str) else value])
        if doubt:
            raise InputError(f"For {self.name}, {doubt.problem.format(text)}")
        if meaning is None or kind != self.kind:
            raise InputError(f"{self.name} takes a {self.kind}, and '{value}' is none.")
        code = int(self.encode_numbers(np.asarray(float(meaning))))
        if not self.bins.low <= meaning <= self.bins.high:
            self.notice_far(np.array([meaning], float))
        elif not self.cuts:
            logger.warning(
                "%s was never %s in the data. Using %s.", self.name, value, self.labels[code]
            )
        return code

    @property
    def _numbers(self) -> tuple[Any, ...]:
        return (*self.cuts, *self.means, *(self.span or ())) or self.labels

    @functools.cached_property
    def _texts(self) -> dict[str, int]:
        """A number is left to be read with its column, where `1.125` may be over a thousand."""
        labels = enumerate(() if self.cuts else self.labels)
        return {label: code for code, label in labels if isinstance(label, str)}

    @functools.cached_property
    def _words(self) -> dict[str, list[str]]:
        words = defaultdict(list)
        for text in self._texts:
            words[fold(text)].append(text)
        return words

    @functools.cached_property
    def _meanings(self) -> dict[tuple[Kind, Number], int]:
        """What only one label means. If `1.1` and `1.10` are labels, the number is neither."""
        if self.is_ordered:
            return {("number", label): code for code, label in enumerate(self.labels)}  # type: ignore[misc]
        meanings, kind, doubt = read_cells(self.labels)
        codes: dict[tuple[Kind, Number], int] = {}
        for code, meaning in enumerate(() if doubt else meanings):
            if meaning is not None:
                codes[kind, meaning] = MISSING if (kind, meaning) in codes else code
        return codes
