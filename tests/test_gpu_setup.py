"""What can be checked about GPUs and containers with neither at hand."""

import json
import math
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import tensorflow as tf
import yaml
from tensorflow.python.framework import config

import seqyard
from forked import Forked
from seqyard import InputError
from seqyard.api import doctor
from seqyard.backend import Compiled
from seqyard.startup import load_engine
from seqyard.training.distributed import gpu
from support import ROOT, TINY


@pytest.mark.parametrize(
    ("environment", "driver", "packages", "cause"),
    [
        ({"SEQYARD_IMAGE": "cpu"}, 0, [], "VARIANT=gpu"),
        ({"CUDA_VISIBLE_DEVICES": ""}, 0, [], "hides them all"),
        ({"SEQYARD_IMAGE": "gpu"}, None, [], "--gpus all"),
        ({}, None, [], "there is no NVIDIA driver"),
        ({"CUDA_VISIBLE_DEVICES": "7"}, 100, [], "among CUDA_VISIBLE_DEVICES=7 .CUDA error 100"),
        ({}, 0, ["tensorflow_cpu"], "tensorflow-cpu is installed"),
        ({}, 0, ["tensorflow"], "CUDA libraries are not installed"),
        ({}, 0, ["nvidia-cudnn-cu12"], "too old"),
        ({}, 0, ["tensorflow", "nvidia-cudnn-cu12"], "this TensorFlow was built without CUDA"),
    ],
)
def test_a_missing_gpu_has_its_likely_cause(environment, driver, packages, cause, monkeypatch):
    def open_driver(name):
        if driver is None:
            raise OSError(name)
        return SimpleNamespace(cuInit=lambda _: driver)

    monkeypatch.setattr(gpu, "os", SimpleNamespace(environ=environment))
    monkeypatch.setattr(gpu, "ctypes", SimpleNamespace(CDLL=open_driver))
    found = [SimpleNamespace(name=name, version="1") for name in packages]
    monkeypatch.setattr(gpu, "metadata", SimpleNamespace(distributions=lambda: found))
    monkeypatch.setattr(gpu, "has_gpu", lambda: False)
    monkeypatch.setattr(gpu, "_CONTAINER_MARKS", ())
    monkeypatch.setattr("tensorflow.test.is_built_with_cuda", lambda: "without CUDA" not in cause)
    with pytest.raises(InputError, match=cause):
        seqyard.train("sort", require_gpu=True)
    assert not Path("runs").exists()


def test_memory_grows_unless_the_user_says_otherwise(monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "true")
    load_engine()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "true"


def test_compose_publishes_ports_only_on_loopback():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"].values()
    assert [port for service in services for port in service.get("ports", [])] == [
        "127.0.0.1:6006:6006",
        "127.0.0.1:8000:8000",
    ]


def test_the_gpu_image_pins_the_same_tensorflow_and_all_of_its_cuda():
    from importlib import metadata

    from packaging.requirements import Requirement

    text = "".join((ROOT / name).read_text() for name in ("requirements.txt", "requirements-gpu.txt"))
    pins = dict(line.split("==")[:2] for line in text.splitlines() if not line.startswith("#"))
    assert pins["tensorflow[and-cuda]"] == pins["tensorflow"]
    cuda = [Requirement(line) for line in metadata.requires("tensorflow") if "and-cuda" in line]
    assert cuda and all(pins[wanted.name] in wanted.specifier for wanted in cuda)


@pytest.mark.parametrize(("system", "cause"), [("win32", "WSL 2"), ("darwin", "needs Linux")])
def test_off_linux_no_driver_is_advised(system, cause, monkeypatch):
    monkeypatch.setattr(gpu, "sys", SimpleNamespace(platform=system))
    assert cause in gpu.likely_cause()


