"""However training is stopped, its steps are kept, and it resumes as if it had not been."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest
from filelock import FileLock

import seqyard
from forked import Forked
from seqyard import InputError, Interrupted
from seqyard.experiments.listing import list_runs
from seqyard.export.versions import draft_in
from seqyard.signals import HeldSignals
from support import ROOT, TINY, Killed, cli, logged, outcome, write

pytestmark = pytest.mark.eager
OVERRIDES = {
    **TINY,
    "training.eval_examples": 8,
    "training.eval_every": 4,
    "training.log_every": 3,
    "optimizer.average_decay": 0.9,
}
# While the file `trouble` is there, it does what that says at the place that it names.
PLUGIN = """
    import os, signal, time
    from pathlib import Path
    import numpy as np
    from seqyard import register

    def maybe(place):
        if Path("trouble").exists() and (words := Path("trouble").read_text().split())[0] == place:
            Path("trouble").unlink()
            if words[1] == "error":
                raise KeyError("the plugin's own")
            time.sleep(0.3)
            os.kill(os.getpid(), getattr(signal, words[1]))
            time.sleep(float(words[2]))

    def wrong(answer, expected):
        if Path("run/metrics.jsonl").exists() and '"step": 12' in Path("run/metrics.jsonl").read_text():
            maybe("last-validation")
        if Path("run/metrics.jsonl").exists() and '"step": 6' in Path("run/metrics.jsonl").read_text():
            maybe("validation")
        return float((answer != expected).any())

    @register("troubled", metrics={"wrong": wrong})
    def input_fn(data_sources, params, training):
        for number in range(1, 1000):
            if training and number == 7 and Path("run/run.json").exists():
                maybe("batch")
            bits = np.random.randint(0, 2, (params.batch_size, 4))
            yield {"inputs": bits}, bits.cumsum(axis=1) % 2
"""


def train(run="run", **options):
    write("plugins/troubled.py", PLUGIN)
    return seqyard.train(
        "troubled", run=run, steps=12, overrides=OVERRIDES, quiet=True, resume=True, **options
    )


@pytest.fixture(autouse=True)
def hang_ups_arrive():
    """The tests themselves may have been started under `nohup`."""
    usual = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, usual)


@pytest.fixture(scope="module")
def whole():
    return {}


def assert_resumes_exactly(whole, step):
    assert seqyard.load("run", checkpoint="latest").step == step
    assert list_runs(Path("run"))[0].state == "stopped"
    if not whole:
        whole.update(metrics=train("whole").metrics, outcome=outcome("whole"))
    assert train().metrics == whole["metrics"]
    assert outcome("run") == whole["outcome"]


@pytest.mark.parametrize(
    ("trouble", "step"),
    [("validation SIGTERM 20", 8), ("last-validation SIGHUP 20", 12), ("batch SIGINT 2", 6)],
)
def test_a_signal_waits_for_no_validation_and_no_batch(trouble, step, whole):
    write("trouble", trouble)
    with pytest.raises(Interrupted, match=f"stopped at step {step} and saved") as stop:
        train()
    assert stop.value.exit_code == 128 + getattr(signal, trouble.split()[1])
    assert [record["step"] for record in logged("run", "valid")] == list(range(4, step, 4))
    for thread in threading.enumerate():
        if thread.name.startswith("seqyard-batches"):
            thread.join()
    assert_resumes_exactly(whole, step)


def test_a_postponed_validation_is_logged_once_after_a_kill_before_its_save(whole, monkeypatch):
    def kill(*_, **__):
        raise Killed

    write("trouble", "validation SIGTERM 20")
    with pytest.raises(Interrupted):
        train()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("seqyard.training.monitor.Monitor.save", kill)
        train()
    assert [record["step"] for record in logged("run", "valid")] == [4, 8]
    assert_resumes_exactly(whole, 8)


@pytest.mark.parametrize(
    ("place", "step"), [("batch", 6), pytest.param("validation", 8, marks=pytest.mark.slow)]
)
def test_an_error_in_the_plugin_keeps_the_steps(place, step, whole):
    write("trouble", f"{place} error")
    with pytest.raises(KeyError, match=f"Step {step} is saved"):
        train()
    assert_resumes_exactly(whole, step)


@pytest.mark.parametrize(
    ("method", "at"), [pytest.param("stepped", 6, marks=pytest.mark.slow), ("validated", 8)]
)
def test_a_closed_pipe_keeps_the_steps(method, at, whole, monkeypatch):
    def closed(self, step, *_):
        if step == at:
            raise BrokenPipeError

    with monkeypatch.context() as patch, pytest.raises(BrokenPipeError):
        patch.setattr(f"seqyard.reporting.overview.Overview.{method}", closed)
        train()
    assert_resumes_exactly(whole, at)


def test_under_nohup_a_hang_up_stays_ignored():
    usual = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with HeldSignals() as signals:
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, usual)
    assert not signals.received


@pytest.mark.slow
def test_a_real_terminal_that_closes_keeps_the_steps():
    screen, terminal = os.openpty()
    arguments = "train", "--task", "parity", "--run", "run", "--steps", 10**18
    every = "--set", f"training.checkpoint_every={10**9}"
    command = Forked(*arguments, *every, devices={"stderr": os.ttyname(terminal)}, TERM="xterm")
    while b"steps/s" not in os.read(screen, 4096):
        pass
    os.close(screen)
    for _ in range(2):
        os.kill(command.process.pid, signal.SIGHUP)
        time.sleep(0.02)
    command.ended(129)
    os.close(terminal)
    assert seqyard.load("run", checkpoint="latest").step > 0


def test_a_stopped_export_leaves_nothing_and_a_killed_one_is_cleared_by_the_next():
    for name in ("killed", "running"):
        write(f"out/.partial-{name}/version/weights", "")
    with FileLock("out/.partial-running/lock"), pytest.raises(Interrupted), draft_in(Path("out")) as draft:
        write(draft / "weights", "")
        signal.raise_signal(signal.SIGTERM)
    assert os.listdir("out") == [".partial-running"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": "x" * 300}, "File name too long"),
        ({"run": os.fsdecode(b"caf\xe9"), "resume": True}, "not UTF-8"),
        ({"steps": 2**64}, "training.steps: .* less than"),
        ({"overrides": {"training.eval_every": 2**64}}, "training.eval_every: .* less than"),
        ({"overrides": {"training.batch_size": 10**9}}, r"training.batch_size: .* need [\d,.]+ GB"),
    ],
)
def test_what_cannot_be_is_refused_before_anything_is_written(options, message):
    with pytest.raises(InputError, match=message):
        seqyard.train("sort", quiet=True, **options)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("arguments", [["predict", ROOT / "tests/runs/format-1/columns"], ["tasks"]])
def test_a_full_disk_under_the_output_is_one_line(arguments):
    command = Forked(*arguments, stdin="1 + 2\n", devices={"stdout": "/dev/full"}).ended(2)
    assert command.stderr == "error: cannot write the output: No space left on device.\n"


def test_ctrl_c_that_an_import_turns_into_another_error_is_still_ctrl_c():
    write(
        "plugins/slow.py",
        """
        import signal
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError("initialization failed") from None
        """,
    )
    assert "Traceback" not in cli("train", "--task", "slow", status=130).stderr
