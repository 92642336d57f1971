"""Where a number is heading: a sum of products of ramps and steps, as in Friedman's MARS.

The number's tree then has only the rest to explain, which is alike over its whole range.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints

_MOST_ROWS = 12_000
_MOST_CANDIDATES = 500
"""Their Gram matrix then takes a tenth of a second."""
_MOST_TERMS = 24
_KNOTS = 9
_MOST_ACTIONS = 64
"""With more, only their parts can bear on a trend."""
_LEAST_F = 20.0
"""How many times the noise's variance a term must explain, as the best of hundreds."""
_ROUNDING_NOISE = 1 / 6
"""The variance that a grid adds to the difference of two numbers."""
_OUTLYING = 8.0
"""In median errors. Such a row is some event, which is for the tree to explain."""
_LEAST_WHOLE_SLOPE = 0.25
"""Bounds flatten a slope of 1 down to about this."""
_MOST_WHOLE_TERMS = 3


class Factor(NamedTuple):
    """A ramp counts how far a code lies into a range. A step is 1 within the range."""

    variable: int
    low: int
    high: int
    is_ramp: bool

    def at(self, codes: Ints) -> Floats:
        own = codes[self.variable].astype(float)
        if self.is_ramp:
            return own.clip(self.low, self.high) - self.low
        return 1.0 * ((own >= self.low) & (own <= self.high))


Product = tuple[Factor, ...]


class Trend(NamedTuple):
    """Its code is the sum of the terms, rounded, and kept from 0 to below `size`."""

    member: int
    """The observation that it is for."""
    size: int
    terms: tuple[tuple[float, Product], ...]

    def at(self, codes: Ints) -> Ints:
        """`codes` is [state, action and its parts; rows]."""
        return np.rint(_sum(self.terms, codes).clip(0, self.size - 1)).astype(np.int16)


