"""The commands for those who write plugins."""

import json
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from seqyard.api.preview import preview as preview_text
from seqyard.api.scaffold import write_plugin
from seqyard.cli.listings import print_tasks
from seqyard.cli.options import Config, Data, Plugins, Pretrained, Set, Task
from seqyard.console import print_report
from seqyard.runs.settings import open_data
from seqyard.testing import TaskFailed, check_task

app = typer.Typer()


@app.command()
def tasks(plugins: Plugins = None) -> None:
    """List the tasks, with their parameters."""
    print_tasks(plugins or [])


@app.command()
def new(
    name: Annotated[str, Argument(metavar="NAME", help="The name of the new task or mixer.")],
    kind: Annotated[
        str,
        Option(
            metavar="NAME",
            help="examples (batches of tensors), pairs, stream, classify, series, tag, forecast or mixer.",
        ),
    ] = "examples",
    plugins: Plugins = None,
) -> None:
    """Write a small task or mixer to start from, as plugins/NAME.py."""
    commands = [f"seqyard {command} --task {name}" for command in ("preview", "check", "train")]
    if kind == "mixer":
        stack = " --set ".join(_stack_of(name))
        commands = [f"seqyard check --mixer {name}", f"seqyard train --task recall --set {stack}"]
    print_report("\n  ".join([f"Wrote {write_plugin(name, kind, plugins or ())}. Next:", *commands]))


@app.command()
def preview(
    task: Task = None,
    config: Config = None,
    data: Data = None,
    pretrained: Pretrained = None,
    split: Annotated[Literal["train", "valid", "test"], Option(help="The split to show.")] = "train",
    count: Annotated[int, Option(metavar="N", min=0, help="How many examples, from the first batch.")] = 5,
    set_: Set = None,
    plugins: Plugins = None,
) -> None:
    """Show a task's tensors and a few decoded examples."""
    _, opened = open_data(task, config, data or (), _with(pretrained, set_), plugins or ())
    print_report(preview_text(opened(), split, count))


@app.command()
def check(
    task: Task = None,
    mixer: Annotated[
        str | None, Option(metavar="NAME", help="A mixer to test, in a stack. The task is parity by default.")
    ] = None,
    config: Config = None,
    data: Data = None,
    pretrained: Pretrained = None,
    set_: Set = None,
    plugins: Plugins = None,
) -> None:
    """Test a task, its model or a mixer against the plugin contract."""
    if mixer is not None:
        task, set_ = task or (None if config else "parity"), [*_stack_of(mixer), *(set_ or [])]
    try:
        found = check_task(
            task, config=config, data=data or (), overrides=_with(pretrained, set_), plugins=plugins or ()
        )
    except TaskFailed as failure:
        print_report("\n".join(str(verdict) for verdict in failure.verdicts if verdict.status != "failed"))
        raise
    print_report("\n".join(map(str, found)))


def _stack_of(mixer: str) -> list[str]:
    return ["model.name=stack", f"model.mixer={mixer}"]


def _with(pretrained: str | None, settings: list[str] | None) -> list[str]:
    named = [] if pretrained is None else [f"pretrained={json.dumps(pretrained, ensure_ascii=False)}"]
    return [*(settings or []), *named]
