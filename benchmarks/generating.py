"""Times one client's greedy reply from ONNX exports of a chat model, beside transformers and llama.cpp.

    python benchmarks/generating.py EXPORT... [--peers PYTHON --checkpoint NAME] [--gguf FILE...]

The peers get a prompt and write an answer of the same lengths as the first export. `llama-bench` must be on
the path for `--gguf`. It prints one JSON object an engine. Run it on a quiet machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import seqyard
from processes import run

PROMPT = "Tell me a long story about a lighthouse keeper who collects maps of rivers that have dried up."
Times = tuple[float, float]  # Seconds to the first token, and for each later one


def from_export(export: Any, tokens: int) -> Times:
    started, reply = time.perf_counter(), export.reply(PROMPT, tokens=tokens)
    marks = [(len(reply.ids), time.perf_counter()) for _ in reply]
    (before, first), (count, last) = marks[0], marks[-1]
    return first - started, (last - first) / (count - before)


def from_llama_cpp(file: Path, prompt: int, tokens: int) -> Times:
    options = ["-m", file, "-p", prompt, "-n", tokens, "-t", os.cpu_count(), "-r", 1, "-o", "json"]
    done = subprocess.run(["llama-bench", *map(str, options)], capture_output=True, check=True)
    reading, writing = (one["avg_ns"] / 1e9 for one in json.loads(done.stdout))
    return reading, writing / tokens


def show(engine: str, rounds: list[Times]) -> None:
    first, each = map(statistics.median, zip(*rounds, strict=True))
    figures = {"first_token_ms": round(1000 * first), "tokens_a_second": round(1 / each, 1)}
    print(json.dumps({"engine": engine, **figures}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("exports", type=Path, nargs="+", metavar="EXPORT")
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="one that has transformers")
    parser.add_argument("--checkpoint", default="HuggingFaceTB/SmolLM2-135M-Instruct", metavar="NAME")
    parser.add_argument("--gguf", type=Path, nargs="+", default=[], metavar="FILE")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    exports: dict[str, Any] = {str(place): seqyard.load(place) for place in options.exports}
    replies = [export.reply(PROMPT, tokens=options.tokens) for export in exports.values()]
    for reply in replies:
        "".join(reply)  # This loads the graphs.
    sizes = len(replies[0].prompt), len(replies[0].ids)
    print(json.dumps({"prompt_tokens": sizes[0], "answer_tokens": sizes[1]}))

    timers: dict[str, Callable[[], Times]] = {
        **{name: partial(from_export, export, options.tokens) for name, export in exports.items()},
        **{str(file): partial(from_llama_cpp, file, *sizes) for file in options.gguf},
    }
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(options.rounds)]
    for name in timers:
        show(name, [turn[name] for turn in rounds])
    if options.peers:
        peer = run(
            options.peers, "-m", "peers.transformers_reply", options.checkpoint, *sizes, options.rounds
        )
        for precision, times in peer.result.items():
            show(f"transformers {precision}", times)


if __name__ == "__main__":
    main()
