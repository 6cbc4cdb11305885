"""A real training process is killed again and again. `SEQYARD_TEST_KILLS=50` is the full form."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import seqyard
from forked import PROCESSES
from seqyard.runs.checkpoints import Checkpoints
from support import TINY_LM, outcome, write_corpus

KILLS = int(os.environ.get("SEQYARD_TEST_KILLS", "6"))
OPTIMISED_GRAPHS = True  # As in the processes that it is compared with
SAVE_EVERY = 3
OVERRIDES = {
    **TINY_LM,
    "optimizer.average_decay": 0.9,
    "training": {"batch_size": 4, "checkpoint_every": SAVE_EVERY, "eval_every": 10, "log_every": 1},
}


def last_logged():
    log = Path("run/metrics.jsonl")
    return log.read_bytes().count(b'"train"') if log.exists() else 0


def wait_for(happened, process):
    deadline = time.monotonic() + 120
    while not happened():
        assert process.is_alive()
        assert time.monotonic() < deadline
        time.sleep(0.0005)


@pytest.mark.filterwarnings("error:cannot load")
@pytest.mark.slow
def test_nothing_past_the_last_checkpoint_is_lost():
    data = write_corpus("text").absolute()
    train = partial(seqyard.train, "ptb", data=data, steps=40 * KILLS, overrides=OVERRIDES, quiet=True)
    model = train(run="whole").model
    rng, folder, during_a_save = np.random.default_rng(0), Path("run/checkpoints"), 0
    for kill in range(KILLS):
        before = last_logged()
        process = PROCESSES.Process(target=partial(train, run=Path("run").absolute(), resume=True))
        process.start()
        try:
            if kill % 6 == 5:  # While it starts up and mends the folder
                time.sleep(rng.uniform(0, 1))
            else:
                wait_for(lambda: last_logged() > before + SAVE_EVERY, process)  # noqa: B023
                if kill % 2 == 0:
                    wait_for(lambda: any(folder.glob("partial-*")), process)
                time.sleep(rng.uniform(0, 0.004 if kill % 2 == 0 else 0.06))
        finally:
            process.kill()
            process.join()
        assert process.exitcode == -9
        during_a_save += any(folder.glob("partial-*"))
        assert Checkpoints(folder).load_weights(model, "latest") >= last_logged() - SAVE_EVERY
    print(f"{during_a_save} of {KILLS} kills left a half-written file")
    assert during_a_save
    train(run="run", resume=True)
    assert outcome("run") == outcome("whole")
    assert not any(folder.glob("partial-*"))
