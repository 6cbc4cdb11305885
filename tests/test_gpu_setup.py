"""What can be checked about GPUs and containers with neither at hand."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import seqyard
from seqyard import InputError
from seqyard.startup import load_engine
from seqyard.training.distributed import gpu
from support import ROOT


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
    ],
)
def test_a_missing_gpu_has_its_likely_cause(environment, driver, packages, cause, monkeypatch):
    def open_driver(name):
        if driver is None:
            raise OSError(name)
        return SimpleNamespace(cuInit=lambda _: driver)

    monkeypatch.setattr(gpu, "os", SimpleNamespace(environ=environment))
    monkeypatch.setattr(gpu, "ctypes", SimpleNamespace(CDLL=open_driver))
    found = [SimpleNamespace(name=name) for name in packages]
    monkeypatch.setattr(gpu, "metadata", SimpleNamespace(distributions=lambda: found))
    monkeypatch.setattr(gpu, "has_gpu", lambda: False)
    monkeypatch.setattr(gpu, "_CONTAINER_MARKS", ())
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
    pins = dict(line.split("==") for line in text.splitlines() if not line.startswith("#"))
    assert pins["tensorflow[and-cuda]"] == pins["tensorflow"]
    cuda = [Requirement(line) for line in metadata.requires("tensorflow") if "and-cuda" in line]
    assert cuda and all(pins[wanted.name] in wanted.specifier for wanted in cuda)
