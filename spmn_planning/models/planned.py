"""The policy that `plan` gives, and its file."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import msgspec

from spmn_common.errors import InputError, listing
from spmn_common.files import PathLike
from spmn_envs import stored
from spmn_envs.compiler.afterstates import Features
from spmn_envs.problems import Problem
from spmn_planning.circuit.storage import Arrays, write_archive
from spmn_planning.planners.action_table import ActionTable
from spmn_planning.planners.fitted.lookahead import Lookahead
from spmn_planning.planners.fitted.plan import FittedPlan
from spmn_planning.planners.following import Following
from spmn_planning.planners.racing import PlanIteration
from spmn_planning.planners.value_iteration import ExactPlan
from spmn_rollouts.policies import NoopPolicy, Policy, RandomPolicy
from spmn_rollouts.spaces import Spaces

BASELINES: dict[str, Policy] = {"noop": NoopPolicy(), "random": RandomPolicy()}
_PROBLEM, _PLAN = "problem/", "plan/"


@dataclass(frozen=True)
class _Header:
    problem: dict[str, Any]
    method: Literal["exact", "fitted", "noop", "random"]
    value: float
    stderr: float
    iterations: tuple[PlanIteration, ...]
    is_reward_exact: bool = True


@dataclass(frozen=True, eq=False)
class PlannedPolicy:
    """A policy for one problem, and what it earns there. It works wherever a model does."""

    problem: Problem = field(repr=False)
    value: float
    """Exact, or the mean of rollouts that took no part in choosing the policy."""
    stderr: float
    iterations: tuple[PlanIteration, ...] = field(repr=False)
    policy: Policy = field(repr=False)

    @property
    def method(self) -> str:
        """`exact` or `fitted`. Or `noop` or `random`, if no plan did as well."""
        if isinstance(self.policy, Following):
            return "exact" if isinstance(self._plan, ExactPlan | ActionTable) else "fitted"
        return "noop" if isinstance(self.policy, NoopPolicy) else "random"

    @property
    def is_optimal(self) -> bool:
        """Whether that is proven."""
        return self.method == "exact"

    def bound_to(self, spaces: Spaces) -> Policy:
        """To act where the observations and actions are its own, for however long episodes last."""
        own = Spaces.of(self.problem)
        if spaces.is_named:
            for what in ("observations", "actions"):
                ours, theirs = ([*getattr(each, what)] for each in (own, spaces))
                if ours != theirs:
                    odd = sorted({*ours} ^ {*theirs}, key=str)
                    raise InputError(
                        f"The policy is for {own.name}, and {spaces.name} has other {what}: "
                        f"{listing(odd) if odd else 'their order differs'}."
                    )
        elif [*map(len, (spaces.observations, spaces.actions))] != [
            *map(len, (own.observations, own.actions))
        ]:
            raise InputError(
                f"The policy takes {len(own.observations)} observations and has "
                f"{len(own.actions)} actions, and {spaces.name} does not."
            )
        if isinstance(self.policy, Following) and spaces.horizon:
            return dataclasses.replace(self.policy, horizon=spaces.horizon)
        return self.policy

    def save(self, path: PathLike) -> None:
        """Write a policy file, atomically. It holds the problem's rules too."""
        features = Features(0, True, ())
        arrays: Arrays = {}
        if isinstance(plan := self._plan, FittedPlan):
            features = plan.lookahead.forecaster.meaning
        if plan is not None:
            arrays = _within(_PLAN, getattr(plan, "table", plan).arrays())
        problem, own = stored.to_stored(self.problem, [features.reward, *features.nodes])
        method: Any = self.method
        header = _Header(
            problem, method, self.value, self.stderr, self.iterations, features.is_reward_exact
        )
        arrays |= _within(_PROBLEM, own)
        write_archive(path, {"policy": msgspec.to_builtins(header)}, arrays, read=self.from_stored)

    @classmethod
    def from_stored(cls, given: Any, arrays: Arrays) -> Self:
        header = msgspec.convert(given["policy"], _Header)
        problem, (reward, *nodes) = stored.from_stored(header.problem, _part(_PROBLEM, arrays))
        if header.method in BASELINES:
            policy = BASELINES[header.method]
        else:
            plan: Any
            if header.method == "exact":
                plan = ActionTable.from_arrays(problem, _part(_PLAN, arrays))
            else:
                lookahead = Lookahead(problem, Features(reward, header.is_reward_exact, (*nodes,)))
                plan = FittedPlan.from_arrays(lookahead, _part(_PLAN, arrays))
            policy = Following(plan, problem, problem.horizon)
            # Damage to the graph shows only once it is compiled.
            plan.choose(problem.starts.states[:1].repeat(2, axis=0), 1)
        return cls(problem, header.value, header.stderr, header.iterations, policy)

    @property
    def _plan(self) -> Any:
        return getattr(self.policy, "plan", None)


def _within(folder: str, arrays: Arrays) -> Arrays:
    return {folder + name: array for name, array in arrays.items()}


def _part(folder: str, arrays: Arrays) -> Arrays:
    return {name[len(folder) :]: each for name, each in arrays.items() if name.startswith(folder)}
