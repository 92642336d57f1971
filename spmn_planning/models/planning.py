"""Planning for a problem whose rules are known."""

import itertools
import logging
import math
from collections import deque
from collections.abc import Callable

from spmn_common.errors import InputError, plain_interrupts, require_at_least, require_at_most
from spmn_common.files import PathLike
from spmn_common.machine import processors
from spmn_envs.problems import Problem, as_problem
from spmn_planning.models.planned import BASELINES, PlannedPolicy
from spmn_planning.planners.allowance import Allowance, samples_of
from spmn_planning.planners.following import Following
from spmn_planning.planners.plans import Request
from spmn_planning.planners.racing import PlanIteration, Race
from spmn_planning.planners.value_iteration import ExactPlan

logger = logging.getLogger("spmn")

DEFAULT_TIME_LIMIT = 60.0
_MOST_WORKERS = 256


def plan(
    problem: Problem | PathLike,
    time_limit: float | None = DEFAULT_TIME_LIMIT,
    *,
    max_iterations: int | None = None,
    workers: int | None = None,
    seed: int = 0,
    callback: Callable[[PlanIteration], object] | None = None,
) -> PlannedPolicy:
    """The best policy that the time allows. Ctrl-C keeps the best one so far.

    Args:
        time_limit: Seconds, or None to go by `max_iterations` alone. Only then is the policy the
            same in every run with the same seed and workers.
        max_iterations: Each takes half as long again as the last, and the first about 0.25 s.
        workers: How many cores to use. By default, all.
        callback: Is given each iteration, in place of the log. Return True to stop.
    """
    race = _race(problem, time_limit, max_iterations, workers, seed)
    try:
        with plain_interrupts():
            for iteration in itertools.islice(race, max_iterations):
                with race.request.allowance.paused():
                    if (callback or _log)(iteration) is True:
                        break
    except KeyboardInterrupt:
        if not race.iterations:
            raise
        logger.warning("Interrupted. Keeping the best policy so far.")
    return _winner(race)


def plan_to_the_end(
    problem: Problem, time_limit: float | None, max_iterations: int | None, seed: int
) -> PlannedPolicy:
    """As `plan` on one core, but silent, and Ctrl-C keeps nothing."""
    race = _race(problem, time_limit, max_iterations, 1, seed)
    deque(itertools.islice(race, max_iterations), maxlen=0)
    return _winner(race)


def _race(
    problem: Problem | PathLike,
    time_limit: float | None,
    max_iterations: int | None,
    workers: int | None,
    seed: int,
) -> Race:
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InputError(f"The time limit must be a number of seconds above 0, not {time_limit}.")
    if time_limit is None and max_iterations is None:
        raise InputError("Give a time limit or a number of iterations.")
    workers = processors() if workers is None else workers
    require_at_least(0, seed=seed)
    require_at_least(
        1, workers=workers, max_iterations=1 if max_iterations is None else max_iterations
    )
    require_at_most(_MOST_WORKERS, workers=workers)
    samples = math.inf if max_iterations is None else samples_of(max_iterations)
    allowance = Allowance(time_limit or math.inf, samples, workers)
    problem = as_problem(problem)
    if problem.is_pomdp:
        raise InputError(f"{problem.name} is a POMDP, and the planner needs to see the state.")
    return Race(Request(problem, allowance, seed), [*BASELINES.values()])


def _winner(race: Race) -> PlannedPolicy:
    problem = race.request.problem
    policy, estimate = race.winner()
    if isinstance(policy, Following) and isinstance(policy.plan, ExactPlan):
        # Its transitions may take a gigabyte, and acting needs none of them.
        policy = Following(policy.plan.table, problem, problem.horizon)
    return PlannedPolicy(problem, *estimate, tuple(race.iterations), policy)


def _log(iteration: PlanIteration) -> None:
    error = f" ± {iteration.stderr:.2g}" if iteration.stderr else ""
    logger.info(
        "iteration %d: value %.6g%s, %.1f s%s",
        *(iteration.index, iteration.value, error, iteration.seconds),
        "" if iteration.is_best else ", not the best",
    )
