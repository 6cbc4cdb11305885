"""Which class handles which kind of task."""

from seqyard.config.schema import Settings
from seqyard.tasks.data import TaskData
from seqyard.tasks.example_data import ExampleData
from seqyard.tasks.registry import Kind, Task
from seqyard.tasks.stream_data import StreamData
from seqyard.text.vocabulary import Vocabulary

_KINDS: dict[Kind, type[TaskData]] = {"examples": ExampleData, "stream": StreamData}


def open_task(
    task: Task, settings: Settings, sources: dict[str, list[str]], vocabulary: Vocabulary | None = None
) -> TaskData:
    params = task.make_params(settings.params, settings.training.batch_size)
    return _KINDS[task.kind](task, params, sources, vocabulary)
