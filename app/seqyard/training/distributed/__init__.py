"""Training on several devices and hosts. `mirrored.py` and `workers.py` use TensorFlow's strategies."""

import os

from seqyard.errors import InputError
from seqyard.lazy import backend
from seqyard.startup import load_engine
from seqyard.training.distributed.cluster import Cluster, read_cluster


def join_cluster(quiet: bool = False) -> Cluster:
    """The cluster that `TF_CONFIG` describes, once all of it has come."""
    workers, own = read_cluster(os.environ.get("TF_CONFIG") or "{}")
    if len(workers) < 2:
        return Cluster()
    load_engine()
    if not backend.ON_TENSORFLOW:
        raise InputError("TF_CONFIG names several workers, which needs KERAS_BACKEND=tensorflow.")
    from seqyard.training.distributed.workers import connect  # It imports TensorFlow.

    return connect(workers, workers.index(own), quiet)
