"""Training on several devices and hosts. `mirrored.py` and `workers.py` use TensorFlow's strategies."""

import os
from typing import TYPE_CHECKING

from seqyard.errors import InputError
from seqyard.lazy import backend
from seqyard.startup import load_engine
from seqyard.training.distributed.cluster import Cluster, read_cluster

if TYPE_CHECKING:
    from seqyard.training.distributed.devices import Devices


def join_cluster(quiet: bool = False) -> Cluster:
    """The cluster that `TF_CONFIG` describes, once all of it has come."""
    workers, own = read_cluster(os.environ.get("TF_CONFIG") or "{}")
    if len(workers) < 2:
        return Cluster()
    load_engine()
    if not backend.ON_TENSORFLOW:
        raise InputError("TF_CONFIG names several workers, which needs KERAS_BACKEND=tensorflow.")
    from seqyard.training.distributed.workers import connect

    return connect(workers, workers.index(own), quiet)


def choose_devices(count: int | None, cluster: Cluster) -> "Devices":
    """`count` of this process's devices. By default that is every GPU, or else the CPU."""
    from seqyard.training.distributed.devices import Devices

    if backend.ON_TENSORFLOW:
        from seqyard.training.distributed.mirrored import Mirrored, strategy_for

        strategy = strategy_for(count, cluster)
        return Mirrored(cluster, strategy) if strategy else Devices(cluster)
    if (count or 1) > 1:
        raise InputError(
            f"training.devices: JAX trains on one device; {count} need KERAS_BACKEND=tensorflow."
        )
    return Devices(cluster)
