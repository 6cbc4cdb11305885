"""`--pretrained`, from the flag to a run that stands by itself. The checkpoints are tiny and random."""

import hashlib
import json
import pickle
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import keras
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer
from tokenizers.normalizers import BertNormalizer

import seqyard
from seqyard import InputError
from seqyard.data.shapes import Shapes
from seqyard.models.building import resolve_model
from seqyard.models.pretrained.bert import Bert
from seqyard.plugin.discovery import discover
from seqyard.pretrained.hub import ModelFiles
from seqyard.runs.settings import resolve_settings
from seqyard.runs.stored import StoredRun
from seqyard.text.pretrained import PretrainedTokenizer
from support import (
    CHECKPOINTS,
    CURVES,
    EXAMPLE_DATA,
    ROOT,
    cli,
    eagerly,
    killed_at,
    logged,
    opened,
    outcome,
    served,
    slow,
    task_data,
    train_until,
    write,
    write_pairs,
)

pytestmark = pytest.mark.filterwarnings("ignore:line .* reached the length limit")
COMMIT = "c0ffee" + "0" * 34
LINES = {"classify": "my card is late", "tag": "fly to Cape Town", "pairs": "card 7", "text": "My card"}
FAMILIES = {"classify": "bert", "tag": "roberta", "pairs": "t5", "text": "gpt2"}


def data_of(task):
    if task == "pairs":
        return write_pairs("pairs.tsv", [(f"card {'a' * n}", "late") for n in range(1, 31)])
    if task == "classify":
        return write("tickets.csv", "\n".join(EXAMPLE_DATA[task].read_text().splitlines()[:61]))
    if task == "tag":
        return write("trips.conll", "\n\n".join(EXAMPLE_DATA[task].read_text().split("\n\n")[:60]))
    return write("book.txt", "My card is late.\nI fly to Oslo.\n" * 60)


def train(task="classify", pretrained=None, overrides=(), **options):
    options = {"steps": 2, "data": data_of(task), "quiet": True, **options}
    pretrained = pretrained or CHECKPOINTS / FAMILIES[task]
    with eagerly():
        return seqyard.train(task, pretrained=pretrained, overrides={**CURVES, **dict(overrides)}, **options)


def copied(family="bert", **config):
    folder = Path(shutil.copytree(CHECKPOINTS / family, "model"))
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    return folder


@pytest.fixture
def hub(monkeypatch):
    """Serves the tiny checkpoints as `tiny/NAME`, as the hub does. Gives the files that are asked for."""
    from huggingface_hub import constants

    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            _, owner, name, _, revision, file = self.path.split("/")
            asked.append(file)
            path, status, fault = CHECKPOINTS / name / file, 200, ""
            if owner != "tiny":
                status, fault = 401, "GatedRepo" if owner == "gated" else "RepoNotFound"
            elif revision not in ("main", COMMIT) or not path.exists():
                status, fault = 404, "RevisionNotFound" if path.exists() else "EntryNotFound"
            body = b"" if fault else path.read_bytes()
            self.send_response(status)
            etag = hashlib.sha1(body).hexdigest()
            headers = {
                "X-Error-Code": fault,
                "X-Repo-Commit": COMMIT,
                "ETag": etag,
                "Content-Length": len(body),
            }
            for key, value in headers.items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        use_hub(monkeypatch, server.server_port)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub-cache").absolute()))
        yield asked
        server.shutdown()


def use_hub(monkeypatch, port):
    from huggingface_hub import constants

    template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)


@pytest.mark.parametrize(
    ("task", "frozen"),
    [
        ("classify", "all"),
        slow("pairs", 0),
        slow("text", 1),
        slow("classify", 0),
        slow("tag", "all"),
        slow("tag", 1),
    ],
)
@pytest.mark.eager
def test_a_run_resumes_exactly_and_answers_with_the_hub_gone(hub, task, frozen):
    overrides = {"model.frozen_layers": frozen, "training.checkpoint_every": 2, "decoding.beam": 1}
    options = {"task": task, "pretrained": f"tiny/{FAMILIES[task]}", "overrides": overrides, "steps": 4}
    whole = train(run="whole", **options)
    assert {name for name in hub if not name.endswith((".json", ".jinja"))} == {"model.safetensors"}
    assert f"pretrained_revision: {COMMIT}" in Path("whole/config.yaml").read_text()
    assert logged("whole", "valid")[0]["step"] == (0 if task in ("pairs", "text") else 4)
    with killed_at(3):
        train(**options)
    shutil.rmtree("hub-cache")
    hub.clear()
    train(resume=True, **options)
    assert outcome(f"runs/{task}") == outcome("whole")
    run = seqyard.load(shutil.move("whole", "moved"))
    assert run.predict([LINES[task]]) == whole.predict([LINES[task]])
    assert not hub


