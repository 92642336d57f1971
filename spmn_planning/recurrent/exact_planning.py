"""Planning by exact backups, over the states that a template can reach."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from spmn_common.arrays import Bools, Floats, Ints, ranges
from spmn_common.errors import TooLargeError
from spmn_common.kernels import kernel
from spmn_common.row_index import RowIndex
from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.table import group_rows
from spmn_planning.recurrent.template import Template

MOST_STATES = 50_000
_MOST_PAIRS, _MOST_ENTRIES = 1_000_000, 12_000_000
_LEAST_CHANCE = 0.01
"""A rarer change counts only where it leads to a state that is listed for another reason."""
_NEGLIGIBLE = 1e-9
_MOST_STORED = 30_000_000
CAUTION = 0.5
_IMPATIENCE = 1e-6
"""Among plans that are equally good, the quickest is taken."""


def list_states(template: Template, known: Ints, most: int) -> Ints:
    """The known states and all that they can lead to. Raises TooLargeError past `most`."""
    chances = template.chances.copy()
    likeliest = chances.max(axis=1).toarray().ravel().repeat(np.diff(chances.indptr))
    chances.data = 1.0 * (chances.data >= _LEAST_CHANCE * likeliest)
    chances.eliminate_zeros()
    supports = [each.tobytes() for each in np.split(chances.indices, chances.indptr[1:-1])]
    first_alike = {support: node for node, support in reversed(list(enumerate(supports)))}
    alike = np.array([first_alike[support] for support in supports])
    blocks, frontier = len(template.frame.blocks), known
    while len(frontier):
        _require(
            len(known) <= most and len(known) * len(template.frame.action.labels) <= _MOST_PAIRS
        )
        ends, is_logged = _every_pair(template, frontier)
        is_live = is_logged.ravel() & (template.chance_of_going_on(ends[:, blocks]) > 0)
        leaves = _distinct(alike[ends[is_live, :blocks]])[1]
        sizes = np.diff(chances.indptr)[leaves].prod(axis=1, dtype=float)
        _require(sizes.max(initial=0) <= most and sizes.sum() * blocks <= 4 * _MOST_ENTRIES)
        source, codes = np.arange(len(leaves)), list[Ints]()
        for block in range(blocks):
            parent, entry = _fan_out(chances, leaves[source, block])
            codes = [each[parent] for each in codes] if len(parent) > len(source) else codes
            source, codes = source[parent], [*codes, chances.indices[entry].astype(np.int16)]
        reached = template.frame.states_of(np.array(codes).reshape(blocks, len(source)).T)
        group, states = _distinct(np.vstack([known, reached]))
        frontier = states[group[: len(known)].max() + 1 :]
        known = np.vstack([known, frontier])
    return known


class Successors:
    """Expectations over the listed states, under each pair's product of leaves.

    With the blocks cut in two, a product is one distribution over each half, and the values form
    a matrix. Where transitions are dense that saves nearly all the work.
    """

    def __init__(self, template: Template, states: Ints, leaves: Ints) -> None:
        codes, chances = template.frame.block_codes(states), template.chances
        self._listed = np.flatnonzero((codes != NONE).all(axis=1))
        codes = codes[self._listed]
        fan = np.minimum(np.diff(chances.indptr)[leaves].prod(axis=1, dtype=float), len(states))
        half = leaves.shape[1] // 2
        sides = [len(_distinct(each)[1]) for each in (codes[:, :half], codes[:, half:])]
        cut = half if fan.mean() > 2 * sides[1] and np.prod(sides) < 16 * len(states) else 0
        self._halves = [
            _half(chances, codes[:, part], leaves[:, part])
            for part in (slice(cut), slice(cut, None))
        ]
        right = self._halves[1]
        self._dense = right.chances.toarray()[right.of_pair] if cut else None
        self.mass = self._unscaled(np.ones(len(states)))
        """For each pair, the chance of reaching any listed state."""

    def expect(self, values: Floats) -> Floats:
        """Given that a listed state is reached. A pair that reaches none gets the worst value."""
        means = self._unscaled(values)
        return np.divide(
            means, self.mass, out=np.full(len(means), values.min()), where=self.mass > 0
        )

    def matrix(self) -> sparse.csr_array:
        """[pairs, states]"""
        left, right = self._halves
        product = (
            left.chances[left.of_pair][:, left.of_state]
            * right.chances[right.of_pair][:, right.of_state]
        )
        entries = product.tocoo()
        shape = len(self.mass), int(self._listed.max(initial=0)) + 1
        return sparse.csr_array(
            (entries.data / self.mass[entries.row], (entries.row, self._listed[entries.col])), shape
        )

    def _unscaled(self, values: Floats) -> Floats:
        left, right = self._halves
        table = np.zeros((left.chances.shape[1], right.chances.shape[1]))
        table[left.of_state, right.of_state] = values[self._listed]
        if self._dense is None:
            return (right.chances @ table[0])[right.of_pair]
        return np.einsum("ij,ij->i", (left.chances @ table)[left.of_pair], self._dense)


class Backups:
    """Every pair of a listed state and an action, as [states, actions]."""

    def __init__(self, template: Template, states: Ints) -> None:
        blocks = len(template.frame.blocks)
        ends, self.is_logged = _every_pair(template, states)
        self.states, shape = states, self.is_logged.shape
        self.rewards = template.rewards(ends).reshape(shape)
        self.going_on = template.chance_of_going_on(ends[:, blocks]).reshape(shape)
        self.successors = Successors(template, states, ends[:, :blocks])
        self.rows = template.fewest_rows(ends).reshape(shape)

    def future(self, values: Floats) -> Floats:
        return self.going_on * self.successors.expect(values).reshape(self.rows.shape)


class ExactPlan:
    """Choices are ranked by a cautious value, which takes off for thin data and unlisted states."""

    is_exact = True

    def __init__(
        self, backups: Backups, horizon: int, discount: float, is_open_ended: bool
    ) -> None:
        self.backups = backups
        words = _words(np.ascontiguousarray(backups.states, np.int16))
        self._index = RowIndex(words.shape[1])
        self._index.add(words)
        self._scores: list[Floats] = []
        self._values: list[Floats] = []
        ranking = discount * (1 - (2e-3 if is_open_ended and discount == 1 else _IMPATIENCE))
        doubt, states = 1 / (backups.rows + 1), np.arange(len(backups.states))
        lost = np.maximum(1 - backups.successors.mass, 0).reshape(doubt.shape)
        cautious = plain = np.zeros(len(states))
        for _ in range(horizon):
            if is_ranking := (len(self._scores) + 1) * doubt.size <= _MOST_STORED:
                mean = backups.future(cautious)
                spread = np.maximum(backups.future(cautious**2) - mean**2, 0)
                mean += lost * (backups.going_on * cautious.min() - mean)
                scores = backups.rewards + ranking * (mean - CAUTION * np.sqrt(spread * doubt))
                scores = np.where(backups.is_logged, scores, -np.inf)
                choices, cautious = scores.argmax(axis=1), scores.max(axis=1)
            values = backups.rewards + discount * backups.future(plain)
            plain, before = values[states, choices], plain
            if is_ranking:
                self._scores.append(scores)
                self._values.append(values)
            if is_open_ended and np.abs(plain - before).max() <= 1e-6 * np.abs(plain).max():
                break
        self._final = plain

    def value(self, states: Ints, shares: Floats) -> float:
        return float(shares @ self._final[self.find(states)[0]])

    def rank(self, states: Ints, steps_left: int) -> tuple[Floats, Bools]:
        """Each action's score, and whether the state had to be guessed."""
        numbers, is_guessed = self.find(states)
        return self._scores[min(steps_left, len(self._scores)) - 1].take(numbers, 0), is_guessed

    def values(self, states: Ints, steps_left: int) -> Floats:
        """Each action's plain value."""
        return self._values[min(steps_left, len(self._values)) - 1][self.find(states)[0]]

    def find(self, states: Ints) -> tuple[Ints, Bools]:
        """A state that is not listed counts as the nearest one that is."""
        numbers = self._index.find(_words(np.ascontiguousarray(states, np.int16)))
        if 1 in (is_guessed := numbers < 0).tobytes():
            group, distinct = _distinct(states[is_guessed])
            nearest = [np.abs(self.backups.states - each).sum(axis=1).argmin() for each in distinct]
            numbers[is_guessed] = np.array(nearest)[group]
        return numbers, is_guessed