class TrendFinder:
    """`codes` has the state, the action and its parts. `is_number` marks those that may ramp."""

    def __init__(
        self, codes: Ints, sizes: Sequence[int], is_number: Bools, action: int, following: Ints
    ) -> None:
        some = slice(None, None, 1 + codes.shape[1] // _MOST_ROWS)
        self._all_codes = codes
        self._codes = codes[:, some]
        self._following = following[:, some]
        self._sizes = sizes
        self._lines = [
            Factor(each, 0, sizes[each] - 1, True) for each in np.flatnonzero(is_number).tolist()
        ]
        self._candidates = [*itertools.islice(self._products(action), _MOST_CANDIDATES)]
        design = np.array([_product(each, self._codes) for each in self._candidates])
        self._means = design.mean(axis=1)
        self._widths = design.std(axis=1) + 1e-9
        self._design = (design - self._means[:, None]) / self._widths[:, None]
        self._gram = self._design @ self._design.T

    def fitted(self, member: int) -> Trend:
        """By least squares."""
        change, is_used = self._change(member)
        chosen, amounts, constant = self._select(change, is_used)
        errors = np.abs(change - constant - amounts @ self._design[chosen])
        is_usual = errors <= _OUTLYING * max(np.median(errors), 1)
        if (is_used & ~is_usual).any():
            chosen, amounts, constant = self._select(change, is_used & is_usual)
        amounts /= self._widths[chosen]
        constant -= amounts @ self._means[chosen]
        terms = zip(amounts.tolist(), (self._candidates[each] for each in chosen), strict=True)
        return self._trend(member, [*terms], float(constant))

    def whole(self, member: int) -> Iterator[Trend]:
        """The number itself, and then with ever more whole multiples of others added."""
        change, is_used = self._change(member)
        lines = len(self._lines)
        chosen, amounts, _ = self._select(change, is_used, lines)
        slopes = dict(zip(chosen, (amounts / self._widths[chosen]).tolist(), strict=True))
        terms: list[tuple[float, Product]] = []
        yield self._trend(member, terms, 0)
        for index in chosen[: _MOST_WHOLE_TERMS + 1]:
            if abs(slopes[index]) > _LEAST_WHOLE_SLOPE and self._lines[index].variable != member:
                amount = round(slopes[index]) or np.sign(slopes[index])
                terms.append((float(amount), self._candidates[index]))
                yield self._trend(member, terms, 0)

    def _products(self, action: int) -> Iterator[Product]:
        """The simplest first."""
        sizes = self._sizes
        actions = range(sizes[action] if sizes[action] <= _MOST_ACTIONS else 0)
        steps = [Factor(action, code, code, False) for code in actions]
        flags = [each for each, size in enumerate(sizes) if size == 2 and each != action]
        steps += [Factor(each, 1, 1, False) for each in flags]
        yield from ((each,) for each in (*self._lines, *steps))
        for variable, _, high, _ in self._lines:
            own = self._codes[variable]
            even = np.linspace(own.min(), own.max(), _KNOTS + 2)[1:-1]
            for knot in np.unique(even.astype(int)).tolist():
                yield (Factor(variable, knot, high, True),)
        yield from itertools.product(steps[: len(actions)], self._lines)
        yield from itertools.combinations_with_replacement(self._lines, 2)
        yield from itertools.product(steps[len(actions) :], self._lines)

    def _change(self, member: int) -> tuple[Floats, Bools]:
        """With the rows in which no bound cut it short."""
        following = self._following[member]
        is_free = (following > 0) & (following < self._sizes[member] - 1)
        return 1.0 * following - self._codes[member], is_free | ~is_free.any()

    def _select(
        self, change: Floats, is_used: Bools, among: int | None = None
    ) -> tuple[list[int], Floats, float]:
        """Forward selection. Gives the candidates, their amounts and the constant."""
        design = self._design[:among]
        rows = int(is_used.sum())
        unused = design[:, ~is_used]
        means = -unused.sum(axis=1) / rows
        whole = self._gram[:among, :among] - unused @ unused.T - rows * np.outer(means, means)
        centred = (change - change[is_used].mean()) * is_used
        totals = design @ centred
        gram, pulls, squares = whole.copy(), totals.copy(), centred @ centred
        chosen: list[int] = []
        while len(chosen) < min(_MOST_TERMS, rows // 4):
            spreads = gram.diagonal()
            gains = pulls**2 / np.where(spreads > 1e-6 * rows, spreads, np.inf)
            # Of candidates that do nearly as well, the simplest holds best beyond the data.
            best = int(np.argmax(gains >= 0.9 * gains.max()))
            noise = max((squares - gains[best]) / (rows - len(chosen)), _ROUNDING_NOISE)
            if gains[best] <= _LEAST_F * noise:
                break
            chosen.append(best)
            squares -= gains[best]
            shares = gram[best] / gram[best, best]
            pulls = pulls - shares * pulls[best]
            gram = gram - np.outer(shares, gram[best])
        amounts = np.linalg.solve(whole[np.ix_(chosen, chosen)], totals[chosen])
        return chosen, amounts, change[is_used].mean() - amounts @ means[chosen]

    def _trend(self, member: int, terms: list[tuple[float, Product]], constant: float) -> Trend:
        """Its codes reach wherever the number's or the data's do."""
        size = self._sizes[member]
        terms = [(1.0, (Factor(member, 0, size - 1, True),)), *terms]
        values = constant + _sum(terms, self._all_codes)
        low = int(np.clip(np.floor(values.min()), -size, 0))
        high = int(np.clip(np.ceil(values.max()), size - 1, 2 * size))
        return Trend(member, high - low + 1, (*terms, (constant - low, ())))


def _product(factors: Product, codes: Ints) -> Floats:
    return np.prod([np.ones(codes.shape[1]), *(each.at(codes) for each in factors)], axis=0)


def _sum(terms: Sequence[tuple[float, Product]], codes: Ints) -> Floats:
    total = np.zeros(codes.shape[1])
    for amount, factors in terms:
        total += amount * _product(factors, codes)
    return total
