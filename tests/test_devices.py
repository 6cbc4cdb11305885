"""Logical devices and real worker processes on loopback, against one device."""

import json
import socket
import time
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest

import seqyard
from forked import Forked
from seqyard import InputError
from seqyard.errors import Interrupted
from seqyard.training.distributed.cluster import read_cluster
from support import EXAMPLE_DATA, TINY, TINY_LM, cli, logged, slow, write, write_corpus

COMMON = {"training.log_every": 4, "training.eval_every": 10, "training.checkpoint_every": 10}
TASKS = {
    "sort": {**COMMON, **TINY, "training.batch_size": 9, "optimizer.average_decay": 0.9},
    "ptb": {
        **COMMON,
        **TINY_LM,
        **{"model.dropout": 0, "model.input_dropout": 0, "training.batch_size": 3, "params.num_steps": 3},
        **{"optimizer.name": "rmsprop", "optimizer.schedule": "constant", "optimizer.warmup_fraction": 0},
    },
}


def arguments(task, **more):
    data = ["--data", write_corpus("corpus").resolve()] if task == "ptb" else []
    settings = [f"--set={key}={value}" for key, value in {**TASKS[task], **more}.items()]
    return ["train", "--task", task, "--json", *map(str, data), *settings]


def assert_as_one_device(task, run, steps):
    data = "corpus" if task == "ptb" else ()
    alone = seqyard.train(task, data=data, steps=steps, run="alone", overrides=TASKS[task], quiet=True)
    for split in ("train", "valid"):
        for found, wanted in zip(logged(run, split), logged("alone", split), strict=True):
            for key in {"step", "loss", "gradient_norm"} & set(wanted):
                assert found[key] == pytest.approx(wanted[key], rel=1e-3)
    for found, wanted in zip(seqyard.load(run).model.get_weights(), alone.model.get_weights(), strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-3)


@contextmanager
def workers(*words, jobs=("worker", "worker"), folders=(".", ".")):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other)]
    cluster = {job: [a for a, own in zip(addresses, jobs, strict=True) if own == job] for job in jobs}
    with ExitStack() as stack:
        started = []
        for job, address, folder in zip(jobs, addresses, folders, strict=True):
            config = {"cluster": cluster, "task": {"type": job, "index": cluster[job].index(address)}}
            Path(folder).mkdir(exist_ok=True)
            started.append(Forked(*words, folder=folder, TF_CONFIG=json.dumps(config)))
            stack.callback(started[-1].process.kill)
        yield started


def wait_for_a_checkpoint(chief, after=0):
    while max((int(p.stem[5:]) for p in Path("run/checkpoints").glob("step-*.json")), default=0) <= after:
        assert chief.process.is_alive(), chief.stderr
        time.sleep(0.02)


@pytest.mark.parametrize(("task", "more"), [slow("sort", {"training.accumulate": 2}), ("ptb", {})])
def test_logical_devices(task, more):
    done = cli(*arguments(task, **more, **{"training.devices": 2}), "--steps", 20, "--run", "run")
    assert "on 2 logical CPUs, into run" in done.stderr
    assert_as_one_device(task, "run", 20)


def test_two_workers_with_no_shared_folder_and_only_the_chief_writes():
    words = *arguments("sort"), "--steps", 20
    with workers(*words, jobs=("worker", "chief"), folders=("other", "chief")) as (other, chief):
        assert json.loads(chief.ended(0).stdout) == json.loads(other.ended(0).stdout)
    assert "on the CPU of each of 2 workers" in chief.stderr
    assert not list(Path("other").iterdir())
    assert_as_one_device("sort", "chief/runs/sort", 20)


@pytest.mark.slow
def test_a_killed_worker_stops_the_other_and_the_run_carries_on():
    words = *arguments("ptb"), "--steps", 150, "--run", "run", "--resume"
    with workers(*words) as (chief, other):
        wait_for_a_checkpoint(chief)
        other.process.kill()
        assert "--resume" in chief.ended(4, seconds=60).stderr
    saved = json.loads(Path("run/checkpoints/index.json").read_text())["latest"]
    with workers(*words) as (chief, other):
        wait_for_a_checkpoint(chief, after=saved)
        other.process.terminate()  # A signal to any one has all of them stop after a save.
        said = chief.ended(143).stderr, other.ended(143).stderr
    stopped = json.loads(Path("run/checkpoints/index.json").read_text())["latest"]
    assert all(f"from step {saved} " in text and f"stopped at step {stopped} " in text for text in said)
    seqyard.train(run="run", resume=True, quiet=True)  # On one device
    assert_as_one_device("ptb", "run", 150)


MEDDLING = """
    import keras
    from seqyard import register_callback

    @register_callback("meddling")
    class Meddling(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            if logs["step"] == 3:
                self.model.set_weights([weight / 2 for weight in self.model.get_weights()])
            self.model.stop_training = logs["step"] == 13

        def on_epoch_end(self, epoch, logs):
            self.model.optimizer.learning_rate = 0.1
"""


