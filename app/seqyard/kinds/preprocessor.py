"""What a run and its export know of their data."""

from collections.abc import Mapping
from typing import Any

from seqyard.plugin.params import Params
from seqyard.plugin.task import Task
from seqyard.text.tokenizer import Tokenizer


class Preprocessor:
    """What was fitted on the training data, and the way from a user's input to arrays and back.

    Training, a run and an export all use the same one. It reads no files and needs only NumPy. The attributes
    below are its whole state, and are stored with the run. A subclass derives all else from them. It
    writes `describe(row)`, which gives the input and the expected answer of a batch of one, as two texts.

    Attributes:
        params: the task's parameters, with whatever was chosen from the data filled in.
        tokenizers: by name, for a task that reads text.
        fitted: anything else that was taken from the training data, such as labels, in JSON's types. When a
            run is resumed or fine-tuned it is there already, and what the weights depend on must be kept.
    """

    def __init__(
        self, task: Task, params: Params, tokenizers: Mapping[str, Tokenizer], fitted: Mapping[str, Any]
    ) -> None:
        self.task = task
        self.params = params
        self.tokenizers = dict(tokenizers)
        self.fitted = dict(fitted)

    def set_params(self, **chosen: Any) -> None:
        self.params = self.params.model_copy(update=chosen)
