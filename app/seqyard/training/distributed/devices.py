"""The devices that a step is spread over. Each holds a replica of the model."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from seqyard.backend import Compiled, Tensor, device_name
from seqyard.training.distributed.cluster import Cluster


class Devices:
    """One device.

    Attributes:
        replicas: how many devices the whole cluster has.
        local: the numbers of this process's among them.
    """

    replicas, local = 1, range(1)

    def __init__(self, cluster: Cluster | None = None) -> None:
        self.cluster = cluster or Cluster()

    def scope(self) -> Any:
        """A variable that is made in it has a copy on each device."""
        return nullcontext()

    def on_each(self, function: Callable[..., Any], jit: bool, **options: Any) -> Compiled:
        """`function`, from a list of each local replica's arguments to a list of their results."""
        return Compiled(lambda parts: [function(*parts[0])], jit, **options)

    def summed(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Within `on_each`, the sums over all replicas."""
        return tensors

    def __str__(self) -> str:
        own = device_name(len(self.local))
        own = own if len(self.local) > 1 else f"the {own}"
        return own if self.cluster.size == 1 else f"{own} of each of {self.cluster.size} workers"
