"""docker-compose.yml and the Dockerfile, as far as they can be checked with no Docker engine."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from redis import Redis

import restrap
from restrap import Client
from restrap.jobs.errors import UnauthorizedError
from tests.support.processes import Process, Server, wait_for

MOUSE = "examples/mouse.csv"
MEAN = {"kind": "bootstrap", "statistics": ["mean(days)"]}


@pytest.fixture(scope="module")
def compose(program):
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]

    def read(keys, **variables):
        own = {k: v for k, v in os.environ.items() if not k.startswith(("RESTRAP_", "AWS_"))}
        environment = own | {"RESTRAP_API_KEYS": keys} | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return read


@pytest.fixture(scope="module")
def services(compose):
    return json.loads(compose("me:secret").stdout)["services"]


def image_commands(instruction):
    found = re.findall(rf"^{instruction} (\[.*\])$", Path("Dockerfile").read_text(), re.MULTILINE)
    return [json.loads(each) for each in found]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_keys_are_required(compose):
    refused = compose("")
    assert refused.returncode != 0
    assert "RESTRAP_API_KEYS" in refused.stderr


def test_only_the_api_is_published_and_only_to_this_machine(services):
    ports = [(name, port) for name, each in services.items() for port in each.get("ports", [])]
    assert [(name, port["host_ip"]) for name, port in ports] == [("api", "127.0.0.1")]
    assert services["api"]["volumes"] == services["worker"]["volumes"]
    assert services["redis"]["volumes"][0]["target"] == "/data"


def test_the_api_and_the_workers_can_reach_s3_and_redis_cannot(compose):
    s3 = {"RESTRAP_STORAGE_URL": "s3://bucket/restrap", "AWS_ACCESS_KEY_ID": "key"}
    whole = json.loads(compose("me:secret", **s3).stdout)
    leading_out = {name for name, each in whole["networks"].items() if not each.get("internal")}
    for name in ("api", "worker"):
        assert whole["services"][name]["environment"].items() >= s3.items()
        assert leading_out & set(whole["services"][name]["networks"])
    assert not leading_out & set(whole["services"]["redis"]["networks"])


def test_the_commands_run_a_job_as_plain_processes(services, tmp_path):
    port = free_port()
    here = {"0.0.0.0": "127.0.0.1", "/data": tmp_path / "files"}
    here["redis://redis:6379/0"] = f"redis://127.0.0.1:{port}/0"

    def command(name):
        return [here.get(word, word) for word in services[name]["command"]]

    def environment(name):
        given = services[name]["environment"].items()
        return {key: here.get(value, value) for key, value in given if value is not None}

    def succeeds(words):
        return subprocess.run(words, capture_output=True).returncode == 0

    with ExitStack() as running:
        private = ["--bind", "127.0.0.1", "--port", port, "--dir", tmp_path]
        running.enter_context(Process(command("redis") + private, tmp_path / "redis.log"))
        with Redis("127.0.0.1", port) as redis:
            wait_for(lambda: "Ready to accept" in (tmp_path / "redis.log").read_text())
            assert redis.config_get("append*").items() >= {
                ("appendonly", "yes"),
                ("appendfsync", "always"),
            }
        api = Server(command("api")[1:], tmp_path / "api.log", environment("api"))
        running.enter_context(api)
        worker = [sys.executable, "-m", *command("worker"), "--workers", 1]
        running.enter_context(Process(worker, tmp_path / "worker.log", environment("worker")))
        api.ready()

        ((_, *check),) = image_commands(" +CMD")
        check = [word.replace("http://127.0.0.1:8000", api.url) for word in check]
        assert succeeds([sys.executable, *check])
        assert Client(api.url, "secret").run(MEAN, MOUSE) == restrap.run(MEAN, MOUSE)
        with pytest.raises(UnauthorizedError):
            Client(api.url, "wrong").run(MEAN, MOUSE)


def test_the_image_is_given_every_file_that_it_copies():
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", Path("Dockerfile").read_text(), re.MULTILINE)
    sent = re.findall(r"^!(.+)$", Path(".dockerignore").read_text(), re.MULTILINE)
    assert sorted(" ".join(copies).split()) == sorted(sent)
    assert all(Path(each).exists() for each in sent)
