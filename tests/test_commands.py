"""The command, run as a user runs it."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import seqyard
from support import COMMAND, PARITY, cli, write


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    quiet = {key: value for key, value in os.environ.items() if key != "TF_CPP_MIN_LOG_LEVEL"}
    return folder, cli("train", "--task", "addition", cwd=folder, env=quiet)


def test_train_prints_only_its_own_progress(trained):
    lines = trained[1].stderr.splitlines()
    assert re.fullmatch(
        r"Training addition with the model columns \(7,275 weights\) on the .*, into runs/addition", lines[0]
    )
    assert all(
        re.match(r"step \d+/2000  (loss \S+  \S+ steps/s  \S+ left$|validation: )", line)
        for line in lines[1:]
    )
    assert len(lines) > 3


def test_the_commands_that_train_suggests_work(trained):
    folder, done = trained
    assert re.search(r"sequence_error +0.00%.*Examples:.*\(correct\)", done.stdout, re.DOTALL)
    predict, evaluate, board = done.stdout.split("Next:\n")[1].splitlines()
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    answer, table = (
        subprocess.check_output(c, shell=True, cwd=folder, env=env, text=True) for c in (predict, evaluate)
    )
    assert int(answer) == sum(map(int, re.findall(r"\d+", predict)))
    assert "2,000 examples of the test split" in table
    assert list((folder / board.split()[-1]).rglob("events.out.tfevents.*"))


def test_predict_writes_a_line_for_each_line(trained):
    run = trained[0] / "runs/addition"
    lines = "\ufeff12 + 345 + 6\r\n\r\n12345678909 1\r\n0"
    assert cli("predict", run, stdin=lines).stdout == "363\n\n12345678910\n0\n"
    done = cli(
        "predict", run, "--input", write("in.txt", "1 2\n3 - 4\n5"), "--json", "--batch-size", 9, status=2
    )
    assert json.loads(done.stdout) == {"input": "1 2", "answer": "3"}
    assert done.stderr == "error: line 2: wanted whole numbers from 0 up, such as 12 + 345 + 6; found '-'.\n"


def test_predict_ends_quietly_on_a_closed_pipe(trained):
    arguments = ["predict", trained[0] / "runs/addition", "--input", write("in.txt", "1 2\n" * 99)]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_json_from_a_plugin_outside_the_working_folder():
    write("mine/parity.py", PARITY)
    write("c.yaml", "task: parity\ntraining: {eval_examples: 50}")
    trained = json.loads(
        cli("train", "--config", "c.yaml", "--plugins", "mine", "--steps", 200, "--run", "r", "--json").stdout
    )
    assert (trained["step"], trained["sequence_error"], trained["examples"], trained["run"]) == (
        200,
        0,
        50,
        "r",
    )
    assert "--plugins" in cli("evaluate", "r", status=2).stderr
    assert json.loads(cli("evaluate", "r", "--plugins", "mine", "--json").stdout).items() <= trained.items()


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["tasks"]])
def test_help_does_not_import_tensorflow(arguments):
    imported = cli(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "typer" in imported
    assert not {"tensorflow", "keras"} & set(imported)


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
    assert re.search(r"parity\.py:4 and .*again\.py:4", cli("tasks", status=2).stderr)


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


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    arguments = ["train", "--task", "addition", "--steps", "300", "--json"]
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=terminal, env=env
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        assert json.load(process.stdout)["step"] == 300
    os.close(screen)
    assert re.search(r"\d+/300.*━.*loss \S+  \S+ steps/s  \d:\d\d:\d\d left", shown.decode())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_and_exits(number, status):
    arguments = ["train", "--task", "addition", "--steps", "20000", "--run", "r"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("step"))
        process.send_signal(number)
        step = re.search(r"stopped at step (\d+) and saved", process.stderr.read())
    assert process.returncode == status
    assert seqyard.load("r", checkpoint="latest").step == int(step[1])