@pytest.mark.parametrize(
    ("capability", "cudnn", "notice"),
    [
        ((5, 2), "9.10.2.21", "older than Pascal"),
        ((6, 1), "9.11.0.98", "nvidia-cudnn-cu12<9.11"),
        ((7, 0), "9.29.0.40", "nvidia-cudnn-cu12<9.11"),
        ((7, 0), "9.10.2.21", None),
        ((7, 5), "9.29.0.40", None),
        ((9, 0), "9.10.2.21", None),
        ((12, 0), "9.10.2.21", "the driver compiles them"),
    ],
)
def test_a_card_that_will_fail_or_start_slowly_is_named(capability, cudnn, notice, monkeypatch):
    monkeypatch.setattr(gpu, "gpu_names", lambda: ["Card"] * 2)
    monkeypatch.setattr(gpu, "gpu_capabilities", lambda: [capability] * 2)
    monkeypatch.setattr(gpu, "installed", lambda: {"nvidia-cudnn-cu12": cudnn})
    assert [notice in found for found in gpu.card_notices()] == ([True] if notice else [])


def test_the_cards_and_the_cudnn_are_those_that_tensorflow_is_built_for():
    headers = Path(tf.sysconfig.get_include())
    text = "".join(
        f.read_text() for name in ("cuda_config.h", "cudnn_version.h") for f in headers.rglob(name)
    )
    if not (built := re.search(r"TF_CUDA_COMPUTE_CAPABILITIES (\d[\d, ]+)", text)):
        pytest.skip("this TensorFlow has no CUDA headers")
    cards = [divmod(int(number), 10) for number in built[1].split(",")]
    assert (min(cards), max(cards)[0]) == (gpu._OLDEST, gpu._NEWEST_BUILT)
    version = ".".join(re.search(rf"define CUDNN_{part} (\d+)", text)[1] for part in ("MAJOR", "MINOR"))
    assert f"nvidia-cudnn-cu12=={version}." in (ROOT / "requirements-gpu.txt").read_text()


@pytest.mark.parametrize("is_on", [False, True])
@pytest.mark.eager
def test_only_a_step_that_asks_has_tensor_float_or_determinism(is_on, monkeypatch):
    seen, prepared = set(), Compiled._prepared

    def watched(self, arguments):
        graph, tensors = prepared(self, arguments)

        def call(*tensors):
            switches = config.tensor_float_32_execution_enabled(), config.is_op_determinism_enabled()
            seen.add((self._make.args[0].__name__ == "_whole_step", *switches))
            return graph(*tensors)

        return call, tensors

    monkeypatch.setattr(Compiled, "_prepared", watched)
    settings = {"training.tf32": is_on, "training.deterministic": is_on, "params.max_length": 3}
    seqyard.train("sort", steps=2, overrides=TINY | settings, quiet=True)
    assert seen == {(True, is_on, is_on), (False, False, is_on)}
    assert config.tensor_float_32_execution_enabled() and not config.is_op_determinism_enabled()


@pytest.mark.parametrize(
    "error",
    [
        tf.errors.ResourceExhaustedError(None, None, "failed to allocate memory"),
        tf.errors.InternalError(None, None, "Failed copying input tensor: Dst tensor is not initialized."),
    ],
)
def test_running_out_of_memory_outside_a_step_is_one_line(error, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("seqyard.training.loop.TrainStep", fail)
    with pytest.raises(InputError, match="not enough memory"):
        seqyard.train("sort", overrides=TINY, quiet=True)


def test_the_doctor_passes_a_machine_with_no_gpu_unless_one_is_required(monkeypatch):
    report = json.loads(Forked("doctor", "--json", CUDA_VISIBLE_DEVICES="-1").ended(0).stdout)
    found = {finding["name"]: finding for finding in report["findings"]}
    assert report["healthy"] and "hides them all" in found["GPUs"]["advice"]
    assert tf.__version__ in found["engine"]["found"]
    assert 1 < float(found["5 steps on the CPU"]["found"].split()[1]) < 3  # Guessing gives about ln 15.
    monkeypatch.setattr(doctor, "_trial_loss", lambda _: 2.0)
    monkeypatch.setattr("seqyard.backend.gpu_names", list)
    assert [one.name for one in seqyard.doctor(require_gpu=True) if one.status == "failed"] == ["GPUs"]


def test_the_doctor_finds_the_card_that_disagrees_or_crashes(monkeypatch):
    def loss(devices):
        if devices == "4,5,7":
            raise ChildProcessError("status -11")
        return {"-1": 2.0, "4": 2.0001, "5": 2.1, "7": math.nan}[devices]

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")
    monkeypatch.setattr(doctor, "_trial_loss", loss)
    assert [one.status for one in doctor._trials(3, spreads=True)] == ["ok", "ok", *["failed"] * 3]
