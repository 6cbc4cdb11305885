import os
from pathlib import Path

import pytest
from hypothesis import settings

from seqyard.plugin.discovery import discover
from seqyard.startup import load_engine

load_engine()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder and cache, and starts with the built-in plugins alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEQYARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SEQYARD_PLUGINS", raising=False)
    discover()


@pytest.fixture
def public_data():
    if not os.environ.get("SEQYARD_TEST_DATA"):
        pytest.skip("SEQYARD_TEST_DATA does not name the folder of public data sets")
    return Path(os.environ["SEQYARD_TEST_DATA"])
