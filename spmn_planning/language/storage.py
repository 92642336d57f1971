"""Language models in model files."""

from typing import Any

import numpy as np

from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_planning.circuit.storage import opened, write_archive
from spmn_planning.language.counts import CountTree
from spmn_planning.language.low_rank import LowRank
from spmn_planning.language.model import FIVE_GRAM, GATES, LanguageModel, Shape
from spmn_planning.language.text import CONTEXT, END, UNKNOWN, Vocabulary


def write_language_model(path: PathLike, model: LanguageModel) -> None:
    header = {
        "words": model.vocabulary.words,
        "partitions": [each.tolist() for each in model.partitions],
        "shapes": list(model.trees),
        "leaves": len(model.leaves),
        "sums": [[*key, weights.tolist()] for key, weights in model.sums.items()],
    }
    parts: Any = {"tree": model.trees.values(), "leaf": model.leaves}
    arrays = {
        f"{kind}/{index}/{name}": array
        for kind, own in parts.items()
        for index, part in enumerate(own)
        for name, array in part._asdict().items()
    }
    write_archive(path, {"language": header}, arrays, compressed=False)


def load_language_model(path: PathLike) -> LanguageModel:
    """Read a file that `spmn lm train` or `LanguageModel.save` wrote."""
    with opened(path) as (header, arrays):
        if "language" not in header:
            raise InputError(f"{path} holds a network, and not a language model.")
        own = header["language"]

        def part(kind: Any, name: str, index: int) -> Any:
            return kind._make(arrays[f"{name}/{index}/{field}"] for field in kind._fields)

        model = LanguageModel(
            Vocabulary(tuple(map(str, own["words"]))),
            [np.array(each, np.int32) for each in own["partitions"]],
            {
                Shape(tuple(map(tuple, features)), partition, bool(is_within)): part(
                    CountTree, "tree", index
                )
                for index, (features, partition, is_within) in enumerate(own["shapes"])
            },
            [part(LowRank, "leaf", index) for index in range(own["leaves"])],
            {
                (partition, is_within): np.array(weights, float)
                for partition, is_within, weights in own["sums"]
            },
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
    checks += [1 <= distance <= CONTEXT for shape in model.trees for distance, _ in shape.features]
    checks += [
        len(each) == GATES and each.min() >= 0 and np.allclose(each.sum(axis=1), 1)
        for each in model.sums.values()
    ]
    if not all(checks) or not abs(model.next().sum() - 1) < 1e-3:
        raise ValueError("its parts do not fit together")
