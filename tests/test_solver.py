import functools
import itertools
import math

import numpy as np
import pytest

import spmn_planning as sp
from spmn_envs.exact.chain import Budget


@pytest.mark.parametrize(
    ("name", "optimal", "random", "states"),
    [
        ("elevators", 0.5, -6.131348, None),
        ("navigation", -4.048967, -4.973261, None),
        ("game-of-life", 11.709285, 9.666951, None),
        ("skill-teaching", -7.180539, -8.350168, None),
        ("crossing-traffic", -4.0, -4.984062, None),
        ("Navigation_MDP_ippc2011", -9.566935, -38.909345, 13),
        ("CrossingTraffic_MDP_ippc2011", -4.428571, -32.493842, 80),
        ("SkillTeaching_MDP_ippc2011", 66.264688, 30.547862, 63),
        ("Elevators_MDP_ippc2011", -44.054137, -83.433162, 144),
        ("GameOfLife_MDP_ippc2011", 209.434904, 63.840127, 512),
        ("SysAdmin_MDP_ippc2011", 342.680464, 215.935289, 1024),
    ],
)
def test_values_of_an_independent_solver(name, optimal, random, states):
    solution = sp.solve(sp.problem(name))
    assert (solution.value, solution.random) == pytest.approx((optimal, random), abs=1e-5)
    assert states in (None, solution.states)


def test_masks_termination_and_discount_against_a_recursion(ladder):
    @functools.cache
    def worth(rung, steps, combine):
        if not steps:
            return 0.0
        return combine(options(rung, steps, combine))

    def options(rung, steps, combine):
        stay = 0.9 * worth(rung, steps - 1, combine)
        climb = (
            [-0.25 + 0.3 * stay + 0.63 * worth(rung + 1, steps - 1, combine)] if rung < 2 else []
        )
        return [stay, *climb, *([2 * rung] if rung else [])]

    solution = sp.solve(ladder)
    assert (solution.value, solution.random) == pytest.approx(
        (worth(0, 4, max), worth(0, 4, np.mean))
    )
    assert ladder.actions == ("noop", "climb", "bank")
    assert solution.q_values([[0, 0]], step=1)[0] == pytest.approx([*options(0, 3, max), -math.inf])
    assert solution.actions([[0, 0], [2, 0]], step=2).tolist() == [1, 2]
    with pytest.raises(sp.InputError, match="cannot be reached"):
        solution.actions([[7, 0]])


def test_an_infinite_horizon_is_the_limit_of_long_ones():
    unending = sp.solve(sp.problem("SkillTeaching_MDP_ippc2011", discount=0.8), infinite=True)
    long = sp.solve(sp.problem("SkillTeaching_MDP_ippc2011", discount=0.8, horizon=200))
    assert (unending.value, unending.random) == pytest.approx((long.value, long.random), abs=1e-6)
    with pytest.raises(sp.InputError, match="discount below 1"):
        sp.solve(sp.problem("navigation"), infinite=True)


def test_sixteen_free_fluents_with_a_reward_on_the_next_state(rddl):
    names = [f"x{i}" for i in range(16)]
    problem = sp.problem(
        *rddl(
            " ".join(f"{x} : {{state-fluent, bool, default = false}};" for x in names)
            + "go : {action-fluent, bool, default = false};",
            " ".join(
                f"{x}' = Bernoulli(0.2 + 0.5 * {y} + 0.1 * go);"
                for x, y in itertools.pairwise([*names, names[0]])
            ),
            " + ".join(f"{x}'" for x in names) + " - 2 * go",
        )
    )
    solution = sp.solve(problem)
    # The dynamics are linear, so a push is worth 1.6 times (1, 1.5, 1.75) with 1, 2, 3 steps to go.
    assert solution.value == pytest.approx(16 * (0.2 + 0.3 + 0.35) + (2.8 - 2) + (2.4 - 2))
    assert solution.states == 65_536
    assert not solution.plan.chain.products.needs_matrix


def test_a_shared_draw_ties_fluents_together(rddl):
    problem = sp.problem(
        *rddl(
            """a : {state-fluent, bool, default = false}; b : {state-fluent, bool, default = false};
               coin : {interm-fluent, bool}; go : {action-fluent, bool, default = false};""",
            "coin = Bernoulli(0.3); a' = coin; b' = if (coin) then Bernoulli(0.5) else false;",
            "a ^ b",
            horizon=2,
        )
    )
    solution = sp.solve(problem)
    assert (solution.value, solution.states) == (pytest.approx(0.15), 3)


def test_a_pomdps_optimum_is_labelled_as_a_bound():
    assert sp.solve(sp.problem("Navigation_POMDP_ippc2011", horizon=5)).is_upper_bound
    assert not sp.solve(sp.problem("navigation")).is_upper_bound


def test_past_the_limit_it_refuses_and_evaluation_goes_on():
    large = sp.problem("SysAdmin_MDP_ippc2011", 10)
    with pytest.raises(sp.TooLargeError, match="more than 2,000,000 reachable states"):
        sp.solve(large)
    assert sp.evaluate("random", large, batches=1, runs=100).exact is None
    with pytest.raises(sp.TooLargeError, match="more than 5 reachable states"):
        sp.solve(sp.problem("navigation"), budget=Budget(states=5))
