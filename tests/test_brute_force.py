"""Random influence diagrams, in which every variable may depend on the whole past."""

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp


class Diagram:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        roles = []
        for _ in range(rng.integers(1, 4)):
            roles += ["x"] * rng.integers(0, 3 if len(roles) < 2 else 2) + ["d"]
        self.names = [f"{role}{i}" for i, role in enumerate(roles + ["x"] * rng.integers(0, 2))]
        self.sizes = rng.integers(2, 4, len(self.names))
        self.decisions = [name for name in self.names if name[0] == "d"]
        # The logging policy is not uniform either, and it too depends on the past.
        self.chances = [
            np.broadcast_to(
                0.7 * rng.dirichlet(np.ones(size), self.parents(i)) + 0.3 / size,
                self.sizes[: i + 1],
            )
            for i, size in enumerate(self.sizes)
        ]
        self.utility = np.broadcast_to(
            rng.normal(size=self.parents(len(self.names), 0.8)), self.sizes
        )

    def parents(self, count, share=0.6):
        return tuple(np.where(self.rng.random(count) < share, self.sizes[:count], 1))

    def sample(self, rows):
        columns = []
        for table in self.chances:
            cumulative = table[tuple(columns)].cumsum(axis=-1)
            columns.append((self.rng.random((rows, 1)) > cumulative[..., :-1]).sum(axis=-1))
        noise = self.rng.choice([-0.3, 0.3], rows)
        return pd.DataFrame(dict(zip(self.names, columns, strict=True))).assign(
            u=self.utility[tuple(columns)] + noise
        )

    def value(self, choose, history=()):
        """The expected utility when `choose(history, values)` gives each decision's worth."""
        index = len(history)
        if index == len(self.names):
            return self.utility[history]
        values = np.array(
            [self.value(choose, (*history, each)) for each in range(self.sizes[index])]
        )
        return (
            choose(history, values)
            if self.names[index] in self.decisions
            else self.chances[index][history] @ values
        )


@pytest.mark.parametrize("seed", range(16))
def test_the_policy_is_optimal_and_earns_its_meu(seed):
    diagram = Diagram(seed)
    learner = sp.AnytimeSPMN(diagram.names, diagram.decisions, "u", random_state=seed)
    model = learner.fit(diagram.sample(100_000)).model_
    assert all(step.model.is_valid() for step in learner.iterations_)

    optimal = diagram.value(lambda _, values: values.max())
    earned = diagram.value(
        lambda history, values: values[
            model.decide(dict(zip(diagram.names, history, strict=False))).choice
        ]
    )
    assert earned == pytest.approx(optimal, abs=0.015)
    assert model.meu() == pytest.approx(earned, abs=0.035)
