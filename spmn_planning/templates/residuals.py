"""What a template's errors reveal: observations that change together, and a need for memory."""

from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.steps import Steps
from spmn_planning.data.table import group_rows
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.memory import THE_ACTION, Register, clock, registers_on
from spmn_planning.templates.template import Template

_MOST_JOINT_VALUES = 256
"""A larger block would have too few steps behind each of its values."""
_LEAST_Z = 6.0
"""No chance correlation reaches it, even among a million pairs."""
_LEAST_CORRELATION = 0.15
"""A weaker one changes plans too little to be worth the thinner leaves of a block."""
_MOST_VALUES = 8
"""Of one variable, only the commonest values are examined."""
_EVIDENCE_TO_REMEMBER = 8.0
"""In nats, beyond what chance gives the best candidate."""
_NEARLY = 0.8
"""The share of the best evidence for which a finer register is preferred."""
_LEAST_CELL = 8
"""Fewer steps cannot show an effect."""
_EFFECT_VARIANCE = 0.25
"""The prior for an effect: half a standard deviation."""
_FINEST, _COARSE_RANGES = 1_000, 32
"""An input with more values than the first is told apart in about as many ranges as the second."""
# These keep each search within about a second.
_SEARCH_WORK = 2e8
_MOST_ROWS = 50_000
_LEAST_EPISODES = 200


class _Errors(NamedTuple):
    """Of one uncertain outcome, in standard units."""

    rows: Ints
    cells: Ints
    """Rows in one cell agree on all that the template asks about."""
    errors: Floats


