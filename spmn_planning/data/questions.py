"""The one form of question that any learner asks of a state: is a code within a range?"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Ints


class Question(NamedTuple):
    variable: int
    low: int
    high: int

    def holds(self, codes: Ints, rows: Ints | slice = slice(None)) -> Bools:
        """`codes` is [variables, rows]."""
        own = codes[self.variable, rows]
        return (own >= int(self.low)) & (own <= int(self.high))


def answers(questions: Iterable[Question], codes: Ints, rows: Ints | slice = slice(None)) -> Bools:
    """[questions, rows]"""
    questions = list(questions)
    found = np.empty((len(questions), len(codes[0, rows])), bool)
    for own, question in zip(found, questions, strict=True):
        own[:] = question.holds(codes, rows)
    return found
