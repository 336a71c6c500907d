import pytest

from tests.support.cluster import Trace


@pytest.fixture
def api(service):
    return service.api


@pytest.fixture
def trace(tmp_path):
    return Trace(tmp_path / "trace")
