"""Rollouts on one core, beside pyRDDLGym and jitted pyRDDLGym-jax.

Usage: python benchmarks/simulator.py [part of a domain's name]
"""

import sys

import numpy as np

import spmn_planning as sp
from common import (
    COMPETITION_MDPS,
    FIVE,
    geometric_mean,
    pyrddlgym_step_seconds,
    row,
    seconds,
    table,
    use_one_core,
)
from spmn_envs.parsing import parse

BATCH = 20_000


def our_rate(policy, problem, batches=5):
    spent = seconds(lambda: sp.evaluate(policy, problem, batches=batches, runs=BATCH, exact=False))
    return batches * BATCH * problem.horizon / spent


def jax_rate(problem):
    """Steps a second of the same uniform policy, returning only rewards, and its mean return."""
    import jax
    from pyRDDLGym_jax.core.compiler import JaxRDDLCompiler

    model = parse(problem.text)
    compiler = JaxRDDLCompiler(model)
    compiler.compile()
    tables, start = {}, 0
    for name in model.action_fluents:
        shape = np.shape(compiler.init_values[name])
        values = problem.programs.actions[start : start + int(np.prod(shape))]
        tables[name] = jax.numpy.asarray(values.T.reshape(-1, *shape).astype(bool))
        start += len(values)

    def policy(key, *_):
        action = jax.random.randint(key, (), 0, problem.action_count)
        return {name: values[action] for name, values in tables.items()}

    batch = BATCH if problem.programs.actions.shape[0] < 200 else BATCH // 10
    rollouts = compiler.compile_rollouts(policy, problem.horizon, batch)
    fluents, constants = compiler.split_fluent_nonfluent(compiler.init_values)
    fluents = {
        name: np.repeat(np.asarray(value)[None], batch, axis=0) for name, value in fluents.items()
    }
    fluents |= {f"{name}'": fluents[name] for name in model.state_fluents}
    settings = compiler.model_aux["params"]
    rewards = jax.jit(
        lambda key, fluents: rollouts(key, None, None, fluents, constants, settings)[0]["reward"]
    )
    key, fluents = jax.random.PRNGKey(0), jax.device_put(fluents)
    found = []
    spent = seconds(lambda: found.append(np.asarray(rewards(key, fluents))), repeats=2)
    return batch * problem.horizon / spent, found[0].sum(axis=1).mean()


def the_five():
    table("problem", "pyRDDLGym, steps/s", "random policy", "ratio", "learned policy")
    for name in FIVE:
        problem = sp.problem(name)
        model = sp.LearnSPMN(random_state=0).fit(sp.collect(problem, 500_000)).model_
        theirs, ours = 1 / pyrddlgym_step_seconds(problem), our_rate("random", problem, 25)
        learned = our_rate(model, problem, 25)
        row(
            name,
            f"{theirs:,.0f}",
            f"{ours / 1e6:.0f} M",
            f"{ours / theirs:,.0f}x",
            f"{learned / 1e6:.0f} M",
        )


def competition(pattern):
    table("domain", "instance 1: ours / jax, M steps/s", "instance 5", "instance 10")
    ratios = []
    for name in (name for name in COMPETITION_MDPS if pattern in name):
        cells = []
        for instance in (1, 5, 10):
            problem = sp.problem(name, instance)
            (theirs, their_mean), ours = jax_rate(problem), our_rate("random", problem, 1)
            found = sp.evaluate("random", problem, batches=1, runs=BATCH // 10, exact=False)
            assert abs(found.mean - their_mean) <= 8 * found.stderr + 1e-3 * abs(found.mean)
            ratios.append(ours / theirs)
            cells.append(f"{ours / 1e6:.0f} / {theirs / 1e6:.2g} = {ratios[-1]:.0f}x")
        row(name, *cells)
    print(f"\nLowest {min(ratios):.1f}x, geometric mean {geometric_mean(ratios):.1f}x.")


if __name__ == "__main__":
    use_one_core()
    if len(sys.argv) < 2:
        the_five()
    competition("".join(sys.argv[1:]))
