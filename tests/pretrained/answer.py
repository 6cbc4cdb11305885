"""Answers with exported folders as a user of transformers would.

It reads a JSON object from each folder to its lines, and writes one from each folder to its answers.
"""

import json
import sys
from pathlib import Path

import torch
import transformers as hf


def viterbi(emissions, transitions):
    scores, paths = transitions[-1, :-1] + emissions[0], [[tag] for tag in range(emissions.shape[1])]
    for step in emissions[1:]:
        scores, before = (scores[:, None] + transitions[:-1, :-1] + step).max(0)
        paths = [[*paths[earlier], tag] for tag, earlier in enumerate(before)]
    return paths[(scores + transitions[:-1, -1]).argmax()]


def loaded(folder, auto_class):
    model, report = auto_class.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()) and type(model).__name__ == model.config.architectures[0], report
    return model


def answers(folder, lines):
    tokenizer, config = hf.AutoTokenizer.from_pretrained(folder), hf.AutoConfig.from_pretrained(folder)
    if config.architectures[0].endswith("SequenceClassification"):
        model = loaded(folder, hf.AutoModelForSequenceClassification)
        texts = [dict(zip(("text", "text_pair"), line.split("\t"), strict=False)) for line in lines]
        found = hf.pipeline("text-classification", model, tokenizer=tokenizer)(
            texts, top_k=None, batch_size=8
        )
        return [{one["label"]: one["score"] for one in scores} for scores in found]
    if config.architectures[0].endswith("TokenClassification"):
        words = [line.split() for line in lines]
        batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        logits = loaded(folder, hf.AutoModelForTokenClassification)(**batch).logits
        starts = [[batch.word_ids(row).index(at) for at in range(len(own))] for row, own in enumerate(words)]
        transitions = torch.tensor(json.loads(Path(folder, "crf.json").read_text()))
        paths = (viterbi(row[own], transitions) for row, own in zip(logits, starts, strict=True))
        return [" ".join(config.id2label[tag] for tag in path) for path in paths]
    model = loaded(folder, hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM)
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": line}] for line in lines]
        options = {
            "add_generation_prompt": True,
            "padding": True,
            "return_tensors": "pt",
            "return_dict": True,
        }
        batch = tokenizer.apply_chat_template(chats, **options)
    else:
        batch = tokenizer(lines, padding=True, return_tensors="pt")
    first = 0 if config.is_encoder_decoder else batch["input_ids"].shape[1]
    return tokenizer.batch_decode(
        model.generate(**batch, max_new_tokens=12)[:, first:], skip_special_tokens=True
    )


if __name__ == "__main__":
    with torch.no_grad():
        json.dump(
            {folder: answers(folder, lines) for folder, lines in json.load(sys.stdin).items()}, sys.stdout
        )
