"""The anytime series of language models, and the learner that users call."""

import dataclasses
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, TooLargeError
from spmn_planning.language.classes import word_classes, word_vectors
from spmn_planning.language.low_rank import RANK, LowRank
from spmn_planning.language.model import FIVE_GRAM, GATES, WORDS, LanguageModel, Shape, grow
from spmn_planning.language.text import Vocabulary, contexts_of, words_of
from spmn_planning.learning.anytime import Step
from spmn_planning.learning.learners import Learner
from spmn_planning.learning.limits import Deadline
from spmn_planning.learning.methods import Plan, Settings
from spmn_planning.learning.online.matching import mix_online

MAX_TOKENS, MAX_VOCABULARY = 10_000_000, 200_000
_HELD_OUT_ONE_IN, _MOST_HELD_OUT = 10, 100_000
_CLASSES = (0.4, 1.5, 4.0, 10.0)
"""The classes of each partition, over the square root of the vocabulary's size."""
_RATES = np.interp(np.arange(20), [0, 4, 19], [0.05, 0.05, 0.002]).tolist()
"""One for each pass of the low-rank leaves over the text."""


@dataclass(frozen=True)
class Parts:
    trees: int
    passes: int
    """Of the low-rank leaves over the text."""


class SPNLanguageModel(Learner):
    """Learns a series of language models from a text, and keeps the best as `model_`.

    `fit(text, valid=other_text)` takes strings with one sentence on each line. The weights of the
    sums are learned from `valid`, or without it from the last tenth of the text.

    Args:
        vocabulary: The most words. The others count as `<unk>`.
        time_limit: Seconds after which to stop, even in the middle of an iteration.
        max_iterations: The most iterations. The first has counts alone.
        random_state: Fixes everything random.
    """

    def __init__(
        self,
        *,
        vocabulary: int = 10_000,
        time_limit: float | None = None,
        max_iterations: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.vocabulary = vocabulary
        self.time_limit = time_limit
        self.max_iterations = max_iterations
        self.random_state = random_state

    def score_samples(self, data: Any) -> Floats:
        """Each token's log-likelihood."""
        return np.log(self.model_.probabilities(data))

    def _updated(self, model: Any, data: Any, forgetting: float) -> Any:
        raise InputError(
            "A language model learns online as it scores: evaluate(text, online=True)."
        )

    def _plan(self, data: Any, valid: Any, settings: Settings) -> Plan:
        if not (isinstance(data, str) and isinstance(valid, str | None)):
            raise InputError("A language model learns from a string of text.")
        words = words_of(data)
        if len(words) > MAX_TOKENS or self.vocabulary > MAX_VOCABULARY:
            raise TooLargeError(
                f"The limits are {MAX_TOKENS:,} tokens and {MAX_VOCABULARY:,} words."
            )
        vocabulary = Vocabulary.of(words, self.vocabulary)
        tokens = held_out = vocabulary.encode(words)
        train = tokens
        if valid is not None:
            if not len(held_out := vocabulary.encode(words_of(valid))):
                raise InputError("The validation text has no words.")
        elif count := min(len(tokens) // _HELD_OUT_ONE_IN, _MOST_HELD_OUT):
            train, held_out = tokens[:-count], tokens[-count:]
        whole = train if valid is not None else tokens
        return functools.partial(
            _steps, vocabulary, train, held_out, whole, settings.seed
        ), settings.stopping


def _shapes() -> list[Shape]:
    """Trees over words, words with one skipped, and classes, from coarse (0) to fine (3)."""

    def asking(*features: tuple[int, int]) -> tuple[tuple[int, int], ...]:
        return features

    def classes(partition: int, *distances: int) -> tuple[tuple[int, int], ...]:
        return tuple((distance, partition) for distance in distances)

    one, two, three = ((distance, WORDS) for distance in (1, 2, 3))
    shapes = [FIVE_GRAM, Shape(asking(two, three)), Shape(asking(one, three, (4, WORDS)))]
    for own in (1, 2):
        for_class = [
            classes(0, 1, 2, 3, 4),
            classes(1, 1, 2, 3),
            asking((1, 2), (2, 2), (3, 0)),
            asking((1, 3), one, (2, 1), two, (3, 1)),
            asking((1, 0), (2, 1), two),
        ]
        within = [
            asking((1, 1), one, two, three),
            asking((1, 0), (2, 1), two),
            asking((1, 3), (2, 0)),
        ]
        shapes += [Shape(each, own) for each in for_class] + [
            Shape(each, own, True) for each in within
        ]
    return shapes


def _steps(
    vocabulary: Vocabulary,
    train: Ints,
    held_out: Ints,
    whole: Ints,
    seed: int | None,
    deadline: Deadline,
) -> Iterator[Step]:
    size, shapes = len(vocabulary), _shapes()
    vectors = word_vectors(train, size, RANK, seed)
    contexts, asked = contexts_of(train)[:-1], contexts_of(held_out)[:-1]
    with ThreadPoolExecutor(2) as pool:
        counts = [max(2, round(each * size**0.5)) for each in _CLASSES]
        partitions = [*pool.map(lambda count: word_classes(train, vectors, count, seed), counts)]

        def trees_of(tokens: Ints) -> Any:
            return dict(
                zip(
                    shapes,
                    pool.map(lambda shape: grow(shape, partitions, tokens), shapes),
                    strict=True,
                )
            )

        model = LanguageModel(vocabulary, partitions, trees_of(train), [], {})
        gates, children = model.children(asked, held_out)
        model = model if whole is train else dataclasses.replace(model, trees=trees_of(whole))
        frequencies, best = np.bincount(train, minlength=size), -np.inf
        leaves = [LowRank.start(vectors, partitions[each], frequencies) for each in (0, 1)]
        generators = np.random.default_rng(seed).spawn(len(leaves))
        for passes, rate in enumerate((0.0, *_RATES)):
            deadline.check()
            if rate:
                leaves = [
                    *pool.map(
                        LowRank.trained, leaves, [contexts] * 2, [train] * 2, [rate] * 2, generators
                    )
                ]
                model = dataclasses.replace(model, leaves=leaves)
            own = [*pool.map(lambda leaf: leaf.chances(asked, held_out), model.leaves)]
            sums, likelihood = learn_sums(
                gates, children | {(WORDS, False): children[WORDS, False] + own}
            )
            yield Step(
                dataclasses.replace(model, sums=sums),
                Parts(len(shapes), passes),
                likelihood,
                likelihood > best,
                False,
            )
            best = max(best, likelihood)


def learn_sums(gates: Ints, children: Any) -> tuple[Any, float]:
    """One online pass, and its log-likelihood: each token is scored before it is learned."""
    sums = {}

    def mix(key: tuple[int, bool], terms: Floats) -> Floats:
        sums[key] = np.full((GATES, terms.shape[1]), 1 / terms.shape[1])
        return mix_online(terms, gates, sums[key], np.full(GATES, 2.0 * terms.shape[1]))

    return sums, float(np.log(LanguageModel.root(children, mix)).mean())
