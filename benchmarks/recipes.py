"""Trains the shipped recipes through the command line, and holds each to its targets.

    python benchmarks/recipes.py [NAME ...] [--data FOLDER] [--seed N] [--peers PYTHON]

It prints one JSON object a recipe and exits with 1 if a target is missed. Run it on a quiet machine.
"""

import argparse
import csv
import json
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from processes import ENVIRONMENT, SEQYARD, changes, run
from punctuated import as_text, tested_on_text

EXAMPLES = Path(__file__).resolve().parent.parent / "docs" / "examples"


@dataclass(frozen=True)
class Target:
    """A bound on one metric of a split, with `settings` changed."""

    label: str
    metric: str
    at_most: float = float("inf")
    at_least: float = float("-inf")
    settings: str = ""
    split: str = "test"


@dataclass(frozen=True)
class Recipe:
    arguments: str
    targets: list[Target]
    data: str = ""  # Its place in the --data folder
    most_mb: int = 2000
    entries: tuple[str, ...] = ("{}",)  # Its --data entries, made of that place
    peers: tuple[str, ...] = ()  # Each a module of `peers`, with its arguments before the data's place
    part: Callable[[Path, Path], None] | None = None  # Writes the part of the data to use into a folder
    figures: Callable[[Path, Any], dict[str, Any]] | None = None  # From the run and the data, for the targets
    for_peers: Callable[[Path, Path], None] | None = None  # From the run and the data, writes what they read


