import os
import shutil
import subprocess
from functools import partial

import pytest

from engines import VARIANTS, Buildah, Docker, ImageStore


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """A function from a variant to its engine."""
    if shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0:
        yield Docker
        return
    assert shutil.which("buildah") and shutil.which("debootstrap") and os.geteuid() == 0, (
        "the image needs a Docker engine, or else buildah and debootstrap, run as root"
    )
    store = ImageStore(tmp_path_factory.mktemp("image"))
    yield partial(Buildah, store)
    store.clear()


@pytest.fixture(scope="module")
def engine(request, build):
    if request.param not in VARIANTS:
        pytest.skip(f"VARIANT does not name {request.param}")
    built = build(request.param)
    yield built
    built.remove()
