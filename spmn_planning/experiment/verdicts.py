"""Whether a problem's policy is optimal, and since when, in a few words."""

from typing import NamedTuple

from spmn_planning.experiment.results import ProblemResult

NEAR_OPTIMAL = 0.01
_GRADES = {"optimal": 1e-9, "near": NEAR_OPTIMAL, "short": float("inf")}
"""The most regret that each allows."""


class Verdict(NamedTuple):
    grade: str
    """A key of `_GRADES`, or `unknown`."""
    standing: str
    since: str
    steps: list[tuple[str, str]]
    """Each iteration's grade and regret."""


def verdict_on(result: ProblemResult) -> Verdict:
    regrets = [result.regret(point) for point in result.iterations]
    if any(each.exact is None for each in result.iterations):
        # A sampled value proves nothing.
        grades = [_grade(each).replace("optimal", "near") for each in regrets]
    else:
        grades = [*map(_grade, regrets)]
    steps = [
        (grade, "not known" if each is None else _percent(each))
        for grade, each in zip(grades, regrets, strict=True)
    ]
    regret, (grade, amount) = regrets[result.best], steps[result.best]
    returned = f"Iteration {result.best} is returned."
    if regret is None:
        return Verdict(grade, "No exact value", returned, steps)
    target = "the upper bound" if result.optimal_is_upper_bound else "optimal"
    if result.planned is not None:
        standing = f"{amount} short of the planner" if regret else "As good as the planner"
        return Verdict(grade, standing, f"The planner is not proven optimal. {returned}", steps)
    if grade == "short":
        # No policy need reach a POMDP's bound, so falling short of it settles nothing.
        grade = "unknown" if result.optimal_is_upper_bound else grade
        return Verdict(grade, f"{amount} short of {target}", returned, steps)
    first = result.best
    while first and (before := regrets[first - 1]) is not None and before <= _GRADES[grade]:
        first -= 1
    seconds = sum(point.seconds for point in result.iterations[: first + 1])
    when = f"iteration {first}, after {seconds:.1f} s"
    if grade == "optimal":
        return Verdict(grade, "Optimal", f"Since {when}", steps)
    since = f"Within {NEAR_OPTIMAL:.0%} since {when}"
    return Verdict(grade, f"{amount} from {target}", since, steps)


def _grade(regret: float | None) -> str:
    if regret is None:
        return "unknown"
    return next(grade for grade, most in _GRADES.items() if regret <= most)


def _percent(regret: float) -> str:
    return "Under 0.01%" if _GRADES["optimal"] < regret < 1e-4 else f"{regret:.2%}"
