"""Several devices, under one of TensorFlow's mirrored strategies."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import tensorflow as tf

from seqyard.backend import Compiled, Tensor, has_gpu
from seqyard.errors import InputError
from seqyard.training.distributed.cluster import Cluster
from seqyard.training.distributed.devices import Devices


class Mirrored(Devices):
    def __init__(self, cluster: Cluster, strategy: Any) -> None:
        super().__init__(cluster)
        self._strategy = strategy
        each = len(strategy.extended.worker_devices)
        self.replicas, self.local = each * cluster.size, range(each * cluster.rank, each * (cluster.rank + 1))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Each replica updates its own copy, and they stay equal because all apply the same gradient."""

        def unmerged(proceed: Callable[..., Any], **options: Any) -> Any:
            return proceed(**options | {"aggregation": tf.VariableAggregation.NONE})

        with self._strategy.scope(), tf.variable_creator_scope(unmerged):
            yield

    def on_each(self, function: Callable[..., Any], jit: bool, **options: Any) -> Compiled:
        strategy = self._strategy
        if jit and len(self.local) > 1 and not has_gpu():
            raise InputError(
                "training.jit: XLA cannot reach a second logical CPU. Lower training.devices to 1."
            )
        own = tf.function(function, jit_compile=True, autograph=options["autograph"]) if jit else function

        def run(parts: Any) -> Any:
            spread = strategy.experimental_distribute_values_from_function(
                lambda context: parts[context.replica_id_in_sync_group - self.local.start]
            )
            return strategy.experimental_local_results(strategy.run(own, spread))

        return Compiled(run, False, **options)

    def summed(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        placed = list(map(tf.identity, tensors))  # A variable's read names no device.
        return list(tf.distribute.get_replica_context().all_reduce("SUM", placed))


def strategy_for(count: int | None, cluster: Cluster) -> Any:
    """None for one device."""
    if cluster.strategy:
        counts = cluster.gather(len(cluster.strategy.extended.worker_devices))
        if len({*counts, count or counts[0]}) > 1:
            raise InputError(
                f"the workers have {' and '.join(map(str, counts))} devices"
                + (f", and training.devices is {count}" if count else "")
                + ". Each uses all that it sees, and they need as many each: set CUDA_VISIBLE_DEVICES."
            )
        return cluster.strategy
    if count == 1 or not (count or has_gpu()):
        return None
    if not has_gpu() and not tf.config.get_logical_device_configuration(cpu := _cpu()):
        with suppress(RuntimeError):  # Once TensorFlow has been used, its devices are fixed.
            tf.config.set_logical_device_configuration(
                cpu, [tf.config.LogicalDeviceConfiguration()] * (count or 1)
            )
    found = [device.name for device in tf.config.list_logical_devices("GPU" if has_gpu() else "CPU")]
    if len(found) < (count or 1):
        cause = "" if has_gpu() else " A CPU can be split only before TensorFlow is first used."
        raise InputError(f"training.devices is {count}, and TensorFlow has {', '.join(found)}.{cause}")
    if len(found[:count]) == 1:
        return None
    return tf.distribute.MirroredStrategy(
        found[:count], None if has_gpu() else tf.distribute.ReductionToOneDevice()
    )


def _cpu() -> Any:
    return tf.config.list_physical_devices("CPU")[0]
