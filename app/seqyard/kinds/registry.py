"""Which class handles which kind of task."""

from collections.abc import Mapping

from seqyard.config.schema import Settings
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.plugin.task import Task
from seqyard.text.tokenizer import Tokenizer

KINDS: dict[str, type[Dataset]] = {"examples": ExampleDataset, "pairs": PairDataset, "stream": StreamDataset}


def open_task(
    task: Task, settings: Settings, sources: dict[str, list[str]], tokenizers: Mapping[str, Tokenizer]
) -> Dataset:
    params = task.make_params(settings.params, settings.training.batch_size)
    return KINDS[task.kind](task, params, settings.training, sources, tokenizers)
