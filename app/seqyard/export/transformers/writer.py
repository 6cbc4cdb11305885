"""Writing the folder, and reading it back to check it."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from seqyard.backend import for_few_calls
from seqyard.data.batch import Array
from seqyard.errors import CheckFailed, InputError
from seqyard.export.agreement import Agreement, is_near
from seqyard.export.contents import kept_settings
from seqyard.export.formats import Export, Request
from seqyard.export.transformers.configs import CONFIGS
from seqyard.export.transformers.tasks import Json, Parts, parts_for
from seqyard.export.versions import draft_in
from seqyard.models.building import build_model
from seqyard.models.pretrained.bert import Bert
from seqyard.models.pretrained.decoder import Decoder
from seqyard.models.pretrained.weights import checkpoint_tensors, load_pretrained
from seqyard.plugin.adapters import preserved_random_state
from seqyard.pretrained.families import FAMILIES, model_settings
from seqyard.pretrained.hub import ModelFiles
from seqyard.spelling import option
from seqyard.text.pretrained import TOKENIZER_CONFIG, TOKENIZER_FILE

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_CLASSES = {"gpt2": "GPT2LMHeadModel", "t5": "T5ForConditionalGeneration"}  # The others' names are regular.
_ROWS, _STEPS = 4, 8  # Of the made-up inputs


def write(request: Request) -> Export:
    folder, task = request.folder, request.data.task
    if (name := request.settings.model["name"]) not in CONFIGS or not request.settings.pretrained:
        raise InputError(
            f"{option('format', 'transformers')} is for one run that began with {option('pretrained')}, and "
            f"this has the model {name}. Use {option('format', 'onnx')}."
        )
    with draft_in(folder) as draft:
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder} is not empty. Remove it, or choose another folder.")
        draft.mkdir()
        parts = _write_files(request, draft)
        if task.parse or task.format:
            parts.notes.append(
                f"The task's own `parse` and `format` are not in it. They are in {task.origin.file.name}."
            )
        (draft / "README.md").write_text(_card(request, parts), encoding="utf-8")
        check = _checked(request, draft, parts)
        # The config goes last, as nothing loads without it.
        for path in sorted(draft.iterdir(), key=lambda path: path.name == _CONFIG):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
            path.replace(folder / path.name)
    return Export(folder, {"model": f"AutoModelFor{parts.auto_class}"}, parts.notes, check)


def _write_files(request: Request, draft: Path) -> Parts:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    model, data = request.model, request.data.preprocessor
    own = next(iter(data.tokenizers.values()))
    own.save(draft)
    tokenizer = json.loads((draft / TOKENIZER_FILE).read_bytes()) | {"truncation": None, "padding": None}
    parts = parts_for(data, model, request.settings, tokenizer)

    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    pad = next((token for token in ("[PAD]", "<pad>") if token in special), own.tokens[own.unknown])
    ids: Json = {"bos_token_id": None, "pad_token_id": special.get(pad, own.unknown)}
    config = CONFIGS[request.settings.model["name"]](model.settings) | ids | parts.config
    family, rows = config["model_type"], model.table.input_dim
    config |= {"vocab_size": rows, "torch_dtype": "float32"}
    config["architectures"] = [_CLASSES.get(family, f"{family.title()}For{parts.auto_class}")]
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # It takes tokenizer.json as it is.
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": config.get("n_positions") or config.get("max_position_embeddings"),
        "pad_token": pad,
        "padding_side": "left" if isinstance(model, Decoder) else "right",
        "split_special_tokens": True,
        "clean_up_tokenization_spaces": False,
    }
    files: dict[str, Json] = {
        _CONFIG: config,
        TOKENIZER_FILE: tokenizer,
        TOKENIZER_CONFIG: tokenizer_config | parts.tokenizer_config,
        **({"generation_config.json": ids | parts.generation} if parts.generation else {}),
    }
    texts = {name: json.dumps(values, indent=1, ensure_ascii=False) + "\n" for name, values in files.items()}
    for name, text in (texts | parts.files).items():
        (draft / name).write_text(text, encoding="utf-8")
    tensors = checkpoint_tensors(model, FAMILIES[family]) | parts.tensors
    try:
        contiguous = {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
        save_file(contiguous, draft / _WEIGHTS, {"format": "pt"})
    except SafetensorError as error:
        raise InputError(f"cannot export to {request.folder}: {error}.") from None
    (draft / _WEIGHTS).chmod((draft / _CONFIG).stat().st_mode)  # The library lets only its owner read it.
    return parts


def _card(request: Request, parts: Parts) -> str:
    base, loader = kept_settings(request.settings, request.data).pretrained, f"AutoModelFor{parts.auto_class}"
    return "\n".join(
        [
            f"This is `{base}`, tuned with Seqyard for {request.step:,} steps. Its licence applies.",
            "",
            "```python",
            f"from transformers import {loader}, AutoTokenizer",
            "",
            f"tokenizer, model = AutoTokenizer.from_pretrained(FOLDER), {loader}.from_pretrained(FOLDER)",
            "```",
            "",
            *(f"- {note}" for note in parts.notes),
            "",
        ]
    )


def _checked(request: Request, draft: Path, parts: Parts) -> Agreement:
    """The folder is loaded as any pretrained model is. Its weights and its outputs must be the run's."""
    from safetensors import safe_open

    model, files = request.model, ModelFiles(str(draft))
    with preserved_random_state():
        twin = build_model(model_settings(files), model.shapes)
    load_pretrained(twin, files, quiet=True)
    family = FAMILIES[files.config()["model_type"]]
    with safe_open(draft / _WEIGHTS, "numpy") as file:
        head = {name: file.get_tensor(name) for name in parts.tensors}
    found = checkpoint_tensors(twin, family) | head
    for name, wanted in (checkpoint_tensors(model, family) | parts.tensors).items():
        if not np.array_equal(found[name], np.float32(wanted)):
            raise CheckFailed(
                f"{name} was not read back as it was written, so nothing was exported.", "export"
            )

    ids = np.random.default_rng(0).integers(model.table.input_dim, size=(_ROWS, _STEPS), dtype=np.int32)
    ours, theirs = _outputs(model, ids), _outputs(twin, ids)
    if parts.pooled_head:
        ours = ours.mean(axis=1) @ parts.pooled_head[0] + parts.pooled_head[1]
        pooled = np.tanh(theirs[:, 0] @ head["bert.pooler.dense.weight"].T)
        theirs = pooled @ head["classifier.weight"].T + head["classifier.bias"]
    if not all(map(is_near, ours, theirs)):
        raise CheckFailed(
            "the folder's model gives other outputs than the run's, so nothing was exported.", "export"
        )
    return Agreement(_ROWS, _ROWS)


def _outputs(model: Any, ids: Array) -> Array:
    """Its logits, or an encoder's last vectors."""

    def outputs(ids: Any) -> Any:
        features = {"inputs": ids, "seq_length": ops.full((_ROWS,), _STEPS, "int32")}
        if isinstance(model, Bert):
            return model.hidden(features)
        if isinstance(model, Decoder):
            return model.logits(model.read(ids)[0])
        return model(features, labels=ids[..., None])[0]

    return np.asarray(for_few_calls(outputs, model.variables)(ids))
