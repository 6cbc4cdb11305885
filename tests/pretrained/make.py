"""Makes the tiny checkpoints in this folder, and `oracle.json`, which has transformers' own outputs.

    make .venv/peers/installed && .venv/peers/bin/python tests/pretrained/make.py

The tiny ones have random weights, and tokenizers that are learnt from the docs' example files. A checkpoint
that exists is left as it is, and so are its outputs.
"""

import json
from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

HERE = Path(__file__).parent
FILES = [str(HERE.parent.parent / "docs/examples" / name) for name in ("tickets.csv", "trips.conll")]
HUB = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
TEXTS = ["My card hasn't come, Zoë.", "Oslo"]
SOURCES = ["translate English to German: The card came late.", "fly to Oslo " * 50, "Oslo"]
COLUMNS = 6  # Of each output vector
CHAT = {
    "chatml": {
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
        "chat_template": "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
    },
    "llama3": {
        "bos_token": "<|begin_of_text|>",
        "eos_token": "<|eot_id|>",
        "chat_template": "{{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}"
        "<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>{% endfor %}"
        "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}",
    },
}


def tokenizer(style):
    if style == "wordpiece":
        made = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
        made.train(FILES, trainers.WordPieceTrainer(vocab_size=250, special_tokens=special))
        made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        return made
    special = {
        "gpt2": ["<|endoftext|>"],
        "chatml": ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        "llama3": [
            "<|begin_of_text|>",
            "<|end_of_text|>",
            "<|start_header_id|>",
            "<|end_header_id|>",
            "<|eot_id|>",
        ],
        "t5": ["<pad>", "</s>", "<unk>"],
    }.get(style, ["<s>", "<pad>", "</s>", "<unk>"])
    if style in ("gpt2", "roberta", *CHAT):
        made = Tokenizer(models.BPE())
        made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        made.train(
            FILES, trainers.BpeTrainer(vocab_size=380, special_tokens=special, initial_alphabet=alphabet)
        )
    else:
        made = Tokenizer(models.Unigram())
        splits = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        made.pre_tokenizer, made.decoder = pre_tokenizers.Sequence(splits), decoders.Metaspace()
        made.train(FILES, trainers.UnigramTrainer(vocab_size=200, special_tokens=special, unk_token="<unk>"))
    if style == "t5":
        made.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    elif style == "llama3":
        made.post_processor = processors.TemplateProcessing(
            f"{special[0]} $A", special_tokens=[(special[0], 0)]
        )
    elif style not in ("gpt2", "chatml"):
        made.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return made


