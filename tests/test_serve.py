"""`seqyard serve`, over real connections."""

import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import seqyard
from servers import serving
from support import EXPORTS, ROOT, cli, slow, write

pytestmark = pytest.mark.filterwarnings("ignore:.*(tokens are unknown|length limit)")
STORED = ROOT / "tests/runs/format-2"


def lines_of(name):
    return json.loads((STORED / name / "answers.json").read_text("utf-8"))["lines"]


@pytest.fixture(scope="module")
def server():
    with serving(EXPORTS / "transformer") as started:
        yield started


def test_it_gives_what_predict_gives(server):
    lines = [*lines_of("transformer"), "", "<b>é"]
    printed = cli("predict", EXPORTS / "transformer", "--json", "--nbest", 2, stdin="\n".join(lines)).stdout
    assert server.outputs("/predict", lines, nbest=2) == list(map(json.loads, printed.splitlines()))
    assert server.outputs("/predict", []) == []
    assert set(server.ask("/openapi.json")[1]["paths"]) >= {"/predict", "/generate", "/score", "/health"}
    assert server.ask("/docs")[0] == 200


def test_concurrent_requests_are_batched_and_a_bad_one_fails_alone(server):
    words = " ".join(lines_of("transformer"))
    lines = [words[n % 7 :][: 1 + n % 11] if n % 20 else "a " * 9000 for n in range(120)]
    with ThreadPoolExecutor(24) as pool:
        found = list(pool.map(lambda line: server.ask("/predict", {"inputs": [line]}), lines))
    export = seqyard.load(EXPORTS / "transformer")
    for line, (status, body) in zip(lines, found, strict=True):
        if len(line) > 100:
            assert (status, body["detail"][:7]) == (422, "line 1:")
        else:
            assert body["outputs"][0]["answer"] == export.predict([line])[0]
    metrics = dict(re.findall(r"^seqyard_batch_lines_(\w+) (.*)", server.ask("/metrics")[1], re.MULTILINE))
    assert float(metrics["sum"]) > 2 * float(metrics["count"])


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/predict", {"inputs": ["a"] * 1001}, 422, "1,001 lines, and the limit is 1,000"),
        ("/predict", {"inputs": "a"}, 422, "inputs: Input should be a valid list"),
        ("/predict", {"inputs": ["a", 1]}, 422, "inputs.1: Input should be a valid string"),
        ("/predict", {"inputs": ["a", "\ud800"]}, 422, "half of a character"),
        ("/predict", {"inputs": ["a"], "beams": 2}, 422, "beams: Extra inputs"),
        ("/predict", {"inputs": ["a"], "beam": 33}, 422, "less than or equal to 32"),
        ("/predict", {"inputs": ["a"], "beam": 1, "nbest": 2}, 422, "nbest should be"),
        ("/predict", "a line", 422, "should be a JSON object"),
        ("/predict", "[]", 422, "should be a JSON object"),
        ("/score", {"inputs": ["a"]}, 422, "no language model"),
        ("/forecast", {"inputs": ["a"]}, 422, "makes no forecasts"),
        ("/generate", {"inputs": ["a"] * 101}, 422, "the limit is 20,000"),
        ("/predict", [b" " * 100_000] * 11, 413, "1,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(server, path, body, status, cause):
    found = server.ask(path, body)
    assert found[0] == status
    assert cause in found[1]["detail"]
    schema = server.ask("/openapi.json")[1]
    named = schema["paths"][path]["post"]["responses"][str(status)]["content"]["application/json"]["schema"]
    fields = schema["components"]["schemas"][named["$ref"].rpartition("/")[2]]["properties"]
    assert {name: field["type"] for name, field in fields.items()} == dict.fromkeys(found[1], "string")


def test_a_large_body_is_refused_before_it_is_sent(server):
    assert server.ask("/predict", b"", **{"Content-Length": str(10**10)})[0] == 413


def test_a_port_in_use(server):
    said = cli("serve", EXPORTS / "tagger", "--port", server.port, status=2).stderr
    assert said.startswith(f"error: cannot serve on 127.0.0.1:{server.port}: Address already in use")


def test_a_forecast_brings_the_warnings_of_the_command_each_time_and_no_silent_nulls():
    lines = lines_of("forecaster")
    lines = [*lines[:3], lines[0], lines[3]]
    said = cli("predict", EXPORTS / "forecaster", "--input", write("rows.csv", "\n".join(lines))).stderr
    wanted = [line.removeprefix("warning: ").replace("rows.csv", "the input") for line in said.splitlines()]
    assert len(wanted) == 2
    with serving(EXPORTS / "forecaster") as server:
        for _ in range(2):
            body = server.ask("/predict", {"inputs": lines})[1]
            notices = body["notices"] + body["outputs"][0]["notices"]
            assert [notice["message"] for notice in notices] == wanted
        status, refusal = server.ask("/predict", {"inputs": [*lines_of("forecaster"), "2024-03-01,1e300"]})
        assert (status, "the forecast overflows" in refusal["detail"]) == (422, True)


def test_odd_input_is_answered_or_refused(server):
    lines = ["\x00", "a\nb", "\r", "a\tb", "\ufeff", "\u0301", "\uffff", "</s>", "\ufdfa" * 300]
    bodies = [b"", b"\xff\xfe", b"[" * 100_000, b"null", {"\ud800": 1}, {"inputs": [], "beam": 10**400}]
    for body in (*({"inputs": [line], "beam": 1} for line in lines), *bodies):
        status, found = server.ask("/predict", body)
        assert (status, *found) in [(200, "outputs"), (422, "detail")]


def test_a_token():
    with serving(EXPORTS / "tagger", SEQYARD_TOKEN="sesame") as server:
        for given, status in (("", 401), ("Bearer sesam", 401), ("Bearer é", 401), ("bearer sesame", 200)):
            assert server.ask("/predict", {"inputs": ["a"]}, Authorization=given)[0] == status
        assert [server.ask(path)[0] for path in ("/health", "/", "/metrics")] == [200, 200, 401]
        assert server.ask("/model", Authorization="Bearer x")[1]["detail"].startswith("the token is wrong")
        for path, methods in server.ask("/openapi.json")[1]["paths"].items():
            for method, operation in methods.items():
                is_refused = server.ask(path, {} if method == "post" else None)[0] == 401
                assert is_refused == ("security" in operation)
                assert is_refused == ("401" in operation["responses"] or "4XX" in operation["responses"])


def test_a_new_version_is_picked_up_with_no_request_dropped_and_a_damaged_one_is_not():
    shutil.copytree(EXPORTS / "tagger", "served")
    with serving("served") as server, ThreadPoolExecutor(4) as pool:

        def until_labelled():
            while "spans" in (found := server.outputs("/predict", ["to rome"])[0]):
                time.sleep(0.01)
            return found["answer"]

        clients = [pool.submit(until_labelled) for _ in range(4)]
        Path(shutil.copytree(EXPORTS / "classifier/1", "draft"), "weights.bin").write_bytes(b"cut")
        Path("draft").rename("served/2")
        assert "still serving served/1, as served/2/weights.bin" in server.process.stderr.readline()
        shutil.copy(EXPORTS / "classifier/1/weights.bin", "served/2")
        assert [client.result() for client in clients] == seqyard.load("served").predict(["to rome"]) * 4
        assert server.ask("/health")[1]["version"] == 2


@pytest.mark.parametrize("place", [EXPORTS / "gpt2", slow(STORED / "gpt2")], ids=["export", "run"])
def test_a_language_model(place):
    run, lines = seqyard.load(EXPORTS / "gpt2"), lines_of("gpt2")
    with serving(place) as server:
        scores = [one["log_probability"] for one in server.outputs("/score", lines)]
        assert scores == pytest.approx(run.score(lines), rel=1e-4)
        wanted = [{"input": "the", "answer": run.generate("the", tokens=5, seed=3)}]
        assert server.outputs("/generate", ["the"], tokens=5, seed=3) == wanted
