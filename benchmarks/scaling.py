"""How evaluation and learning scale: with Ray's workers, with rollouts, and with episodes."""

import tempfile
import time
from pathlib import Path

import spmn_planning as sp
from common import command, row, table


def ray_seconds(problem, workers):
    """A long evaluation on a cluster that is up, and whose workers have run a task."""
    with sp.open_engine("ray", workers=workers) as engine:
        sp.evaluate("random", problem, batches=50, engine=engine, exact=False)
        started = time.perf_counter()
        found = sp.evaluate("random", problem, batches=2000, engine=engine, exact=False)
        return time.perf_counter() - started, found


def main():
    problem = sp.problem("SysAdmin_MDP_ippc2011")
    (one, first), (two, second) = (ray_seconds(problem, workers) for workers in (1, 2))
    assert first == second
    print(f"Ray on SysAdmin: {one:.1f} s with one worker, {two:.1f} s with two: {one / two:.2f}x.")

    table("`spmn evaluate random navigation`, rollouts", "seconds", "peak MB")
    for batches in (50, 5000):
        _, spent, peak = command("evaluate", "random", "navigation", "--batches", batches)
        row(f"{batches * 20_000:,}", f"{spent:.1f}", f"{peak:.0f}")

    table(
        "Game of Life, episodes",
        "`collect`, s",
        "peak MB",
        "`learn`, s",
        "peak MB",
        "`evaluate`, s",
        "`decide`, s",
    )
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "episodes.parquet"), Path(folder, "model.spmn")
        for episodes in (5000, 500_000, 5_000_000):
            costs = [
                command("collect", "game-of-life", "--episodes", episodes, "--out", data),
                command("learn", data, "--out", model),
            ]
            queries = [command("evaluate", model, "game-of-life"), command("decide", model)]
            cells = [cell for _, spent, peak in costs for cell in (f"{spent:.1f}", f"{peak:.0f}")]
            row(f"{episodes:,}", *cells, *(f"{spent:.1f}" for _, spent, _ in queries))


if __name__ == "__main__":
    main()
