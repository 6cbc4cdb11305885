"""Times Seqyard beside its peers. `make speed` installs those and runs this.

It prints one JSON object a result. Run it on a quiet machine.
"""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import fine_tuning
import french
import step_times
from workloads import WORKLOADS

PARTS = ("steps", "scaling", "french", "decoding", "fine-tuning")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--peers", type=Path, required=True, metavar="PYTHON", help="one that has the peers")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument(
        "--work", action="append", choices=[*WORKLOADS, *fine_tuning.WORKS], help="all by default"
    )
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    parts = options.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)}")
    if {"french", "decoding", "fine-tuning"} & set(parts) and not options.data:
        parser.error("french, decoding and fine-tuning need --data")

    def asked(works: Iterable[str]) -> list[str]:
        return [work for work in works if work in (options.work or works)]

    results: dict[str, Callable[[], Iterator[object]]] = {
        "steps": lambda: step_times.side_by_side(options.peers, options.rounds, asked(WORKLOADS)),
        "scaling": step_times.scaling,
        "french": lambda: french.time_to_error(options.peers, options.data / "g2p"),
        "decoding": lambda: french.decoding(options.peers, options.data / "g2p"),
        "fine-tuning": lambda: fine_tuning.side_by_side(
            options.peers, options.data, options.rounds, asked(fine_tuning.WORKS)
        ),
    }
    for part in parts:
        for result in results[part]():
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