def _ten_a_class(whole: Path, part: Path) -> None:
    with (whole / "train.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    random.Random(0).shuffle(rows)
    classes = groupby(sorted(rows, key=itemgetter(1)), itemgetter(1))
    with (part / "train.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *(row for _, own in classes for row in islice(own, 10))])
    shutil.copy(whole / "test.csv", part)


def _thousand_pairs(whole: Path, part: Path) -> None:
    """From English to German."""
    for split, count in (("train", 1000), ("val", 200), ("test_2016_flickr", 1000)):
        sides = (
            (whole / f"{split}.lc.norm.tok.{side}").read_text("utf-8").splitlines() for side in ("en", "de")
        )
        pairs = islice(zip(*sides, strict=True), count)
        (part / f"{split}.tsv").write_text("".join(f"{one}\t{other}\n" for one, other in pairs), "utf-8")


def _with_out_of_scope(folder: Path, data: Path) -> dict[str, Any]:
    """The test figures at the threshold that is best on the validation questions, in scope and out."""

    def table(split: str, *options: Any) -> dict[str, dict[str, Any]]:
        files = (f"--data=valid={data}/{prefix}{split}.csv" for prefix in ("", "oos_"))
        rows = run(*SEQYARD, "evaluate", folder, *files, *options, "--json").result["abstaining"]
        return {row["goal"]: row for row in rows}

    return table("test", "--min-probability", table("val")["reject unknown"]["min_probability"])["as given"]


def _hand_over(folder: Path, data: Path) -> None:
    export = "export", folder, f"{folder}-tuned", "--format", "transformers"
    predict = "predict", folder, "--input", data / "test.jsonl", "--output", f"{folder}-answers.jsonl"
    for arguments in export, predict:
        subprocess.run([*SEQYARD, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def _sort_length(n: int, examples: int) -> str:
    return f"params.min_length={n} params.max_length={n} training.eval_examples={examples}"


_LONG_SUMS = "params.min_difficulty=100 params.max_difficulty=100 params.min_digits=100 params.num_digits=100"
_MINILM, _T5 = "--pretrained sentence-transformers/all-MiniLM-L6-v2", "--pretrained google-t5/t5-small"
_UNTUNED = "--steps 1 --set optimizer.learning_rate=1e-20"
_ONE_ROW = "params.eval_rows=1"
_TAKES = ("train={}/*_??.wav", "valid={}/*_[5-9].wav", "test={}/*_[0-4].wav")
_IN_SCOPE = ("train={}/train.csv", "valid={}/val.csv")
_SENSORS = {
    "ArrowHead": 0.843,
    "BasicMotions": 0.98,
    "GunPoint": 0.973,
    "ItalyPowerDemand": 0.943,
    "JapaneseVowels": 0.969,
}
_BRANDS = ("train={}/fashion_brands_training.jsonl", "test={}/fashion_brands_eval.jsonl")
RECIPES = {
    "addition": Recipe(
        "--task addition",
        [
            Target("as trained", "sequence_error", 0.001, settings="training.eval_examples=20000"),
            Target("100 x 100", "sequence_error", 0.01, settings=f"{_LONG_SUMS} training.eval_examples=500"),
        ],
    ),
    "sort": Recipe(
        "--task sort",
        [
            Target("length 15", "sequence_error", 0.005, settings=_sort_length(15, 10000)),
            Target("length 100", "sequence_error", 0.05, settings=_sort_length(100, 1000)),
        ],
    ),
    "ptb": Recipe(
        "--task ptb",
        [
            Target("16 rows", "perplexity", 93),
            Target("1 row", "perplexity", 93, settings=_ONE_ROW),
        ],
        data="ptb",
    ),
    "ptb-small": Recipe(
        "--config ptb-small", [Target("1 row", "perplexity", 117.9, 111.1, _ONE_ROW)], data="ptb"
    ),
    "ptb-best": Recipe(
        "--config ptb-best", [Target("1 row", "perplexity", 78.4, settings=_ONE_ROW)], data="ptb"
    ),
    "addition-msb": Recipe(
        "--config addition-msb",
        [
            Target(
                "five numbers",
                "sequence_error",
                0.02,
                settings="params.min_difficulty=5 training.eval_examples=20000",
            )
        ],
    ),
    "g2p": Recipe("--task pairs", [Target("beam 4", "sequence_error", 0.095)], data="g2p"),
    "scan": Recipe("--task scan", [Target("beam 4", "sequence_error", 0.005)], data="scan"),
    "multi30k": Recipe(
        "--config multi30k", [Target("beam 4", "bleu", at_least=33)], data="multi30k", most_mb=4000
    ),
    "shakespeare": Recipe(
        "--task text", [Target("last tenth", "loss", 1.70, split="valid")], data="shakespeare"
    ),
    "banking77": Recipe(
        "--task classify",
        [Target("intents", "accuracy", at_least=0.9), Target("15 bins", "calibration_error", 0.03)],
        data="banking77",
        peers=("classical svm", "classical fasttext"),
    ),
    "clinc150": Recipe(
        "--task classify",
        [
            Target("in scope", "known_right", at_least=0.9),
            Target("out of scope", "unknown_rejected", at_least=0.4),
        ],
        data="clinc150",
        entries=_IN_SCOPE,
        peers=("classical svm_abstaining",),
        figures=_with_out_of_scope,
    ),
    "ewt": Recipe(
        "--task tag", [Target("UPOS", "token_accuracy", at_least=0.945)], "ewt", peers=("classical crfsuite",)
    ),
    "snips": Recipe(
        "--task tag", [Target("slots", "span_f1", at_least=0.92)], "snips", peers=("classical crfsuite",)
    ),
    "atis": Recipe("--task tag", [Target("slots", "span_f1", at_least=0.945)], "atis"),
    **{  # Each bound is within a point of the result on CoNLL.
        f"{data}-{name}": Recipe(
            "--task tag", [Target("punctuated", "span_f1", at_least=least)], data, part=part
        )
        for data, least in (("snips", 0.936), ("atis", 0.9465))
        for name, part in (("text", as_text), ("tested-on-text", tested_on_text))
    },
    "fashion-brands": Recipe(
        "--task tag",
        [Target("brands", "span_f1", at_least=0.66)],
        "fashion-brands",
        entries=_BRANDS,
        peers=("spacy_entities",),
    ),
    "inflection": Recipe(
        "--task pairs --set params.features=3",
        [Target("beam 4", "sequence_error", 0.1)],
        data="inflection",
        peers=("yoyodyne_inflection {seconds}",),
    ),
    "ett": Recipe(
        "--config ett",
        [Target("96 steps", "mse", 0.385), Target("80% interval", "coverage", 0.9, 0.7)],
        data="ett",
        peers=("classical ridge",),
    ),
    "fsdd": Recipe(
        "--task digits", [Target("takes 0 to 4", "accuracy", at_least=0.97)], "fsdd", entries=_TAKES
    ),
    "fsdd-joined": Recipe(
        "--task joined_digits", [Target("1 to 4 digits", "symbol_error", 0.1)], "fsdd", entries=_TAKES
    ),
    **{  # Each bound is 2 points under MiniRocket's accuracy.
        name.lower(): Recipe(
            "--task classify",
            [Target("sequences", "accuracy", at_least=least)],
            f"sensors/{name}",
            entries=("{}_TRAIN.ts", "{}_TEST.ts"),
            peers=("minirocket",),
        )
        for name, least in _SENSORS.items()
    },
    "wnut17": Recipe("--task tag", [Target("names", "span_f1")], "wnut17"),
    "1000-pairs": Recipe("--task pairs", [Target("beam 4", "bleu")], "multi30k", 4000, part=_thousand_pairs),
    "banking77-minilm": Recipe(
        f"--task classify {_MINILM}", [Target("intents", "accuracy", at_least=0.928)], "banking77", 4000
    ),
    "banking77-minilm-frozen": Recipe(
        f"--task classify {_MINILM} --set model.frozen_layers=all",
        [Target("intents", "accuracy")],
        "banking77",
    ),
    "banking77-minilm-ten": Recipe(
        f"--task classify {_MINILM}",
        [Target("intents", "accuracy", at_least=0.84)],
        "banking77",
        4000,
        part=_ten_a_class,
    ),
    "snips-minilm": Recipe(
        f"--task tag {_MINILM}", [Target("slots", "span_f1", at_least=0.945)], "snips", 4000
    ),
    "fashion-brands-minilm": Recipe(
        f"--task tag {_MINILM}", [Target("brands", "span_f1")], "fashion-brands", 4000, _BRANDS
    ),
    "fashion-brands-roberta": Recipe(
        "--task tag --pretrained FacebookAI/roberta-base",
        [Target("brands", "span_f1", at_least=0.78)],
        "fashion-brands",
        6000,
        _BRANDS,
    ),
    "wnut17-minilm": Recipe(
        f"--task tag {_MINILM}", [Target("names", "span_f1", at_least=0.263)], "wnut17", 4000
    ),
    "1000-pairs-t5": Recipe(
        f"--task pairs {_T5}",
        [Target("beam 4", "bleu", at_least=20)],
        "multi30k",
        6000,
        part=_thousand_pairs,
    ),
    "1000-pairs-t5-untuned": Recipe(
        f"--task pairs {_T5} {_UNTUNED} --set 'pretrained_prefix=translate English to German:'",
        [Target("beam 4", "bleu")],
        "multi30k",
        6000,
        part=_thousand_pairs,
    ),
    "shakespeare-gpt2": Recipe(
        "--task text --pretrained distilbert/distilgpt2",
        [Target("last tenth", "perplexity", 70, split="valid")],
        "shakespeare",
        6000,
    ),
    "geoquery-sql": Recipe(
        "--task pairs --pretrained HuggingFaceTB/SmolLM2-135M-Instruct",
        [Target("greedy", "sequence_error", 0.281), Target("greedy", "reached_limit", 0)],
        "geoquery-sql",
        6000,
        peers=("peft_chats train {run}", "peft_chats export {run}"),
        for_peers=_hand_over,
    ),
}


def measure(recipe: Recipe, data: Path | None, seed: int, folder: Path) -> dict[str, Any]:
    place = data / recipe.data if data and recipe.data else None
    if place and recipe.part:
        (part := folder.with_name(f"{folder.name}-data")).mkdir(parents=True)
        recipe.part(place, part)
        place = part
    files = [f"--data={entry.format(place)}" for entry in recipe.entries if place]
    done = run(
        *SEQYARD, "train", *shlex.split(recipe.arguments), *files, "--seed", seed, "--run", folder, "--json"
    )
    result: dict[str, Any] = {"seconds": round(done.seconds), "peak_mb": done.peak_mb}
    missed = [] if done.peak_mb < recipe.most_mb else ["memory"]
    figures = recipe.figures and recipe.figures(folder, place)

    @cache
    def evaluated(split: str, settings: str) -> Any:
        return run(
            *SEQYARD, "evaluate", folder, "--split", split, "--json", *changes(*settings.split())
        ).result

    for target in recipe.targets:
        metrics = figures or evaluated(target.split, target.settings)
        value = result[f"{target.metric}, {target.label}"] = metrics[target.metric]
        if not target.at_least <= value <= target.at_most:
            missed.append(target.label)
    return {**result, "missed": missed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(RECIPES)}; all by default")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--peers", type=Path, metavar="PYTHON", help="one that has the peers, to run them too"
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the runs here")
    options = parser.parse_args()
    if unknown := set(options.names) - set(RECIPES):
        parser.error(f"unknown recipe {min(unknown)}")
    ENVIRONMENT["SEQYARD_PLUGINS"] = str(EXAMPLES)
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names or RECIPES:
            folder = Path(options.keep or scratch, f"{name}-seed-{options.seed}")
            result = measure(RECIPES[name], options.data, options.seed, folder)
            print(json.dumps({"recipe": name, "seed": options.seed, **result}), flush=True)
            missed |= bool(result["missed"])
            if options.peers and (prepare := RECIPES[name].for_peers):
                prepare(folder, options.data / RECIPES[name].data)
            for peer in RECIPES[name].peers if options.peers else ():
                words = [word.format(**result, run=folder) for word in f"peers.{peer}".split()]
                done = run(options.peers, "-m", *words, options.data / RECIPES[name].data)
                print(json.dumps({"recipe": name, "seconds": round(done.seconds), **done.result}), flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
