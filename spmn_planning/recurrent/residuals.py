"""What a template's errors reveal: observations that change together, and a need for memory."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.data.table import group_rows
from spmn_planning.recurrent.memory import Register, clock, registers_on
from spmn_planning.recurrent.steps import Episodes, Steps
from spmn_planning.recurrent.template import Template

_MOST_JOINT_VALUES = 256
_LEAST_Z, _LEAST_CORRELATION = 6.0, 0.15
_MOST_VALUES = 8
"""Of one variable, only the commonest values are examined."""
_EVIDENCE_TO_REMEMBER, _NEARLY = 8.0, 0.8
_LEAST_CELL, _EFFECT_VARIANCE = 8, 0.25
_SEARCH_WORK = 2e8


def changing_together(template: Template, steps: Steps) -> list[tuple[int, ...]]:
    """Sets of observations whose next values depend on each other, given the state and action."""
    rows = np.flatnonzero(steps.is_followed)
    rows = rows[:: 1 + len(rows) // 50_000]
    following, counts = steps.following[:, rows], steps.counts[rows]
    ends = template.ends(steps.inputs[:-1, rows].T, steps.inputs[-1, rows])
    owners, errors = [], []
    for index in range(len(template.frame.observations)):
        for value in _commonest(following[index], counts):
            chances = template.chances[:, [value]].toarray()[ends[:, index], 0]
            # Changes to and from a value may go with another's in opposite ways.
            was_it = steps.inputs[index, rows] == value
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
        if len(group_rows(following[members], len(rows))[1]) <= _MOST_JOINT_VALUES:
            sets.merge(owners[first], owners[second])
    return [tuple(sorted(members)) for members in sets.subsets() if len(members) > 1]


def worth_remembering(template: Template, episodes: Episodes) -> Register | None:
    """The register that best explains what the template leaves unexplained, if one does.

    Steps are compared only where they agree on all that the template asks about. A register must
    also beat every variable of the present, for which it could otherwise be a mere stand-in.
    """
    variables = (*episodes.variables, episodes.action)
    affordable = _SEARCH_WORK / (5 * len(variables) ** 2 * max(1, episodes.lengths.mean()))
    episodes = episodes.take(np.arange(min(len(episodes), max(200, int(affordable)), 50_000)))
    steps = episodes.every_step()
    targets = list(_unexplained(template, steps))
    if not targets:
        return None
    known = {each.name for each in variables}
    candidates: list[Register] = []
    for place, (variable, codes) in enumerate(zip(variables, steps.inputs, strict=True)):
        watched = place if place < len(episodes.variables) else -1
        candidates += registers_on(variable, watched, int(np.bincount(codes).argmax()))
    candidates.append(clock(len(episodes.actions), len(episodes.action.labels)))
    candidates = [each for each in candidates if each.variable.name not in known]
    if not candidates:
        return None
    taken = np.flatnonzero(episodes.is_taken)
    codes = np.vstack([steps.inputs, [episodes.run(each).ravel()[taken] for each in candidates]])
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


def _commonest(codes: Ints, counts: Ints) -> Ints:
    """All values that occur but the rarest, which the others imply."""
    rows = np.bincount(codes, counts, 1)
    return np.argsort(-rows, kind="stable")[: min(_MOST_VALUES, max(0, np.count_nonzero(rows) - 1))]


def _unexplained(template: Template, steps: Steps) -> list[tuple[Ints, Ints, Floats]]:
    """For each uncertain outcome: its rows, their cells, and their errors in standard units."""
    frame, asks = template.frame, template.asked()
    inputs, trees = frame.inputs(steps.inputs[:-1].T, steps.inputs[-1]).T, len(frame.blocks)
    everywhere, followed = np.arange(len(steps.counts)), np.flatnonzero(steps.is_followed)
    outcomes = [(everywhere, asks[trees], [steps.goes_on])]
    outcomes.append((everywhere, asks[trees + 2 :].any(axis=0), [steps.rewards]))
    for tree, (members, _) in enumerate(frame.blocks):
        for member in (each for each in members if each < len(frame.observations)):
            codes = steps.following[member, followed]
            values = _commonest(codes, steps.counts[followed])
            outcomes.append((followed, asks[tree], [codes == value for value in values]))

    found = []
    for rows, asked, columns in outcomes:
        columns = [each for each in columns if each.min() < each.max()]
        # The action is always told apart: a memory may matter only together with it.
        asked = asked | (np.arange(len(asked)) == len(frame.state))
        cell = group_rows(inputs[asked][:, rows], len(rows))[0] if columns else rows
        for column in columns:
            sizes = np.bincount(cell)
            errors = column - (np.bincount(cell, column) / sizes)[cell]
            variance = (np.bincount(cell, errors**2) / np.maximum(sizes - 1, 1))[cell]
            if (varies := variance > 1e-18 * np.abs(1.0 * column).max() ** 2).any():
                found.append(
                    (rows[varies], cell[varies], errors[varies] / np.sqrt(variance[varies]))
                )
    return found


@kernel
def _explained(codes: Ints, rows: Ints, cells: Ints, errors: Floats) -> Floats:
    """For each column of codes, the log Bayes factor for effects of its values within the cells.

    Each value has an effect or not, with even odds. Its noise is taken to be at least its own, so
    that a few rare events do not pass for an effect.
    """
    columns, size = codes.shape[1], codes.max() + 1
    evidence, sums, start = np.zeros(columns), np.zeros((columns, size, 3)), 0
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
                    count, total = sums[column, code, 0], sums[column, code, 1]
                    if 0 < count < stop - start:
                        power = count * _EFFECT_VARIANCE
                        statistic = total**2 / max(count, sums[column, code, 2])
                        gain = (statistic * power / (1 + power) - np.log1p(power)) / 2
                        evidence[column] += np.logaddexp(gain, 0.0) - np.log(2.0)
                    sums[column, code, 0] = sums[column, code, 1] = sums[column, code, 2] = 0
        start = stop
    return evidence
