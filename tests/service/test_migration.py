"""A data folder that format 1 wrote. Never make its archive anew: add another."""

import json
import os
import tarfile
from pathlib import Path

import pytest

from restrap.kinds.catalog import parse_result
from tests.support.cluster import Cluster, rigged
from tests.support.processes import wait_for

COPIES = [f"job_{number:024x}" for number in range(30)]
REFUSAL = {
    "type": "t",
    "title": "t",
    "status": 422,
    "detail": "No 'days'.",
    "code": "c",
    "field": None,
}


def unpack(folder):
    with tarfile.open(Path(__file__).with_name("format_1.tar.gz")) as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return json.loads((folder / "expected.json").read_text())


def copy_job(redis, original, id, **changes):
    """Another record, as format 1 would have written it."""
    fields = {
        name.decode(): value for name, value in redis.hgetall(f"restrap:job:{original}").items()
    }
    fields |= {"serial": redis.incr("restrap:serial"), **changes}
    redis.hset(f"restrap:job:{id}", mapping=fields)
    for index in (*json.loads(fields["indexes"]), f"jobs:local:status:{fields['status']}"):
        redis.zadd(f"restrap:{index}", {id: fields["serial"]})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Refused on the wrong storage, then begun by an API that is killed, and ended by another."""
    folder = tmp_path_factory.mktemp("migration")
    then = unpack(folder)
    with Cluster(folder) as cluster, cluster.admin() as redis:
        cluster.then, waiting = then, then["queued"]["id"]
        for id in COPIES:
            copy_job(redis, waiting, id, status="failed", error=json.dumps(REFUSAL), finished_at=1)
        copy_job(redis, waiting, "job_lost", status="cancelled", spec="@jobs/job_lost/a")
        begun = {"status": "running", "code": "old", "planned": 2, "started_at": 1}
        copy_job(redis, waiting, "job_begun", data="@jobs/job_begun/a", **begun)
        redis.hset("restrap:work:job_begun", "part:0", "=days")
        redis.hset("restrap:leases", "old:1", json.dumps({"job": "job_begun", "expires": 0}))
        # A pipe with no writer, so that the first migration is sure to be unfinished when it dies.
        (data := cluster.storage / "jobs" / "job_begun" / "a").parent.mkdir()
        os.mkfifo(data)
        astray = cluster.api(storage_url=folder / "not mounted")
        wait_for(lambda: "None of the older release's files" in astray.log)
        astray.kill()
        assert redis.get("restrap:format") == b"1"
        with redis.pubsub() as older_api:
            older_api.subscribe("restrap:changes")
            first = cluster.api()
            wait_for(lambda: "Stop every API and worker of the older release" in first.log)
            assert redis.get("restrap:format") == b"1"
        wait_for(lambda: not redis.hexists(f"restrap:job:{COPIES[-1]}", "spec"))
        for response in (first.api.get("/readyz"), first.api.post("/v1/jobs", json=rigged())):
            assert (response.status_code, "migrated" in response.text) == (503, True)
        first.kill()
        data.unlink()
        data.write_bytes(b'{"x":[10,20]}')
        cluster.server = cluster.api().ready("/v1/jobs")
        yield cluster


def test_everything_reads_as_it_did(cluster):
    api, dataset, done = cluster.server.api, cluster.then["dataset"], cluster.then["succeeded"]
    (listed,) = api.get("/v1/datasets").json()["items"]
    assert listed.items() >= dataset.items()
    assert api.get("/v1/datasets?q=mouse").json()["items"] == [listed]
    assert api.get(f"/v1/datasets/{dataset['id']}/rows").json() == cluster.then["rows"]
    job = api.job(done["id"])
    assert job.items() >= done.items()
    assert job["summary"] == parse_result(done["result"]).report().sentence
    assert job["dataset_name"] == "mouse.csv"
    assert api.get(f"/v1/jobs/{done['id']}/tables/replicates").json() == cluster.then["replicates"]
    for query in ("label=when=then", "q=mouse", f"dataset={dataset['id']}"):
        assert [each["id"] for each in api.get(f"/v1/jobs?{query}").json()["items"]] == [done["id"]]
    failed = api.get("/v1/jobs?status=failed&kind=jackknife").json()["items"]
    assert [(job["id"], job["error"]) for job in failed] == [(id, REFUSAL) for id in COPIES[::-1]]
    assert api.job("job_lost")["error"]["code"] == "missing_file"


def test_unfinished_jobs_are_run(cluster):
    cluster.rigged_worker(1)
    ids = (cluster.then["queued"]["id"], "job_begun")
    assert [cluster.server.api.ended(id)["result"]["total"] for id in ids] == [9, 30]


def test_nothing_of_the_users_is_left_in_redis_or_its_log(cluster):
    def is_gone():
        log = b"".join(cluster.redis_files())
        return b"restrap:job" in log and not any(w in log for w in (b"days", b"mouse", b"mean("))

    wait_for(is_gone)
