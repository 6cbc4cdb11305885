"""Many clients of one `seqyard serve`, each sending one line a request. Every answer is checked."""

import asyncio
import json
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from processes import SEQYARD

Pair = tuple[str, str]  # A line, and the answer that `predict` gave


def load_test(export: Path, pairs: Sequence[Pair], requests: int) -> dict[str, object]:
    with subprocess.Popen(
        [*SEQYARD, "serve", export, "--port=0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            port = int(server.stderr.readline().rstrip("/\n").rpartition(":")[2])
            alone, wrong = asyncio.run(_send(port, pairs, len(pairs), 1))
            seconds, memory = 0.0, []
            for _ in range(5):
                taken, more = asyncio.run(_send(port, pairs, requests // 5, 32))
                seconds, wrong = seconds + taken, wrong + more
                memory.append(_megabytes(port))
        finally:
            server.terminate()
    return {
        "one_client_a_second": round(len(pairs) / alone),
        "32_clients_a_second": round(requests / seconds),
        "requests": requests,
        "wrong_or_lost": wrong,
        "mb_after_each_fifth": memory,
    }


async def _send(port: int, pairs: Sequence[Pair], count: int, clients: int) -> tuple[float, int]:
    """The seconds taken, and how many answers were not right."""
    work, started = islice(cycle(pairs), count), time.perf_counter()
    right = await asyncio.gather(*(_client(port, work) for _ in range(clients)))
    return time.perf_counter() - started, count - sum(right)


async def _client(port: int, work: Iterator[Pair]) -> int:
    """It speaks HTTP by hand, since a library's client would take much of the cores that the server needs."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    right = 0
    for line, wanted in work:
        body = json.dumps({"inputs": [line]}).encode()
        writer.write(
            b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        length = re.findall(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[0]
        outputs = json.loads(await reader.readexactly(int(length))).get("outputs", [])
        right += [(one["input"], one["answer"]) for one in outputs] == [(line, wanted)]
    writer.close()
    return right


def _megabytes(port: int) -> int:
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        return round(float(re.findall(rb"\nprocess_resident_memory_bytes (\S+)", page.read())[0]) / 1e6)
