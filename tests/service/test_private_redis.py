"""The private Redis, on folders that a power cut or another release has left."""

import os

import pytest
from redis import Redis

from restrap.cli.private_redis import private_redis
from restrap.jobs.errors import SetupError
from tests.support.processes import Process, wait_for


def run(folder, *command):
    """The answer to one command, or the cause for which Redis does not start."""
    with private_redis(folder) as (program, url), Process(program.command, folder / "out") as redis:
        wait_for(lambda: program.answers() or redis.popen.poll() is not None)
        if redis.popen.poll() is not None:
            return program.cause()
        with Redis.from_url(url) as client:
            return client.execute_command(*command)


@pytest.fixture
def logs(tmp_path):
    """The log's files, oldest first."""
    run(tmp_path, "SET", "kept", b"\0\0")
    return sorted(path for path in tmp_path.rglob("appendonly.aof*") if path.suffix != ".manifest")


@pytest.mark.parametrize("begun", [b"", b"*3\r\n$3\r\nSET\r\n$4\r\nke"], ids=["whole", "torn"])
def test_zeros_at_the_end_of_the_log_lose_nothing(tmp_path, logs, begun):
    with logs[-1].open("ab") as log:
        log.write(begun + bytes(200_000))
    assert run(tmp_path, "GET", "kept") == b"\0\0"


def test_a_snapshot_from_a_newer_redis_is_named(tmp_path, logs):
    with logs[0].open("r+b") as snapshot:
        snapshot.write(b"REDIS0079")
    assert "written by a newer Redis" in run(tmp_path, "PING")


def test_redis_6_is_not_started_on_a_folder_that_it_would_overlook(tmp_path, monkeypatch):
    (tmp_path / "redis/appendonlydir").mkdir(parents=True)
    (tmp_path / "redis-server").write_text("#!/bin/sh\necho Redis server v=6.2.14")
    (tmp_path / "redis-server").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(SetupError, match="written by a newer Redis"):
        run(tmp_path, "PING")
