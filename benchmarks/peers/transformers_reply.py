"""Times `generate` in transformers for `generating.py`: `NAME PROMPT_TOKENS ANSWER_TOKENS ROUNDS`."""

import json
import sys
import time
from typing import Any

import torch
import transformers


class Clock:
    """A streamer, which is given the prompt and then each token."""

    def __init__(self) -> None:
        self.marks: list[float] = []

    def put(self, _: Any) -> None:
        self.marks.append(time.perf_counter())

    def end(self) -> None:
        pass


def times(model: Any, prompt: int, tokens: int) -> tuple[float, float]:
    ids, clock = torch.arange(100, 100 + prompt)[None], Clock()
    model.generate(ids, do_sample=False, min_new_tokens=tokens, max_new_tokens=tokens, streamer=clock)
    started, first, *_, last = clock.marks
    return first - started, (last - first) / (tokens - 1)


def main() -> None:
    name, (prompt, tokens, rounds), found = sys.argv[1], map(int, sys.argv[2:]), {}
    for precision in ("float32", "bfloat16"):
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=precision)
        times(model, prompt, 3)
        found[precision] = [times(model, prompt, tokens) for _ in range(rounds)]
    print(json.dumps(found))


if __name__ == "__main__":
    main()
