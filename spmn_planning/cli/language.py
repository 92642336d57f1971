"""The `spmn lm` commands."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import spmn_planning as sp
from spmn_common.file_kinds import Kind
from spmn_common.files import check_output
from spmn_planning.cli import options as o
from spmn_planning.cli.output import print_figures, print_json, print_lines, print_table

app = Typer(help="The SPN language model.", no_args_is_help=True, rich_markup_mode=None)

Text = Annotated[
    Path, Argument(metavar="TEXT", help="Plain text, a sentence on each line.", show_default=False)
]


@app.command()
def train(
    text: Text,
    out: Annotated[Path, Option(help="The model file to write.")],
    valid: Annotated[Path | None, Option(help="Text on which to learn the sums' weights.")] = None,
    vocabulary: Annotated[int, Option(help="The most words. Others count as <unk>.")] = 10_000,
    time_limit: Annotated[float | None, Option(help="Stop after this many seconds.")] = None,
    encoding: o.Encoding = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Learn a language model. Ctrl-C keeps the best one so far."""
    check_output(out, Kind.LANGUAGE_MODEL, [text, valid])
    learner = sp.SPNLanguageModel(vocabulary=vocabulary, time_limit=time_limit, random_state=seed)
    held_out = sp.read_text(valid, encoding=encoding) if valid else None
    learner.fit(sp.read_text(text, encoding=encoding), valid=held_out)
    best = learner.iterations_[learner.best_index_]
    best.model.save(out)
    iterations = [
        each.figures() | {"perplexity": math.exp(-each.log_likelihood)}
        for each in learner.iterations_
    ]
    figures = {
        "perplexity": iterations[best.index]["perplexity"],
        "words": len(best.model.vocabulary),
        "nodes": best.nodes,
    }
    print_figures(
        figures | {"iterations": iterations if as_json else len(iterations), "best": best.index},
        as_json,
    )


@app.command("eval")
def evaluate(
    model: o.ModelFile,
    text: Text,
    online: Annotated[
        bool, Option("--online", help="Learn from the text as it is scored.")
    ] = False,
    kneser_ney: Annotated[
        bool, Option("--kneser-ney", help="Add the 5-gram baseline, and the equal mixture with it.")
    ] = False,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Give the perplexity of a text. Each end of a line counts as a token."""
    loaded = sp.load_language_model(model)
    content = sp.read_text(text, encoding=encoding)
    figures = loaded.evaluate(content, online)._asdict() | {"online": online}
    if kneser_ney:
        figures["kneser_ney"] = loaded.kneser_ney().evaluate(content).perplexity
        figures["with_kneser_ney"] = loaded.evaluate(content, online, True).perplexity
    print_figures(figures, as_json)


@app.command("next")
def following(
    model: o.ModelFile,
    words: Annotated[list[str] | None, Argument(help="The start of a sentence.")] = None,
    top: Annotated[int, Option(min=1, help="How many of the likeliest words to list.")] = 10,
    sample: Annotated[
        int | None, Option(min=1, help="Instead, go on at random for this many words.")
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """List the likeliest next words, or sample text."""
    loaded, prompt = sp.load_language_model(model), " ".join(words or ())
    if sample:
        text = loaded.sample(sample, prompt, seed)
        print_json({"text": text}) if as_json else print_lines(text)
    elif as_json:
        print_json({"probabilities": loaded.next(prompt)[:top].to_dict()})
    else:
        chances = loaded.next(prompt)[:top]
        print_table([{"word": word, "probability": f"{p:.4f}"} for word, p in chances.items()])
