"""The processes that train one run together. Usually there is one."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.errors import InputError


class Cluster:
    """One process alone. The chief is the worker that validates and writes the run folder.

    Every worker must make the same calls in the same order, as each call waits for all of them.
    """

    size, rank = 1, 0
    strategy: Any = None

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def exchange(self, message: bytes) -> list[bytes]:
        """Every worker's message, the chief's first."""
        return [message]

    @contextmanager
    def together(self) -> Iterator[None]:
        """An error that leaves this scope on one worker is raised on all."""
        yield

    def gather(self, value: Any) -> list[Any]:
        """Every worker's JSON value."""
        if self.size == 1:
            return [value]
        return [json.loads(message) for message in self.exchange(json.dumps(value).encode())]

    def gather_arrays(self, arrays: Mapping[str, Any]) -> list[dict[str, Array]]:
        if self.size == 1:
            return [dict(arrays)]
        np.savez(file := io.BytesIO(), **arrays)
        return [dict(np.load(io.BytesIO(message))) for message in self.exchange(file.getvalue())]

    def share_weights(self, model: Any) -> None:
        """Gives every worker the chief's weights."""
        if self.size > 1:
            own = {str(i): weight for i, weight in enumerate(model.get_weights())} if self.is_chief else {}
            model.set_weights(list(self.gather_arrays(own)[0].values()))


def read_cluster(text: str) -> tuple[tuple[str, ...], str]:
    """The workers' names with the chief's first, and this process's."""
    example = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
    try:
        config = json.loads(text)
        cluster, task = config.get("cluster", {}), config.get("task", {})
        own = f"{task.get('type')} {task.get('index', 0)}"
        others = sorted(set(cluster) - {"chief", "worker"})
        places = {
            f"{job} {index}": address
            for job in ("chief", "worker")
            for index, address in enumerate(cluster.get(job, []))
        }
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"TF_CONFIG should be JSON such as {example}: {error}.") from None
    if len(places) + len(others) < 2:
        return (), own
    if others or "chief 1" in places:
        raise InputError(f"TF_CONFIG may list workers and one chief; found {(others or ['two chiefs'])[0]}.")
    for name, address in places.items():
        if not str(address).rpartition(":")[2].isdigit() or list(places.values()).count(address) > 1:
            raise InputError(f"TF_CONFIG: {name} needs a host:port of its own; found {address!r}.")
    if own not in places:
        raise InputError(f"TF_CONFIG: its task is {own}, and its cluster has {', '.join(places)}.")
    return tuple(places), own
