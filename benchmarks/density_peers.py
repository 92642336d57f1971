"""deeprob-kit and cirkit, as `density.py` runs them. Each learner returns its scoring function."""

import contextlib
import copy
import time

import numpy as np


def tuned_learnspn(train, valid):
    from deeprob.spn.learning.wrappers import learn_estimator
    from deeprob.spn.structure.leaf import Bernoulli

    leaves, domains = [Bernoulli] * train.shape[1], [[0, 1]] * train.shape[1]
    settings = {"split_cols": "gvs", "learn_leaf": "binary-clt", "min_rows_slice": 512}
    root = learn_estimator(
        train.astype(np.float32), leaves, domains, **settings, random_state=0, verbose=False
    )
    return _deeprob_scorer(root)


def xpc_ensemble(train, valid):
    from deeprob.spn.learning.xpc import learn_expc

    with contextlib.redirect_stdout(None):
        root, _ = learn_expc(
            train.astype(np.float32), 10, False, 0, min_part_inst=512, conj_len=2, arity=4
        )
    return _deeprob_scorer(root)


def _deeprob_scorer(root):
    from deeprob.spn.algorithms.inference import log_likelihood

    return lambda rows: log_likelihood(root, rows.astype(np.float32)).ravel()


def hidden_chow_liu_tree(train, valid, seconds=30, units=16):
    """Trained by Adam for a fixed time, keeping the epoch that is best on the validation rows."""
    import torch
    from cirkit.pipeline import compile
    from cirkit.templates import data_modalities, utils

    torch.manual_seed(0)
    torch.set_num_threads(1)
    started, rows = time.perf_counter(), torch.tensor(train, dtype=torch.long)
    circuit = compile(
        data_modalities.tabular_data(
            "chow-liu-tree",
            data=rows,
            input_layers={"name": "categorical", "args": {"num_categories": 2}},
            num_input_units=units,
            sum_product_layer="cp",
            num_sum_units=units,
            sum_weight_param=utils.Parameterization(activation="softmax", initialization="normal"),
        )
    )

    def score(array):
        with torch.no_grad():
            batches = torch.tensor(array, dtype=torch.long).split(512)
            return torch.cat([circuit(batch) for batch in batches]).numpy().ravel()

    optimiser, best = torch.optim.Adam(circuit.parameters(), lr=0.05), (-np.inf, None)
    while time.perf_counter() - started < seconds:
        for batch in rows[torch.randperm(len(rows))[:30_000]].split(256):
            optimiser.zero_grad()
            (-circuit(batch).mean()).backward()
            optimiser.step()
        if (found := score(valid[:5000]).mean()) > best[0]:
            best = found, copy.deepcopy(circuit.state_dict())
    circuit.load_state_dict(best[1])
    return score
