"""The language model on Penn Treebank, which the package `treebank` holds for research use."""

import dataclasses
import resource

import numpy as np
import treebank
from scipy import sparse

import spmn_planning as sp
from common import row, seconds, table
from spmn_planning.language.learner import learn_sums
from spmn_planning.language.model import WORDS
from spmn_planning.language.text import contexts_of, words_of

train, valid, test = (treebank.penn[part] for part in ("train", "valid", "test"))


def part_of(model, keeps, leaves):
    """The model with only some of its trees, and sums that are learned again."""
    trees = {shape: tree for shape, tree in model.trees.items() if keeps(shape)}
    model = dataclasses.replace(model, trees=trees, leaves=leaves)
    tokens = model.vocabulary.encode(words_of(valid))
    return dataclasses.replace(
        model, sums=learn_sums(*model.children(contexts_of(tokens)[:-1], tokens))[0]
    )


def direct_reading(vocabulary, components=100, steps=25):
    """A latent mixture over the one-hot word and the four before it, by EM."""

    def one_hot(text):
        tokens = vocabulary.encode(words_of(text))
        ones, rows = np.ones(len(tokens), np.float32), np.arange(len(tokens))
        columns = (tokens, *contexts_of(tokens)[:-1, :4].T)
        return [
            sparse.csr_array((ones, (rows, each)), (len(rows), len(vocabulary))) for each in columns
        ]

    def posterior(columns, leaves):
        found = np.log(shares) + sum(
            each @ np.log(leaf) for each, leaf in zip(columns, leaves, strict=True)
        )
        found = np.exp(found - found.max(axis=1, keepdims=True))
        return found / found.sum(axis=1, keepdims=True)

    columns, rng = one_hot(train), np.random.default_rng(0)
    prior = columns[0].mean(axis=0)[:, None].astype(np.float32)
    found = rng.random((columns[0].shape[0], components), np.float32) ** 8
    for _ in range(steps):
        counts = [each.T @ found + 1000 * prior for each in columns]
        leaves, shares = [each / each.sum(axis=0) for each in counts], found.mean(axis=0) + 1e-9
        found = posterior(columns, leaves)
    word, *context = one_hot(test)
    return np.exp(-np.log((posterior(context, leaves[1:]) * (word @ leaves[0])).sum(axis=1)).mean())


if __name__ == "__main__":
    sp.SPNLanguageModel(max_iterations=2).fit("a b\n" * 20).model_.evaluate("a", online=True)
    learner = sp.SPNLanguageModel(random_state=0).fit(train, valid=valid)
    model, peak = learner.model_, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    table("iteration", "seconds so far", "test perplexity")
    for step, spent in zip(learner.iterations_, learner.to_frame().seconds.cumsum(), strict=True):
        row(step.index, f"{spent:.0f}", f"{step.model.evaluate(test).perplexity:.1f}")

    table("model", "test perplexity", "mixed equally with the 5-gram")
    parts = {
        "Kneser-Ney 5-gram": (model.kneser_ney(), False),
        "plus two trees that skip a word": (
            part_of(model, lambda shape: shape.partition == WORDS, []),
            False,
        ),
        "plus class products": (part_of(model, bool, []), False),
        "plus low-rank leaves: the default": (model, False),
        "plus caches, learning online from the test text": (model, True),
    }
    for name, (each, online) in parts.items():
        row(
            name,
            *(f"{each.evaluate(test, online, mixed).perplexity:.2f}" for mixed in (False, True)),
        )
    tokens = model.evaluate(test).tokens
    rate = tokens / seconds(lambda: model.probabilities(test))
    print(f"\n{tokens:,} tokens, scored at {rate:,.0f} a second. Peak memory {peak:.1f} GB.")
    print(f"The direct reading has a perplexity of {direct_reading(model.vocabulary):.0f}.")
