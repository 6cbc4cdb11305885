"""What each kind of task adds to an export, so that transformers answers as the run does."""

import json
import math
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

import numpy as np

from seqyard.config.schema import Settings
from seqyard.data.batch import Array
from seqyard.errors import InputError
from seqyard.export.transformers.pooling import mean_pooling_head
from seqyard.kinds.chat.preprocessor import ChatPreprocessor
from seqyard.kinds.classify.labels import Number, SeveralLabels
from seqyard.kinds.classify.preprocessor import ClassifyPreprocessor
from seqyard.kinds.pairs.preprocessor import PairPreprocessor
from seqyard.kinds.stream.preprocessor import StreamPreprocessor
from seqyard.kinds.tag.preprocessor import TagPreprocessor

Json = dict[str, Any]


@dataclass
class Parts:
    """Attributes:
    auto_class: the one that loads it, after `AutoModelFor`.
    config: for `config.json`, and likewise the next two. Only a model that writes has a `generation`.
    tensors: those of a head.
    pooled_head: the kernel and bias that those stand for, in a classifier.
    files: any others, as their text.
    notes: what does not carry over.
    """

    auto_class: str
    config: Json = field(default_factory=dict)
    tokenizer_config: Json = field(default_factory=dict)
    generation: Json = field(default_factory=dict)
    tensors: dict[str, Array] = field(default_factory=dict)
    pooled_head: tuple[Array, Array] | None = None
    files: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@singledispatch
def parts_for(data: Any, model: Any, settings: Settings, tokenizer: Json) -> Parts:
    """By the class of the preprocessor `data`. It changes `tokenizer`, which is a `tokenizer.json`."""
    raise InputError(f"transformers has no class for a task of the kind {data.task.kind.name}.")


