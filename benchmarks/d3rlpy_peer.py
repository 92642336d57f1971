"""d3rlpy, as `recurrent.py neural` runs it."""

import contextlib
import io

import d3rlpy
import numpy as np

ALGORITHMS = {
    "DoubleDQN": d3rlpy.algos.DoubleDQNConfig,
    "DiscreteCQL": d3rlpy.algos.DiscreteCQLConfig,
}
UPDATES = 8_000


class Learned:
    uses_memory = False

    def __init__(self, algorithm):
        self.algorithm = algorithm

    def act(self, turn):
        return self.algorithm.predict(turn.observations.astype(np.float32))

    def probabilities(self, turn):
        return 1.0 * (self.act(turn)[:, None] == np.arange(turn.action_count))


def trained(name):
    def learn(data):
        d3rlpy.seed(0)
        steps = data.observations[:-1].transpose(2, 0, 1).reshape(data.actions.size, -1)
        is_last = np.arange(len(steps)) % data.horizon == data.horizon - 1
        with contextlib.redirect_stdout(io.StringIO()):
            dataset = d3rlpy.dataset.MDPDataset(
                steps.astype(np.float32),
                data.actions.T.ravel().astype(np.int64),
                data.rewards.T.ravel().astype(np.float32),
                terminals=np.zeros(len(steps)),
                timeouts=is_last,
            )
            settings = {"gamma": 0.95, "learning_rate": 1e-3, "target_update_interval": 200}
            algorithm = ALGORITHMS[name](**settings).create(device="cpu")
            nowhere = d3rlpy.logging.NoopAdapterFactory()
            algorithm.fit(dataset, UPDATES, UPDATES, logger_adapter=nowhere, show_progress=False)
        return Learned(algorithm)

    return learn
