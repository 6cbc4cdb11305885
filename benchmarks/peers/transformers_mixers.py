"""One contender of `mixers.py`: python -m peers.transformers_mixers LENGTH MIXER BATCH WIDTH LOG

The layers have the sizes of Seqyard's defaults.
"""

import sys
from collections.abc import Callable

import torch
from transformers import Mamba2Config, Qwen3NextConfig
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet

from workloads import repeat


def training_step(length: int, name: str, batch: int, width: int) -> Callable[[], object]:
    torch.set_flush_denormal(True)
    heads = width // 64
    if name == "mamba2":
        # On a CPU, chunks of 64 are faster than its default of 256.
        sizes = {"num_heads": 2 * heads, "head_dim": 64, "state_size": 64, "n_groups": 1, "chunk_size": 64}
        layer = Mamba2Mixer(Mamba2Config(hidden_size=width, use_conv_bias=False, **sizes), 0)
    else:
        sizes = {"linear_num_key_heads": heads, "linear_num_value_heads": heads}
        sizes |= {"linear_key_head_dim": 64, "linear_value_head_dim": 64}
        layer = Qwen3NextGatedDeltaNet(Qwen3NextConfig(hidden_size=width, **sizes), 0)
    x = torch.randn(batch, length, width, requires_grad=True)
    return lambda: torch.autograd.grad(layer(x).square().mean(), [x, *layer.parameters()])


if __name__ == "__main__":
    length, name, batch, width, log = sys.argv[1:]
    repeat(training_step(int(length), name, int(batch), int(width)), log)
