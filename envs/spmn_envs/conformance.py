"""Checking the compiled simulator against pyRDDLGym's, along shared trajectories."""

from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import InputError
from spmn_envs.batch import Batch, stream_key
from spmn_envs.problems import Problem
from spmn_envs.reference import ReferenceSimulator

_SAMPLES = 4096
_ACTIONS_CHECKED = 12
_FALSE_ALARM = 1e-6
"""The chance that a correct simulator fails the statistical tests of one check."""


@dataclass
class Conformance:
    """What a comparison found."""

    steps: int = 0
    exact_values: int = 0
    """Fluent values and rewards that were certain, and so compared exactly."""
    random_values: int = 0
    """Those that were compared statistically."""
    disagreements: list[str] = field(default_factory=list)
    refused_steps: int = 0
    """Steps that met an error in the problem itself, such as a division by zero."""


def check_conformance(problem: Problem, steps: int = 200, seed: int = 0) -> Conformance:
    """Let pyRDDLGym play random legal actions, and repeat each of its steps many times in ours.

    Legality, termination and whatever is certain must be equal. Elsewhere, pyRDDLGym's value must
    look like one more draw from our samples.
    """
    return _Comparison(problem, seed).run(steps)


class _Comparison:
    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem = problem
        self._rng = np.random.default_rng(seed)
        self._reference = ReferenceSimulator(problem)
        self._batch = Batch(problem, _SAMPLES, stream_key(seed))
        self._single = Batch(problem, 1)
        self._names = [*(fluent.name for fluent in problem.fluents), "the reward"]
        self._ranks: list[Floats] = []
        self._random: list[Ints] = []
        self._strays = np.zeros(len(self._names), int)
        self._latest_action = 0
        """The last one that pyRDDLGym was asked about."""
        self._result = Conformance()

    def run(self, steps: int) -> Conformance:
        over = True
        while self._result.steps < steps and not self._result.disagreements:
            if over:
                self._reference.begin(int(self._rng.integers(2**63)))
                self._single.restart()
                self._require("the initial state", self._single.states(), self._reference.states())
            over = self._step() or self._reference.steps >= self._problem.horizon
            self._result.steps += 1
        if self._ranks:
            self._judge_randomness()
        return self._result

    def _step(self) -> bool:
        before = self._reference.states()
        self._single.restart(states=before)
        self._batch.restart(states=before.repeat(_SAMPLES, axis=0))
        masks = self._single.action_masks()
        mask = np.ones(self._problem.action_count, bool) if masks is None else masks[0]
        action = int(self._rng.choice(np.flatnonzero(mask)))
        try:
            self._compare_legality(mask, action)
            _, reward, terminated, active = self._reference.step_one(action)
        except InputError as theirs:
            self._require_fault(
                theirs, has_moved=not np.array_equal(before, self._reference.states())
            )
            return True
        try:
            rewards = self._batch.step(np.full(_SAMPLES, action))
        except InputError as ours:
            self._require_rare(ours)
            return True
        after = self._reference.states()
        self._compare(np.column_stack([self._batch.states(), rewards]), np.append(after, reward))
        self._single.restart(states=after)
        self._require("termination", self._single.terminated()[0], terminated)
        self._require("the invariants", not self._problem.is_final(after)[0], active)
        return not active

    def _compare_legality(self, mask: Bools, action: int) -> None:
        others = self._rng.integers(len(mask), size=_ACTIONS_CHECKED).tolist()
        for each in [*{*others} - {action}, action]:
            self._latest_action = each
            last_resort = each == 0 and not mask[1:].any()
            name = f"the legality of {self._problem.actions[each]}"
            self._require(name, mask[each], last_resort or self._reference.is_legal(each))

    def _require_fault(self, theirs: InputError, has_moved: bool) -> None:
        """Ours meets an undefined termination or invariant only on leaving the state."""
        self._result.refused_steps += 1
        try:
            self._batch.step(np.full(_SAMPLES, self._latest_action))
            if has_moved:
                masks = self._batch.action_masks()
                self._batch.step(np.zeros(_SAMPLES, int) if masks is None else masks.argmax(axis=1))
        except InputError:
            return
        self._result.disagreements.append(
            f"Only pyRDDLGym refuses step {self._result.steps}: {theirs}"
        )

    def _require_rare(self, ours: InputError) -> None:
        """Our many samples may meet a fault that pyRDDLGym's one draw missed."""
        self._result.refused_steps += 1
        faults = self._problem.programs.dynamics.faults
        if not any(
            each.message in str(ours) and self._is_random(each.condition) for each in faults
        ):
            self._result.disagreements.append(
                f"Only the compiled simulator refuses step {self._result.steps}: {ours}"
            )

    def _require(self, what: str, ours: object, theirs: object) -> None:
        if not np.array_equal(np.asarray(ours), np.asarray(theirs)):
            self._result.disagreements.append(
                f"At step {self._result.steps}, {what} is {ours} here and {theirs} in pyRDDLGym."
            )

    def _compare(self, samples: Floats, theirs: Floats) -> None:
        equal = np.isclose(samples, theirs, rtol=1e-9, atol=1e-9)
        below = ((samples < theirs) & ~equal).sum(axis=0)
        ties = equal.sum(axis=0)
        certain = (samples == samples[0]).all(axis=0)
        self._result.exact_values += int(certain.sum())
        self._result.random_values += int((~certain).sum())
        # With ties broken at random, the rank among our samples is exactly uniform.
        self._ranks.append((below + self._rng.random(len(ties)) * (ties + 1)) / (_SAMPLES + 1))
        self._random.append(~certain)
        for index in np.flatnonzero(certain & (ties == 0)).tolist():
            if self._can_vary(index):
                self._strays[index] += 1
            else:
                self._require(self._names[index], samples[0, index], theirs[index])

    def _can_vary(self, index: int) -> bool:
        dynamics = self._problem.programs.dynamics
        return self._is_random((*dynamics.next_values, dynamics.reward)[index])

    def _is_random(self, node: int) -> bool:
        graph = self._problem.programs.dynamics.graph
        return graph.reads(node, "draw") or graph.reads(node, "sample")

    def _judge_randomness(self) -> None:
        ranks, random = np.array(self._ranks), np.array(self._random)
        level = _FALSE_ALARM / (2 * len(self._names) + 2)
        # A rare outcome may be missing from our samples, but seldom.
        most_strays = stats.binom.isf(level, len(ranks), 1 / _SAMPLES)
        for index, name in enumerate(self._names):
            if self._strays[index] > most_strays:
                self._result.disagreements.append(
                    f"{name} takes values in pyRDDLGym that it never does here."
                )
            elif _uniformity(ranks[random[:, index], index]) < level:
                self._result.disagreements.append(f"{name} has another distribution in pyRDDLGym.")
        # One random value per step keeps these independent, and pools evidence across fluents.
        pooled = [
            self._rng.choice(row[mask])
            for row, mask in zip(ranks, random, strict=True)
            if mask.any()
        ]
        if _uniformity(np.array(pooled)) < level:
            self._result.disagreements.append(
                "The random fluents, taken together, differ from pyRDDLGym's."
            )


def _uniformity(ranks: Floats) -> float:
    """A p-value that is sensitive to too many extreme ranks on either side."""
    if not len(ranks):
        return 1.0
    sides = [-np.log(side).sum() for side in (ranks, 1 - ranks)]
    tails = [tail(side, len(ranks)) for side in sides for tail in (stats.gamma.sf, stats.gamma.cdf)]
    return min(1.0, len(tails) * min(tails))