@pytest.mark.parametrize("task", [slow("classify"), "tag", slow("pairs"), slow("text")])
def test_an_export_answers_the_tokenizers_own_ids(task):
    run = train(task, copied(FAMILIES[task]), {"decoding.beam": 1})
    shutil.rmtree("model")
    tokenizer = Tokenizer.from_file(str(run.path / "tokenizer.json"))
    found = tokenizer.encode(" " * (task == "tag") + LINES[task])
    inputs = {"inputs": [found.ids], **({} if task == "text" else {"seq_length": [len(found.ids)]})}
    if task == "tag":
        inputs |= {"starts": [[found.word_ids.index(word) for word in range(4)]], "words": [4]}
    given, (wanted,) = served(run, **inputs), next(run.answers([LINES[task]]))
    if task == "classify":
        assert given["probability"] == pytest.approx([wanted.details["probability"]], rel=1e-5)
    if task in ("pairs", "text"):
        ids = given["ids"][0] if task == "pairs" else given["ids"][0, -1:]
        assert tokenizer.decode(ids[ids >= 0].tolist()) == wanted.text
    else:
        assert given["label" if task == "classify" else "tags"] == [wanted.text]
    assert (
        Path("export/1/assets.extra/tokenizer.json").read_bytes()
        == (run.path / "tokenizer.json").read_bytes()
    )
    np.testing.assert_equal(
        keras.saving.load_model("export/1/model.keras").get_weights(), run.model.get_weights()
    )


@pytest.mark.slow
def test_a_tagger_learns_and_gives_each_token_one_tag():
    run = train_until(
        lambda metrics: metrics["span_f1"] > 0.6,
        "tag",
        data=EXAMPLE_DATA["tag"],
        pretrained=CHECKPOINTS / "bert",
        overrides={"model.dropout": 0},
    )
    lines = [
        "fly to Oslo " * 100,
        "\u200b \u00ad [SEP] Oslo,Lima",
    ]  # The tokenizer drops the first two whole.
    assert [len(tags.split()) for tags in run.predict(lines)] == [300, 4]
    assert len(run.predict(["fly " * 20_001])[0].split()) == 20_001


def test_a_words_tag_is_read_at_its_first_piece():
    data = task_data("tag", {"pretrained": str(CHECKPOINTS / "xlm-roberta")})
    data.preprocessor.use_tokenizer(path := CHECKPOINTS / "xlm-roberta/tokenizer.json", "")
    words = ["fly", "unhesitatingly", "to", "Ærø"]
    wanted, found = (
        Tokenizer.from_file(str(path)).encode(words, is_pretokenized=True),
        data.preprocessor.question([words]).x,
    )
    assert len(wanted.ids) > 8 and found["inputs"].tolist() == [wanted.ids]
    assert found["starts"].tolist() == [[wanted.word_ids.index(word) for word in range(4)]]


@pytest.mark.parametrize("task", ["classify", slow("tag")])
def test_a_frozen_encoder_reads_each_example_once_and_trains_the_same_head(task, monkeypatch):
    import tensorflow as tf

    rows, encoded = [], Bert.encoded

    def counted(self, features, training=False):
        tf.numpy_function(lambda lengths: rows.extend(lengths), [features["seq_length"]], [])
        return encoded(self, features, training)

    monkeypatch.setattr(Bert, "encoded", counted)
    overrides = {"model.frozen_layers": "all", "training.eval_every": 3}
    once = train(task, overrides=overrides, steps=6)
    examples = sum(int(once.manifest.data[split].size.split()[0]) for split in ("train", "valid"))
    assert examples <= len(rows) <= examples + 20  # With the few that are shown at each evaluation
    monkeypatch.setattr(Bert, "unchanging_part", lambda self: None)
    assert train(task, overrides=overrides, steps=6).metrics["loss"] == pytest.approx(
        once.metrics["loss"], 1e-4
    )
    assert len(rows) > 3 * examples


