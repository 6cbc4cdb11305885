import gc
import os
import random
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings

from seqyard.plugin.discovery import discover
from seqyard.plugin.registry import BUILT_IN_TASKS, Registry
from seqyard.plugin.task import TASKS
from support import eagerly

# Tiny models spend their time being traced and compiled, and gain nothing from threads or optimised code.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
if os.environ.get("KERAS_BACKEND") == "jax":  # TensorFlow's XLA aborts on these.
    QUICK_CODE = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level=0 {QUICK_CODE}")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("JAX_USE_SHARDY_PARTITIONER", "0")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection():
    """xdist's own process collects nothing, and so starts its workers without waiting for the engine."""
    import_module("preloaded")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder and cache, and starts with the built-in plugins alone."""
    random.seed(0)  # Keras draws its layers' seeds from it, which must not depend on the order of the tests.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEQYARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SEQYARD_PLUGINS", raising=False)
    Registry.forget(lambda origin: not origin.is_built_in)
    if TASKS.names() != list(BUILT_IN_TASKS):
        discover()


@pytest.fixture(autouse=True)
def eager(request):
    with eagerly() if request.node.get_closest_marker("eager") else nullcontext():
        yield


@pytest.fixture(autouse=True, scope="module")
def graph_optimizer(request):
    """TensorFlow's graph optimizer takes a fifth of a tiny run's time, so only a module that asks has it.

    Every command that is traced in a process of its own has it too.
    """
    from seqyard.backend import ON_TENSORFLOW

    if ON_TENSORFLOW:
        import tensorflow as tf

        is_wanted = getattr(request.module, "OPTIMISED_GRAPHS", False)
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not is_wanted})


@pytest.fixture(autouse=True, scope="module")
def kernels_kept():
    """Each new seed makes TensorFlow drop all its kernels, to restart those of `tf.random`.

    Here it does so only once the module has made such a kernel.
    """
    from seqyard.backend import ON_TENSORFLOW

    if not ON_TENSORFLOW:
        yield
        return
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.eager.context import context
    from tensorflow.python.framework import random_seed

    drop, get_seed, draws = pywrap_tfe.TFE_ContextClearCaches, random_seed.get_seed, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(random_seed, "get_seed", lambda seed: draws.append(seed) or get_seed(seed))
        patch.setattr(pywrap_tfe, "TFE_ContextClearCaches", lambda handle: draws and drop(handle))
        yield
    context().clear_kernel_cache()


@pytest.fixture(autouse=True, scope="module")
def graphs_released():
    """The traced graphs would otherwise come to gigabytes."""
    from seqyard import backend

    with backend.graphs_released():
        yield
    gc.collect()
    gc.freeze()  # The next module's collection need not read what is left.


@pytest.fixture
def public_data():
    if not os.environ.get("SEQYARD_TEST_DATA"):
        pytest.skip("SEQYARD_TEST_DATA does not name the folder of public data sets")
    return Path(os.environ["SEQYARD_TEST_DATA"])
