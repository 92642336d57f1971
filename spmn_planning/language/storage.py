"""Reading language models from model files."""

from typing import Any

import msgspec
import numpy as np

from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_planning.circuit.storage import opened
from spmn_planning.language.counts import CountTree
from spmn_planning.language.low_rank import LowRank
from spmn_planning.language.model import FIVE_GRAM, GATES, Header, LanguageModel
from spmn_planning.language.text import END, UNKNOWN, Vocabulary


def load_language_model(path: PathLike) -> LanguageModel:
    """Read a file that `spmn lm train` or `LanguageModel.save` wrote."""
    with opened(path) as (header, arrays):
        if "language" not in header:
            raise InputError(f"{path} holds a network, and not a language model.")
        own = msgspec.convert(header["language"], Header)

        def part(kind: Any, name: str, index: int) -> Any:
            return kind._make(arrays[f"{name}/{index}/{field}"] for field in kind._fields)

        model = LanguageModel(
            Vocabulary(own.words),
            [np.array(each, np.int32) for each in own.partitions],
            {shape: part(CountTree, "tree", index) for index, shape in enumerate(own.shapes)},
            [part(LowRank, "leaf", index) for index in range(own.leaves)],
            {(partition, within): np.array(weights) for partition, within, weights in own.sums},
        )
        _check(model)
    return model


def _check(model: LanguageModel) -> None:
    words = len(model.vocabulary)
    for tree in model.trees.values():
        tree.check()
    for leaf in model.leaves:
        leaf.check(words)
    checks = [model.vocabulary.words[:2] == (END, UNKNOWN), FIVE_GRAM in model.trees]
    checks += [
        each.shape == (words,) and 0 <= each.min() <= each.max() < words
        for each in model.partitions
    ]
    checks += [
        len(each) == GATES and each.min() >= 0 and np.allclose(each.sum(axis=1), 1)
        for each in model.sums.values()
    ]
    if not all(checks) or not abs(model.next().sum() - 1) < 1e-3:
        raise ValueError("its parts do not fit together")
