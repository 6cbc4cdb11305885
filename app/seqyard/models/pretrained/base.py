"""What the pretrained architectures share: their settings, and choosing how much of them to train."""

from typing import Any, ClassVar, Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from seqyard.backend import has_gpu
from seqyard.config.schema import Depth, Options, Rate
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.base import SequenceModel
from seqyard.resources import spare_memory

# A model whose blocks have more weights than this gets adapters.
_ADAPTED_ON_A_CPU, _ADAPTED_ON_A_GPU, _RANK = 20_000_000, 300_000_000, 16
_QUICK_ON_A_CPU = 45_000_000  # Trained weights
# Bytes a weight: itself and two copies while it is saved; if it is trained, also its gradient and Adam's two
# moments with their copies.
_FROZEN, _TRAINED = 12, 32
_ACTIVATIONS = 1e9


class PretrainedSettings(Options):
    """The sizes come from the checkpoint. `frozen_layers` counts from the input. What is None is chosen."""

    has_biases: ClassVar[bool] = True  # In its linear layers
    scales_attention: ClassVar[bool] = True  # Whether scores are divided by the root of a head's size
    norm: ClassVar[Literal["layer", "rms"]] = "layer"
    has_new_head: ClassVar[bool] = False  # Whether it adds an untrained last layer to the checkpoint's

    layers: Depth = 2
    units: PositiveInt = 128
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 512
    activation: Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu"] = "gelu"
    epsilon: PositiveFloat = 1e-6
    dropout: Rate = 0.1
    frozen_layers: NonNegativeInt | Literal["all"] | None = None
    train_embeddings: bool = False
    lora_rank: NonNegativeInt | None = None  # 0 trains the weights themselves.
    lora_alpha: PositiveFloat | None = None

    @property
    def head_size(self) -> int:
        return self.units // self.heads

    @property
    def key_head_count(self) -> int:
        return self.heads

    @property
    def biases_projection(self) -> bool:
        """Whether the queries, keys and values have biases."""
        return self.has_biases

    @property
    def depth(self) -> int:
        return self.layers

    @property
    def frozen(self) -> int:
        return self.depth if self.frozen_layers == "all" else self.frozen_layers or 0

    @property
    def alpha(self) -> float:
        """It is large, so that adapters need a rate not far above that of the weights themselves."""
        return self.lora_alpha or 8.0 * (self.lora_rank or 0)

    def block_weights(self) -> list[int]:
        """About how many weights each block has."""
        return [self.units * (4 * self.units + 2 * self.feed_forward)] * self.layers

    def table_weights(self, tokens: int) -> int:
        return tokens * self.units

    @model_validator(mode="after")
    def _leaves_something_to_train(self) -> Self:
        if self.frozen > (most := self.depth - (not self.has_new_head)):
            raise ValueError(f"frozen_layers should be at most {most}; found {self.frozen_layers}")
        if self.frozen and self.train_embeddings:
            raise ValueError(
                "train_embeddings needs frozen_layers=0, as the embeddings lie under every layer"
            )
        return self


class PretrainedModel(SequenceModel):
    @classmethod
    def for_machine(cls, settings: Any, shapes: Shapes) -> Any:
        """Adapters are trained where that is faster, or memory is short. Without them, layers are frozen."""
        blocks, tables = settings.block_weights(), settings.table_weights(shapes.tokens or 0)
        spare, on_gpu = spare_memory(), has_gpu()

        def needed(frozen: int, rank: int | None) -> float:
            trained = (0 if rank else sum(blocks[frozen:])) + tables * settings.train_embeddings
            more = 0 if on_gpu else (_TRAINED - _FROZEN) * trained + _ACTIVATIONS
            return float(_FROZEN * (sum(blocks) + tables) + more)

        is_open = settings.frozen_layers is None and not settings.train_embeddings
        rank, choices = settings.lora_rank, [settings.frozen]
        if is_open and rank is None:
            is_large = sum(blocks) > (_ADAPTED_ON_A_GPU if on_gpu else _ADAPTED_ON_A_CPU)
            rank = _RANK if is_large or needed(0, 0) > spare else 0
        if is_open and not rank:
            choices = [
                n
                for n in range(len(blocks) + settings.has_new_head)
                if on_gpu or sum(blocks[n:]) <= _QUICK_ON_A_CPU or 2 * n >= len(blocks)
            ]
        if not (fitting := [frozen for frozen in choices if needed(frozen, rank) <= spare]):
            how = "with LoRA" if rank else f"with {choices[-1]} of its {len(blocks)} layers frozen"
            advice = "Choose" if is_open or rank else f"Set model.lora_rank={_RANK}, or choose"
            raise InputError(
                f"the model is too large for memory: {how}, training needs "
                f"{needed(choices[-1], rank) / 1e9:.1f} GB, and there are {spare / 1e9:.1f} GB. "
                f"{advice} a smaller model."
            )
        chosen = settings.model_copy(
            update={"frozen_layers": fitting[0], "lora_rank": rank} if is_open else {}
        )
        return chosen.model_copy(update={"lora_alpha": chosen.alpha} if rank else {})

    def frozen_weights(self) -> list[Any]:
        return [weight for layer in self.layers for weight in layer.non_trainable_weights]
