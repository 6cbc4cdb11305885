"""The arguments that several commands take."""

from typing import Annotated, Literal

from typer import Argument, Option

RunPath = Annotated[str, Argument(metavar="RUN", help="A run folder.")]
RunOrExport = Annotated[
    str,
    Argument(metavar="RUN", help="A run folder, or an ONNX export: DIR for its newest version, or DIR/N."),
]
RunsPath = Annotated[str, Argument(metavar="[DIR]", help="A run, or a folder of runs.")]
Task = Annotated[str | None, Option(metavar="NAME", help="The task; see `seqyard tasks`.")]
Config = Annotated[str | None, Option(metavar="FILE_OR_RECIPE", help="Settings in YAML.")]
Data = Annotated[
    list[str] | None, Option(metavar="PATH", help="A data folder, a file, or SPLIT=FILE. Repeatable.")
]
Pretrained = Annotated[
    str | None,
    Option(metavar="NAME_OR_FOLDER", help="Start from this model of huggingface.co, or this folder."),
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting, such as params.max_length=20. Repeatable."),
]
Plugins = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A plugin file or folder, beside ./plugins and SEQYARD_PLUGINS. Repeatable."),
]
Steps = Annotated[int | None, Option(metavar="N", help="How many updates.")]
Minutes = Annotated[
    float | None, Option(metavar="N", help="Choose the steps so that a run takes about this long.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Seeds the weights and the batches.")]
RequireGpu = Annotated[bool, Option("--require-gpu", help="Fail rather than train on the CPU.")]
Checkpoint = Annotated[Literal["best", "latest"], Option(help="The checkpoint to use.")]
Input = Annotated[str, Option("--input", metavar="FILE", help="Lines of text; - is standard input.")]
Encoding = Annotated[str, Option(metavar="NAME", help="The input's encoding. The output is UTF-8.")]
MinProbability = Annotated[
    float | None, Option(metavar="P", help="Give no label or span that is less likely than this.")
]
Json = Annotated[bool, Option("--json", help="Write JSON.")]