def changing_together(template: Template, steps: Steps) -> list[tuple[int, ...]]:
    """Sets of observations whose next values depend on each other, given the state and action."""
    rows = np.flatnonzero(steps.is_followed)
    steps = steps.take(rows[:: 1 + len(rows) // _MOST_ROWS])
    following = steps.next_states
    counts = steps.counts
    leaves = template.leaves(steps.states, steps.actions).blocks
    owners = []
    errors = []
    for index, block in enumerate(template.scope.blocks[: len(template.scope.observations)]):
        for value in _commonest(following[index], counts) if block.trend == NONE else ():
            chances = template.chance_of(leaves[:, index], value)
            # Changes to and from a value may go with another's in opposite ways.
            was_it = steps.states[index] == value
            owners += [index, index]
            errors += [((following[index] == value) - chances) * each for each in (was_it, ~was_it)]
    if len(set(owners)) < 2:
        return []
    table = np.array(errors)
    products = (table * counts) @ table.T
    z = products / np.sqrt((table**2 * counts) @ table.T**2 + 1)
    correlation = np.abs(products) / np.sqrt(np.outer(*[np.diag(products) + 1] * 2))
    pairs = np.argwhere(np.triu((np.abs(z) > _LEAST_Z) & (correlation > _LEAST_CORRELATION)))
    sets = DisjointSet(owners)
    for first, second in pairs[np.argsort(-correlation[tuple(pairs.T)], kind="stable")]:
        members = [*sets.subset(owners[first]) | sets.subset(owners[second])]
        if len(group_rows(following[members], len(counts))[1]) <= _MOST_JOINT_VALUES:
            sets.merge(owners[first], owners[second])
    return [tuple(sorted(members)) for members in sets.subsets() if len(members) > 1]


def worth_remembering(template: Template, episodes: Episodes) -> Register | None:
    """The register that best explains what the template leaves unexplained, if one does.

    Steps are compared only where they agree on all that the template asks about. A register must
    also beat every variable of the present, for which it could otherwise be a mere stand-in.
    """
    variables = (*episodes.variables, episodes.action)
    affordable = _SEARCH_WORK / (5 * len(variables) ** 2 * max(1, episodes.coded.lengths.mean()))
    episodes = episodes.take(
        np.arange(min(len(episodes), max(_LEAST_EPISODES, int(affordable)), _MOST_ROWS))
    )
    steps = Steps.of(episodes.coded)
    inputs = np.vstack([steps.states, steps.actions])
    targets = _unexplained(template, steps)
    if not targets:
        return None
    known = {each.name for each in variables}
    candidates: list[Register] = []
    for place, (variable, codes) in enumerate(zip(variables, inputs, strict=True)):
        watched = place if place < len(episodes.variables) else THE_ACTION
        candidates += registers_on(variable, watched, int(np.bincount(codes).argmax()))
    candidates.append(clock(episodes.coded.horizon, len(episodes.action.labels)))
    candidates = [each for each in candidates if each.variable.name not in known]
    if not candidates:
        return None
    taken = np.flatnonzero(episodes.coded.is_taken)
    inputs = _coarse(inputs)
    codes = np.vstack([inputs, [episodes.run(each).ravel()[taken] for each in candidates]])
    codes = np.ascontiguousarray(codes.T, np.int16)
    evidence = np.zeros(len(candidates))
    for rows, cell, errors in targets:
        order = np.argsort(cell, kind="stable")
        found = _explained(codes, rows[order], cell[order], errors[order])
        bar = max(0, found[: len(variables)].max()) + np.log(len(found) * len(targets))
        evidence += np.maximum(found[len(variables) :] - bar, 0)
    if evidence.max() <= _EVIDENCE_TO_REMEMBER:
        return None
    # A finer register pays for distinctions that only rare histories need, as a good policy may.
    values = [len(np.unique(each)) for each in codes.T[len(variables) :]]
    return candidates[np.where(evidence >= _NEARLY * evidence.max(), values, 0).argmax()]


def _coarse(codes: Ints) -> Ints:
    """On a fine scale, no two steps would agree."""
    sizes = codes.max(axis=1, keepdims=True) + 1
    return codes // np.where(sizes > _FINEST, sizes // _COARSE_RANGES, 1)


def _commonest(codes: Ints, counts: Ints) -> Ints:
    """All values that occur but the rarest, which the others imply."""
    rows = np.bincount(codes, counts, 1)
    return np.argsort(-rows, kind="stable")[: min(_MOST_VALUES, max(0, np.count_nonzero(rows) - 1))]


def _unexplained(template: Template, steps: Steps) -> list[_Errors]:
    scope = template.scope
    asks = template.asked()
    inputs = scope.inputs(steps.states, steps.actions)
    classes = scope.block_codes(inputs, steps.next_states)
    inputs = _coarse(inputs)
    everywhere = np.arange(len(steps.counts))
    followed = np.flatnonzero(steps.is_followed)
    outcomes: list[Any] = [(everywhere, asks.goes_on, [steps.goes_on])]
    outcomes.append(
        (everywhere, asks.terms.any(axis=1), [steps.rewards - np.median(steps.rewards)])
    )
    for asked, own, (members, _, trend) in zip(asks.blocks.T, classes, scope.blocks, strict=True):
        for member in (each for each in members if each < len(scope.observations)):
            codes = (steps.next_states[member] if trend == NONE else own)[followed]
            values = _commonest(codes, steps.counts[followed])
            outcomes.append((followed, asked, [codes == value for value in values]))

    found = []
    for rows, asked, columns in outcomes:
        columns = [each for each in columns if each.min() < each.max()]
        # The action is always told apart: a memory may matter only together with it.
        asked = asked | (np.arange(len(asked)) == len(scope.state))
        cell = group_rows(inputs[asked][:, rows], len(rows))[0] if columns else rows
        for column in columns:
            sizes = np.bincount(cell)
            errors = column - (np.bincount(cell, column) / sizes)[cell]
            variance = (np.bincount(cell, errors**2) / np.maximum(sizes - 1, 1))[cell]
            if (varies := variance > 1e-18 * np.abs(1.0 * column).max() ** 2).any():
                found.append(
                    _Errors(rows[varies], cell[varies], errors[varies] / np.sqrt(variance[varies]))
                )
    return found


@kernel
def _explained(codes: Ints, rows: Ints, cells: Ints, errors: Floats) -> Floats:
    """For each column of codes, the log Bayes factor for effects of its values within the cells.

    Each value has an effect or not, with even odds. Its noise is taken to be at least its own, so
    that a few rare events do not pass for an effect.
    """
    columns = codes.shape[1]
    size = codes.max() + 1
    evidence = np.zeros(columns)
    sums = np.zeros((columns, size, 3))
    start = 0
    for stop in range(1, len(rows) + 1):
        if stop < len(rows) and cells[stop] == cells[start]:
            continue
        if stop - start >= _LEAST_CELL:
            for at in range(start, stop):
                for column in range(columns):
                    own = np.uint64(codes[rows[at], column])
                    sums[column, own, 0] += 1
                    sums[column, own, 1] += errors[at]
                    sums[column, own, 2] += errors[at] ** 2
            for column in range(columns):
                for code in range(size):
                    count = sums[column, code, 0]
                    total = sums[column, code, 1]
                    if 0 < count < stop - start:
                        power = count * _EFFECT_VARIANCE
                        statistic = total**2 / max(count, sums[column, code, 2])
                        gain = (statistic * power / (1 + power) - np.log1p(power)) / 2
                        evidence[column] += np.logaddexp(gain, 0.0) - np.log(2.0)
                    sums[column, code, 0] = sums[column, code, 1] = sums[column, code, 2] = 0
        start = stop
    return evidence
