"""`Simulator` beside our own rollouts, and rollouts of learned problems. On one core."""

import numpy as np

import spmn_planning as sp
from common import COMPETITION_MDPS, row, seconds, table, use_one_core

BATCH = 4096


def rollout_rate(problem):
    spent = seconds(lambda: sp.evaluate("random", problem, batches=1, runs=BATCH, exact=False))
    return BATCH * problem.horizon / spent


def step_seconds(simulator, count, order):
    states = simulator.initial(count)
    actions = np.random.default_rng(0).integers(simulator.problem.action_count, size=count)
    for seed in range(5):
        states = simulator.step(states, actions, seed).states
    states = states.copy(order)
    return seconds(lambda: simulator.step(states, actions, seed=0), at_least=0.05)


def stepping():
    table(
        "problem",
        "instance",
        "rollouts, M steps/s",
        "`step`",
        "on rows in C order",
        "one state, µs",
    )
    for name in COMPETITION_MDPS:
        for instance in (1, 10):
            simulator = sp.Simulator(sp.problem(name, instance))
            own = rollout_rate(simulator.problem)
            shares = (BATCH / step_seconds(simulator, BATCH, order) / own for order in "FC")
            lone = step_seconds(simulator, 1, "F") * 1e6
            row(name, instance, f"{own / 1e6:.0f}", *(f"{s:.0%}" for s in shares), f"{lone:.1f}")


def learned():
    table("learned from 1,000 episodes of", "nodes", "M steps/s")
    for name, instance in (("SysAdmin", 1), ("SysAdmin", 10), ("GameOfLife", 10), ("Elevators", 5)):
        episodes = sp.collect(sp.problem(f"{name}_MDP_ippc2011", instance), 1000)
        model = sp.RecurrentSPMN(random_state=0).fit(episodes).model_
        row(
            f"{name} {instance}",
            f"{model.nodes:,}",
            f"{rollout_rate(model.as_problem()) / 1e6:.1f}",
        )


if __name__ == "__main__":
    use_one_core()
    stepping()
    learned()
