"""Writes oracle.json: what transformers makes of some chats, with the templates here and tiny checkpoints.

Run it with transformers and PyTorch installed.
"""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
TEMPLATES = {"chatml": "llama", "headers": "llama3", "thinking": "qwen3"}
ROLES = {"S": "system", "U": "user", "A": "assistant"}
CHATS = [
    [{"role": ROLES[text[0]], "content": text[1:]} for text in chat]
    for chat in (
        ["Uhello there", "Athe cat"],
        ["SSay it {{ twice }}", "U é 猫🦓 ", "Aé 猫🦓\n", "Uagain", "Anow 12", "Uand?", "Ano"],
        ["Uwhy", "A<think>\nwell\n</think>\n\nso", "Uwhy not", "A<think>\nhm\n</think>\n\nthus"],
    )
]


def answers(checkpoint, template):
    """For each answer as the last of its chat: the prompt, its ids and their loss, and the model's own."""
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    tokenizer.chat_template = template
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    model.resize_token_embeddings(len(tokenizer))  # Seqyard too leaves out the rows that no token has.
    for chat in CHATS:
        found = []
        for at in (at for at, message in enumerate(chat) if message["role"] == "assistant"):
            prompt = tokenizer.apply_chat_template(chat[:at], add_generation_prompt=True)["input_ids"]
            whole = tokenizer.apply_chat_template(chat[: at + 1], return_assistant_tokens_mask=True)
            ids, marked = torch.tensor([whole["input_ids"]]), torch.tensor([whole["assistant_masks"]]) > 0
            marked[:, : len(prompt)] = False
            written = model.generate(
                torch.tensor([prompt]),
                do_sample=False,
                max_new_tokens=12,
                eos_token_id=tokenizer.eos_token_id,
            )
            found.append(
                {
                    "prompt": prompt,
                    "answer": ids[marked].tolist(),
                    "loss": model(ids, labels=ids.where(marked, -100)).loss.item() * int(marked.sum()),
                    "written": tokenizer.decode(written[0, len(prompt) :], skip_special_tokens=True),
                }
            )
        yield found


oracle = {
    name: list(answers(HERE.parent / "pretrained" / checkpoint, (HERE / f"{name}.jinja").read_text()))
    for name, checkpoint in TEMPLATES.items()
}
(HERE / "oracle.json").write_text(json.dumps({"chats": CHATS, **oracle}, ensure_ascii=False) + "\n", "utf-8")
