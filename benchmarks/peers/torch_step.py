"""Trains one workload in PyTorch: python -m peers.torch_step NAME DEVICE PRECISION LOG"""

import sys
from itertools import cycle
from typing import Any

import torch
from torch import nn

from workloads import WORKLOADS, Array, Workload, batches, repeat


def main(work: Workload, device: str, precision: str, log: str) -> None:
    torch.set_default_device(device)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    is_stream, is_sgd = not work.features, work.optimizer == "sgd"
    embed = (
        nn.Embedding(work.classes, work.embedding) if is_stream else nn.Linear(work.features, work.embedding)
    )
    # Sort is left padded: packed sequences lose the fused kernel, and take about twice as long.
    lstm = nn.LSTM(work.embedding, work.units, work.layers, dropout=work.dropout)
    head, dropout = nn.Linear(work.units, work.classes), nn.Dropout(work.dropout)
    weights = [*embed.parameters(), *lstm.parameters(), *head.parameters()]
    for weight in weights:
        nn.init.uniform_(weight, -0.05, 0.05)
    optimizer = (
        torch.optim.SGD(weights, 1.0, fused=True) if is_sgd else torch.optim.Adam(weights, 1e-4, fused=True)
    )
    state: Any = None

    def step(x: Array, y: Array, mask: Array) -> float:
        nonlocal state
        inputs, labels, scored = (
            torch.from_numpy(part).to(device).transpose(0, 1).contiguous() for part in (x, y, mask)
        )
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            hidden, last = lstm(dropout(embed(inputs)), state)
            logits = head(dropout(hidden).flatten(0, 1))
            losses = nn.functional.cross_entropy(logits, labels.flatten(), reduction="none")
        state = tuple(part.detach() for part in last) if is_stream else None
        total = (losses * scored.flatten()).sum()
        optimizer.zero_grad()
        (total / (work.batch if is_sgd else scored.sum())).backward()
        nn.utils.clip_grad_norm_(weights, work.clip_norm)
        optimizer.step()
        return float(total.detach() / scored.sum())

    source = cycle(list(batches(work)))
    repeat(lambda: step(*next(source)), log)


if __name__ == "__main__":
    main(WORKLOADS[sys.argv[1]], *sys.argv[2:])
