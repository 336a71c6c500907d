"""Who is let in, and what each owner sees."""

import subprocess
import sys

import pytest

from restrap.jobs.errors import SetupError
from restrap.jobs.settings import Settings
from tests.support.api import Api
from tests.support.cluster import Cluster, rigged

DASHBOARD = "https://dash.example"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("access")) as cluster:
        keys = "ann:secret-of-ann, bo:secret-of-bo,ann:second:secret"
        yield cluster.api(api_keys=keys, cors_origins=DASHBOARD)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "other.example@localhost"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_with_no_keys_only_local_requests_are_answered(api, headers, status):
    assert api.get("/v1/jobs", headers=headers).status_code == status


@pytest.mark.parametrize("command", ["serve", "api"])
def test_with_no_keys_it_will_not_listen_beyond_loopback(command, tmp_path):
    environment = {"RESTRAP_REDIS_URL": f"unix://{tmp_path}/none", "RESTRAP_STORAGE_URL": tmp_path}
    words = [sys.executable, "-m", "restrap", command, "--host", "0.0.0.0", "--port", "0"]
    done = subprocess.run(words, env=environment, cwd=tmp_path, capture_output=True, timeout=60)
    assert done.returncode == 1
    assert b"RESTRAP_API_KEYS" in done.stderr


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic secret-of-ann"])
def test_with_keys_only_the_probes_are_open(keyed, header):
    for path in ("/v1/jobs", "/v1/datasets/x/rows", "/metrics"):
        response = keyed.api.get(path, headers={"Authorization": header})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert keyed.api.get("/healthz", headers={"Host": "restrap.example"}).status_code == 200
    assert keyed.api.get("/readyz").json()["code"] == "unavailable"


def test_each_owner_sees_only_their_own(keyed):
    retry = {"Idempotency-Key": "same"}
    with Api(keyed.url, "secret-of-ann") as ann, Api(keyed.url, "secret-of-bo") as bo:
        dataset = ann.upload({"x": [1, 2, 3]})
        job = ann.post("/v1/jobs", json=rigged(dataset=dataset), headers=retry).json()["id"]
        assert ann.job(job)["status"] == "queued"
        for method, path in [
            *(("GET", f"jobs/{job}{rest}") for rest in ("", "/events", "/tables/rows")),
            *(("GET", f"datasets/{dataset}{rest}") for rest in ("", "/rows")),
            ("POST", f"jobs/{job}/cancel"),
            ("DELETE", f"jobs/{job}"),
            ("DELETE", f"datasets/{dataset}"),
        ]:
            assert bo.request(method, f"/v1/{path}").status_code == 404
        assert bo.get("/v1/jobs").json()["items"] == bo.get("/v1/datasets").json()["items"] == []
        assert bo.post("/v1/jobs", json=rigged(dataset=dataset)).json()["code"] == "unknown_dataset"
        assert bo.post("/v1/jobs", json=rigged(), headers=retry).json()["id"] != job
        assert bo.delete(f"/v1/datasets/{bo.upload({'x': [1, 2, 3]})}").status_code == 204
    with Api(keyed.url, "second:secret") as ann:
        assert ann.job(job)["status"] == "queued"
        assert len(ann.get(f"/v1/datasets/{dataset}/rows").json()) == 3


def test_only_the_named_origins_get_cors_headers(keyed):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "prefer"}
    for origin, allowed in ((DASHBOARD, DASHBOARD), ("https://other.example", None)):
        preflight = keyed.api.options("/v1/jobs", headers=asking | {"Origin": origin})
        refusal = keyed.api.get("/v1/jobs", headers={"Origin": origin})
        for response in (preflight, refusal):
            assert response.headers.get("Access-Control-Allow-Origin") == allowed


def test_secrets_stay_out_of_logs_and_command_lines(keyed):
    with Api(keyed.url, "secret-of-bo") as bo:
        assert bo.submit(rigged()) in keyed.log
    commands = [word for process in keyed.family() for word in process.cmdline()]
    assert "secret-of" not in keyed.log + " ".join(commands)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RESTRAP_API_KEYS", "hunter2"),
        ("RESTRAP_API_KEYS", "ann:hunter2,bo:hunter2"),
        ("RESTRAP_REDIS_URL", "http://:hunter2@localhost"),
        ("RESTRAP_CORS_ORIGINS", "*"),
        ("RESTRAP_MAX_UPLOAD_BYTES", "lots"),
    ],
)
def test_a_wrong_setting_is_named_and_not_shown(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=name) as refusal:
        Settings.load()
    assert "hunter2" not in refusal.value.detail