@pytest.mark.slow
@pytest.mark.eager
def test_frozen_layers_stay_as_they_were_and_a_run_can_be_tuned_further():
    run = train(overrides={"model.frozen_layers": 1, "training.best_metric": "loss"}, steps=4)
    assert run.settings.optimizer.learning_rate == 0.02 / 16  # For few examples, and its width
    stored = load_file(CHECKPOINTS / "bert/model.safetensors")
    same = [
        np.array_equal(
            block.feed_forward.up.kernel, stored[f"encoder.layer.{at}.intermediate.dense.weight"].T
        )
        for at, block in enumerate(seqyard.load(run.path, checkpoint="latest").model.blocks)
    ]
    assert same == [True, False]
    overrides = {**CURVES, "training.init_from": str(run.path), "model.frozen_layers": 0}
    more = seqyard.train("classify", data=data_of("classify"), overrides=overrides, steps=1, quiet=True)
    assert logged(more.path, "valid")[0]["loss"] == pytest.approx(run.metrics["loss"], rel=1e-4)
    assert more.settings.optimizer.learning_rate == pytest.approx(run.settings.optimizer.learning_rate / 10)


def test_a_text_is_never_cut_or_padded_by_its_tokenizers_file_and_special_tokens_stay_text():
    own = Tokenizer.from_file(str(CHECKPOINTS / "bert/tokenizer.json"))
    own.enable_truncation(4)
    own.enable_padding(length=30)
    own.save("tokenizer.json")
    tokenizer = PretrainedTokenizer(Path("tokenizer.json"))
    assert tokenizer.split("a " * 9) == ["a"] * 9
    assert "[SEP]" not in tokenizer.split("card [SEP] \ud800")


@pytest.mark.parametrize("family", ["t5", "xlm-roberta", "roberta", "bert", "gpt2"])
def test_no_text_spells_a_special_token(family):
    path = CHECKPOINTS / family / "tokenizer.json"
    added = Tokenizer.from_file(str(path)).get_added_tokens_decoder()
    text = "card " + " and".join(token.content for token in added.values())
    for tokenizer in (PretrainedTokenizer(path), pickle.loads(pickle.dumps(PretrainedTokenizer(path)))):
        assert set(tokenizer.encode(tokenizer.split(text))) & set(added) <= {tokenizer.unknown}


def test_a_stored_run_keeps_the_tokens_that_it_was_trained_with():
    stored = StoredRun(ROOT / "tests/runs/format-2/t5").assets().tokenizers["source"]
    assert "</s>" in stored.split("card </s>")
    assert stored.save(Path()) == {"prefix": stored._prefix}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pieces"),
    [("google-t5/t5-small", "spiece.model"), ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")],
)
def test_special_tokens_are_cut_as_sentencepiece_cuts_them(name, pieces):
    from sentencepiece import SentencePieceProcessor

    try:
        files = ModelFiles(name)
        tokenizer, path = PretrainedTokenizer(files.tokenizer()), files._path(pieces)
    except InputError as error:
        pytest.skip(str(error))
    text = "Was <s>old</s> new, <pad> and <extra_id_0> or<mask>."
    assert tokenizer.split(text) == SentencePieceProcessor(str(path)).encode(text, out_type=str)


def test_the_marker_ends_a_document_in_a_corpus_and_is_text_in_a_prompt():
    path = write("documents.txt", "My card is late.<|endoftext|>\n" * 300)
    data = opened("text", path, CHECKPOINTS / "gpt2", num_steps=16)
    own = Tokenizer.from_file(str(CHECKPOINTS / "gpt2/tokenizer.json"))
    assert data._train_ids.tolist() == own.encode("My card is late.<|endoftext|>\n" * 270).ids
    assert "Documents: 270 in training, each ended by <|endoftext|>" in data.notes
    assert 0 not in data.preprocessor.encode(["<|endoftext|>"])

    run = train("text", data=path, steps=1)
    script = iter([*own.encode(" is late.").ids, 0, 5, 5])
    run.predictor()._step = lambda tokens, state: (np.eye(own.get_vocab_size())[next(script)], state)
    assert run.generate("My card", temperature=0) == "My card is late."


