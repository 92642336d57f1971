"""The language model as a conditional SPN over the next word.

The root is a sum, with weights for each kind of context, over context trees, low-rank leaves, and
*class products*: a sum of trees over the word's class, times a sum of trees over the word given
its class.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec
import numba
import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, require_at_least
from spmn_common.files import PathLike
from spmn_planning.circuit.storage import write_archive
from spmn_planning.language.counts import ABSENT, CountTree, count_tree, walk
from spmn_planning.language.low_rank import LowRank
from spmn_planning.language.text import CONTEXT, END, Vocabulary, contexts_of, words_of

if TYPE_CHECKING:
    import pandas as pd

WORDS = -1
"""In place of a partition into classes: each word by itself."""
_VARIETY = (1, 2, 4, 16, 64)
GATES = 5 * (len(_VARIETY) + 1)
_TOKENS_AT_ONCE = 1 << 13


class Shape(NamedTuple):
    """What one tree asks and predicts."""

    features: tuple[tuple[Annotated[int, msgspec.Meta(ge=1, le=CONTEXT)], int], ...]
    """Each a distance back, from 1, and the partition in which that word is seen."""
    partition: int = WORDS
    is_within: bool = False
    """With a partition: whether it predicts the word within its class, rather than the class."""


FIVE_GRAM = Shape(tuple((distance, WORDS) for distance in range(1, 5)))


class Header(msgspec.Struct):
    """What a model file holds beside the arrays of the trees and leaves."""

    words: tuple[str, ...]
    partitions: list[list[int]]
    shapes: list[Shape]
    leaves: int
    sums: list[tuple[int, bool, list[list[float]]]]
    """The keys of `LanguageModel.sums`, each with its weights."""


class Score(NamedTuple):
    perplexity: float
    tokens: int
    unknown: int
    """How many of them the vocabulary lacks."""


class Views:
    """Some rows as each tree sees them. Nothing before the start of the sentence is asked about."""

    def __init__(self, partitions: list[Ints], contexts: Ints, targets: Ints) -> None:
        self._partitions, self._words = partitions, [targets, *contexts.T]
        self._columns: dict[tuple[int, int], Ints] = {}

    def of(self, shape: Shape) -> tuple[Ints, Ints]:
        """The features as [rows, depth], and the targets."""
        own = [(0, shape.partition)] * shape.is_within
        features = np.array([self.column(*each) for each in (*own, *shape.features)]).T
        return features, self.column(0, WORDS if shape.is_within else shape.partition)

    def column(self, distance: int, partition: int) -> Ints:
        if (distance, partition) not in self._columns:
            words = self._words[distance]
            found = np.array(words if partition == WORDS else self._partitions[partition][words])
            for nearer in self._words[1:distance]:
                found[nearer == 0] = ABSENT
            self._columns[distance, partition] = found
        return self._columns[distance, partition]


def grow(shape: Shape, partitions: list[Ints], tokens: Ints) -> CountTree:
    views = Views(partitions, contexts_of(tokens)[:-1], tokens)
    return count_tree(*views.of(shape), int(shape.is_within))


@dataclass(frozen=True, eq=False, repr=False)
class LanguageModel:
    vocabulary: Vocabulary
    partitions: list[Ints]
    trees: dict[Shape, CountTree]
    """The first is the 5-gram, which also tells the kinds of context apart."""
    leaves: list[LowRank]
    sums: dict[tuple[int, bool], Floats]
    """[GATES, children], by their trees' partition and `is_within`. The root's is that of WORDS."""

    def __repr__(self) -> str:
        return f"LanguageModel({len(self.vocabulary):,} words, {self.nodes:,} nodes)"

    @property
    def nodes(self) -> int:
        return (
            sum(len(tree.feature) for tree in self.trees.values())
            + len(self.leaves)
            + GATES * len(self.sums)
        )

    @property
    def edges(self) -> int:
        counted = sum(len(tree.feature) + len(tree.target) for tree in self.trees.values())
        return counted + sum(each.size for each in self.sums.values())

    def probabilities(self, text: str, online: bool = False) -> Floats:
        """Of each word and each end of a line, given those before it.

        If `online`, a cache of the text so far is mixed in, with weights that are learned from the
        text as it is scored. The model itself does not change.
        """
        tokens = self.vocabulary.encode(words_of(text))
        if not len(tokens):
            raise InputError("The text has no words.")
        found = self.chances(contexts_of(tokens)[:-1], tokens)
        if online:
            from spmn_planning.language.cache import with_cache

            return with_cache(tokens, found)
        return found

    def evaluate(self, text: str, online: bool = False, with_kneser_ney: bool = False) -> Score:
        """`with_kneser_ney` takes the equal-weight mixture with the 5-gram, as the paper does."""
        found = self.probabilities(text, online)
        if with_kneser_ney:
            found = (found + self.kneser_ney().probabilities(text)) / 2
        known = set(self.vocabulary.words)
        unknown = sum(word not in known for word in words_of(text))
        return Score(math.exp(-np.log(found).mean()), len(found), unknown)

    def kneser_ney(self) -> "LanguageModel":
        """The baseline: the 5-gram alone."""
        root = {(WORDS, False): np.ones((GATES, 1))}
        return LanguageModel(self.vocabulary, [], {FIVE_GRAM: self.trees[FIVE_GRAM]}, [], root)

    def next(self, words: str = "") -> "pd.Series":
        """Every word's probability after the start of a sentence, the likeliest first."""
        import pandas as pd

        chances = pd.Series(
            self._after(self._prompt(words)), self.vocabulary.words, name="probability"
        )
        return chances.sort_values(ascending=False, kind="stable")

    def sample(self, count: int, words: str = "", seed: int | None = None) -> str:
        """Go on from the given words for this many more. An end of a sentence counts as one."""
        require_at_least(1, count=count)
        tokens, rng = self._prompt(words), np.random.default_rng(seed)
        for _ in range(count):
            chances = self._after(tokens)
            tokens = np.append(
                tokens, np.int32(rng.choice(len(chances), p=chances / chances.sum()))
            )
        drawn = [self.vocabulary.words[each] for each in tokens[-count:]]
        return "\n".join(map(str.strip, " ".join([words, *drawn]).split(END)))

    def save(self, path: PathLike) -> None:
        """Write a model file, atomically."""
        header = Header(
            self.vocabulary.words,
            [each.tolist() for each in self.partitions],
            list(self.trees),
            len(self.leaves),
            [(*key, weights.tolist()) for key, weights in self.sums.items()],
        )
        parts: Any = {"tree": self.trees.values(), "leaf": self.leaves}
        arrays = {
            f"{kind}/{index}/{name}": array
            for kind, own in parts.items()
            for index, part in enumerate(own)
            for name, array in part._asdict().items()
        }
        write_archive(path, {"language": msgspec.to_builtins(header)}, arrays, compressed=False)

    def chances(self, contexts: Ints, targets: Ints) -> Floats:
        def block(start: int) -> Floats:
            rows = slice(start, start + _TOKENS_AT_ONCE)
            gates, children = self.children(contexts[rows], targets[rows])
            return self.root(
                children, lambda key, terms: (self.sums[key][gates] * terms).sum(axis=1)
            )

        with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
            return np.concatenate([*pool.map(block, range(0, len(targets), _TOKENS_AT_ONCE))])

    def children(
        self, contexts: Ints, targets: Ints
    ) -> tuple[Ints, dict[tuple[int, bool], list[Floats]]]:
        """Each row's kind of context, and what the trees and leaves under each sum give."""
        found: dict[tuple[int, bool], list[Floats]] = {}
        views = Views(self.partitions, contexts, targets)
        for shape, tree in self.trees.items():
            base = np.full(len(targets), 1 / len(self.vocabulary))
            if shape.partition != WORDS:
                sizes = np.bincount(self.partitions[shape.partition])
                base[:] = 1 / (
                    sizes[views.column(0, shape.partition)] if shape.is_within else len(sizes)
                )
            chances, reached = walk(tree, *views.of(shape), base)
            found.setdefault(shape[1:], []).append(chances)
            if shape == FIVE_GRAM:
                node, depth = reached.T
                variety = np.searchsorted(
                    _VARIETY, tree.first_entry[node + 1] - tree.first_entry[node]
                )
                gates = depth * (len(_VARIETY) + 1) + variety
        found[WORDS, False] += [leaf.chances(contexts, targets) for leaf in self.leaves]
        return gates, found

    @staticmethod
    def root(
        children: dict[tuple[int, bool], list[Floats]],
        mix: Callable[[tuple[int, bool], Floats], Floats],
    ) -> Floats:
        """`mix` evaluates one sum, from its key and [rows, children]."""
        products = [
            mix((partition, False), np.column_stack(children[partition, False]))
            * mix((partition, True), np.column_stack(terms))
            for (partition, is_within), terms in children.items()
            if is_within
        ]
        return mix((WORDS, False), np.column_stack(children[WORDS, False] + products))

    def _prompt(self, words: str) -> Ints:
        tokens = words_of(words)
        return self.vocabulary.encode(tokens if words.endswith("\n") else tokens[:-1])

    def _after(self, tokens: Ints) -> Floats:
        everything = np.arange(len(self.vocabulary), dtype=np.int32)
        return self.chances(
            np.tile(contexts_of(tokens[-CONTEXT:])[-1], (len(everything), 1)), everything
        )
