from collections import Counter

import numpy as np
import pytest

import spmn_planning as sp
from spmn_planning.language.counts import _discounts, count_tree, walk

NOUNS = ["cat", "dog", "fox", "owl", "hen", "ant"]
VERBS = ["sees", "likes", "fears", "follows"]


def story(sentences, seed):
    """Each line has five tokens and its end, with 144 equally likely forms."""
    rng = np.random.default_rng(seed)
    lines = (
        f"the {rng.choice(NOUNS)} {rng.choice(VERBS)} a {rng.choice(NOUNS)}"
        for _ in range(sentences)
    )
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def model():
    return sp.SPNLanguageModel(random_state=0).fit(story(800, 0)).model_


def test_it_comes_close_to_the_true_perplexity(model):
    found = model.evaluate(story(500, 1))
    assert found.tokens == 3000
    assert 144 ** (1 / 6) - 0.005 < found.perplexity < 144 ** (1 / 6) + 0.05
    assert found.perplexity < model.kneser_ney().evaluate(story(500, 1)).perplexity


@pytest.mark.parametrize("words", ["", "the", "the cat sees a dog\n", "a a zebra the owl " * 4])
def test_the_next_word_sums_to_one(model, words):
    for each in (model, model.kneser_ney()):
        assert each.next(words).sum() == pytest.approx(1, abs=1e-6)
        assert each.next(words).min() > 0


@pytest.mark.parametrize("online", [False, True])
def test_no_word_depends_on_later_ones_and_each_step_sums_to_one(model, online):
    start = story(30, 2) + "the owl"
    endings = [word for word in model.vocabulary.words if word != "<eos>"]
    found = np.array(
        [model.probabilities(f"{start} {word} fox fox\n", online)[:183] for word in endings]
    )
    assert np.ptp(found[:, :-1], axis=0).max() < 1e-7
    assert found[:, -1].sum() + model.probabilities(start, online)[-1] == pytest.approx(1, abs=1e-6)


def test_learning_online_gains_on_a_text_that_repeats_itself(model):
    text = "the owl fears a hen\n" * 100
    assert model.evaluate(text, online=True).perplexity < 0.6 * model.evaluate(text).perplexity


def test_kneser_ney_against_its_definition():
    rng = np.random.default_rng(0)
    tokens = rng.zipf(1.6, 3000).clip(1, 30).astype(np.int32) - 1
    rows = np.lib.stride_tricks.sliding_window_view(tokens, 3)
    triples = Counter(map(tuple, rows.tolist()))
    pairs = Counter(each[1:] for each in triples)
    levels = [Counter(each[1:] for each in pairs), pairs, triples]

    def chance(gram):
        if not gram:
            return 1 / 30
        counts = levels[len(gram) - 1]
        discount = dict(zip(counts, _discounts(np.array([*counts.values()])), strict=True))
        own = [each for each in counts if each[:-1] == gram[:-1]]
        total = sum(counts[each] for each in own)
        spare = sum(discount[each] for each in own) / total if total else 1
        kept = (counts[gram] - discount[gram]) / total if gram in counts else 0
        return kept + spare * chance(gram[1:])

    asked = np.vstack([rows[:30], rng.integers(30, size=(30, 3), dtype=np.int32)])
    tree = count_tree(rows[:, 1::-1], rows[:, 2])
    found = walk(tree, asked[:, 1::-1].copy(), asked[:, 2].copy(), np.full(60, 1 / 30))[0]
    assert found == pytest.approx([chance(tuple(each)) for each in asked.tolist()], rel=1e-5)


def test_the_commands(tmp_path, spmn):
    (text := tmp_path / "story.txt").write_text(story(300, 0).replace("cat", "chât"), "utf-16")
    path = tmp_path / "story.spmn"
    found = spmn("lm", "train", text, "--valid", text, "--vocabulary", 12, "--out", path, "--json")
    assert found["words"] == 12
    found = spmn("lm", "eval", path, text, "--kneser-ney", "--json")
    assert (found["tokens"], found["unknown"] > 0, found["perplexity"] < 2.4) == (1800, True, True)
    assert (
        next(iter(spmn("lm", "next", path, "the", "zebra", "sees", "--json")["probabilities"]))
        == "a"
    )
    lines = spmn("lm", "next", path, "--sample", 120).splitlines()
    assert np.mean([line.split()[::3] == ["the", "a"] for line in lines]) > 0.7
    assert "holds a language model" in spmn("show", path, status=2)
    text.write_text("\n \n")
    assert "no words" in spmn("lm", "train", text, "--out", path, status=2)


def test_a_tiny_text():
    assert sp.SPNLanguageModel().fit("hello").model_.next().sum() == pytest.approx(1, abs=1e-6)
