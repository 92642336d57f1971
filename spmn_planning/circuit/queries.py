"""Exact queries on rows of codes, over all of a network's bundles."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, log_sum_exp, offsets
from spmn_planning.circuit import columnar, inference
from spmn_planning.circuit.arrays import BRANCH, LEAF, SUM, UTILITY, Circuit
from spmn_planning.circuit.bundles import Bundle, lane_count
from spmn_planning.circuit.passes import node_values, sets_beneath
from spmn_planning.circuit.routing import best_group, choices_of
from spmn_planning.circuit.selection import Selector
from spmn_planning.circuit.sweep import Sweep
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING

MOST_ENUMERATED = 1024
"""A row with no more completions than this has its most probable one found by trying all."""
_CELLS_AT_ONCE, _ROWS_AT_ONCE = 1 << 21, 1 << 11


class _Part:
    """One bundle, ready for passes."""

    def __init__(self, bundle: Bundle, schema: Schema) -> None:
        self.circuit, self._bundle, self._schema = bundle.circuit, bundle, schema
        weights = _with_policy(bundle.circuit, schema) if schema.decisions else bundle.weights
        with np.errstate(divide="ignore"):
            self.log_weights = np.log(weights, order="C")
            self.log_shares = np.log(bundle.shares)

    def scratch(self) -> inference.Scratch:
        return inference.Scratch.of(self.circuit, len(self.log_shares))

    def lane_values(self, rows: Ints, maximise: bool = False) -> Floats:
        found = inference.lane_values(
            self.circuit, self.log_weights, rows, maximise, self.scratch()
        )
        return found + self.log_shares

    def log_likelihood(self, codes: Ints) -> Floats:
        """`codes` is [variables, rows]."""
        if self._is_columnar:
            return (
                columnar.log_likelihoods(self.circuit, self.log_weights[:, 0], codes)
                + self.log_shares
            )
        found, general = np.empty(codes.shape[1]), np.ones(codes.shape[1], bool)
        if self.fast is not None:
            selected = self.fast[0].select(codes)
            found, general = self.fast[1].log_likelihoods(selected), ~selected.is_selective
        if general.any():
            rows = np.ascontiguousarray(codes[:, general].T)
            found[general] = log_sum_exp(self.lane_values(rows), axis=1)
        return found

    @functools.cached_property
    def _is_columnar(self) -> bool:
        return self.fast is None and len(self.log_shares) == 1 and columnar.suits(self.circuit)

    @functools.cached_property
    def fast(self) -> tuple[Selector, Sweep] | None:
        circuit, weights, shares = self._bundle
        if self._schema.decisions or weights.min() == 0 or shares.min() == 0:
            return None
        selector = Selector.of(circuit, _usual_row(self._bundle, self._schema))
        if selector is None:
            return None
        return selector, Sweep(selector.differences(self.log_weights, self.log_shares))


class Queries:
    """Rows are [rows, variables] of int16, with MISSING for what is not known."""

    def __init__(self, bundles: Sequence[Bundle], schema: Schema) -> None:
        self._parts, self._schema = [_Part(bundle, schema) for bundle in bundles], schema
        self._width = max(len(schema.variables), lane_count(bundles))
        self._first_lane = offsets([len(bundle.shares) for bundle in bundles])

    def log_likelihood(self, rows: Ints) -> Floats:
        def block_of(block: slice) -> Floats:
            codes = np.ascontiguousarray(rows[block].T)
            return log_sum_exp(
                np.array([part.log_likelihood(codes) for part in self._parts]), axis=0
            )

        return np.concatenate(self._map(block_of, len(rows)))

    def posteriors(self, rows: Ints, variables: Sequence[int]) -> list[Floats]:
        """For each of these variables, [rows, values]: its distribution given each row."""
        starts = offsets(self._schema.sizes[list(variables)])
        columns = np.full(rows.shape[1], -1)
        columns[list(variables)] = starts[:-1]
        result, total = np.zeros((len(rows), starts[-1])), self.log_likelihood(rows)
        for part in self._parts:
            circuit = part.circuit
            wanted = np.flatnonzero(
                (circuit.kind != UTILITY) & np.isin(circuit.variable, variables)
            )
            is_needed = sets_beneath(circuit, wanted, 0 * wanted, 1)[:, 0] > 0

            def add(block: slice, part: _Part = part, is_needed: Bools = is_needed) -> None:
                _descend(part, rows[block], total[block], columns, is_needed, result[block])

            self._map(add, len(rows))
        parts = np.split(result, starts[1:-1], axis=1)
        for chances, codes in zip(parts, rows.T[list(variables)], strict=True):
            chances[codes != MISSING, codes[codes != MISSING]] = 1
        return parts

    def flows(self, row: Ints) -> Floats:
        """For a network of one lane, the chance of passing through each node, given the row."""
        (part,), rows = self._parts, row[None]
        everything, no_columns = np.ones(len(part.circuit.kind), bool), np.full(len(row), -1)
        total = self.log_likelihood(rows)
        return _descend(part, rows, total, no_columns, everything, np.zeros((1, 0)))[:, 0]

    def sample(self, rows: Ints, repeats: Ints, rng: np.random.Generator) -> Ints:
        """Complete each row at random, as many times as `repeats` says."""
        found = []
        for block in self._blocks(len(rows)):
            values = self._lane_values(rows[block], False)
            chances = np.exp(values - log_sum_exp(values, axis=1)[:, None]).cumsum(axis=1)
            source = np.arange(len(values)).repeat(repeats[block])
            # Adding each row's index lays all the rows' cumulative chances out in one sorted line.
            line = (chances / chances[:, -1:] + np.arange(len(values))[:, None]).ravel()
            place = line.searchsorted(source + rng.random(len(source)) * (1 - 1e-9), "right")
            lanes = place - source * values.shape[1]
            found.append(self._fill_in(rows[block], source, lanes, rng.random(len(source))))
        return np.concatenate(found)

    def most_probable(self, rows: Ints) -> tuple[Ints, Bools]:
        """A completion of each row, and whether it is certain to be the most probable one."""
        log_sizes = np.log(self._schema.sizes) * (rows == MISSING)
        is_few = log_sizes.sum(axis=1) < math.log(MOST_ENUMERATED + 0.5)
        found = rows.copy()
        few, many = np.flatnonzero(is_few), np.flatnonzero(~is_few)
        for start in range(0, len(few), 64):
            chosen = few[start : start + 64]
            found[chosen] = self._likeliest([self._completions(row) for row in rows[chosen]])
        for block in self._blocks(len(many)):
            chosen = many[block]
            found[chosen] = self._likeliest(list(self._candidates(rows[chosen])))
        is_deterministic = self._first_lane[-1] == 1 and SUM not in self._parts[0].circuit.kind
        return found, is_few | is_deterministic

    def _completions(self, row: Ints) -> Ints:
        gaps = np.flatnonzero(row == MISSING)
        fillings = list(itertools.product(*map(range, self._schema.sizes[gaps])))
        completions = np.tile(row, (len(fillings), 1))
        completions[:, gaps] = fillings
        return completions

    def _candidates(self, rows: Ints, paths: int = 8) -> Ints:
        """[rows, candidates, variables]: the best lanes' best paths, and each variable's mode."""
        lanes = np.argsort(-self._lane_values(rows, True), axis=1)[:, :paths]
        source = np.arange(len(rows)).repeat(lanes.shape[1])
        best_paths = self._fill_in(rows, source, lanes.ravel(), np.zeros(0))
        modes = [each.argmax(axis=1) for each in self.posteriors(rows, range(rows.shape[1]))]
        candidates = [best_paths.reshape(*lanes.shape, -1), np.transpose(modes)[:, None]]
        return np.concatenate(candidates, axis=1).astype(np.int16)

    def _likeliest(self, groups: list[Ints]) -> Ints:
        ends = np.cumsum([len(group) for group in groups])
        scores = np.split(self.log_likelihood(np.concatenate(groups)), ends[:-1])
        return np.array([group[each.argmax()] for group, each in zip(groups, scores, strict=True)])

    def _lane_values(self, rows: Ints, maximise: bool) -> Floats:
        return np.hstack([part.lane_values(rows, maximise) for part in self._parts])

    def _fill_in(self, rows: Ints, source: Ints, lanes: Ints, noise: Floats) -> Ints:
        found = np.empty((len(source), rows.shape[1]), np.int16)
        for part, (start, stop) in zip(
            self._parts, itertools.pairwise(self._first_lane), strict=True
        ):
            own = np.flatnonzero((start <= lanes) & (lanes < stop))
            found[own] = inference.fill_in(
                part.circuit,
                part.log_weights,
                rows,
                source[own],
                lanes[own] - start,
                noise[own] if len(noise) else noise,
                part.scratch(),
            )
        return found

    def _map(self, work: Callable[[slice], Any], rows: int) -> list[Any]:
        """Kernels release the interpreter's lock, so blocks of rows can use every processor."""
        blocks = list(self._blocks(rows))
        if len(blocks) == 1 or (workers := numba.config.NUMBA_NUM_THREADS) == 1:
            return [*map(work, blocks)]
        with ThreadPoolExecutor(workers) as pool:
            return [*pool.map(work, blocks)]

    def _blocks(self, rows: int) -> Iterator[slice]:
        size = int(np.clip(_CELLS_AT_ONCE // self._width, 64, _ROWS_AT_ONCE))
        return (slice(start, start + size) for start in range(0, rows, size))


def _descend(
    part: _Part, rows: Ints, total: Floats, columns: Ints, is_needed: Bools, result: Floats
) -> Floats:
    log_scales = part.log_shares - total[:, None]
    return inference.add_posteriors(
        part.circuit, part.log_weights, rows, log_scales, columns, is_needed, part.scratch(), result
    )


def _with_policy(circuit: Circuit, schema: Schema) -> Floats:
    """The weights as one lane, with the policy's chances at max nodes and 1 at utilities."""
    weights = np.where(circuit.kind[circuit.owners()] == UTILITY, 1, circuit.weight)
    values = node_values(circuit, True)
    for decision in schema.decisions:
        _, slots, scores = choices_of(circuit, schema, decision, values)
        best = best_group(np.where(circuit.support[slots], scores, -np.inf), circuit.child[slots])
        weights[slots] = best / best.sum(axis=1, keepdims=True)
    return weights[:, None]


def _usual_row(bundle: Bundle, schema: Schema) -> Ints:
    """Each variable's value with the most weight. It only affects the speed."""
    circuit, owners = bundle.circuit, bundle.circuit.owners()
    slots = np.flatnonzero(np.isin(circuit.kind[owners], (LEAF, BRANCH)))
    nodes = owners[slots]
    value = schema.first_slot[circuit.variable[nodes]] + slots - circuit.first[nodes]
    mass = np.bincount(value, (bundle.weights * bundle.shares).sum(axis=1)[slots])
    return schema.commonest(mass)
