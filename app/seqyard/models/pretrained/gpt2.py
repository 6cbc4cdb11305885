"""GPT-2 (Radford et al. 2019): a decoder that adds a learnt vector for each position."""

from seqyard.data.shapes import Shapes
from seqyard.models.pretrained.chat import ChatDecoder
from seqyard.models.pretrained.decoder import Decoder, DecoderSettings
from seqyard.models.registry import register_model


@register_model("gpt2")
class Gpt2(Decoder):
    Settings = DecoderSettings

    @classmethod
    def class_for(cls, shapes: Shapes) -> type[Decoder]:
        return ChatGpt2 if shapes.kind == "pairs" else Gpt2


class ChatGpt2(ChatDecoder, Gpt2):
    pass
