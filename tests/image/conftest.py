import pytest

from engines import VARIANT, engine_for


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    built = engine_for(VARIANT, tmp_path_factory.mktemp("image"))
    yield built
    built.remove()
