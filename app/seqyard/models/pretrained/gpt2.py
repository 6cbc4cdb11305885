"""GPT-2 (Radford et al. 2019): a decoder that adds a learnt vector for each position."""

from seqyard.models.pretrained.decoder import Decoder, DecoderSettings
from seqyard.models.registry import register_model


@register_model("gpt2")
class Gpt2(Decoder):
    Settings = DecoderSettings
