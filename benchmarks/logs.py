"""Generated logs of one decision, whose true best policy is known.

A problem returns the cases, [cases, choices] mean utilities, and the log's chance of each choice.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax


def _two_choices(x, level, effect, odds):
    chance = expit(odds).clip(0.05, 0.95)
    return pd.DataFrame(x).add_prefix("x"), np.c_[level, level + effect], np.c_[1 - chance, chance]


def crossed(rng, n):
    """The effect is the product of two measurements."""
    x = rng.normal(size=(n, 8))
    return _two_choices(x, np.abs(x[:, 2]), x[:, 0] * x[:, 1], 0.5 * x[:, 2])


def skewed(rng, n):
    """Of 25 long-tailed columns, three matter."""
    x = rng.lognormal(size=(n, 25))
    z = np.log(x)
    return _two_choices(x, np.sqrt(x[:, 2]), 0.6 * z[:, 0] - 0.4 * z[:, 1], 0.7 * z[:, 2])


def ring(rng, n):
    x = rng.uniform(-2, 2, size=(n, 6))
    return _two_choices(x, np.sin(2 * x[:, 2]), 1.5 - np.hypot(x[:, 0], x[:, 1]), x[:, 0] / 2)


def checkered(rng, n):
    x = rng.uniform(size=(n, 6))
    effect = np.where((x[:, 0] > 0.5) ^ (x[:, 1] > 0.3), 0.7, -0.7)
    return _two_choices(x, 2 * x[:, 2] * x[:, 3], effect, 2 * x[:, 2] - 1)


def regions(rng, n):
    """The region settles which measurement matters, and the log leans on a third."""
    x, region = rng.normal(size=(n, 4)), rng.integers(6, size=n)
    slope = np.where(region % 2, x[:, 0], -x[:, 1])
    frame = pd.DataFrame(x).add_prefix("x").assign(region=[f"r{each}" for each in region])
    means = np.c_[np.zeros(n), 0.7 * slope, 0.3 * (region - 3)] + x[:, [2]]
    return frame, means, softmax(np.outer(x[:, 2], [0, 0.6, -0.6]), axis=1)


def hidden_harm(rng, n):
    """No effect, and a curved severity drives both the choice and the utility."""
    x = rng.normal(size=(n, 6))
    severity = (x[:, 0] ** 2 - 1) / 2 + np.tanh(x[:, 1]) + x[:, 2] * x[:, 3] / 2
    return _two_choices(x, -1.5 * severity, 0.0, severity)


VARYING = (crossed, skewed, ring, checkered, regions)
no_effect = hidden_harm


def logged(problem, n, seed):
    rng = np.random.default_rng(seed)
    frame, means, chances = problem(rng, n)
    choice = rng.multinomial(1, chances).argmax(axis=1)
    utility = rng.normal(means[np.arange(n), choice])
    return frame.assign(a=np.char.add("a", choice.astype(str)), y=utility)