@pytest.mark.parametrize("config", [None, {"do_lower_case": False}, {"strip_accents": False}])
def test_a_vocab_txt_does_for_a_tokenizer_json(config):
    folder, options = copied(), config or {}
    own = Tokenizer.from_file(str(folder / "tokenizer.json"))
    own.normalizer = BertNormalizer(
        lowercase=options.get("do_lower_case", True), strip_accents=options.get("strip_accents")
    )
    own.model.save(str(folder))
    (folder / "tokenizer.json").unlink()
    if config:
        write(folder / "tokenizer_config.json", json.dumps(config))
    tokenizer, texts = PretrainedTokenizer(ModelFiles("model").tokenizer()), ("My cárd isn't 猫", "late")
    ids = [tokenizer.encode(tokenizer.split(text)).tolist() for text in texts]
    assert tokenizer.with_special_tokens(*ids) == (own.encode(*texts).ids, own.encode(*texts).type_ids)

    write(folder / "tokenizer_config.json", '{"tokenizer_class": "BertJapaneseTokenizer"}')
    with pytest.raises(InputError, match="needs one, as its tokenizer is a BertJapaneseTokenizer"):
        ModelFiles("model").tokenizer()


def test_robertas_positions_start_after_its_padding_id():
    copied("roberta", pad_token_id=4)
    (table,) = (v for k, v in load_file("model/model.safetensors").items() if "position_embeddings" in k)
    np.testing.assert_equal(train("tag", "model", steps=1).model.position_table.get_weights()[0], table[5:])


@pytest.mark.parametrize("knows_what_is_missing", [True, False])
def test_cached_shards_serve_with_no_network(hub, monkeypatch, knows_what_is_missing):
    from huggingface_hub import constants

    wanted = ModelFiles("tiny/distilbert").weights(quiet=True)
    if not knows_what_is_missing:
        shutil.rmtree(next(Path("hub-cache").glob("*/.no_exist")))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert ModelFiles("tiny/distilbert").weights(quiet=True) == wanted and len(wanted) == 2
    with pytest.raises(InputError, match=r"cannot be reached, and tokenizer\.json is not in its cache"):
        ModelFiles("tiny/distilbert").tokenizer()


def test_a_prefix_stands_before_each_source_and_what_t5_cannot_write_is_named():
    path = write_pairs("pairs.tsv", [(f"card {'a' * n}", "late 猫") for n in range(1, 31)])
    arguments = "preview", "--task", "pairs", "--data", path, "--set", "pretrained_prefix=to card:"
    done = cli(*arguments, "--pretrained", CHECKPOINTS / "t5")
    shown = done.stdout.partition("Examples:\n")[2].split()[0]
    assert shown.replace("·", "").startswith("▁to▁card")
    assert (
        "100% of the training targets have characters that the pretrained model cannot write" in done.stderr
    )
    assert "such as '猫'" in done.stderr
    assert "pretrained_prefix needs --pretrained" in cli(*arguments, status=2).stderr


@pytest.mark.eager
def test_a_small_run_suggests_the_flag():
    arguments = "train", "--task", "classify", "--data", EXAMPLE_DATA["classify"], "--steps", 1
    assert "--pretrained sentence-transformers/" in cli(*arguments, "--set", "board.show=nothing").stdout


def settings_of(task, pretrained, **overrides):
    discover()
    return resolve_settings(None, overrides, {"task": task, "pretrained": str(pretrained)})[1]


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("nobody/nothing", {}, "the hub has no such model, and there is no such folder"),
        ("not a name", {}, "the hub has no such model"),
        ("./absent", {}, "there is no such folder"),
        ("gated/bert", {}, "the model is gated. Accept its terms"),
        ("tiny/bert", {"pretrained_revision": "v9"}, "it has no revision 'v9'"),
        (
            "tiny/gpt2",
            {},
            "a gpt2 model, which does not fit the task 'classify'. That takes a bert model, such",
        ),
        ("tiny/bert", {"model.name": "classifier"}, "brings its own model"),
    ],
)
def test_a_wrong_name_gets_one_line(hub, name, more, message):
    with pytest.raises(InputError, match=message) as error:
        settings_of("classify", name, **more)
    assert "\n" not in str(error.value) and "model.safetensors" not in hub


def test_with_no_network_the_cache_serves_and_otherwise_one_line_says_so(hub, monkeypatch, capfd):
    wanted = settings_of("classify", "tiny/bert")
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client tries again, several times.
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        use_hub(monkeypatch, unused.getsockname()[1])
        assert settings_of("classify", "tiny/bert") == wanted
        with pytest.raises(InputError, match="tiny/roberta': the hub cannot be reached"):
            settings_of("classify", "tiny/roberta")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("task", "config", "message"),
    [
        ("classify", {"model_type": "mamba"}, "its architecture is mamba, and these are supported: bert, "),
        ("classify", {"position_embedding_type": "relative_key"}, "'relative_key' is not supported"),
        ("classify", {"model_type": "distilbert"}, "its config.json does not give 'n_layers'"),
        ("sort", {}, "`pretrained` is for tasks that read text"),
    ],
)
def test_an_unsupported_model_is_refused(task, config, message):
    with pytest.raises(InputError, match=message):
        settings_of(task, copied(**config))


