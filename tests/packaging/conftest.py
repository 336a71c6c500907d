import os
import shutil

import pytest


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
