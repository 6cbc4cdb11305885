"""A run of chats beside transformers: python -m peers.peft_chats {train,export} RUN DATA

`train` fine-tunes the run's checkpoint with PEFT, with the run's steps, batch size, adapters and schedule.
Its batches are drawn at random, as the Trainer's are. `export` answers with RUN-tuned, and compares those
answers with the run's own in RUN-answers.jsonl. Both answer the test split greedily.
"""

import json
import sys
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import transformers
import yaml

Chat = list[dict[str, str]]
Row = tuple[list[int], list[int]]  # A prompt and its answer
_PACKED, _ROWS = 4, 48  # The chats that are trained on together, and those that are answered together


def chats_in(file: Path) -> list[Chat]:
    return [json.loads(line)["messages"] for line in file.read_text("utf-8").splitlines()]


def prompt_of(tokenizer: Any, chat: Chat) -> list[int]:
    return list(tokenizer.apply_chat_template(chat[:-1], add_generation_prompt=True)["input_ids"])


def batches(tokenizer: Any, chats: list[Chat], size: int) -> Iterator[list[Row]]:
    """Without end. The labels are the last answer and its end token."""
    rows = []
    for chat in chats:
        answer = tokenizer.encode(chat[-1]["content"], add_special_tokens=False)
        rows.append((prompt_of(tokenizer, chat), [*answer, tokenizer.eos_token_id]))
    while True:
        for chosen in torch.randperm(len(rows)).split(size):
            yield [rows[at] for at in chosen]


def summed_loss(model: Any, rows: list[Row]) -> torch.Tensor:
    """The rows are packed after what they all begin with, which is quicker than padding them."""
    columns = zip(*(prompt[:-1] for prompt, _ in rows), strict=False)
    shared = [ids[0] for ids in takewhile(lambda ids: len(set(ids)) == 1, columns)]
    tokens = [(id_, place, -1, -1) for place, id_ in enumerate(shared)]
    for owner, (prompt, answer) in enumerate(rows):
        read = zip(prompt + answer, [-1] * (len(prompt) - 1) + answer, strict=False)
        tokens += [(id_, place, owner, label) for place, (id_, label) in enumerate(read)][len(shared) :]
    ids, places, owners, labels = torch.tensor(tokens).T
    sees = ((owners[:, None] == owners) | (owners < 0)).tril()
    scored = (labels >= 0).nonzero()[:, 0]
    found = model(
        input_ids=ids[None],
        position_ids=places[None],
        attention_mask=sees[None, None],
        logits_to_keep=scored,
        use_cache=False,
    )
    return torch.nn.functional.cross_entropy(found.logits[0], labels[scored], reduction="sum")


def trained(model: Any, tokenizer: Any, chats: list[Chat], settings: dict[str, Any]) -> Any:
    import peft

    own, optimizing, training = (settings[name] for name in ("model", "optimizer", "training"))
    torch.manual_seed(training["seed"])
    adapters = peft.LoraConfig(r=own["lora_rank"], lora_alpha=own["lora_alpha"], target_modules="all-linear")
    model = peft.get_peft_model(model, adapters).train()
    weights, steps = [weight for weight in model.parameters() if weight.requires_grad], training["steps"]
    optimizer = torch.optim.AdamW(
        weights, optimizing["learning_rate"], weight_decay=optimizing["weight_decay"]
    )
    warmup = round(optimizing["warmup_fraction"] * steps)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, warmup, steps)
    for batch in islice(batches(tokenizer, chats, training["batch_size"]), steps):
        optimizer.zero_grad()
        for at in range(0, len(batch), _PACKED):
            with torch.autocast("cpu", torch.bfloat16, enabled="bfloat16" in training["precision"]):
                loss = summed_loss(model, batch[at : at + _PACKED])
            (loss / sum(len(answer) for _, answer in batch)).backward()
        torch.nn.utils.clip_grad_norm_(weights, optimizing["clip_norm"])
        optimizer.step()
        schedule.step()
    return model.merge_and_unload().eval()


def answers(model: Any, tokenizer: Any, chats: list[Chat], limit: int) -> Iterator[tuple[str, bool]]:
    """Each one's text, and whether it ended by itself."""
    for at in range(0, len(chats), _ROWS):
        prompts = {"input_ids": [prompt_of(tokenizer, chat) for chat in chats[at : at + _ROWS]]}
        batch = tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
        written = model.generate(**batch, do_sample=False, max_new_tokens=limit)
        for ids in written[:, batch["input_ids"].shape[1] :]:
            yield tokenizer.decode(ids, skip_special_tokens=True), tokenizer.eos_token_id in ids


def main(work: str, run: str, data: str) -> None:
    torch.set_flush_denormal(True)
    settings = yaml.safe_load(Path(run, "config.yaml").read_text("utf-8"))
    place = settings["pretrained"] if work == "train" else f"{run}-tuned"
    tokenizer = transformers.AutoTokenizer.from_pretrained(place)
    model = transformers.AutoModelForCausalLM.from_pretrained(place, dtype=torch.float32)
    if work == "train":
        model = trained(model, tokenizer, chats_in(Path(data, "train.jsonl")), settings)
    test = chats_in(Path(data, "test.jsonl"))
    texts, ended = zip(*answers(model, tokenizer, test, settings["params"]["length_slack"]), strict=True)
    result = {
        "peer": "PEFT" if work == "train" else "the export in transformers",
        "steps": settings["training"]["steps"],
        "sequence_error": fmean(
            t.strip() != c[-1]["content"].strip() for t, c in zip(texts, test, strict=True)
        ),
        "ended": fmean(ended),
    }
    if work == "export":
        rows = map(json.loads, Path(f"{run}-answers.jsonl").read_text("utf-8").splitlines())
        result["same_as_run"] = fmean(text == row["answer"] for text, row in zip(texts, rows, strict=True))
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
