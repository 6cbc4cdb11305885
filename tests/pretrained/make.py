"""Makes the tiny checkpoints in this folder, and `oracle.json`, which has transformers' own outputs.

    make .venv/peers/installed && .venv/peers/bin/python tests/pretrained/make.py

The tiny ones have random weights, and tokenizers that are learnt from the docs' example files. A checkpoint
that exists is left as it is.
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
]
TEXTS = ["My card hasn't come, Zoë.", "Oslo"]
SOURCES = ["translate English to German: The card came late.", "fly to Oslo " * 50, "Oslo"]
COLUMNS = 6  # Of each output vector


def tokenizer(style):
    if style == "wordpiece":
        made = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
        made.train(FILES, trainers.WordPieceTrainer(vocab_size=250, special_tokens=special))
        made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        return made
    special = {"gpt2": ["<|endoftext|>"], "t5": ["<pad>", "</s>", "<unk>"]}.get(
        style, ["<s>", "<pad>", "</s>", "<unk>"]
    )
    if style in ("gpt2", "roberta"):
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
    elif style != "gpt2":
        made.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return made


BERT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
ROBERTA = {**BERT, "max_position_embeddings": 50, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
DISTILBERT = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, "max_position_embeddings": 48}
T5 = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 2, "num_layers": 2, "decoder_start_token_id": 0}
FLAN = {**T5, "num_decoder_layers": 1, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
GPT2 = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_inner": 24, "n_positions": 32}
TINY = {
    "bert": (hf.BertModel, {**BERT, "max_position_embeddings": 48}, "wordpiece"),
    "distilbert": (hf.DistilBertForMaskedLM, DISTILBERT, "wordpiece"),
    "roberta": (hf.RobertaForMaskedLM, ROBERTA, "roberta"),
    "xlm-roberta": (hf.XLMRobertaForTokenClassification, ROBERTA, "xlm-roberta"),
    "t5": (hf.T5ForConditionalGeneration, T5, "t5"),
    "flan-t5": (hf.T5ForConditionalGeneration, FLAN, "t5"),
    "gpt2": (hf.GPT2LMHeadModel, {**GPT2, "bos_token_id": 0, "eos_token_id": 0}, "gpt2"),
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
    # DistilBERT's is in bfloat16, and in several files.
    model = model.bfloat16() if name == "distilbert" else model
    model.save_pretrained(HERE / name, max_shard_size="10KB" if name == "distilbert" else "1GB")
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
        t for t in ("[PAD]", "<pad>", "<|endoftext|>") if t in reader.vocab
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
    unknown = reader.vocab.get("<unk>", reader.vocab.get("<|endoftext|>"))
    options = {"do_sample": False, "num_beams": 1, "max_new_tokens": 12}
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


def gpt2(place):
    model = hf.AutoModelForCausalLM.from_pretrained(place).eval()
    reader, batch = encoded(place, TEXTS)
    logits = model(batch["input_ids"], attention_mask=batch["attention_mask"]).logits[..., : len(reader)]
    return {
        "lines": TEXTS,
        "ids": unpadded(batch, batch["input_ids"].tolist()),
        "outputs": unpadded(batch, rounded(logits.double().log_softmax(-1))),
        "greedy": [reader.decode(ids) for ids in greedy(model, reader, TEXTS)],
    }


if __name__ == "__main__":
    for name in TINY:
        if not (HERE / name).exists():
            make(name)
    lines = []
    for name in [*TINY, *HUB]:
        with torch.no_grad():
            values = (t5 if "t5" in name else gpt2 if "gpt2" in name else encoder)(
                name if name in HUB else str(HERE / name)
            )
        lines.append(f"{json.dumps(name)}: {json.dumps(values, separators=(',', ':'))}")
    (HERE / "oracle.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
