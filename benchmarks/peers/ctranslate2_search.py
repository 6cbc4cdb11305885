"""Beam search in CTranslate2 with the weights of a Seqyard Transformer: `FOLDER TYPE THREADS`.

It is given ids, so unlike Seqyard it spends no time on text.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np


def write_model(job: dict[str, Any], weights: Any, folder: Path) -> None:
    depths, units = (job["encoder_layers"], job["decoder_layers"]), job["units"]
    spec = ctranslate2.specs.TransformerSpec.from_config(depths, job["heads"], pre_norm=True, rms_norm=True)
    turns = np.arange(1024)[:, None] * 10_000.0 ** -np.linspace(0, 1, units // 2, False)

    def attention(into: Any, name: str, groups: list[list[str]]) -> None:
        into.layer_norm.gamma = weights[f"{name}.norm"]
        for linear, parts in zip(into.linear, groups, strict=True):
            linear.weight = np.concatenate([weights[f"{name}.{part}.kernel"].T for part in parts]).copy()

    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = np.hstack([np.sin(turns), np.cos(turns)]).astype(np.float32)
        stack.layer_norm.gamma = weights[f"{side}.norm"]
        for depth, layer in enumerate(stack.layer):
            attention(layer.self_attention, f"{side}.{depth}.0", [["query", "key", "value"], ["out"]])
            if side == "decoder":
                attention(layer.attention, f"{side}.{depth}.1", [["query"], ["key", "value"], ["out"]])
            name = f"{side}.{depth}.{1 + (side == 'decoder')}"
            layer.ffn.layer_norm.gamma = weights[f"{name}.norm"]
            layer.ffn.linear_0.weight = weights[f"{name}.up.kernel"].T.copy()
            layer.ffn.linear_0.bias = weights[f"{name}.up.bias"]
            layer.ffn.linear_1.weight = weights[f"{name}.down.kernel"].T.copy()
    spec.encoder.embeddings[0].weight = weights["source"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["target"]
    spec.decoder.projection.bias = weights["bias"]
    spec.register_source_vocabulary(list(map(str, range(len(weights["source"])))))
    spec.register_target_vocabulary(list(map(str, range(len(weights["target"])))))
    config = spec.config
    config.bos_token = config.eos_token = config.decoder_start_token = "0"
    config.unk_token, config.layer_norm_epsilon = "1", 1e-6
    spec.validate()
    spec.optimize()
    folder.mkdir()
    spec.save(str(folder))


def main() -> None:
    folder, kind, threads = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    job = json.loads((folder / "job.json").read_text())
    if not (model := folder / "ctranslate2").exists():
        write_model(job, np.load(folder / "weights.npz"), model)
    translator = ctranslate2.Translator(str(model), compute_type=kind, intra_threads=threads)
    sources = [list(map(str, ids)) for ids in job["ids"]]

    def search(some: list[list[str]]) -> tuple[float, Any]:
        started = time.perf_counter()
        found = translator.translate_batch(some, max_batch_size=64, beam_size=4, disable_unk=True)
        return time.perf_counter() - started, found

    search(sources[:128])
    line_ms = 1000 * statistics.median(search([source])[0] for source in sources[:200])
    seconds, found = search(sources)
    ids = [list(map(int, result.hypotheses[0])) for result in found]
    print(json.dumps({"line_ms": line_ms, "seconds": seconds, "ids": ids}))


if __name__ == "__main__":
    main()