@kernel
def _words(states: Ints) -> Ints:
    words = np.zeros((len(states), (states.shape[1] + 3) // 4), np.uint64)
    for row in range(len(states)):
        for column in range(states.shape[1]):
            words[row, column // 4] |= np.uint64(states[row, column]) << np.uint64(column % 4 * 16)
    return words


class _Half(NamedTuple):
    chances: sparse.csr_array
    """[distinct products of leaves, distinct parts of states]"""
    of_pair: Ints
    of_state: Ints


def _half(chances: sparse.csr_array, codes: Ints, leaves: Ints) -> _Half:
    """Follow each product down the trie of the states, one block at a time."""
    of_pair, products = _distinct(leaves)
    source, mass = np.arange(len(products)), np.ones(len(products))
    prefix, of_state, width = 0 * source, np.zeros(len(codes), np.int64), 1
    for block in range(codes.shape[1]):
        keys, of_state = np.unique(
            of_state * chances.shape[1] + codes[:, block], return_inverse=True
        )
        _require(np.diff(chances.indptr)[products[source, block]].sum() <= _MOST_ENTRIES)
        parent, entry = _fan_out(chances, products[source, block])
        wanted, mass = (
            prefix[parent] * chances.shape[1] + chances.indices[entry],
            mass[parent] * chances.data[entry],
        )
        prefix = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
        kept = (np.append(keys, NONE)[prefix] == wanted) & (mass > _NEGLIGIBLE)
        source, prefix, mass, width = source[parent[kept]], prefix[kept], mass[kept], len(keys)
    return _Half(
        sparse.csr_array((mass, (source, prefix)), (len(products), width)), of_pair, of_state
    )


def _fan_out(chances: sparse.csr_array, leaves: Ints) -> tuple[Ints, Ints]:
    """For each value of each leaf: which leaf it is of, and its entry in `chances`."""
    sizes = chances.indptr[leaves + 1] - chances.indptr[leaves]
    return np.arange(len(leaves)).repeat(sizes), ranges(chances.indptr[leaves], sizes)


def _every_pair(template: Template, states: Ints) -> tuple[Ints, Bools]:
    options = template.options(states)
    ends = options.usual[:, None].repeat(len(template.frame.action.labels), axis=1)
    state, action, tree, end = options.exceptions.T
    ends[state, action, tree] = end
    return ends.reshape(-1, ends.shape[2]), template.is_logged(options)


def _distinct(rows: Ints) -> tuple[Ints, Ints]:
    """Each row's number, and the distinct rows in the order of their first appearance."""
    group, example = group_rows(rows.T, len(rows))
    return group, rows[example]


def _require(is_affordable: object) -> None:
    if not is_affordable:
        raise TooLargeError("The template reaches too many states to list them.")
