"""Times a run or an export, warm: `python answer_times.py PLACE LINES`. It prints one JSON object."""

import json
import statistics
import sys
import time
import warnings
from pathlib import Path

import seqyard


def main() -> None:
    warnings.simplefilter("ignore")
    run, lines = seqyard.load(sys.argv[1]), Path(sys.argv[2]).read_text("utf-8").splitlines()
    run.predict(lines[:128])
    times = []
    for line in lines[:200]:
        started = time.perf_counter()
        run.predict([line])
        times.append(time.perf_counter() - started)
    started = time.perf_counter()
    answers = run.predict(lines)
    seconds = time.perf_counter() - started
    print(json.dumps({"line_ms": 1000 * statistics.median(times), "seconds": seconds, "answers": answers}))


if __name__ == "__main__":
    main()
