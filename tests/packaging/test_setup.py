"""The scripts behind `make run` and `make test`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import Process, is_running, wait_for

INSTALL = Path("scripts/install.py").absolute()
# Stands in for conda: makes an empty program in the folder that follows --prefix.
CONDA = """
while [ "$1" != --prefix ]; do shift; done
/bin/mkdir -p "$2/bin" && /bin/cp "$0" "$2/bin/redis-server"
"""
BREW = '/bin/cp "$0" "${0%/*}/redis-server"'


@pytest.fixture
def install(tmp_path):
    """Runs the installer where the only programs are the shell scripts that it is given."""
    folder = tmp_path / ".venv/bin"
    folder.mkdir(parents=True)

    def run(*arguments, ci="", **scripts):
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}")
            (folder / name).chmod(0o755)
        command = [sys.executable, INSTALL, "programs", *arguments]
        environment = {"PATH": str(folder), "CI": ci}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_a_program_is_installed_once_and_said_so(install):
    first, second = install("redis-server", micromamba=CONDA), install("redis-server")
    assert "Installing redis-server from conda-forge" in first.stdout
    assert (first.returncode, second.returncode, second.stdout) == (0, 0, "")


def test_the_next_source_is_tried_when_one_fails(install):
    ended = install("redis-server", conda="exit 1", brew=BREW)
    assert ended.returncode == 0
    assert re.findall(r"from (\S+)", ended.stdout) == ["conda-forge", "Homebrew"]


def test_only_an_optional_program_may_be_missing_and_not_in_ci(install):
    assert "redis-server is missing" in install("redis-server").stderr
    arguments = ["redis-server", "--optional", "weed"]
    tolerated = install(*arguments, **{"redis-server": ""})
    assert (tolerated.returncode, install(*arguments, ci="true").returncode) == (0, 1)
    assert "its tests are skipped" in tolerated.stdout


def test_make_run_shows_a_result_and_a_request_that_works(program, tmp_path):
    program("curl")
    options = ["--port", 0, "--workers", 1, "--data-dir", tmp_path / "data"]
    with Process([sys.executable, "scripts/demo.py", *options], tmp_path / "log") as demo:
        wait_for(lambda: "Ctrl-C" in demo.log or demo.popen.poll() is not None, 280)
        assert "86.8" in demo.log
        request = re.search(r"curl .*\n.*", demo.log)[0]
        job = json.loads(subprocess.check_output(request, shell=True))
        assert job["result"]["estimates"][0]["value"] == 48.5
        family = demo.family()
        assert demo.stop() == 0
        assert not any(map(is_running, family))
