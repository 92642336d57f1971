"""Plain text as numbered words. Each line is a sentence, and spaces part its words."""

import functools
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError, require_at_least

END, UNKNOWN = "<eos>", "<unk>"
"""Words 0 and 1 of every vocabulary."""
CONTEXT = 8
"""N: how many words before it a word may depend on."""


def words_of(text: str) -> list[str]:
    """With END after each line that is not empty. The NULs that pad some exports are spaces."""
    lines = unicodedata.normalize("NFC", text).replace("\0", " ").splitlines()
    return [word for line in lines if line.strip() for word in (*line.split(), END)]


@dataclass(frozen=True)
class Vocabulary:
    words: tuple[str, ...]

    @classmethod
    def of(cls, words: list[str], most: int) -> "Vocabulary":
        """The commonest words, `most` with END and UNKNOWN."""
        require_at_least(3, vocabulary=most)
        if not words:
            raise InputError("The text has no words.")
        ranked = [word for word, _ in Counter(words).most_common() if word not in (END, UNKNOWN)]
        return cls((END, UNKNOWN, *ranked[: most - 2]))

    def __len__(self) -> int:
        return len(self.words)

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def encode(self, words: list[str]) -> Ints:
        numbers = self._numbers
        return np.array([numbers.get(word, 1) for word in words], np.int32)


def contexts_of(tokens: Ints) -> Ints:
    """[tokens + 1, CONTEXT]: the words before each position, the nearest first."""
    padded = np.concatenate([np.zeros(CONTEXT, np.int32), tokens])
    return np.lib.stride_tricks.sliding_window_view(padded, CONTEXT)[:, ::-1]
