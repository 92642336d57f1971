"""The closing tables of an experiment, as text."""

from spmn_planning.experiment.results import METHOD_NAMES, CurveResult, Results

Rows = list[dict[str, str]]


def closing_tables(results: Results) -> dict[str, Rows]:
    """By kind. Those that would be empty are left out."""
    tables = {
        "problems": _problem_summary(results),
        "curves": _curve_summary(results),
        "datasets": _dataset_summary(results),
        "plans": _plan_summary(results),
        "domains": _domain_summary(results),
    }
    return {kind: rows for kind, rows in tables.items() if rows}


def _curve_summary(results: Results) -> Rows:
    """Each method's score or value, with the most episodes."""
    rows = []
    for name, curve in results.curves.items():
        row = {"problem": name, "figure": _curve_figure(curve)}
        for each in sorted(curve.points, key=lambda point: point.episodes):
            row[each.method] = _number(each.value if each.score is None else each.score)
        rows.append(row)
    headings = dict.fromkeys(heading for row in rows for heading in row)
    return [{heading: row.get(heading, "-") for heading in headings} for row in rows]


def _plan_summary(results: Results) -> Rows:
    """One row per problem."""
    return [
        {
            "problem": name,
            "value": _number(plan.value),
            "standard error": _number(plan.stderr),
            "optimal": "yes" if plan.is_optimal else "not proven",
            "floor": _number(plan.floor),
            "ceiling": _number(plan.ceiling),
            "score": _number(plan.score),
        }
        for name, plan in results.plans.items()
    ]


def _domain_summary(results: Results) -> Rows:
    """Mean scores, each first clipped to lie from 0 to 1. Problems with none are left out."""
    rows = []
    for name, plans in (results.domains | {"all": results.plans}).items():
        scores = [min(max(p.score, 0), 1) for p in plans.values() if p.score is not None]
        mean = sum(scores) / len(scores) if scores else None
        rows.append({"domain": name, "scored": str(len(scores)), "mean score": _number(mean)})
    return rows if results.plans else []


def _dataset_summary(results: Results) -> Rows:
    """One row per method, for the returned networks."""
    return [
        {
            "data set": name,
            "method": METHOD_NAMES[method],
            "log-likelihood": _number(profile.log_likelihood),
            "nodes": f"{profile.iterations[profile.best].nodes:,}",
            "iterations": str(len(profile.iterations)),
            "time per fold": f"{sum(each.seconds for each in profile.iterations):.2f} s",
        }
        for name, dataset in results.datasets.items()
        for method, profile in dataset.methods.items()
    ]


def _problem_summary(results: Results) -> Rows:
    """One row per problem, for the returned network."""
    rows = []
    for name, result in results.problems.items():
        best = result.iterations[result.best]
        regret = result.regret(best)
        rows.append(
            {
                "problem": name,
                "reward (95%)": "-"
                if best.reward is None
                else f"{_number(best.reward)} ± {_number(best.reward_margin)}",
                "exact": _number(best.exact),
                "MEU": _number(best.meu),
                "optimal": "≤ " * result.optimal_is_upper_bound + _number(result.optimal)
                if result.planned is None
                else f"{_number(result.planned)} (planner, not proven)",
                "random": _number(result.random),
                "regret": "-" if regret is None else f"{regret:.2%}",
                "nodes": f"{best.nodes:,}",
                "time": f"{result.seconds:.1f} s",
            }
        )
    return rows


def _curve_figure(curve: CurveResult) -> str:
    if any(each.score is None for each in curve.points):
        return "value"
    return "score" if curve.planned is None else "score (planner, not proven optimal)"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"
