"""A problem: a decision process that is compiled once, from RDDL or from a learned template."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.errors import InputError, require_at_least, require_at_most
from spmn_common.files import PathLike
from spmn_envs.actions import check_actions, made_legal
from spmn_envs.catalog import Source, find_source
from spmn_envs.compiler.actions import joint_actions, open_constraints, refusing_dead_ends
from spmn_envs.compiler.assembly import Memory, unpack_bits
from spmn_envs.compiler.dynamics import Dynamics
from spmn_envs.compiler.grounding import ground
from spmn_envs.compiler.layout import ACTION_ROW, RESULT_PLANE, REWARD_ROW, TERMINATED_PLANE
from spmn_envs.compiler.machine import ACTIVE_PLANE
from spmn_envs.compiler.outcomes import OutcomeLister
from spmn_envs.compiler.programs import Programs
from spmn_envs.masks import legal_actions
from spmn_envs.models import Outcomes, Starts, States, Step
from spmn_envs.parsing import NESTED_TOO_DEEPLY, RDDLText, parse
from spmn_envs.variables import Fluent, action_names

MAX_HORIZON = 1_000_000


@dataclass(frozen=True, eq=False)
class Problem:
    """A discrete decision process, and a `Model` of it. It pickles, and needs no files."""

    name: str
    horizon: int
    discount: float
    observed: tuple[int, ...] = field(repr=False)
    """Which of `fluents` the agent sees."""
    programs: Programs = field(repr=False)
    starts: Starts = field(repr=False)
    source: RDDLText | None = field(default=None, repr=False)
    """None if it was learned, or comes from a policy file."""
    visualizer: str | None = field(default=None, repr=False)
    action_labels: tuple[str, ...] | None = field(default=None, repr=False)
    """The actions' names, if they are not those of the action fluents."""

    def __post_init__(self) -> None:
        require_at_least(1, horizon=self.horizon)
        require_at_most(MAX_HORIZON, horizon=self.horizon)
        if not 0 <= self.discount <= 1:
            raise InputError(f"The discount must be between 0 and 1, not {self.discount}.")

    @property
    def text(self) -> RDDLText:
        if self.source is None:
            raise InputError(
                f"{self.name} has no RDDL for pyRDDLGym to run or draw. `spmn export` writes it."
            )
        return self.source

    @property
    def fluents(self) -> tuple[Fluent, ...]:
        """The state fluents, then a POMDP's observation fluents."""
        return self.programs.dynamics.fluents

    @property
    def state_fluents(self) -> tuple[Fluent, ...]:
        return self.fluents[: self.programs.dynamics.state_size]

    @property
    def observation_fluents(self) -> tuple[Fluent, ...]:
        """What each entry of an observation means."""
        return tuple(self.fluents[index] for index in self.observed)

    @property
    def action_count(self) -> int:
        return self.programs.actions.shape[1]

    @functools.cached_property
    def actions(self) -> tuple[str, ...]:
        """The name of each joint action. An action is its index here."""
        own = self.programs
        return self.action_labels or action_names(own.dynamics.action_fluents, own.actions)

    @property
    def is_pomdp(self) -> bool:
        return self.programs.dynamics.state_size < len(self.fluents)

    def legal(self, states: States) -> Bools:
        if not self.programs.has_masks:
            return np.ones((len(states), self.action_count), bool)
        return legal_actions(self.programs, self.programs.layout.load(states))

    def is_final(self, states: States) -> Bools:
        if not self.programs.can_end:
            return np.zeros(len(states), bool)
        return ~unpack_bits(self.load(states).planes[ACTIVE_PLANE], len(states))

    def step(self, states: States, actions: Ints, seed: int) -> Step:
        """An illegal action becomes the first legal one."""
        programs, count = self.programs, len(states)
        check_actions(actions, count, self.action_count)
        memory = programs.layout.load(states)
        memory.integers[ACTION_ROW] = actions
        programs.checked_step.run(memory, key=seed)
        if programs.has_masks and np.count_nonzero(memory.planes[RESULT_PLANE]):
            memory = programs.layout.load(states)
            memory.integers[ACTION_ROW] = made_legal(actions, self.legal(states))
            memory.planes[RESULT_PLANE] = memory.planes[ACTIVE_PLANE]
            programs.checked_step.run(memory, key=seed)
        values = programs.layout.unload(memory, programs.layout.dtype)
        if programs.can_end:
            flags = unpack_bits(memory.planes[: TERMINATED_PLANE + 1], count)
            terminated = flags[TERMINATED_PLANE]
            truncated = flags[ACTIVE_PLANE] == terminated
        else:
            terminated = np.zeros(count, bool)
            truncated = np.zeros(count, bool)
        following = values[:, : programs.dynamics.state_size]
        return Step(
            following, self.observe(values), memory.reals[REWARD_ROW], terminated, truncated
        )

    def outcomes(self, states: States, actions: Ints) -> Iterator[Outcomes]:
        return self._outcomes(states, actions)

    def observe(self, values: States) -> States:
        """What the agent sees, from rows of all the fluents."""
        return values.T[self.observed_columns].T

    def load(self, states: States) -> Memory:
        """The machine's memory for these states, in which the final ones are switched off."""
        memory = self.programs.layout.load(states)
        if self.programs.can_end:
            self.programs.ending.run(memory)
        return memory

    @functools.cached_property
    def start_memory(self) -> Memory:
        """Of the first initial state, twice: one lane has a kernel that most runs never need."""
        values = np.tile([fluent.default for fluent in self.fluents], (2, 1))
        values[:, : len(self.state_fluents)] = self.starts.states[0]
        return self.load(values.astype(np.int32))

    @functools.cached_property
    def with_observations(self) -> "Problem":
        """The same problem, in which a POMDP's latest observation counts as part of the state."""
        if not self.is_pomdp:
            return self
        own, size = self.programs, len(self.fluents)
        dynamics = dataclasses.replace(own.dynamics, state_size=size)
        programs = Programs(dynamics, own.actions, own.constraints, own.origin)
        unseen = [(0, 0), (0, size - len(self.state_fluents))]
        starts = self.starts._replace(states=np.pad(self.starts.states, unseen))
        return dataclasses.replace(self, programs=programs, starts=starts)

    @functools.cached_property
    def _outcomes(self) -> OutcomeLister:
        return OutcomeLister(self.programs)

    @functools.cached_property
    def observed_columns(self) -> slice | list[int]:
        """A slice where one will do, since that copies nothing."""
        first = min(self.observed, default=0)
        stop = first + len(self.observed)
        return slice(first, stop) if self.observed == (*range(first, stop),) else [*self.observed]


