"""One work of `fine_tuning.py` in transformers.

    python -m peers.transformers_step WORK NAME BATCHES PRECISION LOG

As in Seqyard, the embeddings are frozen, and dropout acts on the residual stream alone. PEFT gives every
linear layer of a block its adapter.
"""

import sys
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

from workloads import repeat


def main(work: str, name: str, batch_file: str, precision: str, log: str) -> None:
    torch.set_flush_denormal(True)
    stored, family = np.load(batch_file), work.partition("-")[0]
    batches = [
        [torch.from_numpy(stored[f"{key}_{at}"]).long() for key in ("inputs", "seq_length", "labels")]
        for at in range(stored["count"])
    ]
    cls = {"minilm": "AutoModel", "t5": "AutoModelForSeq2SeqLM"}.get(family, "AutoModelForCausalLM")
    model, is_decoder = (
        getattr(transformers, cls).from_pretrained(name, dtype=torch.float32).train(),
        "Causal" in cls,
    )
    if "lora" in work:
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(r=16, lora_alpha=128, target_modules="all-linear"))
    for path, module in model.named_modules():
        if isinstance(module, nn.Embedding) or path in ("embeddings.LayerNorm", "pooler"):
            module.requires_grad_(False)
        if path.endswith(("self.dropout", "attn_dropout", "DenseReluDense.dropout")):
            module.p = 0.0
        if path.endswith(("SelfAttention", "EncDecAttention")):
            module.dropout = 0.0
    head = nn.Linear(model.config.hidden_size, int(stored["classes"]) if family == "minilm" else 1)
    weights = [weight for weight in (*model.parameters(), *head.parameters()) if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, 1e-5, fused=True)

    @torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16")
    def logits(inputs: Any, lengths: Any, labels: Any) -> Any:
        real = torch.arange(inputs.shape[1]) < lengths[:, None]
        if family == "minilm":
            hidden = model(inputs, attention_mask=real).last_hidden_state
            return head((hidden * real[..., None]).sum(1) / lengths[:, None])
        if is_decoder:
            return model(inputs, use_cache=False).logits
        previous = nn.functional.pad(labels[:, :-1, 0].clamp(0, int(stored["classes"]) - 1), (1, 0))
        return model(inputs, real, decoder_input_ids=previous, use_cache=False).logits

    def step(inputs: Any, lengths: Any, labels: Any) -> float:
        found, smoothing = logits(inputs, lengths, labels).flatten(0, -2), 0.1 * (not is_decoder)
        known = labels.flatten().clamp(max=found.shape[1] - 1)
        loss = nn.functional.cross_entropy(found.float(), known, ignore_index=-1, label_smoothing=smoothing)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        return float(loss.detach())

    if work.endswith("predict"):
        model.eval()
        with torch.inference_mode():
            repeat(lambda: sum(float(logits(*batch).mean()) for batch in batches), log)
    else:
        repeat(lambda: sum(step(*batch) for batch in batches), log)


if __name__ == "__main__":
    main(*sys.argv[1:])
