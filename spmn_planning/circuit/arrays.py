"""The arrays that hold a network."""

from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints

LEAF, UTILITY, SUM, PRODUCT, MAX, BRANCH = range(6)
NONE = -1


class Circuit(NamedTuple):
    """Nodes in topological order, children first and the root last.

    Each node owns the *slots* from `first[node]` to `first[node + 1]`:

    | node    | one slot per | weight                          | support                    |
    |---------|--------------|---------------------------------|----------------------------|
    | leaf    | value        | its probability                 | 1 if it was seen, else 0   |
    | utility | (just one)   | the expected utility            | 1                          |
    | sum     | child        | its probability                 | 1 if it was seen, else 0   |
    | product | child        | 1                               | 1                          |
    | max     | choice       | an offset to the child's value  | the rows behind the choice |
    | branch  | value        | its probability                 | 1                          |

    A branch is a sum over a variable's values whose indicator leaves are left implicit: each
    slot's child models the rest of the scope, given that value.

    Choices that lead to one child form a group. The offset carries the learner's shrinkage of
    noisy estimates, and acts like a utility node on that edge.
    """

    kind: Ints
    variable: Ints
    """The variable of a leaf, max, branch or gated sum, or a utility node's utility, or NONE."""
    low: Ints
    """A gated sum has two children: the first covers codes `low` to `high`, the second the rest."""
    high: Ints
    first: Ints
    child: Ints
    weight: Floats
    support: Ints
    error: Floats
    """For a choice, the standard error of its value, or NaN if that is not known."""

    def copy(self) -> "Circuit":
        return Circuit._make(map(np.copy, self))

    def owners(self) -> Ints:
        """The node that each slot belongs to."""
        return np.repeat(np.arange(len(self.kind)), np.diff(self.first))


_TYPES: Any = (np.int8, np.int32, np.int32, np.int32, np.int64, np.int32, float, np.int32, float)
DTYPES = Circuit(*_TYPES)
