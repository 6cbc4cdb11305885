"""`export --format transformers`. The tiny checkpoints, which transformers wrote, show what it expects."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

import seqyard
from seqyard.data.shapes import Shapes
from seqyard.errors import CheckFailed, InputError
from seqyard.export.transformers.configs import CONFIGS
from seqyard.export.transformers.pooling import mean_pooling_head
from seqyard.models.building import build_model
from seqyard.models.pretrained.weights import checkpoint_tensors, load_pretrained
from seqyard.pretrained.families import family_of, model_settings
from seqyard.pretrained.hub import ModelFiles
from support import CHECKPOINTS, CURVES, EXAMPLE_DATA, ROOT, cli, write

pytestmark = [pytest.mark.eager, pytest.mark.filterwarnings("ignore::UserWarning")]
STORED, PEERS = Path(__file__).parent / "runs", ROOT / ".venv/peers/bin/python"


@pytest.mark.parametrize("name", ["bert", "t5", "flan-t5", "gpt2", "llama3", "qwen2", "qwen3"])
def test_an_untuned_model_is_written_as_transformers_wrote_it(name):
    files = ModelFiles(str(CHECKPOINTS / name))
    section, config, family = model_settings(files), files.config(), family_of(files)
    kind = {"bert": "tag", "t5": "pairs"}.get(section["name"], "stream")
    size = config["vocab_size"]
    model = build_model(
        section, Shapes(None, size, 1, size, kind=kind, output=(size,) if kind == "tag" else None)
    )
    load_pretrained(model, files, quiet=True)

    wanted = {key: value for path in files.weights() for key, value in load_file(path).items()}
    if name == "bert":  # It was saved with no head.
        wanted = {f"bert.{key}": value for key, value in wanted.items() if "pooler" not in key}
    np.testing.assert_equal(checkpoint_tensors(model, family), {k: np.float32(v) for k, v in wanted.items()})
    written = CONFIGS[section["name"]](model.settings)
    assert (
        family.settings(written) == family.settings(config) and written["model_type"] == config["model_type"]
    )


def test_the_added_layer_gives_the_logits_of_the_mean():
    rng = np.random.default_rng(0)
    x, kernel, bias = (np.float32(3 * rng.normal(size=size)) for size in ((7, 16), (16, 13), 13))
    tensors = mean_pooling_head(kernel, bias, 2, 24)

    def dense(name, x):
        name = name if name in ("classifier", "bert.pooler.dense") else f"bert.encoder.layer.2.{name}"
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    weights = np.exp(dense("attention.self.query", x) @ dense("attention.self.key", x).T)
    y = weights / weights.sum(-1, keepdims=True) @ dense("attention.self.value", x)
    y = norm(x + dense("attention.output.dense", y))
    y = norm(y + dense("output.dense", dense("intermediate.dense", y)))
    found = dense("classifier", np.tanh(dense("bert.pooler.dense", y[0])))
    np.testing.assert_allclose(found, x.mean(0) @ kernel + bias, rtol=1e-4, atol=1e-3)
    with pytest.raises(InputError, match=r"for 14 labels\. The model's width leaves room for 13"):
        mean_pooling_head(np.ones((16, 14)), np.ones(14), 2, 24)


def test_the_command_writes_merged_weights_into_the_folder_itself():
    done = cli("export", STORED / "format-3/llama", "tuned", "--format", "transformers")
    assert "AutoModelForCausalLM.from_pretrained('tuned')" in done.stdout
    names = ["README.md", "config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
    assert sorted(path.name for path in Path("tuned").iterdir()) == [*names, "tokenizer_config.json"]
    run = seqyard.load(STORED / "format-3/llama")
    layer = run.model.blocks[1].attention.project
    merged = layer.kernel.numpy() + 8 * layer.adapter.down.numpy() @ layer.adapter.up.numpy()
    found = load_file("tuned/model.safetensors")["model.layers.1.self_attn.k_proj.weight"]
    np.testing.assert_allclose(found, merged.T[32:48], atol=1e-6)
    with pytest.raises(InputError, match="tuned is not empty"):
        run.export("tuned", "transformers")


def test_a_tagger_has_its_labels_and_says_that_its_crf_is_missing():
    run = seqyard.load(STORED / "format-2/bert")
    export = run.export("tuned", "transformers")
    config = json.loads(Path("tuned/config.json").read_text())
    assert list(config["id2label"].values()) == ["B-date", "B-to", "I-date", "I-to", "O"]
    assert config["architectures"] == ["BertForTokenClassification"]
    assert "no CRF" in export.notes[-1] and export.notes[-1] in Path("tuned/README.md").read_text()
    transitions = json.loads(Path("tuned/crf.json").read_text())
    assert transitions[4][2] < -1e6 and transitions[0][2] == pytest.approx(20 * run.model.transitions[0, 2])


def test_the_tokenizer_puts_a_tasks_prefix_first():
    run = seqyard.load(STORED / "format-2/t5")
    run.assets.tokenizers["source"]._prefix = "say it: "
    run.export("tuned", "transformers")
    wanted = Tokenizer.from_file(str(CHECKPOINTS / "t5/tokenizer.json")).encode("say it: my card").ids
    assert Tokenizer.from_file("tuned/tokenizer.json").encode("my card").ids == wanted


def test_weights_that_do_not_read_back_leave_no_export(monkeypatch):
    def spoilt(tensors, path, metadata):
        save_file(
            tensors | {"transformer.ln_f.bias": tensors["transformer.ln_f.bias"] + 1e-3}, path, metadata
        )

    monkeypatch.setattr("safetensors.numpy.save_file", spoilt)
    with pytest.raises(CheckFailed, match=r"ln_f\.bias was not read back"):
        seqyard.load(STORED / "format-2/gpt2").export("tuned", "transformers")
    assert not list(Path("tuned").iterdir())


def test_a_model_that_is_not_pretrained_is_refused():
    with pytest.raises(InputError, match=r"has the model classifier\. Use format='onnx'"):
        seqyard.load(STORED / "format-2/classifier").export("tuned", "transformers")


@pytest.mark.slow
@pytest.mark.skipif(not PEERS.exists(), reason="it needs `make .venv/peers/installed`")
def test_transformers_gives_each_runs_answers():
    texts = ["My  card hasn't come, Zoe\u0308.", "fly to Oslo today", "Lima"]
    rows = [(f"card {'a' * n}", f"to Oslo {n % 4}", n) for n in range(1, 31)]
    pairs = [{"source": one, "target": other} for one, other, _ in rows]
    roles, system = ("system", "user", "assistant"), 'Say "é" {{ 1 }}\n%}'
    turns = [zip(roles, (system, one, other), strict=True) for one, other, _ in rows]
    chats = [{"messages": [{"role": role, "content": text} for role, text in turn]} for turn in turns]
    two = write(
        "two.tsv", "premise\thypothesis\tlabel\n" + "".join(f"{a}\t{b}\t{'xy'[n % 2]}\n" for a, b, n in rows)
    )
    book = write("book.txt", "My card is late.\nI fly to Oslo.\n" * 20)
    short = {"params.length_ratio": 0, "params.length_slack": 12, "decoding.beam": 1}
    cases = [
        ("classify", "roberta", EXAMPLE_DATA["classify"], {}),
        ("classify", "bert", two, {"params.source": ["premise", "hypothesis"]}),
        ("classify", "distilbert", [{"text": one, "label": 1000.5 * n} for one, _, n in rows], {}),
        ("classify", "xlm-roberta", [{"text": one, "label": ["x", "y"][n % 3 :]} for one, _, n in rows], {}),
        *(("tag", name, EXAMPLE_DATA["tag"], {}) for name in ("roberta", "xlm-roberta")),
        ("pairs", "t5", pairs, {**short, "pretrained_prefix": "say:"}),
        ("pairs", "flan-t5", pairs, short),
        ("pairs", "llama3", chats, short),
        ("pairs", "qwen3", pairs, short),
        *(("text", name, book, {"params.num_steps": 16}) for name in ("gpt2", "llama3", "qwen2")),
    ]
    lines, wanted, rng = {}, {}, np.random.default_rng(0)
    for task, name, data, more in cases:
        overrides = {**CURVES, "model.lora_rank": 2, **more}
        run = seqyard.train(
            task, data=data, pretrained=CHECKPOINTS / name, steps=1, overrides=overrides, quiet=True
        )
        for weight in run.model.trainable_weights:  # So that answers vary, and every weight matters
            weight.assign(weight.numpy() + rng.normal(0, 0.03, weight.shape))
        folder = str(run.export(f"{task}-{name}", "transformers").path)
        lines[folder] = own = (
            [f"{text}\tOslo" for text in texts] if data is two else texts[task != "classify" :]
        )
        if task == "text":
            wanted[folder] = [run.generate(line, tokens=12, temperature=0)[len(line) :] for line in own]
        else:
            wanted[folder] = (
                [best for best, *_ in run.answers(own)] if task == "classify" else run.predict(own)
            )

    command = [PEERS, CHECKPOINTS / "answer.py"]
    done = subprocess.run(command, input=json.dumps(lines), capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    for folder, found in json.loads(done.stdout).items():
        if not folder.startswith("classify"):
            assert found == wanted[folder], folder
            continue
        for scores, answer in zip(found, wanted[folder], strict=True):
            if "value" in scores:
                assert scores["value"] == pytest.approx(float(answer.text), rel=1e-3)
            else:
                each = answer.details.get("probabilities") or {answer.text: answer.details["probability"]}
                assert {label: scores[label] for label in each} == pytest.approx(each, abs=1e-4), folder
