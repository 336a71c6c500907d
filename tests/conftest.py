import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import serve

settings.register_profile(
    "restrap",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("restrap")


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A real `restrap serve` with two workers, at `service.url`."""
    with serve(tmp_path_factory.mktemp("service")) as server:
        yield server.ready()


@pytest.fixture(scope="session")
def served(service):
    """`served(spec, data)` is `restrap.run(spec, data)`, run over HTTP."""
    return service.api.run
