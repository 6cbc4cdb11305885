"""Holds a run of pairs and its ONNX exports side by side, on its test split.

    python benchmarks/shipping.py RUN [--peers PYTHON] [--requests N]

It prints one JSON object a result. Run it on a quiet machine.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import sacrebleu

import seqyard
from clients import load_test
from processes import SEQYARD, run

HERE = Path(__file__).parent


def results(options: argparse.Namespace, scratch: Path) -> Iterator[dict[str, Any]]:
    model = seqyard.load(options.run)
    data: Any = model.dataset("test")
    batches = data.evaluation_batches("test")
    lines, wanted = map(list, zip(*(pair for batch in batches for pair in batch.pairs), strict=True))
    order = np.random.default_rng(0).permutation(len(lines))  # The batches are by length.
    lines, wanted = [lines[at] for at in order], [wanted[at] for at in order]
    (every := scratch / "lines.txt").write_text("\n".join(lines), "utf-8")
    (one := scratch / "line.txt").write_text(lines[0], "utf-8")
    places = {
        "run": options.run,
        "float": model.export(scratch / "float", "onnx").path,
        "int8": model.export(scratch / "int8", "onnx", quantize="int8").path,
    }
    timer = [sys.executable, HERE / "answer_times.py"]
    commands = {name: [*timer, place, every] for name, place in places.items()}
    if options.peers and model.settings.model["name"] == "transformer":
        peer = [options.peers, "-m", "peers.ctranslate2_search", _for_peer(model, data, lines, scratch)]
        commands |= {f"ctranslate2 {kind}": [*peer, kind, os.cpu_count()] for kind in ("float32", "int8")}

    rounds = [{name: run(*words).result for name, words in commands.items()} for _ in range(options.rounds)]
    target, answers = data.tokenizers["target"], {}
    for name, first in rounds[0].items():
        found = answers[name] = first.get("answers") or [
            target.join(target.decode(ids)) for ids in first["ids"]
        ]
        seconds = statistics.median(turn[name]["seconds"] for turn in rounds)
        starts = [
            run(*SEQYARD, "predict", places[name], "--input", one, "--json")
            for _ in range(3)
            if name in places
        ]
        yield {
            "engine": name,
            "same_as_run": np.mean(np.equal(found, answers["run"])),
            "accuracy": np.mean(np.equal(found, wanted)),
            "bleu": round(sacrebleu.corpus_bleu(found, [wanted], tokenize="none", force=True).score, 2),
            "first_answer_seconds": round(min(done.seconds for done in starts), 2) if starts else None,
            "line_ms": round(statistics.median(turn[name]["line_ms"] for turn in rounds), 2),
            "lines_a_second": round(len(lines) / seconds),
            "tokens_a_second": round(sum(len(target.split(text)) for text in found) / seconds),
        }
    if options.requests:
        yield load_test(places["float"], list(zip(lines, answers["float"], strict=True)), options.requests)


def _for_peer(model: Any, data: Any, lines: list[str], scratch: Path) -> Path:
    """The Transformer's weights, by what they do, and each line's ids."""
    net, source = model.model, data.tokenizers["source"]
    weights = {"source": net.source_table, "target": net.target_table, "bias": net.bias}
    for side in ("encoder", "decoder"):
        weights[f"{side}.norm"] = getattr(net, f"{side}_norm").gain
        for depth, block in enumerate(getattr(net, side)):
            for at, part in enumerate(block):
                weights[f"{side}.{depth}.{at}.norm"] = part.norm.gain
                for name in ("query", "key", "value", "out", "up", "down"):
                    for weight in getattr(part, name).weights if hasattr(part, name) else ():
                        weights[f"{side}.{depth}.{at}.{name}.{weight.name}"] = weight
    np.savez(scratch / "weights.npz", **{name: value.numpy() for name, value in weights.items()})
    ids = [[*source.encode(source.split(line)).tolist(), source.end] for line in lines]
    (scratch / "job.json").write_text(json.dumps({**model.settings.model, "ids": ids}))
    return scratch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="one that has CTranslate2")
    parser.add_argument("--requests", type=int, default=100_000, help="for the server; 0 leaves it out")
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        for result in results(parser.parse_args(), Path(scratch)):
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
