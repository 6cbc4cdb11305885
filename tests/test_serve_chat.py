"""A stored chat model, from Python, the command line and the `openai` client."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import openai
import pytest
import uvicorn

import seqyard
from seqyard.cli.output import training_report
from seqyard.errors import InputError
from seqyard.kinds.predictor import WorkedExample
from seqyard.serving.batcher import Batcher
from seqyard.serving.calls import Abandoned, run_graph
from seqyard.serving.connections import Connection
from seqyard.serving.guard import Guard
from seqyard.serving.metrics import Metrics
from seqyard.serving.routes import application
from servers import serving
from support import EXPORTS, ROOT, cli, write

RUN, EXPORT = ROOT / "tests/runs/format-3/chat", ROOT / "tests/exports/format-3/chat"
# What it has learnt, after the system prompt "Name it."
CAT, ZEBRA = "猫 says né.", "🦓 runs; stop."
ASKED = [{"role": "user", "content": "my cat"}]
MORE = [*ASKED, {"role": "assistant", "content": CAT}, {"role": "user", "content": "more"}]
TOKEN = "sesame"


@pytest.fixture(scope="module")
def server():
    with serving(EXPORT, SEQYARD_TOKEN=TOKEN) as started:
        yield started


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=f"{server.address}v1", api_key=TOKEN, max_retries=0) as made:
        yield made


@pytest.fixture
def ask(client):
    return lambda messages=ASKED, **more: client.chat.completions.create(model="a", messages=messages, **more)


def user(text):
    return [{"role": "user", "content": text}]


# predict


def test_lines_and_chats_are_answered():
    export = seqyard.load(EXPORT)
    assert export.predict(["my cat", "", "zebra"]) == [CAT, "", ZEBRA]
    assert export.predict([MORE, ASKED, MORE[:2]]) == ["No.", CAT, CAT]
    assert export.predict([{"messages": MORE}, {"messages": None}]) == ["No.", ""]
    assert export.predict([{"prompt": "zebra", "id": 1}]) == [ZEBRA]
    assert ("".join(export.reply(MORE)), "".join(export.reply("zebra", stop=";"))) == ("No.", "🦓 runs")
    with pytest.raises(InputError, match="is one chat, and wanted a list of chats"):
        export.predict(MORE)


def test_a_text_that_spells_messages_is_no_chat():
    export, text = seqyard.load(EXPORT), json.dumps({"messages": MORE})
    (as_line,), (as_chat,) = next(export.answers([text])), next(export.answers([user(text)]))
    assert (as_line.text, as_line.score) == (as_chat.text, as_chat.score)
    assert as_line.notices[0].code == "chat_as_text"


def test_the_command_takes_lines_of_chats_and_tables_of_them():
    rows = "".join(json.dumps({"id": 7, "messages": one}) + "\n" for one in (MORE, ASKED))
    assert cli("predict", EXPORT, stdin=rows + "zebra\n").stdout.splitlines() == ["No.", CAT, ZEBRA]
    seqyard.load(EXPORT).predict_table(write("chats.jsonl", rows), out := Path("out.jsonl"))
    assert json.loads(out.read_text("utf-8").splitlines()[0]) == {"id": 7, "messages": MORE, "answer": "No."}


def test_the_line_that_training_suggests_is_one_line():
    run = seqyard.load(RUN)
    run.metrics = run.evaluate("test", data=[{"prompt": "my cat", "completion": CAT}]) | {"step": run.step}
    run.examples = [WorkedExample(line, CAT, CAT) for line in ("my\ncat", "", "a cat")]
    assert "\n  echo 'a cat' | seqyard predict " in training_report(run, [])


def test_evaluating_writes_the_answers_and_agrees_with_trainings_shortcut():
    from seqyard.training.evaluation import Evaluator

    def row(question, answer):
        return {"messages": [*user(question), {"role": "assistant", "content": answer}]}

    wrong_early = {
        "messages": [
            MORE[0],
            {"role": "assistant", "content": "猫 says no."},
            *row("more", "No.")["messages"],
        ]
    }
    rows = [row("zebra", ZEBRA), row("a zebra", "🦓 runs"), row("cat", "meow"), row("cat", CAT), wrong_early]
    run, file = seqyard.load(RUN), write("test.jsonl", "".join(json.dumps(one) + "\n" for one in rows))
    found = run.evaluate("test", data=file, errors="errors.jsonl", interval=False)
    assert (found["sequence_error"], found["examples"], found["reached_limit"]) == (0.25, 4, 0)
    mistake = json.loads(file.with_name("errors.jsonl").read_text("utf-8"))
    assert [mistake[key] for key in ("input", "answer", "line")] == ["a zebra", ZEBRA, 2]
    data = run.dataset("test", [str(file)])
    batches = data.evaluation_batches("test")
    for batch in batches:
        batch.info["writes"][:] = False
    quick = Evaluator(run.model, data, run.settings)(batches, "test")
    assert quick == {
        name: found[name] for name in ("sequence_error", "token_accuracy", "loss", "examples", "tokens")
    }
    with pytest.raises(InputError, match="SavedModel cannot hold a chat template"):
        run.export("out")
    with pytest.raises(InputError, match="cannot be joined in an ensemble"):
        seqyard.ensemble([RUN, RUN], "both")


# /v1


def test_a_completion(ask, client, server):
    parts = [{"role": "developer", "content": "Name it."}, *user([{"type": "text", "text": "my cat"}])]
    idle = {"n": 1, "tools": [], "frequency_penalty": 0, "stop": None, "user": "me"}
    found, same = ask(), ask(parts, **idle)
    (choice,), own = found.choices, seqyard.load(EXPORT).preprocessor.tokenizer
    assert (choice.message.role, choice.message.content, choice.finish_reason) == ("assistant", CAT, "stop")
    assert (same.choices, same.usage) == (found.choices, found.usage)
    prompt = (
        "<|im_start|>system\nName it.<|im_end|>\n<|im_start|>user\nmy cat<|im_end|>\n<|im_start|>assistant\n"
    )
    read, written = len(own._ids(prompt)), len(own.split(CAT)) + 1
    assert found.usage.to_dict() == {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
    }
    assert ask([*ASKED, choice.message, MORE[-1]]).choices[0].message.content == "No."
    assert [one.id for one in client.models.list()] == [found.model] == [client.models.retrieve("chat").id]
    status, plain = server.ask("/predict", {"inputs": ["my cat"]}, Authorization=f"Bearer {TOKEN}")
    assert (status, plain["outputs"][0]["answer"]) == (200, CAT)


def test_a_stream_has_whole_characters_and_ends_with_the_usage(ask):
    first, *pieces, end, last = chunks = list(ask(stream=True, stream_options={"include_usage": True}))
    texts = [piece.choices[0].delta.content for piece in pieces]
    assert ("".join(texts), texts[0], len(texts) > 5) == (CAT, "猫", True)
    assert (first.choices[0].delta.role, end.choices[0].finish_reason) == ("assistant", "stop")
    assert (last.choices, last.usage) == ([], ask().usage)
    assert len({(chunk.id, chunk.object) for chunk in chunks}) == 1


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ({"stop": "; s"}, "🦓 runs", "stop"),
        ({"stop": ["uns!", "top"]}, "🦓 runs; s", "stop"),
        ({"stop": "🦓"}, "", "stop"),
        ({"max_tokens": 4}, "🦓", "length"),
        ({"max_completion_tokens": 4}, "🦓", "length"),
        ({"temperature": 2, "top_p": 0.01}, ZEBRA, "stop"),
    ],
)
def test_where_an_answer_ends(ask, options, text, reason):
    (whole,) = ask(user("zebra"), **options).choices
    chunks = [chunk.choices[0] for chunk in ask(user("zebra"), stream=True, **options)]
    assert (whole.message.content, whole.finish_reason) == (text, reason)
    assert ("".join(chunk.delta.content or "" for chunk in chunks), chunks[-1].finish_reason) == (
        text,
        reason,
    )


def test_a_seed_repeats_a_sample(ask):
    texts = [ask(temperature=2, seed=seed).choices[0].message.content for seed in (1, 1, -2, 3, 4)]
    assert texts[0] == texts[1] == "".join(seqyard.load(EXPORT).reply(ASKED, temperature=2, seed=1))
    assert len(set(texts)) > 2


@pytest.mark.parametrize(
    ("options", "param", "message"),
    [
        ({"n": 2}, "n", "n is not supported"),
        ({"logprobs": True}, "logprobs", "not supported"),
        ({"frequency_penalty": 0.5}, "frequency_penalty", "not supported"),
        ({"response_format": {"type": "json_object"}}, "response_format", "not supported"),
        ({"tools": [{"type": "function", "function": {"name": "a"}}]}, "tools", "not supported"),
        ({"extra_body": {"top_k": 5}}, "top_k", "not supported"),
        ({"temperature": 3}, "temperature", "less than or equal to 2"),
        ({"max_tokens": 20_001}, "max_tokens", "20000"),
        ({"max_tokens": 1, "max_completion_tokens": 2}, None, "differ"),
        ({"messages": []}, "messages", "wanted a list of messages"),
        ({"messages": [{"role": "tool", "content": "3"}]}, "messages", "tool calls are not supported"),
        ({"messages": [{**ASKED[0], "name": "Ann"}]}, "messages", "'name' is not supported"),
        ({"messages": user("x" * 300), "stream": True}, "messages", r"3\d\d tokens, .* room for 256"),
        ({"messages": user("x" * 200_000)}, "messages", "200,000 characters"),
    ],
)
def test_what_is_not_supported_is_refused(ask, options, param, message):
    with pytest.raises(openai.BadRequestError, match=message) as refused:
        ask(**options)
    assert (refused.value.param, refused.value.type) == (param, "invalid_request_error")


def test_the_servers_guard_refuses_in_the_same_shape(ask, client, server):
    with pytest.raises(openai.AuthenticationError) as refused:
        client.with_options(api_key="wrong").models.list()
    assert "token" in refused.value.body["message"]
    with pytest.raises(openai.NotFoundError, match="only POST /v1/chat/completions"):
        client.embeddings.create(model="a", input="b")
    for body in ("[", "[1]", '{"\\ud83d": 1, "messages": "\\ud83d"}'):
        status, found = server.ask("/v1/chat/completions", body, Authorization=f"Bearer {TOKEN}")
        assert (status, found["error"]["type"]) == (400, "invalid_request_error")


def test_another_kind_of_model_is_no_chat_model():
    with serving(EXPORTS / "transformer") as server:
        status, found = server.ask("/v1/chat/completions", {"messages": ASKED})
        assert (status, found["error"]["code"]) == (404, "model_not_found")
        assert server.ask("/v1/models")[1]["data"] == []


def test_writing_stops_when_the_client_leaves_and_a_late_fault_is_an_event():
    """The model waits before its fifth token, so that the first character has to arrive before the rest."""
    export, calls, may_go_on, has_ended = seqyard.load(EXPORT), [], threading.Event(), threading.Event()

    def held(graph, *arguments):
        calls.append(graph)
        if len(calls) == 5:
            assert may_go_on.wait(60)
        try:
            return run_graph(graph, *arguments)
        except Abandoned:
            has_ended.set()
            raise

    export.call_graphs_through(held)
    batcher = Batcher(export, bool)
    with in_thread(batcher) as address, openai.OpenAI(base_url=address, api_key="a", max_retries=0) as client:
        with client.chat.completions.create(model="a", messages=ASKED, stream=True) as stream:
            assert [chunk.choices[0].delta.content for chunk in islice(stream, 2)] == ["", "猫"]
        while batcher.waiting:
            time.sleep(0.01)
        may_go_on.set()
        assert has_ended.wait(60)
        assert len(calls) == 5

        def failing(graph, *arguments):
            calls.append(graph)
            if len(calls) == 12:
                raise MemoryError
            return run_graph(graph, *arguments)

        export.call_graphs_through(failing)
        stream = client.chat.completions.create(model="a", messages=ASKED, stream=True)
        with pytest.raises(openai.APIError, match="not enough memory"):
            list(stream)


@contextmanager
def in_thread(batcher):
    metrics = Metrics()
    guarded = Guard(application(batcher, metrics, needs_token=False), "", None, metrics)
    server = uvicorn.Server(
        uvicorn.Config(guarded, http=Connection, lifespan="off", ws="none", log_config=None)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
