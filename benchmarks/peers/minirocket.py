"""aeon's MiniRocket with its defaults, trained on `NAME_TRAIN.ts` and scored on `NAME_TEST.ts`.

python -m peers.minirocket FOLDER/NAME
"""

import json
import sys
from typing import Any

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.datasets import load_from_ts_file


def _padded(cases: Any, steps: int) -> Any:
    """It takes only one length, so shorter cases get zeros at the end."""
    return np.stack([np.pad(case, [(0, 0), (0, steps - case.shape[1])]) for case in cases])


def accuracy(stem: str) -> float:
    (train, labels), (test, expected) = (load_from_ts_file(f"{stem}_{s}.ts") for s in ("TRAIN", "TEST"))
    steps = max(case.shape[1] for case in [*train, *test])
    model = MiniRocketClassifier(random_state=0).fit(_padded(train, steps), labels)
    return float(model.score(_padded(test, steps), expected))


if __name__ == "__main__":
    print(json.dumps({"peer": "minirocket", "accuracy": accuracy(sys.argv[1])}))
