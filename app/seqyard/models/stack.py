"""Residual blocks round any mixer, between the inputs and the outputs of each kind of task.

`layers/blocks.py` has the blocks. Where nothing is generated they read both ways.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State, previous_labels
from seqyard.models.classifier import Classifier
from seqyard.models.encoder_decoder import EncoderDecoder
from seqyard.models.layers.blocks import Blocks, require_fixed_state
from seqyard.models.layers.core import Dropout, Linear, input_embedding, pooled, real_steps
from seqyard.models.layers.logits import output_sizes, shaped_outputs, tied_logits, unigram_bias
from seqyard.models.registry import register_model
from seqyard.models.stack_settings import StackSettings, read_settings
from seqyard.models.tagger import Tagger


@register_model("stack")
class Stack(SequenceModel):
    """What its classes for each kind share.

    Attributes:
        dropouts: the rates for those that the settings leave open.
        context: for a mixer that leaves a setting of that name open. A text may have any length.
    """

    Settings: ClassVar[Any] = StackSettings
    kinds: ClassVar[Any] = ("examples", "stream", "series", "classify", "tag", "pairs")
    dropouts: ClassVar[Mapping[str, float]] = {}
    context: ClassVar[int | None] = 128

    def __init__(self, shapes: Shapes, settings: StackSettings, *more: Any) -> None:
        super().__init__(shapes, self.for_machine(settings, shapes), *more)
        self.is_user_model = any(entry.source == "plugin" for entry in self.mixer_entries())

    read_settings = staticmethod(read_settings)

    @classmethod
    def class_for(cls, shapes: Shapes) -> type["Stack"]:
        return _BY_KIND.get(shapes.kind, Stack)

    @classmethod
    def for_machine(cls, settings: StackSettings, shapes: Shapes) -> StackSettings:
        own = cls.class_for(shapes)
        rates = [key for key, rate in settings if key.endswith("dropout") and rate is None]
        sections = [name for name in settings.names if getattr(getattr(settings, name), "context", 0) is None]
        return settings.model_copy(
            update={key: own.dropouts.get(key, 0.0) for key in rates}
            | {name: getattr(settings, name).model_copy(update={"context": own.context}) for name in sections}
        )

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: StackSettings, sample: Sequence[Batch]) -> str | None:
        if settings.bidirectional and shapes.carries_state:
            return "reading backwards, it would see the tokens that it has to predict"
        if settings.word_dropout and "word_dropout" not in cls.dropouts:
            return "model.word_dropout is only for classify and tag"
        return None

    def mixer_entries(self) -> list[Any]:
        return [self.settings.entry(name) for name in dict.fromkeys(self.settings.names)]

    def _require_fixed_state(self, blocks: Blocks) -> None:
        for block in blocks.blocks if self.is_user_model else []:
            require_fixed_state(block.mixer, self.settings.units)

    def _blocks(self, looks_ahead: bool) -> Blocks:
        asked = self.settings.bidirectional
        return Blocks(self.settings, both_ways=looks_ahead if asked is None else asked)


class ExampleStack(Stack):
    """For a whole sequence, the outputs come from the maximum and the mean over its steps."""

    context = None

    def __init__(self, shapes: Shapes, settings: StackSettings) -> None:
        super().__init__(shapes, settings)
        self.embed = input_embedding(shapes, settings.units)
        self.input_dropout = Dropout(self.settings.input_dropout)
        self.stack = self._blocks(shapes.looks_ahead)
        self.head = Linear(math.prod(output_sizes(shapes)))

    def embedding_tables(self) -> dict[str, Any]:
        return {"text": self.embed.embeddings} if self.shapes.tokens else {}

    def initial_state(self, batch_size: Tensor) -> State:
        return self.stack.initial_state(batch_size, fixed_size=False)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        x = self.input_dropout(self.embed(features["inputs"]), training=training)
        hidden, state = self.stack(x, state=state, lengths=features.get("seq_length"), training=training)
        if self.shapes.pooled:
            hidden = pooled(hidden, real_steps(hidden, features["seq_length"]))
        return shaped_outputs(self.shapes, self.head(hidden)), state


class StreamStack(Stack):
    """One table both embeds the inputs and scores the outputs."""

    dropouts: ClassVar = {"dropout": 0.1}

    def __init__(self, shapes: Shapes, settings: StackSettings) -> None:
        super().__init__(shapes, settings)
        normal = keras.initializers.RandomNormal(0, 0.5 * settings.units**-0.5)
        self.table = self.add_weight((shapes.classes, settings.units), normal, name="table")
        self.bias = self.add_weight((shapes.classes,), "zeros", name="bias")
        self.input_dropout = Dropout(self.settings.input_dropout)
        self.stack = self._blocks(looks_ahead=False)
        self._require_fixed_state(self.stack)

    def embedding_tables(self) -> dict[str, Any]:
        return {"text": self.table}

    def init_output_bias(self, class_counts: Array) -> None:
        self.bias.assign(unigram_bias(class_counts))

    def initial_state(self, batch_size: Tensor) -> State:
        return self.stack.initial_state(batch_size, fixed_size=True)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        logits, _, state = self.with_hidden(features, state, training)
        return logits, state

    def with_hidden(
        self, features: Features, state: State, training: bool = False
    ) -> tuple[Tensor, Tensor, State]:
        x = ops.take(self.table, features["inputs"], axis=0) * self.settings.units**0.5
        hidden, state = self.stack(self.input_dropout(x, training=training), state=state, training=training)
        return tied_logits(hidden, self.table, self.bias, self.product_dtype), hidden, state


class ClassifierStack(Stack, Classifier):
    dropouts: ClassVar = {"dropout": 0.2, "input_dropout": 0.3, "word_dropout": 0.15}

    def _make_encoder(self) -> None:
        self.stack = self._blocks(looks_ahead=True)

    def _pooled_texts(self, features: Features, training: bool) -> list[Tensor]:
        x, lengths = self._embedded(features, training), features["seq_length"]
        hidden, _ = self.stack(x, lengths=lengths, training=training)
        return [pooled(hidden, own) for own in self._texts(features, real_steps(x, lengths))]


class TaggerStack(Stack, Tagger):
    dropouts: ClassVar = {"dropout": 0.2, "input_dropout": 0.3, "word_dropout": 0.25}

    def _make_encoder(self) -> None:
        self.input_dropout = Dropout(self.settings.input_dropout)
        self.stack = self._blocks(looks_ahead=True)

    def _encoded(self, hidden: Tensor, lengths: Tensor, training: bool) -> Tensor:
        return self.stack(self.input_dropout(hidden, training=training), lengths=lengths, training=training)[
            0
        ]


class PairStack(Stack, EncoderDecoder):
    """An encoder and a decoder of `layers` blocks each."""

    shares_memory = True
    dropouts: ClassVar = {"dropout": 0.15, "input_dropout": 0.15}

    def __init__(self, shapes: Shapes, settings: StackSettings) -> None:
        super().__init__(shapes, settings, settings.units)
        self.input_dropout = Dropout(self.settings.input_dropout)
        self.encoder = self._blocks(looks_ahead=True)
        self.decoder = Blocks(self.settings, both_ways=False, reads_source=True)
        self._require_fixed_state(self.decoder)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        memory = self._encode(features, training)
        return self._decode(memory, previous_labels(labels)[..., 0], (), training)[0], ()

    def start(self, features: Features) -> tuple[Any, State]:
        batch = ops.shape(features["inputs"])[0]
        return self._encode(features, False), self.decoder.initial_state(batch, fixed_size=True)

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        logits, state = self._decode(memory, previous, state, False)
        return ops.reshape(logits, (-1, 1, self.shapes.classes)), state

    def _encode(self, features: Features, training: bool) -> Any:
        """For each block of the decoder, the source's keys and values, and which of them are real."""
        x, real = self.embed_source(features)
        x = self.input_dropout(x, training=training)
        x, _ = self.encoder(x, lengths=features["seq_length"], training=training)
        return tuple((*block.cross.keys_and_values(x), real) for block in self.decoder.blocks)

    def _decode(self, memory: Any, previous: Tensor, state: State, training: bool) -> tuple[Tensor, State]:
        x = self.input_dropout(self.embed_target(previous), training=training)
        hidden, state = self.decoder(x, state=state, sources=memory, training=training)
        return self.target_logits(hidden), state


_BY_KIND: dict[str, type[Stack]] = {
    "examples": ExampleStack,
    "stream": StreamStack,
    "series": ExampleStack,
    "classify": ClassifierStack,
    "tag": TaggerStack,
    "pairs": PairStack,
}
