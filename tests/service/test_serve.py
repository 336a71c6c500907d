"""`restrap serve` itself, with each of its processes killed in the middle of a real job."""

import subprocess
import sys
from contextlib import suppress

import httpx
import numpy as np
import pytest

import restrap
from restrap.jobs.database import FORMAT, Database, key
from tests.support.cluster import Cluster
from tests.support.processes import Process, is_running, serve, wait_for

TABLE = {"x": np.random.default_rng(0).lognormal(size=50_000)}
SPEC = {"kind": "bootstrap", "statistics": ["mean(x)"], "resamples": 80_000}
SETTINGS = {"RESTRAP_LEASE_SECONDS": 2}


@pytest.fixture(scope="module")
def expected():
    return restrap.run(SPEC, TABLE).model_dump()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("serve")


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, environment=SETTINGS) as server:
        yield server.ready()


def begin_job(api):
    id = api.submit(SPEC | {"dataset": api.upload(TABLE)})
    assert wait_for(lambda: api.job(id)["progress"]) < 1
    return id


def result_despite_outages(api, id):
    def ended():
        with suppress(httpx.TransportError, restrap.RestrapError):
            return api.ended(id)

    return wait_for(ended, 200)["result"]


@pytest.mark.parametrize("role", ["child", "api", "worker", "redis"])
def test_a_killed_process_changes_nothing(server, expected, role):
    id = begin_job(server.ready().api)
    victims = server.role(role)
    assert victims
    for victim in victims:
        victim.kill()
    assert result_despite_outages(server.api, id) == expected


def test_a_second_server_may_not_share_the_folder(server, folder):
    command = [sys.executable, "-m", "restrap", "serve", "--port=0", "--data-dir", folder / "data"]
    second = subprocess.run(command, capture_output=True, timeout=60)
    assert second.returncode == 1
    assert b"Another Restrap is using" in second.stderr


def test_one_worker_finishes_the_job_after_everything_is_killed(server, folder, expected):
    id = begin_job(server.ready().api)
    server.kill()
    with serve(folder, workers=1, environment=SETTINGS) as again:
        assert again.ready().api.ended(id)["result"] == expected
        begin_job(again.api)
        family = again.family()
        assert again.stop() == 0
    assert not any(map(is_running, family))


@pytest.mark.skipif(
    sys.platform != "linux", reason="Only Linux tells a child of its parent's death."
)
def test_a_killed_supervisor_leaves_no_process(tmp_path):
    with serve(tmp_path, workers=1) as server:
        family = server.ready("/healthz").family()
        server.popen.kill()
        wait_for(lambda: not any(map(is_running, family)))


def test_without_redis_it_says_how_to_install_it(tmp_path):
    command = [sys.executable, "-m", "restrap", "serve", "--port=0"]
    with Process(command, tmp_path / "log", {"PATH": tmp_path}, tmp_path) as process:
        assert process.popen.wait(60) == 1
    assert "install redis" in process.log


@pytest.mark.parametrize(
    ("broken", "content", "named"),
    [
        ("data/redis/appendonly.aof", "*1\r\ndamaged\r\n", "redis.log"),
        ("libraries/uvicorn.py", "raise ImportError", "The api cannot start (exit code 1)"),
        ("libraries/numba.py", "import os; os.kill(os.getpid(), 9)", "The worker cannot start"),
    ],
    ids=["redis", "api", "worker"],
)
def test_a_role_that_never_comes_up_stops_the_service(tmp_path, broken, content, named):
    (tmp_path / broken).parent.mkdir(parents=True)
    (tmp_path / broken).write_text(content)
    command = [sys.executable, "-m", "restrap", "serve", "--port=0", "--data-dir=data"]
    environment = {"PYTHONPATH": tmp_path / "libraries"}
    with Process(command, tmp_path / "log", environment, tmp_path) as process:
        assert process.popen.wait(120) == 1
    assert named in process.log


def test_a_role_that_has_been_up_is_restarted_however_often_it_dies(tmp_path):
    role = "from restrap.jobs.readiness import say_up; say_up(); print('ran'); exit(1)"
    code = (
        "import sys; from restrap.cli.supervisor import Program, supervise\n"
        f"supervise([Program('role', [sys.executable, '-c', {role!r}], {{}})])"
    )
    with Process([sys.executable, "-c", code], tmp_path / "log") as process:
        wait_for(lambda: process.log.count("ran\n") > 3)
        assert process.stop() == 0


def test_data_from_a_later_release_is_refused(tmp_path):
    with Cluster(tmp_path) as cluster:
        with Database(cluster.redis_url).redis as client:
            client.set(key("format"), FORMAT + 1)
        with pytest.raises(RuntimeError, match="Upgrade Restrap"):
            cluster.api()


def test_a_users_own_folders_in_the_data_folder_are_left_alone(tmp_path):
    notes = tmp_path / "data" / "scratch" / "notes.txt"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    with serve(tmp_path, workers=1) as server:
        wait_for(lambda: "Restrap is starting" in server.log)
    assert notes.read_text() == "mine"
