"""Choosing the devices to train on."""

from seqyard.backend import ON_TENSORFLOW
from seqyard.errors import InputError
from seqyard.training.distributed.cluster import Cluster
from seqyard.training.distributed.devices import Devices

if ON_TENSORFLOW:
    from seqyard.training.distributed.mirrored import Mirrored, strategy_for


def choose_devices(count: int | None, cluster: Cluster) -> Devices:
    """`count` of this process's devices. By default that is every GPU, or else the CPU."""
    if ON_TENSORFLOW:
        strategy = strategy_for(count, cluster)
        return Mirrored(cluster, strategy) if strategy else Devices(cluster)
    if (count or 1) > 1:
        raise InputError(
            f"training.devices: JAX trains on one device; {count} need KERAS_BACKEND=tensorflow."
        )
    return Devices(cluster)
