import pytest

from tests.support.cluster import Trace


@pytest.fixture
def api(service):
    return service.api


@pytest.fixture
def trace(tmp_path):
    return Trace(tmp_path / "trace")


@pytest.fixture
def gate(tmp_path):
    """A rigged job waits `until` this file is made, so that no test has to race it."""
    return tmp_path / "gate"