def problem(
    name: PathLike,
    instance: PathLike | int | None = None,
    *,
    horizon: int | None = None,
    discount: float | None = None,
    noop: bool | None = None,
) -> Problem:
    """Load and compile a problem.

    Args:
        name: A built-in name such as `navigation`, an rddlrepository name, or a domain file.
        instance: An instance number or file. By default, a repository domain's first.
        horizon: The number of steps, in place of the instance's.
        discount: The discount, in place of the instance's.
        noop: Whether doing nothing is an action. By default it is, except in the built-in ones.
    """
    source = find_source(name, instance)
    text = RDDLText.read(source.domain, source.instance)
    programs, steps, own_discount = _compile(text, source.noop if noop is None else noop)
    horizon = (source.horizon or steps) if horizon is None else horizon
    discount = own_discount if discount is None else discount
    observed = _observed(programs.dynamics, source)
    initial = [
        fluent.default for fluent in programs.dynamics.fluents[: programs.dynamics.state_size]
    ]
    starts = Starts(np.array([initial], programs.layout.dtype), np.ones(1))
    return Problem(
        source.name, horizon, discount, observed, programs, starts, text, source.visualizer
    )


def as_problem(given: Problem | PathLike) -> Problem:
    """The problem itself, or the one with this name."""
    return given if isinstance(given, Problem) else problem(given)


@functools.lru_cache(maxsize=16)
def _compile(text: RDDLText, noop: bool) -> tuple[Programs, int, float]:
    model = parse(text)
    origin = text.files[0][0]
    try:
        dynamics = ground(model)
        actions = joint_actions(dynamics, noop)
        dynamics = refusing_dead_ends(dynamics, actions)
    except InputError as error:
        stop = "" if str(error).endswith((".", "?")) else "."
        raise type(error)(f"{origin}: {error}{stop}") from None
    except OverflowError:
        raise InputError(f"{origin}: a number is too large.") from None
    except RecursionError:
        raise InputError(f"{origin}: {NESTED_TOO_DEEPLY}") from None
    programs = Programs(dynamics, actions, open_constraints(dynamics, actions), origin)
    return programs, model.horizon, model.discount


def _observed(dynamics: Dynamics, source: Source) -> tuple[int, ...]:
    if dynamics.state_size < len(dynamics.fluents):
        return tuple(range(dynamics.state_size, len(dynamics.fluents)))
    return tuple(
        index
        for index, (fluent, node) in enumerate(
            zip(dynamics.fluents, dynamics.next_values, strict=True)
        )
        if source.observe_constants or dynamics.graph.value(node) != fluent.default
    )
