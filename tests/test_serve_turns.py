"""No client of `seqyard serve` holds up another, and nothing holds up its stop."""

import asyncio
import json
import threading
import warnings

import pytest
import uvicorn

import seqyard
from seqyard.serving import connections, guard
from seqyard.serving.batcher import Batcher, Busy
from seqyard.serving.calls import run_graph, warnings_to_calls
from seqyard.serving.metrics import Metrics
from servers import serving
from support import EXPORTS

WAITING = "seqyard_waiting_lines"
HUGE = {"inputs": ["abcde" * 198] * 1000, "beam": 32}  # It takes over ten minutes.


def request(path, body):
    text = json.dumps(body)
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


@pytest.fixture(scope="module")
def server():
    with serving(EXPORTS / "transformer") as started:
        yield started


def test_others_are_answered_beside_a_huge_request_which_is_dropped_when_its_client_leaves(server):
    with server.sent(request("/predict", HUGE)):
        server.wait_for(WAITING, bool)
        assert [one["answer"] for one in server.outputs("/predict", ["ab"])] == ["B A"]
        assert [one["answer"] for one in server.outputs("/predict", ["ab"] * 400)] == ["B A"] * 400
        assert server.metric(WAITING) == 1000
    server.wait_for('seqyard_requests_total{path="/predict",status="499"}', bool)
    assert server.metric(WAITING) == 0


def test_a_sliced_request_keeps_its_order_and_its_line_numbers(server):
    lines = ["abcde"[n % 5 :] + "edcba"[: n % 3] for n in range(600)]
    wanted = [best.text for (best,) in seqyard.load(EXPORTS / "transformer").answers(lines)]
    found = server.outputs("/predict", lines)
    assert [(one["input"], one["answer"]) for one in found] == list(zip(lines, wanted, strict=True))
    status, refusal = server.ask("/predict", {"inputs": [*lines[:432], "a " * 9000, *lines[432:]]})
    assert (status, refusal["detail"][:9]) == (422, "line 433:")


def test_sigterm_finishes_what_it_can_and_refuses_the_rest():
    with serving(EXPORTS / "transformer", fork=False) as server:
        huge = server.sent(request("/predict", HUGE))
        server.wait_for(WAITING, bool)
        late = server.sent((whole := request("/predict", {"inputs": ["ab"]}))[:-1])
        with huge, late:
            server.ask("/health")
            server.process.terminate()
            late.sendall(whole[-1:])
            assert late.recv(12) == b"HTTP/1.1 200"
            assert huge.recv(12) == b"HTTP/1.1 503"
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.process.stderr.read()


class Echo:
    """Work that runs a graph for each line."""

    def __init__(self, lines, cost=1):
        self.inputs, self._cost = lines, cost

    def costs(self, run):
        return [self._cost] * len(self.inputs)

    def group(self, run):
        return "echo"

    def is_table(self, run):
        return False

    def outputs(self, run, lines):
        for line in lines:
            if line.startswith("odd"):
                warnings.warn(f"{line} is odd", stacklevel=1)
        return [run_graph(run.graph, line) for line in lines]


class Gated:
    """A model whose graph notes each line, and then waits for a permit."""

    def __init__(self):
        self.begun, self.permits = [], threading.Semaphore(0)
        self.batcher = Batcher(self, lambda lines: None)

    def graph(self, line):
        self.begun.append(line)
        assert self.permits.acquire(timeout=60)
        return line

    async def ask(self, *works, until):
        """Returns once `until` lines have been begun."""
        tasks = [asyncio.create_task(self.batcher.answer(work)) for work in works]
        async with asyncio.timeout(60):
            await asyncio.sleep(0.01)
            while len(self.begun) < until:
                await asyncio.sleep(0.001)
        return tasks


def test_more_large_requests_than_threads_take_turns():
    async def main():
        model = Gated()
        tasks = await model.ask(*(Echo([name] * 50, 30_000) for name in "abcde"), until=3)
        for count in range(4, 16):
            model.permits.release()
            await model.ask(until=count)
        assert min(map(model.begun.count, "abcde")) >= 2
        model.permits.release(250)
        assert [one.outputs for one in await asyncio.gather(*tasks)] == [[name] * 50 for name in "abcde"]

    asyncio.run(main())


def test_abandoned_work_ends_before_its_next_graph():
    async def main():
        model = Gated()
        (running,) = await model.ask(Echo(["running"] * 9), until=1)
        waiting, wanted = await model.ask(Echo(["waiting"]), Echo(["wanted"]), until=1)
        running.cancel()
        waiting.cancel()
        model.permits.release(99)
        await wanted
        assert model.begun == ["running", "wanted"]

    asyncio.run(main())


def test_a_full_queue_refuses_at_once_and_loses_nothing():
    async def main():
        model = Gated()
        large = await model.ask(*(Echo([name] * 1000, 100) for name in "abcd"), until=3)
        with pytest.raises(Busy):
            await model.batcher.answer(Echo(["e"], 9000))
        small = await model.ask(Echo(["small"]), until=4)
        model.permits.release(4001)
        found = [one.outputs for one in await asyncio.gather(*large, *small)]
        assert found == [*([name] * 1000 for name in "abcd"), ["small"]]

    asyncio.run(main())


def test_a_warning_goes_to_its_own_client_each_time():
    async def main():
        model = Gated()
        model.permits.release(99)
        tasks = await model.ask(*(Echo([line]) for line in ("a", "odd 1", "b", "odd 2", "odd 1")), until=1)
        return [one.warnings for one in await asyncio.gather(*tasks)]

    with warnings_to_calls():
        assert asyncio.run(main()) == [[], ["odd 1 is odd"], [], ["odd 2 is odd"], ["odd 1 is odd"]]


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (b"", []),
        (b"POST /predict HTTP/1.1\r\nHost: local", []),
        (b"GET / HTTP/1.1\r\n\r\nGET / HT", [b"200"]),
        (request("/predict", {"inputs": []})[:-1], [b"408"]),
    ],
    ids=["nothing", "headers", "the second headers", "body"],
)
def test_a_stalled_client_is_cut_off_but_not_one_that_waits_for_its_answer(monkeypatch, sent, statuses):
    monkeypatch.setattr(connections, "_HEADER_SECONDS", 0.2)
    monkeypatch.setattr(guard, "BODY_SECONDS", 0.2)

    async def slow_app(scope, receive, send):
        await asyncio.sleep(0.4)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})

    async def main():
        app = guard.Guard(slow_app, "", None, Metrics())
        config = uvicorn.Config(app, ws="none", log_config=None, timeout_keep_alive=600)
        state = uvicorn.server.ServerState()
        listening = asyncio.get_running_loop().create_server(
            lambda: connections.Connection(config, state, {}), "127.0.0.1", 0
        )
        async with await listening as listener, asyncio.timeout(60):
            reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
            writer.write(sent)
            received = await reader.read()
            writer.close()
        return [response[:3] for response in received.split(b"HTTP/1.1 ")[1:]]

    assert asyncio.run(main()) == statuses


def test_endless_headers_are_cut_off(server):
    with server.sent(b"GET / HTTP/1.1\r\nLong: ") as connection, pytest.raises(ConnectionError):
        for _ in range(100):
            connection.sendall(b"a" * 1_000_000)
