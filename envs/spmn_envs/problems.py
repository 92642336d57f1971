"""A problem: an RDDL domain and instance, compiled once."""

import functools
from dataclasses import dataclass, field

import numpy as np

from spmn_common.errors import InputError, require_at_least, require_at_most
from spmn_common.files import PathLike
from spmn_envs.catalog import Source, find_source
from spmn_envs.compiler.actions import joint_actions, open_constraints
from spmn_envs.compiler.dynamics import Dynamics
from spmn_envs.compiler.grounding import ground
from spmn_envs.compiler.programs import Programs
from spmn_envs.parsing import NESTED_TOO_DEEPLY, RDDLText, parse
from spmn_envs.variables import Fluent, action_name

MAX_HORIZON = 1_000_000


@dataclass(frozen=True, eq=False)
class Problem:
    """A discrete decision process. It pickles, and needs no files once it is made."""

    name: str
    horizon: int
    discount: float
    observed: tuple[int, ...] = field(repr=False)
    """Which of `fluents` the agent sees."""
    programs: Programs = field(repr=False)
    text: RDDLText = field(repr=False)
    visualizer: str | None = field(repr=False)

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
        assignments: list[dict[str, bool | int | str]] = [{} for _ in range(self.action_count)]
        for fluent, values in zip(
            self.programs.dynamics.action_fluents, self.programs.actions, strict=True
        ):
            for action in np.flatnonzero(values != fluent.default).tolist():
                assignments[action][fluent.name] = fluent.decode(values.item(action))
        return tuple(map(action_name, assignments))

    @property
    def is_pomdp(self) -> bool:
        return len(self.state_fluents) < len(self.fluents)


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
    require_at_least(1, horizon=horizon)
    require_at_most(MAX_HORIZON, horizon=horizon)
    if not 0 <= discount <= 1:
        raise InputError(f"The discount must be between 0 and 1, not {discount}.")
    observed = _observed(programs.dynamics, source)
    return Problem(source.name, horizon, discount, observed, programs, text, source.visualizer)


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
