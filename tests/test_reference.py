import copy

import numpy as np
import pytest

import spmn_planning as sp
from spmn_envs.reference import ReferenceSimulator


def test_it_continues_from_a_given_state(ladder):
    reference = ReferenceSimulator(ladder)
    reference.set_states(np.array([[2, 0]]))
    assert reference.states().tolist() == [[2, 0]]
    assert reference.action_masks().tolist() == [[True, False, True]]
    observation, reward, terminated, _ = reference.step_one(ladder.actions.index("bank"))
    assert (observation.tolist(), reward, terminated) == ([2, 1], 4, True)
    reference.begin(0)
    assert reference.states().tolist() == [[0, 0]]


@pytest.mark.parametrize("name", ["EarthObservation_ippc2018", "SysAdmin_POMDP_ippc2011"])
def test_a_state_and_a_key_fix_the_future(name):
    problem = sp.problem(name)
    played = ReferenceSimulator(problem)
    for _ in range(3):
        played.step_one(0)
    placed = ReferenceSimulator(problem)
    placed.set_states(played.states()[:, : len(problem.state_fluents)])
    other = copy.deepcopy(played)

    def future(simulator, key):
        simulator.reseed(key)
        return [simulator.step_one(0)[0].tolist() for _ in range(10)]

    assert future(played, 1) == future(placed, 1) != future(other, 2)
