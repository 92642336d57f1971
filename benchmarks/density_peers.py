"""deeprob-kit and cirkit, as `density.py` runs them. Each gives its validation curve."""

import contextlib
import functools
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

UNITS = 16
BATCH_ROWS = 256
RATES = (0.05, 0.0125, 0.003)
"""Adam's. Each is kept until it stops gaining, since a high rate ends short of the optimum."""
MOST_SECONDS_A_RATE = 100
CHECK_GROWTH = 1.1
"""The steps grow by this factor between checks, so a time is overstated by a tenth at most."""
PATIENCE = 1.5
"""A rate has stopped gaining once the steps have grown by this factor, and by `LEAST_STEPS`."""
LEAST_STEPS = 100
LEAST_GAIN = 1e-4
"""Of the log-likelihood: a tenth of the closest margin that `density.py` asks for."""


class Checkpoint(NamedTuple):
    seconds: float
    """Of learning so far."""
    valid: float
    """The mean log-likelihood of the validation rows."""
    score: Callable
    """From rows to their log-likelihoods, under the model as it was then."""


def in_one_go(learn):
    """The curve of a learner that gives one model."""

    def curve(train, valid):
        started = time.perf_counter()
        score = learn(train, valid)
        return [Checkpoint(time.perf_counter() - started, float(score(valid).mean()), score)]

    return curve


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


def hidden_chow_liu_tree(train, valid):
    """Each model that is the best so far on the validation rows. Scoring them is not timed.

    A model is the mean of the parameters since the last check, which evens out Adam's noise.
    """
    import torch
    from cirkit.pipeline import compile
    from cirkit.templates import data_modalities, utils

    torch.manual_seed(0)
    torch.set_num_threads(1)
    started = time.perf_counter()
    rows = torch.tensor(train, dtype=torch.long)
    circuit = compile(
        data_modalities.tabular_data(
            "chow-liu-tree",
            data=rows,
            input_layers={"name": "categorical", "args": {"num_categories": 2}},
            num_input_units=UNITS,
            sum_product_layer="cp",
            num_sum_units=UNITS,
            sum_weight_param=utils.Parameterization(activation="softmax", initialization="normal"),
        )
    )
    learned = [each for each in circuit.parameters() if each.requires_grad]
    optimiser = torch.optim.Adam(learned)
    seconds = time.perf_counter() - started

    def batches():
        while True:
            yield from rows[torch.randperm(len(rows))].split(BATCH_ROWS)

    @torch.no_grad()
    def assign(values):
        for parameter, value in zip(learned, values, strict=True):
            parameter.copy_(value)

    def score(values, array):
        assign(values)
        with torch.no_grad():
            parts = torch.tensor(array, dtype=torch.long).split(2 * BATCH_ROWS)
            return torch.cat([circuit(part) for part in parts]).numpy().ravel()

    curve = []
    stream = batches()
    steps = 0
    to_beat = -math.inf
    for rate in RATES:
        optimiser.param_groups[0]["lr"] = rate
        deadline = seconds + MOST_SECONDS_A_RATE
        last_gain = steps
        while seconds < deadline and steps < max(last_gain * PATIENCE, last_gain + LEAST_STEPS):
            started = time.perf_counter()
            due = max(steps + 1, int(steps * CHECK_GROWTH))
            means = [torch.zeros_like(each) for each in learned]
            for _ in range(due - steps):
                optimiser.zero_grad()
                (-circuit(next(stream)).mean()).backward()
                optimiser.step()
                for mean, parameter in zip(means, learned, strict=True):
                    mean.add_(parameter.detach(), alpha=1 / (due - steps))
            steps = due
            seconds += time.perf_counter() - started

            latest = [each.detach().clone() for each in learned]
            scorer = functools.partial(score, means)
            found = float(scorer(valid).mean())
            assign(latest)
            if not curve or found > curve[-1].valid:
                curve.append(Checkpoint(seconds, found, scorer))
            if found > to_beat:
                to_beat = found + LEAST_GAIN * abs(found)
                last_gain = steps
    return curve
