"""The command, run as a user runs it."""

import json
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

import seqyard
from forked import Forked
from invoked import invoked
from support import COMMAND, EXPORTS, PARITY, ROOT, cli, write

ADDITION = ROOT / "tests/runs/format-1/columns"


def follow_the_advice(done, folder):
    """Runs the commands that `train` suggests. Returns the sum that is asked, its answer and the table."""
    predict, evaluate, board = map(shlex.split, done.stdout.split("Next:\n")[1].splitlines())
    assert (predict[0], predict[2:5], evaluate[0]) == ("echo", ["|", "seqyard", "predict"], "seqyard")
    assert list((folder / board[-1]).rglob("events.out.tfevents.*"))
    answer = Forked(*predict[4:], stdin=predict[1], folder=folder).ended(0).stdout
    return predict[1], answer.strip(), Forked(*evaluate[1:], folder=folder).ended(0).stdout


@pytest.mark.slow
def test_train_prints_only_its_own_progress_and_its_suggestions_work(tmp_path):
    quiet = {key: value for key, value in os.environ.items() if key != "TF_CPP_MIN_LOG_LEVEL"}
    done = cli("train", "--task", "addition", "--steps", 100, "--set", "training.eval_every=50", env=quiet)
    first, *progress = done.stderr.splitlines()
    assert re.fullmatch(
        r"Training addition with the model columns \(7,275 weights\) on the .*, into runs/addition", first
    )
    assert len(progress) >= 4
    for line in progress:
        assert re.match(r"step \d+/100  (loss \S+  \S+ steps/s  \S+ left$|validation: )", line)
    asked, answer, table = follow_the_advice(done, tmp_path)
    assert f"  {asked}\n    -> {answer}  (" in done.stdout
    assert "2,000 examples of the test split" in table


@pytest.mark.slow
def test_the_addition_recipe_learns_to_add(tmp_path):
    done = cli("train", "--task", "addition")
    assert re.search(r"sequence_error +0.00%.*Examples:.*\(correct\)", done.stdout, re.DOTALL)
    asked, answer, _ = follow_the_advice(done, tmp_path)
    assert int(answer) == sum(map(int, asked.split(" + ")))
    assert cli("predict", "runs/addition", stdin="12345678909 1").stdout == "12345678910\n"


@pytest.mark.eager
def test_predict_writes_a_line_for_each_line():
    run = ADDITION
    lines = "\ufeff12 + 345 + 6\r\n\r\n908 17\r\n5"
    Path("in.txt").write_bytes(lines.encode())
    assert invoked("predict", run, "--input", "in.txt").stdout == "363\n\n915\n5\n"
    done = cli("predict", run, "--json", "--batch-size", 9, stdin="908 17\n3 - 4\n5", status=2)
    assert json.loads(done.stdout) == {"input": "908 17", "answer": "915"}
    assert done.stderr == "error: line 2: wanted whole numbers from 0 up, such as 12 + 345 + 6; found '-'.\n"


@pytest.mark.slow
def test_predict_ends_quietly_on_a_closed_pipe():
    arguments = ["predict", ADDITION, "--input", write("in.txt", "1 2\n" * 99)]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.eager
def test_json_from_a_plugin_outside_the_working_folder():
    write("mine/parity.py", PARITY)
    write("c.yaml", "task: parity\ntraining: {eval_examples: 50}\nboard: {show: nothing}")
    trained = json.loads(
        invoked(
            "train", "--config", "c.yaml", "--plugins", "mine", "--steps", 2, "--run", "r", "--json"
        ).stdout
    )
    assert (trained["step"], trained["examples"], trained["run"]) == (2, 50, "r")
    assert "--plugins" in cli("evaluate", "r", status=2).stderr
    scored = json.loads(invoked("evaluate", "r", "--plugins", "mine", "--json").stdout)
    low, high = scored.pop("sequence_error_interval")
    assert low <= scored["sequence_error"] <= high
    assert scored.items() <= trained.items()


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["tasks"]])
def test_help_imports_nothing_that_an_install_for_serving_lacks(arguments):
    imported = cli(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "typer" in imported
    assert not {"tensorflow", "keras", "tensorboard", "matplotlib", "optuna", "h5py"} & set(imported)


def test_tasks_lists_what_works_and_reports_what_does_not():
    write("plugins/parity.py", PARITY)
    write("plugins/bad.py", "import tensorflow\n1 / 0")
    done = cli(
        "tasks", env={key: value for key, value in os.environ.items() if key != "TF_CPP_MIN_LOG_LEVEL"}
    )
    assert {"addition", "parity", "pairs", "ptb", "sort", "text"} <= set(
        re.findall(r"^\w+", done.stdout, re.MULTILINE)
    )
    assert "digit_order=lsb" in done.stdout
    assert re.fullmatch(
        r"warning: the plugin .* at \S*bad\.py:2: ZeroDivisionError: division by zero\n", done.stderr
    )
    write("plugins/again.py", PARITY)
    assert re.search(r"again\.py:4 and .*parity\.py:4", cli("tasks", status=2).stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--task", "sorts"], "error: unknown task 'sorts'"),
        (["train", "--task", "sort", "--set", "training.step=1"], "error: unknown setting 'training.step'"),
        (["predict", "nowhere"], "error: nowhere is not a run folder: it does not exist."),
    ],
)
def test_a_users_mistake_is_one_message_and_exit_2(arguments, message):
    done = cli(*arguments, status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert done.stderr.startswith(message)


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    arguments = "train", "--task", "parity", "--steps", 100, "--json", "--set", "board.show=nothing"
    command = Forked(*arguments, devices={"stderr": os.ttyname(terminal)}, TERM="xterm", COLUMNS="120")
    shown = b""
    while command.process.is_alive():
        shown += os.read(screen, 4096) if select.select([screen], [], [], 0.05)[0] else b""
    assert json.loads(command.ended(0).stdout)["step"] == 100
    for end in (screen, terminal):
        os.close(end)
    assert re.search(r"\d+/100.*━.*loss \S+  \S+ steps/s  \d:\d\d:\d\d left", shown.decode(errors="replace"))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_and_exits(number, status):
    command = Forked(
        "train",
        "--task",
        "parity",
        "--steps",
        20000,
        "--run",
        "r",
        *(f"--set={one}" for one in ("training.log_every=2", "model.units=4", "board.show=nothing")),
    )
    command.wait_for("step ")
    os.kill(command.process.pid, number)
    step = re.search(r"stopped at step (\d+) and saved", command.ended(status).stderr)
    assert seqyard.load("r", checkpoint="latest").step == int(step[1])


def test_a_signal_while_a_table_is_answered_has_its_own_status_and_leaves_nothing():
    write("in.csv", "text\n" + "my parcel is late\n" * 200_000)
    command = Forked("predict", EXPORTS / "classifier", "--input", "in.csv", "--output", "out.csv")
    while command.process.is_alive() and not list(Path().glob(".partial-*")):
        time.sleep(0.01)
    time.sleep(0.2)  # The folder is made just before the signals are held.
    os.kill(command.process.pid, signal.SIGTERM)
    assert command.ended(143).stderr.endswith("The command stopped\n")
    assert [path.name for path in Path().glob("*.csv")] == ["in.csv"] and not list(Path().glob(".partial-*"))
