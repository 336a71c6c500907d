import pytest

from restrap import Client


@pytest.fixture
def client(service):
    with Client(service.url) as connected:
        yield connected
