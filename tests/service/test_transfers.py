"""Imports, mending, search and fair turns, on an API with two owners."""

import gzip
import shutil
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex

import pytest
from redis import Redis

from restrap import Client
from restrap.tables.options import ReadOptions
from tests.support.api import Api
from tests.support.cluster import Cluster, rigged
from tests.support.processes import wait_for
from tests.support.web import web_server

TABLE = b"id,p\n1,5\n2,7\n"
ROWS = [{"id": 1, "p": 5}, {"id": 2, "p": 7}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("transfers")


@pytest.fixture(scope="module")
def unlisted():
    with web_server(lambda _: (200, {}, TABLE)) as server:
        yield server


@pytest.fixture(scope="module")
def listed(folder, unlisted, program):
    """Speaks TLS, with a certificate of its own."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request.split(), *options], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    answers = {
        "/data/old%20one.csv": (200, {}, TABLE),
        "/data/new.csv": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"id,p\n2,9\n")),
        "/data/moved": (302, {"Location": "old%20one.csv"}, b""),
        "/data/out": (302, {"Location": f"{unlisted.url}/data/a.csv"}, b""),
        "/data/up": (307, {"Location": "%2e%2e/private.csv"}, b""),
        "/data/loop": (301, {"Location": "loop"}, b""),
        "/data/cut": (200, {"Content-Length": 100}, TABLE),
        "/data/long": (200, {}, TABLE * 100_000),
        "/data/promises": (200, {"Content-Length": 10**12}, TABLE),
        "/data/bomb": (200, {"Content-Encoding": "gzip"}, gzip.compress(TABLE * 200_000)),
    }
    with web_server(lambda r: answers.get(r.path.split("?")[0], (404, {}, b"")), tls) as server:
        yield server


@pytest.fixture(scope="module")
def cluster(folder):
    with Cluster(folder) as cluster:
        cluster.environment |= {"SSL_CERT_FILE": folder / "certificate.pem", "no_proxy": "*"}
        yield cluster


@pytest.fixture(scope="module")
def server(cluster, listed):
    limits = {"max_upload_bytes": "1MB", "max_unpacked_bytes": "2MB"}
    return cluster.api(api_keys="ann:a,bo:b", import_urls=f"{listed.url}/data/", **limits)


@pytest.fixture
def ann(server):
    with Api(server.url, "a") as api:
        yield api


@pytest.fixture
def bo(server):
    with Api(server.url, "b") as api:
        yield api


def test_uploads_that_hang_hold_up_only_their_owners_of_the_same_size(server, ann, bo):
    def upload(api, rows):
        return api.post("/v1/datasets", content=token_hex().encode() + b"\n1" * rows).status_code

    def long_readers():
        return set(server.role("reader")) - reserved

    reserved, frozen = set(server.role("reader")), []
    with ThreadPoolExecutor(8) as pool:
        try:
            uploads = [pool.submit(upload, ann, 50_000) for _ in range(5)]
            wait_for(lambda: len(long_readers()) == 2)
            frozen = long_readers()
            for each in frozen:
                each.suspend()
            assert [upload(bo, 3), upload(ann, 3), upload(bo, 50_000)] == [201] * 3
            assert not all(each.done() for each in uploads)
        finally:
            for each in frozen:
                each.resume()
    assert [each.result() for each in uploads] == [201] * 5


def test_an_import_is_the_same_dataset_as_an_upload(ann, listed):
    url = f"{listed.url}/data/old%20one.csv?signature=secret"
    imported = ann.post("/v1/datasets", params={"url": url})
    assert (imported.status_code, imported.json()["name"]) == (201, "old one.csv")
    assert "secret" not in imported.text
    assert ann.get(f"{imported.headers['Location']}/rows").json() == ROWS
    moved = ann.post("/v1/datasets", params={"url": f"{listed.url}/data/moved"}).json()
    assert (
        moved["id"] == imported.json()["id"] == ann.post("/v1/datasets", content=TABLE).json()["id"]
    )
    assert "not both" in ann.post("/v1/datasets", params={"url": url}, content=TABLE).text


def test_the_client_imports_several_files_with_options(server, listed):
    urls = [f"{listed.url}/data/{name}.csv" for name in ("old one", "new")]
    with Client(server.url, "a") as client:
        dataset = client.upload(urls, ReadOptions(join=["id"]))
    assert [column.name for column in dataset.columns] == ["id", "old one.p", "new.p"]
    assert (dataset.options, dataset.files) == ({"join": ["id"]}, ["old one.csv", "new.csv"])


@pytest.mark.parametrize(
    ("path", "code", "named"),
    [
        ("../private.csv", "address_not_allowed", "RESTRAP_IMPORT_URLS"),
        ("..%2fprivate.csv", "address_not_allowed", "RESTRAP_IMPORT_URLS"),
        ("out", "address_not_allowed", "redirected"),
        ("up", "address_not_allowed", "redirected"),
        ("loop", "import_failed", "more than 5 times"),
        ("none", "import_failed", "404 Not Found"),
        ("cut", "import_failed", "whole file"),
        ("long", "too_large", "1,000,000 bytes"),
        ("promises", "too_large", "1,000,000 bytes"),
        ("bomb", "too_large", "2,000,000"),
    ],
)
def test_a_bad_import_is_refused_and_reaches_nothing_else(ann, listed, unlisted, path, code, named):
    problem = ann.post("/v1/datasets", params={"url": f"{listed.url}/data/{path}"}).json()
    assert problem["code"] == code
    assert named in problem["detail"]
    assert not unlisted.asked
    assert not any("private" in each for each in listed.asked)


def test_imports_are_off_by_default(api, unlisted):
    refused = api.post("/v1/datasets", params={"url": f"{unlisted.url}/a.csv"})
    assert "switched off" in refused.json()["detail"]
    assert not unlisted.asked


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


DAMAGE = {
    "table lost": lambda folder: (folder / "table.parquet").unlink(),
    "table cut": lambda folder: cut(folder / "table.parquet", -50),
    "table emptied": lambda folder: cut(folder / "table.parquet", 0),
    "description cut": lambda folder: cut(folder / "dataset.jsonl", -50),
    "folder lost": shutil.rmtree,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_uploading_again_mends_a_dataset(cluster, ann, damage):
    file, before = {"file": ("a.csv", f"x,{token_hex()}\n1,2\n3,4\n")}, set(cluster.files())
    dataset = ann.post("/v1/datasets", files=file).json()
    (folder,) = {path.parent for path in set(cluster.files()) - before if "datasets" in path.parts}
    DAMAGE[damage](folder)
    spec = rigged(dataset=dataset["id"])
    refused = ann.post("/v1/jobs", json=spec)
    assert refused.status_code == 422
    assert " again" in refused.json()["detail"]
    assert ann.get("/v1/datasets").json()["items"][0]["id"] == dataset["id"]

    assert ann.post("/v1/datasets", files=file).json() == dataset
    assert [row["x"] for row in ann.get(f"/v1/datasets/{dataset['id']}/rows").json()] == [1, 3]
    assert ann.post("/v1/jobs", json=spec).status_code == 202
    assert (folder / "table.parquet").exists()  # Where jobs that were waiting will look.


def test_a_search_finds_the_owners_datasets_by_their_present_names(ann, bo):
    def upload(api, number, name):
        return api.post("/v1/datasets", content=f"n\n{number}", params={"name": name}).json()["id"]

    def found(q, **more):
        page = ann.get("/v1/datasets", params={"q": q, **more}).json()
        return [each["name"] for each in page["items"]], page["next"]

    ids = [upload(ann, *each) for each in enumerate(["Été 2024", "été 2025", "hiver [2025]"])]
    upload(bo, 0, "été of another")
    assert found("2025 ÉTÉ") == (["été 2025"], None)
    assert found("[2025]") == (["hiver [2025]"], None)
    first, cursor = found("été", limit=1)
    assert first + found("été", cursor=cursor)[0] == ["été 2025", "Été 2024"]
    upload(ann, 0, "printemps")
    ann.delete(f"/v1/datasets/{ids[1]}")
    assert (found("été")[0], found("temps")[0]) == ([], ["printemps"])


def test_nothing_of_a_dataset_reaches_redis(cluster, ann):
    file = ("private.csv", b"x,private\n1,private\n" + b"1,2\n" * 50)
    dataset = ann.post("/v1/datasets?missing=privately", files={"file": file}).json()
    assert "private" in dataset["warnings"][0]["message"]
    with Redis.from_url(cluster.redis_url) as redis:
        assert redis.exists(f"restrap:dataset:ann:{dataset['id']}")
    logs = b"".join(path.read_bytes() for path in cluster.folder.glob("data/redis/**/*.aof"))
    assert dataset["id"].encode() in logs
    assert b"private" not in logs
