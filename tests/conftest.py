import os
import shutil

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


@pytest.fixture(scope="session")
def program():
    """Finds a program that `make test` installs. Without it a test skips, except in CI."""

    def find(name):
        found = shutil.which(name)
        if found is None:
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"{name} is not on PATH. `make test` installs it where it can.")
        return found

    return find


def pytest_make_parametrize_id(val, argname):
    # Packed files hold the time of writing, and every process must give a test the same name.
    return argname if isinstance(val, bytes) else None
