"""Which class handles which kind of task."""

from collections.abc import Mapping

from seqyard.config.schema import Settings
from seqyard.tasks.data import TaskData
from seqyard.tasks.example_data import ExampleData
from seqyard.tasks.pair_data import PairData
from seqyard.tasks.registry import Task
from seqyard.tasks.stream_data import StreamData
from seqyard.text.splitter import Tokenizer

KINDS: dict[str, type[TaskData]] = {"examples": ExampleData, "pairs": PairData, "stream": StreamData}


def open_task(
    task: Task, settings: Settings, sources: dict[str, list[str]], tokenizers: Mapping[str, Tokenizer]
) -> TaskData:
    params = task.make_params(settings.params, settings.training.batch_size)
    return KINDS[task.kind](task, params, settings.training, sources, tokenizers)