@pytest.mark.parametrize(
    ("config", "found"),
    [
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "rope_type='linear'"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope_type='yarn'"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor=0.5"),
        ({"use_sliding_window": True}, "use_sliding_window=True"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types='sliding_attention'"),
        ({"attention_bias": True}, "attention_bias=True"),
        ({"hidden_act": "relu2"}, "hidden_act='relu2'"),
    ],
)
def test_an_option_that_is_not_implemented_is_refused(config, found):
    with pytest.raises(InputError, match=f"qwen3 with {found} is not supported"):
        settings_of("text", copied("qwen3", **config))


def test_the_former_names_of_the_rotary_options_mean_the_same():
    rope = json.loads((CHECKPOINTS / "llama3/config.json").read_text())["rope_parameters"]
    former = copied("llama3", rope_parameters=None, rope_theta=rope.pop("rope_theta"), rope_scaling=rope)
    assert settings_of("text", former).model == settings_of("text", CHECKPOINTS / "llama3").model


def without_a_weight(path):
    save_file({key: value for key, value in load_file(path).items() if "1.output.dense" not in key}, path)


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        (
            "model.safetensors",
            lambda p: p.rename(p.with_name("pytorch_model.bin")),
            "Other formats can run code",
        ),
        ("model.safetensors", lambda p: p.write_bytes(p.read_bytes()[:9000]), "its weights are damaged"),
        ("model.safetensors", without_a_weight, r"lack encoder\.layer\.1\.output\.dense\.weight"),
        ("tokenizer.json", Path.unlink, r"it has no tokenizer\.json"),
        ("tokenizer.json", lambda p: p.write_text("{}"), "is not a tokenizer"),
        ("tokenizer.json", lambda p: shutil.copy(CHECKPOINTS / "roberta" / p.name, p), "has the shape"),
        ("config.json", lambda p: p.write_text("[1]"), r"its config\.json cannot be read"),
    ],
)
def test_a_faulty_folder_leaves_no_run(file, spoil, message):
    spoil(copied() / file)
    with pytest.raises(InputError, match=message):
        train(pretrained="model", run="run")
    assert not Path("run").exists()


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr("seqyard.startup.find_spec", lambda name: name != "safetensors")
    with pytest.raises(InputError, match=r"needs safetensors. In a clone: pip install '.\[pretrained\]'"):
        settings_of("classify", "tiny/bert")


@pytest.mark.parametrize(
    ("gigabytes", "gpu", "asked", "frozen_and_rank"),
    [
        (20, False, {}, (0, 16)),
        (20, True, {}, (0, 0)),
        (20, False, {"layers": 2}, (0, 0)),
        (1.6, False, {"layers": 2}, (0, 16)),
        (20, False, {"lora_rank": 0}, (6, 0)),
        (2.7, False, {"lora_rank": 0}, (10, 0)),
        (20, False, {"frozen_layers": 6}, (6, None)),  # As a run from before there was LoRA has it
        (1, False, {}, "with LoRA"),
        (1, False, {"lora_rank": 0}, "with 12 of its 12 layers frozen"),
    ],
)
def test_what_is_trained_suits_the_machine(monkeypatch, gigabytes, gpu, asked, frozen_and_rank):
    """BERT-base has 108 million weights, of which a layer has 7 million."""
    monkeypatch.setattr("seqyard.models.pretrained.base.spare_memory", lambda: gigabytes * 1e9)
    monkeypatch.setattr("seqyard.models.pretrained.base.has_gpu", lambda: gpu)
    section = {"name": "bert", "layers": 12, "units": 768, "feed_forward": 3072, **asked}
    if isinstance(frozen_and_rank, str):
        with pytest.raises(InputError, match=rf"too large for memory: {frozen_and_rank}, .* 2\.3 GB"):
            resolve_model(section, None, Shapes(None, 30_522, 1, 2))
    else:
        chosen = resolve_model(section, None, Shapes(None, 30_522, 1, 2))
        assert (chosen["frozen_layers"], chosen["lora_rank"]) == frozen_and_rank