BERT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
ROBERTA = {**BERT, "max_position_embeddings": 50, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
DISTILBERT = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, "max_position_embeddings": 48}
T5 = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 2, "num_layers": 2, "decoder_start_token_id": 0}
FLAN = {**T5, "num_decoder_layers": 1, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
GPT2 = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_inner": 24, "n_positions": 32}
LLAMA = {**BERT, "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256}
CHATML = {**LLAMA, "bos_token_id": None, "eos_token_id": 2, "tie_word_embeddings": True}
# Of its four frequencies one is kept, one is blended and two are slowed.
SCALING = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
LLAMA3 = {
    **LLAMA,
    "head_dim": 8,
    "rope_parameters": {"rope_type": "llama3", "rope_theta": 100.0, **SCALING},
    "bos_token_id": 0,
    "eos_token_id": [1, 4],
}
TINY = {
    "bert": (hf.BertModel, {**BERT, "max_position_embeddings": 48}, "wordpiece"),
    "distilbert": (hf.DistilBertForMaskedLM, DISTILBERT, "wordpiece"),
    "roberta": (hf.RobertaForMaskedLM, ROBERTA, "roberta"),
    "xlm-roberta": (hf.XLMRobertaForTokenClassification, ROBERTA, "xlm-roberta"),
    "t5": (hf.T5ForConditionalGeneration, T5, "t5"),
    "flan-t5": (hf.T5ForConditionalGeneration, FLAN, "t5"),
    "gpt2": (hf.GPT2LMHeadModel, {**GPT2, "bos_token_id": 0, "eos_token_id": 0}, "gpt2"),
    "llama": (hf.LlamaForCausalLM, {**CHATML, "rms_norm_eps": 0.01}, "chatml"),
    "llama3": (hf.LlamaForCausalLM, LLAMA3, "llama3"),
    "qwen2": (hf.Qwen2ForCausalLM, {**CHATML, "num_key_value_heads": 1}, "chatml"),
    "qwen3": (hf.Qwen3ForCausalLM, {**CHATML, "head_dim": 6}, "chatml"),
}


def make(name):
    cls, options, style = TINY[name]
    own = tokenizer(style)
    torch.manual_seed(0)
    model = cls(cls.config_class(vocab_size=own.get_vocab_size() + 3, **options))  # Some rows are unused.
    if name == "flan-t5":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    with torch.no_grad():
        for weight in model.parameters():  # Far from the usual start, so that every weight matters.
            weight += 0.2 * torch.randn_like(weight)
    shard = {"distilbert": "10KB", "llama3": "25KB"}.get(name, "1GB")
    model = model.bfloat16() if name == "distilbert" or style in CHAT else model
    model.save_pretrained(HERE / name, max_shard_size=shard)
    if style in CHAT:
        config = {"tokenizer_class": "PreTrainedTokenizerFast", **CHAT[style]}
        (HERE / name / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n")
    (HERE / name / "generation_config.json").unlink(missing_ok=True)
    own.save(str(HERE / name / "tokenizer.json"), pretty=False)


def rounded(values):
    return (values[..., :COLUMNS].double() * 1e6).round().div(1e6).tolist()


def encoded(place, *texts):
    """Padded on the right."""
    if place in HUB:
        reader = hf.AutoTokenizer.from_pretrained(place)
    else:
        reader = hf.PreTrainedTokenizerFast(tokenizer_file=f"{place}/tokenizer.json")
    reader.pad_token = reader.pad_token or next(
        t for t in ("[PAD]", "<pad>", "<|endoftext|>", "<|end_of_text|>") if t in reader.vocab
    )
    return reader, reader(*texts, padding=True, return_tensors="pt", return_token_type_ids=True)


def unpadded(batch, values):
    return [row[:count] for row, count in zip(values, batch["attention_mask"].sum(1).tolist(), strict=True)]


def encoder(place):
    model, found = hf.AutoModel.from_pretrained(place, dtype=torch.float32).eval(), {}
    for case, texts in (("one", [TEXTS]), ("two", [TEXTS, TEXTS[::-1]])):
        batch = encoded(place, *texts)[1]
        if model.config.model_type != "bert":
            del batch["token_type_ids"]
        found[case] = {
            "lines": list(map("\t".join, zip(*texts, strict=True))),
            "ids": unpadded(batch, batch["input_ids"].tolist()),
            "outputs": unpadded(batch, rounded(model(**batch).last_hidden_state)),
        }
    return found


def greedy(model, reader, texts):
    """With no token that the tokenizer lacks, nor the unknown one."""
    unknown = next(
        reader.vocab[t] for t in ("<unk>", "<|endoftext|>", "<|end_of_text|>") if t in reader.vocab
    )
    options = {"do_sample": False, "num_beams": 1, "max_new_tokens": 12}
    options |= {} if model.config.is_encoder_decoder else {"eos_token_id": unknown}
    banned = [unknown, *range(len(reader), model.config.vocab_size)]
    return [
        model.generate(torch.tensor([reader(text)["input_ids"]]), suppress_tokens=banned, **options)[
            0
        ].tolist()
        for text in texts
    ]


def t5(place):
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(place).eval()
    (reader, batch), labels = encoded(place, SOURCES), encoded(place, [*TEXTS, TEXTS[1]])[1]
    logits = model(batch["input_ids"], batch["attention_mask"], labels=labels["input_ids"]).logits
    return {
        "pairs": list(zip(SOURCES, [*TEXTS, TEXTS[1]], strict=True)),
        "ids": unpadded(batch, batch["input_ids"].tolist()),
        "outputs": unpadded(labels, rounded(logits)),
        "greedy": [reader.decode(ids, skip_special_tokens=True) for ids in greedy(model, reader, SOURCES)],
    }


def decoder(place):
    model = hf.AutoModelForCausalLM.from_pretrained(place, dtype=torch.float32).eval()
    reader, batch = encoded(place, TEXTS)
    logits = model(batch["input_ids"], attention_mask=batch["attention_mask"]).logits[..., : len(reader)]
    return {
        "lines": TEXTS,
        "ids": unpadded(batch, batch["input_ids"].tolist()),
        "outputs": unpadded(batch, rounded(logits.double().log_softmax(-1))),
        "greedy": [reader.decode(ids, skip_special_tokens=True) for ids in greedy(model, reader, TEXTS)],
    }


if __name__ == "__main__":
    for name in TINY:
        if not (HERE / name).exists():
            make(name)
    lines, known = [], json.loads((HERE / "oracle.json").read_text())
    for name in [*TINY, *HUB]:
        is_decoder = any(part in name for part in ("gpt2", "llama", "qwen", "SmolLM"))
        outputs = t5 if "t5" in name else decoder if is_decoder else encoder
        with torch.no_grad():
            values = known.get(name) or outputs(name if name in HUB else str(HERE / name))
        lines.append(f"{json.dumps(name)}: {json.dumps(values, separators=(',', ':'))}")
    (HERE / "oracle.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