@parts_for.register
def _classifier(data: ClassifyPreprocessor, model: Any, settings: Settings, tokenizer: Json) -> Parts:
    own, labels = model.settings, data.labels
    one_space = {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "}
    steps = [{"type": "NFC"}, one_space, {"type": "Strip", "strip_left": True, "strip_right": True}]
    tokenizer["normalizer"] = {
        "type": "Sequence",
        "normalizers": [*steps, *filter(None, [tokenizer["normalizer"]])],
    }

    kernel, bias = _head(model)
    if isinstance(labels, Number):
        problem, names = "regression", ["value"]
        kernel, bias = kernel * labels.spread, bias * labels.spread + (labels.center or 0)
    else:
        problem = f"{'multi' if isinstance(labels, SeveralLabels) else 'single'}_label_classification"
        names = labels.names
    tensors = mean_pooling_head(kernel, bias, own.layers, own.feed_forward)
    parts = _encoder("SequenceClassification", names, own, tensors)
    parts.pooled_head = kernel, bias
    parts.config |= {"num_hidden_layers": own.layers + 1, "problem_type": problem}
    parts.notes.append(
        "Its last layer takes the mean of a text. It needs float32, and should not be trained."
    )
    if data.params.max_length:
        parts.notes.append(f"The run reads only the first {data.params.max_length:,} pieces of a text.")
    if (least := settings.decoding.min_probability) is not None:
        parts.notes.append(f"transformers always answers, where the run wants a probability of {least}.")
    return parts


@parts_for.register
def _tagger(data: TagPreprocessor, model: Any, settings: Settings, tokenizer: Json) -> Parts:
    kernel, bias = _head(model)
    head = {"classifier.weight": kernel.T, "classifier.bias": bias}
    parts = _encoder("TokenClassification", data.tags, model.settings, head)
    if (tokenizer["pre_tokenizer"] or {}).get("type") == "ByteLevel":  # Each word is read after a space.
        for part in (tokenizer["pre_tokenizer"], tokenizer["post_processor"], parts.tokenizer_config):
            part["add_prefix_space"] = True
    parts.notes.append(
        "Give the tokenizer words, with is_split_into_words=True. A word's first piece has its tag."
    )
    if model.transitions is not None or data.scheme:
        learnt = 0 if model.transitions is None else model.settings.head_gain * model.transitions.numpy()
        parts.files["crf.json"] = json.dumps(np.where(data.allowed, learnt, -1e7).tolist())
        parts.notes.append(
            "transformers has no CRF and tags each word alone, so some tags will differ from the run's. "
            "crf.json has each transition's score, with which a Viterbi search gives the run's tags."
        )
    return parts


@parts_for.register
def _encoder_decoder(data: PairPreprocessor, model: Any, settings: Settings, tokenizer: Json) -> Parts:
    decoding, source = settings.decoding, data.source
    end = {"eos_token_id": source.end}
    generation = {
        "decoder_start_token_id": model.settings.start_id,
        "num_beams": decoding.beam,
        **({"length_penalty": decoding.length_penalty} if decoding.beam > 1 else {}),
        **({} if decoding.allow_unknown else {"suppress_tokens": [source.unknown]}),
        "max_new_tokens": _longest(data),
    }
    parts = Parts("Seq2SeqLM", end, {"eos_token": source.tokens[source.end]}, generation | end)
    if prefix := source.split(""):
        before = [{"SpecialToken": {"id": "prefix", "type_id": 0}}]
        frame, ids = tokenizer["post_processor"], source.encode(prefix).tolist()
        frame["special_tokens"]["prefix"] = {"id": "prefix", "ids": ids, "tokens": prefix}
        frame["single"] = before + frame["single"]
        parts.notes.append(f"Its tokenizer puts {settings.pretrained_prefix!r} before every text.")
    if decoding.beam > 1:
        parts.notes.append("transformers' beam search ends by another rule, so a few answers may differ.")
    return parts


@parts_for.register
def _language_model(data: StreamPreprocessor, model: Any, settings: Settings, tokenizer: Json) -> Parts:
    """The token that ends a document is written only if the run has seen it."""
    last = data.tokenizer.unknown
    banned = {} if "document_end" in data.fitted else {"suppress_tokens": [last]}
    end = {"eos_token_id": last}
    return Parts("CausalLM", end, {"eos_token": data.tokenizer.tokens[last]}, end | banned)


@parts_for.register
def _chat_model(data: ChatPreprocessor, model: Any, settings: Settings, tokenizer: Json) -> Parts:
    own, template = data.tokenizer, data.tokenizer.template
    begin = own.special_tokens.get("bos_token")
    ids = {"eos_token_id": own.ends, "bos_token_id": own.tokens.index(begin) if begin in own.tokens else None}
    parts = Parts("CausalLM", ids, generation=ids | {"max_new_tokens": min(_longest(data), own.context // 2)})
    if data.system is not None:
        system = json.dumps({"role": "system", "content": data.system}, ensure_ascii=False)
        given = f"{{% if messages[0]['role'] != 'system' %}}{{% set messages = [{system}] + messages %}}"
        template = given + "{% endif %}\n" + template
        parts.notes.append("Its template gives the run's system prompt to a chat that has none.")
    # Older versions read the template only from the config.
    parts.tokenizer_config = {**own.special_tokens, "split_special_tokens": False, "chat_template": template}
    parts.files["chat_template.jinja"] = template
    parts.notes.append("In transformers, a message that spells a special token can forge a turn.")
    return parts


def _longest(data: PairPreprocessor | ChatPreprocessor) -> int:
    """The tokens that an answer to the longest source may have. transformers has one limit for all."""
    params = data.params
    return math.ceil((params.length_ratio or 0) * params.max_length) + (params.length_slack or 0)


def _head(model: Any) -> tuple[Array, Array]:
    """An encoder's kernel `[H, C]` and bias, with its gain and any temperature in them."""
    gain = model.settings.head_gain / (float(model.temperature.numpy()) if model.shapes.calibrated else 1)
    return gain * model.head.kernel.numpy(), gain * model.head.bias.numpy()


def _encoder(auto_class: str, names: Any, settings: Any, tensors: dict[str, Array]) -> Parts:
    if not settings.segments:
        tensors["bert.embeddings.token_type_embeddings.weight"] = np.zeros((1, settings.units), np.float32)
    inputs = ["input_ids", *["token_type_ids"] * (settings.segments > 1), "attention_mask"]
    return Parts(
        auto_class,
        {"id2label": dict(enumerate(names)), "label2id": {name: at for at, name in enumerate(names)}},
        {"model_input_names": inputs},
        tensors=tensors,
        notes=[
            f"transformers reads at most {settings.positions:,} pieces, where the run reads more in windows."
        ],
    )