@pytest.mark.slow
def test_workers_follow_the_chiefs_callbacks_with_any_optimizer(monkeypatch):
    write("plugins/meddling.py", MEDDLING)
    own = {"training.callbacks": "meddling", "optimizer.name": "adagrad", "optimizer.weight_decay": 0.1}
    monkeypatch.setitem(TASKS, "sort", TASKS["sort"] | own)
    with workers(*arguments("sort"), "--steps", 20, "--run", "run") as both:
        assert [json.loads(worker.ended(0).stdout)["step"] for worker in both] == [13, 13]
    assert_as_one_device("sort", "run", 20)
    cli(*arguments("sort", **{"training.devices": 2}), "--steps", 20, "--run", "split")
    assert logged("split", "valid")[-1]["loss"] == pytest.approx(
        logged("alone", "valid")[-1]["loss"], rel=1e-3
    )


ONE_SIDED = """
    import itertools, json, os
    import numpy as np
    from seqyard import register

    @register("one_sided")
    def input_fn(data_sources, params, training):
        for number in itertools.count(1):
            x = np.random.normal(size=(4, 3, 1))
            y = (x[..., 0] > 0).astype(int)
            if json.loads(os.environ["TF_CONFIG"])["task"]["index"] and training and number == params.at:
                x[3] = np.nan if params.fault == "nan" else x[3] + 1
                x = x[..., 0] if params.fault == "shape" else x
            yield {"inputs": x}, y
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "at", "status", "message"),
    [
        ("nan", 25, 3, "'loss_finite' failed at step 25"),
        ("shape", 25, 2, "train batch 25: 'inputs' has the shape"),
        ("other", 2, 2, "would not train the same run:\n  the train data"),
    ],
)
def test_a_fault_on_one_worker_stops_both(fault, at, status, message):
    write("plugins/one_sided.py", ONE_SIDED)
    settings = f"params={{fault: {fault}, at: {at}}}", "model.units=4", "training.eval_examples=4"
    settings += (f"training.jit={str(fault == 'nan').lower()}",)
    with workers("train", "--task=one_sided", *(f"--set={setting}" for setting in settings)) as both:
        assert all(message in worker.ended(status).stderr for worker in both)


@pytest.mark.parametrize("ending", [None, InputError, Interrupted])
def test_a_worker_that_exits_before_its_last_message_arrives_changes_no_ending(ending):
    import tensorflow as tf

    from seqyard.training.distributed.workers import Workers

    class Echo(Workers):
        """A cluster of one, whose message number `lost` does not arrive."""

        def __init__(self, lost):
            self._workers, self.lost, self.sent = ("chief",), lost, 0

        def _summed(self, values, key, seconds):
            self.sent += 1
            if self.sent == self.lost:
                raise tf.errors.UnavailableError(None, None, "Socket closed")
            return values

        def _exchange(self, message, is_error, seconds=0):
            return super()._exchange(message, is_error or b"fault" in message, seconds)

    def messages_sent(cluster):
        with pytest.raises(ending, match=r"fault|stopped") if ending else nullcontext(), cluster.together():
            cluster.exchange(b'[true, "a fault", ""]' if ending is InputError else b"a result")
            if ending is Interrupted:
                raise Interrupted("stopped", 15)
        return cluster.sent

    last = messages_sent(Echo(lost=None))
    assert messages_sent(Echo(lost=last)) == last


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("{'cluster': 1}", "should be JSON"),
        ('{"cluster": {"worker": 2}}', "should be JSON"),
        ('{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}}', "found ps"),
        ('{"cluster": {"worker": ["a:1", "b"]}}', "worker 1 needs a host:port"),
        ('{"cluster": {"worker": ["a:1", "a:1"]}}', "of its own"),
        (
            '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 2}}',
            "task is worker 2",
        ),
    ],
)
def test_a_faulty_cluster_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        read_cluster(config)


def test_a_cpu_that_is_in_use_cannot_be_split():
    seqyard.masked_sequence_loss(np.zeros((1, 1, 2)), [[0]], [[1]])
    with pytest.raises(InputError, match=r"training\.devices is 3.*only before"):
        seqyard.train("sort", overrides={"training.devices": 3})


@pytest.mark.slow
def test_a_refit_is_calibrated_on_several_workers_and_devices():
    words = "train", "--task=classify", f"--data={EXAMPLE_DATA['classify']}", "--steps=10", "--refit"
    words += "--set=model.units=8", "--set=board.show=nothing", "--run=run"
    with workers(*words, jobs=("worker", "chief"), folders=("other", "chief")) as started:
        for process in started:
            process.ended(0)
    cli(*words, "--set=training.devices=2")
    for run in ("chief/run", "run"):
        own, first = (seqyard.load(path).model.temperature.numpy() for path in (run, f"{run}/calibration"))
        assert own == first != 1
